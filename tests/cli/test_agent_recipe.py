"""The recipe in the docs, run as it stands there, and the comparison that it rests on."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import oracle
from command import CARRIED, CLEAN, TAPECHECK, findings, tapecheck
from trees import plant

PAGE = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
BEFORE, AFTER = re.findall(r"```sh\n(.*?)```", PAGE.split("## After a coding")[1], re.DOTALL)[:2]

FAILING = """\
import torch
from torch import nn
encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
for batch in torch.rand(3, 2, 4):
    features = encoder(batch).sigmoid()
    sparsity = features.mean()
    features -= 0.5
    error = head(features).square().mean()
    optimizer.zero_grad()
    (error + sparsity).backward()
    optimizer.step()
"""
WRITE = "features -= 0.5"
RIGHT = FAILING.replace(WRITE, "features = features - 0.5")
# Whether the term `error` has a gradient for the encoder.
ERROR_TRAINS_THE_ENCODER = """\
error = head(features).square().mean()
    assert torch.autograd.grad(error, encoder.weight, retain_graph=True)"""


def recipe(tmp_path, edited):
    project = plant(tmp_path / "project", {"train.py": FAILING})
    plant(tmp_path / "edited", edited)
    script = f"git init -q\n{BEFORE}cp -r ../edited/. .\n{AFTER}"
    path = f"{TAPECHECK.parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "TMPDIR": str(tmp_path)}
    return subprocess.run(
        ["sh", "-c", script], cwd=project, env=environment, capture_output=True, text=True
    )


def under_torch(tmp_path, text):
    """How it ends, and how it ends if `error` must train the encoder."""
    probed = text.replace("error = head(features).square().mean()", ERROR_TRAINS_THE_ENCODER)
    plant(tmp_path, {"plain.py": text, "probed.py": probed})
    return tuple(oracle.run(tmp_path / name).rule for name in ("plain.py", "probed.py"))


def test_a_right_fix_passes(tmp_path):
    assert under_torch(tmp_path, FAILING)[0] == "saved-tensor-modified"
    assert under_torch(tmp_path, RIGHT) == (None, None)
    renamed = "import os\n" + RIGHT.replace("error", "mistake").replace("head", "top")
    done = recipe(tmp_path, {"train.py": renamed})
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(
    "cut", ["features.detach()", "features.data", "features.detach().requires_grad_()"]
)
def test_a_wrong_cut_that_check_passes_does_not(tmp_path, cut):
    wrong = FAILING.replace(WRITE, f"features = {cut} - 0.5")
    assert under_torch(tmp_path, wrong) == (None, "unused-grad-input")
    done = recipe(tmp_path, {"train.py": wrong})
    assert findings(tmp_path / "project") == (0, [])
    assert done.returncode == 1
    assert done.stdout == (
        "train.py:11:5: `error` trained encoder, head (4 weight tensors), "
        "and now only head (2 weight tensors)\n"
    )


@pytest.mark.parametrize(
    ("edited", "shown"),
    [
        ({"train.py": FAILING}, "saved-tensor-modified"),
        ({"train.py": FAILING.replace(WRITE, f"{WRITE}  #tapecheck:ignore")}, "tapecheck:ignore"),
        ({"tapecheck.toml": "ignore = ['saved-tensor-modified']"}, "tapecheck.toml"),
        ({"train.py": RIGHT.replace("(error + sparsity)", "error")}, "`sparsity` trained encoder"),
    ],
    ids=["nothing", "comment", "settings", "dropped term"],
)
def test_other_ways_out_do_not_pass(tmp_path, edited, shown):
    done = recipe(tmp_path, edited)
    assert done.returncode == 1
    assert shown in done.stdout


def compared(folder, before, after):
    saved = tapecheck(plant(folder / "before", before), "flow", "--output-format", "json").stdout
    plant(folder, {"flow.json": saved})
    done = tapecheck(plant(folder / "after", after), "flow", "--compare", "../flow.json")
    return done.returncode, done.stdout


def test_a_term_may_move_to_another_file(tmp_path):
    assert compared(tmp_path, {"a.py": RIGHT}, {"b.py": RIGHT}) == (0, "")


def test_another_script_does_not_stand_in_for_a_term(tmp_path):
    status, shown = compared(tmp_path, {"a.py": RIGHT, "b.py": RIGHT}, {"b.py": RIGHT})
    assert (status, shown.count("a.py: `")) == (1, 2)


def test_a_cut_on_one_of_two_ways(tmp_path):
    both = RIGHT.replace("head(features)", "head(features * features.exp())")
    one = both.replace("features.exp()", "features.detach().exp()")
    plant(tmp_path, {"both.py": both, "one.py": one})
    whole, cut = (oracle.run(tmp_path / name).names["encoder"] for name in ("both.py", "one.py"))
    assert cut.weight.grad.any()
    assert not cut.weight.grad.allclose(whole.weight.grad)
    assert compared(tmp_path, {"a.py": both}, {"a.py": one}) == (
        1,
        "a.py:9:29: one way to weights that learn is now cut: `features.detach()` detaches it\n",
    )
    assert compared(tmp_path, {"a.py": one}, {"a.py": one.replace("features", "z")}) == (0, "")


def test_a_carried_state_may_be_detached(tmp_path):
    mended = CARRIED.replace("state = following", "state = following.detach()")
    assert compared(tmp_path, {"a.py": CARRIED}, {"a.py": mended}) == (0, "")


def test_a_loss_that_had_no_graph_and_is_given_an_empty_one(tmp_path):
    failing = "import torch\nnet = torch.nn.Linear(2, 1)\nloss = net(torch.ones(2)).detach()\n"
    failing += "loss.backward()\n"
    silenced = failing.replace("loss.backward", "loss.requires_grad_().backward")
    status, shown = compared(tmp_path, {"a.py": failing}, {"a.py": silenced})
    assert (status, shown[:35]) == (1, "a.py:3:8: `loss` now trains nothing")


@pytest.mark.parametrize("saved", [None, "", "{}", '[{"rule": "no-graph"}]', b"\xff"])
def test_a_comparison_with_something_else_is_refused(tmp_path, saved):
    plant(tmp_path, {"a.py": CLEAN} | ({} if saved is None else {"flow.json": saved}))
    done = tapecheck(tmp_path, "flow", "--compare", "flow.json")
    assert (done.returncode, done.stderr[:17]) == (2, "error: flow.json:")
