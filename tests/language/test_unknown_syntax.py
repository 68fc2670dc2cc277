"""To stand for the syntax of a later Python, `match` and `a if b else c` are made unknown."""

import ast

import pytest

import oracle
from new_syntax import PROGRAMS
from snippets import check
from tapecheck.interpreter.execution.expressions import EXPRESSIONS, OBSERVED_EXPRESSIONS
from tapecheck.interpreter.execution.statements import STATEMENTS
from tapecheck.interpreter.execution.unknown_syntax import evaluate_unknown, execute_unknown
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.workspace import Workspace
from trees import plant


@pytest.fixture
def later_python(monkeypatch):
    monkeypatch.setitem(STATEMENTS, ast.Match, execute_unknown)
    for handlers in (EXPRESSIONS, OBSERVED_EXPRESSIONS):
        monkeypatch.setitem(handlers, ast.IfExp, evaluate_unknown)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.old)
def test_pytorch_agrees_with_what_is_expected_of_new_syntax(program):
    check(program.spelled(program.old))


@pytest.mark.parametrize(
    "renewal",
    [
        "match 1:\n    case _: losses[0] = a.exp().sum()",
        "match 1:\n    case _: losses = [a.exp().sum()]",
        "match 1:\n    case _: renew()",
        "renew() if True else None",
        "losses = [a.exp().sum()] if True else losses",
        "(losses := [a.exp().sum()]) if True else None",
    ],
)
def test_no_finding_rests_on_what_unknown_syntax_may_have_changed(later_python, renewal):
    check(
        "#- use leaves\n"
        "def renew():\n    losses[0] = a.exp().sum()\n"
        f"losses = [a.exp().sum()]\nlosses[0].backward()\n{renewal}\nlosses[0].backward()"
    )


def test_what_unknown_syntax_cannot_reach_is_still_checked(later_python):
    check("""
        #- use leaves
        loss = a.exp().sum()
        match 1:
            case _: scale = torch.ones(1) if b.ndim else 2
        loss.numpy()  # error: needs-detach
    """)


@pytest.mark.parametrize("action", ["break", "optimizer.zero_grad()"])
def test_a_run_ends_with_a_note_where_unknown_syntax_jumps_or_trains(
    later_python, tmp_path, action
):
    text = (
        "import torch\nw = torch.ones(1, requires_grad=True)\noptimizer = torch.optim.SGD([w])\n"
        "for _ in range(3):\n    w.exp().sum().backward()\n    optimizer.step()\n"
        f"    match 1:\n        case _: {action}\n"
    )
    report = Workspace([plant(tmp_path, {"a.py": text})]).check(tmp_path / "a.py")
    assert oracle.run(tmp_path / "a.py").rule is None
    assert not report.findings
    [note] = report.notes
    assert note.kind is NoteKind.LIMIT
    assert note.message.endswith("the syntax that tapecheck knows, at Python's `Match`")
