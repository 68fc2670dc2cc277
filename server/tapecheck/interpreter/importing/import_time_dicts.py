"""Dicts that importing fills, through decorators or `__init_subclass__`.

Imports are lazy, so a definition that nothing names has not run. When a key is missing from such a
dict, the definitions that mention it are run then.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tapecheck.interpreter import limits
from tapecheck.interpreter.importing.namespaces import EVERYTHING, Namespace, imported_modules
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.origins import USER
from tapecheck.source.module import Module, Site, decorators_of, per_module
from tapecheck.source.summaries import summary_of

SCANS = ("listdir", "scandir", "glob", "iterdir", "iter_modules", "walk")
IMPORTERS = ("import_module", "__import__", "load_module")


def new_dict(vm: Machine) -> Dict:
    """An empty dict. One that is made while a module is imported may be a registry."""
    result = Dict()
    if vm.import_depth and vm.frame.origin is USER:
        result.on_missing = partial(run_registrations, vm)
    return result


def run_registrations(vm: Machine, key: str) -> None:
    """An empty key stands for every key."""
    importer = vm.importer
    if vm.import_depth or key in importer.sought_keys:
        return
    importer.sought_keys.add(key)
    for place, path in enumerate(_imported(vm)):
        is_near = place < limits.REGISTERING_MODULES
        if is_near or importer.is_loaded(path) or (key and importer.loader.may_define(path, key)):
            if isinstance(namespace := importer.namespace(vm, path), Namespace):
                _register_from(vm, namespace, key)


def _register_from(vm: Machine, namespace: Namespace, key: str) -> None:
    vm.importer.loader.note_read(namespace.module, EVERYTHING)
    for node, label in _registrations(namespace.module) if namespace.is_lazy else ():
        if key.lower() in label:
            namespace.run(vm, node)


@per_module
def _registrations(module: Module) -> list[tuple[ast.stmt, str]]:
    """The statements that may register something, each with the text that may hold its key."""
    found: list[tuple[ast.stmt, str]] = []
    classes = {node.name for node in module.tree.body if isinstance(node, ast.ClassDef)}
    for node in module.tree.body:
        parts: list[ast.AST] = [*decorators_of(node)]
        match node:
            case ast.ClassDef(name, bases, body=body) if bases or node.keywords or parts:
                parts += [*node.keywords, *filter(_names_itself, body)]
            case ast.FunctionDef(name) if parts:
                pass
            case ast.Expr(ast.Call()) | ast.Assign([ast.Subscript()]) if _passes_on(
                Site(module, node), classes
            ):
                name, parts = "", [node]
            case _:
                continue
        found.append((node, " ".join([name, *map(module.text_of, parts)]).lower()))
    return found


def _names_itself(statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign(value=ast.Constant(str())) | ast.AnnAssign(value=ast.Constant(str())):
            return True
    return False


def _passes_on(statement: Site, classes: set[str]) -> bool:
    """One of them is used as a value, as in `register("net", Net)`."""
    summary = summary_of(statement)
    return not classes.isdisjoint(summary.names - summary.called_names)


def _imported(vm: Machine) -> list[Path]:
    """What the loaded modules import, and what the packages among those import. Nearest first."""
    importer = vm.importer
    queue = list(dict.fromkeys(each.module.path for each in (importer.first, *importer.loaded)))
    known, roots = set(queue), len(queue)
    for place, path in enumerate(queue):
        if place < roots or path.stem == "__init__":
            if isinstance(namespace := importer.namespace(vm, path), Namespace):
                fresh = [each for each in _imports_of(vm, namespace) if each not in known]
                if len(queue) + len(fresh) > limits.SEARCHED_MODULES:
                    vm.gap(gaps.DETAIL_LIMIT, f"{limits.SEARCHED_MODULES} modules for a registry")
                    continue
                queue += fresh
                known.update(fresh)
    vm.tick(len(queue) // 8)
    return queue


def _imports_of(vm: Machine, namespace: Namespace) -> list[Path]:
    known = vm.importer.imports
    if namespace not in known:
        known[namespace] = [p for p in dict.fromkeys(_paths(vm, namespace)) if p.suffix]
    return known[namespace]


def _paths(vm: Machine, namespace: Namespace) -> Iterator[Path]:
    importer, module = vm.importer, namespace.module
    importer.loader.note_read(module, EVERYTHING)
    for node in module.tree.body:
        for name, level in imported_modules(node):
            parts = name.split(".")
            names = [".".join(parts[:end]) for end in range(1, len(parts) + 1)]
            yield from filter(None, (importer.locate(each, level, namespace) for each in names))
            if isinstance(node, ast.ImportFrom) and node.module:
                members = (f"{name}.{alias.name}" for alias in node.names)
                yield from filter(None, (importer.locate(m, level, namespace) for m in members))
    if module.path.stem == "__init__" and _imports_its_folder(module):
        yield from importer.modules_in(module.path.parent).values()


def _imports_its_folder(module: Module) -> bool:
    text = module.source.text
    return any(word in text for word in SCANS) and any(word in text for word in IMPORTERS)
