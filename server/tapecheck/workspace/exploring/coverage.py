"""How far the runs for one file have got in its functions."""

from __future__ import annotations

from pathlib import Path

from tapecheck.incremental.programs import Programs
from tapecheck.runs.backward_status import Status, backwards_by_scope
from tapecheck.source.definitions import Definition, Key
from tapecheck.workspace.exploring.kept_runs import Outcome, locate


class Coverage:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._entered: set[tuple[Path, Key]] = set()  # by first runs, so that both tiers agree
        self._completed: set[tuple[Path, Key]] = set()
        self._backwards: set[tuple[Path, int]] = set()

    def note_first_run(self, outcome: Outcome) -> None:
        self._entered |= outcome.reached
        self._completed |= outcome.reached - outcome.alternatives.lost

    def note_backwards(self, outcome: Outcome) -> None:
        for sighting in outcome.sightings:
            if sighting.status is not Status.UNREACHED:
                for site in (sighting.site, *sighting.through):
                    self._backwards.add((site.module.path, locate(self._programs, site).start))

    def has_entered(self, function: Definition) -> bool:
        return (function.site.module.path, function.key) in self._entered

    def has_completed(self, function: Definition) -> bool:
        """Whether some run came to each backward in it, and saw what became of its graph."""
        module = function.site.module
        own = backwards_by_scope(module).get(function.node, ())
        return (module.path, function.key) in self._completed and all(
            (module.path, site.span.start) in self._backwards for site in own
        )
