"""Which environment the command reads libraries from."""

import os

import pytest

from command import findings
from trees import plant

LIBRARY = """\
import torch
class Shift(torch.nn.Module):
    def forward(self, x):
        return x.exp()
"""
SCRIPT = """\
import torch
from shifting import Shift
y = Shift()(torch.ones(2, requires_grad=True))
y += 1
y.sum().backward()
"""


@pytest.mark.parametrize("named", ["sub/project", "sub/project/src/train.py"])
def test_a_named_project_below_the_working_directory_has_its_own(tmp_path, named):
    unset = {k: v for k, v in os.environ.items() if k not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    library = ".venv/lib/python3.11/site-packages/shifting/__init__.py"
    project = plant(tmp_path / "sub/project", {"src/train.py": SCRIPT, library: LIBRARY})
    assert findings(tmp_path, named, env=unset) == (0, [])
    plant(project, [".venv/pyvenv.cfg"])
    assert findings(tmp_path, named, env=unset) == (1, [("sub/project/src/train.py", None, 4)])
