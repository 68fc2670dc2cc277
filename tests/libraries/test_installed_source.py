"""Installed packages are followed in their source, or else stay trainable modules."""

import sys
import textwrap

import pytest

import oracle
from tapecheck.interpreter import limits
from tapecheck.workspace.workspace import Workspace
from trees import plant

SITE = ".venv/lib/python3.11/site-packages"
ZOO = """
    import torch
    from torch import nn
    from ..helpers import is_fast

    class Network(nn.Module):
        def __init__(self, depth):
            super().__init__()
            self.features = nn.Sequential(*[nn.Linear(4, 4) for _ in range(depth)], nn.Tanh())
            self.fc = nn.Linear(4, 2)

        def forward(self, x):
            return self.fc(self.features(x))

    class Unsure(nn.Linear):
        def forward(self, x):
            y = super().forward(x).tanh()
            if is_fast():
                y += 1
            return y

    class Wrapper(nn.Module):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner
            if is_fast():
                inner.requires_grad_(False)

    class Squash(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(y := x.tanh())
            return y

        @staticmethod
        def backward(ctx, gradient):
            return gradient * (1 - ctx.saved_tensors[0] ** 2)

    class Squashing(nn.Linear):
        def forward(self, x):
            return Squash.apply(super().forward(x))

    def small():
        return Network(3)
"""
TRAINING = """
optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=0.1)
for batch in torch.rand(3, 2, 4):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
"""
HEAD = "nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Dropout(inplace=True), nn.Linear(4, 2))"


class Project:
    """Its own `.venv` holds a package, which the real run imports too."""

    def __init__(self, root, monkeypatch):
        self.root, self.path, self.monkeypatch = root, root / "main.py", monkeypatch
        for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
            monkeypatch.delenv(name, raising=False)

    def write(self, program, package="zoo", is_visible=True):
        site = SITE if is_visible else "elsewhere/site-packages"
        files = {
            f"{site}/{package}/__init__.py": "from . import models",
            f"{site}/{package}/helpers.py": "import os\ndef is_fast(): return os.getpid() < 0",
            f"{site}/{package}/models/__init__.py": "from .networks import *",
            f"{site}/{package}/models/networks.py": textwrap.dedent(ZOO),
            ".venv/pyvenv.cfg": "",
            "main.py": f"import torch, {package}\nfrom torch import nn\n{textwrap.dedent(program)}",
        }
        plant(self.root, files)
        self.monkeypatch.syspath_prepend(self.root / site)
        for name in [name for name in sys.modules if name.partition(".")[0] == package]:
            self.monkeypatch.delitem(sys.modules, name)
        self.workspace = Workspace([self.root])
        return oracle.run(self.path)

    def findings(self):
        report = self.workspace.check(self.path)
        assert not report.notes
        return [(f.severity, f.rule, f.culprit.span.text) for f in report.findings]

    def backward(self):
        [backward] = self.workspace.flow_in(self.path).values()
        return backward


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path.resolve(), monkeypatch)


def test_a_new_head_is_run_by_the_librarys_forward(project):
    outcome = project.write(f"model = zoo.models.small()\nmodel.fc = {HEAD}{TRAINING}")
    assert project.findings() == [("error", outcome.rule, "nn.Dropout(inplace=True)")]


@pytest.mark.parametrize("layer", ["small().features", "Squashing(4, 4)"])
def test_a_finding_and_its_fixes_stay_in_the_users_file(project, layer):
    outcome = project.write(f"""
        features = zoo.models.{layer}(torch.rand(4))
        features += 1
        features.sum().backward()
    """)
    [finding] = project.workspace.check(project.path).findings
    assert (finding.rule, finding.culprit.span.text) == (outcome.rule, "features += 1")
    edits = [edit for fix in project.workspace.fixes(finding) for edit in fix.edits]
    assert {place.span.path for place in finding.related} == {project.path}
    assert {edit.path for edit in edits} == {project.path}


def test_a_subclass_inherits_the_librarys_forward(project):
    outcome = project.write(f"""
        class Mine(zoo.models.Network):
            def __init__(self):
                super().__init__(2)
                self.fc = {HEAD}
        model = Mine()
        if isinstance(model, zoo.models.Network):
            model(torch.rand(4)).sum().backward()
    """)
    assert project.findings() == [("error", outcome.rule, "nn.Dropout(inplace=True)")]


def test_a_failure_inside_the_library_after_a_guess_is_no_finding(project):
    assert project.write(f"model = zoo.models.Unsure(4, 4){TRAINING}").rule is None
    assert project.findings() == []


def test_what_a_library_may_have_frozen_is_no_finding(project):
    program = """
        zoo.models.Wrapper(model := nn.Linear(4, 4))
        model(torch.rand(4)).sum().backward()
    """
    assert project.write(program).rule is None
    assert project.findings() == []


def test_a_network_that_cannot_be_built_is_a_trainable_module(project):
    outcome = project.write("""
        loss = zoo.models.Network(len(b"12".decode()))(torch.rand(4)).sum()
        loss.backward()
        loss.backward()
    """)
    assert project.findings() == [("warning", outcome.rule, "loss.backward()")]


def test_past_the_budget_the_run_goes_on(project, monkeypatch):
    monkeypatch.setattr(limits, "INSTALLED_STEPS", 400)
    outcome = project.write("""
        model = zoo.models.small()
        outputs = [model(x) for x in [torch.rand(4)] * 20]
        loss = model(torch.rand(4)).sum()
        loss.backward()
        loss.backward()
    """)
    assert project.findings() == [("warning", outcome.rule, "loss.backward()")]
    backwards = project.workspace.check(project.path).backwards
    messages = {gap.message for each in backwards for gap in each.gaps}
    assert any("steps in installed libraries" in message for message in messages)


FROZEN_BACKBONE = """
model = torchvision.models.small()
for weight in model.parameters():
    weight.requires_grad = False
model.fc = nn.Linear(4, 2)
"""


@pytest.mark.parametrize("is_visible", [True, False])
def test_a_new_head_on_a_frozen_network_trains(project, is_visible):
    assert project.write(FROZEN_BACKBONE + TRAINING, "torchvision", is_visible).rule is None
    assert project.findings() == []
    assert project.backward().trains[0] in ("model", "model.fc")


def test_the_head_of_a_network_that_is_not_installed_is_run(project):
    program = f"model = torchvision.models.small()\nmodel.fc = {HEAD}{TRAINING}"
    outcome = project.write(program, "torchvision", is_visible=False)
    assert [found[1:] for found in project.findings()] == [
        (outcome.rule, "nn.Dropout(inplace=True)")
    ]


@pytest.mark.parametrize(
    "part", ["network.features", "nn.Sequential(*list(network.children())[:-1])"]
)
@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_part_of_a_network_that_is_not_installed_has_weights(project, part, is_frozen):
    program = f"""
        network = torchvision.models.small()
        backbone, head = {part}, nn.Linear(4, 1)
        backbone.requires_grad_({not is_frozen})
        features = backbone(torch.rand(2, 4))
        for _ in range(2):
            head(features).sum().backward()
    """
    outcome = project.write(program, "torchvision", is_visible=False)
    assert (outcome.rule is None) == is_frozen
    assert [rule for _, rule, _ in project.findings()] == [outcome.rule] * (not is_frozen)


@pytest.mark.parametrize(
    "source",
    [
        b"class Network(:",
        b"\xff\xfe class Network: import torch",
        b"from .networks import *\nfrom . import *",
        b"import torch\nclass Network(Network, torch.nn.Module):\n def __init__(self): Network()",
        b"import torch\nclass Network(torch.nn.Module):\n def __init__(self):\n  while 1: pass",
    ],
)
def test_source_that_cannot_be_followed_costs_only_that_library(project, source):
    outcome = project.write("""
        zoo.models.Network
        loss = torch.rand(2, requires_grad=True).exp().sum()
        loss.backward()
        loss.backward()
    """)
    (project.root / SITE / "zoo/models/networks.py").write_bytes(source)
    project.path.write_text(project.path.read_text().replace("Network", "Network()"))
    assert project.findings() == [("error", outcome.rule, "loss.backward()")]
