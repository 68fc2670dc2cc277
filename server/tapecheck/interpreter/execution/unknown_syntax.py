"""Syntax that a later Python has added. It counts as code that we cannot see, never as none."""

from __future__ import annotations

import ast

from tapecheck.interpreter.execution.assignment import Deferred, bind_name
from tapecheck.interpreter.limits import LimitReached
from tapecheck.interpreter.machine import Machine, Scope
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.functions import Function, own_nodes
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.source.module import last_name

_JUMPS = (ast.Return, ast.Break, ast.Continue, ast.Raise, ast.Yield, ast.YieldFrom)


def evaluate_unknown(vm: Machine, node: ast.AST) -> Value:
    """Each variable that it can reach becomes unknown. Where that is too little, the run ends."""
    vm.at(node)
    variables, syntax = _reach(node, vm.frame.scope)
    vm.tick(len(syntax))
    called = (last_name(part.func) for part in syntax if isinstance(part, ast.Call))
    if any(isinstance(part, _JUMPS) for part in own_nodes(node)) or any(
        map(vm.host.is_significant, called)
    ):
        raise LimitReached(f"the syntax that tapecheck knows, at Python's `{type(node).__name__}`")
    gap = vm.gap(gaps.UNKNOWN_SYNTAX, type(node).__name__)
    vm.host.hand_over(gap, [scope.names[name] for scope, name in variables])
    for scope, name in variables:
        vm.store(scope.names, name, Unknown(gap=gap))
    for part in own_nodes(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            bind_name(vm, part.id, Unknown(gap=gap))
    return Unknown(gap=gap)


def execute_unknown(vm: Machine, node: ast.stmt) -> None:
    evaluate_unknown(vm, node)


def _reach(node: ast.AST, scope: Scope) -> tuple[list[tuple[Scope, str]], list[ast.AST]]:
    """The variables and the syntax of this node, and of the functions that it names."""
    variables: dict[tuple[Scope, str], None] = {}
    syntax: list[ast.AST] = []
    bodies = [(node, scope)]
    for body, innermost in bodies:
        for part in ast.walk(body):
            syntax.append(part)
            if isinstance(part, ast.Name) and (owner := _owner(part.id, innermost)):
                value = owner.names[part.id]
                if isinstance(value, Function) and value.namespace.origin is USER:
                    if (value.node, value.closure) not in bodies:
                        bodies.append((value.node, value.closure))
                elif not _is_imported(value):
                    variables[owner, part.id] = None
    return list(variables), syntax


def _owner(name: str, scope: Scope | None) -> Scope | None:
    while scope is not None and name not in scope.names:
        scope = scope.parent
    return scope


def _is_imported(value: Value) -> bool:
    return isinstance(value, Deferred) or (isinstance(value, Unknown) and bool(value.name))
