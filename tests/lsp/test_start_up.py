"""What a first answer loads, and that the rest is there once the server has been idle."""

import subprocess
import sys

from command import CARRIED, CLEAN

FIRST_ANSWER = """\
import sys
from pathlib import Path
from tapecheck.lsp.starting import importing_quickly
with importing_quickly():
    from tapecheck.lsp import server
from tapecheck.workspace.workspace import Cancelled, Depth, Workspace
path, workspace = Path(sys.argv[1]), Workspace()
"""
NOT_FOR_A_CLEAN_SCRIPT = """
    importlib.metadata importlib.resources grandalf rich yaml tapecheck.picture
    tapecheck.checks.rules tapecheck.checks.fixes.verification tapecheck.checks.data_parallel
    tapecheck.lsp.actions tapecheck.lsp.commands tapecheck.source.tracebacks
    tapecheck.workspace.hover tapecheck.workspace.insight.loss_terms tapecheck.workspace.why.search
"""


def printed(tmp_path, text, program):
    (tmp_path / "a.py").write_text(text)
    command = [sys.executable, "-c", FIRST_ANSWER + program, tmp_path / "a.py"]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()


def test_a_clean_script_loads_only_what_it_needs(tmp_path):
    loaded = printed(tmp_path, CLEAN, "assert workspace.check(path).backwards; print(*sys.modules)")

    assert set(loaded) & set(NOT_FOR_A_CLEAN_SCRIPT.split()) == set()


def test_after_warming_up_no_finding_fix_or_hover_loads_more(tmp_path):
    program = """\
from tapecheck.lsp.warming import warm_up
before = len(sys.modules)
try:
    warm_up(lambda: len(sys.modules) > before + 5)
except Cancelled:
    warm_up(lambda: False)
    warm = set(sys.modules)
(finding,) = workspace.check(path).findings
assert workspace.fixer([finding]).best(finding)
assert workspace.describe(path, path.read_text().index("backward"))
print(*sys.modules.keys() - warm)
"""
    assert [name for name in printed(tmp_path, CARRIED, program) if "tapecheck" in name] == []
