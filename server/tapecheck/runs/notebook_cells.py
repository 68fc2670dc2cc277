"""What a notebook's unread code, and the order in which its cells ran, may have done to a story.

A story is the top-level statements during which some moments of a run happened.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.source.summaries import summary_of
from tapecheck.source.text import Cell
from tapecheck.source.unread_code import UnreadCode
from tapecheck.source.variable_flow import Step, variable_flow

# It acts on all later code, so it counts as a variable of the statements that mention it.
GRAD_MODE = "set_grad_enabled"


def is_broken(gap: Gap) -> bool:
    """Whether it comes of a cell that does not parse."""
    node = gap.origin.site.node
    return isinstance(node, UnreadCode) and node.is_broken


class Story:
    def __init__(self, run: Run, moments: Iterable[Moment]) -> None:
        self._run = run
        self._module = module = run.vm.importer.first.module
        is_plain = not module.unread and module.source.ran_top_to_bottom
        self._all = [] if is_plain else variable_flow(module).steps
        sites = () if is_plain else (moment.sites[0] for moment in moments)
        found = {step for site in sites if (step := variable_flow(module).step_of(site))}
        self._steps = sorted(found, key=lambda step: step.index)

    def unread_before(self) -> list[Gap]:
        """The unread code that may have changed what the story starts from, or goes on with."""
        if self._run.entry.name:
            return [gap for step, gap in self._unread if self._hides_the_caller(step, gap)]
        within = self.unread_within()
        return [
            gap
            for step, gap in self._unread
            if gap in within
            or any(own.depends_on(step) for own in self._steps)
            or (step in self._steps and not step.touched.isdisjoint(step.inputs | step.bound))
            or (is_broken(gap) and _is_boundless(step) and step.index < self._steps[-1].index)
        ]

    def unread_within(self) -> list[Gap]:
        """That of it which runs after the story's first statement."""
        return [
            gap
            for step, gap in self._unread
            if not self._run.entry.name
            and self._steps[0].index < step.index < self._steps[-1].index
            if any(own.depends_on(step) for own in self._steps)
            or _is_boundless(step)
            or GRAD_MODE in _variables(step) & self._variables
        ]

    def unread_after(self) -> list[Gap]:
        """The unread code that may use what the story leaves behind."""
        return [
            gap
            for step, gap in self._unread
            if step.index >= self._steps[0].index
            if not step.touched.isdisjoint(self._variables)
            or any(map(step.depends_on, self._steps))
        ]

    @cached_property
    def _unread(self) -> list[tuple[Step, Gap]]:
        """The run of a function skips the top level, so it opens none of these gaps itself."""
        opened = self._run.vm.gaps.gaps
        return [
            (step, gap)
            for step in (self._all if self._steps else ())
            for code in step.unread
            if code.names or code.reaches_everything
            if (gap := Gap(gaps.UNREAD_CELL, Site(self._module, code), code.title)) in opened
            or self._run.entry.name
        ]

    def _hides_the_caller(self, unread: Step, gap: Gap) -> bool:
        """Whether the function is run by itself only because a cell does not parse."""
        name = self._run.entry.name[0]
        affected = [unread, *(step for step in self._all if step.depends_on(unread))]
        reached = variable_flow(self._module).reached_from(name)
        return is_broken(gap) and (
            any(name in step.variables for step in affected)
            or not unread.touched.isdisjoint(reached)
        )

    @cached_property
    def _variables(self) -> set[str]:
        """With those that carry values from one of its statements to another."""
        links = (
            step
            for step in self._all[self._steps[0].index :]
            if not step.unread and any(own.depends_on(step) for own in self._steps)
        )
        return {name for step in (*self._steps, *links) for name in _variables(step)}

    def may_have_run_otherwise(self) -> bool:
        """Whether the execution counts show an order in which it may not have happened."""
        if self._run.entry.name or not self._steps or self._module.source.ran_top_to_bottom:
            return False
        cells = list(dict.fromkeys(map(self._cell_of, self._steps)))
        if cells != sorted(cells, key=lambda cell: cell.turn):
            return True
        inputs = self._inputs_of(cells)
        for step in self._all:
            cell = self._cell_of(step)
            above = sum(own.number < cell.number for own in cells)
            before = sum(own.turn < cell.turn for own in cells)
            if above == before:
                continue
            is_between = 0 < above < len(cells) or 0 < before < len(cells)
            if is_between and not self._variables.isdisjoint(_variables(step)):
                return True
            if before < above and not inputs.isdisjoint(_assigned_by(step)):
                return True
        return False

    def _inputs_of(self, cells: list[Cell]) -> set[str]:
        """The variables that the story takes from other cells than these."""
        inputs, bound = set[str](), set[str]()
        for step in self._all:
            is_needed = any(own is step or own.depends_on(step) for own in self._steps)
            if is_needed and self._cell_of(step) in cells:
                inputs |= step.inputs - bound
                bound |= step.bound
        return inputs

    def _cell_of(self, step: Step) -> Cell:
        cell = self._module.source.cell_at(step.site.span.start)
        assert cell
        return cell


def _is_boundless(step: Step) -> bool:
    return any(code.reaches_everything for code in step.unread)


def _variables(step: Step) -> frozenset[str]:
    words = summary_of(step.site).attributes.union(*(code.words for code in step.unread))
    return step.variables | (words & {GRAD_MODE})


def _assigned_by(step: Step) -> frozenset[str]:
    """The variables that it binds, or whose need for gradients it may change."""
    attributes = summary_of(step.site).attributes
    changes_them = not attributes.isdisjoint(("requires_grad", "requires_grad_", "detach_"))
    return step.variables if changes_them else step.bound | step.touched
