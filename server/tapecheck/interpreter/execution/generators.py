"""Generator functions, which run only as far as their consumer asks."""

from __future__ import annotations

import ast
from collections.abc import Generator, Iterator

from tapecheck.interpreter.execution.assignment import assign
from tapecheck.interpreter.execution.control_flow import PLANS, yields
from tapecheck.interpreter.machine import Frame, Machine, Signal
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.iterators import Generating, drain
from tapecheck.interpreter.values.objects import MISSING, Missing, Raised, Value

Steps = Generator[Value, None, Signal | None]


def start_generator(vm: Machine, frame: Frame, body: list[ast.stmt]) -> Generating:
    generator = Generating(within(vm, frame, _block(vm, body)))
    generator.made_by = vm.node
    return generator


def within(vm: Machine, frame: Frame, items: Iterator[Value]) -> Iterator[Value]:
    """Compute each item in `frame`, whoever asks for it."""
    catching: list[frozenset[str]] = []  # its own handlers and contexts, while it is suspended
    under: tuple[Gap, ...] = ()
    thrown: Raised | None = None
    while True:
        consumer, position = vm.frame, (vm.node, vm.module)
        handlers, outer = len(vm.catching), vm.under
        vm.frame, vm.under = frame, outer + under
        vm.catching += catching
        try:
            item = _resume(items, thrown)
        finally:
            catching, under = vm.catching[handlers:], vm.under[len(outer) :]
            del vm.catching[handlers:]
            vm.frame, vm.under = consumer, outer
            vm.node, vm.module = position
        if item is MISSING:
            return
        frame.items_yielded += 1
        try:
            thrown = None
            yield item
        except Raised as raised:
            thrown = raised


def _resume(items: Iterator[Value], thrown: Raised | None) -> Value | Missing:
    if thrown is None or not isinstance(items, Generator):
        return next(items, MISSING)
    try:
        item: Value = items.throw(thrown)
        return item
    except StopIteration:
        return MISSING


def _block(vm: Machine, body: list[ast.stmt]) -> Steps:
    for statement in body:
        if yields(vm.frame.module, statement):
            signal = yield from _statement(vm, statement)
        else:
            signal = vm.execute([statement])
        if signal is not None:
            return signal
    return None


def _statement(vm: Machine, node: ast.stmt) -> Steps:
    vm.tick()
    if type(node) in PLANS:
        return (yield from _follow_plan(vm, node))
    match node:
        case ast.Expr(ast.Yield(value)) | ast.Assign(value=ast.Yield(value)):
            yield vm.evaluate(value) if value else None
        case ast.Expr(ast.YieldFrom(value)) | ast.Assign(value=ast.YieldFrom(value)):
            yield from drain(vm, vm.iterate(vm.evaluate(value)))
        case _:
            return vm.execute([node])
    for target in node.targets if isinstance(node, ast.Assign) else ():
        assign(vm, target, vm.unmodelled())
    return None


def _follow_plan(vm: Machine, node: ast.stmt) -> Steps:
    plan = PLANS[type(node)](vm, node)
    try:
        block = next(plan)
        while True:
            try:
                signal = yield from _block(vm, block)
            except Exception as error:
                block = plan.throw(error)
            else:
                block = plan.send(signal)
    except StopIteration as end:
        result: Signal | None = end.value
        return result
