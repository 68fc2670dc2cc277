"""A seeded sample of the long mode, and the disagreements that it once found."""

from collections import Counter
from itertools import islice
from pathlib import Path

import pytest

from tests.differential.comparison import (
    AGREEMENTS,
    Kind,
    compare_findings,
    compare_fix,
    compare_safe_fixes,
)
from tests.differential.learning.comparison import compare_flow
from tests.differential.learning.programs import learning_programs
from tests.differential.sampling import distinct_programs
from tests.differential.shrinking import shrink

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*.py"))
FLOW_REGRESSIONS = sorted((Path(__file__).parent / "learning" / "regressions").glob("*.py"))
GENERATED_FAILURES = {
    *("backward-twice", "saved-tensor-modified", "leaf-modified", "view-modified", "no-graph"),
    *("unused-grad-input", "non-scalar-backward", "needs-detach", "not-a-leaf", "inference-tensor"),
    "missing-gradient",
}


def verdicts(compare, seed, count, folder, programs=distinct_programs):
    texts = islice(programs(seed), count)
    return {text: compare(text, folder / "train.py") for text in texts}


def stories(found, kinds):
    return [f"{text}\n{v.kind}\n{v.detail}" for text, v in found.items() if v.kind in kinds]


def test_findings_agree_with_pytorch(tmp_path):
    found = verdicts(compare_findings, "findings", 500, tmp_path)
    counts = Counter(verdict.kind for verdict in found.values())
    assert not stories(found, {Kind.FALSE_ALARM, Kind.MISSED})
    # A generator that wrote only one kind of program would prove little.
    assert min(counts[Kind.SILENT], counts[Kind.CAUGHT]) > len(found) / 3
    assert {v.rule for v in found.values() if v.kind is Kind.CAUGHT} == GENERATED_FAILURES


def test_preferred_fixes_remove_the_exception(tmp_path):
    found = verdicts(compare_fix, "fixes", 80, tmp_path)
    counts = Counter(verdict.kind for verdict in found.values())
    assert not stories(found, set(Kind) - AGREEMENTS)
    assert counts[Kind.FIXED] > counts[Kind.NO_FIX]


def test_safe_fixes_change_no_value_and_no_gradient(tmp_path):
    found = verdicts(compare_safe_fixes, "safe fixes", 120, tmp_path)
    assert not stories(found, set(Kind) - AGREEMENTS)
    assert sum(verdict.kind is Kind.UNCHANGED for verdict in found.values()) >= 5


def test_flow_names_the_weights_that_pytorch_reaches_and_changes(tmp_path):
    found = verdicts(compare_flow, "flow", 150, tmp_path, learning_programs)
    assert not stories(found, set(Kind) - AGREEMENTS)
    followed = Counter(v.rule for v in found.values() if v.kind is Kind.SAME_WEIGHTS)
    assert followed["plain"] > len(found) / 2
    assert followed["DDP"] >= 5


@pytest.mark.parametrize("program", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(program, tmp_path):
    verdict = compare_findings(program.read_text(encoding="utf-8"), tmp_path / "train.py")
    expected = Kind.CAUGHT if program.stem.endswith("_fails") else Kind.SILENT
    assert verdict.kind is expected, verdict.detail


@pytest.mark.parametrize("program", FLOW_REGRESSIONS, ids=lambda path: path.stem)
def test_flow_regression(program, tmp_path):
    verdict = compare_flow(program.read_text(encoding="utf-8"), tmp_path / "train.py")
    assert verdict.kind is Kind.SAME_WEIGHTS, verdict.detail


def test_shrinking_keeps_only_what_matters():
    text = "a = 1\nfor i in range(2):\n    b = 2\n    c = 3\nd = 4\n"
    assert shrink(text, lambda smaller: "c = 3" in smaller) == "c = 3\n"
