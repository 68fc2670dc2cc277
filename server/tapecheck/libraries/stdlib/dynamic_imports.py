"""Modules that a program imports through a string, and the folders that it scans for them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from tapecheck.interpreter.importing.namespaces import EVERYTHING, Import, Namespace, Package
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.objects import Call, Model, Object, Raised, Unknown, Value
from tapecheck.interpreter.values.partial_strings import pattern_of
from tapecheck.libraries.stdlib import name_guessing
from tapecheck.libraries.stdlib.name_guessing import Candidate
from tapecheck.libraries.stdlib.record_classes import named_tuple

MODULE_NAME = re.compile(r"[\w-]+(\.[\w-]+)*")
IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError", "Exception", "BaseException"})


def _import_module(call: Call) -> Value:
    vm, name, package = call.vm, resolve(call.get(0, "name")), call.get(1, "package", None)
    if isinstance(name, Unknown):
        name = name_guessing.guess(vm, name, _modules_like(vm, name, package))
    if isinstance(name, str) and (absolute := _absolute_name(name, package)):
        return _import(vm, absolute)
    return vm.unknown(gaps.COMPUTED_NAME)


def _absolute_name(name: str, package: Value) -> str:
    """Empty if it is no module's name."""
    if level := len(name) - len(name.lstrip(".")):
        parents = package.split(".") if isinstance(package, str) else []
        if len(parents) < level:
            return ""
        name = ".".join(filter(None, [*parents[: len(parents) - level + 1], name[level:]]))
    return str(name) if MODULE_NAME.fullmatch(name) else ""


def _import(vm: Machine, name: str) -> Value:
    importer, here = vm.importer, vm.frame.namespace
    if importer.locate(name, 0, here) or not importer.locate(name.partition(".")[0], 0, here):
        return Import(here, name, 0).force(vm)
    if any(names & IMPORT_ERRORS for names in vm.catching):
        raise Raised(Unknown("builtins.ImportError"), vm.site)
    return vm.unknown(gaps.UNREAD_IMPORT, name)


def _modules_like(vm: Machine, name: Unknown, package: Value) -> Iterator[Candidate]:
    """Those that define a model or a trainer, in the package that the name's known part gives."""
    if (pattern := pattern_of(name)) is None or "." not in pattern.prefix:
        return
    stem = pattern.prefix[: pattern.prefix.rindex(".") + 1]
    parent = _absolute_name(stem if not stem.strip(".") else stem[:-1], package)
    if not parent or (home := vm.importer.locate(parent, 0, vm.frame.namespace)) is None:
        return
    folder = home.parent if home.name == "__init__.py" else home
    for member, path in vm.importer.modules_in(folder).items():
        if pattern.filling(stem + member) and vm.importer.loader.may_define(path, "class "):
            if isinstance(found := vm.importer.namespace(vm, path), Namespace):
                vm.importer.loader.note_read(found.module, EVERYTHING)
                definitions = list(name_guessing.definitions_that_train(found.module))
                yield from (Candidate(stem + member, last) for last in definitions[-1:])


def _builtin_import(call: Call) -> Value:
    vm, name = call.vm, resolve(call.get(0, "name"))
    if call.get(4, "level", 0) != 0:
        return vm.unknown(gaps.COMPUTED_NAME)
    module = _import_module(Call(vm, [name], {}))
    if vm.truth(call.get(3, "fromlist", ())):
        return module
    name = resolve(name)
    return _import(vm, name.partition(".")[0]) if isinstance(name, str) else module


class LoadedModules(Object):
    """`sys.modules`."""

    def item(self, vm: Machine, key: Value) -> Value:
        if not isinstance(key, str):
            return vm.unknown(gaps.COMPUTED_NAME)
        loaded = (each for each in (vm.frame.namespace, *vm.importer.loaded) if each.name == key)
        return next(loaded, None) or _import_module(Call(vm, [key], {}))


def _code_folder(vm: Machine, folder: Value) -> tuple[str, ...] | None:
    """What it holds. A folder without code holds data, which differs from machine to machine."""
    if isinstance(folder, Object) and not isinstance(folder, Unknown):
        folder = vm.call(vm.library("builtins.str"), folder)
    if not isinstance(folder, str) or not os.path.isabs(folder):
        return None
    names = vm.importer.loader.listing(Path(os.path.normpath(folder))) or ()
    vm.tick(len(names))
    return names if "__init__.py" in names or all(map(_is_code, names or [""])) else None


def _is_code(name: str) -> bool:
    return name.endswith(".py") or name == "__pycache__"


def _as_usual(call: Call, full_name: str) -> Value:
    return call.vm.host.call_unknown(Unknown(full_name), call)


def _list_folder(call: Call) -> Value:
    names = _code_folder(call.vm, call.get(0, "path"))
    return _as_usual(call, "os.listdir") if names is None else List(names)


def _glob(call: Call) -> Value:
    if isinstance(pattern := call.get(0, "pathname"), str) and pattern.endswith(".py"):
        folder, last = os.path.split(pattern)
        if (names := _code_folder(call.vm, folder)) is not None:
            return List(os.path.join(folder, name) for name in names if fnmatchcase(name, last))
    return _as_usual(call, "glob.glob")


def _iterate_modules(call: Call) -> Value:
    vm, prefix = call.vm, call.get(1, "prefix", "")
    match collect(vm, call.get(0, "path")):
        case List(items=[str(folder)], absent=0) if isinstance(prefix, str):
            if os.path.isabs(folder):
                return List(
                    named_tuple(
                        vm,
                        ("module_finder", "name", "ispkg"),
                        (Unknown(), prefix + name, path.name == "__init__.py"),
                    )
                    for name, path in vm.importer.modules_in(Path(folder)).items()
                )
    return _as_usual(call, "pkgutil.iter_modules")


def _is_module(call: Call) -> Value:
    value = call.get(0)
    return Unknown() if isinstance(value, Unknown) else isinstance(value, (Namespace, Package))


MODELS: dict[str, Model] = {
    "builtins.__import__": _builtin_import,
    "glob.glob": _glob,
    "importlib.import_module": _import_module,
    "inspect.ismodule": _is_module,
    "os.listdir": _list_folder,
    "pkgutil.iter_modules": _iterate_modules,
}
CONSTANTS: dict[str, Value] = {"sys.modules": LoadedModules()}
