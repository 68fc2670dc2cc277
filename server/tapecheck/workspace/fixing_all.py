"""All the fixes for a file, in rounds. A round takes those that do not bear on one another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tapecheck.checks.findings import Finding, Fix
from tapecheck.checks.fixes.verification.grouping import touch
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.text import Edit
from tapecheck.workspace.exploring.exploration import Explorer
from tapecheck.workspace.fixing import OF_COMMENTS, Fixer
from tapecheck.workspace.settings import SettingsFinder

MOST_ROUNDS_OF_FIXES = 100


@dataclass(frozen=True)
class FixAll:
    settings: SettingsFinder
    findings_of: Callable[[Explorer], Sequence[Finding]]
    unsafe: bool
    accepts: Callable[[Finding, Fix], bool]
    cancelled: Callable[[], bool]

    def fixes(self, explorer: Explorer) -> list[tuple[Finding, Fix]]:
        applied: list[tuple[Finding, Fix]] = []
        for _ in range(MOST_ROUNDS_OF_FIXES):
            edits: list[Edit] = []
            for finding, fix in self._round(explorer, edits):
                # An import that an earlier fix added is there already.
                own = [edit for edit in fix.edits if edit not in edits]
                applied.append((finding, replace(fix, edits=tuple(_after(edits, own)))))
                edits += own
            if not edits:
                break
            programs, paths = explorer.programs, {edit.path for edit in edits}
            explorer = explorer.on(programs.trying(programs.source(p).edited(edits) for p in paths))
        return applied

    def _round(self, explorer: Explorer, made: Sequence[Edit]) -> Iterator[tuple[Finding, Fix]]:
        """The first fix, and those of its group. Within an entry point, none overtakes another."""
        findings = self.findings_of(explorer)
        fixer = Fixer(explorer, self.settings, findings, self.cancelled)
        group = None
        waiting: set[Entry | None] = set()
        for finding in findings:
            entry = finding.witness.entry if isinstance(finding.witness, Scenario) else None
            if entry in waiting or (group is OF_COMMENTS and entry is not None):
                continue
            offer = next(fixer.offers(finding), None)
            if offer is None or not (self.unsafe or offer.fix.safe):
                continue
            is_in_the_way = group is OF_COMMENTS and _touches(offer.fix, made)
            if group is not None and (offer.group is not group or is_in_the_way):
                waiting.add(entry)
            elif self.accepts(finding, offer.fix):
                yield finding, offer.fix
                if (group := offer.group) is None:
                    return


def _touches(fix: Fix, made: Sequence[Edit]) -> bool:
    return any(touch(edit, other) for edit in fix.edits for other in made)


def _after(made: Sequence[Edit], edits: Sequence[Edit]) -> Iterator[Edit]:
    """Edits to the text before those that were made, as edits to the text that those leave."""
    for edit in edits:
        earlier = (each for each in made if each.end <= edit.start and each.path == edit.path)
        shift = sum(len(each.new_text) - (each.end - each.start) for each in earlier)
        yield replace(edit, start=edit.start + shift, end=edit.end + shift)
