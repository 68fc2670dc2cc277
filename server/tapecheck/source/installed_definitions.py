"""Where an installed package defines a name, found by reading as little of it as possible."""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tapecheck.source.module import DEFINITIONS, Module
from tapecheck.source.reading import Unreadable, read
from tapecheck.source.text import SourceText

MOST_FILES_FOR_A_NAME = 200
MOST_INSTALLED_CHARACTERS = 4_000_000


class Place(NamedTuple):
    module: str
    name: str = ""  # empty for the module itself
    rest: tuple[str, ...] = ()  # attributes of what it names


class _Exports(NamedTuple):
    """What a module's top level binds. A package that imports lazily tells type checkers."""

    own: set[str]
    imported: dict[str, str]  # each with its full name
    stars: list[str]


class InstalledCode:
    """Installed files are taken not to change while tapecheck runs."""

    def __init__(self, site_paths: Sequence[Path]) -> None:
        self._site_paths = [os.fspath(folder) for folder in site_paths]
        self._files: dict[str, str | None] = {}
        self._places: dict[str, Place | None] = {}
        self._exports: dict[str, _Exports] = {}
        self._modules: dict[str, Module | None] = {}
        self._characters = 0
        self._files_left = 0

    def file(self, module: str) -> str | None:
        if module not in self._files:
            parts = module.split(".")
            places = (os.path.join(folder, *parts) for folder in self._site_paths)
            files = (f for place in places for f in (f"{place}/__init__.py", f"{place}.py"))
            is_name = all(map(str.isidentifier, parts))
            self._files[module] = next(filter(os.path.isfile, files), None) if is_name else None
        return self._files[module]

    def is_package(self, module: str) -> bool:
        return (self.file(module) or "").endswith("/__init__.py")

    def text(self, module: str) -> str:
        """Empty if it cannot be read."""
        if (parsed := self._modules.get(module)) is not None:
            return parsed.source.text
        try:
            return read(Path(file)).text if (file := self.file(module)) else ""
        except Unreadable:
            return ""

    def parsed(self, module: str) -> Module | None:
        """Like a stub's, its path is no file's, so that nothing can point into it."""
        if module not in self._modules:
            if self._characters > MOST_INSTALLED_CHARACTERS:
                self._modules, self._characters = {}, 0
            text = self.text(module)
            self._characters += len(text)
            try:
                with warnings.catch_warnings(action="ignore"):
                    found = Module(SourceText(Path(f"<{module}>"), text), ast.parse(text))
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                found = None
            self._modules[module] = found
        return self._modules[module]

    def absolute(self, importer: str, name: str, level: int) -> str:
        parts = importer.split(".")
        base = parts[: len(parts) - level + self.is_package(importer)] if level else []
        return ".".join(filter(None, [*base, name]))

    def place_of(self, full_name: str) -> Place | None:
        if full_name not in self._places:
            self._files_left = MOST_FILES_FOR_A_NAME
            self._places[full_name] = self._find(full_name)
        return self._places[full_name]

    def _find(self, full_name: str) -> Place | None:
        parts = full_name.split(".")
        ends = range(max(len(parts) - 1, 1), 0, -1)
        end = next((end for end in ends if self.file(".".join(parts[:end]))), 0)
        place = Place(".".join(parts[:end])) if end else None
        for name in parts[end:]:
            if place is None or place.name:
                place = place and place._replace(rest=(*place.rest, name))
            else:
                inner = f"{place.module}.{name}"
                place = self._member(place.module, name) or (
                    Place(inner) if self.file(inner) else None
                )
        return place

    def _member(self, module: str, name: str) -> Place | None:
        if self._files_left <= 0 or not self.file(module):
            return None
        self._files_left -= 1
        if module not in self._exports:
            text = self.text(module)
            if name not in text and "import *" not in text:
                return None
            if re.search(rf"(?m)^(class|def) {re.escape(name)}\b", text):
                return Place(module, name)
        exports = self._exports_of(module)
        if name in exports.own:
            return Place(module, name)
        if (source := exports.imported.get(name)) is not None:
            if source == f"{module}.{name}" and self.file(source):
                return Place(source)
            if source.partition(".")[0] != module.partition(".")[0]:
                is_module = "." not in source or self.file(source)
                return Place(source) if is_module else Place(*source.rpartition(".")[::2])
            home, _, member = source.rpartition(".")
            return self._member(home, member) or (Place(source) if self.file(source) else None)
        stars = sorted(exports.stars, key=lambda star: -_likeness(star, name))
        return next(filter(None, (self._member(star, name) for star in stars)), None)

    def _exports_of(self, module: str) -> _Exports:
        if module not in self._exports:
            found = self._exports[module] = _Exports(set(), {}, [])
            parsed = self.parsed(module)
            for node in top_level(parsed.tree.body if parsed else []):
                if isinstance(node, ast.ImportFrom):
                    source = self.absolute(module, node.module or "", node.level)
                    for alias in node.names:
                        if alias.name == "*":
                            found.stars.append(source)
                        else:
                            found.imported[alias.asname or alias.name] = f"{source}.{alias.name}"
                elif isinstance(node, ast.Import):
                    found.imported.update((a.asname or a.name, a.name) for a in node.names)
                elif isinstance(node, DEFINITIONS):
                    found.own.add(node.name)
                elif isinstance(node, (ast.Assign, ast.AnnAssign)):
                    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                    found.own.update(each.id for each in targets if isinstance(each, ast.Name))
        return self._exports[module]


def top_level(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Without the handlers, which stand in for what is not installed."""
    for node in body:
        if isinstance(node, (ast.If, ast.Try)):
            yield from top_level([*node.body, *node.orelse])
        else:
            yield node


def _likeness(module: str, name: str) -> int:
    """`BertModel` is likely to come from `bert`, or from `modeling_bert`."""
    words = module.rpartition(".")[2].split("_")
    plain = name.lower().replace("_", "")
    return len(whole) if (whole := "".join(words)) in plain else int(words[0][:5] == "model")
