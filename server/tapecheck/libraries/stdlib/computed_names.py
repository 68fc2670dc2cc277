"""Attributes, variables and modules that a program reaches through a string."""

from __future__ import annotations

import ast
import re

from tapecheck.interpreter.execution.assignment import Deferred, look_up, set_attribute
from tapecheck.interpreter.importing.namespaces import Import, Namespace
from tapecheck.interpreter.machine import Machine, Scope
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance, contents_of
from tapecheck.interpreter.values.containers import note_index
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Formula,
    Missing,
    Model,
    Object,
    Unknown,
    Value,
)
from tapecheck.libraries.opaque.handing_over import forget_graphs

WORD = re.compile(r"[^\W\d]\w*")


def _some_of(vm: Machine, whole: Value) -> Unknown:
    return Unknown(formula=Formula("choice", whole), gap=vm.gap(gaps.COMPUTED_NAME))


def _find_attribute(call: Call) -> Value | Missing:
    owner, name = call.get(0), resolve(call.get(1))
    if not isinstance(name, str):
        return _some_of(call.vm, owner)
    note_index(call.vm, name)
    return call.vm.find_attribute(owner, str(name))


def _get_attribute(call: Call) -> Value:
    if (found := _find_attribute(call)) is not MISSING:
        return found
    return call.args[2] if len(call.args) > 2 else call.vm.fail("AttributeError")


def _has_attribute(call: Call) -> Value:
    if not isinstance(resolve(call.get(1)), str):
        return Unknown()
    found = _find_attribute(call)
    if isinstance(found, Unknown) and found.formula.operation == "attribute":
        return found.derive("exists")
    return found is not MISSING


def _set_some_attribute(vm: Machine, owner: Value, value: Value) -> None:
    gap = vm.gap(gaps.COMPUTED_NAME)
    if isinstance(owner, Instance):
        owner.override_any(vm)
        forget_graphs(owner, gap)
    elif isinstance(owner, Class):
        _override_switches(vm, owner.attributes)
    elif isinstance(owner, Namespace):
        _override_switches(vm, owner.scope.names)
        owner = _objects(owner.scope.names)
    else:
        vm.host.hand_over(gap, [owner])
    if isinstance(value, Object) and not isinstance(value, Unknown):
        vm.host.hand_over(gap, [owner, value])  # it may have replaced any part


def _set_attribute(call: Call) -> None:
    if isinstance(name := resolve(call.get(1)), str):
        set_attribute(call.vm, call.get(0), str(name), call.get(2))
    else:
        _set_some_attribute(call.vm, call.get(0), call.get(2))


def _set_plain_attribute(call: Call) -> None:
    if isinstance(owner := call.get(0), Instance) and isinstance(name := call.get(1), str):
        call.vm.store(owner.attributes, name, call.get(2))
    else:
        _set_attribute(call)


def _delete_attribute(call: Call) -> None:
    if isinstance(owner := call.get(0), Object) and isinstance(name := call.get(1), str):
        owner.delete_attribute(call.vm, name)
    else:
        call.vm.host.hand_over(call.vm.gap(gaps.COMPUTED_NAME), [owner])


def _override_switches(vm: Machine, names: dict[str, Value]) -> None:
    vm.gap(gaps.UNSEEN_CONFIGURATION)
    names |= {name: Unknown(prior=v) for name, v in names.items() if isinstance(v, bool)}


def _objects(names: dict[str, Value]) -> tuple[Value, ...]:
    return tuple(v for v in names.values() if not isinstance(v, (Deferred, Function)))


class Globals(Object):
    """What `globals()` gives."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace

    def item(self, vm: Machine, key: Value) -> Value:
        if isinstance(key := resolve(key), str):
            note_index(vm, key)
            if (found := self.namespace.find(vm, key)) is not MISSING:
                return found
        some = _some_of(vm, _objects(self.namespace.scope.names))
        # What is called at once is a class or a function, and no part of an object.
        return Unknown(gap=some.gap) if _is_called(vm) else some

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        if isinstance(key := resolve(key), str):
            self.namespace.set_attribute(vm, key, value)
        else:
            _set_some_attribute(vm, self.namespace, value)

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "update":
            return Builtin(self._update)
        if name == "get":
            return Builtin(lambda call: self.item(vm, call.get(0)))
        _override_switches(vm, self.namespace.scope.names)
        return vm.unknown(gaps.COMPUTED_NAME)

    def _update(self, call: Call) -> None:
        (given := Dict()).do_update(call)
        if given.absent != 0:
            self.set_item(call.vm, Unknown(), Unknown())
        for name, value in given.entries.items():
            self.set_item(call.vm, name, value)


def _is_called(vm: Machine) -> bool:
    return isinstance(parent := vm.site.parent.node, ast.Call) and parent.func is vm.node


def _globals(call: Call) -> Value:
    vm = call.vm
    if not isinstance(vm.site.parent.node, (ast.Subscript, ast.Attribute)):
        _override_switches(vm, vm.frame.namespace.scope.names)  # as some scripts take options
    return Globals(vm.frame.namespace)


def _locals(call: Call) -> Value:
    frame = call.vm.frame
    if frame.scope is frame.namespace.scope:
        return _globals(call)
    names = frame.scope.names
    return Dict({name: Unknown() if isinstance(v, Deferred) else v for name, v in names.items()})


def _vars(call: Call) -> Value:
    if not call.args:
        return _locals(call)
    owner = call.args[0]
    return Globals(owner) if isinstance(owner, Namespace) else call.vm.attribute(owner, "__dict__")


def _homes(vm: Machine) -> dict[str, dict[str, Value]]:
    """Each variable in sight, with the names of its scope."""
    homes: dict[str, dict[str, Value]] = {}
    scope: Scope | None = vm.frame.scope
    while scope is not None:
        homes = dict.fromkeys(scope.names, scope.names) | homes
        scope = scope.parent
    return homes


def _reached_by(vm: Machine, text: str) -> tuple[Value, ...]:
    homes = _homes(vm)
    named = (homes[word][word] for word in dict.fromkeys(WORD.findall(text)) if word in homes)
    return tuple(value for value in named if not isinstance(value, Deferred))


def _execute(call: Call) -> None:
    vm, text = call.vm, resolve(call.get(0))
    gap, homes = vm.gap(gaps.COMPUTED_NAME), _homes(vm)
    given = [contents_of(value) for value in call.values[1:]]
    vm.host.hand_over(gap, given)
    if call.args[1:] and isinstance(given[0], Dict):
        return
    if not isinstance(text, str):
        _override_switches(vm, vm.frame.namespace.scope.names)
        vm.host.hand_over(gap, _objects({name: home[name] for name, home in homes.items()}))
        return
    vm.host.hand_over(gap, _reached_by(vm, text))
    if "=" in text:
        for word in homes.keys() & WORD.findall(text):
            if re.search(rf"(?<![\w.]){word}\s*(,.*|[-+*/|&]*)=(?!=)", text):
                homes[word][word] = Unknown(gap=gap)


def _evaluate(call: Call) -> Value:
    vm, text = call.vm, resolve(call.get(0))
    if vm.node is vm.discarded:
        _execute(call)
        return None
    if isinstance(text, str) and len(call.values) == 1:
        if text in ("True", "False", "None"):
            return {"True": True, "False": False}.get(text)
        first, *rest = names = text.split(".")
        if all(map(str.isidentifier, names)) and first in _homes(vm):
            value = look_up(vm, ast.Name(first))
            for name in rest:
                value = vm.attribute(value, name)
            return value
    if not isinstance(text, str):
        parts = (node.value for node in ast.walk(vm.node) if isinstance(node, ast.Constant))
        text = " ".join(part for part in parts if isinstance(part, str))
    reached = (*_reached_by(vm, text), *call.values[1:])
    if "(" in text:
        vm.host.hand_over(vm.gap(gaps.COMPUTED_NAME), reached)
    return _some_of(vm, reached)


def _import_module(call: Call) -> Value:
    vm, name = call.vm, resolve(call.get(0, "name"))
    if isinstance(name, str) and all(map(str.isidentifier, name.split("."))):
        return Import(vm.frame.namespace, str(name), 0).force(vm)
    return vm.unknown(gaps.COMPUTED_NAME)


class LoadedModules(Object):
    """`sys.modules`."""

    def item(self, vm: Machine, key: Value) -> Value:
        namespace = vm.frame.namespace
        return namespace if key == namespace.name else vm.unknown(gaps.COMPUTED_NAME)


MODELS: dict[str, Model] = {
    "builtins.__import__": lambda call: call.vm.unknown(gaps.COMPUTED_NAME),
    "builtins.delattr": _delete_attribute,
    "builtins.eval": _evaluate,
    "builtins.exec": _execute,
    "builtins.getattr": _get_attribute,
    "builtins.globals": _globals,
    "builtins.hasattr": _has_attribute,
    "builtins.locals": _locals,
    "builtins.object.__setattr__": _set_plain_attribute,
    "builtins.setattr": _set_attribute,
    "builtins.vars": _vars,
    "importlib.import_module": _import_module,
}
CONSTANTS: dict[str, Value] = {"sys.modules": LoadedModules()}
