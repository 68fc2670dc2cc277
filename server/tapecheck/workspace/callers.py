"""The files that are run for the sake of a module that they import."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.importing.namespaces import imported_modules
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs import entry_points
from tapecheck.runs.limits import MOST_CALLERS, MOST_IMPORTERS
from tapecheck.source.module import Module


def find_callers(
    path: Path, differentiates: bool, programs: Programs, search_paths: Sequence[Path]
) -> list[Path]:
    """The nearest files that import this one, directly or not, and run a backward."""
    queue, callers, scripts = [path], list[Path](), list[Path]()
    for current in queue:
        for importer in programs.resolver.importers(current, search_paths, programs.text):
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
    modules = filter(None, map(programs.usable_module, [] if callers else scripts[:MOST_CALLERS]))
    callers += [m.path for m in modules if imported_trainers(m, programs, search_paths)]
    return callers[:MOST_CALLERS]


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
