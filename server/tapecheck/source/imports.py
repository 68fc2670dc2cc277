"""Which workspace file an import names, and which files import a given one.

Research code is run from many folders and bends `sys.path` freely, so a name is looked up beside
the script, in the search paths, and then in each folder above the script up to the project's root.
"""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tapecheck.source.import_index import ImportIndex, TextOf
from tapecheck.source.walking import LIBRARY_FOLDERS

_ALWAYS_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy"}
_LOADERS = ("importlib", "import_module", "pkgutil", "runpy", "hydra", "instantiate")
_REPOSITORY_MARKERS = (".git", ".hg")
_PROJECT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", "tapecheck.toml")


class ImportResolver:
    """Answers are kept until `forget`: call it when the disk or the open buffers have changed."""

    def __init__(self, roots: Sequence[Path], is_open: Callable[[Path], bool]) -> None:
        self._roots = frozenset(roots)
        self._is_open = is_open
        self._resolved: dict[tuple[object, ...], Path | None] = {}
        self._files: dict[str, bool] = {}
        self._packages: dict[Path, Path | None] = {}
        self._lineages: dict[Path, list[Path]] = {}
        self._importers: dict[tuple[object, ...], defaultdict[Path | None, set[Path]]] = {}
        self._index = ImportIndex(is_open)

    def forget(self) -> None:
        for cache in (self._resolved, self._files, self._packages, self._lineages, self._importers):
            cache.clear()
        self._index.forget()

    def resolve(
        self, name: str, level: int, importer: Path, script: Path, search_paths: Sequence[Path]
    ) -> Path | None:
        """The file or namespace folder of a module. None for a library, or when there is none."""
        key = (name, level, str(importer), os.path.dirname(script), *search_paths)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(name, level, importer, script, search_paths)
        return self._resolved[key]

    def project_of(self, script: Path) -> Path:
        return self._lineage(script.parent)[-1]

    def importers(self, path: Path, search_paths: Sequence[Path], text_of: TextOf) -> list[Path]:
        """The scripts and notebooks that import `path` directly, nearest first."""
        found = self._importers_by_target(path, search_paths, text_of)[path] - {path}
        return sorted(found, key=lambda file: (_distance(path, file), file))

    def possible_importers(
        self, path: Path, search_paths: Sequence[Path], text_of: TextOf
    ) -> list[Path]:
        """Also those that may find it on a changed `sys.path`, or load it by a computed name."""
        by_target, folder = (
            self._importers_by_target(path, search_paths, text_of),
            self._crawled(path),
        )
        loading = (
            file
            for loader in _LOADERS
            for file, _ in self._index.imports_ending_in(loader, folder, text_of)
        )
        return sorted({*by_target[path], *by_target[None], *loading} - {path})

    def _crawled(self, path: Path) -> Path:
        """Where the project is too large to crawl, settle for the largest part around the file."""
        lineage = self._lineage(path.parent)
        inside = next((i for i, folder in enumerate(lineage) if folder in self._roots), None)
        return next(filter(self._index.is_within_limits, lineage[inside::-1]), path.parent)

    def _importers_by_target(
        self, path: Path, search_paths: Sequence[Path], text_of: TextOf
    ) -> defaultdict[Path | None, set[Path]]:
        """The files that import a module of its name, by the file that they get."""
        folder = self._crawled(path)
        last_part = path.parent.name if path.name == "__init__.py" else path.stem
        # Many folders may each have a `model.py`, so sort all its importers out in one go.
        key = (last_part, folder, *search_paths)
        if key not in self._importers:
            by_target = self._importers[key] = defaultdict(set)
            for file, (name, level) in self._index.imports_ending_in(last_part, folder, text_of):
                by_target[self.resolve(name, level, file, file, search_paths)].add(file)
        return self._importers[key]

    def _resolve(
        self, name: str, level: int, importer: Path, script: Path, search_paths: Sequence[Path]
    ) -> Path | None:
        parts = name.split(".") if name else []
        if level:
            if level > len(importer.parents):
                return None
            bases = [importer.parents[level - 1]]
        elif not parts:
            return None
        else:
            bases = list(dict.fromkeys(self._bases(parts[0], importer, script, search_paths)))
        # Most candidates do not exist, and a `Path` costs more to build than to look for.
        places = [os.path.join(base, *parts) for base in bases]
        for place in places:
            if self._is_file(package := os.path.join(place, "__init__.py")):
                return Path(package)
            # A script called timm.py that imports timm means the library.
            if parts and self._is_file(file := f"{place}.py") and (level or file != str(importer)):
                return Path(file)
        return next((Path(place) for place in places if os.path.isdir(place)), None)

    def _bases(
        self, top: str, importer: Path, script: Path, search_paths: Sequence[Path]
    ) -> Iterator[Path]:
        """The folders that may be on `sys.path` when `importer` asks for `top`, likeliest first."""
        package = self._outermost_package(importer.parent)
        if package and package.name == top:
            yield package.parent
        if top in _ALWAYS_LIBRARIES or _is_installed(importer):
            return
        yield script.parent
        yield from (folder for folder in search_paths if not _is_installed(folder))
        # An imported file that is in no package was found through its own folder.
        yield package.parent if package else importer.parent
        for folder in self._lineage(script.parent):
            yield folder
            yield folder / "src"

    def _outermost_package(self, folder: Path) -> Path | None:
        if folder not in self._packages:
            self._packages[folder] = self._find_outermost_package(folder)
        return self._packages[folder]

    def _find_outermost_package(self, folder: Path) -> Path | None:
        for parent in folder.parents:
            if parent.name in LIBRARY_FOLDERS:
                return parent / folder.parts[len(parent.parts)]
        package = None
        while folder.name and self._is_file(os.path.join(folder, "__init__.py")):
            package, folder = folder, folder.parent
        return package

    def _lineage(self, folder: Path) -> list[Path]:
        """`folder` and those above it, as far as the root of its project."""
        if folder not in self._lineages:
            above = [folder, *folder.parents]
            self._lineages[folder] = above[: above.index(self._project_root(above)) + 1]
        return self._lineages[folder]

    def _project_root(self, above: list[Path]) -> Path:
        def nearest(markers: Sequence[str]) -> Path | None:
            return next((f for f in above if any(os.path.exists(f / m) for m in markers)), None)

        package = self._outermost_package(above[0])
        if package and _is_installed(package):
            return package
        if repository := nearest(_REPOSITORY_MARKERS):
            return repository
        workspace = next((folder for folder in above if folder in self._roots), None)
        known = [workspace, nearest(_PROJECT_MARKERS), package and package.parent, above[0]]
        return max(filter(None, known), key=above.index)

    def _is_file(self, path: str) -> bool:
        if path not in self._files:
            self._files[path] = os.path.isfile(path) or self._is_open(Path(path))
        return self._files[path]


def is_always_a_library(name: str, level: int, importer: Path) -> bool:
    """Whatever the disk holds. Only a library's own files import it as their own code."""
    top = name.partition(".")[0]
    return not level and top in _ALWAYS_LIBRARIES and top not in importer.parts


def _is_installed(path: Path) -> bool:
    return not LIBRARY_FOLDERS.isdisjoint(path.parts)


def _distance(path: Path, other: Path) -> tuple[int, int]:
    """How many folders up, and then down, lead from one file to the other."""
    shared = len(Path(os.path.commonpath([path, other])).parts)
    return len(path.parts) - shared, len(other.parts) - shared
