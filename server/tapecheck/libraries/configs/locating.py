"""Which of the project's files a program means by a path."""

from __future__ import annotations

import os
from pathlib import Path

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.objects import Option, Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.configs.gap_kinds import UNREAD_CONFIGURATION
from tapecheck.libraries.configs.state import FileChoice
from tapecheck.libraries.stdlib import file_paths
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.configuration.documents import Format
from tapecheck.source.configuration.parsing import NOT_FOUND, OUTSIDE

CHOSEN_FILE = "the configuration"  # the subject of the flips that choose another
NO_FILE = ""  # of the run that reads none, and so shows what holds for any


def unread(vm: Machine, path: Path, cause: str) -> Unknown:
    name = runtime(vm).configurations.name_of(path)
    return vm.unknown(UNREAD_CONFIGURATION, f"{name}, as {cause}")


def file_named(vm: Machine, name: str) -> Path:
    """Where the working directory is not known, the nearest folder that has the file is taken."""
    return [*_files_named(vm, name), *file_paths.places_of(vm, name)][0]


def _files_named(vm: Machine, name: str) -> list[Path]:
    files = runtime(vm).configurations.files
    return [p for p in file_paths.places_of(vm, name) if files.configuration_text(p) != NOT_FOUND]


def locate(vm: Machine, path: Value, kind: Format) -> Path | Unknown:
    """An unknown has the gap that says why there is no file to read."""
    state, given = runtime(vm).configurations, file_paths.path_in(path)
    if not (isinstance(given, str) and given):
        if (chosen := _choose(vm, given, kind)) is None:
            state.lacks_a_path = True
        return chosen or vm.unknown(UNREAD_CONFIGURATION, "its path is not known")
    if len(_files_named(vm, given)) > 1:
        state.lacks_a_path = True
        return vm.unknown(UNREAD_CONFIGURATION, f"{given}, as several folders have such a file")
    if (file := file_named(vm, given)) in state.written:
        return unread(vm, file, "the program writes it")
    if not isinstance(given, Option):
        return file
    if state.files.configuration_text(file) in (NOT_FOUND, OUTSIDE):
        return _choose(vm, given, kind) or file
    return _or_one_beside_it(vm, given, file, kind)


def _or_one_beside_it(vm: Machine, default: Option, file: Path, kind: Format) -> Path:
    """The default of an option. A further run may set that option to a file of another shape."""
    state = runtime(vm)
    state.configurations.is_guessed |= any(f.subject == default.flag for f in vm.chooser.flipped)
    if state.launch is None and state.sees_whole_program and not vm.chooser.flipped:
        if default.flag not in state.configurations.settings and kind is not Format.PYTHON:
            others = state.configurations.files.fitting_configurations(kind, file)[1:]
            folder = os.path.dirname(default)
            names = [os.path.join(folder, other.name) for other in others]
            source = state.configurations.files.configuration_text(file)
            text = source if isinstance(source, str) else source.text
            names = [name for name in names if os.path.basename(name) not in text]  # as its base
            vm.chooser.choose(default.flag, [default, *names], vm.site)
    return file


def _choose(vm: Machine, path: Value, kind: Format) -> Path | None:
    """Only the first such path of a script is taken for that of its configuration."""
    state = runtime(vm).configurations
    if state.choice is not None:
        return state.choice.file if state.choice.path is path else None
    if not runtime(vm).sees_whole_program or kind is Format.PYTHON:
        return None
    if (vm.rounds and vm.frame.origin is USER) or (kind is Format.JSON and not _is_an_option(path)):
        return None  # it is likelier to be data
    files = {state.name_of(file): file for file in state.files.fitting_configurations(kind, None)}
    if not files:
        return None
    file = files.get(vm.chooser.choose(CHOSEN_FILE, [*files, NO_FILE], vm.site))
    state.choice, state.is_guessed = FileChoice(path, file), file is not None
    return file


def _is_an_option(path: Value) -> bool:
    """Whether it may come straight from the command line."""
    if not isinstance(path := resolve(path), Unknown):
        return True
    while path.formula.operation == "part" and isinstance(path.formula.subject, Unknown):
        path = path.formula.subject
    return path.gap is None and not path.formula.operation
