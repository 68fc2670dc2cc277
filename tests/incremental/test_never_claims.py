"""A finding that weights never train waits for all runs, and does not flicker."""

from tapecheck.source.reading import decode
from tapecheck.workspace.workspace import Depth, Workspace
from trees import plant

BLOCKED = """\
import os, torch
encoder, head = torch.nn.Linear(4, 4), torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
for x in torch.rand(3, 2, 4):
    code = encoder(x)
    loss = head(code.detach()).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
REFUTED = BLOCKED.replace(
    "    optimizer.zero_grad()",
    "    loss = loss if not os.getenv('SPARSE') else loss + code.sum()\n    optimizer.zero_grad()",
)


def rules_after_edits(folder, text):
    path = plant(folder, {"train.py": text}) / "train.py"
    workspace, told = Workspace([folder]), []
    for rate, depth in (("0.1", Depth.QUICK), ("0.1", Depth.FULL), ("0.2", Depth.QUICK)):
        workspace.open(decode(path, text.replace("0.1", rate).encode()))
        told.append([finding.rule for finding in workspace.check(path, depth).findings])
    return told


def test_it_stays_at_a_keystroke_once_a_full_check_has_confirmed_it(tmp_path):
    assert rules_after_edits(tmp_path, BLOCKED) == [[], ["blocked-gradient"], ["blocked-gradient"]]


def test_one_that_a_further_run_refutes_never_shows(tmp_path):
    assert rules_after_edits(tmp_path, REFUTED) == [[], [], []]
