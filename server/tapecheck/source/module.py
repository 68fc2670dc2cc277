"""A parsed program, and sites in it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeGuard, TypeVar

from tapecheck.source.text import SourceText, Span
from tapecheck.source.unread_code import UnreadCode

Derived = TypeVar("Derived")
Positioned = (
    ast.expr | ast.stmt | ast.keyword | ast.arg | ast.alias | ast.excepthandler | ast.pattern
)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
WITH_BODIES = (
    *DEFINITIONS,
    ast.Module,
    ast.If,
    ast.For,
    ast.AsyncFor,
    ast.While,
    ast.With,
    ast.AsyncWith,
    ast.Try,
    ast.TryStar,
    ast.ExceptHandler,
    ast.match_case,
)
MOST_DESCENTS = 100
TARGETS = (ast.Name, ast.Attribute, ast.Subscript, ast.Starred, ast.List, ast.Tuple)


@dataclass(frozen=True)
class ParseProblem:
    span: Span
    cause: str


@dataclass(frozen=True, eq=False)
class Module:
    """Every position in `tree` is a position in `source.text`, whatever was done to parse it.

    A script that does not parse has an empty tree. A cell that does not is one `UnreadCode`.
    """

    source: SourceText
    tree: ast.Module
    problems: tuple[ParseProblem, ...] = ()
    quoted: tuple[Span, ...] = ()  # the calls of magics whose code `tree` has in their place
    unread: tuple[UnreadCode, ...] = ()  # all that `tree` has
    # What other layers derive from this syntax, kept for as long as it lives. A bare node is a
    # key only for the one part of the interpreter that runs nodes of its type.
    derived: dict[object, Any] = field(default_factory=dict, repr=False)
    parents: dict[ast.AST, ast.AST] = field(default_factory=dict, repr=False)

    @cached_property
    def path(self) -> Path:
        return self.source.path

    @property
    def is_refused(self) -> bool:
        """It is a script that does not parse. A faulty cell, quoted or not, costs only itself."""
        return bool(self.problems) and self.source.cells is None and not self.tree.body

    def take_text(self, source: SourceText) -> None:
        """Its tree has been changed into that of this text. Only for a tree that nothing shares."""
        object.__setattr__(self, "source", source)
        self.derived.clear()
        self.parents.clear()

    def parent(self, node: ast.AST) -> ast.AST | None:
        """Found by descending toward its line: an edit should not cost a walk of the whole tree.

        Each descent passes all top-level statements, so after many one walk is cheaper.
        """
        if node not in self.parents and node is not self.tree:
            descents = self.derived["descents"] = self.derived.get("descents", 0) + 1
            line = node.lineno if has_position(node) and descents != MOST_DESCENTS else None
            pending: list[ast.AST] = [self.tree]
            while pending:
                for child in ast.iter_child_nodes(outer := pending.pop()):
                    self.parents[child] = outer
                    if line is None or not isinstance(child, ast.stmt) or _spans(child, line):
                        pending.append(child)
        return self.parents.get(node)

    def offset(self, line: int, utf8_column: int) -> int:
        source, column = self.source, utf8_column
        if not source.text.isascii():
            data = source.line_text(line - 1).encode(errors="surrogatepass")
            column = len(data[:utf8_column].decode(errors="surrogatepass"))
        return source.line_starts[line - 1] + column

    def span(self, node: ast.AST) -> Span:
        return Span(self.source, *self._extent(node))

    def text_of(self, node: ast.AST) -> str:
        start, end = self._extent(node)
        return self.source.text[start:end]

    def _extent(self, node: ast.AST) -> tuple[int, int]:
        assert has_position(node)
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start = self.offset(node.lineno, node.col_offset)
        return start, self.offset(node.end_lineno, node.end_col_offset)


def per_module(derive: Callable[[Module], Derived]) -> Callable[[Module], Derived]:
    """Keeps a function's result for as long as the module lives."""

    def remembered(module: Module) -> Derived:
        if derive not in module.derived:
            module.derived[derive] = derive(module)
        result: Derived = module.derived[derive]
        return result

    return remembered


def last_name(node: ast.AST | None) -> str:
    """The `step` of `step` and of `self.optimizer.step`; empty for other syntax."""
    return node.id if isinstance(node, ast.Name) else attribute_name(node)


def attribute_name(node: ast.AST | None) -> str:
    return node.attr if isinstance(node, ast.Attribute) else ""


def callee_of(node: ast.AST) -> ast.expr | None:
    return node.func if isinstance(node, ast.Call) else None


def arguments_of(node: ast.AST) -> list[ast.expr]:
    """The positional ones of a call."""
    return node.args if isinstance(node, ast.Call) else []


def called_name(node: ast.AST) -> str:
    """The `step` of `step()` and of `self.optimizer.step()`; empty for other syntax."""
    return last_name(callee_of(node))


def method_name(node: ast.AST) -> str:
    """Likewise, but empty for `step()`."""
    return attribute_name(callee_of(node))


def defined_name(node: ast.AST) -> str:
    """Of a function or a class; empty for other syntax."""
    return node.name if isinstance(node, DEFINITIONS) else ""


def decorators_of(node: ast.AST) -> list[ast.expr]:
    return node.decorator_list if isinstance(node, DEFINITIONS) else []


def body_of(node: ast.AST) -> list[ast.stmt]:
    """The statements of its first block."""
    return node.body if isinstance(node, WITH_BODIES) else []


def elements_of(node: ast.AST) -> list[ast.expr]:
    return node.elts if isinstance(node, (ast.List, ast.Tuple, ast.Set)) else []


def is_store(node: ast.AST) -> bool:
    return isinstance(node, TARGETS) and type(node.ctx) is ast.Store


def has_position(node: ast.AST) -> TypeGuard[Positioned]:
    """A module has none, nor has a `case`, a `with` item or an operator."""
    return "lineno" in node._attributes


def _spans(statement: ast.stmt, line: int) -> bool:
    first = decorators[0] if (decorators := decorators_of(statement)) else statement
    return first.lineno <= line <= (statement.end_lineno or line)


class Site(NamedTuple):
    """A piece of syntax that has a position."""

    module: Module
    node: ast.AST

    @property
    def span(self) -> Span:
        return self.module.span(self.node)

    @property
    def text(self) -> str:
        return self.module.text_of(self.node)

    @property
    def text_or_empty(self) -> str:
        """A run may also stand at a whole module, which has no position."""
        return self.text if has_position(self.node) else ""

    @property
    def parent(self) -> Site:
        return next(self.ancestors())

    @property
    def statement(self) -> Site:
        """The innermost statement that is or holds this site."""
        return next(s for s in chain([self], self.ancestors()) if isinstance(s.node, ast.stmt))

    def at(self, node: ast.AST) -> Site:
        return Site(self.module, node)

    def ancestors(self) -> Iterator[Site]:
        node = self.node
        while (parent := self.module.parent(node)) is not None:
            yield self.at(node := parent)

    def nodes_mentioning(self, *words: str) -> Iterator[ast.AST]:
        """Its syntax, without the statements whose text has none of the words."""
        pending = [self.node]
        while pending:
            node = pending.pop()
            if not isinstance(node, ast.stmt) or any(w in self.module.text_of(node) for w in words):
                yield node
                pending += (children := list(ast.iter_child_nodes(node)))
                self.module.parents.update(dict.fromkeys(children, node))

    def holds(self, other: Site) -> bool:
        return other == self or self in other.ancestors()
