"""Lists and tuples, which may hold more than we know of."""

from __future__ import annotations

from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeGuard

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
    Missing,
    Object,
    Unknown,
    Value,
    bare,
    is_constant,
    is_seen,
)
from tapecheck.interpreter.values.origins import USER

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine


MOST_ITEMS = f"{limits.CONTAINER_ITEMS:,} items in a container"
RANDOM = Formula("random", None)  # of a number that takes each of its values in some real run
REAL_ATTRIBUTES = {
    "deque": frozenset(dir(deque)),
    "dict": frozenset([*dir(OrderedDict), "default_factory"]),
    "list": frozenset(dir(list)),
    "set": frozenset(dir(set)),
    "tuple": frozenset(dir(tuple)),
}


class Container(Object):
    """`absent` counts the items that a shortened loop left out; None if we cannot tell."""

    kind: str
    absent: int | None = 0
    methods: ClassVar[dict[str, Callable[[Any, Call], Value]]] = {}  # `do_pop` models `pop`
    _unknown_length: Unknown | None = None

    def __init_subclass__(cls) -> None:
        own = {name[3:]: each for name, each in vars(cls).items() if name.startswith("do_")}
        cls.methods = cls.methods | own

    @property
    def has_own_equality(self) -> bool:
        return True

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

    def overwriting(self, vm: Machine) -> None:
        if vm.loop is not None:
            vm.loop.overwritten[self] = None

    def doubt_graphs_from_before(self, vm: Machine, time: int) -> None:
        """Rounds that were not run may have replaced them."""
        raise NotImplementedError

    def length(self, vm: Machine) -> Value:
        return self._guessed_length() if self.absent is None else self.size()

    def _guessed_length(self) -> Unknown:
        self._unknown_length = self._unknown_length or Unknown()
        return self._unknown_length

    def truth(self, vm: Machine) -> bool | Unknown:
        return self.size() > 0 or (self.absent is None and self._guessed_length())

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name not in REAL_ATTRIBUTES[self.kind]:
            return MISSING
        if (method := self.methods.get(name)) is not None:
            return Builtin(lambda call: method(self, call))
        match name:
            case "__getitem__":
                return Builtin(lambda call: self.item(vm, call.get(0)))
            case "__setitem__":
                return Builtin(lambda call: self.set_item(vm, call.get(0), call.get(1)))
            case "__delitem__":
                return Builtin(lambda call: self.delete_item(vm, call.get(0)))
            case "__contains__":
                return Builtin(lambda call: self.contains(vm, call.get(0)))
            case "__len__":
                return Builtin(lambda call: self.length(vm))
            case "__iter__":
                return Builtin(lambda call: self.iterate(vm))
            case "maxlen" | "default_factory":
                return Unknown()
        return Builtin(self._unmodelled)

    def _unmodelled(self, call: Call) -> Value:
        result = call.vm.unmodelled(self, *call.values)
        self.forget()
        return result


def one_of(vm: Machine, values: Iterable[Value]) -> Unknown:
    """What is done to it is done to some of these. Among constants, it is mere data."""
    if objects := tuple(value for value in values if not is_constant(value)):
        return Unknown(formula=Formula("choice", objects), gap=vm.gap(gaps.COMPUTED_NAME))
    return Unknown()


def unless_older(vm: Machine, value: Value, time: int) -> Value:
    is_old = isinstance(value, Object) and value.predates(time) and vm.host.has_history(value)
    return vm.unknown(gaps.SHORTENED_LOOP) if is_old else value


class List(Container):
    """Also a deque, and a tuple of which we know only a part."""

    is_ordered = True  # we know which item is where
    is_shuffled = False  # every order is one that a real run may have
    lost: Unknown | None = None  # stands for the items whose places we lost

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

    def doubt_graphs_from_before(self, vm: Machine, time: int) -> None:
        self.items[:] = [unless_older(vm, item, time) for item in self.items]

    def _lose_places(self, vm: Machine, *added: Value) -> None:
        self.lost = one_of(vm, [*self.items, *added, self.lost])
        self.forget()

    def _absent_item(self) -> Unknown:
        """What is done to it is done to an item like those that we know."""
        if self.lost:
            return self.lost.giving("part")
        holds_objects = any(isinstance(item, Object) and is_seen(item) for item in self.items)
        return Unknown(formula=Formula("choice", self)) if holds_objects else Unknown()

    def some(self, vm: Machine) -> Unknown:
        return one_of(vm, [*self.items, self.lost])

    def leave_out(self, count: int | None) -> None:
        if self.absent == 0:
            self.gap = len(self.items)
        super().leave_out(count)

    def like(self, items: Iterable[Value], absent: int | None = 0) -> List:
        result = type(self)(items, absent, self.kind)
        result.lost = self.lost
        return result

    def is_instance(self, class_name: str) -> bool | None:
        return class_name.rpartition(".")[2] in (self.kind, "Sequence", "Iterable")

    def note_use(self, vm: Machine) -> None:
        """Its items are about to be read in turn."""

    def iterate(self, vm: Machine) -> Cursor:
        self.note_use(vm)
        if self.absent != 0 and not self.items:
            return vm.repeat(self._absent_item, self.length(vm))
        return Walking(self.items, self.absent == 0)

    def contains(self, vm: Machine, value: Value) -> Value:
        return sequence_contains(self.items, value, self.absent == 0)

    def item(self, vm: Machine, key: Value) -> Value:
        if isinstance(key := resolve(key), int) and self.absent != 0 and key >= self.gap:
            return self._absent_item()
        if self.lost and not self.items and isinstance(key, int):
            return self._absent_item()
        if self.is_ordered and isinstance(key, int):
            return _item_at(vm, self.items, key, self.absent == 0)
        if self.is_ordered and is_integer_slice(key):
            return self.like(self.items[key], 0 if self.absent == 0 else None)
        return self._some_of(vm, key)

    def _some_of(self, vm: Machine, key: Value) -> Value:
        """An item or a slice that we cannot place. What is done to it is done to some of these."""
        whole = (self, self.lost) if self.lost else self
        some = Unknown(formula=Formula("choice", whole), gap=vm.gap(gaps.COMPUTED_NAME))
        if not isinstance(key, slice):
            return some
        return self.like([some] if any(isinstance(i, Object) for i in self.items) else (), None)

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        self.changing(vm)
        key = resolve(key)
        if not self.is_ordered and key != slice(None):
            self._lose_places(vm, value)
        elif isinstance(key, int):
            self.overwriting(vm)
            if -len(self.items) <= key < len(self.items):
                self.items[key] = value
        elif is_integer_slice(key) and key.step is None:
            new = collect(vm, value)
            self.items[key] = new.items
            self.absent = new.absent if key == slice(None) else self.absent
        else:
            self._lose_places(vm, value)

    def delete_item(self, vm: Machine, key: Value) -> None:
        if isinstance(key, slice):
            self.set_item(vm, key, ())
        else:
            self.do_pop(Call(vm, [key], {}))

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        match method, others:
            case "__iadd__", [other] if self.kind != "tuple":
                self.do_extend(Call(vm, [other], {}))
                return self
            case "__imul__", [count] if self.kind != "tuple":
                if isinstance(repeated := self.operate(vm, "__mul__", count), List):
                    self.changing(vm)
                    self.items[:], self.absent = repeated.items, repeated.absent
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
            self.overwriting(vm)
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
        if isinstance(index := resolve(call.get(0)), int):
            self.items.insert(max(-self.size(), min(index, self.size())), call.get(1))
        else:
            self.items.insert(0, call.get(1))
            self.forget_order()

    def do_pop(self, call: Call) -> Value:
        self.changing(vm := call.vm)
        index = resolve(call.get(0, default=-1))
        if self.items and not (isinstance(index, int) and self.is_ordered):
            is_random = isinstance(index, Unknown) and index.formula is RANDOM
            if not (is_random or self.is_shuffled or vm.host.has_history(self.items[0])):
                self._lose_places(vm)
            index = 0  # any item is one that could be taken
        if isinstance(index, int) and -len(self.items) <= index < len(self.items):
            vm.fetches += 1
            return self.items.pop(index)
        if self.absent == 0:
            return vm.fail("IndexError")
        self.absent = self.absent and self.absent - 1
        return self._absent_item()

    def do_popleft(self, call: Call) -> Value:
        return self.do_pop(Call(call.vm, [0], {}))

    def do_remove(self, call: Call) -> None:
        position = next((i for i, v in enumerate(self.items) if same(v, call.get(0))), None)
        self.changing(call.vm)
        if position is not None:
            del self.items[position]
        elif is_exact(self, call.get(0)):
            call.vm.fail("ValueError")
        else:
            self.do_pop(Call(call.vm, [Unknown()], {}))

    def do_index(self, call: Call) -> Value:
        places = (i for i, item in enumerate(self.items) if same(item, call.get(0)))
        return next(places, Unknown()) if self.is_ordered and len(call.args) == 1 else Unknown()

    def do_count(self, call: Call) -> Value:
        if self.absent != 0 or not all(map(is_constant, [*self.items, call.get(0)])):
            return Unknown()
        return sum(same(item, call.get(0)) for item in self.items)

    def do_clear(self, call: Call) -> None:
        self.changing(call.vm)
        self.items.clear()
        self.absent, self.is_ordered, self.lost = 0, True, None

    def do_copy(self, call: Call) -> Value:
        result = self.like(self.items, self.absent)
        result.is_ordered, result.capacity, result.gap = self.is_ordered, self.capacity, self.gap
        return result

    def do_reverse(self, call: Call) -> None:
        self.items.reverse()

    def do_sort(self, call: Call) -> None:
        key, reverse = call.keywords.get("key"), call.keywords.get("reverse", False)
        keys = [item if key is None else call.vm.call(key, item) for item in self.items]
        firsts = [k[0] if isinstance(k, tuple) and k else k for k in keys]
        if isinstance(reverse, bool) and any(
            all(isinstance(k, kind) for k in firsts) for kind in (int | float, str)
        ):
            is_tied = len(set(firsts)) < len(firsts) and firsts != keys
            try:
                deciding: list[Any] = keys if is_tied else firsts  # Python tries to order them
                order = sorted(range(len(keys)), key=deciding.__getitem__, reverse=reverse)
            except TypeError:
                self._lose_order(call.vm)
                return
            self.items[:] = [self.items[index] for index in order]
            self.is_ordered, self.is_shuffled = True, False
        else:
            self._lose_order(call.vm)

    def _lose_order(self, vm: Machine) -> None:
        """The items have an order that we cannot tell, and a loop will meet them in ours."""
        self.forget_order()
        if len(self.items) > 1 and not all(map(is_constant, self.items)):
            vm.unmodelled(*self.items)
        return

    def forget_order(self, is_shuffled: bool = False) -> None:
        self.is_ordered, self.is_shuffled = len(self.items) < 2, is_shuffled


class Yielded(List):
    """What a library's generator gives. If the program uses it twice, some items are used up."""

    is_used = False

    def like(self, items: Iterable[Value], absent: int | None = 0) -> List:
        return List(items, absent)

    def note_use(self, vm: Machine) -> None:
        if self.is_used and self.items and vm.frame.origin is USER:
            self._lose_places(vm)
        self.is_used = True


def is_exact(container: List, *others: Value) -> bool:
    values = [*container.items, *others]
    has_equals = any(isinstance(value, Object) and value.has_own_equality for value in values)
    return container.absent == 0 and not has_equals


def collect(vm: Machine, iterable: Value) -> List:
    """The items, as a new list."""
    if isinstance(iterable, List):
        iterable.note_use(vm)
        result = List(iterable.items or filter(None, [iterable.lost]), iterable.absent)
        result.is_ordered, result.lost = iterable.is_ordered, iterable.lost
        return result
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
    if items.absent == 0:
        return tuple(items.items)
    result = List(items.items, items.absent, "tuple")
    result.lost = items.lost
    return result


def same(first: Value, second: Value) -> bool:
    if type(first) is str and type(second) is str:
        return first == second
    return first is second or (is_constant(first) and is_constant(second) and first == second)


def may_be_equal(first: Value, second: Value) -> bool:
    """Of two values that are not the same."""
    if isinstance(first, Unknown) or isinstance(second, Unknown):
        return isinstance(first, Unknown)
    if is_constant(first) and is_constant(second):
        return False
    return all(
        isinstance(side, tuple) or (isinstance(side, Object) and side.has_own_equality)
        for side in (first, second)
    )


def sequence_contains(items: Iterable[Value], value: Value, exact: bool) -> Value:
    if value is None:
        items = list(map(bare, items))
    if any(same(item, value) for item in items):
        return True
    certain = exact and not any(may_be_equal(item, value) for item in items)
    return False if certain else Unknown()


def note_index(vm: Machine, key: Value) -> None:
    """A loop that picks another item in each round is walking the container."""
    if vm.loop is not None and isinstance(key, (int, str)):
        vm.loop.indices[vm.node] = key


def sequence_item(vm: Machine, items: tuple[Value, ...] | str | bytes | range, key: Value) -> Value:
    key = resolve(key)
    return items[key] if is_integer_slice(key) else _item_at(vm, items, key, exact=True)


def _item_at(vm: Machine, items: Sequence[Value], key: Value, exact: bool) -> Value:
    if not isinstance(key, int):
        return one_of(vm, items) if isinstance(items, tuple) else Unknown()
    count = range_length(items) if isinstance(items, range) else len(items)
    if not -count <= key < count:
        result = vm.fail("IndexError") if exact else Unknown()
        if isinstance(items, list) and any(isinstance(item, Object) for item in items):
            result.formula = Formula("choice", tuple(items))  # we may have missed one like them
        return result
    if exact or isinstance(items[key], Object):
        note_index(vm, key)
    return items[key]


def is_integer_slice(key: Value) -> TypeGuard[slice[int | None, int | None, int | None]]:
    if not isinstance(key, slice):
        return False
    bounds = (key.start, key.stop, key.step)
    return key.step != 0 and all(bound is None or isinstance(bound, int) for bound in bounds)
