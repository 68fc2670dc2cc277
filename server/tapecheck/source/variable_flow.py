"""Which top-level statements may have given a later one the values that it reads.

It goes by names alone, so it also serves for code that no run has followed.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable
from dataclasses import dataclass

from tapecheck.source.module import Module, Site, per_module
from tapecheck.source.summaries import imported_names
from tapecheck.source.unread_code import UnreadCode
from tapecheck.source.unread_places import unread_in

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True, eq=False)
class Step:
    """A top-level statement. Its names include those of the functions that it may call."""

    index: int
    site: Site
    inputs: frozenset[str]  # read before it binds them
    bound: frozenset[str]
    unread: tuple[UnreadCode, ...]
    touched: frozenset[str]  # by its unread code
    earlier: int  # a bit for each step that its inputs may come from, however indirectly

    @property
    def variables(self) -> frozenset[str]:
        return self.inputs | self.bound | self.touched

    def depends_on(self, other: Step) -> bool:
        return bool(self.earlier >> other.index & 1)


class VariableFlow:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._imported = set(imported_names(module))
        self._writers: dict[str, int] = {}
        self._when_called: dict[str, frozenset[str]] = {}  # the globals that a value's code reads
        self.steps = [self._step(*numbered) for numbered in enumerate(module.tree.body)]
        self._by_statement = {step.site.node: step for step in self.steps}

    def step_of(self, site: Site) -> Step | None:
        if site.module is not self._module:
            return None
        found = (self._by_statement.get(each.node) for each in (site, *site.ancestors()))
        return next(filter(None, found), None)

    def reached_from(self, name: str) -> frozenset[str]:
        """The name, and the globals that calling its last value may read."""
        return self._variables([name])

    def _step(self, index: int, statement: ast.stmt) -> Step:
        writers, unread = self._writers, unread_in(statement)
        bound = _bound_by(statement) - self._imported
        inputs = self._variables(_read_first([statement], set()))
        touched = self._variables(name for code in unread for name in code.names)
        if any(code.reaches_everything for code in unread):
            touched |= writers.keys()
        earlier = 0
        for name in inputs | touched:
            earlier |= writers.get(name, 0)
        is_certain = isinstance(statement, (ast.Assign, *_DEFINITIONS))
        for name in bound | (_changed_by(statement) & inputs):
            is_replaced = is_certain and name in bound
            writers[name] = (0 if is_replaced else writers.get(name, 0)) | earlier | 1 << index
        for name in touched:
            writers[name] = writers.get(name, 0) | 1 << index
        later = _read_when_called(statement) | {n for n in inputs if self._when_called.get(n)}
        self._when_called.update(dict.fromkeys(bound, frozenset(later)))
        site = Site(self._module, statement)
        return Step(index, site, inputs, frozenset(bound), unread, touched, earlier)

    def _variables(self, names: Iterable[str]) -> frozenset[str]:
        found, pending = set[str](), list(names)
        while pending:
            name = pending.pop()
            is_builtin = name in vars(builtins) and name not in self._writers
            if not (name in found or name in self._imported or is_builtin):
                found.add(name)
                pending += self._when_called.get(name, ())
        return frozenset(found)


variable_flow = per_module(VariableFlow)


def _names_in(node: ast.AST, context: type) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and type(n.ctx) is context}


def _bound_by(node: ast.AST) -> set[str]:
    found, pending = set[str](), [node]
    while pending:
        if isinstance(part := pending.pop(), _DEFINITIONS):
            found.add(part.name)
        elif isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            found.add(part.id)
        elif not isinstance(part, (ast.Lambda, ast.comprehension)):
            pending += ast.iter_child_nodes(part)
    return found


def _changed_by(statement: ast.stmt) -> set[str]:
    """The `x` of `x.attribute = ...`, `x[key] = ...` and `x.method()`."""
    found = set[str]()
    for node in ast.walk(statement):
        match node:
            case (
                ast.Attribute(owner, _, ast.Store())
                | ast.Subscript(owner, _, ast.Store())
                | ast.Expr(ast.Call(ast.Attribute(owner)))
            ):
                found |= _names_in(owner, ast.Load)
    return found


def _read_first(block: Iterable[ast.AST], bound: set[str]) -> set[str]:
    """The names that it may read before it binds them. It adds what it surely binds to `bound`."""
    found = set[str]()
    for node in block:
        match node:
            case ast.For(target, items, body, otherwise):
                found |= _read_first([items], bound) | _read_first(otherwise, set(bound))
                found |= _read_first(body, bound | _bound_by(target))
            case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                found |= _read_first([test, *body], set(bound)) | _read_first(otherwise, set(bound))
            case ast.With(items, body):
                found |= _read_first([*items, *body], bound)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                found |= _read_first([*node.decorator_list, node.args], bound)
            case ast.ClassDef():
                found |= _read_first([*node.decorator_list, *node.bases, *node.body], set(bound))
            case ast.AugAssign(ast.Name(name), _, value):
                found |= ({name} - bound) | _read_first([value], bound)
            case _:
                loops = (part for part in ast.walk(node) if isinstance(part, ast.comprehension))
                own = {name for loop in loops for name in _bound_by(loop.target)}
                found |= _names_in(node, ast.Load) - own - bound
                bound |= _bound_by(node) if isinstance(node, (ast.Assign, ast.withitem)) else set()
    return found


def _read_when_called(statement: ast.stmt) -> set[str]:
    """The globals that its functions read or assign."""
    found = set[str]()
    for function in ast.walk(statement):
        if isinstance(function, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            nodes = list(ast.walk(function))
            own = _names_in(function, ast.Store) | {n.arg for n in nodes if isinstance(n, ast.arg)}
            found |= _names_in(function, ast.Load) - own
            found.update(name for n in nodes if isinstance(n, ast.Global) for name in n.names)
    return found
