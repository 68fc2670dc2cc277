"""What each file under a folder imports, found by scanning its text and never by parsing it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tapecheck.source.reading import MAX_NOTEBOOK_SIZE, is_notebook
from tapecheck.source.walking import Stamp, Walk, stamp

MAX_CRAWLED_ENTRIES = 50_000  # files and folders listed in search of importers
MAX_SCANNED_FILES = 5_000  # scripts and notebooks read for their imports

# `re` finds a literal many times faster than it finds the start of a line.
_IMPORT = re.compile(r"import\b")
_AFTER_IMPORT = re.compile(r"[ \t]*+(\((?:[^()#]|#[^\r\n]*+)*+|[^\r\n#;]*+)")
_BEFORE_IMPORT = re.compile(r"\s*+(?:from\b\s*+(?P<dots>\.*+)(?P<module>[\w.]*+)\s*+)?")
_IMPORTED_NAME = re.compile(r"#[^\r\n]*|\bas\s+\w+|([\w.]+)")
_LONGEST_FROM_CLAUSE = 300
_IMPORT_CALL = re.compile(r"""import(?:_module|__)\(\s*+["'](\w[\w.]*+)["']""")

# A notebook is mostly outputs, so it is searched in pieces, which overlap by any import's length.
_PIECE_SIZE = 1 << 18
_OVERLAP = 1 << 13
_JSON_LINE_END = re.compile(r'(?:\\r)?\\n(?:"\s*+,\s*+")?|"')
_IMPORT_IN_BYTES = re.compile(rb"import(?:\b|_module|__)")
_JSON_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})")

TextOf = Callable[[Path], str | None]


class Import(NamedTuple):
    name: str
    level: int


class _Table(NamedTuple):
    scans: list[tuple[Path, frozenset[Import]]]
    by_last_part: dict[str, list[tuple[Path, Import]]]


class ImportIndex:
    """After `forget`, a folder costs one `stat` for each of its subfolders and code files."""

    def __init__(self, is_open: Callable[[Path], bool]) -> None:
        self._is_open = is_open
        self._walks: dict[Path, Walk] = {}
        self._tables: dict[Path, _Table] = {}
        self._scans: dict[Path, tuple[Stamp | str | None, frozenset[Import]]] = {}
        self._current_walks: set[Path] = set()
        self._current_tables: set[Path] = set()

    def forget(self) -> None:
        self._current_walks.clear()
        self._current_tables.clear()

    def is_within_limits(self, folder: Path) -> bool:
        walk = self._walk(folder)
        return walk.complete and len(walk.files) <= MAX_SCANNED_FILES

    def imports_ending_in(
        self, last_part: str, folder: Path, text_of: TextOf
    ) -> list[tuple[Path, Import]]:
        """The last part of its dotted name is all that a module's path says for sure."""
        if folder not in self._current_tables:
            files = self._walk(folder).files[:MAX_SCANNED_FILES]
            scans = [(file, self._imports_of(file, text_of)) for file in files]
            if folder not in self._tables or self._tables[folder].scans != scans:
                self._tables[folder] = _table(scans)
            self._current_tables.add(folder)
        return self._tables[folder].by_last_part.get(last_part, [])

    def _walk(self, folder: Path) -> Walk:
        if folder not in self._current_walks:
            if folder not in self._walks or not self._walks[folder].is_current():
                self._walks[folder] = Walk(folder, max_entries=MAX_CRAWLED_ENTRIES)
            self._current_walks.add(folder)
        return self._walks[folder]

    def _imports_of(self, file: Path, text_of: TextOf) -> frozenset[Import]:
        version = text_of(file) if self._is_open(file) else stamp(file)
        known = self._scans.get(file)
        if known is None or known[0] != version:
            is_json = is_notebook(file) and not self._is_open(file)
            imports = _scan_notebook(file) if is_json else scan(text_of(file) or "")
            known = self._scans[file] = version, frozenset(imports)
        return known[1]


def scan(text: str) -> Iterator[Import]:
    """Every module that the text may import. One in a docstring is a harmless extra."""
    text = text.replace("\\\r\n", " ").replace("\\\n", " ")
    yield from (Import(name, 0) for name in _IMPORT_CALL.findall(text))
    position = 0
    while keyword := _IMPORT.search(text, position):
        position = keyword.end()
        window = text[max(0, keyword.start() - _LONGEST_FROM_CLAUSE) : keyword.start()]
        before = _BEFORE_IMPORT.fullmatch(window, max(map(window.rfind, "\r\n;:")) + 1)
        if not before or not (names := _AFTER_IMPORT.match(text, position)):
            continue
        position = names.end()
        module, level = before["module"], len(before["dots"] or "")
        if module is not None:
            yield Import(module, level)
        for name in filter(None, _IMPORTED_NAME.findall(names[1])):
            yield Import(f"{module}.{name}" if module else name, level)


def _scan_notebook(path: Path) -> Iterator[Import]:
    """As `scan`, without loading the file. An import in an output is a harmless extra too."""
    with suppress(OSError), path.open("rb") as file:
        piece = b""
        while file.tell() < MAX_NOTEBOOK_SIZE and (more := file.read(_PIECE_SIZE)):
            piece = piece[-_OVERLAP:] + more
            if _IMPORT_IN_BYTES.search(piece):
                text = piece.decode(errors="replace").replace("\\\\", "\0").replace("\\t", " ")
                text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
                yield from scan(_JSON_LINE_END.sub("\n", text).replace("\0", "\\"))


def _table(scans: list[tuple[Path, frozenset[Import]]]) -> _Table:
    by_last_part = defaultdict(list)
    for file, imports in scans:
        for imported in imports:
            if imported.name:
                by_last_part[imported.name.rpartition(".")[2]].append((file, imported))
            elif 0 < imported.level < len(file.parts):
                by_last_part[file.parts[-1 - imported.level]].append((file, imported))
    return _Table(scans, by_last_part)
