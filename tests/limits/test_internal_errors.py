"""A fault of ours costs little, is told in full, and never goes unnoticed by the tests."""

import ast
import platform
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from command import CLEAN, WRITTEN, tapecheck, with_workers
from tapecheck import __version__
from tapecheck.interpreter.execution.statements import STATEMENTS
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.workspace import Workspace
from trees import plant

# No known program breaks the interpreter, so this plants a fault in `del`.
FAULTY_DEL = """\
import ast
from tapecheck.interpreter.execution.statements import STATEMENTS
STATEMENTS[ast.Delete] = lambda vm, node: 1 / 0
"""
BODY = textwrap.indent(WRITTEN, "    ")
PROGRAM = f"def first():\n{BODY}def broken():\n    del a\n{BODY}def last():\n{BODY}"


def run(folder, fault, *arguments, cores=1):
    command = [*with_workers(cores, prepare=fault), "check", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("cores", [1, 2])
def test_a_fault_costs_one_entry_point_and_is_logged_for_a_report(tmp_path, cores):
    plant(tmp_path, {"a.py": PROGRAM} | {f"clean{n}.py": CLEAN for n in range(7)})
    done = run(tmp_path, FAULTY_DEL, "--output-format", "concise", cores=cores)
    assert done.returncode == 2
    assert [line.split(": ")[0] for line in done.stdout.splitlines()] == ["a.py:5:5", "a.py:18:5"]
    assert "error: a.py: internal error while checking `broken`: ZeroDivisionError" in done.stderr
    needed = [str(tmp_path / "a.py"), "Traceback", f"tapecheck {__version__}"]
    for part in (*needed, f"Python {platform.python_version()}"):
        assert done.stderr.count(part) == 1, part


def faulty(method):
    return (
        f"sound = worker_processes.Workspace.{method}\n"
        "def faulty(self, path, *rest):\n"
        "    return 1 / 0 if path.name == 'a.py' else sound(self, path, *rest)\n"
        f"worker_processes.Workspace.{method} = faulty\n"
    )


def test_a_fault_outside_any_run_costs_one_file(tmp_path):
    done = run(plant(tmp_path, {"a.py": WRITTEN, "b.py": WRITTEN}), faulty("check"))
    assert done.returncode == 2 and "b.py:4:1" in done.stdout and "Traceback" in done.stderr
    assert "error: a.py: internal error while checking it: ZeroDivisionError" in done.stderr


def test_a_fault_in_proposing_a_fix_keeps_the_finding(tmp_path):
    fault = "from tapecheck.workspace.fixing import Fixer\nFixer.best = lambda *_: 1 / 0\n"
    done = run(plant(tmp_path, {"a.py": WRITTEN}), fault)
    assert done.returncode == 2 and "a.py:4:1" in done.stdout
    assert "error: a.py: internal error while looking for a fix in it" in done.stderr


def test_a_fault_in_fixing_one_file_leaves_it_alone_and_fixes_the_others(tmp_path):
    done = run(plant(tmp_path, {"a.py": WRITTEN, "b.py": WRITTEN}), faulty("fix_all"), "--fix")
    assert done.returncode == 2 and "error: a.py: internal error while fixing it" in done.stderr
    assert (tmp_path / "a.py").read_text() == WRITTEN != (tmp_path / "b.py").read_text()


def test_an_entry_point_is_tried_again_once_the_text_changes(
    tmp_path, monkeypatch, internal_errors
):
    monkeypatch.setitem(STATEMENTS, ast.Delete, lambda vm, node: 1 / 0)
    workspace, path = Workspace([plant(tmp_path, {"a.py": PROGRAM})]), tmp_path / "a.py"
    assert [note.kind for note in workspace.check(path).notes] == [NoteKind.INTERNAL]
    assert len(internal_errors) == 1
    internal_errors.clear()

    path.write_text(PROGRAM.replace("del a", "pass"))
    report = workspace.check(path)
    assert (len(report.findings), report.notes) == (3, ())


def test_a_fault_fails_any_test_of_the_command(tmp_path):
    plant(tmp_path, {"a.py": PROGRAM})
    with pytest.raises(AssertionError, match="internal error in `broken`"):
        tapecheck(tmp_path, "check", command=with_workers(1, prepare=FAULTY_DEL))


def test_a_fault_fails_a_test_that_does_not_look_for_it(tmp_path):
    careless = FAULTY_DEL + textwrap.dedent("""
        from pathlib import Path
        from tapecheck.workspace.workspace import Workspace
        def test_careless():
            assert Workspace().check(Path("a.py").resolve()).findings
    """)
    plant(tmp_path, {"a.py": PROGRAM, "test_careless.py": careless})
    shutil.copy(Path(__file__).parents[1] / "conftest.py", tmp_path)
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-q"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "1 passed, 1 error" in done.stdout
    assert "internal error in `broken`" in done.stdout
