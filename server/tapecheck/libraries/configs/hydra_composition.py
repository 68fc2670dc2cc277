"""`@hydra.main` and `compose`: a config from its defaults list and the command line's overrides."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Model,
    Unknown,
    Value,
    wrapped_by,
)
from tapecheck.libraries.configs.command_words import scalar_of, words_given
from tapecheck.libraries.configs.config_nodes import DictConfig, assign, merge_into, new_config
from tapecheck.libraries.configs.gap_kinds import UNREAD_CONFIGURATION
from tapecheck.libraries.configs.hydra_defaults import (
    SELF,
    Choice,
    Expansion,
    Part,
    Repository,
    as_choice,
)
from tapecheck.libraries.configs.interpolation import KEY_PARTS, REQUIRED, select
from tapecheck.libraries.configs.mappings import doubt
from tapecheck.libraries.configs.state import StoredConfig
from tapecheck.libraries.stdlib import file_paths, process
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.launches.launch import UNSEEN

OVERRIDE = re.compile(r"(?P<sign>\+\+|\+|~)?(?P<key>[\w./@$-]+)(?:=(?P<value>.*))?", re.DOTALL)
FLAGS_WITH_A_WORD = {"-cn": "--config-name", "-cp": "--config-path", "-cd": "--config-dir"}


class Override(NamedTuple):
    sign: str
    key: str
    value: str


class CommandLine:
    def __init__(self, words: list[str]) -> None:
        self.flags: dict[str, str] = {}
        self.overrides: list[Override] = []
        self.is_understood = True
        pending = iter(words)
        for word in pending:
            flag, equals, value = word.partition("=")
            if (flag := FLAGS_WITH_A_WORD.get(flag, flag)) in FLAGS_WITH_A_WORD.values():
                self.flags[flag] = value if equals else next(pending, "")
            elif word.startswith("-"):
                self.flags[flag] = ""
            elif (found := OVERRIDE.fullmatch(word)) and (equals or found["sign"] == "~"):
                self.overrides.append(
                    Override(found["sign"] or "", found["key"], found["value"] or "")
                )
            else:
                self.is_understood = False
        if not {"-m", "--multirun"}.isdisjoint(self.flags):
            self.overrides = [o._replace(value=_first_of_sweep(o.value)) for o in self.overrides]


def _first_of_sweep(value: str) -> str:
    if "(" in value:  # such as `range(1,3)`
        return UNSEEN
    return value if value.startswith(("[", "{", "'", '"')) else value.partition(",")[0]


class _Composition:
    def __init__(self, vm: Machine, folder: Path, line: CommandLine, may_refuse: bool) -> None:
        self.vm = vm
        self.repository = Repository(vm, folder)
        self.line = line
        # Whether we see all that Hydra does, and so can tell that it refuses the launch.
        self.is_whole = may_refuse and line.is_understood and "--config-dir" not in line.flags

    def config(self, name: str | None, is_early_style: bool = False) -> DictConfig:
        """Before Hydra 1.0, each file was merged at the root, over the one that named it."""
        vm, config = self.vm, new_config(self.vm)
        overrides = [each for each in self.line.overrides if not re.match(r"hydra\b", each.key)]
        of_groups = [o for o in overrides if self._names_a_group(o)]
        parts = self._parts(name, of_groups)
        if is_early_style:
            parts = [Part("", part.body) for part in parts[-1:] + parts[:-1]]
        for package, body in parts:
            self.is_whole &= not isinstance(body, Unknown)
            if not package:
                merge_into(vm, config, body)
            elif isinstance(body, Unknown) and (known := select(config, package)) is not MISSING:
                doubt(vm, known)
            else:
                assign(vm, config, package.split("."), body)
        config.refresh(vm)
        for override in overrides:
            if override not in of_groups:
                self._apply(override, config)
        config.contents.entries.pop("hydra", None)
        if not self.line.is_understood:
            doubt(vm, config)
        return config.refresh(vm)

    def _names_a_group(self, override: Override) -> bool:
        group = override.key.partition("@")[0]
        return not override.value.startswith("{") and self.repository.is_a_group(group)

    def _parts(self, name: str | None, overrides: list[Override]) -> list[Part]:
        choices: dict[str, Choice] = {}
        appended: list[Value] = [SELF]
        for sign, key, value in overrides:
            option = REQUIRED if UNSEEN in value else value
            given = scalar_of(self.vm, option) if option[:1] == "[" or option == "null" else option
            if sign == "+":
                appended.append(Dict({key: given}))
            else:
                choices[key] = None if sign == "~" else as_choice(given)
            self._require_option(key.partition("@")[0], None if sign == "~" else given)
        known: dict[str, Choice] = {}
        for _ in range(2):  # an entry may refer to the choice of any other
            expansion = Expansion(self.repository, choices, known)
            last = expansion.of_list(appended, Part("", Dict()), "", 0)[1:]
            first = expansion.parts(name, None, "") if name else []
            known = expansion.made
        return first + last

    def _require_option(self, group: str, option: Value) -> None:
        if isinstance(option, str) and option != REQUIRED and "${" not in option and self.is_whole:
            if not self.repository.has(f"{group}/{option}") and not self._may_store_more():
                process.reject_launch(self.vm, f"Hydra could not find '{group}/{option}'")

    def _may_store_more(self) -> bool:
        """A module that has not run may store configs, and a plugin may bring them."""
        files = self.repository.state.files
        return files.is_mentioned("ConfigStore") or files.is_mentioned("SearchPath")

    def _apply(self, override: Override, config: DictConfig) -> None:
        *outer, last = keys = KEY_PARTS.findall(override.key) or [override.key]
        holder = select(config, ".".join(outer))
        if override.sign == "~":
            if isinstance(holder, DictConfig):
                holder.contents.delete_item(self.vm, last)
            return
        is_new = holder.written(last) is MISSING if isinstance(holder, DictConfig) else False
        if (is_new or holder is MISSING) and not override.sign and self.is_whole:
            if not self._may_store_more():
                reason = f"Hydra could not override '{override.key}', which is not in the config"
                process.reject_launch(self.vm, reason)
        assign(self.vm, config, keys, _value_of(self.vm, override.value))


def _value_of(vm: Machine, text: str) -> Value:
    """Hydra's grammar is near to YAML's, but has no `yes`, and needs no space after a colon."""
    if text.startswith("{") and "$" not in text and "'" not in text and '"' not in text:
        text = text.replace(":", ": ")
    value = scalar_of(vm, text) if text else ""
    return text if isinstance(value, bool) and text.lower() not in ("true", "false") else value


def _folder(beside: Path, path: Value) -> Path | None:
    if not isinstance(path := file_paths.path_in(path), str | None):
        return None
    return Path(os.path.normpath(beside.parent / (path or ".")))


def _main(call: Call) -> Value:
    def decorate(later: Call) -> Value:
        function = later.get(0)
        own = (each for each in (function, *wrapped_by(function)) if isinstance(each, Function))
        home = next((each.namespace.module.path for each in own), later.vm.frame.module.path)

        def run(last: Call) -> Value:
            given = last.get(0, "cfg_passthrough", None)
            return last.vm.call(function, given or _of_command_line(call, home))

        wrapper = Builtin(run)
        wrapper.functions = (function,)
        return wrapper

    return Builtin(decorate)


def _of_command_line(call: Call, home: Path) -> Value:
    vm = call.vm
    line = CommandLine(words_given(vm) or [])
    path = line.flags.get("--config-path", call.get(0, "config_path", None))
    name = line.flags.get("--config-name", call.get(1, "config_name", None))
    if is_early_style := isinstance(path, str) and path.endswith(".yaml"):
        path, name = os.path.split(str(path))
    if (folder := _folder(home, path)) is None or not isinstance(name, str | None):
        return vm.unknown(UNREAD_CONFIGURATION, "its path is not known")
    if name is None and not line.overrides:
        return vm.unknown(UNREAD_CONFIGURATION, "no launch gives its name")
    is_recent = "version_base" in call.keywords  # before 1.1, keys went to other packages
    return _Composition(vm, folder, line, may_refuse=is_recent).config(name, is_early_style)


def _initialize(call: Call) -> Value:
    path = call.get(0, "config_path", call.keywords.get("config_dir"))
    runtime(call.vm).configurations.hydra_folder = _folder(call.vm.frame.module.path, path)
    return Unknown()  # a context that changes nothing


def _compose(call: Call) -> Value:
    vm, name = call.vm, call.get(0, "config_name", None)
    folder = runtime(vm).configurations.hydra_folder
    if folder is None or not isinstance(name, str | None):
        return vm.unknown(UNREAD_CONFIGURATION, "its path is not known")
    line = CommandLine((words := words_given(vm, call.get(1, "overrides", None) or List())) or [])
    line.is_understood &= words is not None
    return _Composition(vm, folder, line, may_refuse=False).config(name)


def _store(call: Call) -> Value:
    name, group = call.get(0, "name"), call.get(2, "group", None)
    package = call.get(3, "package", None)
    if not (isinstance(name, str) and isinstance(group, str | None)):
        return call.vm.unknown(gaps.UNSEEN_CONFIGURATION)
    stored = StoredConfig(call.get(1, "node"), package if isinstance(package, str) else None)
    key = "/".join(filter(None, [group, name.removesuffix(".yaml")]))
    runtime(call.vm).configurations.stored[key] = stored
    return None


def _config_store(call: Call) -> Value:
    store = Unknown()
    store.derived["store"] = Builtin(_store)
    return store


MODELS: dict[str, Model] = {
    "hydra.main": _main,
    **{
        f"{module}.{name}": model
        for module in ("hydra", "hydra.experimental")
        for name, model in (
            ("compose", _compose),
            ("initialize", _initialize),
            ("initialize_config_dir", _initialize),
        )
    },
    "hydra.core.config_store.ConfigStore": _config_store,
    "hydra.core.config_store.ConfigStore.instance": _config_store,
    "hydra.utils.get_original_cwd": file_paths.current_folder,
    "hydra.utils.to_absolute_path": file_paths.MODELS["os.path.abspath"],
}
