"""The texts that runs read: buffers over the disk, parsed once, and what each run used of them."""

from __future__ import annotations

import ast
import copy
import os
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from tapecheck.incremental.configuration_files import ConfigurationFiles
from tapecheck.incremental.fingerprints import SCRIPT, fingerprints
from tapecheck.interpreter.importing.namespaces import EVERYTHING, imported_modules
from tapecheck.interpreter.values.objects import MISSING
from tapecheck.source.configuration.documents import Document, Format
from tapecheck.source.definitions import Key
from tapecheck.source.environments import site_paths
from tapecheck.source.imports import ImportResolver, is_always_a_library
from tapecheck.source.installed_packages import Libraries
from tapecheck.source.module import Module, Site, per_module
from tapecheck.source.parsing import parse, parse_edited
from tapecheck.source.reading import Unreadable, read
from tapecheck.source.requirements import major_version
from tapecheck.source.text import SourceText

# Syntax trees take about forty times the memory of their text.
MOST_PARSED_CHARACTERS = 1_500_000
MOST_PARSED_IN_A_BATCH = 6_000_000  # the command line does not hold its memory all day
MOST_LISTED_ENTRIES = 1024
MOST_FILES_FOR_KEYS = 32  # of a script and its imports, searched for the keys that they ask for


class _Parsed:
    """Trees, the least recently used first."""

    def __init__(self) -> None:
        self.modules: dict[Path, Module] = {}
        self.characters = 0

    def take(self, path: Path) -> Module | None:
        if (module := self.modules.pop(path, None)) is not None:
            self.characters -= len(module.source.text)
        return module

    def put(self, module: Module) -> None:
        self.modules[module.path] = module
        self.characters += len(module.source.text)


class Programs:
    def __init__(self, roots: Sequence[Path], environment: Path | None, watch: bool) -> None:
        self.buffers: dict[Path, SourceText] = {}
        self.resolver = ImportResolver(roots, self.buffers.__contains__)
        self.libraries = Libraries(site_paths(environment, roots))
        self.configurations = ConfigurationFiles()
        self.watches = watch
        self._disk: dict[Path, tuple[object, SourceText]] = {}
        self._fresh: set[Path] = set()  # checked against the disk since `refresh`
        self._parsed = _Parsed()
        self._trial: dict[Path, Module] = {}
        self._lasting: dict[Hashable, dict[Question, Hashable]] = {}

    def shared_answers(self, asker: Hashable) -> dict[Question, Hashable]:
        """Where no edit can come, what one run was told holds for the next."""
        return {} if self.sees_edits else self._lasting.setdefault(asker, {})

    @property
    def sees_edits(self) -> bool:
        """If not, it is not worth recording which parts of a file a run has read."""
        return self.watches or bool(self._trial or self.buffers)

    def refresh(self) -> None:
        """Look at the disk again from here on, and let go of the least recently used trees."""
        if self.watches:
            self._fresh.clear()
            self.resolver.forget()
        most = MOST_PARSED_CHARACTERS if self.watches else MOST_PARSED_IN_A_BATCH
        while self._parsed.characters > most:
            self._parsed.take(path := next(iter(self._parsed.modules)))
            self._disk.pop(path, None)
            self._fresh.discard(path)

    def trying(self, sources: Iterable[SourceText]) -> Programs:
        """The same files, but for these texts."""
        return self.holding(*(parse_edited(each, self.module(each.path)) for each in sources))

    def holding(self, *modules: Module) -> Programs:
        """The same files, but for these trees."""
        variant = copy.copy(self)
        variant._trial = self._trial | {module.path: module for module in modules}
        return variant

    def source(self, path: Path) -> SourceText:
        if self._trial and path in self._trial:
            return self._trial[path].source
        if self.buffers and path in self.buffers:
            return self.buffers[path]
        if path not in self._fresh:
            stamp = _stamp(path)
            if stamp is None or path not in self._disk or self._disk[path][0] != stamp:
                self._disk[path] = stamp, read(path)
            self._fresh.add(path)
        return self._disk[path][1]

    def text(self, path: Path) -> str | None:
        try:
            return self.source(path).text
        except Unreadable:
            return None

    def module(self, path: Path) -> Module:
        if path in self._trial:
            return self._trial[path]
        source, module = self.source(path), self._parsed.take(path)
        if module is None or (module.source.text, module.source.cells) != (
            source.text,
            source.cells,
        ):
            module = parse(source)
        self._parsed.put(module)
        return module

    def listing(self, folder: Path, script: Path) -> tuple[str, ...] | None:
        """The names in a folder of the script's project, sorted."""
        root = self.resolver.project_of(script)
        try:
            if not folder.resolve().is_relative_to(root.resolve()):
                return None
            with os.scandir(folder) as entries:
                names = [entry.name for entry in islice(entries, MOST_LISTED_ENTRIES + 1)]
        except (OSError, ValueError, RuntimeError):
            return None
        return tuple(sorted(names)) if len(names) <= MOST_LISTED_ENTRIES else None

    def usable_module(self, path: Path) -> Module | None:
        try:
            module = self.module(path)
        except Unreadable:
            return None
        return None if module.is_refused else module


@per_module
def _all_imports(module: Module) -> list[tuple[str, int]]:
    """Those within functions too, and the members that may be modules."""
    found = []
    for node in reversed(list(Site(module, module.tree).nodes_mentioning("import "))):
        found += imported_modules(node) if isinstance(node, ast.stmt) else []
        if isinstance(node, ast.ImportFrom) and node.module:
            found += [(f"{node.module}.{alias.name}", node.level) for alias in node.names]
    return [each for each in found if not is_always_a_library(*each, module.path)]


def _counts_as_a_whole(module: Module) -> bool:
    """Fingerprints go by lines, and quoted code may be one. What unread code or another order of
    the cells may do hangs on code that no run reads."""
    return bool(module.quoted or module.unread) or not module.source.ran_top_to_bottom


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


Question = tuple[Any, ...]  # a kind, and what it asks about


class Reader:
    """The interpreter's loader for one run. It remembers every answer that the run depends on."""

    def __init__(self, programs: Programs, script: Path, search_paths: Sequence[Path]) -> None:
        self.programs = programs
        self.script = script
        self.search_paths = tuple(search_paths)
        self.answers: dict[Question, Hashable] = {}
        self._shared = programs.shared_answers((script, self.search_paths))

    def ask(self, question: Question) -> Hashable:
        if (answer := self.answers.get(question, MISSING)) is MISSING:
            if (answer := self._shared.get(question, MISSING)) is MISSING:
                answer = self._shared[question] = self._answer(question)
            self.answers[question] = answer
        return answer

    def _answer(self, question: Question) -> Hashable:
        programs = self.programs
        match question:
            case "locate", name, level, importer, also_in:
                return programs.resolver.resolve(
                    name, level, importer, self.script, (*self.search_paths, *also_in)
                )
            case "mentions", path, name:
                text = programs.text(path) if path.suffix else ""
                return text is not None and (name in text or "import *" in text)
            case "text", path:
                return hash(programs.text(path))
            case "listing", folder:
                return programs.listing(folder, self.script)
            case "configuration", path:
                source = programs.configurations.source(path, self.project)
                return source if isinstance(source, str) else hash(source.text)
            case "fitting", kind, first:
                code = filter(None, map(programs.text, self.script_and_imports()))
                return programs.configurations.fitting(kind, first, self.script, self.project, code)
            case "mentioned", word:
                return any(word in (programs.text(p) or "") for p in self.script_and_imports())
            case "major version", package:
                folders = [f for f in self.script.parents if f.is_relative_to(self.project)]
                return major_version(package, programs.libraries.site_paths, folders)
            case "parses", path:
                return programs.usable_module(path) is not None
            case "fingerprint", path, key:
                module = programs.usable_module(path)
                if module and _counts_as_a_whole(module):
                    return hash((module.source.text, module.source.cells))
                return module and fingerprints(module).value(key)
        raise ValueError(question)

    def agrees_with(self, answers: dict[Question, Hashable]) -> bool:
        return all(self.ask(question) == answer for question, answer in answers.items())

    def locate(
        self, name: str, level: int, importer: Path, also_in: tuple[Path, ...] = ()
    ) -> Path | None:
        if is_always_a_library(name, level, importer):
            return None
        found = self.ask(("locate", name, level, importer, also_in))
        return found if isinstance(found, Path) else None

    def load(self, path: Path) -> Module | None:
        self.ask(("parses" if self.programs.sees_edits else "text", path))
        return self.programs.usable_module(path)

    def listing(self, folder: Path) -> tuple[str, ...] | None:
        names = self.ask(("listing", folder))
        return names if isinstance(names, tuple) else None

    @property
    def project(self) -> Path:
        return self.programs.resolver.project_of(self.script)

    def major_version(self, package: str) -> int | None:
        version = self.ask(("major version", package))
        return version if isinstance(version, int) else None

    def is_mentioned(self, word: str) -> bool:
        return bool(self.ask(("mentioned", word)))

    def configuration_text(self, path: Path) -> SourceText | str:
        self.ask(("configuration", path))
        return self.programs.configurations.source(path, self.project)

    def configuration(self, path: Path, kind: Format) -> Document | str:
        self.ask(("configuration", path))
        return self.programs.configurations.document(path, self.project, kind)

    def fitting_configurations(self, kind: Format, first: Path | None) -> tuple[Path, ...]:
        paths = self.ask(("fitting", kind, first))
        return paths if isinstance(paths, tuple) else ()

    def script_and_imports(self) -> list[Path]:
        """The nearest first. It serves an answer, so the run does not depend on these files."""
        found, resolver = [self.script], self.programs.resolver
        for path in found:
            module = self.programs.usable_module(path) if len(found) < MOST_FILES_FOR_KEYS else None
            for name, level in _all_imports(module) if module else ():
                file = resolver.resolve(name, level, path, self.script, self.search_paths)
                if file and file.suffix == ".py" and file not in found:
                    found.append(file)
        return found[:MOST_FILES_FOR_KEYS]

    def may_define(self, path: Path, name: str) -> bool:
        return bool(self.ask(("mentions", path, name)))

    def note_read(self, module: Module, name: str) -> None:
        self.depend_on(module.path, SCRIPT if name == EVERYTHING else ("name", name))

    def depend_on(self, path: Path, key: Key) -> None:
        self.ask(("fingerprint", path, key) if self.programs.sees_edits else ("text", path))
