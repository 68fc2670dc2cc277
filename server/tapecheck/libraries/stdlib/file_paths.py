"""Paths and open files, as far as programs use them to find their modules and configurations.

What a file holds is never a string here. It is an unknown that remembers the path, for a parser.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.constants import bounded
from tapecheck.interpreter.values.iterators import Cursor
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Formula,
    Missing,
    Model,
    Object,
    Unknown,
    Value,
)
from tapecheck.libraries.stdlib import process
from tapecheck.libraries.torch.state import runtime


class FilePath(Object):
    def __init__(self, given: str | Unknown) -> None:
        self.given = given  # the very value, which may be an option's default
        self.unmodelled = Unknown()  # answers for the rest

    @property
    def has_own_equality(self) -> bool:
        return True

    def peek(self, name: str) -> Value:
        return self.unmodelled

    def is_instance(self, class_name: str) -> bool | None:
        return class_name.startswith("pathlib.") or class_name == "os.PathLike"

    def attribute(self, vm: Machine, name: str) -> Value:
        match name:
            case "open":
                return Builtin(lambda call: _open(call.after(self)))
            case "read_text" | "read_bytes":
                return Builtin(lambda call: _text_of(self.given))
            case "write_text" | "write_bytes":
                return Builtin(lambda call: _open(Call(vm, [self, "w"], {})))
            case "expanduser":
                return Builtin(lambda call: _path(Call(vm, [_expanded(self.given)], {})))
            case "resolve" | "absolute":
                return Builtin(lambda call: _path(Call(vm, [_absolute(call.after(self))], {})))
            case "with_name":
                return Builtin(lambda call: _path(call.after(self.attribute(vm, "parent"))))
            case "joinpath":
                return Builtin(lambda call: _path(call.after(self)))
        found = self._part(Path(self.given), name) if isinstance(self.given, str) else MISSING
        return self.unmodelled.attribute(vm, name) if found is MISSING else found

    def _part(self, path: Path, name: str) -> Value | Missing:
        match name:
            case "parent":
                return FilePath(str(path.parent))
            case "parents":
                return tuple(FilePath(str(parent)) for parent in path.parents)
            case "name" | "stem" | "suffix":
                return {"name": path.name, "stem": path.stem, "suffix": path.suffix}[name]
            case "is_file" if not path.name:  # an empty option stands for no file
                return Builtin(lambda call: False)
            case "as_posix":
                return Builtin(lambda call: path.as_posix())
        return MISSING

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        match method:
            case "__truediv__" | "__itruediv__":
                return _path(Call(vm, [self, *others], {}))
            case "__rtruediv__":
                return _path(Call(vm, [*others, self], {}))
            case "__str__":
                return str(Path(self.given)) if isinstance(self.given, str) else self.given
        return MISSING


def path_in(value: Value) -> Value:
    return resolve(value.given if isinstance(value, FilePath) else value)


def places_of(vm: Machine, name: str) -> list[Path]:
    """Where a path may lead. Without a launch, any folder from the script's up may be current."""
    files = runtime(vm).configurations.files
    above = (folder for folder in files.script.parents if folder.is_relative_to(files.project))
    folders = [folder] if (folder := process.working_folder(vm)) else list(above)
    return list(dict.fromkeys(Path(os.path.normpath(folder / name)) for folder in folders))


def _on_paths(function: Callable[..., Value]) -> Model:
    def model(call: Call) -> Value:
        parts = [path_in(value) for value in call.args]
        is_well_formed = len(parts) == 1 or (len(parts) > 1 and function is os.path.join)
        if is_well_formed and all(isinstance(part, str) for part in parts):
            return bounded(call.vm, function(*parts))
        if parts and isinstance(parts[0], Unknown):
            return parts[0].derive(function.__name__, *parts[1:])
        return Unknown(formula=Formula(function.__name__, None))

    return model


_join = _on_paths(os.path.join)


def _path(call: Call) -> Value:
    given = path_in(call.get(0, default=".")) if len(call.args) < 2 else _join(call)
    return FilePath(given if isinstance(given, (str, Unknown)) else Unknown())


def _expanded(path: Value) -> Value:
    """The home folder is no part of the project."""
    return Unknown() if isinstance(path, str) and path.startswith("~") else path


def _absolute(call: Call) -> Value:
    """Without a launch, a script is taken to be run from its own folder."""
    if not isinstance(given := path_in(call.get(0)), str):
        return given if isinstance(given, Unknown) else Unknown()
    folder = process.working_folder(call.vm) or runtime(call.vm).configurations.files.script.parent
    return bounded(call.vm, os.path.normpath(folder / given))


def current_folder(call: Call) -> str | Unknown:
    folder = process.working_folder(call.vm)
    return Unknown(formula=Formula("getcwd", None)) if folder is None else str(folder)


def _extend_search_path(call: Call) -> None:
    if (
        isinstance(given := path_in(call.args[-1] if call.args else None), str)
        and "\0" not in given
    ):
        folder = os.path.normpath(call.vm.frame.module.path.parent / given)
        call.vm.importer.search_too(call.vm, Path(folder))


class OpenFile(Object):
    """One that is open for reading."""

    def __init__(self, path: Value) -> None:
        self.path = path
        self.unmodelled = Unknown()

    def peek(self, name: str) -> Value:
        return self.unmodelled

    def is_instance(self, class_name: str) -> bool | None:
        return class_name == "io.IOBase" or (None if class_name.startswith("io.") else False)

    def attribute(self, vm: Machine, name: str) -> Value:
        match name:
            case "read":
                return Builtin(lambda call: Unknown() if call.args else _text_of(self.path))
            case "__enter__":
                return Builtin(lambda call: self)
            case "__exit__" | "close":
                return Builtin(lambda call: None)
            case "name":
                return self.path
        return self.unmodelled.attribute(vm, name)

    def iterate(self, vm: Machine) -> Cursor:
        return self.unmodelled.iterate(vm)


def _text_of(path: Value, replaced: tuple[str, ...] = ()) -> Unknown:
    """Any use but these few gives an ordinary unknown."""

    def replace(call: Call) -> Value:
        old = call.get(0)
        return _text_of(path, (*replaced, old)) if isinstance(old, str) else Unknown()

    result = Unknown(formula=Formula("contents", None, (path, *replaced)))
    result.derived |= dict.fromkeys(("decode", "strip"), Builtin(lambda call: result))
    result.derived["replace"] = Builtin(replace)
    return result


def contents_of(value: Value) -> tuple[Value, tuple[str, ...]] | None:
    """Of an open file or its text: the path, and the words that were replaced in the text."""
    if isinstance(value, OpenFile):
        return value.path, ()
    if not isinstance(value, Unknown) or value.formula.operation != "contents":
        return None
    path, *replaced = value.formula.operands
    return path, tuple(map(str, replaced))


def _open(call: Call) -> Value:
    path, mode = path_in(call.get(0, "file")), call.get(1, "mode", "r")
    if isinstance(mode, str) and set(mode) <= set("rbtU"):
        return OpenFile(path)
    if isinstance(path, str):
        runtime(call.vm).configurations.written.update(places_of(call.vm, path))
    return Unknown()


MODELS: dict[str, Model] = {
    **dict.fromkeys(("builtins.open", "io.open", "codecs.open"), _open),
    "os.fspath": lambda call: path_in(call.get(0)),
    "os.getcwd": current_folder,
    "os.path.abspath": _absolute,
    "os.path.basename": _on_paths(os.path.basename),
    "os.path.dirname": _on_paths(os.path.dirname),
    "os.path.expanduser": lambda call: _expanded(path_in(call.get(0))),
    "os.path.join": _join,
    "os.path.normpath": _on_paths(os.path.normpath),
    "os.path.realpath": _absolute,
    "os.path.splitext": _on_paths(os.path.splitext),
    "pathlib.Path": _path,
    "pathlib.Path.cwd": lambda call: FilePath(current_folder(call)),
    "sys.path.append": _extend_search_path,
    "sys.path.insert": _extend_search_path,
}
