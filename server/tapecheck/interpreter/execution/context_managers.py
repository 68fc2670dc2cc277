"""Entering and leaving the context managers of a `with` statement."""

from __future__ import annotations

import ast

from tapecheck.interpreter.execution.assignment import assign
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import Object, Raised, Unknown, Value


def enter_contexts(vm: Machine, items: list[ast.withitem]) -> list[Value | Gap]:
    """One that we cannot see is a gap around the block."""
    managers: list[Value | Gap] = []
    for item in items:
        manager = vm.evaluate(item.context_expr)
        vm.at(item.context_expr)
        if not isinstance(manager, Unknown):
            entered = vm.call(method := vm.attribute(manager, "__enter__"))
            managers.append(manager)
            if isinstance(method, Unknown) and method.gap is not None:  # of an unseen base
                managers.append(gap := vm.gap(gaps.UNSEEN_CONTEXT))
                vm.under += (gap,)
        elif not vm.host.is_harmless(entered := manager):
            managers.append(gap := vm.gap(gaps.UNSEEN_CONTEXT, cause=manager.gap))
            vm.under += (gap,)
        if item.optional_vars:
            assign(vm, item.optional_vars, entered)
    return managers


def may_swallow(manager: Value | Gap) -> bool:
    return isinstance(manager, Object) and manager.may_swallow_exceptions


def exit_contexts(vm: Machine, managers: list[Value | Gap], raised: Raised | None = None) -> bool:
    """Whether no exception is left to pass on."""
    for manager in reversed(managers):
        if isinstance(manager, Gap):
            vm.under = tuple(gap for gap in vm.under if gap is not manager)
        elif raised is None:
            vm.call_method(manager, "__exit__", None, None, None)
        else:
            answer = vm.call_method(manager, "__exit__", raised.value, raised.value, Unknown())
            if answer is True or (isinstance(answer, Unknown) and may_swallow(manager)):
                raised = None
    return raised is None
