"""Paths, as far as scripts compute them from `__file__` to extend `sys.path`."""

from __future__ import annotations

import os
from pathlib import Path

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Missing,
    Model,
    Object,
    Unknown,
    Value,
)
from tapecheck.libraries.stdlib.builtin_functions import folding


class FilePath(Object):
    def __init__(self, path: Path) -> None:
        self.path = path

    def attribute(self, vm: Machine, name: str) -> Value:
        match name:
            case "parent":
                return FilePath(self.path.parent)
            case "parents":
                return tuple(map(FilePath, self.path.parents))
            case "resolve" | "absolute":
                return Builtin(lambda call: self)
        return Unknown()

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        match method, others:
            case "__truediv__", [str(part)]:
                return FilePath(self.path / part)
            case "__str__", []:
                return str(self.path)
        return MISSING


def _path(call: Call) -> Value:
    path = call.vm.frame.module.path
    return FilePath(path) if call.args == [str(path)] else Unknown()


def _absolute(call: Call) -> Value:
    """A script is taken to be run from its own folder."""
    if not isinstance(given := call.get(0), str):
        return Unknown()
    return os.path.normpath(call.vm.frame.module.path.parent / given)


def _extend_search_path(call: Call) -> None:
    folder = _absolute(Call(call.vm, call.args[-1:], {}))
    if isinstance(folder, str) and "\0" not in folder:
        call.vm.importer.search_too(call.vm, Path(folder))


MODELS: dict[str, Model] = {
    "os.path.abspath": _absolute,
    "os.path.dirname": folding(os.path.dirname),
    "os.path.join": folding(os.path.join),
    "os.path.realpath": _absolute,
    "pathlib.Path": _path,
    "sys.path.append": _extend_search_path,
    "sys.path.insert": _extend_search_path,
}
