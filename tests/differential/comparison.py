"""Findings agree with PyTorch, a fix removes the exception, and a safe one changes nothing else."""

import ast
import difflib
from enum import StrEnum
from typing import NamedTuple

from tapecheck.checks.findings import Severity
from tapecheck.workspace.fixing_all import MOST_ROUNDS_OF_FIXES
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.workspace import Workspace
from tests import forgiven, oracle
from tests.oracle import EXCEPTION_RULES


class Kind(StrEnum):
    INVALID = "fails for a reason that is not compared"
    SILENT = "works, no alarm"
    FALSE_ALARM = "false alarm"
    CAUGHT = "caught"
    MISSED = "missed"
    CRASH = "analysis crashes"
    NO_FIX = "no fix offered"
    FIXED = "fixed"
    ANOTHER_CAUSE = "fixed one cause; the line still raises for another, reported without a fix"
    UNPARSABLE = "fix does not parse"
    DIVERGES = "fixes do not converge"
    STILL_RAISES = "fix leaves the exception"
    BREAKS = "fix leads to a failure outside autograd"
    NO_SAFE_FIX = "no safe fix offered"
    UNCHANGED = "safe fixes change no value and no gradient"
    UNCHANGED_SO_FAR = "likewise, up to an error that cannot be forgiven"
    HARMFUL = "a safe fix changes a value or a gradient"
    SAME_WEIGHTS = "followed, and flow names the weights that PyTorch does"
    ZEROS = "likewise, but for zeros that PyTorch makes up where no gradient comes"
    NOT_FOLLOWED = "some backward is not followed; the others agree"
    OTHER_WEIGHTS = "flow names other weights than PyTorch"


AGREEMENTS = {
    *(Kind.INVALID, Kind.SILENT, Kind.CAUGHT, Kind.NO_FIX, Kind.FIXED, Kind.ANOTHER_CAUSE),
    *(Kind.NO_SAFE_FIX, Kind.UNCHANGED, Kind.UNCHANGED_SO_FAR),
    *(Kind.SAME_WEIGHTS, Kind.ZEROS, Kind.NOT_FOLLOWED),
}


class Verdict(NamedTuple):
    kind: Kind
    rule: str | None = None
    detail: str = ""


class Trial:
    """One program, as PyTorch and tapecheck each see it."""

    def __init__(self, text, path):
        path.write_text(text, encoding="utf-8")
        self.text, self.path = text, path
        outcome = oracle.run(path)
        self.rule, self.line = outcome.rule, outcome.place and outcome.place[1]
        self.raised = f"line {self.line}: {outcome.message[:160]}" if self.rule else "runs"
        self.workspace = Workspace()

    def alarms(self):
        report = self.workspace.check(self.path)
        for note in report.notes:
            if note.kind is NoteKind.INTERNAL:
                raise RuntimeError(note.message)
        findings = report.findings
        return [f for f in findings if f.rule in EXCEPTION_RULES and f.severity != Severity.INFO]

    def predictions(self):
        """The findings that foretell the exception that PyTorch raised."""
        return [f for f in self.alarms() if f.rule == self.rule and self.line in self._lines(f)]

    def _lines(self, finding):
        return {
            self.text.count("\n", 0, place.span.start) + 1
            for place in (finding.culprit, *finding.related)
        }

    def edited(self, fixes):
        source = self.workspace.source(self.path)
        for fix in fixes:
            source = source.edited(fix.edits)
        return source.text


def compare_findings(text, path):
    trial = Trial(text, path)
    if trial.rule == "other":
        return Verdict(Kind.INVALID, None, trial.raised)
    alarms = trial.alarms()
    detail = "\n".join([f"PyTorch: {trial.raised}", *(f"{f.rule}: {f.message}" for f in alarms)])
    if trial.rule is not None:
        return Verdict(Kind.CAUGHT if trial.predictions() else Kind.MISSED, trial.rule, detail)
    if alarms:
        return Verdict(Kind.FALSE_ALARM, f"{alarms[0].rule} {alarms[0].severity}", detail)
    return Verdict(Kind.SILENT)


def compare_fix(text, path):
    before = Trial(text, path)
    if before.rule in (None, "other"):
        return Verdict(Kind.SILENT if before.rule is None else Kind.INVALID)
    offers = (before.workspace.fixes(finding) for finding in before.predictions())
    if not (fixes := next(filter(None, offers), None)):
        return Verdict(Kind.NO_FIX, before.rule, before.raised)
    steps = [(before.raised, fixes[0])]

    def verdict(kind, after):
        story = [f"{problem}\nfix: {fix.title}" for problem, fix in steps]
        return Verdict(kind, before.rule, "\n".join([*story, f"then: {after}"]))

    try:
        ast.parse(edited := before.edited(fixes[:1]))
        once = Trial(edited, path)
        is_foreseen = bool(once.predictions())
        further = once.workspace.fix_all(path, unsafe=True)
        steps += [(finding.message, fix) for finding, fix in further]
        ast.parse(edited := once.edited(fix for _, fix in further))
    except SyntaxError as error:
        return verdict(Kind.UNPARSABLE, error)
    if _raises_alike(before, once) and not is_foreseen:
        return verdict(Kind.STILL_RAISES, once.raised)
    last = Trial(edited, path) if further else once
    if len(further) >= MOST_ROUNDS_OF_FIXES or last.workspace.fix_all(path, unsafe=True):
        return verdict(Kind.DIVERGES, last.raised)
    if last.rule == "other":
        # With the message, shrinking cannot trade this failure for one that it causes itself.
        return verdict(Kind.BREAKS, last.raised)._replace(rule=last.raised.split(": ", 1)[1][:50])
    if _raises_alike(before, last):
        return verdict(Kind.ANOTHER_CAUSE if last.predictions() else Kind.STILL_RAISES, last.raised)
    return verdict(Kind.FIXED, last.raised)


def compare_safe_fixes(text, path):
    """Each safe fix alone, and then all that `--fix` applies."""
    trial = Trial(text, path)
    if trial.rule in (None, "other"):
        return Verdict(Kind.SILENT if trial.rule is None else Kind.INVALID)
    workspace = trial.workspace
    offers = (fix for f in workspace.check(path).findings for fix in workspace.fixes(f))
    sequences = [[fix] for fix in offers if fix.safe]
    if not sequences:
        return Verdict(Kind.NO_SAFE_FIX, trial.rule)
    sequences.append([fix for _, fix in workspace.fix_all(path, unsafe=False)])
    texts = {trial.edited(fixes): fixes for fixes in sequences}
    original = forgiven.run(path)
    for edited, fixes in texts.items():
        path.write_text(edited, encoding="utf-8")
        if difference := forgiven.first_difference(original, forgiven.run(path)):
            story = [f"fix: {fix.title}" for fix in fixes]
            return Verdict(Kind.HARMFUL, trial.rule, "\n".join([*story, difference]))
    return Verdict(Kind.UNCHANGED_SO_FAR if original.outcome.rule else Kind.UNCHANGED, trial.rule)


def _raises_alike(before, after):
    """The same exception, on the same line or on what an edit made of that line."""
    if after.rule != before.rule:
        return False
    old, new = ([line.strip() for line in trial.text.split("\n")] for trial in (before, after))
    return any(
        after.line - new_start == before.line - old_start
        if tag == "equal"
        else new_start < after.line <= new_end
        for tag, old_start, old_end, new_start, new_end in difflib.SequenceMatcher(
            None, old, new, autojunk=False
        ).get_opcodes()
        if old_start < before.line <= old_end
    )
