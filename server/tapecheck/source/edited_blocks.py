"""Where in a script's syntax an edit lies, and carrying it into a tree that is in use."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from tapecheck.source.module import Module, Positioned, decorators_of, has_position

BLOCKS = ("body", "handlers", "orelse", "finalbody")  # in the order in which they are written


class Step(NamedTuple):
    field: str
    position: int


class Route(tuple[Step, ...]):
    """The way from the top of a tree to one statement."""

    def block_in(self, module: Module) -> list[ast.stmt]:
        *_, (owner, step) = self.owners_in(module)
        return _block(owner, step.field)

    def owners_in(self, module: Module) -> Iterator[tuple[ast.AST, Step]]:
        """The module and the statements on the way, each with the step that leads on from it."""
        owner: ast.AST = module.tree
        for step in self[:-1]:
            yield owner, step
            owner = _block(owner, step.field)[step.position]
        yield owner, self[-1]

    def comes_to(self, other: Route) -> bool:
        """Whether the other lies in the same block, at or after this statement."""
        *way, last = self
        if list(other[: len(way)]) != way or len(other) < len(self):
            return False
        return other[len(way)].field == last.field and other[len(way)].position >= last.position


class _Change(NamedTuple):
    first_line: int
    line_after: int  # in the old text, the first that is as it was to the end
    added_lines: int


def route_to_edit(old: Module, new: Module) -> Route | None:
    """To a statement that both have, such that they differ only in its block, from there on."""
    if not (_is_plain(old) and _is_plain(new)):
        return None
    change = _change_between(old.source.text, new.source.text)
    steps = _steps_into(old.tree, new.tree, "body", change)
    return Route(steps) if steps else None


def _change_between(old: str, new: str) -> _Change:
    before, now = old.split("\n"), new.split("\n")
    head = _equal_lines(before, now)
    tail = _equal_lines(before[head:][::-1], now[head:][::-1])
    return _Change(head + 1, len(before) - tail + 1, len(now) - len(before))


def _equal_lines(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _is_plain(module: Module) -> bool:
    text = module.source.text
    has_usual_lines = module.source.cells is None and text.count("\r") == text.count("\r\n")
    return has_usual_lines and not (module.problems or module.unread or module.quoted)


def _block(owner: ast.AST, field: str) -> list[ast.stmt]:
    block: list[ast.stmt] = getattr(owner, field, [])
    return block


def _first_line(statement: ast.stmt) -> int:
    return min([statement.lineno, *(decorator.lineno for decorator in decorators_of(statement))])


def _steps_into(old: ast.AST, new: ast.AST, field: str, change: _Change) -> list[Step]:
    before, now = _block(old, field), _block(new, field)
    if not (before and now):
        return []
    index, last = 0, min(len(before), len(now)) - 1
    while index < last and _is_untouched(before[index], now[index], change):
        index += 1
    inside = []
    if _follow_unchanged(before[index + 1 :], now[index + 1 :], change):
        inside = _steps_within(before[index], now[index], change)
    is_an_elif = field == "orelse" and ast.If in (type(before[0]), type(now[0])) and not index
    return [Step(field, index), *inside] if inside or not is_an_elif else []


def _steps_within(old: ast.stmt, new: ast.stmt, change: _Change) -> list[Step]:
    """Into the one block of this statement that holds the whole change, if there is one."""
    if type(old) is not type(new):
        return []
    for number, field in enumerate(BLOCKS):
        before, now = _block(old, field), _block(new, field)
        later = ((_block(old, other), _block(new, other)) for other in BLOCKS[number + 1 :])
        if before and now and all(_follow_unchanged(*pair, change) for pair in later):
            # An edit between a header and the first statement may have changed the header.
            is_inside = min(before[0].lineno, now[0].lineno) <= change.first_line
            has_own_lines = min(before[0].lineno, now[0].lineno) > _last_line_of_header(old)
            is_in_a_block = is_inside and has_own_lines and field != "handlers"
            return _steps_into(old, new, field, change) if is_in_a_block else []
        if len(before) != len(now) or (before and not _is_untouched(before[-1], now[-1], change)):
            break
    return []


def _last_line_of_header(statement: ast.stmt) -> int:
    parts = (getattr(statement, name) for name in statement._fields if name not in BLOCKS)
    nodes = (each for part in parts for each in (part if isinstance(part, list) else [part]))
    inner = (inner for node in nodes if isinstance(node, ast.AST) for inner in ast.walk(node))
    return max((statement.lineno, *(n.end_lineno or 0 for n in inner if has_position(n))))


def _is_untouched(old: ast.stmt, new: ast.stmt, change: _Change) -> bool:
    return old.end_lineno == new.end_lineno and (old.end_lineno or 0) < change.first_line


def _follow_unchanged(old: list[ast.stmt], new: list[ast.stmt], change: _Change) -> bool:
    return len(old) == len(new) and all(
        _first_line(before) >= change.line_after
        and (before.lineno + change.added_lines, before.col_offset) == (now.lineno, now.col_offset)
        for before, now in zip(old, new, strict=True)
    )


class GraftableTree:
    """A tree that only one run uses, into which an edit at or after `route` can be grafted."""

    def __init__(self, module: Module, route: Route) -> None:
        self.module = module
        self.route = route
        self._later: list[Positioned] = [
            node
            for owner, step in route.owners_in(module)
            for statement in _after(owner, step, is_replaced=owner is self._innermost)
            for node in ast.walk(statement)
            if has_position(node)
        ]

    @property
    def _innermost(self) -> ast.AST:
        *_, (owner, _) = self.route.owners_in(self.module)
        return owner

    def graft(self, new: Module) -> None:
        """Afterwards its tree is the new text's. The nodes that come before the edit are kept."""
        module, position = self.module, self.route[-1].position
        if added := len(new.source.line_starts) - len(module.source.line_starts):
            for node in self._later:
                node.lineno += added
                node.end_lineno = node.end_lineno and node.end_lineno + added
        owners = zip(self.route.owners_in(module), self.route.owners_in(new), strict=True)
        for (owner, _), (twin, _) in owners:
            ast.copy_location(owner, twin)
        self.route.block_in(module)[position:] = self.route.block_in(new)[position:]
        module.take_text(new.source)


def _after(owner: ast.AST, step: Step, is_replaced: bool) -> Iterator[ast.stmt]:
    yield from () if is_replaced else _block(owner, step.field)[step.position + 1 :]
    for field in BLOCKS[BLOCKS.index(step.field) + 1 :]:
        yield from _block(owner, field)
