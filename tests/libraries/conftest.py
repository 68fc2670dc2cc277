import os
from textwrap import dedent

import pytest

import oracle
from tapecheck.checks.findings import Severity
from tapecheck.workspace.workspace import Workspace

os.environ["HF_HUB_OFFLINE"] = "1"


class Judge:
    """Compares our findings with what the real library does."""

    def __init__(self, folder):
        self.path = folder / "program.py"

    def real(self, program):
        self.path.write_text(dedent(program), encoding="utf-8")
        outcome = oracle.run(self.path)
        assert outcome.rule != "other", outcome.message
        return outcome

    def findings(self):
        report = Workspace().check(self.path)
        assert not report.notes
        return [finding for finding in report.findings if finding.severity is not Severity.INFO]

    def agrees(self, program):
        """We predict the rule that PyTorch raises, at its line, or nothing. Returns the rule."""
        outcome, findings = self.real(program), self.findings()
        assert [finding.rule for finding in findings] == ([outcome.rule] if outcome.rule else [])
        for finding in findings:
            text = self.path.read_text(encoding="utf-8")
            raising = [place for place in (finding.culprit, *finding.related) if place.raises]
            lines = [text.count("\n", 0, place.span.start) + 1 for place in raising]
            assert outcome.place[1] in lines
        return outcome.rule

    def works(self, program):
        assert self.agrees(program) is None

    def fails(self, program, rule, fixable=True):
        assert self.agrees(program) == rule
        if fixable:
            text = dedent(program)
            fixes = Workspace().fix_all(self.path, unsafe=True)
            assert fixes
            for _, fix in fixes:
                for edit in sorted(fix.edits, key=lambda edit: edit.start, reverse=True):
                    text = text[: edit.start] + edit.new_text + text[edit.end :]
            assert self.real(text).rule is None, text

    def without_caller(self, program, caller, rule):
        """The real library is given the lines that start the training, and we are not."""
        assert self.real(dedent(program) + dedent(caller)).rule == rule
        self.path.write_text(dedent(program), encoding="utf-8")
        assert [finding.rule for finding in self.findings()] == ([rule] if rule else [])


@pytest.fixture
def judge(tmp_path):
    return Judge(tmp_path)
