import json
import os
import subprocess

import pytest

import oracle
from command import (
    CARRIED,
    CLEAN,
    SPLIT,
    WIDE_FIX,
    WRITTEN,
    contents,
    findings,
    tapecheck,
    with_workers,
)
from trees import notebook_text, plant

AS_SAVED = {
    "plain": WRITTEN.encode(),
    "windows": WRITTEN.replace("\n", "\r\n").encode("utf-8-sig"),
    "gbk": ("# coding: gbk\n" + WRITTEN.replace("y", "损失")).encode("gbk"),
    "cp932": b"# coding: cp932\n# \xfb\xfc\n" + WRITTEN.encode().replace(b"1", b"1  # \xfb\xfc"),
    "no last line end": WRITTEN.rstrip().encode(),
}


UPDATE = "import torch\nw = torch.ones(2, requires_grad=True)\nw.sum().backward()\n"


def test_a_line_that_is_indented_keeps_its_bytes(tmp_path):
    line = b'print("\xfb\xfc"); w -= w.grad  # \xfb\xfc\n'
    file = plant(tmp_path, {"a.py": b"# coding: cp932\n" + UPDATE.encode() + line}) / "a.py"
    assert findings(tmp_path, "--fix") == (0, [])
    assert file.read_bytes().count(b"\xfb\xfc") == 2
    assert oracle.run(file).rule is None


@pytest.mark.parametrize("loop", ["%time for p in [w]: ", "for p in [w]: \\\n    "])
def test_a_line_that_cannot_hold_a_block_is_left_alone(tmp_path, loop):
    text = notebook_text(UPDATE, f"%sql SELECT 1\n{loop}p -= p.grad")
    file = plant(tmp_path, {"a.ipynb": text}) / "a.ipynb"
    assert findings(tmp_path, "--fix", "--unsafe-fixes")[0] == 1
    assert file.read_text("utf-8") == text


def test_a_script_with_a_faulty_quoted_cell_counts_as_checked(tmp_path):
    plant(tmp_path, {"a.py": WRITTEN + "get_ipython().run_cell_magic('time', '', 'print 1')\n"})
    assert "Applied 1 fix" in tapecheck(tmp_path, "check", "--fix").stderr


def test_a_closed_stdin_is_named(tmp_path):
    done = tapecheck(tmp_path, "check", "--fix", "-", preexec_fn=lambda: os.close(0))
    assert (done.returncode, "stdin is closed" in done.stderr) == (2, True)


@pytest.mark.parametrize("original", AS_SAVED.values(), ids=AS_SAVED)
def test_fix_diff_and_stdin_agree_and_the_result_runs(tmp_path, original):
    file = plant(tmp_path, {"my train.py": original}) / "my train.py"
    assert oracle.run(file).rule == "saved-tensor-modified"
    diff = tapecheck(tmp_path, "check", "--diff", text=False)
    piped = tapecheck(tmp_path, "check", "--fix", "-", text=False, input=original)
    assert (diff.returncode, piped.returncode, file.read_bytes()) == (1, 0, original)

    assert findings(tmp_path, "--fix") == (0, [])
    fixed, identity = file.read_bytes(), file.stat().st_ino
    assert oracle.run(file).rule is None
    assert fixed == piped.stdout
    assert fixed.splitlines(True)[:2] == original.splitlines(True)[:2]
    assert fixed.count(b"\xfb\xfc") == original.count(b"\xfb\xfc")
    assert fixed.count(b"\r\n") in (0, fixed.count(b"\n"))

    assert findings(tmp_path, "--fix", "--unsafe-fixes") == (0, [])
    assert (file.read_bytes(), file.stat().st_ino) == (fixed, identity)

    file.write_bytes(original)
    subprocess.run(["git", "apply"], cwd=tmp_path, input=diff.stdout, check=True)
    assert file.read_bytes() == fixed


def test_a_fix_that_chooses_must_be_asked_for(tmp_path):
    file = plant(tmp_path, {"a.py": CARRIED}) / "a.py"
    assert findings(tmp_path, "--fix") == (1, [("a.py", None, 10)])
    assert file.read_text() == CARRIED
    assert findings(tmp_path, "--fix", "--unsafe-fixes") == (0, [])
    assert oracle.run(file).rule is None


def test_only_files_under_the_paths_are_written(tmp_path):
    model = plant(tmp_path, SPLIT) / "model.py"
    done = tapecheck(tmp_path, "check", "--fix", "train.py")
    assert (done.returncode, model.read_text()) == (1, SPLIT["model.py"])
    assert "note: model.py: not among the checked files" in done.stderr
    assert findings(tmp_path, "--fix") == (0, [])
    assert oracle.run(tmp_path / "train.py").rule is None


def test_a_notebook_changes_only_in_its_code(tmp_path):
    *building, writing, backward = WRITTEN.splitlines()
    cells = ["%matplotlib inline", "\n".join([*building, writing, backward])]
    file = plant(tmp_path, {"a.ipynb": notebook_text(*cells)}) / "a.ipynb"
    assert "--- a/a.ipynb:cell 3" in tapecheck(tmp_path, "check", "--diff").stdout
    assert findings(tmp_path, "--fix") == (0, [])
    fixed = "".join(json.loads(file.read_text())["cells"][2]["source"])
    assert file.read_text() == notebook_text(cells[0], fixed)
    assert oracle.run(plant(tmp_path, {"cell.py": fixed}) / "cell.py").rule is None


def test_a_file_that_cannot_be_written_does_not_stop_the_others(tmp_path):
    plant(tmp_path, {"a.py": WRITTEN, "b.py": WRITTEN})
    (tmp_path / "a.py").chmod(0o444)
    assert findings(tmp_path, "--fix") == (2, [("a.py", None, 4)])


@pytest.mark.parametrize(
    "data",
    [CLEAN.encode(), b"import torch\n(", b"\xff\xfe", b"#" * 3_000_000],
    ids=["clean", "syntax", "undecodable", "large"],
)
def test_stdin_always_comes_back(tmp_path, data):
    assert tapecheck(tmp_path, "check", "--fix", "-", text=False, input=data).stdout == data


def test_stdin_comes_back_when_its_fix_cannot_be_encoded(tmp_path):
    text = "# coding: ascii\n" + WRITTEN
    accented = WIDE_FIX.replace('"b.py"), 0, 0, "# too', '"a.py"), 16, 16, "# é')
    arguments = "check", "--fix", "--stdin-filename", "a.py"
    done = tapecheck(tmp_path, *arguments, input=text, command=with_workers(1, prepare=accented))
    assert (done.returncode, done.stdout) == (2, text)
    assert "error: a.py: not fixed: the fix cannot be encoded in ascii" in done.stderr


def meanwhile(action, after="fix_all", name="a.py"):
    """The user does something to `path`, once the command has got this far with that file."""
    return (
        f"undisturbed = worker_processes.Workspace.{after}\n"
        "def disturbed(self, path, *rest):\n"
        "    result = undisturbed(self, path, *rest)\n"
        f"    if path.name == {name!r}:\n"
        f"        worker_processes.Workspace.{after} = undisturbed\n"
        f"        {action}\n"
        "    return result\n"
        f"worker_processes.Workspace.{after} = disturbed\n"
    )


SAVE = "path.write_text(path.read_text() + 'new_work = 1')"


@pytest.mark.parametrize("flag", ["--fix", "--diff"])
@pytest.mark.parametrize(
    ("user", "left"),
    [
        (meanwhile(SAVE), WRITTEN + "new_work = 1"),
        (meanwhile("path.unlink()"), None),
        (meanwhile("path.unlink()", after="check"), None),
    ],
    ids=["saved", "deleted", "deleted early"],
)
def test_a_file_that_changes_meanwhile_is_left_alone(tmp_path, flag, user, left):
    plant(tmp_path, {"a.py": WRITTEN, "b.py": WRITTEN})
    done = tapecheck(tmp_path, "check", flag, command=with_workers(1, prepare=user))
    assert (done.returncode, contents(tmp_path).get("a.py")) == (2, left)
    assert "error: a.py: not fixed: the file changed while it was being checked" in done.stderr
    assert "1 fix to 1 file." in done.stderr
    assert "can be fixed" not in done.stderr
    headers = [line for line in done.stdout.splitlines() if line.startswith("--- ")]
    assert headers == (["--- a/b.py"] if flag == "--diff" else [])


def test_a_notebook_keeps_the_outputs_that_it_got_meanwhile(tmp_path):
    file = plant(tmp_path, {"a.ipynb": notebook_text(WRITTEN)}) / "a.ipynb"
    user = meanwhile("path.write_text(path.read_text().replace('[]', '[7]'))", name="a.ipynb")
    assert findings(tmp_path, "--fix", command=with_workers(1, prepare=user)) == (0, [])
    assert json.loads(file.read_text())["cells"][1]["outputs"] == [7]


THREE = {"a.py": WRITTEN, "b.py": CLEAN, "c.py": WRITTEN}


def test_a_fix_can_edit_several_files(tmp_path):
    command = with_workers(1, prepare=WIDE_FIX)
    done = tapecheck(plant(tmp_path, THREE), "check", "--fix", command=command)
    assert done.stderr.startswith("Applied 2 fixes to 3 files.")
    assert (done.returncode, contents(tmp_path)["b.py"]) == (0, "# too\n" + CLEAN)


@pytest.mark.parametrize(
    "obstacle",
    [
        meanwhile("path.with_name('b.py').chmod(0o444)", after="check"),
        meanwhile("path.with_name('b.py').chmod(0o444)"),
        meanwhile("path.with_name('b.py').write_text('')", name="c.py"),
    ],
    ids=["read-only", "read-only since", "changed since"],
)
def test_a_fix_is_not_applied_in_part(tmp_path, obstacle):
    command = with_workers(1, prepare=WIDE_FIX + obstacle)
    done = tapecheck(plant(tmp_path, THREE), "check", "--fix", command=command)
    after = contents(tmp_path)
    assert (done.returncode, after.keys()) == (2, THREE.keys())
    assert after["a.py"] == WRITTEN != after["c.py"]
    assert "error: b.py: not fixed: " in done.stderr
    assert "Applied 1 fix to 1 file." in done.stderr


def test_a_fix_that_is_left_out_does_not_hold_up_the_next(tmp_path):
    plant(tmp_path, {"a.py": WRITTEN + "print(x.numpy())\n", "b.py": CLEAN})
    only_first = WIDE_FIX.replace("*extra)", "*(extra if fix.edits[0].start < 80 else ()))")
    command = with_workers(1, prepare=only_first)
    assert findings(tmp_path, "--fix", "a.py", command=command) == (1, [("a.py", None, 4)])
    assert contents(tmp_path) == {"a.py": WRITTEN + "print(x.detach().numpy())\n", "b.py": CLEAN}
