"""The files that are run for the sake of a module that they import."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.importing.namespaces import imported_modules
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs import entry_points
from tapecheck.runs.limits import MOST_CALLERS, MOST_IMPORTERS
from tapecheck.source.import_index import scan
from tapecheck.source.module import Module


def find_callers(
    path: Path, differentiates: bool, programs: Programs, search_paths: Sequence[Path]
) -> list[Path]:
    """The nearest files that import this one, directly or not, and run a backward."""
    queue, callers, scripts = [path], list[Path](), list[Path]()
    for current in queue:
        importers = programs.resolver.importers(current, search_paths, programs.text)
        if current != path and _loading_package(current, programs) == [current]:
            # What a package loads imports it only on the way to a neighbour.
            importers = [each for each in importers if each.parent != current.parent]
        for importer in importers or _loading_package(current, programs):
            if importer not in queue and len(queue) < MOST_IMPORTERS:
                queue.append(importer)
                if (module := programs.usable_module(importer)) is None:
                    continue
                if (
                    syntax_clues.starts_training(module)
                    or (current in callers and entry_points.is_script(module))
                    or (current == path and differentiates)
                ):
                    callers.append(importer)
                elif entry_points.is_script(module):
                    scripts.append(importer)
        if len(callers) >= MOST_CALLERS:
            break
    # A script may also hand this file's model to a training loop in a third file.
    if not any(map(entry_points.is_script, filter(None, map(programs.usable_module, callers)))):
        callers += [
            s for s in scripts[:MOST_CALLERS] if _imports_training(s, programs, search_paths)
        ]
    return callers[:MOST_CALLERS]


def _loading_package(path: Path, programs: Programs) -> list[Path]:
    """A module that nothing imports may be loaded by its name, in its package's `__init__`."""
    package = path.with_name("__init__.py")
    text = programs.text(package) or ""
    return [package] if "import_module" in text or "__import__" in text else []


def _imports_training(script: Path, programs: Programs, search_paths: Sequence[Path]) -> bool:
    """Whether a backward may be among the files that it imports, directly or not."""
    reader, queue = Reader(programs, script, search_paths), [script]
    for path in queue:
        text = programs.text(path) or ""
        if path != script and (".backward(" in text or _loading_package(path, programs) == [path]):
            return True
        for name, level in scan(text) if len(queue) < MOST_IMPORTERS else ():
            if (found := reader.locate(name, level, path)) and found.suffix and found not in queue:
                queue.append(found)
    return False


def imported_trainers(module: Module, programs: Programs, search_paths: Sequence[Path]) -> set[str]:
    """Functions in directly imported files that run a backward, such as a base's helper."""
    reader, names = Reader(programs, module.path, search_paths), set()
    for node in module.tree.body:
        for name, level in imported_modules(node):
            path = reader.locate(name, level, module.path)
            if path and path.suffix and ".backward(" in (programs.text(path) or ""):
                if (imported := programs.usable_module(path)) is not None:
                    names |= entry_points.differentiating_functions(imported)
    return names
