"""A traceback's frames, as places in the syntax that a run can be held against."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import NamedTuple

from tapecheck.checks.evidence import scope_of
from tapecheck.incremental.programs import Programs
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs.scenarios import Entry
from tapecheck.source.definitions import definitions
from tapecheck.source.module import Module, Site, body_of, has_position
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
        is_here = site.module.path == self.statement.module.path and has_position(site.node)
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
        if any(condition == waypoint.entry.title for waypoint in self.waypoints):
            return True
        for outer in (outer for each in self.waypoints for outer in each.statement.ancestors()):
            match outer.node:
                case ast.If(head) | ast.For(_, head) if condition in outer.at(head).text:
                    return True
        return False


def _waypoints(stops: Iterable[Stop], programs: Programs) -> list[Waypoint]:
    modules = ((programs.usable_module(stop.path), stop.line) for stop in stops)
    found = (_waypoint(module, line) for module, line in modules if module is not None)
    return [each for each in found if each is not None]


def _waypoint(module: Module, line: int) -> Waypoint | None:
    holding = [
        node
        for node in ast.walk(module.tree)
        if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or node.lineno)
    ]
    if not holding:
        return None
    first, block = holding[-1].lineno, body_of(holding[-1])
    end = max(block[0].lineno, first + 1) if block else (holding[-1].end_lineno or first) + 1
    return Waypoint(Site(module, holding[-1]), range(first, end))
