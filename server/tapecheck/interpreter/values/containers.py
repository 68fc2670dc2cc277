"""Lists, sets and tuples, which may hold more than we know of."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.paths.loops import Loop
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.iterators import Cursor, Walking, range_length
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Formula,
    Object,
    Unknown,
    Value,
    is_constant,
)

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine


MOST_ITEMS = f"{limits.CONTAINER_ITEMS:,} items in a container"


class Container(Object):
    """`absent` counts the items that a shortened loop left out; None if we cannot tell."""

    absent: int | None = 0
    _unknown_length: Unknown | None = None

    def known_count(self) -> int:
        raise NotImplementedError

    def forget(self) -> None:
        """Unseen code may have changed it in any way."""
        raise NotImplementedError

    def size(self) -> int:
        return self.known_count() + (self.absent or 0)

    def leave_out(self, count: int | None) -> None:
        self.absent = None if count is None or self.absent is None else self.absent + count

    def changing(self, vm: Machine) -> None:
        vm.effects += 1
        self._unknown_length = None
        if vm.loop is not None and self not in vm.loop.grown:
            vm.loop.grown[self] = self.size()

    def length(self, vm: Machine) -> Value:
        if self.absent is not None:
            return self.size()
        self._unknown_length = self._unknown_length or Unknown()
        return self._unknown_length

    def truth(self, vm: Machine) -> bool | Unknown:
        return self.size() > 0 or (self.absent is None and self.length(vm))

    def attribute(self, vm: Machine, name: str) -> Value:
        method: Callable[[Call], Value] | None = getattr(self, f"do_{name}", None)
        if method is None and not any(
            hasattr(kind, name) for kind in (deque, set, OrderedDict, list)
        ):
            return MISSING
        return Builtin(method or self._unmodelled)

    def _unmodelled(self, call: Call) -> Value:
        result = call.vm.unmodelled(self, *call.values)
        self.forget()
        return result

    def do_count(self, call: Call) -> Value:
        return Unknown()


class List(Container):
    """Also a deque, and a tuple of which we know only a part."""

    is_ordered = True  # we know which item is where

    def __init__(self, items: Iterable[Value] = (), absent: int | None = 0, kind: str = "list"):
        self.items = list(items)
        self.absent = absent
        self.gap = len(self.items)  # where the absent items begin: later indices mean nothing
        self.kind = kind
        self.capacity: int | None = None

    def known_count(self) -> int:
        return len(self.items)

    def forget(self) -> None:
        self.items, self.absent = [], None

    def leave_out(self, count: int | None) -> None:
        if self.absent == 0:
            self.gap = len(self.items)
        super().leave_out(count)

    def like(self, items: Iterable[Value], absent: int | None = 0) -> Self:
        return type(self)(items, absent, self.kind)

    def is_instance(self, class_name: str) -> bool | None:
        return class_name.rpartition(".")[2] in (self.kind, "Sequence", "Iterable")

    def iterate(self, vm: Machine) -> Cursor:
        if self.absent != 0 and not self.items:
            return vm.repeat(Unknown, self.length(vm))
        return Walking(self.items, self.absent == 0)

    def contains(self, vm: Machine, value: Value) -> Value:
        return sequence_contains(self.items, value, self.absent == 0)

    def item(self, vm: Machine, key: Value) -> Value:
        if isinstance(key := resolve(key), int) and self.absent != 0 and key >= self.gap:
            return Unknown()
        if not self.is_ordered or not _is_known_index(key):
            return self._some_of(vm, key)
        found = sequence_item(vm, self.items, key, self.absent == 0)
        if isinstance(key, slice):
            exact = isinstance(found, list) and self.absent == 0
            return self.like(found if isinstance(found, list) else (), 0 if exact else None)
        return found

    def _some_of(self, vm: Machine, key: Value) -> Value:
        """An item or a slice that we cannot place. What is done to it is done to some of these."""
        some = Unknown(formula=Formula("choice", self), gap=vm.gap(gaps.COMPUTED_NAME))
        if not isinstance(key, slice):
            return some
        return self.like([some] if any(isinstance(i, Object) for i in self.items) else (), None)

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        self.changing(vm)
        key = resolve(key)
        if isinstance(key, int):
            if -len(self.items) <= key < len(self.items):
                self.items[key] = value
        elif isinstance(key, slice) and is_constant(key) and _is_plain_slice(key):
            new = collect(vm, value)
            self.items[key] = new.items
            self.absent = new.absent if key == slice(None) else self.absent
        else:
            self.forget()

    def delete_item(self, vm: Machine, key: Value) -> None:
        if isinstance(key, slice):
            self.set_item(vm, key, ())
        else:
            self.do_pop(Call(vm, [key], {}))

    def operate(self, vm: Machine, method: str, *others: Value) -> Value:
        match method, others:
            case "__iadd__", [other] if self.kind != "tuple":
                self.do_extend(Call(vm, [other], {}))
                return self
            case "__add__" | "__radd__", [List() | tuple() | Unknown() as other]:
                first, second = (self, other) if method == "__add__" else (other, self)
                joined = self.like(())
                joined.do_extend(Call(vm, [first], {}))
                joined.do_extend(Call(vm, [second], {}))
                return joined
            case "__mul__" | "__rmul__", [count]:
                count = resolve(count)
                if isinstance(count, int) and count >= limits.ASSUMED_LENGTH and self.absent == 0:
                    return self.like(self.items, (count - 1) * len(self.items))
                if isinstance(count, int) and count * len(self.items) <= limits.CONTAINER_ITEMS:
                    return self.like(self.items * max(count, 0) if self.items else (), self.absent)
                return self.like((), None)
        return MISSING

    def append(self, vm: Machine, value: Value) -> None:
        self.changing(vm)
        self.items.append(value)
        if self.capacity is not None and self.size() > self.capacity:
            del self.items[0]
        elif len(self.items) > limits.CONTAINER_ITEMS:
            vm.gap(gaps.DETAIL_LIMIT, MOST_ITEMS)
            del self.items[-2]
            self.leave_out(1)

    def do_append(self, call: Call) -> None:
        self.append(call.vm, call.get(0))
        call.vm.host.appended(self, call.get(0))

    def do_appendleft(self, call: Call) -> None:
        self.do_insert(call.after(0))
        if self.capacity is not None and self.size() > self.capacity:
            self.items.pop()

    def do_extend(self, call: Call) -> None:
        source = call.get(0)
        if isinstance(source, Unknown):
            more = List([call.vm.host.part_of(source)], None)
        else:
            more = collect(call.vm, source)
        for item in more.items:
            self.append(call.vm, item)
        call.vm.steps += len(more.items) // 8
        self.leave_out(more.absent)

    def do_insert(self, call: Call) -> None:
        self.changing(call.vm)
        index = call.get(0)
        index = max(-self.size(), min(index, self.size())) if isinstance(index, int) else 0
        self.items.insert(index, call.get(1))

    def do_pop(self, call: Call) -> Value:
        self.changing(call.vm)
        index = call.get(0, default=-1)
        index = index if isinstance(index, int) else 0  # any item is one that could be taken
        if -len(self.items) <= index < len(self.items):
            call.vm.fetches += 1
            return self.items.pop(index)
        self.absent = self.absent and self.absent - 1
        return Unknown()

    def do_popleft(self, call: Call) -> Value:
        return self.do_pop(Call(call.vm, [0], {}))

    def do_remove(self, call: Call) -> None:
        position = self.do_index(call)
        self.do_pop(Call(call.vm, [position], {}))

    def do_index(self, call: Call) -> Value:
        wanted = call.get(0)
        return next((i for i, item in enumerate(self.items) if same(item, wanted)), Unknown())

    def do_clear(self, call: Call) -> None:
        self.changing(call.vm)
        self.items.clear()
        self.absent, self.is_ordered = 0, True

    def do_copy(self, call: Call) -> Value:
        return self.like(self.items, self.absent)

    def do_reverse(self, call: Call) -> None:
        self.items.reverse()

    def do_sort(self, call: Call) -> None:
        key, reverse = call.keywords.get("key"), call.keywords.get("reverse", False)
        keys = [item if key is None else call.vm.call(key, item) for item in self.items]
        keys = [k[0] if isinstance(k, tuple) and k else k for k in keys]
        if isinstance(reverse, bool) and any(
            all(isinstance(k, kind) for k in keys) for kind in (int | float, str)
        ):
            order = sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)
            self.items[:] = [self.items[index] for index in order]
        else:
            self.forget_order()

    def forget_order(self) -> None:
        self.is_ordered = len(self.items) < 2


class Set(List):
    def append(self, vm: Machine, value: Value) -> None:
        if not any(same(item, value) for item in self.items):
            super().append(vm, value)

    def operate(self, vm: Machine, method: str, *others: Value) -> Value:
        return Unknown()

    do_add = List.do_append
    do_update = List.do_extend

    def _compare_or_combine(self, call: Call) -> Value:
        return Unknown()

    do_union = do_intersection = do_difference = do_symmetric_difference = _compare_or_combine
    do_issubset = do_issuperset = do_isdisjoint = _compare_or_combine


def collect(vm: Machine, iterable: Value) -> List:
    """The items, as a new list."""
    if isinstance(iterable, List):
        return List(iterable.items, iterable.absent)
    if isinstance(iterable, tuple):
        return List(iterable)
    if isinstance(iterable, Unknown):
        return List([vm.host.part_of(iterable)], None)
    result, cursor = List(), vm.iterate(iterable)
    with Loop(vm, cursor, None) as items:
        for item in items:
            result.append(vm, item)
    if not cursor.exact:
        result.leave_out(None)
    return result


def as_tuple(items: List) -> Value:
    return tuple(items.items) if items.absent == 0 else List(items.items, items.absent, "tuple")


def same(first: Value, second: Value) -> bool:
    if type(first) is str and type(second) is str:
        return first == second
    return first is second or (is_constant(first) and is_constant(second) and first == second)


def sequence_contains(items: Iterable[Value], value: Value, exact: bool) -> Value:
    if any(same(item, value) for item in items):
        return True
    certain = exact and not any(isinstance(item, Unknown) for item in items)
    return False if certain else Unknown()


def note_index(vm: Machine, key: Value) -> None:
    """A loop that picks another item in each round is walking the container."""
    if vm.loop is not None and isinstance(key, (int, str)):
        vm.loop.indices[vm.node] = key


def sequence_item(vm: Machine, items: Any, key: Value, exact: bool = True) -> Value:
    key = resolve(key)
    if isinstance(key, slice):
        return items[key] if _is_integer_slice(key) else Unknown()
    if not isinstance(key, int):
        return Unknown()
    count = range_length(items) if isinstance(items, range) else len(items)
    if not -count <= key < count:
        return vm.fail("IndexError") if exact else Unknown()
    if exact:
        note_index(vm, key)
    return items[key]


def _is_known_index(key: Value) -> bool:
    return _is_integer_slice(key) if isinstance(key, slice) else isinstance(key, int)


def _is_integer_slice(key: slice) -> bool:
    bounds = (key.start, key.stop, key.step)
    return key.step != 0 and all(bound is None or isinstance(bound, int) for bound in bounds)


def _is_plain_slice(key: slice) -> bool:
    return _is_integer_slice(key) and key.step is None
