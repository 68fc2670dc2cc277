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


def new_dict(vm: Machine) -> Dict:
    """An empty dict. One that is made while a module is imported may be a registry."""
    result = Dict()
    if vm.import_depth and vm.frame.origin is USER:
        result.on_missing = partial(_run_registrations, vm)
    return result


def _run_registrations(vm: Machine, key: str) -> None:
    if vm.import_depth or key in vm.importer.sought_keys:
        return
    vm.importer.sought_keys.add(key)
    for namespace in dict.fromkeys([*_imported(vm), *vm.importer.loaded]):
        vm.importer.loader.note_read(namespace.module, EVERYTHING)
        for node in namespace.module.tree.body if namespace.is_lazy else ():
            if isinstance(node, (ast.ClassDef, ast.FunctionDef)) and _may_register(
                namespace, node, key
            ):
                namespace.find(vm, node.name)


def _may_register(namespace: Namespace, node: ast.ClassDef | ast.FunctionDef, key: str) -> bool:
    labels = [node.name, *(namespace.module.text_of(d) for d in node.decorator_list)]
    has_hook = bool(node.decorator_list or (isinstance(node, ast.ClassDef) and node.bases))
    return has_hook and any(key.lower() in label.lower() for label in labels)


def _imported(vm: Machine) -> list[Namespace]:
    """The entry's module, what it imports, and what the packages among those import."""
    importer = vm.importer
    queue = [importer.first]
    for namespace in queue:
        if namespace is importer.first or namespace.module.path.stem == "__init__":
            paths = list(dict.fromkeys(_paths(vm, namespace)))
            if len(queue) + len(paths) <= limits.REGISTERING_MODULES:
                found = (importer.namespace(vm, path) for path in paths)
                queue += [n for n in found if isinstance(n, Namespace) and n not in queue]
            else:
                vm.gap(gaps.DETAIL_LIMIT, f"{limits.REGISTERING_MODULES} modules for a registry")
    return queue


def _paths(vm: Machine, namespace: Namespace) -> Iterator[Path]:
    for node in namespace.module.tree.body:
        found = (vm.importer.locate(*each, namespace) for each in imported_modules(node))
        yield from filter(None, found)
