"""A file with several names is one file, and keeps them."""

import os
import subprocess

import pytest

import oracle
from command import SPLIT, WRITTEN, contents, findings, tapecheck
from trees import plant

MODEL, TRAIN = SPLIT["model.py"], SPLIT["train.py"]
OTHER = MODEL.replace("shift", "other")


def linked_project(folder, link, model=MODEL, train_a=TRAIN):
    """The real module is in the folder that is checked last."""
    plant(folder, {"a/train.py": train_a, "z/train.py": TRAIN, "z/model.py": model})
    link(folder / "z/model.py", folder / "a/model.py")
    return folder


def test_a_linked_module_has_one_finding_and_is_fixed_once(tmp_path):
    linked_project(tmp_path, os.symlink)
    assert oracle.run(tmp_path / "a/train.py").rule == "saved-tensor-modified"
    assert findings(tmp_path) == (1, [("z/model.py", None, 3)])
    assert findings(tmp_path, "a/train.py", "z/train.py") == (1, [("a/model.py", None, 3)])
    assert "\n1 can be fixed with `--fix`." in tapecheck(tmp_path, "check").stderr
    assert tapecheck(tmp_path, "check", "--diff").stdout.count("--- ") == 1

    done = tapecheck(tmp_path, "check", "--fix")
    assert done.stderr.startswith("Applied 1 fix to 1 file.\nFound nothing in 3 files.\n")
    assert (tmp_path / "a/model.py").is_symlink()
    assert [oracle.run(tmp_path / folder / "train.py").rule for folder in "az"] == [None, None]


def test_each_name_of_a_module_can_lead_to_its_own_fix(tmp_path):
    linked_project(tmp_path, os.symlink, OTHER + MODEL, TRAIN.replace("shift", "other"))
    done = tapecheck(tmp_path, "check", "--fix")
    assert done.stderr.startswith("Applied 2 fixes to 1 file.\nFound nothing in 3 files.\n")
    assert contents(tmp_path)["z/model.py"] == (OTHER + MODEL).replace("y += 1", "y = y + 1")
    assert [oracle.run(tmp_path / folder / "train.py").rule for folder in "az"] == [None, None]


def test_one_script_can_import_a_module_under_two_names(tmp_path):
    script = TRAIN + TRAIN.replace("shift", "other").replace("model", "alias.model")
    plant(tmp_path, {"train.py": script.replace("from model", "from real.model")})
    plant(tmp_path, {"real/model.py": MODEL + OTHER})
    (tmp_path / "alias").symlink_to("real")
    assert findings(tmp_path) == (1, [("real/model.py", None, 3), ("real/model.py", None, 7)])
    assert findings(tmp_path, "--fix") == (0, [])
    assert contents(tmp_path)["real/model.py"] == (MODEL + OTHER).replace("y += 1", "y = y + 1")
    assert oracle.run(tmp_path / "train.py").rule is None


def test_the_diff_of_a_link_applies_to_its_file(tmp_path):
    linked_project(tmp_path, os.symlink)
    diff = tapecheck(tmp_path, "check", "--diff", "a", text=False).stdout
    subprocess.run(["git", "apply"], cwd=tmp_path, input=diff, check=True)
    assert (tmp_path / "a/model.py").is_symlink()
    assert oracle.run(tmp_path / "a/train.py").rule is None


def test_hard_links_are_one_file(tmp_path):
    linked_project(tmp_path, os.link)
    assert findings(tmp_path) == (1, [("a/model.py", None, 3)])
    assert tapecheck(tmp_path, "check").stderr.startswith("Found 1 error in 3 files.\n")


@pytest.mark.parametrize("twin", ["twin.py", "twin.txt"], ids=["checked", "not checked"])
def test_a_fix_that_would_separate_hard_links_is_refused(tmp_path, twin):
    file = plant(tmp_path, {"a.py": WRITTEN}) / "a.py"
    os.link(file, tmp_path / twin)
    cause = "the file has 2 hard links, which replacing it would separate"
    done = tapecheck(tmp_path, "check", "--fix")
    assert done.stderr.startswith(f"error: a.py: not fixed: {cause}\nFound 1 error in 1 file.\n")
    assert (done.returncode, contents(tmp_path)) == (2, {"a.py": WRITTEN, twin: WRITTEN})
    assert file.samefile(tmp_path / twin)

    diff = tapecheck(tmp_path, "check", "--diff")
    assert (diff.returncode, diff.stdout.count("+y = y + 1")) == (1, 1)
    assert f"note: a.py: `--fix` will refuse: {cause}" in diff.stderr
