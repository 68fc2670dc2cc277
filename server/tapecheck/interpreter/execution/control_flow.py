"""Statements that hold blocks.

Each is written once, as a *plan*: a generator that yields the blocks to run, and is sent how each
ended. So the same plan serves a function, which runs each block at once, and a generator, which
may stop in the middle of one.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from tapecheck.interpreter import limits
from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.execution.assignment import assign, bind_name
from tapecheck.interpreter.execution.context_managers import (
    enter_contexts,
    exit_contexts,
    may_swallow,
)
from tapecheck.interpreter.machine import Machine, Signal
from tapecheck.interpreter.paths.conditions import decide, take_branch, test
from tapecheck.interpreter.paths.loops import start_loop
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.iterators import Counting, Cursor, drain
from tapecheck.interpreter.values.objects import Formula, Object, Raised, Unknown, Value
from tapecheck.interpreter.values.origins import INSTALLED, USER
from tapecheck.source.module import Module, Site, last_name

CATCH_ALL = frozenset({"Exception", "BaseException"})
# Context managers whose argument is an exception that the block is meant to raise.
EXPECTING = ("raises", "assertRaises", "assertRaisesRegex", "suppress")

Plan = Generator[list[ast.stmt], Signal | None, Signal | None]


def follow_plan(vm: Machine, node: ast.stmt) -> Signal | None:
    plan = PLANS[type(node)](vm, node)
    try:
        block = next(plan)
        while True:
            try:
                signal = vm.execute(block)
            except Exception as error:
                block = plan.throw(error)
            else:
                block = plan.send(signal)
    except StopIteration as end:
        result: Signal | None = end.value
        return result


def yields(module: Module, statement: ast.stmt) -> bool:
    if (key := ("yields", statement)) not in module.derived:
        nodes = ast.walk(statement)
        module.derived[key] = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in nodes)
    return bool(module.derived[key])


def _if(vm: Machine, node: ast.If) -> Plan:
    while not (taken := take_branch(vm, node)):
        if len(node.orelse) != 1 or not isinstance(node.orelse[0], ast.If):
            break
        node = node.orelse[0]
    effects = vm.effects
    signal = yield node.body if taken else node.orelse
    if taken and not node.orelse and signal is None and vm.effects == effects:
        vm.idle_branches.add(node)
    return signal


def _is_paced_by_a_consumer(vm: Machine, loop: ast.stmt) -> bool:
    function = vm.frame.function
    return bool(function and function.signature.is_generator and yields(vm.frame.module, loop))


def _rounds(
    vm: Machine, node: ast.stmt, cursor: Cursor | None
) -> AbstractContextManager[Iterator[Value]]:
    if _is_paced_by_a_consumer(vm, node):
        return nullcontext(_while_it_yields(vm, cursor or Counting(0, 1, None)))
    return rounds_of(vm, node, cursor)


def rounds_of(
    vm: Machine, node: ast.AST, cursor: Cursor | None
) -> AbstractContextManager[Iterator[Value]]:
    """A library's loop is over its layers, and all of them are needed."""
    if vm.frame.origin is INSTALLED and cursor is not None:
        if (length := cursor.remaining()) is not None and length <= limits.INSTALLED_ROUNDS:
            if not cursor.exact:
                vm.doubt_installed_code()
            return nullcontext(drain(vm, cursor))
    return start_loop(vm, node, cursor)


def _while_it_yields(vm: Machine, cursor: Cursor) -> Iterator[Value]:
    """The consumer's loop decides how many items it needs, so only a barren stretch is cut."""
    frame, barren = vm.frame, 0
    for item in drain(vm, cursor):
        before = frame.items_yielded
        yield item
        barren = barren + 1 if frame.items_yielded == before else 0
        if barren == limits.BARREN_ROUNDS:
            vm.gap(gaps.DETAIL_LIMIT, f"{barren} rounds that yield nothing")
            return


def _for(vm: Machine, node: ast.For | ast.AsyncFor) -> Plan:
    iterable = vm.evaluate(node.iter)
    vm.at(node.iter)
    if vm.chooser.forced_arms and vm.chooser.forced_arm(Site(vm.frame.module, node.iter)):
        iterable = Unknown()
    cursor, signal = vm.iterate(iterable), None
    with _rounds(vm, node, cursor) as items:
        for item in items:
            assign(vm, node.target, item)
            signal = yield node.body
            if signal is Signal.BREAK or signal is Signal.RETURN:
                break
    if cursor.made_by is node.iter:
        cursor.close(vm)
    if signal is Signal.BREAK or signal is Signal.RETURN:
        return None if signal is Signal.BREAK else signal
    return (yield node.orelse)


def _while(vm: Machine, node: ast.While) -> Plan:
    is_paced = _is_paced_by_a_consumer(vm, node)
    with _rounds(vm, node, None) as rounds:
        for _ in rounds:
            goes_on = is_paced or not (vm.loop and vm.loop.last_round)
            if not test(vm, node.test, wanted=goes_on, matters=is_paced):
                break
            signal = yield node.body
            if signal is Signal.BREAK or signal is Signal.RETURN:
                return None if signal is Signal.BREAK else signal
    return (yield node.orelse)


def _with(vm: Machine, node: ast.With | ast.AsyncWith) -> Plan:
    expects_error = any(
        isinstance(item.context_expr, ast.Call) and last_name(item.context_expr.func) in EXPECTING
        for item in node.items
    )
    managers = enter_contexts(vm, node.items)
    signal = None
    try:
        catches = expects_error or any(map(may_swallow, managers))
        signal = yield from _catching(vm, node.body, {"RuntimeError"} if catches else None)
    except Raised as raised:
        if not expects_error:
            if exit_contexts(vm, managers, raised):
                return None
            raise
    exit_contexts(vm, managers)
    return signal


def _catching(vm: Machine, block: list[ast.stmt], names: set[str] | None) -> Plan:
    if names is None:
        return (yield block)
    vm.catching.append(frozenset(names))
    try:
        signal = yield block
    except Exception:  # and not `finally`, which would also run when a generator is collected
        vm.catching.pop()
        raise
    vm.catching.pop()
    return signal


def _caught_names(handler: ast.ExceptHandler) -> frozenset[str]:
    if handler.type is None:
        return CATCH_ALL
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return frozenset(map(last_name, kinds))


def _try(vm: Machine, node: ast.Try | ast.TryStar) -> Plan:
    try:
        signal = yield from _try_except(vm, node)
    except Raised:
        if (signal := (yield node.finalbody)) is None:
            raise
        return signal
    return (yield node.finalbody) or signal


def _try_except(vm: Machine, node: ast.Try | ast.TryStar) -> Plan:
    # A handler that may raise again, as those for running out of memory do, expects nothing.
    derived = vm.frame.module.derived
    if node not in derived:
        expecting = [h for h in node.handlers if ast.Raise not in map(type, ast.walk(h))]
        derived[node] = set().union(*map(_caught_names, expecting))
        if node.finalbody and isinstance(node.finalbody[-1], (ast.Return, ast.Break, ast.Continue)):
            derived[node].add("RuntimeError")
    try:
        signal = yield from _catching(vm, node.body, derived[node])
    except Raised as raised:
        names = CATCH_ALL | _exception_names(raised.value)
        handler = next((each for each in node.handlers if _caught_names(each) & names), None)
        if handler is None:
            raise
    else:
        if vm.frame.origin is USER:
            vm.unfailed_tries[Site(vm.frame.module, node)] = None
        return signal or (yield node.orelse)
    if handler.name:
        bind_name(vm, handler.name, Unknown())
    return (yield handler.body)


def _exception_names(value: Value) -> set[str]:
    names = value.class_names() if isinstance(value, Object) else []
    return {name.rpartition(".")[2] for name in names}


def _match(vm: Machine, node: ast.Match) -> Plan:
    subject = vm.evaluate(node.subject)
    for case in node.cases:
        if _matches(vm, case.pattern, subject) and (not case.guard or test(vm, case.guard)):
            return (yield case.body)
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
            vm.at(pattern)
            gap = vm.gap(gaps.UNMODELLED, "this pattern")
            bind_name(vm, part.name, Unknown(formula=Formula("choice", subject), gap=gap))
    if isinstance(pattern, ast.MatchClass):
        return vm.truth(
            vm.call(vm.library("builtins.isinstance"), subject, vm.evaluate(pattern.cls))
        )
    return True


PLANS: dict[type, Callable[[Machine, Any], Plan]] = {
    ast.If: _if,
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.Match: _match,
}
