"""The closing lines, for people: what was fixed, what was found, and what could be fixed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from tapecheck.checks.findings import Severity
from tapecheck.cli.backwards import ShownBackward
from tapecheck.cli.plan import Plan
from tapecheck.cli.results import Outcome, Result
from tapecheck.workspace.insight.flow import Status


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"


def fixed_line(plan: Plan, verb: str) -> str:
    fixes = counted(len(plan.fixes), "fix", "fixes")
    return f"{verb} {fixes} to {counted(len(plan.texts), 'file')}."


def ignored_line(plan: Plan) -> str:
    if not plan.texts:
        return "Added no ignore comment."
    return (
        f"Added {counted(len(plan.fixes), 'ignore comment')} to {counted(len(plan.texts), 'file')}."
    )


def found_line(outcome: Outcome, files: int, is_complete: bool) -> str:
    counts = Counter(result.severity for result in outcome.results)
    found = ", ".join(counted(counts[level], level) for level in Severity if counts[level])
    ending = "." if is_complete else ", but not everything could be checked."
    return f"Found {found or 'nothing'} in {counted(files, 'file')}{ending}"


def followed_line(backwards: Sequence[ShownBackward], points_to_flow: bool = False) -> str:
    if not backwards:
        return "Saw no backward call."
    followed = sum(each.status is Status.FOLLOWED for each in backwards)
    line = f"Followed {followed} of {counted(len(backwards), 'backward call')}"
    is_open = points_to_flow and followed < len(backwards)
    return f"{line}; `tapecheck flow` says why." if is_open else f"{line}."


def fixable(results: Iterable[Result], can_edit: Callable[[Path], bool]) -> tuple[int, int]:
    """How many `--fix` would mend, and how many more with `--unsafe-fixes`.

    An info may be no fault at all, so nobody is invited to fix it.
    """
    counts = Counter(
        best.safe
        for result in results
        if result.severity is not Severity.INFO
        for best in result.fixes[:1]
        if all(map(can_edit, best.files))
    )
    return counts[True], counts[False]
