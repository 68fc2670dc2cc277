"""A cell or a magic that was not read is a gap on the variables that it can reach."""

from __future__ import annotations

from tapecheck.interpreter.execution.assignment import Deferred, bind_name
from tapecheck.interpreter.machine import Machine, Scope
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.source.unread_code import UnreadCode


def evaluate_unread(vm: Machine, node: UnreadCode) -> Value:
    vm.at(node)
    gap = vm.gap(gaps.UNREAD_CELL, node.title)
    visible: dict[str, Value] = {}
    scope: Scope | None = vm.frame.scope
    while scope is not None:
        visible, scope = scope.names | visible, scope.parent
    reached = (v for name, v in visible.items() if node.reaches_everything or name in node.names)
    vm.host.hand_over(gap, [value for value in reached if not isinstance(value, Deferred)])
    for name in sorted(node.assigned):
        bind_name(vm, name, Unknown(gap=gap))
    return Unknown(gap=gap)
