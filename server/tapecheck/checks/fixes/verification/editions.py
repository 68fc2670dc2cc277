"""The program before any fix, or with some, and the runs that are made of it."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from tapecheck.checks.fixes.verification.transcript import Transcript, transcribe
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.runs import running
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.definitions import Key
from tapecheck.source.module import Site
from tapecheck.source.text import Edit, SourceText


class _ForgetfulReader(Reader):
    """For a run that is not kept across edits, and so needs no fingerprints."""

    def depend_on(self, path: Path, key: Key) -> None:
        pass


class _Shifts:
    """How far some edits move the rest of one text."""

    def __init__(self, source: SourceText, edits: list[Edit]) -> None:
        self.edits = sorted(edits, key=lambda edit: (edit.start, edit.end))
        characters = (len(e.new_text) - (e.end - e.start) for e in self.edits)
        lines = (
            e.new_text.count("\n") - source.text.count("\n", e.start, e.end) for e in self.edits
        )
        self.characters, self.lines = [0, *accumulate(characters)], [0, *accumulate(lines)]

    def of_line(self, offset: int) -> int:
        return self.lines[bisect_right(self.edits, offset, key=lambda edit: edit.end)]

    def of_edit(self, edit: Edit) -> int:
        first = bisect_left(self.edits, edit.start, key=lambda each: each.start)
        return self.characters[self.edits.index(edit, first)]


class Edition:
    def __init__(
        self, programs: Programs, search_paths: Sequence[Path], cancelled: Callable[[], bool]
    ) -> None:
        self.programs = programs
        self.search_paths = search_paths
        self._cancelled = cancelled
        self._shifts: dict[Path, _Shifts] = {}
        self._runs: dict[Scenario, Run] = {}
        self._transcripts: dict[tuple[Scenario, frozenset[Site]], Transcript] = {}

    def edited(self, edits: Iterable[Edit]) -> Edition:
        by_path: dict[Path, list[Edit]] = {}
        for edit in dict.fromkeys(edits):
            by_path.setdefault(edit.path, []).append(edit)
        source = self.programs.source
        programs = self.programs.trying(source(path).edited(own) for path, own in by_path.items())
        edition = Edition(programs, self.search_paths, self._cancelled)
        edition._shifts = {path: _Shifts(source(path), own) for path, own in by_path.items()}
        return edition

    def afresh(self) -> Edition:
        """The same texts, for a trial whose runs should not outlive it."""
        edition = Edition(self.programs, self.search_paths, self._cancelled)
        edition._shifts = self._shifts
        return edition

    def line_of(self, site: Site) -> int:
        """Where a site of the text before its edits now lies."""
        start, shifts = site.span.start, self._shifts.get(site.module.path)
        return site.module.source.line_index(start) + (shifts.of_line(start) if shifts else 0)

    def extent_of(self, edit: Edit) -> tuple[int, int]:
        """Where the new text of one of its edits lies."""
        start = edit.start + self._shifts[edit.path].of_edit(edit)
        return start, start + len(edit.new_text)

    def _reader(self, scenario: Scenario) -> Reader:
        return _ForgetfulReader(self.programs, scenario.entry.path, self.search_paths)

    def run(self, scenario: Scenario) -> Run:
        if scenario not in self._runs:
            self._runs[scenario] = running.run(scenario, self._reader(scenario), self._cancelled)
        return self._runs[scenario]

    def transcript(
        self,
        scenario: Scenario,
        refused_at: frozenset[Site] = frozenset(),
        in_step_with: Transcript | None = None,
        watched: Iterable[ast.AST] = (),
    ) -> Transcript:
        if (key := (scenario, refused_at)) not in self._transcripts:
            reader = self._reader(scenario)
            self._transcripts[key] = transcribe(
                scenario, reader, self._cancelled, refused_at, in_step_with, watched
            )
        return self._transcripts[key]

    def transcribed_steps(self, scenario: Scenario) -> int:
        """0 if it has no transcript yet."""
        made = (each for key, each in self._transcripts.items() if key[0] == scenario)
        return next((each.run.vm.steps for each in made), 0)

    def remember(self, run: Run) -> None:
        self._runs[run.scenario] = run

    def turn_to(self, entry: Entry) -> None:
        """Let go of the runs of other functions. Those of a script may serve any finding."""

        def serves(scenario: Scenario) -> bool:
            return scenario.entry == entry or not scenario.entry.name

        self._runs = {scenario: run for scenario, run in self._runs.items() if serves(scenario)}
        self._transcripts = {key: t for key, t in self._transcripts.items() if serves(key[0])}
