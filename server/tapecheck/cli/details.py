"""From a finding to a result, with as much of the slow work as its output format shows."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum, auto
from typing import TYPE_CHECKING

from tapecheck.checks.findings import Finding
from tapecheck.cli.results import Result
from tapecheck.cli.shown_fixes import ShownFix
from tapecheck.workspace.workspace import Workspace

if TYPE_CHECKING:
    from tapecheck.workspace.fixing import Fixer


class Detail(Enum):
    NONE = auto()
    BEST_FIX = auto()
    ALL_FIXES = auto()
    SARIF = auto()  # all fixes, as edits of whole files, and a fingerprint


DETAIL_OF_FORMAT = {
    "full": Detail.BEST_FIX,
    "concise": Detail.NONE,
    "json": Detail.ALL_FIXES,
    "github": Detail.NONE,
    "sarif": Detail.SARIF,
}


def detailed(finding: Finding, workspace: Workspace, detail: Detail, fixer: Fixer) -> Result:
    if detail is Detail.NONE:
        return Result.of(finding)
    if detail is Detail.SARIF:
        from tapecheck.cli.fingerprints import fingerprint

        shown = (ShownFix.in_files(fix, workspace.source) for fix in fixer.affordable(finding))
        result = Result.of(finding, tuple(filter(None, shown)))
        return replace(result, fingerprint=fingerprint(finding.culprit.span))
    fixes = fixer.affordable(finding) if detail is Detail.ALL_FIXES else [fixer.best(finding)]
    return Result.of(finding, tuple(ShownFix.of(fix, workspace.source) for fix in fixes if fix))
