"""The patterns of one `.gitignore`, with git's meaning: each judges an entry, never its parents.

pathspec lets a folder's pattern match what lies in it, so `!*/` would bring every file back.
"""

from __future__ import annotations

import os
import re
import string
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

_CLASSES = {
    "alnum": string.ascii_letters + string.digits,
    "alpha": string.ascii_letters,
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "digit": string.digits,
    "graph": "".join(map(chr, range(33, 127))),
    "lower": string.ascii_lowercase,
    "print": "".join(map(chr, range(32, 127))),
    "punct": string.punctuation,
    "space": " \t\r\n",
    "upper": string.ascii_uppercase,
    "xdigit": string.hexdigits,
}
_WITHOUT_TRAILING_SPACES = re.compile(r"(?: *+(?:\\.|[^ ]))*+")
_MEMBER = r"\[:(?P<class>[^\]]*):\]|(?P<low>\\.|[^\\])(?:-(?P<high>\\.|[^\\\]]))?"
_TOKEN = re.compile(rf"\[(?P<negated>[!^]?+)(?P<set>(?>{_MEMBER})+?)\]|\*++|\\.|.")


class _Pattern(NamedTuple):
    expression: str  # for a path with a slash after each name
    ignores: bool
    is_for_folders: bool


class IgnorePatterns:
    """git compares bytes, so here a byte stands as the character with its number."""

    def __init__(self, content: bytes) -> None:
        lines = content.removeprefix(b"\xef\xbb\xbf").decode("latin-1").split("\n")
        patterns = [pattern for line in reversed(lines) if (pattern := _parse(line))]
        self._for_folders = _compiled(patterns)
        self._for_files = _compiled([p for p in patterns if not p.is_for_folders])

    def verdict(self, relative_path: str, is_folder: bool) -> bool | None:
        """Whether the last pattern that matches ignores the entry; None if none does."""
        path = os.fsencode(relative_path.replace(os.sep, "/") + "/").decode("latin-1")
        runs = self._for_folders if is_folder else self._for_files
        return next((ignores for expression, ignores in runs if expression.fullmatch(path)), None)


def _compiled(patterns: Sequence[_Pattern]) -> list[tuple[re.Pattern[str], bool]]:
    return [
        (re.compile("|".join(pattern.expression for pattern in run)), ignores)
        for ignores, run in groupby(patterns, lambda pattern: pattern.ignores)
    ]


def _parse(line: str) -> _Pattern | None:
    trimmed = _WITHOUT_TRAILING_SPACES.match(line.removesuffix("\r"))
    assert trimmed
    glob = trimmed[0].removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    names = [list[re.Match[str]]()]
    for token in _TOKEN.finditer(glob.removeprefix("/") if "/" in glob else f"**/{glob}"):
        if token[0] in ("[", "\\"):
            return None  # it is never closed, or escapes nothing: to git, that matches no name
        if token[0] in ("/", "\\/"):
            names.append([])
        else:
            names[-1].append(token)
    between_globstars = [""]
    for name in names:
        is_globstar = len(name) == 1 and name[0][0].startswith("**")
        if is_globstar:
            between_globstars.append("")
        if not is_globstar or name is names[-1]:  # a last `**` stands for at least one name
            between_globstars[-1] += _name_expression(name) + "/"
    expression = _joined(between_globstars, "(?:[^/]++/)")
    return _Pattern(expression, not line.startswith("!"), trimmed[0].endswith("/"))


def _name_expression(tokens: list[re.Match[str]]) -> str:
    between_stars = [""]
    for token in tokens:
        if token[0].startswith("*"):
            between_stars.append("")
        elif token["set"]:
            between_stars[-1] += _set_expression(token["set"], bool(token["negated"]))
        else:
            between_stars[-1] += "[^/]" if token[0] == "?" else re.escape(token[0][-1])
    return _joined(between_stars, "[^/]")


def _set_expression(members: str, is_negated: bool) -> str:
    characters = set[str]()
    for member in re.finditer(_MEMBER, members):
        if member["class"] is None:
            low, high = member["low"][-1], (member["high"] or member["low"])[-1]
            characters.update(low, map(chr, range(ord(low), ord(high) + 1)))
        elif member["class"] in _CLASSES:
            characters.update(_CLASSES[member["class"]])
        else:
            return "(?!)"
    return f"(?!/)[{'^' * is_negated}{re.escape(''.join(sorted(characters)))}]"


def _joined(parts: list[str], wildcard: str) -> str:
    """A part in the middle keeps its first match, which is as good as any: no search explodes."""
    if len(parts) == 1:
        return parts[0]
    middle = "".join(f"(?>{wildcard}*?{part})" for part in parts[1:-1])
    return f"{parts[0]}{middle}{wildcard}*{parts[-1]}"
