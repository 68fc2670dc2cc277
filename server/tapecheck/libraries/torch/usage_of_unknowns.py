"""What the use of an unknown value has shown it to be: a tensor, a module, or mere numbers."""

from __future__ import annotations

from dataclasses import dataclass, field

from tapecheck.autograd.graph import Cut, Tensor
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.state import runtime


@dataclass(eq=False, slots=True)
class Usage:
    """What the use of an unknown value has told us about it."""

    tensor: Tensor | None = None  # what it is, should it be a tensor
    is_tensor: bool = False
    was_operand: bool = False  # so a tensor or a number
    is_graphless: bool = False  # a number or an array, which cannot carry a graph
    cut: Cut | None = None
    weights: Tensor | None = None  # of a trainable module
    parameters: list[Tensor] = field(default_factory=list)  # of a possible optimizer
    methods: set[str] = field(default_factory=set)  # those that were called on it


def usage(unknown: Unknown) -> Usage:
    if unknown.usage is None:
        unknown.usage = Usage()
    found: Usage = unknown.usage
    return found


def graphless(cut: Cut | None = None, unknown: Unknown | None = None) -> Unknown:
    unknown = unknown or Unknown()
    unknown.usage = Usage(is_graphless=True, cut=cut)
    return unknown


def is_graphless(value: Value) -> bool:
    return type(value) is Unknown and value.usage is not None and value.usage.is_graphless


def known_tensor(value: Value) -> Tensor | None:
    """The tensor that a value is, or that it is if it is one."""
    if type(value) is Unknown:
        return value.usage.tensor if value.usage else None
    return value if isinstance(value, Tensor) else None


def as_tensor(vm: Machine, value: Value) -> Tensor | None:
    """The tensor for a value that stands where a tensor may."""
    if not isinstance(value, Unknown):
        return value if isinstance(value, Tensor) else None
    known = usage(value)
    known.was_operand = True
    if known.tensor is None and not known.is_graphless and not value.name:
        known.tensor = runtime(vm).tape.unseen_tensor()
        if value.gap is not None and known.tensor.node is not None:
            runtime(vm).unseen_values[known.tensor.node] = value.gap
    return known.tensor
