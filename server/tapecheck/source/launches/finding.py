"""The launches that a project's own files hold."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tapecheck.source.import_index import MAX_CRAWLED_ENTRIES
from tapecheck.source.launches.debug_configurations import debug_configurations
from tapecheck.source.launches.documents import (
    DOCUMENT_SUFFIXES,
    commands_in_comments,
    commands_in_document,
)
from tapecheck.source.launches.files import LaunchFiles
from tapecheck.source.launches.launch import Launch
from tapecheck.source.launches.launchers import SHELL_SUFFIXES
from tapecheck.source.launches.makefiles import MAKEFILES, commands_in_makefile
from tapecheck.source.launches.shell import Shell
from tapecheck.source.launches.variety import most_varied
from tapecheck.source.reading import Unreadable
from tapecheck.source.walking import Walk

MOST_SEARCHED_CHARACTERS = 4_000_000  # of a project's launch files; and as many of its code
MOST_WORDS_FOR_A_SCRIPT = 100_000  # expanded in search of its launches
MOST_FOUND_LAUNCHES = 8  # of one script

HELP = frozenset({"-h", "--help"})
DEBUG_FILE = os.path.join(".vscode", "launch.json")
_HOLDING_COMMANDS = (*SHELL_SUFFIXES, *DOCUMENT_SUFFIXES, *MAKEFILES)
_IDENTIFIER = re.compile(r"\w+")


class _Reading(NamedTuple):
    launches: list[Launch]
    work: int


class ProjectLaunches:
    """As the disk was when it was made. A file is parsed once, and only if it may matter."""

    def __init__(self, project: Path, excludes: Callable[[Path], bool]) -> None:
        self._project = project
        self._excludes = excludes
        suffixes = (*_HOLDING_COMMANDS, ".py", ".yaml", ".yml")
        self._walk = Walk(project, excludes, MAX_CRAWLED_ENTRIES, suffixes)
        self._files = LaunchFiles(project)
        holders = (file for file in self._walk.files if _holds_commands(file))
        self._texts = dict(self._texts_of(self._files, sorted(holders, key=_depth)))
        self._readings: dict[Path, _Reading] = {}
        self._chosen: dict[tuple[Path, str], list[Launch]] = {}

    @property
    def is_complete(self) -> bool:
        return self._walk.complete

    def is_current(self) -> bool:
        return self._walk.is_current() and self._files.is_current()

    def of(self, script: Path) -> list[Launch]:
        """The most telling first."""
        own = self._own_commands(script)
        if (script, own) not in self._chosen:
            found, work = list[Launch](), 0
            for file in self._files_about(script):
                if file not in self._readings:
                    self._readings[file] = self._read(file)
                found += (each for each in self._readings[file].launches if each.script == script)
                if (work := work + self._readings[file].work) > MOST_WORDS_FOR_A_SCRIPT:
                    break
            found += (each for each in self._follow(own, script).launches if each.script == script)
            found = [launch for launch in found if HELP.isdisjoint(launch.arguments[-1:])]
            self._chosen[script, own] = most_varied(found, MOST_FOUND_LAUNCHES, self._is_mentioned)
        return self._chosen[script, own]

    def _own_commands(self, script: Path) -> str:
        """The script is edited often, which must not cost a new search of its project."""
        for _, text in self._texts_of(LaunchFiles(self._project), [script]):
            if script.name in text:
                return commands_in_comments(text, script.name)
        return ""

    @staticmethod
    def _texts_of(files: LaunchFiles, paths: list[Path]) -> Iterator[tuple[Path, str]]:
        characters = 0
        for path in paths:
            with suppress(Unreadable):
                yield path, (text := files.text(path))
                if (characters := characters + len(text)) > MOST_SEARCHED_CHARACTERS:
                    return

    def _files_about(self, script: Path) -> list[Path]:
        """Those that name it, or a shell script that does. The nearest come first."""
        folders = (folder for folder in script.parents if folder.is_relative_to(self._project))
        debug_files = [folder / DEBUG_FILE for folder in folders]
        debug_files = [file for file in debug_files if not self._excludes(file)]
        texts = dict(self._texts_of(self._files, debug_files)) | self._texts
        name = script.parent.name if script.stem == "__main__" else script.stem
        direct = [path for path, text in texts.items() if name in text]
        scripts = {path.name for path in direct if path.suffix in SHELL_SUFFIXES}
        indirect = [path for path in self._texts if not scripts.isdisjoint(self._named[path])]
        return sorted(
            dict.fromkeys(direct + indirect),
            key=lambda path: -len(os.path.commonpath([path, script])),
        )

    @cached_property
    def _named(self) -> dict[Path, set[str]]:
        """The shell scripts that each file names."""
        return {
            path: {word for word in re.findall(r"[\w.-]++", text) if word.endswith(SHELL_SUFFIXES)}
            if any(suffix in text for suffix in SHELL_SUFFIXES)
            else set()
            for path, text in self._texts.items()
        }

    def _read(self, file: Path) -> _Reading:
        if file not in self._texts:
            return self._read_debug_file(file)
        text = self._texts[file]
        if file.suffix.lower() in DOCUMENT_SUFFIXES:
            text = commands_in_document(text)
        elif file.name.lower() in MAKEFILES:
            text = commands_in_makefile(text)
        return self._follow(text, file)

    def _follow(self, commands: str, file: Path) -> _Reading:
        """They are run from the file's own folder, or from one above it."""
        folders = [folder for folder in file.parents if folder.is_relative_to(self._project)]
        shell = Shell(self._files, folders, file, self._homes_of)
        shell.read(commands)
        return _Reading(shell.launches, shell.work)

    def _homes_of(self, name: str) -> list[Path]:
        return self._folders_by_file_name.get(name, [])

    @cached_property
    def _folders_by_file_name(self) -> dict[str, list[Path]]:
        folders: dict[str, list[Path]] = {}
        for file in self._walk.files:
            folders.setdefault(file.name, []).append(file.parent)
        return folders

    def _read_debug_file(self, file: Path) -> _Reading:
        launches = []
        for _, text in self._texts_of(self._files, [file]):
            for words, environment, folder in debug_configurations(text, file.parent.parent):
                shell = Shell(self._files, [folder], file)
                shell.start(words, environment)
                launches += shell.launches
        return _Reading(launches, 0)

    def _is_mentioned(self, value: str) -> bool:
        """Whether the project's code, or the name of one of its files, has each word of it."""
        return self._vocabulary.issuperset(_IDENTIFIER.findall(value.lower()))

    @cached_property
    def _vocabulary(self) -> set[str]:
        code = sorted((file for file in self._walk.files if file.suffix == ".py"), key=_depth)
        texts = [text for _, text in self._texts_of(LaunchFiles(self._project), code)]
        start = len(str(self._project))
        texts += (str(f)[start:] for f in self._walk.files if not _holds_commands(f))
        words = set(_IDENTIFIER.findall(" ".join(texts).lower()))
        # `--model cycle_gan` may name `cycle_gan_model.py`.
        return words | {file.stem.lower().rpartition("_")[0] for file in code}


def _holds_commands(file: Path) -> bool:
    name = file.name.lower()
    return name in MAKEFILES or name.endswith((*SHELL_SUFFIXES, *DOCUMENT_SUFFIXES))


def _depth(path: Path) -> int:
    return len(path.parts)
