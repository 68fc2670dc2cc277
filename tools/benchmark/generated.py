"""Training code of any size. Its bugs are counted, so a skipped part would show."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

Files = dict[str, str]
IMPORTS = "import torch\nfrom torch import nn\n"
BLOCK = """
class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, x):
        return self.norm(x + self.layers(x))
"""
MODEL = """
class Model{n}(nn.Module):
    def __init__(self, width={n} + 4):
        super().__init__()
        self.stem = nn.Linear(8, width)
        self.blocks = nn.ModuleList(Block(width) for _ in range(1))
        self.head = nn.Linear(width, 8)

    def forward(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = block(x)
        return self.head(x)
"""
TRAINING = """
def train{n}(batches, clip=None):
    model = Model{n}()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, batch in enumerate(batches):
        scores = model(batch).sigmoid()
        if step == 2:
            scores *= 2
        optimizer.zero_grad()
        scores.mean().backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), clip)
        optimizer.step()
"""
CALL = "train{n}(torch.rand(4, 2, 8))\n"
DEEP_MODEL = """
class Model0(nn.Module):
    def __init__(self):
        super().__init__()
{layers}
    def forward(self, x):
{calls}        return x
"""
CONFIGURED = """
parser = argparse.ArgumentParser()
parser.add_argument("--config", default="configs/0.yaml")
parser.add_argument("--lr", type=float)
arguments = parser.parse_args()
with open(arguments.config) as file:
    config = yaml.safe_load(file)
rate = arguments.lr or config["lr"]
"""
SMALLEST = {
    "train.py": IMPORTS + "y = nn.Linear(2, 2)(torch.ones(2)).exp()\ny += 1\ny.sum().backward()\n"
}
WITH_TRANSFORMERS = {
    "train.py": """\
import torch
from transformers import BertConfig, BertForSequenceClassification, GPT2Config, GPT2LMHeadModel

reader = BertForSequenceClassification(BertConfig(num_labels=2))
writer = GPT2LMHeadModel(GPT2Config())
optimizer = torch.optim.AdamW([*reader.parameters(), *writer.parameters()], lr=1e-5)
for step in range(3):
    tokens = torch.randint(0, 100, (2, 8))
    loss = reader(input_ids=tokens, labels=torch.tensor([0, 1])).loss
    loss = loss + writer(input_ids=tokens, labels=tokens).loss
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
}


def one_file(models: int) -> Files:
    """A function with a bug for each model. Nothing calls them, so each is an entry point."""
    parts = ((MODEL + TRAINING).format(n=n) for n in range(models))
    return {"train.py": IMPORTS + BLOCK + "".join(parts)}


def project(models: int) -> Files:
    """A folder for each model. All have files of the same names, and share one module."""
    files = {"blocks.py": IMPORTS + BLOCK, "pyproject.toml": ""}
    for n in range(models):
        model, training = MODEL.format(n=n), TRAINING.format(n=n)
        files[f"task{n}/model.py"] = f"{IMPORTS}from blocks import Block\n{model}"
        files[f"task{n}/train.py"] = f"{IMPORTS}from model import Model{n}\n{training}"
    return files


def one_script(models: int) -> Files:
    """The same, but one run comes to all the bugs."""
    calls = "".join(CALL.format(n=n) for n in range(models))
    return {"train.py": one_file(models)["train.py"] + calls}


def layers(count: int) -> Files:
    """One bug, behind blocks that are written out one by one."""
    built = "".join(f"        self.block{n} = Block(8)\n" for n in range(count))
    called = "".join(f"        x = self.block{n}(x)\n" for n in range(count))
    model = DEEP_MODEL.format(layers=built, calls=called)
    return {"train.py": IMPORTS + BLOCK + model + (TRAINING + CALL).format(n=0)}


def repeated_layers(count: int) -> Files:
    """One bug, behind blocks that a loop builds."""
    return {"train.py": one_script(1)["train.py"].replace("_ in range(1)", f"_ in range({count})")}


def configs(count: int) -> Files:
    """One bug, and files and launches that differ only in a learning rate."""
    script = repeated_layers(4)["train.py"].replace("lr=0.1", "lr=rate")
    script = script.replace(IMPORTS, f"import argparse\nimport yaml\n{IMPORTS}{CONFIGURED}")
    files = {"train.py": script, "pyproject.toml": "", "run.sh": ""}
    for n in range(count):
        files[f"configs/{n}.yaml"] = f"lr: 0.{n + 1:04}\n"
        files["run.sh"] += f"python train.py --config configs/{n}.yaml\n"
        files["run.sh"] += f"python train.py --lr 0.{n + 1:05}\n"
    return files


@contextmanager
def planted(files: Files) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, "utf-8")
        yield folder
