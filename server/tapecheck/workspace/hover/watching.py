"""Watches a run for one name, and describes the tensor, optimizer, module or step that it is."""

from __future__ import annotations

import ast

from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.nn.module_tree import ModuleValue
from tapecheck.runs import running
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.workspace.hover.description import Description
from tapecheck.workspace.hover.modules import ModuleHover
from tapecheck.workspace.hover.optimizers import OptimizerHover, describe_step
from tapecheck.workspace.hover.pointing import call_of
from tapecheck.workspace.hover.tensors import TensorHover
from tapecheck.workspace.insight.naming import Names
from tapecheck.workspace.insight.optimizer_steps import OptimizerSteps, is_optimizer


def describe(run: Run, name: Site) -> Description | None:
    run.state.tape.remembers_savers = True
    return running.finish(run, _Watcher(run, name)).description()


class _Watcher:
    def __init__(self, run: Run, name: Site) -> None:
        self._run, self._name = run, name
        self._steps, self._tensor = OptimizerSteps(run), TensorHover(run, name)
        self._optimizer: OptimizerHover | None = None
        self._module: ModuleHover | None = None

    def bound(self, target: Site, value: Value) -> None:
        self._tensor.aliases.bound(target, value)
        if target == self._name:
            self._met(value)

    def evaluated(self, expression: Site, value: Value) -> None:
        self._steps.evaluated(expression, value)
        if expression == self._name:
            self._met(value)

    def _met(self, value: Value) -> None:
        self._tensor.met(value)
        vm, name = self._run.vm, self._name
        is_self = isinstance(name.node, ast.Name) and name.node.id == "self"
        if self._optimizer or self._module or is_self:
            return
        # What an unknown is may only show later in the run.
        if isinstance(value, Unknown) or is_optimizer(value):
            self._optimizer = OptimizerHover(value, Names(vm, vm.frame))
        if isinstance(value, (Unknown, ModuleValue)):
            names = Names(vm, vm.frame, {name.text: value})
            self._module = ModuleHover(value, names, self._run, name.module.path)

    def description(self) -> Description | None:
        name, steps = self._name, self._steps
        if (call := call_of(name)) and call in steps.places:
            return describe_step(call, steps.places[call], self._run)
        facts = [*self._optimizer.facts(steps, name.module.path)] if self._optimizer else []
        if not facts and self._module:
            facts = [*self._module.facts(steps)]
        return Description(name.span, name.text, (*facts,)) if facts else self._tensor.description
