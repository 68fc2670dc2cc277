import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from command import CARRIED, TAPECHECK, WRITTEN
from tools.ecosystem import Finding, Output, differences
from trees import plant

ROOT = Path(__file__).parents[2]
CURRENT = shlex.quote(str(TAPECHECK))


def ecosystem(*arguments):
    command = [sys.executable, "-m", "tools.ecosystem", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)


@pytest.fixture
def code(tmp_path):
    return plant(tmp_path / "code", {"short.py": WRITTEN, "long.py": CARRIED})


def test_a_build_agrees_with_itself(code):
    done = ecosystem(CURRENT, CURRENT, code)
    assert done.returncode == 0 and "2 findings before, 2 after" in done.stdout
    assert done.stdout.endswith("no differences\n")


def test_a_revision_runs_its_own_code(tmp_path, code):
    """This one refuses the longer file."""
    repository = tmp_path / "repository"
    for folder in ("server", "rules"):
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copy(ROOT / "pyproject.toml", repository)
    with open(repository / "server/tapecheck/source/reading.py", "a") as reading:
        reading.write(f"MAX_CODE_SIZE = {len(WRITTEN)}\n")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Refuse long files"]):
        subprocess.run(["git", *identity, *step], cwd=repository, check=True, capture_output=True)

    done = ecosystem("git:HEAD", CURRENT, code, "--repository", repository)
    assert done.returncode == 1, done.stderr
    assert "added:\n  + long.py:10:5: error[backward-twice]" in done.stdout
    assert "before:\n  - error: long.py: its code is larger" in done.stdout
    assert "short.py" not in done.stdout
    assert done.stdout.endswith("1 added, 1 not checked in full before\n")


@pytest.mark.parametrize(
    "program, told", [("1 / 0", "ZeroDivisionError"), ("import time; time.sleep(99)", "not end")]
)
def test_a_build_that_fails_is_not_taken_for_a_clean_one(code, program, told):
    limit = ["--timeout", 0.1] if "sleep" in program else []
    done = ecosystem(shlex.join([sys.executable, "-c", program]), CURRENT, code, *limit)
    assert done.returncode == 2 and told in done.stdout and "no differences" not in done.stdout


@pytest.mark.parametrize("build", ["git:no-such-revision", "no-such-command"])
def test_an_unknown_build_is_named(code, build):
    done = ecosystem(build, CURRENT, code)
    assert done.returncode == 2 and f"error: `{build}`" in done.stderr


def test_gaps_are_ranked_by_the_calls_that_they_hinder(tmp_path):
    start = "import torch\nw = torch.ones(3, requires_grad=True)\n"
    unseen = start + "import vendor\nvendor.first(vendor.second(w)).sum().backward()\n"
    uncalled = start + "if False:\n    w.sum().backward()\n"
    one = plant(tmp_path / "one", {"a.py": unseen, "b.py": unseen, "c.py": uncalled})
    two = plant(tmp_path / "two", {"a.py": unseen, "b.py": WRITTEN})
    done = ecosystem("--gaps", CURRENT, one, two)
    assert done.returncode == 0, done.stderr
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert lines[:2] == [
        f"## {one}: 0 followed, 2 partial, 1 unreached",
        f"## {two}: 1 followed, 1 partial, 0 unreached",
    ]
    assert lines[4] == "3 2 unseen-library"
    assert lines[5].startswith("3 `vendor.first`") and lines[6].startswith("3 `vendor.second`")
    assert lines[7] == "1 1 branch-not-taken"
    assert lines[-1] == "1 followed, 3 partial, 1 unreached"


def test_a_build_that_fails_is_not_taken_for_one_without_gaps(code):
    done = ecosystem("--gaps", shlex.join([sys.executable, "-c", "1 / 0"]), code)
    assert done.returncode == 2 and done.stdout.endswith("a build failed\n")


OLD = Finding("a.py:1:1", "no-graph", "error", "cut", (("a.py:9:1", "raises"),))


@pytest.mark.parametrize(
    "change, kinds, shown",
    [
        ({"severity": "warning"}, ["changed"], "+ a.py:1:1: warning[no-graph]: cut"),
        ({"place": "a.py:2:1"}, ["changed"], "+ a.py:2:1: error[no-graph]: cut"),
        ({"related": ()}, ["changed"], "-     a.py:9:1: raises"),
        ({"rule": "not-a-leaf"}, ["removed", "added"], "- a.py:1:1: error[no-graph]: cut"),
        (
            {"place": "b.py:1:1", "related": ()},
            ["removed", "added"],
            "+ b.py:1:1: error[no-graph]: cut",
        ),
    ],
)
def test_kinds_of_difference(change, kinds, shown):
    same = OLD._replace(place="a.py:5:1")
    found = list(differences(Output([OLD, same], []), Output([same, OLD._replace(**change)], [])))
    assert [kind for kind, _ in found] == kinds
    assert shown in [line for _, lines in found for line in lines]
