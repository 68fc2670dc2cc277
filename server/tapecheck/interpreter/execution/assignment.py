"""Reading, binding and deleting names, attributes and items."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import final

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import List, collect, sequence_item
from tapecheck.interpreter.values.objects import MISSING, Object, Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.source.module import Site


@final
class Deferred(Object):
    """An imported name, whose module is not looked at until the name is used."""

    def __init__(self, force: Callable[[Machine], Value], is_own: Callable[[Machine], bool]):
        self.force = force
        self.is_own = is_own


def look_up(vm: Machine, node: ast.Name) -> Value:
    name, scope = node.id, vm.frame.scope
    while name not in (names := scope.names):
        if scope.parent is None:
            vm.at(node)
            return vm.frame.namespace.look_up_unbound(vm, name)
        scope = scope.parent
    if type(value := names[name]) is Deferred:
        value = names[name] = value.force(vm)
    return value


def bind_name(vm: Machine, name: str, value: Value) -> None:
    scope = vm.frame.scope
    vm.store(scope.declared.get(name, scope.names) if scope.declared else scope.names, name, value)


def assign(vm: Machine, target: ast.expr, value: Value) -> None:
    if vm.observer is not None and vm.frame.origin is USER:
        vm.observer.bound(Site(vm.frame.module, target), value)
    if type(target) is ast.Name:
        bind_name(vm, target.id, value)
    elif type(target) is ast.Attribute:
        owner = vm.evaluate(target.value)
        vm.at(target)
        set_attribute(vm, owner, target.attr, value)
    elif isinstance(target, ast.Subscript):
        owner, key = vm.evaluate(target.value), vm.evaluate(target.slice)
        vm.at(target)
        set_item(vm, owner, key, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for element, item in zip(target.elts, _unpack(vm, target.elts, value), strict=True):
            assign(vm, element.value if isinstance(element, ast.Starred) else element, item)


def _unpack(vm: Machine, targets: list[ast.expr], value: Value) -> list[Value]:
    count = len(targets)
    if isinstance(value, Unknown):
        return [vm.host.unknown_item(value, index) for index in range(count)]
    kinds = list(map(type, targets))
    if ast.Starred not in kinds:
        if isinstance(value, tuple) and len(value) == count:
            return list(value)
        cursor = vm.iterate(value)
        taken = [cursor.next(vm) for _ in targets]
        return [Unknown() if item is MISSING else item for item in taken]
    listed, star = collect(vm, value), kinds.index(ast.Starred)
    if len(listed.items) < count - 1:
        return [Unknown() for _ in targets]
    items, end = listed.items, len(listed.items) - (count - star - 1)
    return [*items[:star], List(items[star:end], listed.absent), *items[end:]]


def set_attribute(vm: Machine, owner: Value, name: str, value: Value) -> None:
    if isinstance(owner, Object):
        owner.set_attribute(vm, name, value)


def set_item(vm: Machine, owner: Value, key: Value, value: Value) -> None:
    if isinstance(owner, tuple) or (isinstance(owner, List) and owner.kind == "tuple"):
        vm.fail("TypeError")
    elif isinstance(owner, Object):
        owner.set_item(vm, key, value)


def get_item(vm: Machine, owner: Value, key: Value) -> Value:
    if isinstance(owner, Object):
        return owner.item(vm, key)
    if isinstance(owner, (tuple, str, bytes, range)):
        return sequence_item(vm, owner, key)
    return Unknown()


def delete(vm: Machine, target: ast.expr) -> None:
    if isinstance(target, ast.Name):
        bind_name(vm, target.id, Unknown())
    elif isinstance(target, ast.Attribute):
        if isinstance(owner := vm.evaluate(target.value), Object):
            vm.at(target)
            owner.delete_attribute(vm, target.attr)
    elif isinstance(target, ast.Subscript):
        owner, key = vm.evaluate(target.value), vm.evaluate(target.slice)
        vm.at(target)
        if isinstance(owner, Object):
            owner.delete_item(vm, key)
    elif isinstance(target, (ast.Tuple, ast.List)):
        for element in target.elts:
            delete(vm, element)
