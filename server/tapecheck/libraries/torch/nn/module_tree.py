"""`nn.Module`: its tree of children, parameters and buffers."""

from __future__ import annotations

import copy
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple, TypeGuard

from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import AttributeDict, Class, Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    MISSING,
    Call,
    Missing,
    Model,
    Unknown,
    Value,
)
from tapecheck.libraries.torch.listings import Listings
from tapecheck.libraries.torch.nn.computed_weights import ComputedWeight, WeightHook
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import factories
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import known_weights, usage

POOLED_WEIGHTS = "other_weights"  # the table's one name for a layer's remaining parameters
RECURRENT_WEIGHTS = ("weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh")  # among those
SETTINGS = frozenset({int, float, bool, str, tuple, type(None)})
Named = list[tuple[Value, Value]]


class Hook(NamedTuple):
    function: Value
    takes_keywords: bool
    registered: Moment  # the same function may be registered twice


class ModuleValue(Instance):
    managed = frozenset({"training"})
    first_weight: Value = None  # of a measured layer: the one that its sizes describe
    called_at = 0  # the time of its latest call
    is_compiled = False

    def __init__(self, vm: Machine, cls: Class) -> None:
        super().__init__(vm, cls)
        vm.foundations += vm.host.is_recording  # otherwise only its weights count
        self.attributes["training"] = True
        self.buffers: set[str] = set()
        self.registered: set[str] = set()  # children that we know only from `add_module`
        self.transient: set[str] = set()  # buffers that `state_dict` leaves out
        self.hooks_before: list[Hook] = []
        self.hooks_after: list[Hook] = []
        self.backward_hooks: list[Hook] = []
        self.computed: dict[str, ComputedWeight] = {}
        # Of a measured layer: its constructor's arguments, and how the table sees them.
        self.given: dict[str, Value] = {}
        self.settings: tuple[tuple[str, object], ...] = ()
        self.reassigned: tuple[str, ...] = ()  # the attributes that the program has since replaced

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name in self.computed:
            recipe = self.computed[name]
            is_fresh = recipe.operation is not None or vm.frame.receiver is self
            return recipe.compute(vm, self.attributes) if is_fresh else vm.unknown(gaps.UNMODELLED)
        if name[:1] != "_":
            return Instance.attribute(self, vm, name)
        if name == "_modules":
            children: dict[Value, Value] = {
                key: child for key, child in self.children() if isinstance(key, str)
            }
            return _Registered(self, children)
        if name in ("_parameters", "_buffers"):
            return _Registered(self, dict(named_tensors(vm, self, name == "_buffers", False)))
        if name == "__dict__":
            return _PlainAttributes(self)
        if name == "_orig_mod" and self.is_compiled:
            return self.twin(is_compiled=False)
        if name == "_forward_pre_hooks":
            self.lose_sight_of_weight_hooks()
        found = super().attribute(vm, name)
        if found is MISSING and name.endswith(("parameters", "buffers")):
            return vm.unmodelled_attribute(self, name)
        return found

    def lose_sight_of_weight_hooks(self) -> None:
        """The program may call or remove them itself."""
        for hook in list(self.hooks_before):
            if isinstance(found := hook.function, WeightHook):
                self.hooks_before.remove(hook)
                self.attributes.pop(found.name, None)
                self.computed[found.name] = ComputedWeight(found.recipe.originals)

    def twin(self, is_compiled: bool) -> ModuleValue:
        """Another object with the same attributes, as `torch.compile`'s wrapper seems to be."""
        twin = copy.copy(self)
        twin.is_compiled = is_compiled
        return twin

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        members = self.attributes.get("_members")
        if name in self.computed:
            self.computed[name] = ComputedWeight(self.computed[name].originals)
            vm.unmodelled(self, value)
        elif name.startswith(("_forward_", "_backward_")) and name.endswith("hooks"):
            self.lose_sight_of_weight_hooks()
            self.hooks_before, self.hooks_after, self.backward_hooks = [], [], []
            vm.unmodelled(self, value)
        elif isinstance(members, Dict) and name in members.entries:
            members.set_item(vm, name, value)
        elif isinstance(members, List) and name.isdecimal():
            members.set_item(vm, int(name), value)
        else:
            is_plain_tensor = isinstance(value, TensorValue) and not value.is_parameter
            if is_plain_tensor and is_parameter(self.attributes.get(name)):
                vm.fail("TypeError")
            if POOLED_WEIGHTS in self.attributes and name.startswith(RECURRENT_WEIGHTS):
                vm.unmodelled(self)
            if self.settings and name in self.attributes and name not in self.reassigned:
                self.reassigned += (name,)
            super().set_attribute(vm, name, value)

    def delete_attribute(self, vm: Machine, name: str) -> None:
        if isinstance(members := self.attributes.get("_members"), Dict) and name in members.entries:
            members.delete_item(vm, name)
        self.computed.pop(name, None)
        self.buffers.discard(name)
        super().delete_attribute(vm, name)

    def is_instance(self, class_name: str) -> bool | None:
        answer = super().is_instance(class_name)
        return False if answer is None and class_name.startswith("builtins.") else answer

    def members(self) -> list[tuple[Value, Value]]:
        """The attributes that could be tensors or modules, and the items of a container."""
        found: Named = [(n, v) for n, v in self.attributes.items() if type(v) not in SETTINGS]
        if isinstance(items := self.attributes.get("_members"), (List, Dict)):
            place = found.index(("_members", items))
            is_list = isinstance(items, List)
            named = enumerate(items.items) if isinstance(items, List) else items.entries.items()
            found[place : place + 1] = [(str(k) if is_list else k, v) for k, v in named]
        return found

    def children(self) -> Named:
        if "_members" in self.attributes:
            return [pair for pair in self.members() if type(pair[1]) in POSSIBLE_MODULES]
        could_be = map(POSSIBLE_MODULES.__contains__, map(type, self.attributes.values()))
        return [
            (name, value)
            for name, value in compress(self.attributes.items(), could_be)
            if type(value) is ModuleValue or name in self.registered or _has_weights(value)
        ]

    def tree(self) -> Named:
        return tree_of(self)


# Takes the receiver, and a call that still has it first.
ModuleMethod = Callable[[ModuleValue, Call], Value]
POSSIBLE_MODULES = frozenset({ModuleValue, Unknown})


def tree_of(root: Value) -> Named:
    """Itself and its descendants, each once, with their dotted names."""
    found: dict[Value, Value] = {}
    pending: Named = [("", root)]
    while pending:
        name, module = pending.pop()
        if module not in found:
            found[module] = name
            parts = module.children() if type(module) is ModuleValue else parts_of_network(module)
            if parts:
                pending += [(dotted(name, n), part) for n, part in reversed(parts)]
    return [(name, module) for module, name in found.items()]


def parts_of_network(module: Value) -> Named:
    """Of a module that we cannot see into: those that the program has named, or has put there."""
    if type(module) is not Unknown or known_weights(module) is None:
        return []
    return [
        (name if isinstance(name, str) else Unknown(), part)
        for name, part in module.derived.items()
        if type(part) is ModuleValue or _has_weights(part)
    ]


def is_parameter(value: Value) -> TypeGuard[TensorValue]:
    return isinstance(value, TensorValue) and value.is_parameter


def _has_weights(value: Value) -> bool:
    return type(value) is Unknown and known_weights(value) is not None


def on_module(method: ModuleMethod) -> Model:
    """Given anything else first, it is a gap."""

    def model(call: Call) -> Value:
        if isinstance(module := call.get(0), ModuleValue):
            return method(module, call)
        return call.vm.unmodelled(*call.values)

    return model


class _Registered(Dict):
    """`_modules`, `_parameters` or `_buffers`. Changing an entry changes the attribute."""

    def __init__(self, module: ModuleValue, entries: dict[Value, Value]) -> None:
        super().__init__(entries, None if module.is_open else 0)
        self.module = module

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        super().set_item(vm, key, value)
        if isinstance(key, str):
            self.module.set_attribute(vm, key, value)
        else:
            vm.unmodelled(self.module)

    def do_pop(self, call: Call) -> Value:
        if isinstance(key := call.get(0), str):
            self.module.delete_attribute(call.vm, key)
        else:
            call.vm.unmodelled(self.module)
        return super().do_pop(call)

    def do_popitem(self, call: Call) -> Value:
        key = next(reversed(self.entries), Unknown())
        return key, self.do_pop(Call(call.vm, [key], {}))

    def do_clear(self, call: Call) -> None:
        for key in list(self.entries):
            self.do_pop(Call(call.vm, [key], {}))


class _PlainAttributes(AttributeDict):
    """A module keeps its parameters, buffers and children out of its `__dict__`."""

    instance: ModuleValue

    def listed(self) -> dict[Value, Value]:
        return {
            name: value
            for name, value in self.entries.items()
            if not isinstance(value, ModuleValue)
            and not is_parameter(value)
            and name not in self.instance.buffers
        }


def dotted(prefix: Value, name: Value) -> Value:
    if not isinstance(prefix, str) or not isinstance(name, str) or name == POOLED_WEIGHTS:
        return Unknown()
    return f"{prefix}.{name}" if prefix else name


def weights_of(vm: Machine, unknown: Unknown) -> TensorValue:
    """The program has shown that this is a trainable module. One leaf stands for its weights."""
    known = usage(unknown)
    if known.weights is None:
        known.weights = factories.parameter(Call(vm, [], {}))
        runtime(vm).part(Listings).stand_ins.add(known.weights)
    return known.weights


def named_tensors(vm: Machine, module: Value, buffers: bool = False, recurse: bool = True) -> Named:
    tree: Named = module.tree() if recurse and isinstance(module, ModuleValue) else [("", module)]
    found = _tensors(vm, tree, buffers)
    if not buffers and recurse:
        runtime(vm).part(Listings).note(vm, module, frozenset(found))
    return [*_with_names(found)]


def named_state(vm: Machine, module: ModuleValue) -> list[tuple[Value, TensorValue]]:
    """What `state_dict` holds: its parameters, and then its lasting buffers."""
    tree = module.tree()
    owners = [owner for _, owner in tree if isinstance(owner, ModuleValue)]
    transient = [owner.attributes.get(name) for owner in owners for name in owner.transient]
    buffers = {t: n for t, n in _tensors(vm, tree, buffers=True).items() if t not in transient}
    return _with_names(_tensors(vm, tree, buffers=False) | buffers)


def state_of(vm: Machine, module: ModuleValue) -> list[TensorValue]:
    tree = module.tree()
    return [*_tensors(vm, tree, buffers=False), *_tensors(vm, tree, buffers=True)]


def parameters_of(vm: Machine, module: Value) -> list[TensorValue]:
    return list(_tensors(vm, tree_of(module), buffers=False))


def _with_names(tensors: dict[TensorValue, tuple[Value, Value]]) -> list[tuple[Value, TensorValue]]:
    return [(dotted(*name), tensor) for tensor, name in tensors.items()]


def _tensors(vm: Machine, tree: Named, buffers: bool) -> dict[TensorValue, tuple[Value, Value]]:
    """Each with its owner's name and its own."""
    found: dict[TensorValue, tuple[Value, Value]] = {}
    vm.steps += len(tree) // 4
    for prefix, owner in tree:
        if type(owner) is Unknown:
            if not buffers and (weights := known_weights(owner)) is not None:
                found.setdefault(weights, (prefix, None))
            elif not buffers and owner.gap and owner.formula.operation == "choice":
                vm.host.hand_over(owner.gap, [owner])  # we cannot list the weights that it means
        elif isinstance(owner, ModuleValue) and (owner.buffers or not buffers):
            for name, value in owner.members():
                if isinstance(value, TensorValue) and (
                    name in owner.buffers if buffers else value.is_parameter
                ):
                    found.setdefault(value, (prefix, name))
    return found
