"""Mappings whose keys are also attributes: the base of EasyDict, yacs's `CfgNode` and their kin."""

from __future__ import annotations

from typing import ClassVar, Self

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance, contents_of
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    BuiltinMethod,
    Call,
    Missing,
    Object,
    Unknown,
    Value,
    is_constant,
)
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.module import attribute_name


class AttributeMapping(Instance):
    is_a_dict: ClassVar[bool] = True
    contents: Dict

    def __init__(self, vm: Machine, cls: Class) -> None:
        super().__init__(vm, cls)
        self.contents = Dict()

    def peek(self, name: str) -> Value | Missing:
        if name in Dict.methods:
            return self.contents
        return self.attributes.get(name, self.contents.entries.get(name, MISSING))

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name == "__dict__":
            return self.contents
        if name in self.attributes or name in Dict.methods or name.startswith("__"):
            return super().attribute(vm, name)
        if isinstance(inherited := self.cls.find(name), Object) and not _is_data(inherited):
            return super().attribute(vm, name)
        if name in self.contents.entries:
            return self.item(vm, name)
        if (found := super().attribute(vm, name)) is not MISSING:
            return found
        if self.contents.absent != 0:
            return self.item(vm, name)
        if attribute_name(vm.node) == name and not vm.catching:
            runtime(vm).configurations.lacks_an_attribute = True
        return MISSING

    def item(self, vm: Machine, key: Value) -> Value:
        found = super().item(vm, key)
        if self.gap is not None and is_constant(resolve(found)):
            vm.gaps.stale_reads[vm.site] = self.gap
        return found

    def is_instance(self, class_name: str) -> bool | None:
        if class_name.rpartition(".")[2] in ("dict", "OrderedDict") and not self.is_a_dict:
            return False
        return class_name.endswith(".MutableMapping") or super().is_instance(class_name)

    def another(self, vm: Machine) -> Self:
        """An empty one of the same class."""
        return type(self)(vm, self.cls)

    def put(self, vm: Machine, key: Value, value: Value) -> None:
        self.contents.set_item(vm, key, value)

    def fill(self, vm: Machine, source: Dict) -> Self:
        for key, value in list(source.entries.items()):
            self.put(vm, key, value)
        self.contents.leave_out(source.absent)
        vm.tick(len(source.entries) // 2)
        return self

    def nested(self, vm: Machine, value: Value) -> Value:
        """With one of this class in place of each plain dict."""
        if isinstance(value, Dict):
            entries = {key: self.nested(vm, item) for key, item in value.entries.items()}
            return self.another(vm).fill(vm, Dict(entries, value.absent))
        if isinstance(value, tuple):
            return tuple(self.nested(vm, item) for item in value)
        if type(value) is List and value.kind == "list":
            vm.tick(len(value.items) // 2)
            return List((self.nested(vm, item) for item in value.items), value.absent)
        return value


class NestingMapping(AttributeMapping):
    """A dict that is put in it becomes one of its class."""

    def put(self, vm: Machine, key: Value, value: Value) -> None:
        super().put(vm, key, self.nested(vm, value))


class NestingNonDict(NestingMapping):
    is_a_dict = False


def _is_data(value: Object) -> bool:
    return isinstance(value, (List, Dict, Unknown, AttributeMapping))


def _update(call: Call) -> None:
    if isinstance(mapping := call.get(0), AttributeMapping):
        (given := Dict()).do_update(Call(call.vm, [*filter(None, call.args[1:2])], call.keywords))
        mapping.fill(call.vm, given)
        if given.absent != 0:
            doubt(call.vm, mapping)


def _put(call: Call) -> None:
    if isinstance(mapping := call.get(0), AttributeMapping):
        mapping.put(call.vm, call.get(1), call.get(2))


def _remove(call: Call) -> None:
    if isinstance(mapping := call.get(0), AttributeMapping):
        mapping.contents.delete_item(call.vm, call.get(1))


def base_class(kind: type[AttributeMapping]) -> Class:
    """For a model in `rules/libraries/` to derive from."""
    methods = {"__init__": _update, "update": _update, "__delattr__": _remove}
    methods |= {"__setattr__": _put, "__setitem__": _put}
    cls = Class("mapping", [], {name: BuiltinMethod(model) for name, model in methods.items()})
    cls.instance_type = kind
    return cls


def entries_of(value: Value | Missing) -> Dict | None:
    """Of any mapping that we can see."""
    contents = None if value is MISSING else contents_of(value)
    return contents if isinstance(contents, Dict) else None


def plain(vm: Machine, value: Value) -> Value:
    """A deep copy that is made of plain dicts and lists."""
    vm.tick()
    if isinstance(value, (Dict, AttributeMapping)) and (mapping := entries_of(value)):
        return Dict({key: plain(vm, item) for key, item in mapping.entries.items()}, mapping.absent)
    if isinstance(value, List) and value.kind == "list":
        return List((plain(vm, item) for item in value.items), value.absent)
    return tuple(plain(vm, item) for item in value) if isinstance(value, tuple) else value


def merge(vm: Machine, target: Value, source: Value) -> None:
    """The source's values replace the target's, except where both are mappings."""
    if (given := entries_of(source)) is None or (own := entries_of(target)) is None:
        doubt(vm, target)
        return
    vm.tick(len(given.entries))
    for key, value in list(given.entries.items()):
        if entries_of(value) and entries_of(own.entries.get(key)):
            merge(vm, own.entries[key], value)
        elif isinstance(target, AttributeMapping):
            target.put(vm, key, target.nested(vm, plain(vm, value)))
        else:
            own.set_item(vm, key, plain(vm, value))
    if given.absent != 0:
        doubt(vm, target)


def doubt(vm: Machine, value: Value, gap: Gap | None = None) -> None:
    """Settings that we did not see may have been merged into it."""
    if (mapping := entries_of(value)) is None:
        return
    gap = gap or vm.gap(gaps.UNSEEN_CONFIGURATION)
    mapping.leave_out(None)
    vm.tick(len(mapping.entries))
    if isinstance(value, Instance):
        if value.gap is gap:
            return
        value.doubt_settings(gap)
    for key, item in mapping.entries.items():
        if isinstance(known := resolve(item), bool) or known is None:
            mapping.entries[key] = Unknown(prior=known)
        else:
            doubt(vm, item, gap)
