"""The model-written, model-labelled programs of tests/cases, judged by real PyTorch."""

import csv
import shutil
from pathlib import Path

import pytest

import oracle
from oracle import EXCEPTION_RULES
from snippets import covers, has_gradients
from tapecheck.source.reading import write
from tapecheck.workspace.workspace import Workspace

CASES = Path(__file__).parents[1] / "cases"
MOST_FIXES = 6


def each(ending):
    cases = [case for case in sorted(CASES.glob("*/*")) if case.stem.endswith(ending)]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.stem)


def stage(case, root):
    """Copy a case under a name that tells the analysis nothing."""
    if case.is_dir():
        shutil.copytree(case, root)
    else:
        root.mkdir()
        shutil.copyfile(case, root / "main.py")
    return root


def predicted_exceptions(workspace, root):
    reports = [workspace.check(path) for path in sorted(root.rglob("*.py"))]
    assert not [note.message for report in reports for note in report.notes]
    findings = (f for report in reports for f in report.findings if f.rule in EXCEPTION_RULES)
    return list({(f.rule, f.culprit.span.path, f.culprit.span.start): f for f in findings}.values())


def culprits(case, root):
    rows = csv.reader(case.with_name("culprits.tsv").read_text().splitlines(), delimiter="\t")
    places = (place.split(":") for place in dict(rows)[case.name].split())
    return [(root / name, int(line)) for name, line in places]


def most_weights_trained(outcome):
    """By any one step."""
    return max(sum(has_gradients([gradient]) for gradient in step) for step in outcome.gradients)


@each("_works")
def test_a_working_program_gets_no_alarm(case, tmp_path):
    root = stage(case, tmp_path / "project")
    assert oracle.run(root / "main.py").message == ""
    assert [f.message for f in predicted_exceptions(Workspace([root]), root)] == []


@each("_fails")
def test_a_failing_program_is_caught_on_its_culprit(case, tmp_path):
    root = stage(case, tmp_path / "project")
    truth = oracle.run(root / "main.py")
    hits = [
        finding
        for finding in predicted_exceptions(Workspace([root]), root)
        if finding.rule == truth.rule
        and any(covers(place, *truth.place) for place in (finding.culprit, *finding.related))
    ]
    assert hits, truth.message
    assert any(covers(hits[0].culprit, *place) for place in culprits(case, root)), hits[0].message


@each("_fails")
def test_its_traceback_gives_the_culprit_first(case, tmp_path):
    log = oracle.run(stage(case, tmp_path / "elsewhere") / "main.py").log
    root = stage(case, tmp_path / "project")
    first, *_ = Workspace([root]).why(log).answers
    assert any(covers(first.culprit, *place) for place in culprits(case, root)), first.message


@each("_fails")
def test_fixes_that_clear_a_program_leave_it_training(case, tmp_path):
    root = stage(case, tmp_path / "project")
    for _ in range(MOST_FIXES):
        workspace = Workspace([root])
        if not (findings := predicted_exceptions(workspace, root)):
            break
        if not (fixes := [fix for finding in findings for fix in workspace.fixes(finding)]):
            # Where no edit verifies, the finding must say what to do, and be true.
            assert case.parent.name != "core"
            assert all(finding.advice for finding in findings)
            assert oracle.run(root / "main.py").rule in {finding.rule for finding in findings}
            return
        for path in {edit.path for edit in fixes[0].edits}:
            write(workspace.source(path).edited(fixes[0].edits))
    fixed = oracle.run(root / "main.py")
    assert fixed.message == ""
    twin = case.with_name(case.name.replace("_fails", "_works"))
    if not twin.exists():
        twin = case.with_name("carried_state_works.py")  # which its variants share
    reference = oracle.run(stage(twin, tmp_path / "twin") / "main.py")
    if any(map(has_gradients, reference.gradients)):  # some have no optimizer, or a closure
        assert len(fixed.gradients) >= len(reference.gradients)
        assert most_weights_trained(fixed) >= most_weights_trained(reference)
