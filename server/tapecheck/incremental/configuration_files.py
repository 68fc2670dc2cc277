"""The project's configuration files: each is parsed once, and read again when it has changed."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from tapecheck.source.configuration import fitting
from tapecheck.source.configuration.documents import (
    SUFFIXES,
    BadConfiguration,
    Document,
    Format,
    Node,
)
from tapecheck.source.configuration.parsing import parse_configuration, read_configuration
from tapecheck.source.text import SourceText
from tapecheck.source.walking import Walk, stamp

MOST_KEPT_CONFIGURATIONS = 512
MOST_KEPT_CHOICES = 16  # each run of a script makes the same ones
MOST_CANDIDATE_CONFIGURATIONS = 256
MOST_ENTRIES_FOR_CONFIGURATIONS = 20_000

_outline_of = lru_cache(MOST_KEPT_CONFIGURATIONS)(fitting.outline_of)
_words_of = lru_cache(MOST_KEPT_CONFIGURATIONS)(fitting.words_of)


@lru_cache(MOST_KEPT_CONFIGURATIONS)
def _parsed(text: str, kind: Format) -> Node | str:
    """The tree, or why there is none."""
    try:
        return parse_configuration(text, kind)
    except BadConfiguration as refusal:
        return str(refusal)


@lru_cache(MOST_KEPT_CHOICES)
def _fitting(
    outlines: tuple[tuple[Path, fitting.Outline], ...],
    words: frozenset[str],
    modules: frozenset[str],
    script: Path,
    first: Path | None,
) -> tuple[Path, ...]:
    return tuple(fitting.fitting(dict(outlines), words, modules, script, first))


class ConfigurationFiles:
    def __init__(self) -> None:
        self._texts: dict[tuple[Path, Path], tuple[object, SourceText | str]] = {}
        self._walks: dict[Path, Walk] = {}

    def source(self, path: Path, project: Path) -> SourceText | str:
        """The text, or why there is none."""
        now, known = stamp(path), self._texts.pop((path, project), None)
        if known is None or known[0] != now:
            try:
                known = now, read_configuration(path, project)
            except BadConfiguration as refusal:
                known = now, str(refusal)
        self._texts[path, project] = known
        if len(self._texts) > MOST_KEPT_CONFIGURATIONS:
            del self._texts[next(iter(self._texts))]
        return known[1]

    def document(self, path: Path, project: Path, kind: Format) -> Document | str:
        if isinstance(source := self.source(path, project), str):
            return source
        root = _parsed(source.text, kind)
        return root if isinstance(root, str) else Document(source, root)

    def fitting(
        self, kind: Format, first: Path | None, script: Path, project: Path, code: Iterable[str]
    ) -> tuple[Path, ...]:
        """The files worth trying for a program with this code: beside `first`, if there is one."""
        if project not in self._walks or not self._walks[project].is_current():
            self._walks[project] = Walk(project, None, MOST_ENTRIES_FOR_CONFIGURATIONS, SUFFIXES)
        files = self._walks[project].files
        candidates = [
            path
            for path in files
            if path.suffix.lower() in kind.suffixes
            if first is None or path.parent == first.parent
            if kind is not Format.GET_CONFIG or "conf" in str(path.relative_to(project)).lower()
        ]
        candidates.sort(key=lambda path: (path != first, not path.is_relative_to(script.parent)))
        outlines = {
            path: _outline_of(source.text)
            for path in candidates[:MOST_CANDIDATE_CONFIGURATIONS]
            if isinstance(source := self.source(path, project), SourceText)
            if kind is not Format.GET_CONFIG or "def get_config(" in source.text
        }
        words = frozenset[str]().union(*map(_words_of, code))
        modules = frozenset(path.stem.lower() for path in files if path.suffix == ".py")
        return _fitting(tuple(outlines.items()), words, modules, script, first)
