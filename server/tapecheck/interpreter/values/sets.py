"""Sets, kept as lists without repeats."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tapecheck.interpreter.values.containers import List, collect, is_exact, one_of, same
from tapecheck.interpreter.values.objects import Call, Missing, Unknown, Value, is_seen

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine


class Set(List):
    def append(self, vm: Machine, value: Value) -> None:
        if not any(same(item, value) for item in self.items):
            super().append(vm, value)

    def length(self, vm: Machine) -> Value:
        """Items that we cannot compare may be one."""
        may_shrink = len(self.items) > 1 and not all(map(is_seen, self.items))
        return self._guessed_length() if may_shrink else super().length(vm)

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        name = {"or": "union", "and": "intersection", "sub": "difference"}.get
        if combination := name(method.strip("_")):
            return self.methods[combination](self, Call(vm, list(others), {}))
        if combination := name(method.strip("_").removeprefix("i")):
            result = self.methods[combination](self, Call(vm, list(others), {}))
            self.changing(vm)
            assert isinstance(result, Set)
            self.items, self.absent, self.lost = result.items, result.absent, result.lost
            return self
        return one_of(vm, [*self.items, *others]) if "xor" in method else Unknown()

    do_add = List.do_append

    def do_update(self, call: Call) -> None:
        for other in call.args:
            self.do_extend(Call(call.vm, [other], {}))

    def do_discard(self, call: Call) -> None:
        if self.contains(call.vm, call.get(0)) is not False or not is_seen(call.get(0)):
            self.do_remove(call)

    def do_union(self, call: Call) -> Value:
        result = self.like(self.items, self.absent)
        for other in call.args:
            result.do_extend(Call(call.vm, [other], {}))
        return result

    def _filtered(self, call: Call, keeps_shared: bool) -> Value:
        result = self.like(self.items, self.absent)
        for other in (collect(call.vm, each) for each in call.args):
            if is_exact(result, *other.items) and other.absent == 0:
                call.vm.steps += len(result.items) * len(other.items) // 64
                shared = [any(same(v, each) for each in other.items) for v in result.items]
                pairs = zip(result.items, shared, strict=True)
                result.items = [item for item, is_shared in pairs if is_shared == keeps_shared]
            else:
                result._lose_places(call.vm)
        return result

    def do_intersection(self, call: Call) -> Value:
        return self._filtered(call, keeps_shared=True)

    def do_difference(self, call: Call) -> Value:
        return self._filtered(call, keeps_shared=False)

    def _compare(self, call: Call) -> Value:
        return Unknown()

    do_issubset = do_issuperset = do_isdisjoint = _compare
