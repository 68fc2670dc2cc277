"""`functools`, `operator`, `inspect`, and others that wrap or describe a function."""

from __future__ import annotations

from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.execution.assignment import get_item
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance, Property
from tapecheck.interpreter.values.containers import collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    Builtin,
    BuiltinMethod,
    Call,
    Model,
    Object,
    Unknown,
    Value,
    is_hashable,
    is_seen,
)

OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")


class Partial(Builtin):
    """Unseen code can reach its function and its arguments, but it is no method of a class."""

    __slots__ = ("keywords",)
    keywords: dict[str, Value]

    def wrapped(self) -> tuple[Value, ...]:
        return ()

    def attribute(self, vm: Machine, name: str) -> Value:
        if name in ("__class__", "func"):
            return self.functions[0] if name == "func" else vm.library("functools.partial")
        return Dict(self.keywords) if name == "keywords" else vm.unmodelled_attribute(self, name)

    def is_instance(self, class_name: str) -> bool | None:
        return class_name == "functools.partial"


def _partial(call: Call) -> Value:
    function, fixed, site = call.get(0), call.rest(), call.vm.site

    def model(later: Call) -> Value:
        merged = Call(later.vm, fixed.args + later.args, fixed.keywords | later.keywords)
        result = later.vm.apply(function, merged)
        if isinstance(function, Class) and isinstance(result, Instance) and not later.keywords:
            result.created = site if fixed.keywords else result.created  # where its settings stand
        return result

    made = Partial(model)
    made.functions, made.keywords = (function, *fixed.values), fixed.keywords
    return made


def _reduce(call: Call) -> Value:
    items = call.args[2:3] + collect(call.vm, call.get(1)).items
    result = items[0] if items else Unknown()
    for item in items[1:]:
        result = call.vm.call(call.get(0), result, item)
    return result


class Cached(BuiltinMethod):
    __slots__ = ("cached", "results", "size")

    def __init__(self, function: Object, size: Value) -> None:
        super().__init__(self._look_up)
        self.cached = function
        self.size = size
        self.functions = (function,)
        self.results: dict[object, Value] = {}

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "cache_clear":
            return Builtin(lambda call: self.results.clear())
        return self.cached if name == "__wrapped__" else vm.unknown(gaps.UNMODELLED)

    def _look_up(self, call: Call) -> Value:
        given = (*call.args, *call.keywords, *call.keywords.values())
        if not is_hashable(given):
            return self.cached.call(call)
        key = given, tuple(map(type, given))  # 1 and 1.0 may have an entry each
        result = self.results.pop(key) if key in self.results else self.cached.call(call)
        self.results[key] = result
        if isinstance(self.size, int) and len(self.results) > self.size:
            del self.results[next(iter(self.results))]
        return result


def _cache(call: Call) -> Value:
    if isinstance(first := call.get(0, "maxsize", None), Object) and is_seen(first):
        return Cached(first, None)

    def decorate(later: Call) -> Value:
        function = later.get(0)
        return Cached(function, first) if isinstance(function, Object) else function

    return Builtin(decorate)


def _arithmetic(name: str, in_place: bool = False) -> Model:
    return lambda call: arithmetic.binary(call.vm, name, call.get(0), call.get(1), in_place)


def _is_a(kind: type) -> Model:
    return lambda call: isinstance(call.get(0), kind) if is_seen(call.get(0)) else Unknown()


def first_argument(call: Call) -> Value:
    return call.get(0)


MODELS: dict[str, Model] = {
    "functools.cache": _cache,
    "functools.cached_property": lambda call: Property(call.get(0), cached=True),
    "functools.lru_cache": _cache,
    "functools.partial": _partial,
    "functools.reduce": _reduce,
    "functools.wraps": lambda call: Builtin(first_argument),
    "inspect.isclass": _is_a(Class),
    "inspect.isfunction": _is_a(Function),
    "types.MethodType": _partial,
    "weakref.proxy": first_argument,
    "weakref.ref": lambda call: Builtin(lambda _: call.get(0)),
    "typing.cast": lambda call: call.get(1),
    "functools.update_wrapper": first_argument,
    "operator.getitem": lambda call: get_item(call.vm, call.get(0), call.get(1)),
    **{f"operator.{name}": _arithmetic(name) for name in OPERATORS},
    **{f"operator.i{name}": _arithmetic(name, in_place=True) for name in OPERATORS},
}
