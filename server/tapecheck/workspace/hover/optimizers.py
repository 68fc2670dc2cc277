"""The hovers on an optimizer and on its step."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tapecheck.checks.evidence import quote
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.objects import Value
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.workspace.hover.description import Description, calls_at, named
from tapecheck.workspace.insight.naming import Names, class_name
from tapecheck.workspace.insight.optimizer_steps import (
    OptimizerSteps,
    StepPlace,
    held_by,
    may_hold_more,
)


def describe_step(call: Site, place: StepPlace, run: Run) -> Description:
    return Description(call.span, quote(call)[1:-1], tuple(_step_facts(call, place, run)))


def _step_facts(call: Site, place: StepPlace, run: Run) -> Iterator[str]:
    if place.updated:
        yield f"Updates {named(place.updated_names)}, in place."
    else:
        yield "None of its weights was seen to have a gradient here."
    if any(map(may_hold_more, place.optimizers)):
        yield "Which weights its optimizer holds was not seen in full."
    backwards = [
        walk.moment.site
        for walk in run.state.tape.passes
        if any(step.moment.site == call for step in walk.steps)
    ]
    if backwards:
        yield f"Applies the gradients of {calls_at(backwards, call.module.path)}."


class OptimizerHover:
    """Made when the run first gets to the name, and asked when the run has ended."""

    def __init__(self, optimizer: Value, names: Names) -> None:
        self._optimizer = optimizer
        held = held_by(optimizer)
        self._held = names.covering({leaf for leaf in held if leaf.may_need_grad})
        self._frozen = names.covering({leaf for leaf in held if not leaf.may_need_grad})
        self._may_hold_more = may_hold_more(optimizer)

    def facts(self, steps: OptimizerSteps, home: Path) -> Iterator[str]:
        optimizer = self._optimizer
        own = [site for site, place in steps.places.items() if optimizer in place.optimizers]
        if isinstance(optimizer, Instance):
            yield f"An optimizer of class `{class_name(optimizer)}`."
        elif own:
            yield "Comes from code that tapecheck cannot see, and is used as an optimizer."
        else:
            return
        if self._held:
            yield f"Holds {named(self._held)}."
        if self._frozen:
            yield f"Holds {named(self._frozen)}, frozen here."
        if self._may_hold_more:
            yield "Which weights it holds was not seen in full."
        yield f"Steps in {calls_at(own, home)}." if own else "It was not seen to update a weight."
