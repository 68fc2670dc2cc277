"""Find the scripts and notebooks under a folder, without getting lost in what else it holds."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tapecheck.source.git_excludes import exclude_files
from tapecheck.source.ignore_patterns import IgnorePatterns

MAX_FOLDER_ENTRIES = 50_000  # a folder with more is taken for data
MAX_ENTRIES_WITHOUT_CODE = 20_000  # so is a tree that shows this many before any code
MAX_FOLDER_DEPTH = 64
# One large data folder must not use up the patience for the code folders beside it.
_MOST_COUNTED_PER_SUBFOLDER = 500

SUFFIXES = (".py", ".ipynb")
LIBRARY_FOLDERS = frozenset({"site-packages", "dist-packages"})
_SKIPPED_FOLDERS = LIBRARY_FOLDERS | {"__pycache__", "__pypackages__", "__MACOSX", "node_modules"}
_ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})

Stamp = tuple[int, int, int, int]


def stamp(path: Path | str) -> Stamp | None:
    """Differs once the file has changed. None when there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


class _IgnoreFile(NamedTuple):
    prefix: str  # its folder, with a trailing separator
    patterns: IgnorePatterns


class Walk:
    """The files under `top`, a folder's own before its subfolders', each in order of name.

    Hidden and ignored entries, environments and links to folders are passed over. `top` itself is
    always entered: whoever names a folder means it.
    """

    def __init__(
        self,
        top: Path,
        excludes: Callable[[Path], bool] | None = None,
        max_entries: int | None = None,
        endings: tuple[str, ...] = SUFFIXES,
    ) -> None:
        self.files: list[Path] = []
        self.data_folders: list[Path] = []
        self.unreadable: list[tuple[Path, str]] = []
        self.entries = 0
        self.complete = True  # False once `max_entries` has ended the walk
        self._excludes = excludes
        self._max_entries = max_entries
        self._endings = endings
        self._stamps: list[tuple[str, Stamp | None]] = []
        self._visit(str(top), _inherited_ignore_files(top), depth=0)

    def is_current(self) -> bool:
        """No folder that was listed has changed since, nor its `.gitignore`."""
        return all(stamp(path) == version for path, version in self._stamps)

    def _visit(self, folder: str, ignore_files: tuple[_IgnoreFile, ...], depth: int) -> None:
        self._stamps.append((folder, stamp(folder)))
        try:
            with os.scandir(folder) as scan:
                limit = MAX_FOLDER_ENTRIES + 1 if depth else self._max_entries
                entries = {entry.name: entry for entry in islice(scan, limit)}
        except OSError as error:
            self.unreadable.append((Path(folder), (error.strerror or str(error)).lower()))
            return
        if depth and not _ENVIRONMENT_MARKERS.isdisjoint(entries):
            return
        if depth and (len(entries) > MAX_FOLDER_ENTRIES or depth > MAX_FOLDER_DEPTH):
            self.entries += _MOST_COUNTED_PER_SUBFOLDER
            self.data_folders.append(Path(folder))
            return
        self.entries += len(entries)
        if ignore_file := entries.get(".gitignore"):
            self._stamps.append((ignore_file.path, stamp(ignore_file.path)))
        if ".git" in entries:
            ignore_files = ()
        if ".git" in entries or ".gitignore" in entries:
            ignore_files += tuple(_ignore_files_of(folder, is_repository=".git" in entries))

        files_before, data_before = len(self.files), len(self.data_folders)
        subfolders = []
        wanted = (
            name
            for name, entry in entries.items()
            if name.lower().endswith(self._endings) or entry.is_dir(follow_symlinks=False)
        )
        for name in sorted(wanted):
            path, is_folder = entries[name].path, entries[name].is_dir(follow_symlinks=False)
            if name.startswith(".") or name in _SKIPPED_FOLDERS:
                continue
            if _is_ignored(path, is_folder, ignore_files):
                continue
            if self._excludes and self._excludes(Path(path)):
                continue
            if is_folder:
                subfolders.append(path)
            elif os.path.isfile(path):
                self.files.append(Path(path))

        without_code = 0
        for subfolder in subfolders:
            if self._max_entries is not None and self.entries >= self._max_entries:
                self.complete = False
                return
            has_code = len(self.files) > files_before
            if depth and not has_code and without_code > MAX_ENTRIES_WITHOUT_CODE:
                self.data_folders[data_before:] = [Path(folder)]
                return
            entries_before = self.entries
            self._visit(subfolder, ignore_files, depth + 1)
            without_code += min(1 + self.entries - entries_before, _MOST_COUNTED_PER_SUBFOLDER)


def _is_ignored(path: str, is_folder: bool, ignore_files: tuple[_IgnoreFile, ...]) -> bool:
    for prefix, patterns in reversed(ignore_files):
        if (verdict := patterns.verdict(path[len(prefix) :], is_folder)) is not None:
            return verdict
    return False


def _inherited_ignore_files(top: Path) -> tuple[_IgnoreFile, ...]:
    """Those between the repository's root and `top`, unless they ignore `top` as a whole."""
    lineage = [top, *top.parents]
    root = next((i for i, folder in enumerate(lineage) if os.path.exists(folder / ".git")), 0)
    inherited: tuple[_IgnoreFile, ...] = ()
    for index in range(root, 0, -1):
        inherited += tuple(_ignore_files_of(str(lineage[index]), is_repository=index == root))
        if _is_ignored(str(lineage[index - 1]), True, inherited):
            inherited = ()
    return inherited


def _ignore_files_of(folder: str, is_repository: bool) -> Iterator[_IgnoreFile]:
    """The weakest first."""
    paths = exclude_files(folder) if is_repository else []
    if not os.path.islink(own := os.path.join(folder, ".gitignore")):  # git follows no such link
        paths.append(own)
    for path in paths:
        if os.path.isfile(path) and (patterns := _patterns(path, stamp(path))):
            yield _IgnoreFile(os.path.join(folder, ""), patterns)


@lru_cache(maxsize=256)
def _patterns(path: str, version: Stamp | None) -> IgnorePatterns | None:
    try:
        return IgnorePatterns(Path(path).read_bytes())
    except OSError:
        return None
