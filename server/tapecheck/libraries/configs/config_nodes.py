"""OmegaConf's containers. They hold resolved values, and beside them what was written."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Missing,
    Unknown,
    Value,
    is_hashable,
)
from tapecheck.libraries.configs import dataclass_fields
from tapecheck.libraries.configs.interpolation import (
    REQUIRED,
    ListConfig,
    TemplatedDict,
    is_a_template,
    resolve_all,
)
from tapecheck.libraries.configs.mappings import AttributeMapping, doubt, entries_of


class DictConfig(AttributeMapping):
    is_a_dict = False
    contents: TemplatedDict
    parent: DictConfig | None = None
    schema: Class | None = None  # the dataclass that it was made from

    def __init__(self, vm: Machine, cls: Class) -> None:
        super().__init__(vm, cls)
        self.contents = TemplatedDict()

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name == "get":
            return Builtin(self._get)
        return super().attribute(vm, name)

    def item(self, vm: Machine, key: Value) -> Value:
        """A copy's children learn their parent when they are read."""
        found = super().item(vm, key)
        if isinstance(found, DictConfig) and self.written(key) is found:
            found.parent = self
        return found

    def contains(self, vm: Machine, value: Value) -> Value:
        return self.written(value) != REQUIRED and super().contains(vm, value)

    def _get(self, call: Call) -> Value:
        if self.contains(call.vm, key := call.get(0, "key")) is False:
            return call.get(1, "default_value", None)
        return self.item(call.vm, key)

    def written(self, key: Value) -> Value | Missing:
        if not is_hashable(key := resolve(key)):
            return MISSING
        return self.contents.templates.get(key, self.contents.entries.get(key, MISSING))

    def put(self, vm: Machine, key: Value, value: Value) -> None:
        self.write(vm, key, value)
        self.refresh(vm)

    def fill(self, vm: Machine, source: Dict) -> DictConfig:
        merge_into(vm, self, source, is_deep=False)
        return self.refresh(vm)

    def write(self, vm: Machine, key: Value, value: Value) -> None:
        """Without resolving anything."""
        self.contents.set_item(vm, key, node := as_node(vm, value, self))
        if isinstance(node, str) and is_a_template(node):
            self.contents.templates[resolve(key)] = node

    def refresh(self, vm: Machine) -> DictConfig:
        lineage = [self]
        while (parent := lineage[0].parent) is not None and parent not in lineage:
            lineage.insert(0, parent)
        resolve_all(vm, lineage)
        return self


def new_config(vm: Machine) -> DictConfig:
    cls = vm.library("omegaconf.DictConfig")
    assert isinstance(cls, Class)
    return DictConfig(vm, cls)


def as_written(mapping: Dict) -> list[tuple[Value, Value]]:
    templates = mapping.templates if isinstance(mapping, TemplatedDict) else {}
    return [(key, templates.get(key, value)) for key, value in mapping.entries.items()]


def as_node(vm: Machine, value: Value, parent: DictConfig | None = None) -> Value:
    """A copy, which is not resolved yet."""
    if isinstance(value, (List, tuple)):
        written = value.templates if isinstance(value, ListConfig) else {}
        listed = value if isinstance(value, List) else List(value)
        vm.tick(len(listed.items) // 2)
        items = (written.get(index, item) for index, item in enumerate(listed.items))
        return ListConfig((as_node(vm, item, parent) for item in items), listed.absent)
    schema = dataclass_fields.dataclass_of(value)
    if (source := dataclass_fields.as_mapping(vm, value) if schema else entries_of(value)) is None:
        return value
    node = new_config(vm)
    node.parent, node.schema = parent, value.schema if isinstance(value, DictConfig) else schema
    merge_into(vm, node, source)
    if isinstance(value, Instance) and value.gap is not None:
        node.doubt_settings(value.gap)
    return node


def merge_into(vm: Machine, target: DictConfig, source: Value, is_deep: bool = True) -> None:
    if dataclass_fields.dataclass_of(source):
        source = as_node(vm, source)
    if (given := entries_of(source)) is None:
        doubt(vm, target)
        return
    vm.tick(len(given.entries) // 2)
    target.schema = target.schema or (source.schema if isinstance(source, DictConfig) else None)
    for key, value in as_written(given):
        own = target.contents.entries.get(key, MISSING) if is_deep else MISSING
        if isinstance(own, DictConfig) and entries_of(value):
            if target.written(key) is not own:  # it only referred to that mapping
                target.write(vm, key, own)
            if isinstance(own := target.written(key), DictConfig):
                merge_into(vm, own, value)
        elif value != REQUIRED or own is MISSING:
            target.write(vm, key, value)
    if given.absent != 0:
        doubt(vm, target)


def assign(vm: Machine, config: DictConfig, keys: list[str], value: Value) -> None:
    """`OmegaConf.update`, without resolving anything."""
    for depth, key in enumerate(keys[:-1], 1):
        if isinstance(inner := resolve(config.contents.entries.get(key)), (List, Unknown)):
            config.write(vm, key, _with_item(vm, inner, keys[depth:], value))
            return
        if not isinstance(inner, DictConfig):
            inner = new_config(vm)
            inner.parent = config
            config.contents.set_item(vm, key, inner)
        config = inner
    if isinstance(own := config.written(keys[-1]), DictConfig) and entries_of(value):
        merge_into(vm, own, value)
    else:
        config.write(vm, keys[-1], value)


def _with_item(vm: Machine, items: List | Unknown, keys: list[str], value: Value) -> Value:
    index, *rest = keys
    if isinstance(items, Unknown) or index not in map(str, range(len(items.items))):
        return items if isinstance(items, Unknown) else vm.unmodelled(items)
    if not rest:
        items.set_item(vm, int(index), value)
    elif isinstance(inner := items.items[int(index)], DictConfig):
        assign(vm, inner, rest, value)
    return items
