"""`nn.Module`: its tree of children, parameters and buffers."""

from __future__ import annotations

from itertools import compress

from tapecheck.autograd.graph import Tensor
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import AttributeDict, Class, Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    MISSING,
    Call,
    Unknown,
    Value,
)
from tapecheck.libraries.torch.tensor import factories
from tapecheck.libraries.torch.usage_of_unknowns import usage

POOLED_WEIGHTS = "other_weights"  # the table's one name for a layer's remaining parameters
SETTINGS = frozenset({int, float, bool, str, tuple, type(None)})
Named = list[tuple[Value, Value]]


class ModuleValue(Instance):
    managed = frozenset({"training"})
    called_at = 0  # the time of its latest call

    def __init__(self, vm: Machine, cls: Class) -> None:
        super().__init__(vm, cls)
        self.attributes["training"] = True
        self.buffers: set[str] = set()
        self.registered: set[str] = set()  # children that we know only from `add_module`
        self.hooks_before: list[Value] = []
        self.hooks_after: list[Value] = []
        self.backward_hooks: list[Value] = []
        # Of a measured layer: its constructor's arguments, and how the table sees them.
        self.given: dict[str, Value] = {}
        self.settings: tuple[tuple[str, object], ...] = ()

    def attribute(self, vm: Machine, name: str) -> Value:
        if name[:1] != "_":
            return Instance.attribute(self, vm, name)
        if name == "_modules":
            children = {key: child for key, child in self.children() if isinstance(key, str)}
            return _Registered(self, children)
        if name in ("_parameters", "_buffers"):
            return _Registered(self, dict(named_tensors(vm, self, name == "_buffers", False)))
        if name == "__dict__":
            return _PlainAttributes(self)
        found = super().attribute(vm, name)
        return Unknown() if found is MISSING and name.endswith(("parameters", "buffers")) else found

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        members = self.attributes.get("_members")
        if isinstance(members, Dict) and name in members.entries:
            members.set_item(vm, name, value)
        elif isinstance(members, List) and name.isdecimal():
            members.set_item(vm, int(name), value)
        else:
            is_plain_tensor = isinstance(value, Tensor) and not value.is_parameter
            if is_plain_tensor and getattr(self.attributes.get(name), "is_parameter", False):
                vm.fail("TypeError")
            super().set_attribute(vm, name, value)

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
        """Itself and its descendants, each once, with their dotted names."""
        found: dict[Value, Value] = {}
        pending: Named = [("", self)]
        while pending:
            name, module = pending.pop()
            if module not in found:
                found[module] = name
                if isinstance(module, ModuleValue) and (children := module.children()):
                    pending += [(_join(name, n), c) for n, c in reversed(children)]
        return [(name, module) for module, name in found.items()]


POSSIBLE_MODULES = frozenset({ModuleValue, Unknown})


def _has_weights(value: Unknown) -> bool:
    return value.usage is not None and value.usage.weights is not None


class _Registered(Dict):
    """`_modules`, `_parameters` or `_buffers`. Setting an entry sets the attribute."""

    def __init__(self, module: ModuleValue, entries: dict[Value, Value]) -> None:
        super().__init__(entries, None if module.is_open else 0)
        self.module = module

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        super().set_item(vm, key, value)
        if isinstance(key, str):
            self.module.set_attribute(vm, key, value)
        else:
            vm.unmodelled(self.module)


class _PlainAttributes(AttributeDict):
    """A module keeps its parameters, buffers and children out of its `__dict__`."""

    instance: ModuleValue

    def listed(self) -> dict[Value, Value]:
        return {
            name: value
            for name, value in self.entries.items()
            if not isinstance(value, ModuleValue)
            and not getattr(value, "is_parameter", False)
            and name not in self.instance.buffers
        }


def _join(prefix: Value, name: Value) -> Value:
    if not isinstance(prefix, str) or not isinstance(name, str) or name == POOLED_WEIGHTS:
        return Unknown()
    return f"{prefix}.{name}" if prefix else name


def weights_of(vm: Machine, unknown: Unknown) -> Tensor:
    """The program has shown that this is a trainable module. One leaf stands for its weights."""
    known = usage(unknown)
    if known.weights is None:
        known.weights = factories.parameter(Call(vm, [], {}))
    return known.weights


def named_tensors(vm: Machine, module: Value, buffers: bool = False, recurse: bool = True) -> Named:
    tree = module.tree() if recurse and isinstance(module, ModuleValue) else [("", module)]
    return _with_names(_tensors(vm, tree, buffers))


def named_state(vm: Machine, module: ModuleValue) -> Named:
    """Its parameters, and then its buffers."""
    tree = module.tree()
    return _with_names(_tensors(vm, tree, buffers=False) | _tensors(vm, tree, buffers=True))


def state_of(vm: Machine, module: ModuleValue) -> list[Tensor]:
    tree = module.tree()
    return [*_tensors(vm, tree, buffers=False), *_tensors(vm, tree, buffers=True)]


def parameters_of(vm: Machine, module: Value) -> list[Tensor]:
    tree = module.tree() if isinstance(module, ModuleValue) else [("", module)]
    return list(_tensors(vm, tree, buffers=False))


def _with_names(tensors: dict[Tensor, tuple[Value, Value]]) -> Named:
    return [(_join(*name), tensor) for tensor, name in tensors.items()]


def _tensors(vm: Machine, tree: Named, buffers: bool) -> dict[Tensor, tuple[Value, Value]]:
    """Each with its owner's name and its own."""
    found: dict[Tensor, tuple[Value, Value]] = {}
    vm.steps += len(tree) // 4
    for prefix, owner in tree:
        if type(owner) is Unknown:
            if not buffers and _has_weights(owner):
                found.setdefault(owner.usage.weights, (prefix, None))
            elif not buffers and owner.gap and owner.formula.operation == "choice":
                vm.host.hand_over(owner.gap, [owner])  # we cannot list the weights that it means
        elif owner.buffers or not buffers:
            for name, value in owner.members():
                if isinstance(value, Tensor) and (
                    name in owner.buffers if buffers else value.is_parameter
                ):
                    found.setdefault(value, (prefix, name))
    return found
