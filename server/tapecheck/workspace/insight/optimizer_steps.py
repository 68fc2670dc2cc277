"""Watches a run, and remembers what each `step()` updates, by the names at that place."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from tapecheck.autograd.graph import Tensor
from tapecheck.autograd.training import StepCall
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.usage_of_unknowns import usage_so_far
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.workspace.insight.naming import Names


@dataclass
class StepPlace:
    """All that one call in the user's code did, however often it ran."""

    optimizers: set[object] = field(default_factory=set)
    names: dict[frozenset[Tensor], list[str]] = field(default_factory=dict)  # of what it updated

    @property
    def updated(self) -> set[Tensor]:
        return set[Tensor]().union(*self.names)

    @property
    def updated_names(self) -> list[str]:
        largest = (own for own in self.names if not any(own < other for other in self.names))
        return list(dict.fromkeys(name for own in largest for name in self.names[own]))


class OptimizerSteps:
    def __init__(self, run: Run) -> None:
        self.places: dict[Site, StepPlace] = {}
        self._vm, self._log = run.vm, run.state.training.step_calls
        self._seen = 0  # entries of that log
        self._unnamed: dict[Site, list[StepCall]] = {}  # until the user's call returns
        self._latest: Value = None
        self._entered: dict[
            Site, tuple[Value, int]
        ] = {}  # calls of an optimizer's `step`, and when

    def evaluated(self, expression: Site, value: Value) -> None:
        node = expression.node
        if isinstance(node, ast.Attribute) and node.attr == "step" and is_optimizer(self._latest):
            self._entered[expression.parent] = self._latest, self._vm.steps
        self._latest = value
        if isinstance(node, ast.Call):
            for call in self._log[self._seen :]:
                self._unnamed.setdefault(call.moment.site, []).append(call)
            self._seen = len(self._log)
            calls, entered = self._unnamed.pop(expression, []), self._entered.pop(expression, None)
            for call in calls:
                self._note(expression, call.optimizer, call.updated)
            # The user's own kind of optimizer writes the weights, or leaves that to another.
            if entered and not calls and (written := _written_since(*entered)):
                self._note(expression, entered[0], written)

    def _note(self, site: Site, optimizer: object, updated: list[Tensor]) -> None:
        place = self.places.setdefault(site, StepPlace())
        place.optimizers.add(optimizer)
        if updated and (leaves := frozenset(updated)) not in place.names:
            place.names[leaves] = Names(self._vm, self._vm.frame).covering(set(leaves))


def is_optimizer(value: Value) -> bool:
    return isinstance(value, Instance) and value.cls.derives_from("torch.optim.Optimizer")


def held_by(optimizer: Value) -> list[Tensor]:
    if isinstance(optimizer, Unknown):
        return list(known.parameters) if (known := usage_so_far(optimizer)) else []
    return [leaf for group in _parameter_lists(optimizer) for leaf in tensors_in(group)]


def may_hold_more(optimizer: object) -> bool:
    groups = _parameter_lists(optimizer)
    return not groups or any(not isinstance(group, List) or group.absent != 0 for group in groups)


def _parameter_lists(optimizer: object) -> list[Value]:
    groups = optimizer.attributes.get("param_groups") if isinstance(optimizer, Instance) else None
    items = groups.items if isinstance(groups, List) else []
    return [group.entries.get("params") if isinstance(group, Dict) else None for group in items]


def _written_since(optimizer: Value, time: int) -> list[Tensor]:
    return [
        leaf
        for leaf in held_by(optimizer)
        if any(
            write.moment.time > time
            for write in (*leaf.counter.writes[-1:], *leaf.counter.untracked_writes[-1:])
        )
    ]
