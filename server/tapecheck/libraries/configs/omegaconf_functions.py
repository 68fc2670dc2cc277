"""The functions of the class `OmegaConf`."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import MISSING, Call, Model, Unknown, Value, is_seen
from tapecheck.libraries.configs import reading
from tapecheck.libraries.configs.command_words import scalar_of, words_given
from tapecheck.libraries.configs.config_nodes import (
    DictConfig,
    as_node,
    assign,
    merge_into,
    new_config,
)
from tapecheck.libraries.configs.interpolation import (
    KEY_PARTS,
    REQUIRED,
    ListConfig,
    resolve_all,
    select,
)
from tapecheck.libraries.configs.mappings import doubt, plain
from tapecheck.source.configuration.documents import Format
from tapecheck.source.launches.launch import UNSEEN


def created(vm: Machine, data: Value) -> Value:
    resolve_all(vm, [node := as_node(vm, Dict() if data is None else data)])
    return node


def _create(call: Call) -> Value:
    given = call.get(0, "obj", Dict())
    is_text = isinstance(given, str)
    return created(call.vm, reading.parse(call.vm, given, Format.OMEGACONF) if is_text else given)


def _load(call: Call) -> Value:
    return created(call.vm, reading.read_file(call.vm, call.get(0, "file_"), Format.OMEGACONF))


def _merge(call: Call) -> Value:
    """What is merged over a configuration that we cannot see is still known."""
    if any(isinstance(each, List) for each in call.args):
        return created(call.vm, call.args[-1])
    if not any(isinstance(each, (Instance, Dict)) and each.truth(call.vm) for each in call.args):
        if unseen := [each for each in call.args if isinstance(each, Unknown)]:
            return unseen[0].giving("merge")
    merge_with(call.after(result := new_config(call.vm)))
    return result


def merge_with(call: Call) -> None:
    if isinstance(config := call.get(0), DictConfig):
        for source in call.args[1:]:
            merge_into(call.vm, config, source)
        config.refresh(call.vm)


def _from_words(call: Call) -> Value:
    """Words that we do not see, but that come from the command line, are taken to be none."""
    vm, line = call.vm, next(iter(call.values), None)
    config, words = new_config(vm), words_given(vm, line)
    for key, _, value in (word.partition("=") for word in words or ()):
        if UNSEEN in key or not (keys := KEY_PARTS.findall(key)):
            doubt(vm, config)
        else:
            assign(vm, config, keys, scalar_of(vm, value))
    if words is None and (isinstance(line, List) or (isinstance(line, Unknown) and line.gap)):
        doubt(vm, config)
    return config.refresh(vm)


def _update(call: Call) -> None:
    config, key = call.get(0, "cfg"), resolve(call.get(1, "key"))
    if isinstance(config, DictConfig) and isinstance(key, str) and KEY_PARTS.search(key):
        keys, value = KEY_PARTS.findall(key), call.get(2, "value", None)
        if call.get(None, "merge", True) is False:
            assign(call.vm, config, keys, None)
        assign(call.vm, config, keys, value)
        config.refresh(call.vm)
    else:
        doubt(call.vm, config)


def _select(call: Call) -> Value:
    if not isinstance(key := resolve(call.get(1, "key")), str):
        return call.vm.unknown(gaps.COMPUTED_NAME)
    found = select(call.get(0, "cfg"), key)
    return call.get(None, "default", None) if found is MISSING else found


def to_object(vm: Machine, value: Value) -> Value:
    vm.tick()
    if isinstance(value, ListConfig):
        return List((to_object(vm, item) for item in value.items), value.absent)
    if not isinstance(value, DictConfig):
        return value
    entries = {key: to_object(vm, item) for key, item in value.contents.entries.items()}
    if value.schema is None:
        return Dict(entries, value.contents.absent)
    return vm.apply(value.schema, Call(vm, [], {str(key): v for key, v in entries.items()}))


def _is_missing(call: Call) -> Value:
    config = call.get(0, "cfg")
    is_known = isinstance(config, DictConfig) and config.written(call.get(1, "key")) != REQUIRED
    return False if is_known else Unknown()  # an override that we do not see may give it


def _is_a(*kinds: type) -> Model:
    return lambda call: (
        isinstance(value, kinds) if is_seen(value := resolve(call.get(0))) else Unknown()
    )


_FUNCTIONS: dict[str, Model] = {
    "create": _create,
    "structured": _create,
    "load": _load,
    "merge": _merge,
    "unsafe_merge": _merge,
    "from_cli": _from_words,
    "from_dotlist": _from_words,
    "update": _update,
    "select": _select,
    "to_container": lambda call: plain(call.vm, call.get(0, "cfg")),
    "to_object": lambda call: to_object(call.vm, call.get(0, "cfg")),
    "is_config": _is_a(DictConfig, ListConfig),
    "is_dict": _is_a(DictConfig),
    "is_list": _is_a(ListConfig),
    "is_missing": _is_missing,
    **dict.fromkeys(("resolve", "set_struct", "set_readonly"), lambda call: None),
    **dict.fromkeys(("register_resolver", "register_new_resolver"), lambda call: None),
}
MODELS: dict[str, Model] = {
    **{
        f"{module}.OmegaConf.{name}": model
        for module in ("omegaconf", "omegaconf.omegaconf")
        for name, model in _FUNCTIONS.items()
    },
    **dict.fromkeys(("omegaconf.ListConfig", "omegaconf.listconfig.ListConfig"), _create),
}
