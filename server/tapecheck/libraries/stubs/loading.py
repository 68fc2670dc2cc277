"""Finds the models in `rules/libraries/`, which are Python that the interpreter runs."""

from __future__ import annotations

import ast
from functools import cache, lru_cache
from pathlib import Path

from tapecheck.interpreter.importing.outlines import outline
from tapecheck.libraries.registry import LIBRARIES, REMEMBERED_NAMES, library_of
from tapecheck.source.module import Module
from tapecheck.source.rules_folder import RULES_FOLDER
from tapecheck.source.text import SourceText


@cache
def stub(name: str) -> Module | None:
    file = RULES_FOLDER / "libraries" / f"{name}.py"
    if not file.is_file():
        return None
    text = file.read_text(encoding="utf-8")
    return Module(SourceText(Path(f"<{name}>"), text), ast.parse(text))


@lru_cache(REMEMBERED_NAMES)
def home_of(full_name: str) -> tuple[str, Module] | None:
    """The package and the model that define this name.

    It goes by the package and the last part, so that every path to a class finds it:
    `torch.distributions.Normal` as well as `torch.distributions.normal.Normal`.
    """
    parent, _, name = full_name.rpartition(".")
    library = library_of(parent)[1]
    if not library.stub:  # the registry may name this one member of its package
        library = LIBRARIES.get(full_name, library)
    for file in () if name.startswith("_") else library.stub.split():
        module = stub(file)
        defined = outline(module).concerning.get(name) if module else None
        if module and defined and not isinstance(defined[0], (ast.Import, ast.ImportFrom)):
            return package_of_stub(library.stub), module
    return None


@cache
def package_of_stub(name: str) -> str:
    """What its classes are named after."""
    packages = [package for package, each in LIBRARIES.items() if each.stub == name]
    return min((package for package in packages if package.islower()), key=len)
