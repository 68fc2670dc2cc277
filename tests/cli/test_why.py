"""`tapecheck why`, as a process."""

import json
import os
import pty
import subprocess

import pytest

from command import SPLIT, TAPECHECK, WRITTEN, tapecheck
from crashes import log_of
from tapecheck.source.tracebacks.excerpts import LOG_TOO_LARGE, MAX_LOG_SIZE
from trees import notebook_text, plant


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return log_of(plant(tmp_path_factory.mktemp("cluster"), SPLIT), "train.py")


@pytest.fixture
def root(tmp_path, log):
    return plant(tmp_path, SPLIT | {"crash.log": log})


def answers(done):
    return [(f["rule"], f["path"], f["cell"], f["line"]) for f in json.loads(done.stdout)]


def why(root, *arguments, **options):
    return tapecheck(root, "why", *arguments, "--output-format", "json", **options)


CULPRIT = ("saved-tensor-modified", "model.py", None, 3)


def test_from_a_file_and_from_stdin(root, log):
    for done in why(root, "crash.log"), why(root, "-", input=log):
        assert (done.returncode, answers(done)[0], done.stderr) == (1, CULPRIT, "")


def test_pasted_into_a_terminal(root, log):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, log.encode() + b"\x04")
    done = subprocess.run(
        [TAPECHECK, "why", "-"],
        cwd=root,
        stdin=terminal,
        capture_output=True,
        text=True,
        timeout=120,
    )
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, "Ctrl-D" in done.stderr) == (1, True)


@pytest.mark.parametrize("output_format", ["full", "concise", "json", "github", "sarif"])
def test_it_prints_as_check_does(root, output_format):
    done = tapecheck(root, "why", "crash.log", "--output-format", output_format)
    assert done.returncode == 1
    assert done.stdout == tapecheck(root, "check", "--output-format", output_format).stdout


def test_bytes_that_are_no_text_do_no_harm(root, log):
    plant(root, {"crash.log": b"\xef\xbb\xbf\xff\x00\xe9\n" + log.replace("\n", "\r\n").encode()})
    assert answers(why(root, "crash.log"))[0] == CULPRIT


def test_with_a_launch(root):
    assert answers(why(root, "crash.log", "--launch", "python train.py"))[0] == CULPRIT
    assert why(root, "crash.log", "--launch", "python missing.py").returncode == 2


def test_a_notebook_that_was_saved_with_its_error(tmp_path):
    shown = log_of(tmp_path, "-m", "IPython", "-c", WRITTEN, IPYTHONDIR=str(tmp_path / ".ipython"))
    notebook = json.loads(notebook_text(WRITTEN))
    notebook["cells"][1]["outputs"] = [{"output_type": "error", "traceback": shown.splitlines()}]
    plant(tmp_path, {"a.ipynb": notebook_text(WRITTEN), "b.ipynb": json.dumps(notebook)})
    assert answers(why(tmp_path, "b.ipynb"))[0] == ("saved-tensor-modified", "b.ipynb", 2, 4)


def test_no_answer(root, tmp_path_factory, log):
    foreign = why(tmp_path_factory.mktemp("other"), "-", input=log)
    other_error = why(root, "-", input=log.partition("RuntimeError")[0] + "KeyError: '\x1b]0;x'")
    for done, words in (foreign, "not from this project"), (other_error, "KeyError"):
        assert (done.returncode, answers(done), done.stderr.count("\n")) == (0, [], 1)
        assert words in done.stderr
        assert "\x1b" not in done.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("train.py", "holds no traceback"),
        ("-", "holds no traceback"),
        ("missing.log", "missing.log: no such file"),
        ("folder", "folder: is a directory"),
        ("broken.ipynb", "not a notebook"),
        ("huge.log", LOG_TOO_LARGE),
    ],
)
def test_no_traceback(root, name, words):
    plant(root, {"folder/a": "", "broken.ipynb": "{", "huge.log": ""})
    os.truncate(root / "huge.log", MAX_LOG_SIZE + 1)
    done = why(root, name)
    assert (done.returncode, answers(done), done.stderr.count("\n")) == (2, [], 1)
    assert words in done.stderr
