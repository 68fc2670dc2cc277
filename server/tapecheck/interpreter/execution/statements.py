"""Executes statements."""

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
from tapecheck.interpreter.execution.context_managers import enter_contexts, exit_contexts
from tapecheck.interpreter.execution.expressions import BINARY, start_loop
from tapecheck.interpreter.execution.unknown_syntax import execute_unknown
from tapecheck.interpreter.importing.namespaces import execute_import, execute_import_from
from tapecheck.interpreter.machine import Frame, Handlers, Machine, Scope, Signal
from tapecheck.interpreter.paths.conditions import decide, take_branch, test
from tapecheck.interpreter.values.classes import Class, ClassLevel, Instance
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import Call, Raised, Unknown, Value
from tapecheck.source.module import Site, last_name

CATCH_ALL = frozenset({"Exception", "BaseException"})
# Context managers whose argument is an exception that the block is meant to raise.
EXPECTING = ("raises", "assertRaises", "assertRaisesRegex", "suppress")


def _expression(vm: Machine, node: ast.Expr) -> None:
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
    owner = key = None
    if isinstance(target, ast.Name):
        old = vm.evaluate(target)
    else:
        owner = vm.evaluate(target.value)
        key = target.attr if isinstance(target, ast.Attribute) else vm.evaluate(target.slice)
        vm.at(target)
        old = (
            vm.attribute(owner, key)
            if isinstance(target, ast.Attribute)
            else get_item(vm, owner, key)
        )
        if vm.observer is not None and not vm.frame.hidden:
            vm.observer.evaluated(vm.site, old)
    operand = vm.evaluate(node.value)
    vm.at(node)
    new = arithmetic.binary(vm, BINARY[type(node.op)], old, operand, in_place=True)
    if vm.observer is not None and not vm.frame.hidden:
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


def _if(vm: Machine, node: ast.If) -> Signal | None:
    while not (taken := take_branch(vm, node)):
        if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
            break
        node = node.orelse[0]
    effects = vm.effects
    signal = vm.execute(node.body if taken else node.orelse)
    if taken and not node.orelse and signal is None and vm.effects == effects:
        vm.idle_branches.add(node)
    return signal


def _for(vm: Machine, node: ast.For | ast.AsyncFor) -> Signal | None:
    iterable = vm.evaluate(node.iter)
    vm.at(node.iter)
    with start_loop(vm, node, vm.iterate(iterable)) as items:
        for item in items:
            assign(vm, node.target, item)
            signal = vm.execute(node.body)
            if signal is Signal.BREAK or signal is Signal.RETURN:
                return None if signal is Signal.BREAK else signal
    return vm.execute(node.orelse)


def _while(vm: Machine, node: ast.While) -> Signal | None:
    with start_loop(vm, node, None) as rounds:
        for _ in rounds:
            if not test(vm, node.test, wanted=not (vm.loop and vm.loop.last_round), matters=False):
                break
            signal = vm.execute(node.body)
            if signal is Signal.BREAK or signal is Signal.RETURN:
                return None if signal is Signal.BREAK else signal
    return vm.execute(node.orelse)


def _with(vm: Machine, node: ast.With | ast.AsyncWith) -> Signal | None:
    expects_error = any(
        isinstance(item.context_expr, ast.Call) and last_name(item.context_expr.func) in EXPECTING
        for item in node.items
    )
    managers = enter_contexts(vm, node.items)
    if expects_error:
        vm.catching.append(frozenset({"RuntimeError"}))
    signal = None
    try:
        signal = vm.execute(node.body)
    except Raised:
        if not expects_error:
            exit_contexts(vm, managers)
            raise
    finally:
        if expects_error:
            vm.catching.pop()
    exit_contexts(vm, managers)
    return signal


def _caught_names(handler: ast.ExceptHandler) -> frozenset[str]:
    if handler.type is None:
        return CATCH_ALL
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return frozenset(map(last_name, kinds))


def _try(vm: Machine, node: ast.Try | ast.TryStar) -> Signal | None:
    try:
        signal = _try_except(vm, node)
    except Raised:
        vm.execute(node.finalbody)
        raise
    return vm.execute(node.finalbody) or signal


def _try_except(vm: Machine, node: ast.Try | ast.TryStar) -> Signal | None:
    # A handler that may raise again, as those for running out of memory do, expects nothing.
    derived = vm.frame.module.derived
    if node not in derived:
        expecting = [h for h in node.handlers if ast.Raise not in map(type, ast.walk(h))]
        derived[node] = frozenset().union(*map(_caught_names, expecting))
    vm.catching.append(derived[node])
    error = None
    try:
        signal = vm.execute(node.body)
    except Raised as raised:
        error = raised
    finally:
        vm.catching.pop()
    if error is None:
        return signal or vm.execute(node.orelse)
    names = CATCH_ALL | _exception_names(error.value)
    for handler in node.handlers:
        if _caught_names(handler) & names:
            if handler.name:
                bind_name(vm, handler.name, Unknown())
            return vm.execute(handler.body)
    raise error


def _exception_names(value: Value) -> set[str]:
    if isinstance(value, (Instance, Class)):
        cls = value.cls if isinstance(value, Instance) else value
        names = [ancestor.name for ancestor in cls.order] + cls.foreign_bases
    else:
        names = [getattr(value, "name", "")]
    return {name.rpartition(".")[2] for name in names}


def _raise(vm: Machine, node: ast.Raise) -> None:
    kind = node.exc.func if isinstance(node.exc, ast.Call) else node.exc
    raise Raised(vm.evaluate(kind) if kind else Unknown())


def _assert(vm: Machine, node: ast.Assert) -> None:
    holds = test(vm, node.test, matters=False, chase=False)
    # In a further run, the program itself rules out the answer that was flipped.
    if not holds and (isinstance(node.test, ast.Constant) or vm.chooser.flipped):
        raise Raised(Unknown("builtins.AssertionError"))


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
        # An unknown decorator nearly always registers, compiles or documents what it is given.
        decorated = value if isinstance(decorator, Unknown) else vm.call(decorator, value)
        value = value if isinstance(decorated, Unknown) else decorated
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
    known_bases = []
    for base in bases:
        is_unknown = isinstance(base, Unknown)
        known_bases += vm.host.library_bases(base, attributes) if is_unknown else [base]
    prefix = f"{outer.namespace.name}." if outer.hidden else ""
    cls = Class(prefix + node.name, known_bases, attributes)
    cls.fields = [
        statement.target.id
        for statement in node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    ]
    if isinstance(hook := cls.find("__init_subclass__", after=cls), (Function, ClassLevel)):
        keywords = {k.arg: vm.evaluate(k.value) for k in node.keywords if k.arg is not None}
        vm.apply(getattr(hook, "functions", [hook])[0], Call(vm, [cls], keywords))
    bind_name(vm, node.name, _decorate(vm, node.decorator_list, vm.host.finish_class(cls)))


def _match(vm: Machine, node: ast.Match) -> Signal | None:
    subject = vm.evaluate(node.subject)
    for case in node.cases:
        if _matches(vm, case.pattern, subject) and (not case.guard or test(vm, case.guard)):
            return vm.execute(case.body)
    return None


def _matches(vm: Machine, pattern: ast.pattern, subject: Value) -> bool:
    match pattern:
        case ast.MatchValue(value):
            return decide(
                vm, value, arithmetic.compare(vm, "eq", subject, vm.evaluate(value)), True
            )
        case ast.MatchSingleton(constant):
            return vm.truth(arithmetic.identical(subject, constant))
        case ast.MatchOr(patterns):
            return any(_matches(vm, option, subject) for option in patterns)
        case ast.MatchAs(inner, name):
            if name:
                bind_name(vm, name, subject)
            return inner is None or _matches(vm, inner, subject)
    for part in ast.walk(pattern):
        if isinstance(part, (ast.MatchAs, ast.MatchStar)) and part.name:
            bind_name(vm, part.name, Unknown())
    if isinstance(pattern, ast.MatchClass):
        return vm.truth(
            vm.call(vm.library("builtins.isinstance"), subject, vm.evaluate(pattern.cls))
        )
    return True


def _type_alias(vm: Machine, node: Any) -> None:
    bind_name(vm, node.name.id, Unknown())


STATEMENTS: Handlers = {
    **dict.fromkeys(ast.stmt.__subclasses__(), execute_unknown),
    ast.Pass: lambda vm, node: None,
    ast.Expr: _expression,
    ast.Assign: _assign,
    ast.AnnAssign: _annotated,
    ast.AugAssign: _augmented,
    ast.Return: _return,
    ast.If: _if,
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.Break: lambda vm, node: Signal.BREAK,
    ast.Continue: lambda vm, node: Signal.CONTINUE,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    ast.TryStar: _try,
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
    ast.Match: _match,
    **({ast.TypeAlias: _type_alias} if hasattr(ast, "TypeAlias") else {}),
}
