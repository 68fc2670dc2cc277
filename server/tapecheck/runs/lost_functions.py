"""The functions that a run entered, and then lost sight of. Each is worth a run of its own."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tapecheck.interpreter.values import gaps
from tapecheck.runs.running import Run
from tapecheck.source.definitions import Key, definitions
from tapecheck.source.module import Site


def lost_functions(run: Run) -> set[tuple[Path, Key]]:
    return {
        (site.module.path, definition.key)
        for site in _cut_short(run)
        if (definition := definitions(site.module).get(site.node)) is not None
    }


def _cut_short(run: Run) -> Iterator[Site]:
    for gap in (*run.vm.gaps.of_kind(gaps.RAISED), *run.vm.gaps.of_kind(gaps.LIMIT)):
        yield from gap.site.ancestors()
