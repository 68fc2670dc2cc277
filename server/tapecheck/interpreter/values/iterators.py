"""Iterators. They are lazy, and those that can jump ahead let a loop skip uneventful rounds."""

from __future__ import annotations

import ast
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import TYPE_CHECKING

from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Missing,
    Object,
    Raised,
    Unknown,
    Value,
)

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine


class Cursor(Object):
    """`exact` is false when the real iterator has items that this one leaves out."""

    exact = True
    made_by: ast.AST | None = None  # the call of a generator function

    def next(self, vm: Machine) -> Value | Missing:
        """The next item, or MISSING at the end."""
        raise NotImplementedError

    def remaining(self) -> int | None:
        return None

    def close(self, vm: Machine) -> None:
        """Nothing holds it any more."""

    def can_skip(self) -> bool:
        return False

    def skip(self, count: int) -> None:
        raise NotImplementedError

    def iterate(self, vm: Machine) -> Cursor:
        return self

    def sources(self) -> Sequence[Value]:
        """What can be reached through it."""
        return ()

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name == "__next__":
            return Builtin(lambda call: vm.call(vm.library("builtins.next"), self))
        return super().attribute(vm, name)


class Walking(Cursor):
    """Over a container, which may change meanwhile."""

    def __init__(self, items: Sequence[Value], exact: bool = True) -> None:
        self.items = items
        self.exact = exact
        self.index = 0

    def next(self, vm: Machine) -> Value | Missing:
        if self.index >= len(self.items):
            return MISSING
        vm.fetches += 1
        self.index += 1
        return self.items[self.index - 1]

    def remaining(self) -> int | None:
        return max(len(self.items) - self.index, 0)

    def sources(self) -> Sequence[Value]:
        return self.items[self.index :]

    def can_skip(self) -> bool:
        return True

    def skip(self, count: int) -> None:
        self.index += count


class Counting(Cursor):
    def __init__(self, start: int, step: int, count: int | None) -> None:
        self.value = start
        self.step = step
        self.count = count

    def next(self, vm: Machine) -> Value | Missing:
        if self.count is not None and self.count <= 0:
            return MISSING
        self.skip(1)
        return self.value - self.step

    def remaining(self) -> int | None:
        return self.count

    def can_skip(self) -> bool:
        return True

    def skip(self, count: int) -> None:
        self.value += count * self.step
        if self.count is not None:
            self.count -= count


class Repeating(Counting):
    """Items that are all alike, such as a loader's batches."""

    def __init__(self, make_item: Callable[[], Value], count: int | None) -> None:
        super().__init__(0, 1, count)
        self.make_item = make_item

    def next(self, vm: Machine) -> Value | Missing:
        return MISSING if super().next(vm) is MISSING else self.make_item()


class Zipping(Cursor):
    def __init__(self, parts: list[Cursor], combine: Callable[[list[Value]], Value]) -> None:
        self.parts = parts
        self.combine = combine
        self.exact = all(part.exact for part in parts)

    def next(self, vm: Machine) -> Value | Missing:
        items = []
        for part in self.parts:
            if (item := part.next(vm)) is MISSING:
                return MISSING
            items.append(item)
        return self.combine(items) if items else MISSING

    def remaining(self) -> int | None:
        counts = [count for part in self.parts if (count := part.remaining()) is not None]
        return min(counts, default=None)

    def sources(self) -> Sequence[Value]:
        return self.parts

    def can_skip(self) -> bool:
        return all(part.can_skip() for part in self.parts)

    def skip(self, count: int) -> None:
        for part in self.parts:
            part.skip(count)


class Generating(Cursor):
    """Items computed on demand. `source` is the cursor that drives it, if there is just one."""

    def __init__(self, items: Iterator[Value], source: Cursor | None = None) -> None:
        self.items = items
        self.source = source
        self.exact = source is None or source.exact
        self.running = False
        self.contexts: list[Callable[[], AbstractContextManager[object]]] = []  # around each item

    def next(self, vm: Machine) -> Value | Missing:
        if self.running:
            return MISSING
        self.running = True
        try:
            if not self.contexts:
                return next(self.items, MISSING)
            with ExitStack() as stack:
                for context in reversed(self.contexts):
                    stack.enter_context(context())
                return next(self.items, MISSING)
        finally:
            self.running = False

    def remaining(self) -> int | None:
        return self.source.remaining() if self.source else None

    def sources(self) -> Sequence[Value]:
        return [self.source]

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name == "close":
            return Builtin(lambda call: self.close(call.vm))
        return Builtin(self._throw) if name == "throw" else super().attribute(vm, name)

    def close(self, vm: Machine) -> None:
        with suppress(Raised):
            self._throw(Call(vm, [Unknown("builtins.GeneratorExit")], {}))

    def _throw(self, call: Call) -> Value:
        if self.running or not isinstance(self.items, Generator):
            return call.vm.unmodelled(self)
        self.running = True
        try:
            item: Value = self.items.throw(Raised(call.get(0), call.vm.site))
            return item
        except StopIteration:
            raise Raised(Unknown("builtins.StopIteration"), call.vm.site) from None
        finally:
            self.running = False


def range_length(numbers: range) -> int:
    """As `len`, which refuses ranges longer than a machine word."""
    return max(0, -((numbers.start - numbers.stop) // numbers.step))


def cursor_over_constant(value: Value) -> Cursor:
    if isinstance(value, range):
        return Counting(value.start, value.step, range_length(value))
    if isinstance(value, (tuple, str, bytes)):
        return Walking(value)
    return Walking([Unknown()], exact=False)


def drain(vm: Machine, cursor: Cursor) -> Iterator[Value]:
    """Every item, for a consumer that will itself be stopped."""
    while (item := cursor.next(vm)) is not MISSING:
        vm.tick()
        yield item
