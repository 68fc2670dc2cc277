"""Work out the fixed texts, one file after another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from tapecheck.checks.findings import Finding, Fix
from tapecheck.cli.faults import internal_error
from tapecheck.cli.file_names import FileNames
from tapecheck.cli.plan import Plan
from tapecheck.cli.results import Remark
from tapecheck.cli.terminal import progress
from tapecheck.source.reading import Unreadable
from tapecheck.source.replacing import CHANGED, Unwritable, require_replaceable
from tapecheck.workspace.workspace import Workspace, never


def plan_fixes(
    workspace: Workspace, files: Sequence[Path], names: FileNames, *, unsafe: bool, saves: bool
) -> Plan:
    """Fixes for what `files` report. If they are to be saved, only those that can be."""
    planner = _Planner(workspace, names, unsafe, saves)
    with progress("Fixing", len(files)) as advance:
        for file in files:
            try:
                planner.fix(file)
            except Unreadable as error:
                planner.plan.refuse(Unwritable(file, f"{CHANGED} ({error.cause})"))
            except Exception as error:
                planner.plan.refused.add(names.chosen(file))
                planner.plan.remarks.append(internal_error("fixing", file, error))
            advance(1)
    return planner.plan


def refusals_to_save(paths: Iterable[Path]) -> list[Unwritable]:
    refusals = []
    for path in paths:
        try:
            require_replaceable(path)
        except Unwritable as refusal:
            refusals.append(refusal)
    return refusals


class _Planner:
    """The workspace takes each name of a linked file for a file of its own, with its own text.

    So a fix waits for another pass if it rests on a name whose text is behind.
    """

    def __init__(self, workspace: Workspace, names: FileNames, unsafe: bool, saves: bool) -> None:
        self.plan = Plan()
        self._workspace = workspace
        self._names = names
        self._unsafe = unsafe
        self._saves = saves
        self._edited_as: dict[Path, Path] = {}  # in this pass, each file's one name
        self._behind: set[Path] = set()  # the names that a fix waits for

    def fix(self, file: Path) -> None:
        self._workspace.source(file)  # raises if it has gone since it was checked
        waited_for: set[Path] = set()
        while True:
            self._edited_as, self._behind = {}, set()
            for _, fix in self._workspace.fix_all(file, self._unsafe, never, self._accepts):
                self._apply(fix)
            if self._behind <= waited_for:
                return
            waited_for |= self._behind
            self._catch_up(self._behind)

    def _accepts(self, finding: Finding, fix: Fix) -> bool:
        edited = {edit.path for edit in fix.edits}
        if not self._may_edit(sorted(set(map(self._names.chosen, edited))), finding.rule):
            return False
        read = {place.span.path for place in (finding.culprit, *finding.related)}
        edited_as = {self._names.chosen(name): name for name in edited} | self._edited_as
        behind = {name for name in edited if edited_as[self._names.chosen(name)] != name}
        behind |= set(filter(self._is_behind, edited | read))
        self._behind |= behind
        if not behind:
            self._edited_as = edited_as
        return not behind

    def _may_edit(self, files: Sequence[Path], rule: str) -> bool:
        outside = [file for file in files if file not in self._names.checked]
        for file in outside:
            message = f"not among the checked files, so its {rule} fix is left out"
            self.plan.remarks.append(Remark.note(file, message))
        refusals = refusals_to_save(files) if self._saves and not outside else []
        for refusal in refusals:
            self.plan.refuse(refusal)
        return not (outside or refusals)

    def _is_behind(self, name: Path) -> bool:
        file, source = self._names.chosen(name), self._workspace.source
        return self._edited_as.get(file, name) != name or not source(name).has_code_of(source(file))

    def _apply(self, fix: Fix) -> None:
        edits = [replace(edit, path=self._names.chosen(edit.path)) for edit in fix.edits]
        fixed = [self._workspace.source(path).edited(edits) for path in {e.path for e in edits}]
        self.plan.add_fix(fixed)
        for source in fixed:
            self._workspace.open(source)
        self._catch_up({edit.path for edit in fix.edits})

    def _catch_up(self, names: Iterable[Path]) -> None:
        for name in names:
            source = self._workspace.source(self._names.chosen(name))
            self._workspace.open(replace(source, path=name))
