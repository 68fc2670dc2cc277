"""Flips that change nothing share a run, without hiding one that does."""

from textwrap import dedent

import pytest

import oracle
from snippets import check
from tapecheck.runs.limits import MOST_CALLERS, MOST_RUNS
from tapecheck.workspace.exploring import exploration
from tapecheck.workspace.workspace import Depth, Workspace
from tests.incremental.project import Project
from trees import plant

HELPERS = """\
import os, torch
w = torch.ones(2, requires_grad=True)
def report(value):
    print(value)
def cut():
    state[0] = state[0].detach()
state = [torch.ones(2)]
"""
REPORTS = "".join(f"    if os.getenv('LOG{n}'):\n        report(step)\n" for n in range(6))
TRAINING = f"""\
{HELPERS}for step in range(3):
    state[0] = state[0] * w
    state[0].sum().backward()
    cut()
{REPORTS}"""


def test_flips_that_leave_the_tape_alone_share_one_run(tmp_path):
    project = Project(tmp_path, {"train.py": TRAINING})
    assert (project.first_runs, project.findings) == (2, [])
    assert project.replace("train.py", "    cut()\n", "    cut()  # truncate\n") == 0


def test_a_flip_that_cannot_change_its_branch_gets_no_run(tmp_path):
    text = f"{HELPERS}gpus = 1\nif os.getenv('PATH') and gpus > 1:\n    w += 1\n"
    project = Project(tmp_path, {"train.py": text})
    assert (project.first_runs, project.findings) == (1, [])


def test_a_flip_that_can_change_its_branch_in_a_later_round():
    check("""
        import os, torch
        w = torch.ones(2, requires_grad=True)
        warms_up = os.getenv("UNSET")
        for step in range(50):
            y = w.exp()
            if warms_up and step > 20:
                y = y.clone()
            if step > 20:
                y += 1  # warning: saved-tensor-modified
            y.sum().backward()
    """)


def test_an_option_that_leads_to_another_backward_comes_within_the_budget(tmp_path):
    writes = "".join(f"if os.getenv('SHIFT{n}'):\n    state[0].add_(1)\n" for n in range(MOST_RUNS))
    training = dedent("""\
        parser = argparse.ArgumentParser()
        parser.add_argument("--scaled", action="store_true")
        scale = None
        if parser.parse_args().scaled:
            scale = 8
        loss = (w * state[0]).sum()
        if scale is None:
            loss.backward()
        else:
            (loss * scale).backward()
            loss.backward()
    """)
    project = Project(tmp_path, {"train.py": f"import argparse\n{HELPERS}{writes}{training}"})
    assert [rule for rule, _ in project.findings] == ["backward-twice"]
    assert oracle.run(project.checked).rule is None
    assert oracle.run(project.checked, ["--scaled"]).rule == "backward-twice"


def test_an_edit_that_makes_one_of_them_matter(tmp_path):
    project = Project(tmp_path, {"train.py": TRAINING})
    project.replace("train.py", "    cut()\n", "    if os.getenv('CUT'):\n        cut()\n")
    assert project.findings == [("backward-twice", 9)]
    assert oracle.run(plant(tmp_path, project.texts) / "train.py").rule == "backward-twice"


@pytest.mark.parametrize("cure", ["cut", "reset"])
@pytest.mark.parametrize("other", ["rounds = 1", "hook = cut", "scale = torch.ones(2)"])
def test_one_flip_does_not_hide_the_bug_behind_another(cure, other):
    check(f"""
        import argparse, os, torch
        parser = argparse.ArgumentParser()
        parser.add_argument("--other", action="store_true")
        w, state = torch.ones(2, requires_grad=True), [torch.ones(2)]
        def cut():
            state[0] = state[0].detach()
        def reset():
            state[0] = torch.ones(2)
        rounds, hook, scale = 3, print, w
        if parser.parse_args([]).other:
            {other}
            is_other = True
        for step in range(rounds):
            state[0] = state[0] * scale  # warning: backward-twice
            (state[0] + w).sum().backward()
            hook()
            if os.getenv("CURE"):
                {cure}()
    """)


@pytest.mark.parametrize(
    "use, rule", [("shown.numpy()", "needs-detach"), ("shown.mul_(2)", "saved-tensor-modified")]
)
def test_a_flip_that_skips_a_hazard_does_not_hide_one_that_arms_it(use, rule):
    check(f"""
        import os, torch
        w = torch.ones(2, requires_grad=True)
        def show():
            {use}  # warning: {rule}
        for step in range(3):
            y = shown = w.exp()
            if os.getenv("BLANK"):
                shown = torch.ones(2)
            if os.getenv("PATH"):
                show()
            y.sum().backward()
    """)


def test_a_flip_that_starves_a_hazard_does_not_hide_it():
    check("""
        import os, torch
        w, stats = torch.ones(2, requires_grad=True), {}
        (y := w.exp()).sum().backward()
        if os.getenv("PATH"):
            stats["y"] = y
        if os.getenv("HIDDEN") is None:
            print([value.numpy() for value in stats.values()])  # warning: needs-detach
            shown = True
    """)


def test_a_test_suite_is_not_run_whole_for_a_module_that_it_imports(tmp_path, monkeypatch):
    case = "def test_{}():\n    square(torch.ones(1, requires_grad=True)).backward()\n"
    files = {
        "ops.py": "import torch\ndef square(x):\n    return x * x\n",
        "suite.py": "import torch\nfrom ops import square\n" + "".join(map(case.format, range(50))),
    }
    monkeypatch.setattr(exploration, "CALLER_STEPS", 200)
    workspace = Workspace([plant(tmp_path, files)])
    workspace.check(tmp_path / "ops.py")
    assert 1 < workspace.runs_made < 25
    workspace.check(tmp_path / "suite.py")
    assert workspace.runs_made == 50


LONG_TRAINING = """
    import os, torch
    from torch import nn
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(*[nn.Linear(2, 2), nn.Tanh()] * 30)
            self.last, self.calls = torch.zeros(2), 0
            self.doubles = os.getenv("UNSET")
        def forward(self, x):
            y = self.body(x)
            self.calls += 1
            if self.doubles:
                y = y * 2
            else:
                {otherwise}
            return y
    net = Net()
    for epoch in range(3):
        for x in torch.rand(30, 2):
            net(x).sum().backward()
        print(net(x).tolist())
"""


@pytest.mark.parametrize(
    "otherwise",
    [
        "y = self.last = y + self.last  # warning: backward-twice",
        "if self.calls == 20: y += 1  # warning: saved-tensor-modified",
    ],
)
def test_a_further_run_goes_on_until_its_flip_has_shown_all(otherwise):
    check(LONG_TRAINING.format(otherwise=otherwise))


LATE_USE = """
    import os, torch
    from torch import nn
    net = nn.Sequential(*[nn.Linear(2, 2), nn.Tanh()] * 60)
    if os.getenv("UNSET"):
        scale, start = torch.ones(1), 1000
    else:
        scale, start = nn.Parameter(torch.ones(1)), 2
    alias = scale
    for epoch in range(4):
        for x in torch.rand(30, 2):
            y = net(x) * scale
            if epoch >= start:
                {in_a_late_epoch}
            y.sum().backward()
        print(net(x).tolist())
        {after_an_epoch}
"""


@pytest.mark.parametrize(
    ("in_a_late_epoch", "after_an_epoch"),
    [
        ("pass", "scale *= 0.9  # warning: leaf-modified"),
        ("pass", "alias.numpy()  # warning: needs-detach"),
        ("y.numpy()  # warning: needs-detach", "pass"),
    ],
)
def test_a_further_run_goes_on_if_what_its_flip_sets_is_used_later(in_a_late_epoch, after_an_epoch):
    check(LATE_USE.format(in_a_late_epoch=in_a_late_epoch, after_an_epoch=after_an_epoch))


def test_a_further_run_ends_where_the_first_repeats_itself(tmp_path):
    path = plant(tmp_path, {"train.py": dedent(LONG_TRAINING.format(otherwise="y = y * 3"))})
    steps = Workspace([path]).check(path / "train.py").steps
    assert 1 < steps / Workspace([path]).check(path / "train.py", Depth.QUICK).steps < 1.8


SHARED_MODEL = """\
import os
from torch import nn
def build():
    if os.getenv("UNSET"):
        return nn.Linear(2, 2)
    return nn.Sequential(nn.Linear(2, 2), nn.{})
"""
TRAINER = """\
import torch
from models import build
def train():
    net = build()
    y = net(torch.ones(2))
    y += 1
    y.sum().backward()
    torch.optim.SGD(net.parameters(), lr=0.1).step()
"""


@pytest.mark.parametrize("writers", [0, 1])
def test_a_few_trainers_try_the_other_paths_of_a_model_that_many_share(tmp_path, writers):
    plain = TRAINER.replace("y += 1", "y = y + 1")
    trainers = {f"trainer_{n}.py": plain if n < 10 - writers else TRAINER for n in range(10)}
    root = plant(tmp_path, {"models.py": SHARED_MODEL.format("Tanh()"), **trainers})
    workspace = Workspace([root])
    found = [f.rule for name in trainers for f in workspace.check(root / name).findings]
    assert workspace.runs_made == 10 + MOST_CALLERS + writers
    assert found == ["saved-tensor-modified"] * writers
    plant(tmp_path, {"run.py": "import trainer_9\ntrainer_9.train()\n"})
    assert oracle.run(tmp_path / "run.py").rule == next(iter(found), None)
