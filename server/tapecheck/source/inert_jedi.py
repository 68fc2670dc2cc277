"""jedi, kept from running code.

Left alone, jedi imports compiled modules (and with them their packages), asks the import hooks of
editable installs, and swaps `sys.path` while other threads may import. It does all three through
the two methods that `_SourceOnlyImports` replaces.
"""

from __future__ import annotations

import ast
import sys
import warnings
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

import jedi
from jedi.file_io import FileIO
from jedi.inference.compiled.subprocess import InferenceStateSameProcess, functions

MAX_ANCESTORS = 64


class _SourceOnlyImports(InferenceStateSameProcess):  # type: ignore[misc]
    def get_module_info(
        self,
        string: str,
        full_name: str,
        sys_path: list[str] | None = None,
        path: list[str] | None = None,
        **_: object,
    ) -> tuple[object, bool | None]:
        if full_name in sys.builtin_module_names:
            return None, False
        spec = PathFinder.find_spec(string, sys_path or path or [])
        if spec and isinstance(spec.loader, SourceFileLoader):
            return FileIO(spec.origin), spec.submodule_search_locations is not None
        if spec and spec.loader is None:
            folders = list(spec.submodule_search_locations or ())
            return functions.ImplicitNSInfo(full_name, folders), True
        return None, None

    def load_module(self, dotted_name: str, **_: object) -> object:
        if dotted_name not in sys.builtin_module_names:
            return None
        state = self._inference_state_weakref()
        return functions.create_simple_object(state, __import__(dotted_name))


class _InertEnvironment(jedi.InterpreterEnvironment):  # type: ignore[misc]
    def get_inference_state_subprocess(self, inference_state: object) -> _SourceOnlyImports:
        return _SourceOnlyImports(inference_state)

    def get_sys_path(self) -> list[str]:
        return []


def class_ancestors(parts: Sequence[str], site_paths: Sequence[Path]) -> tuple[str, ...]:
    project = jedi.Project(site_paths[0], sys_path=list(map(str, site_paths)), smart_sys_path=False)

    def script(code: str | None, path: Path | None = None) -> Any:
        return jedi.Script(code, path=path, project=project, environment=_InertEnvironment())

    module, name = ".".join(parts[:-1]), parts[-1]
    pending = _classes(script(f"import {module}\n{module}.{name}"), 2, len(module) + 1)[:1]
    if not pending:  # `module` may be an alias, or a class that holds this one
        pending = _classes(script(f"import {parts[0]}\n{module}.{name}"), 2, len(module) + 1)[:1]
    found: list[str] = []
    while pending and len(found) < MAX_ANCESTORS:
        definition = pending.pop(0)
        if definition.full_name in (*found, "builtins.object", None):
            continue
        found.append(definition.full_name)
        path = definition.module_path
        if path and any(path.is_relative_to(folder) for folder in site_paths):
            defining = script(None, path)
            for line, column in _base_positions(path, definition.line):
                pending += _classes(defining, line, column)
    return tuple(found)


def _classes(script: Any, line: int, column: int) -> list[Any]:
    # `goto` stops at a decorated class, where inference would evaluate its decorators.
    definitions = script.goto(line, column, follow_imports=True)
    if not any(definition.type == "class" for definition in definitions):
        definitions = script.infer(line, column)
    return [definition for definition in definitions if definition.type == "class"]


def _base_positions(path: Path, class_line: int) -> Iterator[tuple[int, int]]:
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and node.lineno == class_line:
            for base in node.bases:
                name = base.value if isinstance(base, ast.Subscript) else base
                if isinstance(name, (ast.Name, ast.Attribute)):
                    yield name.end_lineno or name.lineno, (name.end_col_offset or 1) - 1
            return
