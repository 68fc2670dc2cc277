"""Runs the real command, and holds the small programs that its tests check."""

import json
import subprocess
import sys
from pathlib import Path

TAPECHECK = Path(sys.executable).with_name("tapecheck")

CLEAN = "import torch\nx = torch.ones(2, requires_grad=True)\n(x * x).sum().backward()\n"

# Its fix keeps the gradients.
WRITTEN = """\
import torch
x = torch.ones(2, requires_grad=True)
y = x.exp()
y += 1
y.sum().backward()
"""

# Its fix cuts a graph, which is a choice.
CARRIED = """\
import torch
cell = torch.nn.RNNCell(1, 2)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
state = torch.zeros(1, 2)
for step in range(4):
    following = cell(torch.ones(1, 1), state)
    optimizer.zero_grad()
    following.sum().backward()
    optimizer.step()
    state = following
"""

# The culprit is in the file that is imported.
SPLIT = {
    "model.py": "def shift(x):\n    y = x.exp()\n    y += 1\n    return y\n",
    "train.py": (
        "import torch\nfrom model import shift\n"
        "shift(torch.ones(2, requires_grad=True)).sum().backward()\n"
    ),
}

# For `with_workers`: the fix for a.py also edits b.py.
WIDE_FIX = """\
from dataclasses import replace
from tapecheck.source.text import Edit
narrow_fix_all = worker_processes.Workspace.fix_all
def wide_fix_all(self, path, unsafe, cancelled, accepts):
    extra = [Edit(path.with_name("b.py"), 0, 0, "# too\\n")] * (path.name == "a.py")
    def wide(fix):
        return replace(fix, edits=(*fix.edits, *extra))
    fixes = narrow_fix_all(self, path, unsafe, cancelled, lambda f, fix: accepts(f, wide(fix)))
    return [(finding, wide(fix)) for finding, fix in fixes]
worker_processes.Workspace.fix_all = wide_fix_all
"""


def tapecheck(folder, *arguments, command=(TAPECHECK,), text=True, input=None, **options):
    feed = {"stdin": subprocess.DEVNULL} if input is None else {"input": input}
    done = subprocess.run(
        [*command, *arguments],
        cwd=folder,
        capture_output=True,
        text=text,
        timeout=120,
        **feed,
        **options,
    )
    assert "Traceback" not in str(done.stderr), done.stderr
    return done


def findings(folder, *arguments, **options):
    """The exit status, and where each finding is."""
    done = tapecheck(folder, "check", "--output-format", "json", *arguments, **options)
    return done.returncode, [(f["path"], f["cell"], f["line"]) for f in json.loads(done.stdout)]


def contents(folder):
    """Every file under it, hidden ones too."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def with_workers(cores, start_method="fork", prepare=""):
    """The command as it runs on another machine."""
    program = (
        "import sys\n"
        "from tapecheck.cli import main, worker_processes\n"
        f"worker_processes.cores = lambda: {cores}\n"
        f"worker_processes.START_METHOD = {start_method!r}\n"
        f"{prepare}"
        "sys.exit(main.main())\n"
    )
    # As a script has it: not the working directory on the path, and no flag for workers to inherit.
    return sys.executable, "-c", "import sys; del sys.path[0]\n" + program
