"""backward-twice, as info: a notebook cell that frees a graph which an earlier cell built."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.graph import ancestry
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark
from tapecheck.checks.findings import Severity
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.notebook_cells import Story, is_broken
from tapecheck.runs.running import Run
from tapecheck.source.module import has_position


def _cell(moment: Moment) -> int | None:
    outermost = moment.sites[0]
    return outermost.span.position.cell if has_position(outermost.node) else None


def diagnose_cells(evidence: Evidence, run: Run) -> Iterator[Diagnosis]:
    seen = set()
    for backward in evidence.state.tape.passes:
        call = backward.moment.site
        if backward.retains or call in seen or (cell := _cell(backward.moment)) is None:
            continue
        seen.add(call)
        if backward.moment.stack and any(
            map(is_broken, Story(run, [backward.moment]).unread_before())
        ):
            continue  # only its first call counts, which that cell may make
        for node in ancestry(backward.roots):
            if node.frees and node.freed_by is backward and (_cell(node.moment) or cell) < cell:
                is_guessed = node.assumption is not None and is_broken(node.assumption.gap)
                if is_guessed or Story(run, [node.moment, backward.moment]).unread_within():
                    break
                message = (
                    f"this cell fails when run again: it frees a graph that "
                    f"{evidence.line(node.moment)} built"
                )
                related = [Mark(node.moment.site, "builds the graph")]
                advice = "put the forward in the same cell as the backward"
                culprit = Mark(call, "frees the graph", raises=True)
                yield Diagnosis(
                    message, culprit, related, advice, severity=Severity.INFO, rule="backward-twice"
                )
                break
