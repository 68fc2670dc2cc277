"""Runs the real command with little memory, beside a file whose bug it must still report."""

import re
import sys
from dataclasses import dataclass

import pytest

from command import WRITTEN, tapecheck
from trees import plant

ADDRESS_SPACE = 2 * 1024**3
HANG_SECONDS = 20  # of CPU time, which a busy machine does not stretch
FINDING = re.compile(r"^(.*?)(?::cell \d+)?:(\d+):\d+: \w+\[([a-z-]+)\]", re.MULTILINE)
SIBLING = "zz_sibling.py"  # checked last


@dataclass
class Ending:
    status: int
    findings: list  # outside the sibling
    remarks: list  # the notes and errors on stderr

    def culprits(self):
        return [(finding["path"], finding["line"]) for finding in self.findings]


def check_capped(folder, files, *arguments):
    """In a format that verifies no fix, which would take several more runs of each program."""
    done = run_capped(folder, {**files, SIBLING: WRITTEN}, "concise", *arguments)
    findings = [
        {"path": path, "line": int(line), "rule": rule}
        for path, line, rule in FINDING.findall(done.stdout)
    ]
    beside = [(f["rule"], f["line"]) for f in findings if f["path"] == SIBLING]
    assert beside == [("saved-tensor-modified", 4)]
    others = [finding for finding in findings if finding["path"] != SIBLING]
    remarks = [line for line in done.stderr.splitlines() if line.startswith(("note: ", "error: "))]
    return Ending(done.returncode, others, remarks)


def run_capped(folder, files, output_format, *arguments):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a cap on the address space")
    plant(folder, files)
    done = tapecheck(folder, "check", "--output-format", output_format, *arguments, preexec_fn=_cap)
    assert done.returncode in (1, 2), f"killed by signal {-done.returncode}: a hang or a crash"
    assert "internal error" not in done.stderr and " died" not in done.stderr, done.stderr
    return done


def _cap():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (HANG_SECONDS, HANG_SECONDS))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
