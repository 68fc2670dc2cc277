"""Configurations that are written in Python. They are interpreted, like any of the user's code."""

from __future__ import annotations

import ast
import os
from pathlib import Path

from tapecheck.interpreter.importing.namespaces import EVERYTHING, Namespace
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, contents_of
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import MISSING, Builtin, Call, Model, Unknown, Value
from tapecheck.interpreter.values.sets import Set
from tapecheck.libraries.configs import reading
from tapecheck.libraries.configs.locating import locate, unread
from tapecheck.libraries.configs.mappings import entries_of, plain
from tapecheck.libraries.stdlib import file_paths
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.configuration.documents import Format
from tapecheck.source.module import last_name

MOST_BASE_CONFIGS = 64
BASE, DELETE = "_base_", "_delete_"


def module_at(vm: Machine, path: Value, kind: Format = Format.PYTHON) -> Namespace | Unknown:
    if isinstance(file := locate(vm, path, kind), Unknown):
        return file
    source = runtime(vm).configurations.files.configuration_text(file)
    if isinstance(source, str) or file.suffix != ".py":
        return unread(vm, file, source if isinstance(source, str) else "it is not Python")
    runtime(vm).configurations.read.add(file)
    found = vm.importer.namespace(vm, file)
    return (
        found if isinstance(found, (Namespace, Unknown)) else unread(vm, file, "it is not Python")
    )


def _variables(vm: Machine, namespace: Namespace) -> Dict:
    names, is_complete = namespace.names(vm)
    found = {name: namespace.find(vm, name) for name in names if not name.startswith("__")}
    entries: dict[Value, Value] = {n: v for n, v in found.items() if v is not MISSING}
    return Dict(entries, 0 if is_complete else None)


def _run_path(call: Call) -> Value:
    module = module_at(call.vm, call.get(0, "path_name"))
    return module if isinstance(module, Unknown) else _variables(call.vm, module)


def _specification(call: Call) -> Value:
    """It only carries the path. The module's statements run when their names are wanted."""
    loader, specification = Unknown(), Unknown()
    loader.derived["exec_module"] = Builtin(lambda later: None)
    specification.derived |= {"loader": loader, "origin": call.get(1, "location")}
    return specification


class _Inheritance:
    """mmengine's `_base_`."""

    def __init__(self, vm: Machine) -> None:
        self.vm = vm
        self.count = 0

    def read(self, path: Value) -> Value:
        vm, name = self.vm, file_paths.path_in(path)
        if (count := self.count + 1) > MOST_BASE_CONFIGS:
            return vm.unknown(gaps.DETAIL_LIMIT, f"{MOST_BASE_CONFIGS} base configs")
        self.count = count
        kind = Format.PYTHON
        if isinstance(name, str) and not name.endswith(".py"):
            kind = Format.JSON if name.endswith(".json") else Format.YAML
        if isinstance(file := locate(vm, path, kind), Unknown):
            return file
        if kind is Format.PYTHON:
            module = module_at(vm, str(file))
            return module if isinstance(module, Unknown) else self._of_module(module)
        if not isinstance(data := reading.read_file(vm, str(file), kind), Dict):
            return data
        return _over(vm, self._bases(data.entries.pop(BASE, ()), file), data)

    def _bases(self, names: Value, file: Path) -> Dict:
        merged = Dict()
        for name in [names] if isinstance(names, str) else collect(self.vm, names).items:
            path = os.path.normpath(file.parent / name) if isinstance(name, str) else name
            merged.do_update(Call(self.vm, [self.read(path)], {}))
        return merged

    def _of_module(self, imported: Namespace) -> Value:
        """Each use runs it afresh, as `_base_` stands for the merged bases while it runs."""
        vm, module = self.vm, imported.module
        vm.importer.loader.note_read(module, EVERYTHING)
        namespace, bases = Namespace(module, imported.name), Dict()
        for statement in module.tree.body:
            if not isinstance(statement, ast.Expr) or isinstance(statement.value, ast.Call):
                namespace.run(vm, statement)
            if isinstance(statement, ast.Assign) and last_name(statement.targets[0]) == BASE:
                bases = self._bases(namespace.scope.names.get(BASE), module.path)
                shown = vm.call(vm.library("mmengine.config.ConfigDict"), bases)
                namespace.scope.names[BASE], bases = shown, entries_of(shown) or bases
        own = _variables(vm, namespace)
        for name, value in list(own.entries.items()):
            if name == BASE or isinstance(value, (Namespace, Function, Class)):
                del own.entries[name]
        return _over(vm, bases, own)


def _over(vm: Machine, base: Value, own: Value) -> Value:
    """A copy of the base, with these values."""
    vm.tick()
    match own:
        case Set(items=[Set(items=[inner])]):  # `{{_base_.name}}`
            return plain(vm, inner)
        case List(kind="list"):
            return List((_over(vm, None, item) for item in own.items), own.absent)
    if not isinstance(mapping := contents_of(own), Dict):
        return own
    entries, inherited = dict(mapping.entries), entries_of(plain(vm, base))
    result = Dict() if entries.pop(DELETE, False) or inherited is None else inherited
    for key, value in entries.items():
        result.entries[key] = _over(vm, result.entries.get(key), value)
    result.leave_out(None if isinstance(base, Unknown) else mapping.absent)
    return result


def read_with_bases(call: Call) -> Value:
    return _Inheritance(call.vm).read(call.get(0))


MODELS: dict[str, Model] = {
    "runpy.run_path": _run_path,
    "importlib.util.spec_from_file_location": _specification,
    "importlib.util.module_from_spec": lambda call: module_at(
        call.vm, call.vm.attribute(call.get(0, "spec"), "origin")
    ),
}
