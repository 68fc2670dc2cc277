"""Hostile code ends, and either the bug after it is found or a note says which limit was met."""

import json

import pytest

from command import WRITTEN, tapecheck
from tests.limits.capped import check_capped, run_capped
from tests.limits.hostile import PROGRAMS, PROLOGUE, lines

STEPS, NESTING = "limit of 250,000 steps", "nesting"
CALLS, RUNS = "limit of calls nested 40 deep", "32 runs"
# The limits that end a run. Any other program must be followed to its end.
MAY_END_AT = {
    "5,000-term sum": NESTING,
    "callable that is its own call": NESTING,
    "exponential calls": STEPS,
    "generator of itself": NESTING,
    "high derivatives": STEPS,
    "long tape walked often": STEPS,
    "stacked partials": NESTING,
}
# The limits that leave out a part, after which the run goes on.
NOTED = {
    "3,000 branches": RUNS,
    "95 nested branches": RUNS,
    "long condition": RUNS,
    "mutual recursion": CALLS,
}


@pytest.mark.parametrize("case", PROGRAMS)
def test_hostile_code(tmp_path, case):
    text = f"{PROLOGUE}{PROGRAMS[case]}\n{WRITTEN}"
    ending = check_capped(tmp_path, {"a.py": text})
    notes = "\n".join(ending.remarks)
    assert all(remark.startswith("note: a.py: ") for remark in ending.remarks), notes
    if ("a.py", text.count("\n") - 1) not in ending.culprits():
        assert case in MAY_END_AT, f"the bug after it was missed; notes: {notes}"
        assert MAY_END_AT[case] in notes
    if case in NOTED:
        assert NOTED[case] in notes


@pytest.mark.parametrize(
    ("case", "count"),
    [
        ("doubling list", 1),
        ("list that grows as it is walked", 1),
        ("5,000-term sum", 1),
        ("chain of views", 1),
        ("20,000-node tape", 0),
    ],
)
def test_the_fixes_of_a_long_run_are_fewer_and_do_not_hang(tmp_path, case, count):
    done = run_capped(tmp_path, {"a.py": f"{PROLOGUE}{PROGRAMS[case]}\n{WRITTEN}"}, "json")
    assert len(json.loads(done.stdout)[-1]["fixes"]) == count


def test_a_limit_keeps_what_was_found_before_it_and_spares_other_entry_points(tmp_path):
    function = "def later():\n" + "".join(f" {line}\n" for line in WRITTEN.splitlines())
    text = WRITTEN + function + PROLOGUE + PROGRAMS["exponential calls"]
    ending = check_capped(tmp_path, {"a.py": text})
    assert ending.culprits() == [("a.py", 4), ("a.py", 10)]
    assert "the script was checked only in part" in ending.remarks[0]


def test_a_limit_alone_does_not_fail_the_check(tmp_path):
    (tmp_path / "a.py").write_text(PROLOGUE + PROGRAMS["mutual recursion"])
    done = tapecheck(tmp_path, "check")
    assert done.returncode == 0 and CALLS in done.stderr


def test_findings_past_the_limit_are_not_dropped_in_silence(tmp_path):
    text = PROLOGUE + lines(30, "y = w.exp(); y += 1; y.sum().backward()")
    ending = check_capped(tmp_path, {"a.py": text})
    assert len(ending.findings) == 24
    assert "limit of 24 findings" in "".join(ending.remarks)
