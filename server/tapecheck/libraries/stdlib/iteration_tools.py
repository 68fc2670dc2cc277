"""`itertools`, and what `random` does with sequences."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.interpreter import limits
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import RANDOM, List, collect
from tapecheck.interpreter.values.iterators import (
    Counting,
    Generating,
    Repeating,
    Walking,
    Zipping,
    drain,
)
from tapecheck.interpreter.values.objects import (
    Call,
    Model,
    Object,
    Unknown,
    Value,
)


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

    def item_at(counted: list[Value]) -> Value:
        return items[index % len(items)] if isinstance(index := counted[0], int) else Unknown()

    return Zipping([Counting(0, 1, None)], item_at)


def _slice_iterator(call: Call) -> Value:
    start, stop, *step = (0, call.get(1)) if len(call.args) <= 2 else call.args[1:]
    cursor = call.vm.iterate(call.get(0))
    if start or step:
        if not isinstance(start, int) or step or not cursor.can_skip():
            return cursor if isinstance(cursor, Repeating) else call.vm.unmodelled(cursor)
        cursor.skip(max(start, 0))
    limit = Counting(
        0, 1, stop - (start if isinstance(start, int) else 0) if isinstance(stop, int) else None
    )
    return Zipping([limit, cursor], lambda items: items[1])


def _product(call: Call) -> Value:
    vm, pools = call.vm, [collect(call.vm, pool) for pool in call.args]

    def combinations(chosen: tuple[Value, ...]) -> Iterator[Value]:
        if len(chosen) == len(pools):
            yield chosen
            return
        for item in drain(vm, Walking(pools[len(chosen)].items)):
            yield from combinations((*chosen, item))

    return vm.unmodelled(*pools) if call.keywords else Generating(combinations(()))


def _count(call: Call) -> Value:
    start, step = call.get(0, "start", 0), call.get(1, "step", 1)
    if not isinstance(step, int):
        return Unknown()
    return Counting(start if isinstance(start, int) else 0, step, limits.ASSUMED_LENGTH**2)


def _random_item(call: Call) -> Value:
    items = collect(call.vm, call.get(0)).items
    return items[-1] if items and isinstance(items[-1], (Object, tuple)) else Unknown()


def _random_sample(call: Call) -> Value:
    population = call.get(0, "population")
    population = List(population) if isinstance(population, tuple) else population
    if not isinstance(population, List) or not any(
        isinstance(item, (Object, tuple)) for item in population.items
    ):
        return Unknown()
    return List(population.items, None)


def _shuffle(call: Call) -> None:
    if isinstance(items := call.get(0), List):
        items.forget_order(is_shuffled=True)


MODELS: dict[str, Model] = {
    "itertools.chain": lambda call: _chain(call.vm, call.args),
    "itertools.chain.from_iterable": lambda c: _chain(c.vm, collect(c.vm, c.get(0)).items),
    "itertools.count": _count,
    "itertools.cycle": _cycle,
    "itertools.islice": _slice_iterator,
    "itertools.product": _product,
    "random.choice": _random_item,
    "random.choices": _random_sample,
    "random.randint": lambda call: Unknown(formula=RANDOM),
    "random.randrange": lambda call: Unknown(formula=RANDOM),
    "random.sample": _random_sample,
    **dict.fromkeys(("random.shuffle", "numpy.random.shuffle"), _shuffle),
}
