"""Where a tensor lies.

A place is a name such as "cpu", "cuda" or "cuda:1", an unknown that stands for one device, or None
if we cannot tell.
"""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Missing,
    Object,
    Unknown,
    Value,
)
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.usage_of_unknowns import graphless

ACCELERATORS = ("cuda", "xpu", "ipu", "mtia")  # each has a method on tensors and modules
SOME_INDEX = "?"


class Device(Object):
    def __init__(self, place: object) -> None:
        self.place = place
        self.kind: Value = kind_of(place) or graphless()
        self._outer_defaults: list[object] = []

    def attribute(self, vm: Machine, name: str) -> Value:
        if name in ("__enter__", "__exit__"):
            return Builtin(self._enter if name == "__enter__" else self._exit)
        return self.kind if name == "type" else Unknown()

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        return Unknown() if method in ("__eq__", "__ne__") else MISSING

    def _enter(self, call: Call) -> Value:
        state = runtime(call.vm)
        self._outer_defaults.append(state.default_device)
        state.default_device = self.place
        return self

    def _exit(self, call: Call) -> None:
        if self._outer_defaults:
            runtime(call.vm).default_device = self._outer_defaults.pop()


def kind_of(place: object) -> str | None:
    return place.partition(":")[0] if isinstance(place, str) else None


def place_of(value: Value) -> object:
    value = resolve(value)
    if isinstance(value, Device):
        return value.place
    if isinstance(value, int):
        return f"cuda:{value}"
    return str(value) if isinstance(value, str) else value if isinstance(value, Unknown) else None


def numbered(kind: str, which: Value) -> str:
    """The place that `cuda(which)` or `torch.device("cuda", which)` names."""
    if which is None:
        return kind
    place = place_of(which)
    index = place.partition(":")[2] if isinstance(place, str) else SOME_INDEX
    return f"{kind}:{index}" if index else kind


def make_device(call: Call) -> Device:
    place, index = place_of(call.get(0, "type")), call.get(1, "index", None)
    if index is None:
        return Device(place)
    return Device(numbered(place, index) if isinstance(place, str) else Unknown())


def are_surely_the_same(one: object, other: object) -> bool:
    is_vague = one is None or (isinstance(one, str) and one.endswith(SOME_INDEX))
    return not is_vague and one == other


def surely_differ(one: object, other: object) -> bool:
    """A bare "cuda" is the current GPU, which may be any."""
    if not isinstance(one, str) or not isinstance(other, str):
        return False
    are_numbered = all(place.partition(":")[2].isdecimal() for place in (one, other))
    return one != other if are_numbered else kind_of(one) != kind_of(other)
