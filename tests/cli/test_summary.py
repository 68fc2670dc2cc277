"""The closing lines promise only what the command does, and say when nothing was checked."""

import re

import pytest

from command import CARRIED, CLEAN, SPLIT, WRITTEN, tapecheck
from trees import plant

AS_INFO = "severities = { saved-tensor-modified = 'info' }"


def number(pattern, done):
    found = re.search(pattern, done.stderr)
    return int(found[1]) if found else 0


def promised(done):
    safe = number(r"(\d+) can be fixed with `--fix`", done)
    return safe, number(r"(\d+) can be fixed with `--fix --unsafe-fixes`", done)


@pytest.mark.parametrize(
    ("files", "paths", "read_only", "expected"),
    [
        ({"a.py": WRITTEN, "b.py": CARRIED}, [], [], (1, 1)),
        ({"a.py": WRITTEN, "b.py": CARRIED}, [], ["a.py"], (0, 1)),
        ({"a.py": WRITTEN, "b.py": CARRIED}, [], ["b.py"], (1, 0)),
        (SPLIT, [], [], (1, 0)),
        (SPLIT, ["train.py"], [], (0, 0)),
        ({**SPLIT, ".gitignore": "model.py"}, [], [], (0, 0)),
    ],
    ids=["both", "read-only safe", "read-only unsafe", "imported", "not named", "ignored"],
)
def test_what_is_promised_is_what_is_applied(tmp_path, files, paths, read_only, expected):
    plant(tmp_path, files)
    for name in read_only:
        (tmp_path / name).chmod(0o444)
    safe, unsafe = promised(tapecheck(tmp_path, "check", *paths))
    assert (safe, unsafe) == expected

    done = tapecheck(tmp_path, "check", "--fix", *paths)
    assert (number(r"Applied (\d+)", done), promised(done)) == (safe, (0, unsafe))
    done = tapecheck(tmp_path, "check", "--fix", "--unsafe-fixes", *paths)
    assert (number(r"Applied (\d+)", done), promised(done)) == (unsafe, (0, 0))


def test_no_fix_is_promised_for_an_info(tmp_path):
    done = tapecheck(plant(tmp_path, {"a.py": WRITTEN, "tapecheck.toml": AS_INFO}), "check")
    assert (done.returncode, done.stderr) == (
        0,
        "Found 1 info in 1 file.\nFollowed 1 of 1 backward call.\n",
    )


def test_stdin_can_be_fixed_whatever_its_file_allows_and_nothing_else_can(tmp_path):
    (plant(tmp_path, SPLIT) / "train.py").chmod(0o444)
    arguments = "check", "--stdin-filename", "train.py"
    assert promised(tapecheck(tmp_path, *arguments, input=WRITTEN)) == (1, 0)
    assert promised(tapecheck(tmp_path, *arguments, input=SPLIT["train.py"])) == (0, 0)


def test_a_diff_tells_of_unsafe_fixes_only_if_there_are_some(tmp_path):
    plant(tmp_path, {"a.py": WRITTEN, "b.py": CARRIED})
    assert "--unsafe-fixes" not in tapecheck(tmp_path, "check", "--diff", "a.py").stderr
    assert "`--unsafe-fixes` adds 1 fix " in tapecheck(tmp_path, "check", "--diff").stderr


EXCLUDING = {"old/a.py": CLEAN, "tapecheck.toml": "exclude = ['old']"}


@pytest.mark.parametrize(
    ("files", "arguments", "reason"),
    [
        ({}, "", "there is no .py or .ipynb file in the working directory"),
        ({"data/a.csv": "", "a.py": CLEAN}, "data --fix", "there is no .py or .ipynb file in data"),
        ({"a.csv": ""}, "--output-format json", "there is no .py or .ipynb file"),
        ({"src/a.py": CLEAN, ".gitignore": "src"}, "", "files such as src/a.py are ignored by git"),
        ({".old/a.py": CLEAN}, "--diff", "files such as .old/a.py are hidden"),
        (EXCLUDING, "", "the settings exclude files such as old/a.py"),
        (EXCLUDING, "old/a.py", "the settings exclude old/a.py"),
        (EXCLUDING, "--stdin-filename old/b.py", "the settings exclude old/b.py"),
    ],
)
def test_checking_no_file_is_said_with_the_reason(tmp_path, files, arguments, reason):
    done = tapecheck(plant(tmp_path, files), "check", *arguments.split())
    (line,) = done.stderr.splitlines()
    assert line.startswith(f"note: no file was checked: {reason}")
    assert done.returncode == 0


@pytest.mark.parametrize(
    "files", [{}, {"a.py": "("}, {"a.py": CLEAN, "tapecheck.toml": "exlude = []"}]
)
def test_files_that_all_fail_do_not_pass_for_clean(tmp_path, files):
    done = tapecheck(plant(tmp_path, files), "check", "a.py")
    assert (done.returncode, done.stderr.splitlines()[1:]) == (2, ["No file could be checked."])
