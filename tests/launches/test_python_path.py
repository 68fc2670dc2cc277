"""The folders that a launch puts on the path for imports."""

import os
import subprocess
import sys

from command import findings
from trees import plant

TRAIN = """\
import torch
from squashing import squash
squash(torch.ones(2, requires_grad=True)).sum().backward()
"""
SQUASHING = "def squash(x):\n    y = x.exp()\n    y += 1\n    return y\n"


def test_a_module_that_only_the_launch_makes_importable(tmp_path):
    root = plant(tmp_path.resolve(), {"train.py": TRAIN, "vendor/a/squashing.py": SQUASHING})
    environment = {**os.environ, "PYTHONPATH": "vendor/a"}
    real = subprocess.run(
        [sys.executable, "train.py"], cwd=root, env=environment, capture_output=True, text=True
    )
    assert "modified by an inplace operation" in real.stderr
    assert findings(root, "train.py") == (0, [])
    launch = "PYTHONPATH=$PYTHONPATH:vendor/a python train.py"
    assert findings(root, "train.py", "--launch", launch) == (
        1,
        [("vendor/a/squashing.py", None, 3)],
    )
