"""Executes simple statements and definitions."""

from __future__ import annotations

import ast
from typing import Any

from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.execution.assignment import (
    assign,
    bind_name,
    delete,
    get_item,
    set_attribute,
    set_item,
)
from tapecheck.interpreter.execution.class_definitions import define_class
from tapecheck.interpreter.execution.control_flow import PLANS, follow_plan
from tapecheck.interpreter.execution.expressions import BINARY
from tapecheck.interpreter.execution.unknown_syntax import execute_unknown
from tapecheck.interpreter.importing.namespaces import execute_import, execute_import_from
from tapecheck.interpreter.machine import Executors, Frame, Machine, Scope, Signal
from tapecheck.interpreter.paths.conditions import test
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import Raised, Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.source.module import Site


def _expression(vm: Machine, node: ast.Expr) -> None:
    if type(node.value) is not ast.Constant:  # a long docstring is no constant worth a gap
        vm.discarded = node.value
        vm.evaluate(node.value)


def _assign(vm: Machine, node: ast.Assign) -> None:
    value = vm.evaluate(node.value)
    for target in node.targets:
        assign(vm, target, value)


def _annotated(vm: Machine, node: ast.AnnAssign) -> None:
    if node.value is not None:
        assign(vm, node.target, vm.evaluate(node.value))


def _augmented(vm: Machine, node: ast.AugAssign) -> None:
    target = node.target
    owner: Value = None
    key: Value = None
    if isinstance(target, ast.Name):
        old = vm.evaluate(target)
    else:
        owner = vm.evaluate(target.value)
        key = target.attr if isinstance(target, ast.Attribute) else vm.evaluate(target.slice)
        vm.at(target)
        old = (
            vm.attribute(owner, target.attr)
            if isinstance(target, ast.Attribute)
            else get_item(vm, owner, key)
        )
        if vm.observer is not None and vm.frame.origin is USER:
            vm.observer.evaluated(vm.site, old)
    operand = vm.evaluate(node.value)
    vm.at(node)
    new = arithmetic.binary(vm, BINARY[type(node.op)], old, operand, in_place=True)
    if vm.observer is not None and vm.frame.origin is USER:
        vm.observer.bound(Site(vm.frame.module, target), new)
    if isinstance(target, ast.Name):
        bind_name(vm, target.id, new)
    elif isinstance(target, ast.Attribute):
        set_attribute(vm, owner, target.attr, new)
    else:
        set_item(vm, owner, key, new)


def _return(vm: Machine, node: ast.Return) -> Signal:
    vm.frame.result = vm.evaluate(node.value) if node.value else None
    return Signal.RETURN


def _raise(vm: Machine, node: ast.Raise) -> None:
    kind = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    raise Raised(vm.evaluate(kind) if kind else Unknown(), Site(vm.frame.module, node))


def _assert(vm: Machine, node: ast.Assert) -> None:
    holds = test(vm, node.test, matters=False, chase=False)
    # In a further run, the program itself rules out the answer that was flipped.
    if not holds and (isinstance(node.test, ast.Constant) or vm.chooser.flipped):
        raise Raised(Unknown("builtins.AssertionError"), Site(vm.frame.module, node))


def _delete(vm: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        delete(vm, target)


def _declare(vm: Machine, node: ast.Global | ast.Nonlocal) -> None:
    scope = vm.frame.scope
    scope.declared = scope.declared or {}
    for name in node.names:
        owner = scope.parent if isinstance(node, ast.Nonlocal) else None
        while owner is not None and name not in owner.names:
            owner = owner.parent
        scope.declared[name] = (owner or vm.frame.namespace.scope).names


def _decorate(vm: Machine, decorators: list[ast.expr], value: Value) -> Value:
    for node in reversed(decorators):
        decorator = vm.evaluate(node)
        vm.at(node)
        decorated = decorator if isinstance(decorator, Unknown) else vm.call(decorator, value)
        if not isinstance(decorated, Unknown):
            value = decorated
        elif isinstance(value, Function) and not vm.host.is_harmless(decorated):
            # It nearly always registers, compiles or documents what it is given.
            value.decorated_by += (vm.gap(gaps.UNSEEN_CONTEXT, cause=decorated.gap),)
        elif isinstance(value, Class) and not vm.host.is_harmless(decorated):
            value.is_decorated = True
            if isinstance(registry := decorated.formula.subject, Class):  # as an ABC's `register`
                vm.unmodelled(registry)
    return value


def _function(vm: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    bind_name(vm, node.name, _decorate(vm, node.decorator_list, Function(vm, node)))


def _class(vm: Machine, node: ast.ClassDef) -> None:
    bases = [vm.evaluate(base) for base in node.bases]
    outer, attributes = vm.frame, dict[str, Value]()
    body = Scope(attributes, outer.scope)
    vm.frame = Frame(outer.namespace, body, outer.stack)
    try:
        vm.execute(node.body)
    finally:
        vm.frame = outer
    body.names = {}  # methods close over this scope, and must not see the class's own names
    prefix = f"{outer.namespace.name}." if outer.origin is not USER else ""
    keywords = {k.arg: vm.evaluate(k.value) for k in node.keywords if k.arg is not None}
    cls = define_class(vm, prefix + node.name, bases, attributes, keywords)
    cls.definition, cls.module_name = Site(outer.module, node), outer.namespace.name
    cls.origin = outer.namespace.origin
    cls.fields = [
        statement.target.id
        for statement in node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    ]
    bind_name(vm, node.name, _decorate(vm, node.decorator_list, vm.host.finish_class(cls)))


def _type_alias(vm: Machine, node: Any) -> None:
    bind_name(vm, node.name.id, Unknown())


STATEMENTS: Executors = {
    **dict.fromkeys(ast.stmt.__subclasses__(), execute_unknown),
    **dict.fromkeys(PLANS, follow_plan),
    ast.Pass: lambda vm, node: None,
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Return: _return,
    ast.Break: lambda vm, node: Signal.BREAK,
    ast.Continue: lambda vm, node: Signal.CONTINUE,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Delete: _delete,
    ast.Global: _declare,
    ast.Nonlocal: _declare,
    ast.FunctionDef: _function,
    ast.AsyncFunctionDef: _function,
    ast.ClassDef: _class,
    ast.Import: execute_import,
    ast.ImportFrom: execute_import_from,
    **({ast.TypeAlias: _type_alias} if hasattr(ast, "TypeAlias") else {}),
}
