"""A shell script as a tree of commands. Words keep their quotes, and are not yet expanded."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

MOST_NESTED_COMMANDS = 24

_TOO_DEEP = f"it nests more than {MOST_NESTED_COMMANDS} commands"
_BLANK = re.compile(r"(?:[ \t]|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r";;&?|;&|&&|\|[|&]?|&(?!>)|[;()\n]")
_REDIRECTION = re.compile(r"\d?(?:<<<|<<-?|&>>?|>>|[<>]&|>\||[<>])")
_PLAIN = re.compile(r"[^ \t\n;&|()<>\\'\"`$]*+")
_SPECIAL = re.compile(r"""\\.|\$[({]|['"`(){}]""", re.DOTALL)
_CLOSERS = {"$(": ")", "(": ")", "${": "}", '"': '"', "'": "'", "`": "`"}
_SEPARATORS = frozenset({";", "\n", "&", "&&", "||", "|", "|&"})
_ARM_ENDS = (";;", ";;&", ";&")
_ENDS_OF_A_COMMAND = _SEPARATORS | {"(", ")", "", *_ARM_ENDS}
_QUESTIONS = frozenset({"[", "[[", "!", "$(())", "test", "grep", "which", "command"})
ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)


class BadSyntax(Exception):
    """The message names the cause."""


class Simple(NamedTuple):
    words: list[str]


class Group(NamedTuple):
    body: list[Command]
    is_subshell: bool = False


class Loop(NamedTuple):
    variable: str
    words: list[str]
    body: list[Command]


class Conditional(NamedTuple):
    """Also what follows `&&` or `||`."""

    test: list[Command]
    body: list[Command]
    otherwise: list[Command]


class While(NamedTuple):
    test: list[Command]
    body: list[Command]

    @property
    def reads_arguments(self) -> bool:
        words = (word for each in self.test if isinstance(each, Simple) for word in each.words)
        return any(word.strip('"') in ("$#", "$1", "getopts") for word in words)


class Case(NamedTuple):
    word: str
    arms: list[tuple[list[str], list[Command]]]  # each with its patterns


class Definition(NamedTuple):
    name: str
    body: Command


Command: TypeAlias = Simple | Group | Loop | While | Conditional | Case | Definition


def parse(text: str) -> list[Command]:
    """Raises `BadSyntax`. A construct that is left open ends with the text."""
    return _Parser(text).commands()


def end_of_quoted(text: str, start: int) -> int:
    """Just past the quotation, the brackets or the substitution that opens at `start`."""
    awaited: list[str] = []
    position = start
    while mark := _SPECIAL.search(text, position):
        position, inside = mark.end(), awaited[-1] if awaited else ""
        if mark[0] == inside:
            awaited.pop()
        elif inside == "'":
            position = mark.start() + 1
        elif mark[0] in _CLOSERS and (inside not in ('"', "`") or mark[0] in ("$(", "${", "`")):
            awaited.append(_CLOSERS[mark[0]])
        if len(awaited) > MOST_NESTED_COMMANDS:
            raise BadSyntax(_TOO_DEEP)
        if not awaited:
            return position
    raise BadSyntax(f"a closing {awaited[0]} is missing")


def _end_of_word(text: str, start: int) -> int:
    position = start
    while plain := _PLAIN.match(text, position):
        position = plain.end()
        ahead = text[position : position + 2]
        is_list = ahead[:1] == "(" and text[position - 1 : position] == "="
        if is_list or ahead[:1] in ("'", '"', "`") or ahead in ("$(", "${"):
            position = end_of_quoted(text, position)
        elif ahead[:1] in ("\\", "$"):
            position += len(ahead) if ahead[0] == "\\" else 1
        else:
            break
    return position


def tokens(text: str) -> Iterator[str]:
    """Words and operators, without comments, redirections and here-documents."""
    position, delimiters, redirection = 0, list[str](), ""
    while (blank := _BLANK.match(text, position)) and (position := blank.end()) < len(text):
        if text.startswith(("((", "<(", ">("), position):
            position = end_of_quoted(text, text.index("(", position))
            yield "$(())"
        elif mark := _REDIRECTION.match(text, position):
            position, redirection = mark.end(), mark[0]
        elif mark := _OPERATOR.match(text, position):
            position, redirection = mark.end(), ""
            while mark[0] == "\n" and delimiters:
                last_line = re.compile(rf"(?m)^\t*{re.escape(delimiters.pop(0))}$")
                position = end.end() if (end := last_line.search(text, position)) else len(text)
            yield mark[0]
        else:
            start, position = position, _end_of_word(text, position)
            if redirection.endswith(("<<", "<<-")) and not redirection.endswith("<<<"):
                delimiters.append(text[start:position].strip("'\"\\"))
            if not redirection:
                yield text[start:position]
            redirection = ""


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = tokens(text)
        self._next = next(self._tokens, "")
        self._depth = 0

    def _take(self) -> str:
        taken, self._next = self._next, next(self._tokens, "")
        return taken

    def _accept(self, *wanted: str) -> bool:
        return self._next in wanted and bool(self._take())

    def _words(self) -> list[str]:
        words = []
        while self._next not in _ENDS_OF_A_COMMAND:
            words.append(self._take())
        return words

    def commands(self, *until: str) -> list[Command]:
        found: list[Command] = []
        while self._next and self._next not in until:
            if self._next not in _ENDS_OF_A_COMMAND or self._next == "(":
                found.append(self._command())
            elif (joint := self._take()) in ("&&", "||") and found and _may_fail(found[-1], joint):
                self._accept("\n")
                arms: list[list[Command]] = [[self._command()], []]
                found[-1] = Conditional([found[-1]], *(arms if joint == "&&" else arms[::-1]))
        return found

    def _block(self, end: str) -> list[Command]:
        body = self.commands(end)
        self._take()
        return body

    def _command(self, opening: str = "") -> Command:
        self._depth += 1
        if self._depth > MOST_NESTED_COMMANDS:
            raise BadSyntax(_TOO_DEEP)
        command = self._after(opening or self._take())
        self._depth -= 1
        return command

    def _after(self, first: str) -> Command:
        match first:
            case "(" | "{":
                return Group(self._block(")" if first == "(" else "}"), is_subshell=first == "(")
            case "for":
                variable = self._take()
                words = self._words() if self._accept("in") else ['"$@"']
                self._block("do")
                return Loop(variable, words, self._block("done"))
            case "while" | "until":
                return While(self._block("do"), self._block("done"))
            case "if":
                test, body = self._block("then"), self.commands("elif", "else", "fi")
                if (ending := self._take()) == "elif":
                    return Conditional(test, body, [self._command("if")])
                return Conditional(test, body, self._block("fi") if ending == "else" else [])
            case "case":
                return self._case()
            case "function":
                return self._definition(self._take())
        return self._definition(first) if self._next == "(" else Simple([first, *self._words()])

    def _case(self) -> Case:
        case = Case(self._take(), [])
        while self._next and not self._accept("esac"):
            if not self._accept("in", "\n", "(", *_ARM_ENDS):
                patterns = []
                while (pattern := self._take()) not in (")", ""):
                    patterns += [pattern] * (pattern != "|")
                case.arms.append((patterns, self.commands("esac", *_ARM_ENDS)))
        return case

    def _definition(self, name: str) -> Definition:
        if self._accept("("):
            self._block(")")
        self._accept("\n")
        return Definition(name, self._command() if self._next in ("{", "(") else Group([]))


def _may_fail(command: Command, joint: str) -> bool:
    """In `cd x && y` the first command is meant to succeed, and in `cd x || exit` it is too."""
    return joint == "||" or (isinstance(command, Simple) and command.words[0] in _QUESTIONS)
