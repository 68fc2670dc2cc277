"""A small project that fails, and the real programs that print its traceback."""

import os
import subprocess
import sys

from tapecheck.incremental.programs import Programs
from tapecheck.workspace.why.clues import Clues
from tapecheck.workspace.why.locating import clues_in

PROJECT = {
    "nets/__init__.py": "",
    "nets/module.py": """\
import torch


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 4)

    def forward(self, x):
        hidden = self.layer(x).tanh()
        hidden += 1
        return hidden
""",
    "engine.py": """\
import torch
from nets.module import Net


def train_for_one_epoch(model):
    for batch in torch.ones(2, 5, 3):
        loss = model(batch).sum()
        loss.backward()


def fit(rank=0):
    model = Net()
    train_for_one_epoch(
        model,
    )
""",
    "train.py": """\
from engine import fit

if __name__ == "__main__":
    fit()
""",
}
INNER = [("engine.py", 13, "fit"), ("engine.py", 8, "train_for_one_epoch")]
STOPS = [("train.py", 4, "<module>"), *INNER]


def log_of(root, *arguments, **environment):
    """All that Python writes when it is run with these arguments, in the order of writing."""
    done = subprocess.run(
        [sys.executable, "-u", *arguments],
        cwd=root,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8"} | environment,
        timeout=300,
    )
    return done.stdout.decode()


def clues_of(log, root, near=None):
    return clues_in(log, Programs([root], None, watch=False), [root], near)


def places(stops, root):
    return [(stop.path.relative_to(root).as_posix(), stop.line, stop.function) for stop in stops]


def stops_of(log, root, near=None):
    clues = clues_of(log, root, near)
    assert isinstance(clues, Clues), f"{clues}\n{log}"
    return places(clues.stops, root)


def refusal_of(log, root):
    """Its one line, and whether a traceback was seen."""
    explanation = clues_of(log, root)
    assert not isinstance(explanation, Clues), explanation
    (remark,) = explanation.remarks
    assert "\n" not in remark.message
    return remark.message, explanation.has_a_traceback
