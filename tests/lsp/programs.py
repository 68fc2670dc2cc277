"""Programs for the server's tests. test_programs.py holds them to what real PyTorch does."""

from pathlib import Path

TWICE = """\
import torch

weights = torch.ones(3, requires_grad=True)
energy = (weights * weights).sum()
energy.backward()
energy.backward()
"""
ONCE = TWICE.removesuffix("energy.backward()\n")

CARRIED = """\
import torch

cell = torch.nn.RNNCell(2, 2)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(1, 2)
for reading in torch.rand(6, 1, 2):
    optimizer.zero_grad()
    following = cell(reading, state)
    error = following.pow(2).mean()
    error.backward()
    optimizer.step()
    state = following
"""

# The write is in one file and the backward in another.
SQUASH = """\
import torch


def squash(x):
    y = torch.tanh(x)
    y += 1
    return y
"""
SQUASH_MENDED = SQUASH.replace("y += 1", "y = y + 1")
USES_SQUASH = """\
import torch
from layers import squash

weights = torch.ones(3, requires_grad=True)
squash(weights).sum().backward()
"""

# Only a run that flips the option's default fails, so only the full analysis sees it.
OPTIONAL = """\
import argparse

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--again", action="store_true")
args = parser.parse_args()
weights = torch.ones(3, requires_grad=True)
energy = (weights * weights).sum()
energy.backward()
if args.again:
    energy.backward()
"""

# To follow USES_SQUASH: a write that the script itself must mend.
OWN_WRITE = """\
y = weights.exp()
y += 1
y.sum().backward()
"""
OWN_WRITE_MENDED = OWN_WRITE.replace("y += 1", "y = y + 1")

AUTOENCODER = """\
import torch
from torch import nn

encoder, decoder = nn.Linear(2, 1), nn.Linear(1, 2)
optimizer = torch.optim.SGD([*encoder.parameters(), *decoder.parameters()], lr=0.1)
for batch in torch.rand(3, 4, 2):
    optimizer.zero_grad()
    loss = (decoder(encoder(batch)) - batch).pow(2).mean()
    loss.backward()
    optimizer.step()
"""

# To follow AUTOENCODER: a model that only running the program would reveal.
PICKLED = """\
import pickle

critic = pickle.loads(pickle.dumps(nn.Linear(2, 1)))
critic(batch).sum().backward()
"""

# It fails only with both options. `check` tries one at a time, so it takes a traceback or a launch.
SHIFTED = (Path(__file__).parents[1] / "editors/shifted.py").read_text("utf-8")
BOTH_OPTIONS = ("--shift", "--in-place")

# Its runs are long enough for the server to answer an edit before they end.
DEEP = """\
import argparse
import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--plain", action="store_true")
args = parser.parse_args()
net = nn.Sequential(*[nn.Linear(2, 2), nn.Tanh()] * 60)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
scale = None
if not args.plain:
    scale = 8
state = torch.zeros(1, 2)
for epoch in range(2):
    for reading in torch.rand(6, 1, 2):
        optimizer.zero_grad()
        following = net(reading + state)
        error = following.pow(2).mean()
        if scale is None:
            error.backward()
        else:
            (error * scale).backward()
        optimizer.step()
        state = following.detach()
    with torch.no_grad():
        shown = net(state)
    print(shown.numpy())
"""
DEEP_TWICE = DEEP.replace(
    "        optimizer.step()", "        error.backward()\n        optimizer.step()"
)
# The edit is in the first iteration, and the failure after the last.
DEEP_SHOWN = DEEP.replace(
    "        optimizer.zero_grad()\n", "        optimizer.zero_grad()\n        last = net(state)\n"
).replace("shown.numpy()", "last.numpy()")
