"""Which of the project's files another machine's paths stand for."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from tapecheck.incremental.programs import Programs
from tapecheck.source.import_index import MAX_CRAWLED_ENTRIES, MAX_SCANNED_FILES
from tapecheck.source.reading import is_notebook
from tapecheck.source.text import Span
from tapecheck.source.tracebacks.frames import Frame
from tapecheck.source.walking import LIBRARY_FOLDERS, Walk
from tapecheck.workspace.why.frame_lines import Calls, Match, Placement, essence, placements

Placed = dict[Frame, tuple[Path, Placement]]

_STANDARD_LIBRARY = re.compile(
    r"[/\\]lib(?:64)?[/\\]python[\d.]+t?[/\\]|^<frozen "
    r"|\\[Ll]ib\\(?:runpy|threading|contextlib|multiprocessing|concurrent|asyncio|unittest)\b"
)


def parts_of(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]


def is_installed(frame: Frame) -> bool:
    is_in_a_package = not LIBRARY_FOLDERS.isdisjoint(parts_of(frame.path))
    return is_in_a_package or _STANDARD_LIBRARY.search(frame.path) is not None


class Project:
    def __init__(self, programs: Programs, roots: Sequence[Path], near: Path | None) -> None:
        self._programs = programs
        self._near = near
        self._roots = list(roots)
        scripts = [*([near] if near else []), *(root / "_" for root in roots)]
        self._folders = list(dict.fromkeys([*roots, *map(programs.resolver.project_of, scripts)]))

    @cached_property
    def _files(self) -> list[Path]:
        walks = (Walk(folder, max_entries=MAX_CRAWLED_ENTRIES) for folder in self._folders)
        known = [*([self._near] if self._near else []), *self._programs.buffers]
        own = (file for file in known if LIBRARY_FOLDERS.isdisjoint(file.parts))
        return list(dict.fromkeys([*own, *(file for walk in walks for file in walk.files)]))

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        files = defaultdict(list)
        for file in self._files:
            files[_name(file.name)].append(file)
        return files

    def place(self, *stacks: Sequence[Frame]) -> Placed:
        """The frames that lie in the project. Those of one path, or of cells, lie in one file."""
        by_path: defaultdict[str, Calls] = defaultdict(dict)
        for stack in stacks:
            for frame, callee in zip(stack, [*(f.function for f in stack[1:]), ""], strict=False):
                path = frame.notebook if frame.is_in_a_cell else frame.path
                by_path[path].setdefault(frame, callee)
        placed: Placed = {}
        # A path with one fitting file tells which of several copies the other paths mean.
        for path in sorted(by_path, key=lambda path: len(self._namesakes(path))):
            calls, others = by_path[path], {file for file, _ in placed.values()}
            if not path:
                placed |= self._place_cells(calls)
            elif is_installed(next(iter(calls))):
                placed |= self._best(self._installed_from(path), calls, others)
            else:
                named = self._best(self._namesakes(path), calls, others)
                placed |= named or self._place_renamed(calls, others)
        return placed

    def unusable_namesake(self, frame: Frame) -> Path | None:
        files = self._namesakes(frame.path)
        return next((file for file in files if not self._programs.usable_module(file)), None)

    def line(self, path: Path, line: int) -> Span:
        source = self._programs.source(path)
        start, text = source.line_starts[line - 1], source.line_text(line - 1)
        return Span(source, start + len(text) - len(text.lstrip()), start + len(text))

    def _namesakes(self, path: str) -> list[Path]:
        if not (parts := parts_of(path)):
            return []
        # A walk passes over ignored files, and ends early in a huge tree.
        direct = (
            folder.joinpath(*parts[start:])
            for folder in self._folders
            for start in range(len(parts))
            if LIBRARY_FOLDERS.isdisjoint(parts) and ":" not in "".join(parts[start:])
        )
        found = [*self._by_name.get(_name(parts[-1]), ()), *filter(os.path.isfile, direct)]
        return list(dict.fromkeys(found))

    def _installed_from(self, path: str) -> list[Path]:
        """The files that are imported by the same name, as when the project is installed."""
        parts = parts_of(path)
        starts = [i for i, p in enumerate(parts) if p in LIBRARY_FOLDERS or p.endswith(".egg")]
        depth = len(parts) - starts[-1] - 1 if starts else 0
        return [
            file
            for file in (self._namesakes(path) if depth else ())
            if common_ending(file, path) >= depth
            and not os.path.exists(file.parents[depth - 1] / "__init__.py")
        ]

    def _place_cells(self, calls: Calls) -> Placed:
        if self._near and (placed := self._best([self._near], calls, ())):
            return placed
        notebooks = self._quoting(filter(is_notebook, self._files), calls, any)
        placed = self._best(notebooks, calls, ())
        return placed if _is_telling(placed) else self._place_renamed(calls, ())

    def _place_renamed(self, calls: Calls, others: Iterable[Path]) -> Placed:
        files = self._quoting(self._files, calls, all)
        frame, *more = calls
        if len(files) > 1 and not more and not frame.neighbours:
            return {}  # among many scripts, one has `main()` in that line by chance
        placed = self._best(files, calls, others)
        quoted = [each for _, each in placed.values() if each.match >= Match.MOVED]
        return placed if len(quoted) == len(calls) and _is_telling(placed) else {}

    def _quoting(
        self, files: Iterable[Path], calls: Calls, enough: Callable[[Iterable[bool]], bool]
    ) -> list[Path]:
        """Those that hold the quoted code, which spares parsing the rest."""
        quoted = [frame.code for frame in calls if essence(frame.code)]
        scanned = list(files)[:MAX_SCANNED_FILES] if quoted else []
        texts = ((file, self._programs.text(file) or "") for file in scanned)
        return [file for file, text in texts if enough(code in text for code in quoted)]

    def _best(self, files: Iterable[Path], calls: Calls, others: Iterable[Path]) -> Placed:
        frame = next(iter(calls))
        path = frame.notebook or frame.path

        def merit(candidate: tuple[Path, Placed]) -> tuple[int, ...]:
            file, placed = candidate
            found = [each for _, each in placed.values()]
            return (
                sum(each.match >= Match.LIKE for each in found),
                common_ending(file, path),
                sum(each.match + each.neighbours for each in found),
                file == self._near,
                sum(any(other.is_relative_to(f) for other in others) for f in file.parents),
                any(map(file.is_relative_to, self._roots)),
                -len(file.parts),
            )

        candidates = ((file, self._place_in(file, calls)) for file in files)
        fitting = [each for each in candidates if each[1]]
        return max(fitting, key=merit)[1] if fitting else {}

    def _place_in(self, file: Path, calls: Calls) -> Placed:
        if (module := self._programs.usable_module(file)) is None:
            return {}
        found = placements(calls, module)
        is_quoted = any(each.match >= Match.MOVED for each in found.values())
        fits = is_quoted or 2 * len(found) >= len(calls)
        return {frame: (file, each) for frame, each in found.items() if fits}


def _is_telling(placed: Placed) -> bool:
    """Without a name to go by, one common line such as `loss.backward()` proves nothing."""
    return sum(1 + (each.match is Match.SAME) + each.neighbours for _, each in placed.values()) > 1


def _name(part: str) -> str:
    """Windows ignores case, and Markdown makes `init.py` of `__init__.py`."""
    return essence(part).lower()


def common_ending(file: Path, path: str) -> int:
    pairs = zip(reversed(file.parts), reversed(parts_of(path)), strict=False)
    agreement = [_name(ours) == _name(theirs) for ours, theirs in pairs]
    return [*agreement, False].index(False)
