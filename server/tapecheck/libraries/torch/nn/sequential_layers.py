"""What `Sequential` and `ModuleList`, in `rules/libraries/nn.py`, do with their layers."""

from __future__ import annotations

from collections.abc import Callable

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.containers import List, is_integer_slice
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Call, Model, Object, Value
from tapecheck.libraries.torch.nn.module_tree import (
    POSSIBLE_MODULES,
    ModuleMethod,
    ModuleValue,
    Named,
    on_module,
    weights_of,
)


def _members(module: ModuleValue) -> List | Dict:
    members = module.attributes.get("_members")
    return members if isinstance(members, (List, Dict)) else Dict()


def _named_layers(module: ModuleValue) -> Named:
    """Unlike its children, with repeats, and with instances of classes that we cannot see."""
    if isinstance(members := _members(module), List):
        return [(str(place), item) for place, item in enumerate(members.items)]
    return [
        (name, value)
        for name, value in module.members()
        if type(value) in POSSIBLE_MODULES
        or (name in members.entries and isinstance(value, Object))
    ]


def _listing(part: int) -> ModuleMethod:
    def model(module: ModuleValue, call: Call) -> Value:
        pairs = _named_layers(module)
        absent = None if module.is_open and not pairs else _members(module).absent
        return List([pair[part] for pair in pairs], absent)

    return model


def _forward_in_sequence(module: ModuleValue, call: Call) -> Value:
    vm, value = call.vm, call.get(1, "input")
    for _, layer in _named_layers(module):
        vm.tick()
        value = vm.call(layer, value)
    return value


def _renumber(vm: Machine, module: ModuleValue, layers: list[Value]) -> None:
    (members := _members(module)).changing(vm)
    for name, _ in _named_layers(module):
        if isinstance(name, str):
            module.attributes.pop(name, None)
    if isinstance(members, List):
        members.items[:] = layers
    else:
        members.entries = {str(place): layer for place, layer in enumerate(layers)}


def _can_be_placed(key: Value, module: ModuleValue) -> bool:
    """After a shortened loop, we know only the ends."""
    is_complete = _members(module).absent == 0
    if isinstance(key, slice):
        return is_complete and is_integer_slice(key)
    count = len(_named_layers(module))
    return isinstance(key, int) and -count <= key <= (count if is_complete else 0)


def _rearranging(change: Callable[[list[Value], Value, Call], None]) -> ModuleMethod:
    """At a place that we do not know, it leaves one unknown layer in place of all."""

    def model(module: ModuleValue, call: Call) -> None:
        vm, key = call.vm, resolve(call.get(1))
        layers = [layer for _, layer in _named_layers(module)]
        if _can_be_placed(key, module):
            change(layers, key, call)
        else:
            layers = [unknown := vm.unmodelled(*call.values)]
            weights_of(vm, unknown)
            _members(module).absent = None
        _renumber(vm, module, layers)

    return model


def _remove(layers: list[Value], key: Value, call: Call) -> None:
    if key == len(layers):
        call.vm.fail("IndexError")
    elif isinstance(key, int) or is_integer_slice(key):
        del layers[key]


def _insert(layers: list[Value], key: Value, call: Call) -> None:
    if isinstance(key, int):
        layers.insert(key, call.get(2))
    else:
        call.vm.fail("TypeError")


def _replace(layers: list[Value], key: Value, call: Call) -> None:
    if isinstance(key, int) and key < len(layers):
        layers[key] = call.get(2)
    else:
        call.vm.fail("IndexError")


def _replace_layer(module: ModuleValue, call: Call) -> None:
    """It keeps the names."""
    key = resolve(call.get(1))
    names = [name for name, _ in _named_layers(module)]
    name = names[key] if isinstance(key, int) and -len(names) <= key < len(names) else None
    if isinstance(name, str) and _can_be_placed(key, module):
        module.set_attribute(call.vm, name, call.get(2))
    else:
        _rearranging(_replace)(module, call)


MODELS: dict[str, Model] = {
    "tapecheck.forward_in_sequence": on_module(_forward_in_sequence),
    "tapecheck.insert_layer": on_module(_rearranging(_insert)),
    "tapecheck.layer_names": on_module(_listing(0)),
    "tapecheck.layers": on_module(_listing(1)),
    "tapecheck.remove_layers": on_module(_rearranging(_remove)),
    "tapecheck.replace_layer": on_module(_replace_layer),
}
