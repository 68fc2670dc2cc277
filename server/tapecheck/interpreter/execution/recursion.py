"""Whether to follow a function that calls itself.

Recursion ends by itself only if it descends through something that we can see.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from tapecheck.interpreter import limits
from tapecheck.interpreter.values.containers import Container, same
from tapecheck.interpreter.values.objects import Call, Object, Unknown, Value

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Frame
    from tapecheck.interpreter.values.functions import Function


def may_recurse(function: Function, call: Call, repeats: int) -> bool:
    """`repeats` counts the calls of this function that have not returned."""
    vm, values = call.vm, call.values
    earlier = list(_calls_of(function, vm.frame))
    before = _by_name(function, earlier[0].call) if earlier and earlier[0].call else {}
    named = _by_name(function, call)
    changed = [v for name, v in named.items() if not same(v, before.get(name))]
    has_unknown = any(isinstance(value, Unknown) for value in values)
    is_cheap = len(earlier) < 2 or vm.steps - earlier[-2].started < limits.RECURSION_STEPS
    began = earlier[-1].started if earlier else 0
    if is_cheap and any(value.predates(began) for value in changed if isinstance(value, Object)):
        return True  # it walks objects that were there when it began, such as a model's layers
    if any(isinstance(value, (tuple, Container)) for value in changed):
        # Beside an unknown, a new container may only be collecting what the descent finds.
        return not has_unknown or (is_cheap and repeats < limits.RECURSION_DEPTH)
    if is_cheap and any(_counts_down(before.get(name), value) for name, value in named.items()):
        return repeats < limits.RECURSION_DEPTH
    if values and isinstance(values[0], Unknown):
        return False
    return repeats < (limits.BLIND_RECURSION_DEPTH if has_unknown else limits.RECURSION_DEPTH)


def _counts_down(before: Value, now: Value) -> bool:
    return isinstance(before, int) and isinstance(now, int) and 0 <= now < before


def _calls_of(function: Function, frame: Frame | None) -> Iterator[Frame]:
    """The innermost first."""
    while frame is not None:
        if frame.function is function and frame.call is not None:
            yield frame
        frame = frame.caller


def _by_name(function: Function, call: Call) -> dict[object, Value]:
    names = [*function.positional, *range(len(call.args))]
    return dict([*zip(names, call.args, strict=False), *call.keywords.items()])
