"""`--add-ignore` silences what there is, and changes nothing else."""

import json

import pytest

from command import CARRIED, SPLIT, WRITTEN, contents, findings, tapecheck, with_workers
from notebooks import raised_in_ipython
from trees import notebook_text, plant

COMMENT = "  # tapecheck: ignore[saved-tensor-modified]"


def written(line):
    return WRITTEN.replace("y += 1", line)


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_only_the_comment_is_added(tmp_path):
    """`@` marks where it belongs."""
    texts = {
        "plain.py": written("y += 1@"),
        "noqa.py": written("y += 1  # noqa: E501@"),
        "typed.py": written("y += 1  # type: ignore[misc]  # why@"),
        "continued.py": written("y += \\\n    1@"),
        "brackets.py": written("y += (  # one@\n    1\n)"),
        "string.py": written('y += len("""\n# \'\n""")@'),
        "block.py": written("if True: y += 1; z = '#'@"),
        "last_line.py": written("y += 1; y.sum().backward()@").rpartition("\ny.sum")[0],
        "windows.py": written("y += 1@").replace("\n", "\r\n"),
        "mac.py": written("y += 1@").replace("\n", "\r"),
        "utf-8-sig.py": written("'模型😀'; y += 1  # é@"),
        "latin-1.py": "# coding: latin-1\n" + written("y += 1  # é@"),
        "gbk.py": "# coding: gbk\n" + written("y += 1  # 模型@"),
        "exported.py": "# %%\n!echo it's (\n" + written("%time y += 1@"),
        "quoted.py": written("get_ipython().run_cell_magic('time', '', 'y += 1\\n')@"),
        "cells.ipynb": notebook_text("%%time\n" + written("y += 1  # é@"), "%pip list"),
    }

    def encoded(comment):
        encodings = {f"{name}.py": name for name in ("utf-8-sig", "latin-1", "gbk")}
        return {
            name: text.replace("@", comment).encode(encodings.get(name, "utf-8"))
            for name, text in texts.items()
        }

    plant(tmp_path, encoded(""))
    done = tapecheck(tmp_path, "check", "--add-ignore", ".")
    assert files_in(tmp_path) == encoded(COMMENT)
    assert (done.returncode, done.stdout) == (0, "")
    assert f"Added {len(texts)} ignore comments to {len(texts)} files." in done.stderr
    assert "Added no ignore comment." in tapecheck(tmp_path, "check", "--add-ignore").stderr
    assert files_in(tmp_path) == encoded(COMMENT)
    assert findings(tmp_path) == (0, [])


def test_a_magic_still_runs_its_statement(tmp_path):
    plant(tmp_path, {"a.ipynb": notebook_text(written("%time y += 1"))})
    assert tapecheck(tmp_path, "check", "--add-ignore").returncode == 0
    cell = "".join(json.loads((tmp_path / "a.ipynb").read_text())["cells"][1]["source"])
    assert cell == written(f"%time y += 1{COMMENT}")
    assert raised_in_ipython(tmp_path, cell) == "saved-tensor-modified"


def test_rules_on_one_line_share_a_comment(tmp_path):
    both = written("y.detach(); y += 1")
    plant(
        tmp_path, {"a.py": both, "b.py": written("y += 1  # tapecheck: ignore[no-graph] as agreed")}
    )
    tapecheck(tmp_path, "check", "--add-ignore=older than 2.0")
    assert contents(tmp_path) == {
        "a.py": both.replace(
            "+= 1",
            "+= 1  # tapecheck: ignore[discarded-result, saved-tensor-modified] older than 2.0",
        ),
        "b.py": written("y += 1  # tapecheck: ignore[no-graph, saved-tensor-modified] as agreed"),
    }


def test_an_old_project_fails_only_on_new_findings(tmp_path):
    plant(tmp_path, {**SPLIT, "other.py": SPLIT["train.py"], "rnn.py": CARRIED})
    assert tapecheck(tmp_path, "check", "--add-ignore").returncode == 0
    assert contents(tmp_path)["model.py"] == SPLIT["model.py"].replace("+= 1", f"+= 1{COMMENT}")
    assert contents(tmp_path)["train.py"] == SPLIT["train.py"]
    assert findings(tmp_path) == (0, [])
    plant(tmp_path, {"rnn.py": contents(tmp_path)["rnn.py"] + WRITTEN})
    assert findings(tmp_path) == (1, [("rnn.py", None, 14)])


def test_a_culprit_outside_the_checked_files_is_silenced_where_it_raises(tmp_path):
    plant(tmp_path, {**SPLIT, "other.py": SPLIT["train.py"]})
    assert tapecheck(tmp_path, "check", "--add-ignore", "train.py", "other.py").returncode == 0
    silenced = SPLIT["train.py"].replace("backward()", f"backward(){COMMENT}")
    assert contents(tmp_path) == {**SPLIT, "train.py": silenced, "other.py": silenced}


def test_a_finding_with_no_place_for_a_comment_is_still_reported(tmp_path):
    files = {**SPLIT, "model.py": SPLIT["model.py"].replace("y += 1", "y.detach()")}
    done = tapecheck(plant(tmp_path, files), "check", "--add-ignore", "train.py")
    assert (done.returncode, contents(tmp_path)) == (1, files)
    assert "model.py: not among the checked files" in done.stderr


def test_only_selected_rules_get_a_comment(tmp_path):
    plant(tmp_path, {"a.py": WRITTEN, "b.py": CARRIED})
    tapecheck(tmp_path, "check", "--add-ignore", "--ignore", "backward-twice")
    assert contents(tmp_path) == {"a.py": written(f"y += 1{COMMENT}"), "b.py": CARRIED}


def test_stdin_comes_back_on_stdout(tmp_path):
    done = tapecheck(tmp_path, "check", "--add-ignore", "-", input=WRITTEN)
    assert (done.returncode, done.stdout) == (0, written(f"y += 1{COMMENT}"))


EDIT_AFTER_CHECKING = """\
from tapecheck.cli import check
def check_files(files, job):
    outcomes = worker_processes.check_files(files, job)
    files[0].write_text("import os\\n" + files[0].read_text())
    return outcomes
check.check_files = check_files
"""


def test_a_file_that_changed_meanwhile_is_left_alone(tmp_path):
    command = with_workers(1, prepare=EDIT_AFTER_CHECKING)
    done = tapecheck(plant(tmp_path, {"a.py": WRITTEN}), "check", "--add-ignore", command=command)
    assert (done.returncode, contents(tmp_path)) == (2, {"a.py": f"import os\n{WRITTEN}"})
    assert "the file changed" in done.stderr


@pytest.mark.parametrize(
    ("name", "text", "reason", "cause"),
    [
        ("a.py", f"# coding: ascii\n{WRITTEN}", "=é", "cannot be encoded"),
        ("a.ipynb", notebook_text(f"!echo '''\n{WRITTEN}s = '''\n'''"), "", "change its code"),
    ],
    ids=["encoding", "string"],
)
def test_a_comment_that_does_not_fit_is_refused(tmp_path, name, text, reason, cause):
    done = tapecheck(plant(tmp_path, {name: text}), "check", f"--add-ignore{reason}")
    assert (done.returncode, contents(tmp_path)) == (2, {name: text})
    assert cause in done.stderr
