"""Fingerprints of a module's definitions that ignore comments, blank lines and position.

While the fingerprints that a run read stay the same, so does its result, and `move` says where
its places have gone.
"""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Hashable, Iterator

from tapecheck.interpreter.modules import Outline
from tapecheck.source.module import Module, Site
from tapecheck.source.text import LINE_END, Span

STRING_OR_COMMENT = re.compile(
    r"""("{3}(?:[^\\]|\\.)*?"{3}|'{3}(?:[^\\]|\\.)*?'{3}|"(?:[^"\\\r\n]|\\.)*"|'(?:[^'\\\r\n]|\\.)*')"""
    r"|#[^\r\n]*",
    re.DOTALL,
)
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
SCRIPT = ("script",)

Key = tuple[Hashable, ...]


def outermost_functions(
    body: list[ast.stmt], path: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], ast.FunctionDef | ast.AsyncFunctionDef]]:
    """The functions and methods that no function encloses, with their qualified names."""
    for node in body:
        if isinstance(node, FUNCTIONS):
            yield (*path, node.name), node
        elif isinstance(node, ast.ClassDef):
            yield from outermost_functions(node.body, (*path, node.name))
        elif isinstance(node, (ast.If, ast.Try, ast.With)):
            yield from outermost_functions(node.body + getattr(node, "orelse", []), path)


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
        self.function_keys: dict[ast.AST, Key] = {}
        seen: Counter[Hashable] = Counter()
        for name, node in outermost_functions(module.tree.body):
            seen[name] += 1
            key = self.function_keys[node] = ("body", name, seen[name])
            self._claim(key, self._free_lines(max(node.body[0].lineno, node.lineno + 1), node))
        for statement in module.tree.body:
            decorators = getattr(statement, "decorator_list", [])
            lines = self._free_lines(min(n.lineno for n in (statement, *decorators)), statement)
            text = self._of_statement[statement] = self._text(lines), statement.col_offset
            seen[text] += 1
            self._claim(("statement", text, seen[text]), lines)

    @staticmethod
    def of(module: Module) -> Fingerprints:
        if Fingerprints not in module.derived:
            module.derived[Fingerprints] = Fingerprints(module)
        found: Fingerprints = module.derived[Fingerprints]
        return found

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
            outline = Outline.of(self.module)
            statements = [
                *outline.concerning.get(str(key[1]), ()),
                *outline.stars,
            ]
        cells = self.module.source.cells and [self._cell_of(s) for s in statements]
        return hash((*(self._of_statement.get(s) for s in statements), *(cells or ())))

    def _cell_of(self, statement: ast.stmt) -> int | None:
        return self.module.span(statement).position.cell

    def move(self, site: Site) -> Span:
        """Where a site of an earlier version of this module is now."""
        node = site.node
        if isinstance(node, FUNCTIONS):  # only its name, which lies outside its body
            start = site.span.start + site.text.index(node.name, site.text.index("def") + 3)
            old = Span(site.module.source, start, start + len(node.name))
        else:
            old = site.span
        if site.module is self.module:
            return old
        before = Fingerprints.of(site.module)
        return Span(
            self.module.source, self._offset(before, old.start), self._offset(before, old.end)
        )

    def _offset(self, before: Fingerprints, offset: int) -> int:
        old, new = before.module.source, self.module.source
        index = old.line_index(offset)
        key, position = before._unit_of_line[index + 1]
        return new.line_starts[self._lines[key][position] - 1] + offset - old.line_starts[index]

    def can_move(self, site: Site) -> bool:
        try:
            self.move(site)
        except (KeyError, IndexError):
            return False
        return True
