"""Attributes, variables and modules that a program reaches through a string."""

from __future__ import annotations

import ast
import re

from tapecheck.interpreter.execution.assignment import Deferred, look_up, set_attribute
from tapecheck.interpreter.importing.namespaces import Namespace
from tapecheck.interpreter.machine import Machine, Scope
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance, contents_of
from tapecheck.interpreter.values.containers import List, note_index
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.iterators import Cursor
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Formula,
    Missing,
    Model,
    Object,
    Option,
    Raised,
    Unknown,
    Value,
    name_of,
)
from tapecheck.interpreter.values.partial_strings import pattern_of
from tapecheck.libraries.opaque.handing_over import forget_graphs
from tapecheck.libraries.opaque.networks import builds_network
from tapecheck.libraries.torch.nn.module_tree import ModuleValue

WORD = re.compile(r"[^\W\d]\w*")
SOME_BUILDER = "*"  # stands for any of the functions of a library of networks


def _some_of(vm: Machine, whole: Value) -> Unknown:
    return Unknown(formula=Formula("choice", whole), gap=vm.gap(gaps.COMPUTED_NAME))


def _variables(vm: Machine, namespace: Namespace) -> Dict:
    """A copy of all that a module has."""
    names, is_complete = namespace.names(vm)
    found = ((name, namespace.find(vm, name)) for name in names)
    return Dict({n: v for n, v in found if v is not MISSING}, 0 if is_complete else None)


def _guess_variable(vm: Machine, namespace: Namespace, name: Unknown | Option) -> str | None:
    return vm.host.guess_key(name, _variables(vm, namespace).entries)


def _directory(call: Call) -> Value:
    if not isinstance(owner := call.get(0), Namespace):
        return Unknown()
    names, is_complete = owner.names(call.vm)
    return List(sorted(names), 0 if is_complete else None)


def _members(call: Call) -> Value:
    vm, owner, keeps = call.vm, call.get(0, "object"), call.get(1, "predicate", None)
    if not isinstance(owner, Namespace):
        return vm.host.call_unknown(Unknown("inspect.getmembers"), call)
    variables = _variables(vm, owner)
    pairs = sorted(variables.entries.items(), key=lambda pair: str(pair[0]))
    kept = (pair for pair in pairs if keeps is None or vm.truth(vm.call(keeps, pair[1]), False))
    return List(kept, variables.absent)


def _find_attribute(call: Call, may_lack: bool) -> Value | Missing:
    owner, name = call.get(0), resolve(call.get(1))
    if isinstance(name, (Unknown, Option)) and isinstance(owner, Namespace):
        name = _guess_variable(call.vm, owner, name)
    if not isinstance(name, str):
        is_zoo = isinstance(owner, Unknown) and builds_network(f"{owner.name}.{SOME_BUILDER}")
        return call.vm.attribute(owner, SOME_BUILDER) if is_zoo else _some_of(call.vm, owner)
    note_index(call.vm, name)
    if isinstance(owner, Namespace) and owner.lacks(call.vm, name):
        return MISSING
    if may_lack and isinstance(owner, Instance):
        return _unless_refused(call.vm, owner, str(name))
    return call.vm.find_attribute(owner, str(name))


def _unless_refused(vm: Machine, owner: Instance, name: str) -> Value | Missing:
    """A property or a `__getattr__` says that there is no such attribute by raising."""
    vm.catching.append(frozenset({"AttributeError"}))
    try:
        return owner.attribute(vm, name)
    except Raised as raised:
        if name_of(raised.value) == "builtins.AttributeError":
            return MISSING
        return Unknown(gap=vm.gaps.note(Gap(gaps.RAISED, raised.site)))
    finally:
        vm.catching.pop()


def _get_attribute(call: Call) -> Value:
    if (found := _find_attribute(call, may_lack=len(call.args) > 2)) is not MISSING:
        return found
    if len(call.args) > 2:
        return call.args[2]
    if isinstance(call.get(0), Namespace) and any("Exception" in c for c in call.vm.catching):
        raise Raised(Unknown("builtins.AttributeError"), call.vm.site)
    return call.vm.fail("AttributeError")


def _has_attribute(call: Call) -> Value:
    if not isinstance(name := resolve(call.get(1)), str):
        return Unknown()
    found = _find_attribute(call, may_lack=True)
    if isinstance(found, Unknown) and found.formula.operation == "attribute":
        is_a_stubs_default = found.gap is not None and found.gap.kind is gaps.UNMODELLED
        if is_a_stubs_default and _is_a_known_module(call.get(0)) and not name.startswith("_"):
            return False  # all that a container of layers has in public is modelled
        return found.derive("exists")
    return found is not MISSING


def _is_a_known_module(owner: Value) -> bool:
    return isinstance(owner, ModuleValue) and not owner.is_open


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
        if isinstance(key := resolve(key), (Unknown, Option)):
            key = _guess_variable(vm, self.namespace, key)
        if isinstance(key, str):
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

    def contains(self, vm: Machine, value: Value) -> Value:
        if not isinstance(name := resolve(value), str):
            return Unknown()
        if self.namespace.find(vm, name) is not MISSING:
            return True
        return not self.namespace.lacks(vm, name) and Unknown()

    def iterate(self, vm: Machine) -> Cursor:
        names, is_complete = self.namespace.names(vm)
        return List(names, 0 if is_complete else None).iterate(vm)

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "update":
            return Builtin(self._update)
        if name == "get":
            return Builtin(self._get)
        if name == "keys":
            return Builtin(lambda call: self)
        if name in ("items", "values") and self.namespace.is_lazy:
            return vm.attribute(_variables(vm, self.namespace), name)
        _override_switches(vm, self.namespace.scope.names)
        return vm.unknown(gaps.COMPUTED_NAME)

    def _get(self, call: Call) -> Value:
        is_absent = self.contains(call.vm, call.get(0)) is False
        return call.get(1, default=None) if is_absent else self.item(call.vm, call.get(0))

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
    if not isinstance(vm.site.parent.node, (ast.Subscript, ast.Attribute, ast.Compare)):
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


def _is_in_sight(vm: Machine, name: str) -> bool:
    return name in _homes(vm) or vm.frame.namespace.find(vm, name) is not MISSING


def _guess_expression(vm: Machine, text: Unknown) -> str | None:
    """`eval(name)`, or `eval("models." + name)`."""
    pattern, home = pattern_of(text), vm.frame.namespace
    prefix, dot, _ = pattern.prefix.rpartition(".") if pattern else ("", "", "")
    owner = _evaluate(Call(vm, [prefix], {})) if dot else home
    if not isinstance(owner, Namespace):
        return None
    variables = _variables(vm, owner).entries.items()
    return vm.host.guess_key(text, {f"{prefix}{dot}{name!s}": value for name, value in variables})


def _evaluate(call: Call) -> Value:
    vm, text = call.vm, resolve(call.get(0))
    if vm.node is vm.discarded:
        _execute(call)
        return None
    if isinstance(text, Unknown) and len(call.values) == 1 and _is_called(vm):
        text = _guess_expression(vm, text) or text
    elif isinstance(text, Option) and _is_called(vm):
        _guess_variable(vm, vm.frame.namespace, text)
    if isinstance(text, str) and len(call.values) == 1:
        if text in ("True", "False", "None"):
            return {"True": True, "False": False}.get(text)
        first, *rest = names = text.split(".")
        if all(map(str.isidentifier, names)) and _is_in_sight(vm, first):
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


MODELS: dict[str, Model] = {
    "builtins.delattr": _delete_attribute,
    "builtins.dir": _directory,
    "builtins.eval": _evaluate,
    "builtins.exec": _execute,
    "builtins.getattr": _get_attribute,
    "builtins.globals": _globals,
    "builtins.hasattr": _has_attribute,
    "builtins.locals": _locals,
    "builtins.object.__setattr__": _set_plain_attribute,
    "builtins.setattr": _set_attribute,
    "builtins.vars": _vars,
    "inspect.getmembers": _members,
}
