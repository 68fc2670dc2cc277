"""Generator functions, which run only as far as their consumer asks."""

from __future__ import annotations

import ast
from collections.abc import Generator, Iterator

from tapecheck.interpreter.execution.assignment import assign
from tapecheck.interpreter.execution.context_managers import enter_contexts, exit_contexts
from tapecheck.interpreter.machine import Frame, Machine, Signal
from tapecheck.interpreter.paths.conditions import take_branch, test
from tapecheck.interpreter.values.iterators import Cursor, Generating, drain
from tapecheck.interpreter.values.objects import MISSING, Unknown, Value

Steps = Generator[Value, None, Signal | None]


def start_generator(vm: Machine, frame: Frame, body: list[ast.stmt]) -> Cursor:
    return Generating(within(vm, frame, _block(vm, body)))


def within(vm: Machine, frame: Frame, items: Iterator[Value]) -> Iterator[Value]:
    """Compute each item in `frame`, whoever asks for it."""
    while True:
        consumer, position = vm.frame, (vm.node, vm.module)
        vm.frame = frame
        try:
            item = next(items, MISSING)
        finally:
            vm.frame = consumer
            vm.node, vm.module = position
        if item is MISSING:
            return
        yield item


def _block(vm: Machine, body: list[ast.stmt]) -> Steps:
    derived = vm.frame.module.derived
    for statement in body:
        if (key := ("yields", statement)) not in derived:
            nodes = ast.walk(statement)
            derived[key] = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in nodes)
        signal = (yield from _statement(vm, statement)) if derived[key] else vm.execute([statement])
        if signal is not None:
            return signal
    return None


def _statement(vm: Machine, node: ast.stmt) -> Steps:
    vm.tick()
    match node:
        case ast.Expr(ast.Yield(value)) | ast.Assign(value=ast.Yield(value)):
            yield vm.evaluate(value) if value else None
            for target in getattr(node, "targets", ()):
                assign(vm, target, Unknown())
        case ast.Expr(ast.YieldFrom(value)):
            yield from drain(vm, vm.iterate(vm.evaluate(value)))
        case ast.If():
            return (yield from _block(vm, node.body if take_branch(vm, node) else node.orelse))
        case ast.For() | ast.While():
            return (yield from _loop(vm, node))
        case ast.With():
            managers = enter_contexts(vm, node.items)
            signal = yield from _block(vm, node.body)
            exit_contexts(vm, managers)
            return signal
        case ast.Try():
            signal = (yield from _block(vm, node.body)) or (yield from _block(vm, node.orelse))
            return (yield from _block(vm, node.finalbody)) or signal
        case _:
            return vm.execute([node])
    return None


def _loop(vm: Machine, node: ast.For | ast.While) -> Steps:
    """The consumer's loop decides how many items it needs, so only a barren stretch is cut."""
    cursor = vm.iterate(vm.evaluate(node.iter)) if isinstance(node, ast.For) else None
    barren = 0
    while barren < 32:
        vm.tick()
        if isinstance(node, ast.While):
            if not test(vm, node.test):
                break
        elif cursor is not None:
            if (item := cursor.next(vm)) is MISSING:
                break
            assign(vm, node.target, item)
        barren += 1
        body = _block(vm, node.body)
        try:
            while True:
                yield next(body)
                barren = 0
        except StopIteration as end:
            if end.value in (Signal.BREAK, Signal.RETURN):
                return None if end.value is Signal.BREAK else Signal.RETURN
    return (yield from _block(vm, node.orelse))
