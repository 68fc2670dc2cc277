"""The README shows what its commands really print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SESSIONS = re.findall(
    r"```console\n\$ (.*)\n((?:.*\n)*?)```", (ROOT / "README.md").read_text("utf-8")
)


def test_it_shows_why_and_flow():
    assert [re.search(r"tapecheck (\w+)", command)[1] for command, _ in SESSIONS] == ["why", "flow"]


@pytest.mark.parametrize(("command", "shown"), SESSIONS, ids=["why", "flow"])
def test_the_output_is_real(command, shown):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command,
        shell=True,
        cwd=ROOT,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout.strip() == shown.strip()
