"""`torch.__version__`, so that fallbacks for old releases are not taken for live code."""

from __future__ import annotations

import operator
import re

from tapecheck.interpreter.execution.assignment import get_item
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import (
    MISSING,
    Call,
    Missing,
    Model,
    Object,
    Unknown,
    Value,
)

COMPARISONS = ("__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__")


class Version(Object):
    def __init__(self, text: str) -> None:
        self.text = text
        self.numbers = (*map(int, re.findall(r"\d{1,9}", text)), 0, 0, 0)[:3]

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        return vm.find_attribute(self.text, name) if hasattr(self.text, name) else Unknown()

    def item(self, vm: Machine, key: Value) -> Value:
        return get_item(vm, self.text, key)

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        if method not in COMPARISONS:
            return self.text if method == "__str__" else MISSING
        if not isinstance(other := _parse(Call(vm, list(others), {})), Version):
            return other
        return bool(getattr(operator, method)(self.numbers, other.numbers))


def _parse(call: Call) -> Value:
    if isinstance(given := call.get(0), str):
        return Version(given)
    return given if isinstance(given, Version) else Unknown()


MODELS: dict[str, Model] = dict.fromkeys(
    ("packaging.version.parse", "packaging.version.Version", "distutils.version.LooseVersion"),
    _parse,
)
