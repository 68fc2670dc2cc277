"""Dicts, which may hold more than we know of."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import (
    MOST_ITEMS,
    Container,
    List,
    collect,
    note_index,
    one_of,
    unless_older,
)
from tapecheck.interpreter.values.iterators import Cursor
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Call,
    Formula,
    Missing,
    Object,
    Option,
    Unknown,
    Value,
    is_constant,
    is_hashable,
)

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine


def _replaced(vm: Machine, old: Value, *new: Value) -> Unknown:
    """An entry that may have been replaced. Unknowns are not chained, which a loop would do."""
    return Unknown(gap=old.gap) if isinstance(old, Unknown) else one_of(vm, [old, *new])


class Dict(Container):
    kind = "dict"
    on_missing: Callable[[str], None] | None = None  # of a registry: may yet fill in this key

    def __init__(self, entries: dict[Any, Value] | None = None, absent: int | None = 0) -> None:
        """`entries` is shared, and may be an instance's attributes, whose keys are names."""
        self.entries: dict[Value, Value] = {} if entries is None else entries
        self.absent = absent
        self.factory: Value = None
        self._guessed = Unknown(
            formula=Formula("choice", self)
        )  # answers for the keys that we do not know

    @classmethod
    def of_keywords(cls, keywords: dict[str, Value]) -> Dict:
        entries: dict[Value, Value] = {
            name: value for name, value in keywords.items() if name != UNSEEN_ARGUMENTS
        }
        return cls(entries, None if UNSEEN_ARGUMENTS in keywords else 0)

    def as_attributes(self) -> dict[Any, Value]:
        """Its entries, for an instance to share. A key that is no name is never looked up."""
        return self.entries

    def known_count(self) -> int:
        return len(self.entries)

    def forget(self) -> None:
        self.entries.clear()
        self.absent = None

    def is_instance(self, class_name: str) -> bool | None:
        return class_name.rpartition(".")[2] in ("dict", "OrderedDict", "Mapping", "Iterable")

    def iterate(self, vm: Machine) -> Cursor:
        return List(self.listed(), self.absent).iterate(vm)

    def find(self, key: Value) -> Value | Missing:
        """The value, an unknown one if the key may be there, or MISSING."""
        key = resolve(key)
        if self.on_missing is not None and isinstance(key, str) and key not in self.entries:
            self.on_missing(key)
        if is_hashable(key) and key in self.entries:
            return self.entries[key]
        if self.absent != 0 or (_may_equal_another(key) and self.entries):
            return self._guessed.derive("item", key)
        return MISSING

    def _fetch(self, vm: Machine, key: Value) -> Value | Missing:
        if type(key := resolve(key)) is Unknown and key not in self.entries:
            if self.on_missing is not None:
                self.on_missing("")
            key = vm.host.guess_key(key, self.entries) or key
        elif isinstance(key, Option):
            vm.host.guess_key(key, self.entries)
        if type(found := self.find(key)) is Unknown and found.formula.subject is self._guessed:
            found.gap = found.gap or vm.gap(gaps.COMPUTED_NAME)
        return found

    def contains(self, vm: Machine, value: Value) -> Value:
        if (found := self.find(value)) is MISSING:
            return False
        is_guess = isinstance(found, Unknown) and found.formula.subject is self._guessed
        return self._guessed.derive("contains", value) if is_guess else True

    def item(self, vm: Machine, key: Value) -> Value:
        note_index(vm, key)
        if (found := self._fetch(vm, key)) is not MISSING:
            return found
        if self.factory is None:
            return vm.fail("KeyError")
        self.set_item(vm, key, made := vm.call(self.factory))
        return made

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        self.changing(vm)
        key = resolve(key)
        if _may_equal_another(key) and key not in self.entries:
            self._doubt_entries(vm, value)
            if vm.loop is not None:  # keys that we cannot compare come round again
                self.doubt_graphs_from_before(vm, vm.loop.first_step)
        elif is_hashable(key) and key in self.entries:
            self.overwriting(vm)
        if is_hashable(key) and (key in self.entries or self.size() < limits.CONTAINER_ITEMS):
            vm.store(self.entries, key, value)
        else:
            vm.gap(gaps.DETAIL_LIMIT, MOST_ITEMS)
            self.absent = None

    def doubt_graphs_from_before(self, vm: Machine, time: int) -> None:
        self.entries.update({k: unless_older(vm, v, time) for k, v in self.entries.items()})

    def _doubt_entries(self, vm: Machine, *replacement: Value) -> None:
        """Any may have been replaced or removed, so only the constants are left as they were."""
        vm.steps += len(self.entries) // 8
        for old in [k for k, v in self.entries.items() if not is_constant(v)]:
            if not isinstance(old, Unknown):
                self.entries[old] = _replaced(vm, self.entries[old], *replacement)
        self.absent = None

    def delete_item(self, vm: Machine, key: Value) -> None:
        self.do_pop(Call(vm, [key, None], {}))

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        if method not in ("__or__", "__ior__"):
            return MISSING
        merged = self if method == "__ior__" else Dict(dict(self.entries), self.absent)
        merged.do_update(Call(vm, list(others), {}))
        return merged

    def do_get(self, call: Call) -> Value:
        found = self._fetch(call.vm, call.get(0))
        return call.get(1, "default", None) if found is MISSING else found

    def do_pop(self, call: Call) -> Value:
        if len(call.values) == 1 and self.find(call.get(0)) is MISSING:
            return call.vm.fail("KeyError")
        found = self.do_get(call)
        self.changing(call.vm)
        if _may_equal_another(key := resolve(call.get(0))) and key not in self.entries:
            self._doubt_entries(call.vm)
        elif is_hashable(key):
            self.entries.pop(key, None)
        return found

    def do_popitem(self, call: Call) -> Value:
        is_last = call.get(0, "last", True)
        if not self.entries or not isinstance(is_last, bool):
            return self._unmodelled(call)
        self.changing(call.vm)
        key = next(reversed(self.entries) if is_last else iter(self.entries))
        return key, self.entries.pop(key)

    def do_setdefault(self, call: Call) -> Value:
        self.set_item(call.vm, call.get(0), value := self.do_get(call))
        return value

    def do_update(self, call: Call) -> None:
        for source in [*call.args[:1], Dict.of_keywords(call.keywords)]:
            source = source.held_container() or source if isinstance(source, Object) else source
            if isinstance(source, Dict):
                pairs, absent = list(source.entries.items()), source.absent
            elif isinstance(source, (List, Cursor, tuple)):
                listed = collect(call.vm, source)
                rows = (row.items if isinstance(row, List) else row for row in listed.items)
                pairs = [(r[0], r[1]) for r in rows if isinstance(r, (tuple, list)) and len(r) == 2]
                absent = listed.absent if len(pairs) == len(listed.items) else None
            else:
                pairs, absent = [(k, _replaced(call.vm, v)) for k, v in self.entries.items()], None
            for key, value in pairs:
                self.set_item(call.vm, key, value)
            self.leave_out(absent)

    def do_clear(self, call: Call) -> None:
        self.changing(call.vm)
        self.entries.clear()
        self.absent = 0

    def do_copy(self, call: Call) -> Value:
        result = Dict(dict(self.entries), self.absent)
        result.factory = self.factory
        return result

    def listed(self) -> dict[Value, Value]:
        return self.entries

    def do_keys(self, call: Call) -> List:
        return View(self, dict.keys)

    def do_values(self, call: Call) -> Value:
        return View(self, dict.values)

    def do_items(self, call: Call) -> Value:
        return View(self, dict.items)


class View(List):
    """A dict's keys, values or items, as they are whenever it is read."""

    def __init__(self, whole: Dict, part: Callable[[dict[Value, Value]], Iterable[Value]]) -> None:
        self.whole, self.part = whole, part
        self.gap, self.kind, self.capacity = len(whole.entries), "list", None

    @property
    def items(self) -> list[Value]:
        return list(self.part(self.whole.listed()))

    @items.setter
    def items(self, items: list[Value]) -> None:
        self.whole.forget()

    @property
    def absent(self) -> int | None:
        return self.whole.absent

    @absent.setter
    def absent(self, count: int | None) -> None:
        """Nothing can be added through a view."""

    def like(self, items: Iterable[Value], absent: int | None = 0) -> List:
        return List(items, absent)


def _may_equal_another(key: Value) -> bool:
    return isinstance(key, Object) and key.has_own_equality
