"""Entering and leaving the context managers of a `with` statement."""

from __future__ import annotations

import ast

from tapecheck.interpreter.execution.assignment import assign
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import Unknown, Value


def enter_contexts(vm: Machine, items: list[ast.withitem]) -> list[Value]:
    managers = []
    for item in items:
        manager = vm.evaluate(item.context_expr)
        vm.at(item.context_expr)
        entered = manager if isinstance(manager, Unknown) else vm.call_method(manager, "__enter__")
        managers.append(manager)
        if item.optional_vars:
            assign(vm, item.optional_vars, entered)
    return managers


def exit_contexts(vm: Machine, managers: list[Value]) -> None:
    for manager in reversed(managers):
        if not isinstance(manager, Unknown):
            vm.call_method(manager, "__exit__", None, None, None)
