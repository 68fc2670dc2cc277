"""A traceback's frames, as places in the syntax that a run can be held against."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from tapecheck.checks.evidence import scope_of
from tapecheck.incremental.programs import Programs
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs.scenarios import Entry
from tapecheck.source.branch_syntax import arm_of, condition_of
from tapecheck.source.definitions import definitions
from tapecheck.source.module import Module, Site, body_of, decorators_of, has_position
from tapecheck.workspace.why.clues import Clues, Stop


class Waypoint(NamedTuple):
    statement: Site
    lines: range  # of the statement; of one with a block, only those before it

    @property
    def scope(self) -> Site:
        return scope_of(self.statement)

    @property
    def entry(self) -> Entry:
        """Its script, or the outermost function around it."""
        module = self.statement.module
        known = definitions(module)
        around = (known[s.node].name for s in self.statement.ancestors() if s.node in known)
        return Entry(module.path, next(around, ()))

    @property
    def is_a_backward(self) -> bool:
        return not body_of(self.statement.node) and syntax_clues.differentiates(self.statement)

    def holds(self, site: Site) -> bool:
        is_here = site.module.path == self.statement.module.path
        return is_here and has_position(site.node) and site.node.lineno in self.lines


class Trail:
    def __init__(self, clues: Clues, programs: Programs) -> None:
        self.waypoints = _waypoints(clues.stops, programs)  # outermost first
        self.forward = _waypoints(clues.forward, programs)  # to the call that built the failed node
        self.shows_the_backward = clues.shows_the_backward
        self.is_distributed = clues.symptom.rules[0].startswith("ddp-")

    @property
    def last(self) -> Waypoint:
        return self.waypoints[-1]

    def around(self, passed: int) -> list[Waypoint]:
        """The last that a run has passed, and the next."""
        return self.waypoints[max(passed - 1, 0) : passed + 1]

    def first_within(self, entry: Entry) -> int:
        """How many waypoints lie in the callers of this entry point."""
        own = (index for index, each in enumerate(self.waypoints) if each.entry == entry)
        return next(own, 0)

    def settles(self, condition: str) -> bool:
        """Whether the traceback shows how this condition came out, or this entry being called."""
        return condition in self._settled

    @cached_property
    def _settled(self) -> set[str]:
        found = {waypoint.entry.title for waypoint in self.waypoints}
        for statement in (waypoint.statement for waypoint in self.waypoints):
            for inner, outer in pairwise((statement, *statement.ancestors())):
                if isinstance(outer.node, ast.For):
                    found.add(outer.at(outer.node.iter).text)
                elif isinstance(outer.node, ast.If):
                    found.update(_implied(condition_of(outer), inner in arm_of(outer, True)))
        return found


def _implied(test: Site, outcome: bool) -> Iterator[str]:
    """The test itself, and those of its parts that this outcome decides."""
    yield test.text
    match test.node:
        case ast.UnaryOp(ast.Not(), operand):
            yield from _implied(test.at(operand), not outcome)
        case ast.BoolOp(connective, parts) if isinstance(connective, ast.And) == outcome:
            yield from (text for part in parts for text in _implied(test.at(part), outcome))


def _waypoints(stops: Iterable[Stop], programs: Programs) -> list[Waypoint]:
    modules = ((programs.usable_module(stop.path), stop.line) for stop in stops)
    found = (_waypoint(module, line) for module, line in modules if module is not None)
    return [each for each in found if each is not None]


def _waypoint(module: Module, line: int) -> Waypoint | None:
    heads = ((node, _head_of(node)) for node in ast.walk(module.tree) if isinstance(node, ast.stmt))
    found = [Waypoint(Site(module, node), lines) for node, lines in heads if line in lines]
    # Of several on one line, the backward or else the innermost.
    return max(reversed(found), key=lambda each: each.is_a_backward, default=None)


def _head_of(statement: ast.stmt) -> range:
    """Its lines from its decorators on, without those of its blocks."""
    first = min([statement.lineno, *(each.lineno for each in decorators_of(statement))])
    cases = statement.cases if isinstance(statement, ast.Match) else []
    inner = [each.lineno for each in body_of(statement)] + [case.pattern.lineno for case in cases]
    end = max(inner[0], statement.lineno + 1) if inner else (statement.end_lineno or first) + 1
    return range(first, end)
