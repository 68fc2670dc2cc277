"""Fingerprints of a module's definitions that ignore comments, blank lines and position.

While the fingerprints that a run read stay the same, so does its result, and `move` says where
its places have gone.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Hashable

from tapecheck.interpreter.importing.outlines import outline
from tapecheck.source.definitions import FUNCTIONS, Key, definitions
from tapecheck.source.module import Module, Site, decorators_of, per_module
from tapecheck.source.text import LINE_END, Span

STRING_OR_COMMENT = re.compile(
    r"""("{3}(?:[^\\]|\\.)*?"{3}|'{3}(?:[^\\]|\\.)*?'{3}|"(?:[^"\\\r\n]|\\.)*"|'(?:[^'\\\r\n]|\\.)*')"""
    r"|#[^\r\n]*",
    re.DOTALL,
)
SCRIPT = ("script",)


def _as_code(found: re.Match[str]) -> str:
    """Comments go. Line ends in a string get a mark, since there blank space is content."""
    string = found[1] or ""
    return string.replace("\n", '"\n').replace('\r"\n', '"\r\n') if "\n" in string else string


class Fingerprints:
    def __init__(self, module: Module) -> None:
        self.module = module
        code = STRING_OR_COMMENT.sub(_as_code, module.source.text)
        self._code = ["", *(line.rstrip() for line in LINE_END.split(code))]
        self._lines: dict[Key, list[int]] = {}  # of each function body and top-level statement
        self._unit_of_line: dict[int, tuple[Key, int]] = {}
        self._of_statement: dict[ast.stmt, Hashable] = {}
        for definition in definitions(module).values():
            node = definition.node
            first = max(node.body[0].lineno, node.lineno + 1)
            self._claim(definition.key, self._free_lines(first, node))
        seen: Counter[Hashable] = Counter()
        for statement in module.tree.body:
            decorators = decorators_of(statement)
            lines = self._free_lines(
                min([statement.lineno, *(d.lineno for d in decorators)]), statement
            )
            text = self._of_statement[statement] = self._text(lines), statement.col_offset
            seen[text] += 1
            self._claim(("statement", text, seen[text]), lines)

    def _free_lines(self, first: int, node: ast.stmt) -> list[int]:
        numbers = range(first, (node.end_lineno or first) + 1)
        return [n for n in numbers if self._code[n] and n not in self._unit_of_line]

    def _claim(self, key: Key, lines: list[int]) -> None:
        self._lines[key] = lines
        self._unit_of_line.update((line, (key, index)) for index, line in enumerate(lines))

    def _text(self, lines: list[int]) -> int:
        return hash(tuple(self._code[line] for line in lines))

    def value(self, key: Key) -> Hashable:
        """Of a function body, of what a name depends on, or of all that a script runs."""
        if key[0] == "body":
            return self._text(self._lines[key]) if key in self._lines else None
        statements = self.module.tree.body
        if key[0] == "name":
            top = outline(self.module)
            statements = [*top.concerning.get(str(key[1]), ()), *top.stars]
        cells = self.module.source.cells and [self._cell_of(s) for s in statements]
        return hash((*(self._of_statement.get(s) for s in statements), *(cells or ())))

    def _cell_of(self, statement: ast.stmt) -> int | None:
        return self.module.span(statement).position.cell

    def offset(self, before: Fingerprints, offset: int) -> int:
        """Where an offset in an earlier version of this module is now."""
        old, new = before.module.source, self.module.source
        index = old.line_index(offset)
        key, position = before._unit_of_line[index + 1]
        return new.line_starts[self._lines[key][position] - 1] + offset - old.line_starts[index]


fingerprints = per_module(Fingerprints)


def move(site: Site, module: Module) -> Span:
    """Where a site of an earlier version of this module is now."""
    node, old = site.node, site.span
    if isinstance(node, FUNCTIONS):  # only its name, which lies outside its body
        start = old.start + site.text.index(node.name, site.text.index("def") + 3)
        old = Span(site.module.source, start, start + len(node.name))
    if site.module is module:
        return old
    before, now = fingerprints(site.module), fingerprints(module)
    return Span(module.source, now.offset(before, old.start), now.offset(before, old.end))


def can_move(site: Site, module: Module) -> bool:
    try:
        move(site, module)
    except (KeyError, IndexError):
        return False
    return True
