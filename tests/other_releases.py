"""Runs programs under other releases of PyTorch.

`TAPECHECK_TORCH_ENVIRONMENTS` lists the prefixes that have them, as `PATH` lists folders. Their
Pythons run this file, which then reads the path of one script a line.
"""

import atexit
import functools
import json
import os
import runpy
import subprocess
import sys
import traceback
from pathlib import Path

VARIABLE = "TAPECHECK_TORCH_ENVIRONMENTS"


def python_of(release):
    """Skips the test if that release is not at hand."""
    import pytest

    for prefix in filter(None, os.environ.get(VARIABLE, "").split(os.pathsep)):
        if any(Path(prefix).glob(f"lib/python*/site-packages/torch-{release}.*-info")):
            return str(Path(prefix, "bin", "python").absolute())
    return pytest.skip(f"no environment in {VARIABLE} has torch {release}")


def run(release, script):
    import oracle

    worker = _worker(python_of(release))
    print(script, file=worker.stdin, flush=True)
    message, path, line = json.loads(worker.stdout.readline())
    if not message:
        return oracle.Outcome()
    return oracle.Outcome(oracle.rule_of(message), message, (Path(path), line))


@functools.cache
def _worker(python):
    pipe = subprocess.PIPE
    worker = subprocess.Popen([python, "-I", __file__], stdin=pipe, stdout=pipe, text=True)
    atexit.register(worker.communicate)
    return worker


def _ending(script):
    os.chdir(script.parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        *_, last = (f for f in frames if Path(f.filename).is_relative_to(script.parent))
        return f"{type(error).__name__}: {error}", last.filename, last.lineno
    return "", "", 0


if __name__ == "__main__":
    import torch

    torch.set_num_threads(1)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # torch prints from C++ too
    for request in sys.stdin:
        print(json.dumps(_ending(Path(request.strip()))), file=answers, flush=True)
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
