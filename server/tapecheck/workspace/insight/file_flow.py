"""The backward calls that an editor shows in one file, and a memory of what they train."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tapecheck.incremental.programs import Programs
from tapecheck.source.text import Span
from tapecheck.workspace.exploring.exploration import Explorer
from tapecheck.workspace.exploring.kept_runs import Outcome
from tapecheck.workspace.insight.flow import Backward


def backwards_in(path: Path, backwards: Iterable[Backward]) -> dict[Span, Backward]:
    """By their places. A framework that another file starts is told at the user's training step."""
    best: dict[Span, Backward] = {}
    for backward in sorted(backwards, key=lambda each: each.rank):
        place = backward.span if backward.span.path == path else backward.hook
        if place is not None and place.path == path:
            best.setdefault(place, backward)
    return dict(sorted(best.items(), key=lambda item: item[0].start))


def backward_places(path: Path, backwards: Iterable[Backward]) -> dict[Span, Backward]:
    """As `backwards_in`, and then the other places in this file that stand for one."""
    backwards = sorted(backwards, key=lambda each: each.rank)
    found = backwards_in(path, backwards)
    for backward in backwards:
        for place in (backward.hook, *backward.through):
            if place is not None and place.path == path:
                found.setdefault(place, backward)
    return found


class _Explained(NamedTuple):
    plain: list[Backward]
    outcomes: list[Outcome | None]
    explained: list[Backward]


class FlowMemory:
    """Finding the terms takes a run, and an idle editor asks again every few seconds."""

    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer
        self._known: dict[Path, _Explained] = {}

    def explained(
        self,
        path: Path,
        plain: list[Backward],
        explain: Callable[[Sequence[Backward]], list[Backward]],
    ) -> list[Backward]:
        outcomes, known = list(map(self._outcome_of, plain)), self._known.get(path)
        if not (
            known is not None
            and known.plain == plain
            and all(old is new for old, new in zip(known.outcomes, outcomes, strict=True))
            and all(_is_current(each, self._explorer.programs) for each in known.explained)
        ):
            known = self._known[path] = _Explained(plain, outcomes, explain(plain))
        return known.explained

    def forget(self, path: Path) -> None:
        self._known.pop(path, None)

    def _outcome_of(self, backward: Backward) -> Outcome | None:
        """The explorer keeps an outcome for as long as its run would be the same."""
        if (scenario := backward.scenario) is None:
            return None
        return self._explorer.memory.of(scenario.entry).get(scenario)


def _is_current(backward: Backward, programs: Programs) -> bool:
    """An edit may move a step or a cut, and leave its run as it was."""
    cuts = [each.cut for each in backward.dead_terms] + [each.cut for each in backward.cut_off]
    placed = [update.span for update in backward.updates] + [cut.span for cut in cuts]
    spans = (span for span in placed if span.path.is_absolute())
    return all(programs.module(span.path).source is span.source for span in spans)
