"""What the use of an unknown value has shown it to be: a tensor, a module, or mere numbers."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import final

from tapecheck.autograd.graph import Cut
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue


@final
@dataclass(eq=False, slots=True)
class Usage:
    """What the use of an unknown value has told us about it."""

    tensor: TensorValue | None = None  # what it is, should it be a tensor
    is_tensor: bool = False
    was_operand: bool = False  # so a tensor or a number
    is_graphless: bool = False  # a number or an array, which cannot carry a graph
    cut: Cut | None = None
    weights: TensorValue | None = None  # of a trainable module
    parameters: list[TensorValue] = field(default_factory=list)  # of a possible optimizer
    methods: set[str] = field(default_factory=set)  # those that were called on it


def usage(unknown: Unknown) -> Usage:
    if not isinstance(found := unknown.usage, Usage):
        found = unknown.usage = Usage()
    return found


def usage_so_far(value: Value) -> Usage | None:
    return value.usage if type(value) is Unknown and type(value.usage) is Usage else None


def graphless(cut: Cut | None = None, unknown: Unknown | None = None) -> Unknown:
    unknown = unknown or Unknown()
    unknown.usage = Usage(is_graphless=True, cut=cut)
    return unknown


def is_graphless(value: Value) -> bool:
    return type(value) is Unknown and type(value.usage) is Usage and value.usage.is_graphless


def cut_of_numbers(value: Value) -> Cut | None:
    """Where a graphless value left a graph behind."""
    if type(value) is Unknown and type(known := value.usage) is Usage and known.is_graphless:
        return known.cut
    return None


def known_tensor(value: Value) -> TensorValue | None:
    """The tensor that a value is, or that it is if it is one."""
    if type(value) is Unknown:
        return value.usage.tensor if type(value.usage) is Usage else None
    return value if isinstance(value, TensorValue) else None


def known_weights(unknown: Unknown) -> TensorValue | None:
    return unknown.usage.weights if type(unknown.usage) is Usage else None


def as_tensor(vm: Machine, value: Value) -> TensorValue | None:
    """The tensor for a value that stands where a tensor may."""
    if not isinstance(value, Unknown):
        return value if isinstance(value, TensorValue) else None
    known = usage(value)
    known.was_operand = True
    if known.tensor is None and not known.is_graphless and not value.name:
        known.tensor = runtime(vm).tape.unseen_tensor()
        if value.gap is not None and known.tensor.node is not None:
            runtime(vm).unseen_values[known.tensor.node] = value.gap
    return known.tensor
