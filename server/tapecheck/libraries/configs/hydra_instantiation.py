"""`hydra.utils.instantiate`: calls what a config's `_target_` names."""

from __future__ import annotations

from tapecheck.interpreter.importing.namespaces import Import
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import UNSEEN_ARGUMENTS, Call, Model, Unknown, Value
from tapecheck.libraries.configs import dataclass_fields
from tapecheck.libraries.configs.config_nodes import DictConfig, new_config
from tapecheck.libraries.configs.interpolation import ListConfig
from tapecheck.libraries.configs.mappings import entries_of, merge, plain
from tapecheck.libraries.configs.omegaconf_functions import created

SPECIAL_KEYS = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")


def named(vm: Machine, name: Value) -> Value:
    """What a dotted name stands for."""
    if not isinstance(name := resolve(name), str):
        return name if not isinstance(name, Unknown) else vm.unknown(gaps.COMPUTED_NAME)
    if not all(map(str.isidentifier, parts := name.split("."))):
        return vm.unknown(gaps.COMPUTED_NAME)
    script = vm.importer.first
    modules = (".".join(parts[:end]) for end in range(len(parts) - 1, 0, -1))
    module = next((each for each in modules if vm.importer.locate(each, 0, script)), parts[0])
    value = script if module == "__main__" else Import(script, module, 0).force(vm)
    for part in parts[module.count(".") + 1 :]:
        value = vm.attribute(value, part)
    return value


def _instantiate(call: Call) -> Value:
    vm, keywords = call.vm, dict(call.keywords)
    config = call.args[0] if call.args else keywords.pop("config", None)
    if dataclass_fields.dataclass_of(config) or type(config) is Dict:
        config = created(vm, config)
    if isinstance(config := resolve(config), Unknown):
        cause = config.gap or vm.gap(gaps.COMPUTED_NAME)
        return vm.host.call_unknown(Unknown(gap=cause), Call(vm, call.args[1:], keywords))
    if (mapping := entries_of(config)) is None:
        return _built(vm, config, converts=False)
    entries = dict(mapping.entries)
    for name, value in keywords.items():
        if type(value) is Dict and isinstance(entries.get(name), DictConfig):
            merge(vm, merged := plain(vm, entries[name]), value)
            value = created(vm, merged)
        entries[name] = value
    is_whole = mapping.absent == 0 and entries.pop(UNSEEN_ARGUMENTS, False) is False
    return _of_mapping(vm, Dict(entries, 0 if is_whole else None), call.args[1:], converts=False)


def _built(vm: Machine, value: Value, converts: bool) -> Value:
    """`converts`: containers become plain ones."""
    vm.tick()
    if isinstance(value, ListConfig):
        items = [_built(vm, item, converts) for item in value.items]
        return (List if converts else ListConfig)(items, value.absent)
    if isinstance(value, DictConfig) or (type(value) is Dict and "_target_" in value.entries):
        return _of_mapping(vm, entries_of(value) or Dict(), [], converts)
    return value


def _of_mapping(vm: Machine, mapping: Dict, args: list[Value], converts: bool) -> Value:
    special = {key: resolve(mapping.entries[key]) for key in SPECIAL_KEYS if key in mapping.entries}
    converts = special["_convert_"] != "none" if "_convert_" in special else converts

    def argument(value: Value) -> Value:
        if special.get("_recursive_") is not False:
            return _built(vm, value, converts)
        return plain(vm, value) if converts else value

    entries = {k: argument(v) for k, v in mapping.entries.items() if k not in SPECIAL_KEYS}
    if "_target_" not in special and mapping.absent == 0:
        config = new_config(vm)
        config.contents.entries |= entries
        return Dict(entries) if converts else config
    target = named(vm, special.get("_target_", Unknown()))
    args = args or [argument(item) for item in collect(vm, special.get("_args_", ())).items]
    keywords = {str(key): value for key, value in entries.items()}
    if mapping.absent != 0:
        keywords[UNSEEN_ARGUMENTS] = Unknown()
    if isinstance(special.get("_partial_"), Unknown):
        return vm.host.call_unknown(vm.unknown(gaps.COMPUTED_NAME), Call(vm, args, keywords))
    if special.get("_partial_"):
        return vm.apply(vm.library("functools.partial"), Call(vm, [target, *args], keywords))
    return vm.apply(target, Call(vm, args, keywords))


MODELS: dict[str, Model] = {
    **dict.fromkeys(("hydra.utils.instantiate", "hydra.utils.call"), _instantiate),
    **{
        f"hydra.utils.get_{kind}": lambda call: named(call.vm, call.get(0, "path"))
        for kind in ("class", "method", "static_method", "object")
    },
}
