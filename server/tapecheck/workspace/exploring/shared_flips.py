"""Many trainers share one model file. A few of them show what all would, on each of its paths."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.runs.limits import MOST_CALLERS
from tapecheck.runs.scenarios import Entry, Scenario


class SharedFlips:
    """During the check of one file. A script stands for itself, so it makes all of its flips."""

    def __init__(self, callers_of: Callable[[Path], list[Path]]) -> None:
        self._callers_of = cache(callers_of)
        self._times_made = Counter[Flip]()

    def note_made(self, scenario: Scenario) -> None:
        self._times_made.update(scenario.flips if scenario.entry.name else ())

    def is_left_to_others(self, flip: Flip, homes: set[Path], entry: Entry) -> bool:
        """`homes` are the files that hold its branches."""
        if not entry.name or not homes or entry.path in homes:
            return False
        return self._times_made[flip] >= MOST_CALLERS or all(
            len(callers) >= MOST_CALLERS and entry.path not in callers
            for callers in map(self._callers_of, homes)
        )
