import sys

import pytest

from command import CARRIED, CLEAN, SPLIT, findings, tapecheck, with_workers
from trees import plant

FILES = {**SPLIT, "again.py": SPLIT["train.py"], "z/rnn.py": CARRIED, "z/bad.py": "import torch("}
FILES |= {f"{folder}/{n}.py": CLEAN for folder in "ab" for n in range(6)}


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_workers_report_what_one_process_does(tmp_path, start_method):
    plant(tmp_path, FILES)
    alone = tapecheck(tmp_path, "check", command=with_workers(1))
    together = tapecheck(tmp_path, "check", command=with_workers(3, start_method))
    assert (together.stdout, together.stderr) == (alone.stdout, alone.stderr)
    assert together.stdout.count("error[") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="the planted fault is inherited by forking")
def test_a_worker_that_dies_costs_one_file(tmp_path):
    fault = (
        "import os\n"
        "check = worker_processes.Workspace.check\n"
        "worker_processes.Workspace.check = "
        "lambda self, path: os._exit(9) if path.name == 'again.py' else check(self, path)\n"
    )
    command = with_workers(2, prepare=fault)
    plant(tmp_path, {**FILES, "z/bad.py": ""})
    assert findings(tmp_path, command=command) == (
        2,
        [("model.py", None, 3), ("z/rnn.py", None, 10)],
    )
    errors = tapecheck(tmp_path, "check", "--output-format", "json", command=command).stderr
    assert errors == "error: again.py: the process that was checking it died\n"
