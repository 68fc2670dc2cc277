"""The hover on a module: its mode, what is frozen, and what trains it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tapecheck.autograd.graph import Tensor
from tapecheck.interpreter.values.objects import Unknown
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.workspace.hover.description import calls_at, line_of, named
from tapecheck.workspace.insight.naming import Names, class_name
from tapecheck.workspace.insight.optimizer_steps import OptimizerSteps


class ModuleHover:
    """Made when the run first gets to the name, and asked when the run has ended."""

    def __init__(self, module: ModuleValue | Unknown, names: Names, run: Run, home: Path) -> None:
        self._module, self._names, self._run, self._home = module, names, run, home
        self._state = list(self._state_of(module)) if isinstance(module, ModuleValue) else []

    def _weights(self) -> set[Tensor]:
        vm = self._run.vm
        steps, weights = vm.steps, set[Tensor](parameters_of(vm, self._module))
        vm.steps = steps  # a replay must keep the times of its run
        return weights

    def _state_of(self, module: ModuleValue) -> Iterator[str]:
        training = module.attributes.get("training")
        mode = f", in {'train' if training else 'eval'} mode" if type(training) is bool else ""
        yield f"A module of class `{class_name(module)}`{mode}."
        weights = self._weights()
        frozen = {weight for weight in weights if not weight.may_need_grad}
        if not weights:
            yield "No weights were seen in it."
        elif frozen == weights:
            yield "Its weights are frozen."
        elif frozen:
            yield f"Frozen: {named(self._names.covering(frozen))}. The rest needs gradients."
        else:
            yield "Its weights need gradients."
        if module.gap is not None:
            where = line_of(module.gap.site.span, self._home)
            yield f"Code that tapecheck does not follow, on {where}, may have changed it."

    def facts(self, steps: OptimizerSteps) -> Iterator[str]:
        yield from self._state
        if not (weights := self._weights()):
            return
        if not self._state:
            yield "Comes from code that tapecheck cannot see, and is used as a module."
        backwards = [
            call.moment.site
            for call in self._run.state.backward_calls
            if call.walk is not None and not weights.isdisjoint(call.walk.reached)
        ]
        if backwards:
            yield f"Gets gradients from {calls_at(backwards, self._home)}."
        trainable = {weight for weight in weights if weight.may_need_grad}
        by_part: dict[frozenset[Tensor], list[Site]] = {}
        for site, place in steps.places.items():
            if updated := weights & place.updated:
                by_part.setdefault(frozenset(updated), []).append(site)
        for part, sites in by_part.items():
            what = "it" if part == weights else named(self._names.covering(set(part)))
            yield f"{calls_at(sites, self._home)} update{'s' * (len(sites) == 1)} {what}."
        if trainable and not by_part:
            yield "No optimizer was seen to update it."
