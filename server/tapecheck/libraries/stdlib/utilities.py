"""The parts of the standard library that carry values or control flow."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tapecheck.interpreter import limits
from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Class, Instance, Property
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.iterators import (
    Counting,
    Generating,
    Repeating,
    Walking,
    Zipping,
    drain,
)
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
from tapecheck.libraries.stdlib import builtin_functions, file_paths, record_classes
from tapecheck.libraries.stdlib.argument_parser import ArgumentParser
from tapecheck.libraries.stdlib.builtin_functions import folding, leave


def _partial(call: Call) -> Value:
    function, fixed, site = call.get(0), call.rest(), call.vm.site

    def model(later: Call) -> Value:
        merged = Call(later.vm, fixed.args + later.args, fixed.keywords | later.keywords)
        result = later.vm.apply(function, merged)
        if isinstance(function, Class) and isinstance(result, Instance) and not later.keywords:
            result.created = site if fixed.keywords else result.created  # where its settings stand
        return result

    return Builtin(model)


def _reduce(call: Call) -> Value:
    items = call.args[2:3] + collect(call.vm, call.get(1)).items
    result = items[0] if items else Unknown()
    for item in items[1:]:
        result = call.vm.call(call.get(0), result, item)
    return result


class Cached(BuiltinMethod):
    __slots__ = ("results",)

    def __init__(self, function: Object) -> None:
        super().__init__(self._look_up)
        self.functions = (function,)
        self.results: dict[object, Value] = {}

    def attribute(self, vm: Machine, name: str) -> Value:
        return Builtin(lambda call: self.results.clear()) if name == "cache_clear" else Unknown()

    def _look_up(self, call: Call) -> Value:
        key = (*call.args, *call.keywords, *call.keywords.values())
        if not is_hashable(key):
            return self.functions[0].call(call)
        if key not in self.results:
            self.results[key] = self.functions[0].call(call)
        return self.results[key]


def _cache(call: Call) -> Value:
    function = call.get(0, default=None)
    return Cached(function) if isinstance(function, Object) else Builtin(_cache)


def _chain(vm: Machine, parts: list[Value]) -> Value:
    joined = List()
    for part in parts:
        joined.do_extend(Call(vm, [part], {}))
    return joined.iterate(vm)


def _cycle(call: Call) -> Value:
    vm, source = call.vm, call.get(0)
    if not isinstance(source, (List, tuple)):
        cursor = vm.iterate(source)
        return Repeating(cursor.make_item, None) if isinstance(cursor, Repeating) else cursor
    items = collect(vm, source).items or [Unknown()]
    return Zipping([Counting(0, 1, None)], lambda index: items[index[0] % len(items)])


def _slice_iterator(call: Call) -> Value:
    start, stop, *step = (0, call.get(1)) if len(call.args) <= 2 else call.args[1:]
    cursor = call.vm.iterate(call.get(0))
    if start or step:
        if not isinstance(start, int) or step or not cursor.can_skip():
            return cursor if isinstance(cursor, Repeating) else Unknown()
        cursor.skip(max(start, 0))
    limit = Counting(0, 1, stop - (start or 0) if isinstance(stop, int) else None)
    return Zipping([limit, cursor], lambda items: items[1])


def _product(call: Call) -> Value:
    vm, pools = call.vm, [collect(call.vm, pool) for pool in call.args]

    def combinations(chosen: tuple[Value, ...]) -> Iterator[Value]:
        if len(chosen) == len(pools):
            yield chosen
            return
        for item in drain(vm, Walking(pools[len(chosen)].items)):
            yield from combinations((*chosen, item))

    return Unknown() if call.keywords else Generating(combinations(()))


def _count(call: Call) -> Value:
    start = call.get(0, "start", 0)
    return Counting(start if isinstance(start, int) else 0, 1, limits.ASSUMED_LENGTH**2)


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
    return result


def _random_item(call: Call) -> Value:
    items = collect(call.vm, call.get(0)).items
    return items[-1] if items and isinstance(items[-1], (Object, tuple)) else Unknown()


def _random_sample(call: Call) -> Value:
    population = call.get(0)
    if not isinstance(population, List) or not any(
        isinstance(item, (Object, tuple)) for item in population.items
    ):
        return Unknown()
    return List(population.items, None)


def _shuffle(call: Call) -> None:
    if isinstance(items := call.get(0), List):
        items.forget_order()


def _arithmetic(name: str) -> Model:
    return lambda call: arithmetic.binary(call.vm, name, call.get(0), call.get(1))


def _is_a(kind: type) -> Model:
    return lambda call: isinstance(call.get(0), kind) if is_seen(call.get(0)) else Unknown()


def first_argument(call: Call) -> Value:
    return call.get(0)


MODELS: dict[str, Model] = {
    **builtin_functions.MODELS,
    **file_paths.MODELS,
    **record_classes.MODELS,
    "argparse.ArgumentParser": lambda call: ArgumentParser(),
    "collections.OrderedDict": builtin_functions.MODELS["builtins.dict"],
    "collections.defaultdict": _default_dict,
    "collections.deque": _deque,
    "functools.cache": _cache,
    "functools.cached_property": lambda call: Property(call.get(0), cached=True),
    "functools.lru_cache": _cache,
    "functools.partial": _partial,
    "functools.reduce": _reduce,
    "functools.wraps": lambda call: Builtin(first_argument),
    "inspect.isclass": _is_a(Class),
    "inspect.isfunction": _is_a(Function),
    "itertools.chain": lambda call: _chain(call.vm, call.args),
    "itertools.chain.from_iterable": lambda c: _chain(c.vm, collect(c.vm, c.get(0)).items),
    "itertools.count": _count,
    "itertools.cycle": _cycle,
    "itertools.islice": _slice_iterator,
    "itertools.product": _product,
    "random.choice": _random_item,
    "random.sample": _random_sample,
    "random.shuffle": _shuffle,
    "sys.exit": leave,
    "types.MethodType": _partial,
    "weakref.WeakKeyDictionary": builtin_functions.MODELS["builtins.dict"],
    "weakref.WeakSet": builtin_functions.MODELS["builtins.set"],
    "weakref.WeakValueDictionary": builtin_functions.MODELS["builtins.dict"],
    "weakref.proxy": first_argument,
    "weakref.ref": lambda call: Builtin(lambda _: call.get(0)),
    "typing.cast": lambda call: call.get(1),
    **{f"math.{name}": folding(getattr(math, name)) for name in ("sqrt", "ceil", "floor", "log")},
    **{f"operator.{name}": _arithmetic(name) for name in ("add", "sub", "mul")},
}
CONSTANTS: dict[str, Value] = {
    "math.pi": math.pi,
    "math.inf": math.inf,
    "typing.TYPE_CHECKING": False,
    "builtins.Ellipsis": ...,
}
