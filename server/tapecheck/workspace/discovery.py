"""The files that a list of paths stands for."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tapecheck.source.walking import Walk
from tapecheck.workspace.report import Note, NoteKind
from tapecheck.workspace.settings import DEFAULTS, BadSettings, Settings, SettingsFinder


@dataclass
class Discovery:
    files: list[Path] = field(default_factory=list)  # neighbours are next to each other
    excluded: list[Path] = field(default_factory=list)  # named, but excluded by the settings
    notes: list[Note] = field(default_factory=list)


def discover(paths: Iterable[Path]) -> Discovery:
    """`paths` are absolute. One that is no folder is taken as a file, even if it is missing."""
    finder, found = SettingsFinder(), Discovery()
    settings_in: dict[str, Settings] = {}

    def excludes(path: Path) -> bool:
        folder = os.path.dirname(path)
        if folder not in settings_in:
            try:
                settings_in[folder] = finder.for_file(path)
            except BadSettings:
                settings_in[folder] = DEFAULTS  # checking the file reports it
        return settings_in[folder].excludes(path)

    for path in paths:
        # A hook passes every changed file by name, so `exclude` must hold for those too.
        if excludes(path):
            found.excluded.append(path)
        elif not os.path.isdir(path):
            found.files.append(path)
        else:
            walk = Walk(path, excludes)
            found.files += walk.files
            for folder, cause in walk.unreadable:
                found.notes.append(Note(NoteKind.UNREADABLE, folder, cause))
            for folder in walk.data_folders:
                message = "skipped as a data folder; name it to have it checked"
                found.notes.append(Note(NoteKind.LIMIT, folder, message))
    found.files = _each_once(found.files)
    return found


def _each_once(files: list[Path]) -> list[Path]:
    """A file that is reached by several names keeps one, a link's being the last choice."""
    by_target: dict[str, Path] = {}
    for file in sorted(files, key=os.path.islink):
        by_target.setdefault(os.path.realpath(file), file)
    return sorted(by_target.values(), key=lambda file: (file.parent, file.name))
