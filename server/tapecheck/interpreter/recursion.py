"""Whether to follow a function that calls itself.

Recursion ends by itself only if it descends through something that we can see.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tapecheck.interpreter import limits
from tapecheck.interpreter.containers import Container, List, same
from tapecheck.interpreter.dictionaries import Dict
from tapecheck.interpreter.values import Call, Unknown, Value

if TYPE_CHECKING:
    from tapecheck.interpreter.functions import Function
    from tapecheck.interpreter.machine import Frame


def may_recurse(function: Function, call: Call, repeats: int) -> bool:
    """`repeats` counts the calls of this function that have not returned."""
    vm, values = call.vm, call.values
    earlier = list(_calls_of(function.node, vm.frame))
    has_unknown = any(isinstance(value, Unknown) for value in values)
    if has_unknown and earlier and vm.steps - earlier[-1].started > limits.RECURSION_STEPS:
        return False
    before = _by_name(function, earlier[0].call) if earlier and earlier[0].call else {}
    if any(_descends(value, before.get(name)) for name, value in _by_name(function, call).items()):
        return True
    if repeats >= limits.CALL_DEPTH // 5 or (values and isinstance(values[0], Unknown)):
        return False
    return repeats < 2 or not has_unknown


def _calls_of(node: ast.AST, frame: Frame | None) -> Iterator[Frame]:
    """The innermost first."""
    while frame is not None:
        if frame.call is not None and frame.function is not None and frame.function.node is node:
            yield frame
        frame = frame.caller


def _by_name(function: Function, call: Call) -> dict[object, Value]:
    names = [*function.positional, *range(len(call.args))]
    return dict([*zip(names, call.args, strict=False), *call.keywords.items()])


def _descends(new: Value, old: Value) -> bool:
    """An accumulator does not: it is handed on as it is, or with more at one end."""
    if not isinstance(new, (tuple, Container)):
        return False
    if type(new) is not type(old):
        return True
    now, before = _items(new), _items(old)
    ends = (now[: len(before)], now[len(now) - len(before) :])
    return len(now) < len(before) or not any(all(map(same, before, end)) for end in ends)


def _items(container: Value) -> list[Value]:
    if isinstance(container, Dict):
        return list(container.entries.values())
    return container.items if isinstance(container, List) else list(container)
