"""The containers of `collections` and `weakref`."""

from __future__ import annotations

from tapecheck.interpreter.values.containers import collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    Call,
    Model,
    Value,
)
from tapecheck.libraries.stdlib import builtin_functions


def _deque(call: Call) -> Value:
    result = collect(call.vm, call.get(0, "iterable", ()))
    capacity = call.get(1, "maxlen", None)
    result.kind = "deque"
    if capacity is not None:
        result.capacity = capacity if isinstance(capacity, int) else 1
        del result.items[: max(len(result.items) - result.capacity, 0)]
    return result


def _default_dict(call: Call) -> Value:
    result = Dict()
    result.factory = call.get(0, default=None)
    result.do_update(call.rest())
    return result


MODELS: dict[str, Model] = {
    "collections.OrderedDict": builtin_functions.MODELS["builtins.dict"],
    "collections.defaultdict": _default_dict,
    "collections.deque": _deque,
    "weakref.WeakKeyDictionary": builtin_functions.MODELS["builtins.dict"],
    "weakref.WeakSet": builtin_functions.MODELS["builtins.set"],
    "collections.OrderedDict.fromkeys": builtin_functions.MODELS["builtins.dict.fromkeys"],
}
