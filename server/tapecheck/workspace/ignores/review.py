"""The findings about one file's ignore comments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import groupby, islice
from pathlib import Path

from tapecheck.checks.catalogue import UNUSED_IGNORE
from tapecheck.checks.findings import Finding, Severity
from tapecheck.source.module import Module
from tapecheck.workspace.exploring.exploration import Explorer
from tapecheck.workspace.ignores.comments import MENTION, judged_comments
from tapecheck.workspace.ignores.needs import Needs
from tapecheck.workspace.ignores.unused import Claim, claims_of, unused
from tapecheck.workspace.report import Depth
from tapecheck.workspace.settings import SettingsFinder

MOST_FINDINGS = 100  # of each of the two rules in one file


class IgnoreReview:
    def __init__(self, settings: SettingsFinder) -> None:
        self._settings = settings
        self._confirmed: dict[Path, set[tuple[str, str]]] = {}  # as unused, by the last full check

    def findings(
        self, explorer: Explorer, module: Module, depth: Depth, cancelled: Callable[[], bool]
    ) -> Iterator[Finding]:
        if module.is_refused or not MENTION.search(module.source.text):
            return
        from tapecheck.workspace.ignores.misspelt import misspelling  # most files have no comment

        comments, path = judged_comments(module), module.path
        yield from islice(filter(None, map(misspelling, comments)), MOST_FINDINGS)
        if self._settings.for_file(path).severity(UNUSED_IGNORE, path, Severity.INFO):
            claims = [claim for comment in comments for claim in claims_of(comment)]
            placed = [claim for claim in claims if not claim.is_misplaced]
            idle = self._idle(placed, Needs(explorer, self._settings, cancelled), module, depth)
            idle += (claim for claim in claims if claim.is_misplaced)
            by_comment = islice(groupby(idle, lambda claim: claim.comment), MOST_FINDINGS)
            yield from (unused(list(own)) for _, own in by_comment)

    def _idle(self, claims: list[Claim], needs: Needs, module: Module, depth: Depth) -> list[Claim]:
        """The quick tier makes too few runs to tell, so it only repeats what the full one said."""
        if depth is Depth.QUICK:
            confirmed = self._confirmed.get(module.path, ())
            claims = [claim for claim in claims if claim.identity in confirmed]
            return claims and needs.unmet_in_own_runs(claims, module, depth)
        idle = claims and needs.unmet_in_any_run(claims, module)
        needed = {claim.identity for claim in set(claims).difference(idle)}
        self._confirmed[module.path] = {claim.identity for claim in idle} - needed
        return idle
