"""Hydra's defaults lists: which configs are merged, in what order, and under which keys."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.configs import reading, settings
from tapecheck.libraries.configs.config_nodes import as_node, as_written
from tapecheck.libraries.configs.gap_kinds import UNKNOWN_SETTING
from tapecheck.libraries.configs.interpolation import REQUIRED
from tapecheck.libraries.configs.mappings import entries_of
from tapecheck.libraries.stdlib import process
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.configuration.documents import MOST_LEVELS, Format
from tapecheck.source.configuration.fitting import MOST_TRIED_CONFIGURATIONS
from tapecheck.source.configuration.parsing import NOT_FOUND

MOST_COMPOSED_CONFIGS = 128
SELF, GLOBAL = "_self_", "_global_"
HEADER = re.compile(r"(?:\s*+#\s*+@(?!package)[^\n]*+)*+\s*+#\s*+@package[ \t]+(\S+)")
TARGET = re.compile(r"_target_:[ \t]*[\"']?([\w.]+)")
REFERENCE = re.compile(r"\$\{([^{}]*)\}")
Choice = str | list[str] | None


class Config(NamedTuple):
    body: Value  # without its defaults list
    defaults: list[Value]
    package: str | None  # that its header gives


class Part(NamedTuple):
    package: str  # dotted, and empty for the root
    body: Value


class Repository:
    """The configs in a folder, and those that the program has stored."""

    def __init__(self, vm: Machine, folder: Path) -> None:
        self.vm = vm
        self.folder = folder
        self.state = runtime(vm).configurations
        self._loaded: dict[str, Config] = {}

    def file_of(self, name: str) -> Path:
        has_suffix = name.endswith((".yaml", ".yml"))
        return Path(os.path.normpath(self.folder / (name if has_suffix else f"{name}.yaml")))

    def has(self, name: str) -> bool:
        is_stored = name.removesuffix(".yaml") in self.state.stored
        return is_stored or self.state.files.configuration_text(self.file_of(name)) != NOT_FOUND

    def options(self, group: str) -> list[str]:
        names = self.state.files.listing(Path(os.path.normpath(self.folder / group))) or ()
        stored = (posixpath.split(name) for name in self.state.stored)
        return [name.removesuffix(".yaml") for name in names if name.endswith(".yaml")] + [
            name for parent, name in stored if parent == group
        ]

    def is_a_group(self, name: str) -> bool:
        listing = self.state.files.listing(Path(os.path.normpath(self.folder / name)))
        return listing is not None or bool(self.options(name))

    def models_in(self, name: str) -> frozenset[str]:
        """Its targets that are the project's own, in files that have a model or a training."""
        source = self.state.files.configuration_text(self.file_of(name))
        importer, found = self.vm.importer, set()
        for target in () if isinstance(source, str) else TARGET.findall(source.text):
            self.vm.tick()
            if file := importer.locate(target.rpartition(".")[0], 0, importer.first):
                words = ("def forward", "backward(", "training_step")
                if file.stem == "__init__" or any(
                    importer.loader.may_define(file, w) for w in words
                ):
                    found.add(target)
        return frozenset(found)

    def load(self, name: str) -> Config:
        if name not in self._loaded:
            body, package = self._read(name)
            mapping = entries_of(body)
            entries = dict(as_written(mapping)) if mapping else {}
            defaults = entries.pop("defaults", None)
            listed = defaults.items if isinstance(defaults, List) else []
            self._loaded[name] = Config(Dict(entries) if mapping else body, listed, package)
        return self._loaded[name]

    def _read(self, name: str) -> tuple[Value, str | None]:
        stored = self.state.stored.get(name.removesuffix(".yaml"))
        if stored and self.state.files.configuration_text(self.file_of(name)) == NOT_FOUND:
            return as_node(self.vm, stored.node), stored.package
        document = reading.read_document(self.vm, self.file_of(name), Format.OMEGACONF)
        if isinstance(document, Unknown):
            return document, None
        header, body = HEADER.match(document.source.text), settings.value_of(self.vm, document)
        return Dict() if body is None else body, header and header[1]


class Expansion:
    """As in Hydra, a list is walked from its end, so that an override precedes what it replaces."""

    def __init__(
        self, repository: Repository, choices: dict[str, Choice], known: dict[str, Choice]
    ):
        """`choices` are the command line's. `known` are those of an earlier expansion."""
        self.repository = repository
        self.vm = repository.vm
        self.choices = dict(choices)
        self._given = frozenset(choices)
        self.known = known
        self.made: dict[str, Choice] = {}
        self.count = 0

    def parts(self, name: str, package: str | None, default: str, depth: int = 0) -> list[Part]:
        """`package` is one that the list gives. `default` follows from the path."""
        self.count += 1
        if self.count > MOST_COMPOSED_CONFIGS or depth > MOST_LEVELS:
            limit = f"{MOST_COMPOSED_CONFIGS} configs, {MOST_LEVELS} deep, in a defaults list"
            return [Part(default, self.vm.unknown(gaps.DETAIL_LIMIT, limit))]
        config = self.repository.load(name)
        group = posixpath.dirname(name) if depth else ""
        if package is None:
            package = default if config.package is None else _placed(config.package, "", name)
        own = Part(package, config.body)
        return self.of_list(config.defaults, own, group, depth)

    def of_list(self, defaults: list[Value], own: Part, group: str, depth: int) -> list[Part]:
        entries = list(_entries(defaults))
        if not any(entry.path == SELF for entry in entries):
            entries.append(Entry(SELF))
        for entry in entries:
            if "override" in entry.keywords:
                self.choices.setdefault(_key(entry, group, own.package), entry.choice)
        found: list[Part] = []
        for entry in reversed(entries):
            if entry.path == SELF:
                found.insert(0, own)
            elif "override" not in entry.keywords:
                found[:0] = self._of_entry(entry, group, own.package, depth + 1)
        return found

    def _of_entry(self, entry: Entry, group: str, outer: str, depth: int) -> Iterator[Part]:
        path = _absolute(entry.path, group)
        if path.partition("/")[0] == "hydra":
            return
        relative = entry.path.lstrip("/")
        default = _joined(
            outer, _dotted(relative if entry.is_group else posixpath.dirname(relative))
        )
        choice = self._choice(entry, path, _key(entry, group, outer)) if entry.is_group else ""
        for option in [] if choice is None else [choice] if isinstance(choice, str) else choice:
            name = self._filled_in(posixpath.join(path, option) if entry.is_group else path)
            package = None if entry.package is None else _placed(entry.package, outer, name)
            if option == REQUIRED or "${" in name:
                yield Part(package or default, self.vm.unknown(UNKNOWN_SETTING, path))
            elif "optional" not in entry.keywords or self.repository.has(name):
                yield from self.parts(name, package, default, depth)

    def _filled_in(self, name: str) -> str:
        return REFERENCE.sub(lambda found: str(self.known.get(found[1], found[0])), name)

    def _choice(self, entry: Entry, group: str, key: str) -> Choice:
        choice = self.choices.get(key, entry.choice)
        is_plain = isinstance(choice, str) and "${" not in choice
        if is_plain and "optional" not in entry.keywords and self._may_change(key):
            choice = self._or_another(str(choice), group, key)
        self.made[key] = choice
        return choice

    def _may_change(self, key: str) -> bool:
        return key not in self._given and not process.is_exact(self.vm)

    def _or_another(self, option: str, group: str, key: str) -> str:
        """Each option that brings another of the project's models is worth a run."""
        repository = self.repository
        is_open = option == REQUIRED or not repository.has(f"{group}/{option}")
        options = [] if is_open else [option]
        seen = {repository.models_in(f"{group}/{each}") for each in options}
        seen.add(frozenset())
        for other in repository.options(group):
            if len(options) == MOST_TRIED_CONFIGURATIONS:
                break
            if (models := repository.models_in(f"{group}/{other}")) not in seen or not options:
                seen.add(models)
                options.append(other)
        if not options:
            return option
        chosen = self.vm.chooser.choose(key, options, self.vm.site)
        if is_open:
            repository.state.guessed[key] = chosen
        return chosen


class Entry(NamedTuple):
    path: str  # of a group or of a config
    package: str | None = None
    is_group: bool = False
    choice: Choice = None
    keywords: tuple[str, ...] = ()


def _entries(defaults: list[Value]) -> Iterator[Entry]:
    for item in defaults:
        mapping = entries_of(item)
        pairs = dict(as_written(mapping)) if mapping else {item: None}
        is_optional = resolve(pairs.pop("optional", False)) is True
        for text, option in list(pairs.items())[:1]:
            if isinstance(text, str) and text.strip():
                *keywords, last = text.split()
                path, at, package = last.partition("@")
                words = (*keywords, *["optional"] * is_optional)
                yield Entry(path, package if at else None, bool(mapping), as_choice(option), words)


def as_choice(option: Value) -> Choice:
    if isinstance(option := resolve(option), List):
        return [str(each) for each in option.items]
    return None if option is None else REQUIRED if isinstance(option, Unknown) else str(option)


def _absolute(path: str, group: str) -> str:
    return path[1:] if path.startswith("/") else posixpath.join(group, path)


def _dotted(path: str) -> str:
    return path.replace("/", ".")


def _joined(*packages: str) -> str:
    return ".".join(filter(None, packages))


def _placed(package: str, outer: str, name: str) -> str:
    """A package as it is written, within the package of the config that names it."""
    group, stem = posixpath.split(name.removesuffix(".yaml"))
    package = package.replace("_group_", _dotted(group)).replace("_name_", stem)
    whole = _joined(outer, "" if package == "_here_" else package)
    return whole.rpartition(GLOBAL)[2].lstrip(".")


def _key(entry: Entry, group: str, outer: str) -> str:
    """By which an override names this entry."""
    path = _absolute(entry.path, group)
    written = _dotted(entry.path.lstrip("/")) if entry.package is None else entry.package
    package = _placed(written, outer, f"{path}/")
    return path if package == _dotted(path) else f"{path}@{package or GLOBAL}"
