"""What GitHub needs of a SARIF log and of annotations."""

import json
import os
import re

import pytest

from command import SPLIT, WRITTEN, findings, tapecheck
from trees import plant


def sarif_run(folder, *paths, **options):
    done = tapecheck(folder, "check", "--output-format", "sarif", *paths, **options)
    (run,) = json.loads(done.stdout)["runs"]
    return done.returncode, run


@pytest.mark.parametrize(
    ("files", "succeeded"),
    [
        ({"a.py": "(", "b.py": WRITTEN}, True),
        ({"a.py": b"\xff", "b.py": WRITTEN}, True),
        ({"a.py": "("}, True),
        ({"a.py": WRITTEN, "tapecheck.toml": "exlude = []"}, False),
    ],
    ids=["syntax", "undecodable", "syntax alone", "settings"],
)
def test_a_run_fails_only_if_it_could_check_nothing(tmp_path, files, succeeded):
    status, run = sarif_run(plant(tmp_path, files))
    (invocation,) = run["invocations"]
    (notification,) = invocation["toolExecutionNotifications"]
    assert (status, invocation["executionSuccessful"]) == (2, succeeded)
    assert notification["level"] == ("warning" if succeeded else "error")


def reported_paths(folder, *paths, **options):
    """In the annotations, which the log must agree with."""
    done = tapecheck(folder, "check", "--output-format", "github", *paths, **options)
    annotated = set(re.findall(r"(?:file=|::|%0A)([\w./]+\.py)", done.stdout))
    log = json.dumps(sarif_run(folder, *paths, **options)[1])
    assert set(re.findall(r'"uri": "(.*?)"', log)) == annotated
    return annotated


PROJECT = {f"repo/src/{name}": text for name, text in {**SPLIT, "bad.py": "("}.items()}
FROM_THE_ROOT = {"src/model.py", "src/train.py", "src/bad.py"}


@pytest.mark.parametrize(
    ("working_directory", "path"),
    [("repo", "."), ("repo/src", "."), ("repo/docs", "../src"), (".", "repo"), (".", "link/src")],
)
def test_paths_start_at_the_root_of_the_repository(tmp_path, working_directory, path):
    plant(tmp_path, {**PROJECT, "repo/.git/HEAD": "", "repo/docs/index.md": ""})
    (tmp_path / "link").symlink_to("repo")
    assert reported_paths(tmp_path / working_directory, path) == FROM_THE_ROOT


def test_other_formats_stay_relative_to_the_working_directory(tmp_path):
    plant(tmp_path, {**PROJECT, "repo/.git/HEAD": ""})
    assert findings(tmp_path / "repo/src") == (2, [("model.py", None, 3)])


def test_a_submodule_is_part_of_the_repository_that_is_checked(tmp_path):
    plant(tmp_path, {**PROJECT, "repo/.git/HEAD": "", "repo/src/.git": "gitdir: elsewhere"})
    assert reported_paths(tmp_path / "repo") == FROM_THE_ROOT


def test_a_checkout_without_git_starts_at_the_workspace(tmp_path):
    source = plant(tmp_path, PROJECT) / "repo/src"
    in_actions = {**os.environ, "GITHUB_WORKSPACE": str(tmp_path / "repo")}
    assert reported_paths(source, env=in_actions) == FROM_THE_ROOT
    assert reported_paths(source) == {"model.py", "train.py", "bad.py"}
