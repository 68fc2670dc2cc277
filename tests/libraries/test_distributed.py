"""DDP as the frameworks set it up. The real ones run under gloo on loopback."""

import os
import subprocess
import sys
from textwrap import dedent
from unittest import mock

import pytest

import oracle
from snippets import SETUPS
from tapecheck.workspace.workspace import Workspace
from trees import plant

UNUSED, TWICE = "ddp-unused-parameter", "ddp-ready-twice"
MESSAGES = {
    "Expected to have finished reduction": UNUSED,
    "has parameters that were not used": UNUSED,
    "mark a variable ready only once": TWICE,
}
LAUNCH = 'launches = ["torchrun --nproc-per-node 2 main.py"]'
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "OMP_NUM_THREADS": "1"}
JOINING = """
import os, torch
store, rank = torch.distributed.FileStore("store", 2), int(os.environ["RANK"])
torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
"""
START = """
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
loader = torch.utils.data.DataLoader(torch.rand(12, 4), batch_size=2)
"""
NET = """
class Net({base}):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(4, 4), nn.Linear(4, 4)
        self.calls = 0
    def forward(self, x):
        self.calls += 1
        return {result}
"""
BODY, BOTH = "self.body(x)", "self.head(self.body(x))"
LATER = f"{BOTH} if self.calls > 1 else {BODY}"
CHECKPOINTED = "checkpoint(self.head, self.body(x), use_reentrant=True)"


def lightning(result, settings, methods=""):
    return f"""{START}
import lightning as L
from lightning.pytorch.strategies import DDPStrategy
{NET.format(base="L.LightningModule", result=result)}
    def training_step(self, batch, index):
        return self(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
{methods}
trainer = L.Trainer(accelerator="cpu", max_epochs=1, barebones=True, {settings})
trainer.fit(Net(), loader)
"""


TAKING_TURNS = """
    automatic_optimization = False
    def configure_optimizers(self):
        return [torch.optim.SGD(part.parameters(), lr=0.1) for part in (self.body, self.head)]
    def training_step(self, batch, index):
        for optimizer in self.optimizers():
            self.toggle_optimizer(optimizer)
            self.manual_backward(self(batch).sum())
            optimizer.step()
            optimizer.zero_grad()
            self.untoggle_optimizer(optimizer)
"""
FREEZING = """
    def {hook}(self, *args, **kwargs):
        self.head.requires_grad_(False)
"""
LOOP = """
for batch in loader:
    with {context}:
        {owner}.backward({callee}(batch).sum())
        optimizer.step()
        optimizer.zero_grad()
"""


def fabric(result, strategy):
    return f"""{START}
from lightning import Fabric
{NET.format(base="nn.Module", result=result)}
fabric = Fabric(accelerator="cpu", strategy={strategy!r})
fabric.launch()
model = Net()
model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))
{LOOP.format(context="torch.enable_grad()", owner="fabric", callee="model")}"""


def accelerate(result, settings="", context="accelerator.accumulate(model)", callee="model"):
    return f"""{START}
from accelerate import Accelerator, DistributedDataParallelKwargs as Settings
{NET.format(base="nn.Module", result=result)}
accelerator = Accelerator(cpu=True, {settings})
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
{LOOP.format(context=context, owner="accelerator", callee=callee)}"""


def transformers(settings):
    return f"""{START}
from transformers import Trainer, TrainingArguments
{NET.format(base="nn.Module", result="dict(loss=self.body(x).sum())")}
args = TrainingArguments("out", use_cpu=True, max_steps=3, report_to=[], {settings})
Trainer(Net(), args, train_dataset=[dict(x=row) for row in torch.rand(64, 4)]).train()
"""


def rule_of(errors):
    return next((rule for text, rule in MESSAGES.items() if text in errors), None)


def raised_here(folder):
    message = oracle.run(folder / "main.py").message
    assert rule_of(message) or not message, message
    return rule_of(message)


def raised_by_two_processes(folder):
    (folder / "store").unlink(missing_ok=True)
    started = [
        subprocess.Popen(
            [sys.executable, "main.py"],
            cwd=folder,
            env=os.environ | {"WORLD_SIZE": "2", "RANK": rank, "LOCAL_RANK": rank, **LOOPBACK},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    errors = "".join(process.communicate(timeout=300)[1] for process in started)
    assert rule_of(errors) or not any(process.returncode for process in started), errors
    return rule_of(errors)


def findings_in(folder):
    report = Workspace([folder]).check(folder / "main.py")
    assert not report.notes
    return report.findings


def judge(folder, files, really_raised, rule, is_fixed):
    findings = findings_in(plant(folder, files))
    assert [(f.rule, f.severity) for f in findings] == ([(rule, "error")] if rule else [])
    assert really_raised(folder) == rule
    if is_fixed:
        workspace, script = Workspace([folder]), folder / "main.py"
        fix = workspace.fixes(workspace.check(script).findings[0])[0]
        fixed = {"main.py": workspace.source(script).edited(fix.edits).text}
        judge(folder, fixed, really_raised, None, False)


@pytest.mark.parametrize(
    ("program", "rule", "is_fixed"),
    [
        (lightning(BODY, "strategy='ddp'"), UNUSED, False),
        (lightning(LATER, "strategy=DDPStrategy()"), UNUSED, True),
        (lightning(BOTH, "strategy='ddp'"), None, False),
        (lightning(CHECKPOINTED, "strategy='ddp_find_unused_parameters_true'"), TWICE, True),
        (lightning(BOTH, "strategy='ddp'", TAKING_TURNS), UNUSED, True),
        (lightning(BOTH, "strategy='ddp'", FREEZING.format(hook="on_train_start")), UNUSED, False),
        (lightning(BOTH, "strategy='ddp'", FREEZING.format(hook="setup")), None, False),
        (fabric(BODY, "ddp"), UNUSED, False),
    ],
    ids=range(8),
)
def test_lightning(tmp_path, program, rule, is_fixed):
    with mock.patch.dict(os.environ):  # Lightning sets the variables of a launch
        files = {"main.py": dedent(SETUPS["process_group"]).join(["import torch", program])}
        judge(tmp_path, files, raised_here, rule, is_fixed)


@pytest.mark.parametrize(
    ("program", "rule", "is_fixed"),
    [
        (accelerate(LATER, "kwargs_handlers=[Settings()]"), UNUSED, True),
        (accelerate(BODY, context="accelerator.no_sync(model)"), None, False),
        (transformers("ddp_find_unused_parameters=False"), UNUSED, False),
    ],
    ids=range(3),
)
def test_two_processes(tmp_path, program, rule, is_fixed):
    files = {"main.py": JOINING + program, "tapecheck.toml": LAUNCH}
    judge(tmp_path, files, raised_by_two_processes, rule, is_fixed)


@pytest.mark.parametrize(
    ("program", "rules"),
    [
        (lightning(BODY, "devices=2"), [UNUSED]),
        (accelerate(BODY), [UNUSED]),
        (accelerate(BODY, callee="accelerator.unwrap_model(model)"), []),
    ],
    ids=range(3),
)
def test_several_processes_get_ddp_unasked(tmp_path, program, rules):
    plant(tmp_path, {"main.py": program, "tapecheck.toml": LAUNCH})
    assert [finding.rule for finding in findings_in(tmp_path)] == rules


@pytest.mark.parametrize(
    "files",
    [
        {"main.py": lightning(BODY, "devices=1")},
        {"main.py": lightning(BODY, "strategy='ddp', gpus=2")},
        {"main.py": lightning(BODY, "strategy='ddp'"), "requirements.txt": "lightning==1.9.5"},
        {"main.py": accelerate(BODY)},
        {"main.py": transformers("")},
    ],
    ids=range(5),
)
def test_nothing_shows_a_ddp_that_does_not_search(tmp_path, files):
    assert not findings_in(plant(tmp_path, files))


def test_settings_for_ddp_suggest_several_processes(tmp_path):
    plant(tmp_path, {"main.py": accelerate(BODY, "kwargs_handlers=[Settings()]")})
    [finding] = findings_in(tmp_path)
    assert (finding.severity, finding.assumptions) == ("warning", ("several processes train",))
