"""A weight that a module computes from its parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.objects import Call, Object, Value
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.source.module import Site


class ComputedWeight(NamedTuple):
    originals: tuple[str, ...]
    operation: str | None = None  # "normalize" or "prune", if we know it

    def compute(self, vm: Machine, attributes: Mapping[str, Value]) -> TensorValue:
        tape = runtime(vm).tape
        held = (attributes.get(original) for original in self.originals)
        originals = [value for value in held if isinstance(value, TensorValue)]
        if not originals:
            return tape.unseen_tensor()
        weight = tape.tensor()
        weight.device = originals[0].device
        weight.dtype = None if runtime(vm).autocast else originals[0].dtype
        node = tape.follow(weight, self.operation or "normalize", originals)
        if node is not None and node.real:
            node.frees = self.operation is not None  # pruning saves only its mask
            for original in originals if self.operation == "normalize" else ():
                tape.save(node, original, "weight")
        return weight


class WeightHook(Object):
    """Runs before each forward. It is the actor of what it computes."""

    def __init__(self, name: str, recipe: ComputedWeight, added_at: Site) -> None:
        self.name = name
        self.recipe = recipe
        self.added_at = added_at

    def call(self, call: Call) -> None:
        vm, module = call.vm, call.get(0)
        if isinstance(module, Instance):
            outer, vm.actor = vm.actor, self
            module.attributes[self.name] = self.recipe.compute(vm, module.attributes)
            vm.actor = outer
