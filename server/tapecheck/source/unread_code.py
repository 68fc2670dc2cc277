"""Code that may run in a notebook, but that is not read: it has a node of its own in the tree."""

from __future__ import annotations

import ast
import re

from tapecheck.source import magics
from tapecheck.source.lexing import STRING, assigned_value
from tapecheck.source.magics import Reach

LONGEST_TITLE = 40

_STRING_OR_COMMENT = re.compile(rf"({STRING})|#[^\r\n]*+", re.DOTALL)
_WORD = re.compile(r"[^\W\d]\w*+")
_NAME = re.compile(r"(?<!\w)(?<![\w)\]]\.)[^\W\d]\w*+")
_TARGETS = re.compile(r"[\w \t,*()]++(?=[:=])")
_BINDER = re.compile(r"\b(?:def|class)[ \t]++(\w++)|^[ \t]*+for\b(.*?)\bin\b", re.MULTILINE)
_MAGIC = re.compile(r"(?P<marks>%%?)?[ \t]*+(?P<name>!|\w*+)(?P<rest>.*)", re.DOTALL)
_INNER_MAGIC = re.compile(r"^[ \t]*+%(\w++)(.*)", re.MULTILINE)
_STAR_IMPORT = re.compile(r"\bimport[ \t]*+\*")


class UnreadCode(ast.expr):
    """It has no children. Its position is that of its first line."""

    title: str
    names: frozenset[str]  # that may be variables
    words: frozenset[str]  # attributes included
    assigned: frozenset[str]  # the names that it plainly binds
    reaches_everything: bool
    is_broken: bool  # it does not parse, as while it is being typed


def of_broken_code(code: str) -> UnreadCode:
    code = _without_comments(code)
    node = _of_code(code, code)
    node.is_broken = True
    node.reaches_everything |= _STAR_IMPORT.search(code) is not None
    return node


def of_magic(text: str) -> UnreadCode | None:
    """`text` is a magic's line or its whole cell. None if it cannot touch a variable."""
    magic = _MAGIC.match(text)
    assert magic
    name, rest = magic["name"], magic["rest"]
    if magic["marks"] == "%%":
        reach = magics.reach_of_cell_magic(name)
    elif name in ("", "!") or (rest.rstrip().endswith("?") and len(text.split()) == 1):
        reach = Reach.NOTHING
    else:
        reach = magics.reach_of_line_magic(name, rest)
    if reach is Reach.NOTHING:
        return None
    node = _of_code(text, _without_comments(rest))
    node.reaches_everything |= reach is Reach.EVERYTHING
    if name == "timeit":  # its code becomes the body of a function
        node.assigned = frozenset()
    return node


def of_assigned_command(text: str) -> UnreadCode:
    """The value of `x = !command` or `x = %magic` is not known, even if it touches nothing."""
    return of_magic(text) or _of_code(text, "")


def _without_comments(code: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or "", code)


def _of_code(whole: str, code: str) -> UnreadCode:
    node = UnreadCode()
    first_line = " ".join(next(iter(whole.strip().splitlines()), "").split())
    node.title = first_line[:LONGEST_TITLE] + "..." * (len(first_line) > LONGEST_TITLE)
    node.names, node.words = frozenset(_NAME.findall(code)), frozenset(_WORD.findall(code))
    targets = [name or names for name, names in _BINDER.findall(code)]
    for line in code.splitlines():
        if assigned_value(line, 0) is not None and (found := _TARGETS.match(line)):
            targets.append(found[0])
    node.assigned = frozenset(_WORD.findall(" ".join(targets)))
    reaches = (magics.reach_of_line_magic(*inner) for inner in _INNER_MAGIC.findall(code))
    node.reaches_everything, node.is_broken = Reach.EVERYTHING in reaches, False
    return node
