"""Findings share their verification, and each gets the fixes that it would get alone."""

import textwrap
from functools import partial

import pytest

import oracle
from tapecheck.checks.fixes.verification import grouping, safety, value_numbering
from tapecheck.checks.fixes.verification.candidates import Candidate
from tapecheck.checks.fixes.verification.offering import Verifier
from tapecheck.incremental import programs
from tapecheck.runs import running
from tapecheck.workspace.workspace import Workspace
from trees import plant

HEAD = """\
import torch
from torch import nn
shared = torch.ones(3, requires_grad=True)
"""
BUGS = {
    "write": "w = torch.ones(3, requires_grad=True)\ny = w.exp()\ny += 1\ny.sum().backward()\n",
    "write behind one weight": "y = shared.exp()\ny *= 2\ny.sum().backward()\n",
    "wider dtype": "y = shared.exp()\ny += torch.ones(3).double()\ny.sum().backward()\n",
    "twice": """\
model = nn.Linear(3, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    hidden = model(torch.ones(2, 3))
    first = (hidden * hidden).mean()
    second = hidden.abs().mean()
    optimizer.zero_grad()
    first.backward()
    second.backward()
    optimizer.step()
""",
    "carried": """\
cell = nn.RNNCell(3, 3)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(2, 3)
for step in range(3):
    state = cell(torch.ones(2, 3), state)
    optimizer.zero_grad()
    state.mean().backward()
    optimizer.step()
""",
    "array": "y = shared * 2\nprint(y.numpy())\ny.sum().backward()\n",
    "leaf": """\
w = torch.ones(3, requires_grad=True)
for step in range(3):
    (w * w).sum().backward()
    w -= 0.1 * w.grad
    w.grad.zero_()
""",
    "alias": "y = shared.exp()\nz = y\ny += 1\n(y + z).sum().backward()\n",
    "alias on a rare path": """\
y = shared.exp()
z = y
y += 1
y.sum().backward()
if torch.rand(1).item() > 2:
    print(z)
""",
    "two writes": "y = shared.exp()\ny += 1\ny *= 2\ny.sum().backward()\n",
    "chain": "y = shared\n" + "y = y.tanh()\ny *= 2\n" * 3 + "y.sum().backward()\n",
    "counted twice": "loss = shared.exp().sum()\nloss.backward()\nloss.backward()\n",
    "lost loss": "y = torch.tensor((shared * 2).numpy(), requires_grad=True)\ny.sum().backward()\n",
}


def as_script(blocks):
    return HEAD + "".join(blocks)


def as_functions(blocks):
    bodies = (textwrap.indent(block, "    ") for block in blocks)
    return HEAD + "".join(f"def train{n}():\n{body}" for n, body in enumerate(bodies))


def as_calls(blocks):
    return as_functions(blocks) + "".join(f"train{n}()\n" for n in range(len(blocks)))


def offered(path):
    workspace = Workspace([path.parent], watch=False)
    findings = workspace.check(path).findings
    fixer = workspace.fixer(findings)
    return [list(fixer.fixes(finding)) for finding in findings]


def fixed(path, unsafe):
    workspace = Workspace([path.parent], watch=False)
    source = workspace.source(path)
    for _, fix in workspace.fix_all(path, unsafe):
        source = source.edited(fix.edits)
    return source.text


def require_the_same_without_shortcuts(path, monkeypatch):
    results = offered(path), fixed(path, False), fixed(path, True)
    with monkeypatch.context() as patch:
        patch.setattr(grouping, "apart", lambda first, others: [first])
        patch.setattr(grouping, "alike", lambda first, others: [first])
        patch.setattr(Verifier, "_unrivalled", lambda self, doubted, later: ())
        patch.setattr(Candidate, "may_matter_to", lambda self, run: True)
        assert results == (offered(path), fixed(path, False), fixed(path, True))
    return results[0]


@pytest.mark.parametrize("shape", [as_script, as_functions])
@pytest.mark.parametrize("bug", BUGS)
def test_a_repeated_bug(tmp_path, monkeypatch, shape, bug):
    path = plant(tmp_path, {"a.py": shape([BUGS[bug]] * 3)}) / "a.py"
    assert len(require_the_same_without_shortcuts(path, monkeypatch)) >= 3


@pytest.mark.parametrize("shape", [as_script, as_calls])
@pytest.mark.parametrize("odd", ["wider dtype", "alias", "alias on a rare path", "two writes"])
def test_a_doubt_stays_with_its_own_fix(tmp_path, monkeypatch, shape, odd):
    blocks = [BUGS["write"], BUGS[odd], BUGS["write"], BUGS["write"], BUGS["array"]]
    path = plant(tmp_path, {"a.py": shape(blocks)}) / "a.py"
    assert require_the_same_without_shortcuts(path, monkeypatch)[0][0].safe


def test_a_fix_on_another_ones_rare_path_is_not_taken_along(tmp_path, monkeypatch):
    rare = "if torch.rand(1).item() > 2:\n    train1()\n"
    text = as_functions([rare + BUGS["write"], BUGS["alias"], BUGS["write"]])
    require_the_same_without_shortcuts(plant(tmp_path, {"a.py": text}) / "a.py", monkeypatch)


def test_fixes_that_need_one_import_add_it_once(tmp_path, monkeypatch):
    update = (
        "for w in nn.Linear(3, 3).parameters():\n    (w * w).sum().backward()\n    w -= w.grad\n"
    )
    text = as_calls([update] * 3).replace(HEAD, "from torch import nn\n")
    path = plant(tmp_path, {"a.py": text}) / "a.py"
    require_the_same_without_shortcuts(path, monkeypatch)
    path.write_text(text := fixed(path, True))
    assert text.count("import torch\n") == 1
    assert oracle.run(path).rule is None


@pytest.mark.parametrize("bug", ["write", "chain", "twice", "carried", "array", "leaf"])
def test_pytorch_runs_what_one_round_has_fixed(tmp_path, bug):
    path = plant(tmp_path, {"a.py": as_script([BUGS[bug]] * 3)}) / "a.py"
    assert oracle.run(path).rule is not None
    path.write_text(fixed(path, unsafe=bug == "carried"))
    assert oracle.run(path).rule is None


@pytest.fixture
def work(monkeypatch):
    """The steps of all runs, and the characters that are parsed for edits."""
    counts = {"steps": 0, "characters": 0}
    finish, parse = running.finish, programs.parse_edited

    def counted_finish(run, observer):
        try:
            return finish(run, observer)
        finally:
            counts["steps"] += run.vm.steps

    def counted_parse(source, original):
        counts["characters"] += len(source.text)
        return parse(source, original)

    monkeypatch.setattr(running, "finish", counted_finish)
    monkeypatch.setattr(programs, "parse_edited", counted_parse)
    return counts


@pytest.mark.parametrize("shape", [as_script, as_functions])
@pytest.mark.parametrize(
    ("bug", "job"),
    [
        *((bug, offered) for bug in ("write behind one weight", "wider dtype", "twice", "array")),
        *((bug, partial(fixed, unsafe=True)) for bug in ("write", "carried", "leaf")),
    ],
)
def test_the_work_grows_as_the_findings_do(tmp_path, work, shape, bug, job):
    totals = []
    for count in (3, 12):
        job(plant(tmp_path / str(count), {"a.py": shape([BUGS[bug]] * count)}) / "a.py")
        totals.append(dict(work))
        work.update(steps=0, characters=0)
    few, many = totals
    assert all(0 < many[kind] <= 4.5 * few[kind] for kind in few), totals


def test_the_best_fix_needs_no_rival_tried_where_none_can_be_safe(tmp_path, monkeypatch, work):
    branches = "".join(f"if flag{n}:\n    shared.sum().backward()\n" for n in range(3))
    path = plant(tmp_path, {"a.py": as_script([branches, BUGS["write"]])}) / "a.py"
    monkeypatch.setattr(safety, "COMPARED_STEPS", 1)
    [fixes] = require_the_same_without_shortcuts(path, monkeypatch)
    assert [fix.safe for fix in fixes] == [False] * 3
    workspace = Workspace([tmp_path], watch=False)
    [finding] = workspace.check(path).findings
    work.update(characters=0)
    assert workspace.fixer([finding]).best(finding) == fixes[0]
    assert work["characters"] < 2 * len(path.read_text())


def test_a_run_with_too_many_values_to_look_at_makes_no_fix_safe(tmp_path, monkeypatch):
    path = plant(tmp_path, {"a.py": as_script(["rows = [shared] * 50\n", BUGS["write"]])}) / "a.py"
    assert offered(path)[0][0].safe
    monkeypatch.setattr(value_numbering, "MOST_OBSERVED_VALUES", 20)
    assert not offered(path)[0][0].safe
