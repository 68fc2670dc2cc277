"""From a word as it is written to the words that a program is given."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tapecheck.source.launches.launch import UNSEEN
from tapecheck.source.launches.shell_syntax import end_of_quoted, tokens

LONGEST_WORD = 4096
MOST_WORDS = 1024  # of one command
ARGUMENTS = "@"  # the variable that holds `$1`, `$2` and so on

Words = tuple[str, ...]

_PIECE = re.compile(r"""\\.?|\$[({]|\$(?:[A-Za-z_]\w*|[\d@*#?!$])|['"`]|[^\\$'"`]+|\$""", re.DOTALL)
_PARAMETER = re.compile(r"([A-Za-z_]\w*|\d{1,4}|[@*#])(?:\[([^\]]*)\])?(.*)", re.DOTALL)
_FALLBACK = re.compile(r"(:?)([-=+?])(.*)", re.DOTALL)
_ALTERNATIVES = re.compile(r"([^'\"$`{]*+)\{([^'\"$`{}]*+)\}([^'\"$`{]*+)")
_IS_LITERAL = re.compile(r"[^\\$'\"`{]*+")


@dataclass
class Variables:
    """Only what the script itself sets. The value of a plain variable is one word."""

    values: dict[str, Words] = field(default_factory=dict)
    folder: Path | None = None  # the working directory, if it is known

    def words(self, written: list[str]) -> list[str]:
        found: list[str] = []
        for word in written:
            if len(found) >= MOST_WORDS:
                break
            if _IS_LITERAL.fullmatch(word):
                found.append(word)
            elif (braces := _ALTERNATIVES.fullmatch(word)) and ".." in braces[2]:
                found.append(braces[1] + UNSEEN + braces[3])
            elif braces and "," in braces[2]:
                found += (braces[1] + each + braces[3] for each in braces[2].split(","))
            else:
                found += self._split(word)
        found[MOST_WORDS:] = [UNSEEN] * (len(found) > MOST_WORDS)
        return [word if len(word) <= LONGEST_WORD else UNSEEN for word in found]

    def text(self, written: str) -> str:
        """Where a shell does not split, as in an assignment."""
        text = ""
        for words, _ in self._pieces(written, False):
            if len(text := text + " ".join(words)) > LONGEST_WORD:
                return UNSEEN
        return text

    def _split(self, written: str) -> list[str]:
        found: list[str] = []
        is_open = False  # the last word can still grow
        for words, is_quoted in self._pieces(written, False):
            for index, word in enumerate(words if is_quoted else re.split(r"\s+", " ".join(words))):
                is_open &= index == 0
                if is_open:
                    found[-1] += word
                elif word or is_quoted:
                    found.append(word)
                    is_open = True
            if len(found) > MOST_WORDS or (found and len(found[-1]) > LONGEST_WORD):
                return [UNSEEN]
        return found

    def _pieces(self, written: str, is_quoted: bool) -> Iterator[tuple[Words, bool]]:
        """Each with whether it is safe from splitting."""
        position = 0
        if len(written) > LONGEST_WORD:
            written = UNSEEN
        while piece := _PIECE.match(written, position):
            mark, position = piece[0], piece.end()
            if mark in ("$(", "${", "`") or (mark in "'\"" and not is_quoted):
                position = end_of_quoted(written, piece.start())
                inside = written[piece.end() : position - 1]
                if mark == '"' and inside:
                    yield from self._pieces(inside, True)
                elif mark in "'\"":
                    yield (inside,), True
                elif mark == "${":
                    yield self._parameter(inside), is_quoted
                else:
                    yield (self._output_of(inside),), True
            elif mark[0] == "$" and mark != "$":
                yield self._parameter(mark[1:]), is_quoted
            elif mark[0] == "\\" and (not is_quoted or mark[1:] in '$`"\\\n'):
                yield (mark[1:].strip("\n"),), is_quoted or mark != "\\\n"
            else:
                yield (mark,), True

    def _parameter(self, expression: str) -> Words:
        if not (parts := _PARAMETER.fullmatch(expression)):
            return (UNSEEN,)
        name, index, operation = parts.groups()
        value = self._value(name, index and self.text(index))
        if not operation:
            return (UNSEEN,) if value is None else value
        if name in "@*" and re.fullmatch(r":[1-9]\d?", operation):
            return (value or ())[int(operation[1:]) - 1 :]
        if not (fallback := _FALLBACK.fullmatch(operation)) or value == (UNSEEN,):
            return (UNSEEN,)
        is_set = value is not None and (any(value) or not fallback[1])
        if is_set == (fallback[2] == "+"):
            value = (UNSEEN if fallback[2] == "?" else self.text(fallback[3]),)
            if fallback[2] == "=":
                self.values[name] = value
        return value or ("",)

    def _value(self, name: str, index: str | None) -> Words | None:
        """None if the script has not set it."""
        arguments = self.values.get(ARGUMENTS, ())
        if name in "@*":
            return arguments
        if name == "#":
            return (str(len(arguments)),) if arguments else None
        if name.isdigit() and int(name):
            return arguments[int(name) - 1 : int(name)] or None
        if name == "PWD" and self.folder:
            return (str(self.folder),)
        if (value := self.values.get(name)) is None or index in ("@", "*"):
            return value
        if not re.fullmatch(r"[0-9]{0,4}", index or ""):
            return (UNSEEN,)
        return value[int(index or 0) :][:1] or None

    def _output_of(self, command: str) -> str:
        """Known only for the ways in which a script finds its own folder."""
        words = [self.text(token) for token in tokens(command) if token != "--"]
        match words:
            case ["pwd"] if self.folder:
                return str(self.folder)
            case ["dirname", path] if UNSEEN not in path:
                return os.path.dirname(path) or "."
            case ["realpath", path] | ["readlink", "-f", path] | ["cd", path, "&&" | ";", "pwd"]:
                return os.path.normpath(path) if os.path.isabs(path) else UNSEEN
        return UNSEEN
