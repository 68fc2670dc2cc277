"""`--select`, `--ignore`, `--statistics` and `--exit-zero`."""

import json
import subprocess

import pytest

from command import CARRIED, CLEAN, TAPECHECK, WRITTEN, contents, tapecheck, with_workers
from tapecheck.checks.findings import Severity
from tapecheck.workspace.settings import Selection, SettingsFinder, rule_names
from trees import plant

WRITE, TWICE = "saved-tensor-modified", "backward-twice"
FILES = {"a.py": WRITTEN, "b.py": WRITTEN, "c.py": CARRIED}
IN_RUFF = {WRITE: "F401", TWICE: "E711"}


def rules(folder, *arguments, **options):
    done = tapecheck(folder, "check", "--output-format", "json", *arguments, **options)
    return done.returncode, {finding["rule"] for finding in json.loads(done.stdout)}


def as_in_ruff(text):
    for ours, theirs in IN_RUFF.items():
        text = text.replace(ours, theirs)
    return text


@pytest.mark.parametrize(
    "settings",
    [
        "select = ['ALL']",
        f"select = ['{WRITE}']",
        f"select = ['ALL']\nignore = ['{WRITE}']",
        f"select = ['{TWICE}']\nignore = ['ALL']",
        f"select = ['ALL']\nper-file-ignores = {{ 'a.py' = ['{WRITE}'] }}",
        "select = ['ALL']\nper-file-ignores = { 'a.py' = ['ALL'] }",
    ],
)
@pytest.mark.parametrize(
    ("select", "ignore"),
    [
        ([], []),
        ([WRITE], []),
        ([], [WRITE]),
        ([], ["ALL"]),
        ([WRITE, TWICE], [WRITE]),
        (["ALL"], [TWICE]),
        ([TWICE], ["ALL"]),
    ],
)
def test_flags_and_settings_combine_as_in_ruff(tmp_path, settings, select, ignore):
    files = {"tapecheck.toml": settings, "ruff.toml": f"[lint]\n{as_in_ruff(settings)}"}
    plant(tmp_path, {**files, "a.py": "import os\nx = 1\nx == None\n"})
    flags = [f"--select={as_in_ruff(name)}" for name in select]
    flags += [f"--ignore={as_in_ruff(name)}" for name in ignore]
    ruff = [TAPECHECK.with_name("ruff"), "check", "--no-cache", "--output-format=json", *flags]
    codes = {
        finding["code"]
        for finding in json.loads(subprocess.run(ruff, cwd=tmp_path, capture_output=True).stdout)
    }
    selection = Selection(rule_names(select) or None, rule_names(ignore))
    ours = SettingsFinder(selection).for_file(path := tmp_path / "a.py")
    on = {rule for rule in IN_RUFF if ours.severity(rule, path, Severity.ERROR)}
    assert on == {rule for rule, code in IN_RUFF.items() if code in codes}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--select", WRITE], (1, {WRITE})),
        (["--select", f"{WRITE}, {TWICE}", "."], (1, {WRITE, TWICE})),
        (["--select", WRITE, "--select", TWICE, "--ignore", WRITE], (1, {TWICE})),
        (["--ignore", WRITE, "--ignore", TWICE], (0, set())),
    ],
)
def test_lists_and_repeated_flags(tmp_path, flags, expected):
    assert rules(plant(tmp_path, FILES), *flags) == expected


def test_spawned_workers_get_the_selection(tmp_path):
    plant(tmp_path, {**FILES, **{f"clean_{n}.py": "" for n in range(8)}})
    assert rules(tmp_path, "--select", TWICE, command=with_workers(2, "spawn")) == (1, {TWICE})


def test_a_rule_that_is_off_is_not_fixed(tmp_path):
    tapecheck(plant(tmp_path, FILES), "check", "--fix", "--ignore", WRITE)
    assert contents(tmp_path) == FILES


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--select", "backward_twice"], f"did you mean `{TWICE}`?"),
        (["--ignore", ""], "unknown rule"),
        (["--statistics", "--output-format", "sarif"], "has no --output-format sarif"),
        (["--statistics", "--diff"], "cannot be used"),
        (["--add-ignore", "--fix"], "cannot be used"),
        (["--add-ignore=two\nlines"], "one line"),
    ],
)
def test_bad_usage(tmp_path, flags, complaint):
    done = tapecheck(plant(tmp_path, FILES), "check", "--exit-zero", *flags)
    assert (done.returncode, done.stdout, contents(tmp_path)) == (2, "", FILES)
    assert complaint in done.stderr


def test_statistics(tmp_path):
    done = tapecheck(plant(tmp_path, FILES), "check", "--statistics")
    assert (done.returncode, done.stdout) == (1, f"2\t{WRITE}\t2 with a safe fix\n1\t{TWICE}\n")
    assert "Found 3 errors" in done.stderr
    done = tapecheck(tmp_path, "check", "--statistics", "--output-format", "json")
    assert json.loads(done.stdout) == [
        {"rule": WRITE, "count": 2, "fixable": True, "fixable_count": 2},
        {"rule": TWICE, "count": 1, "fixable": False, "fixable_count": 0},
    ]


def test_statistics_of_a_clean_project(tmp_path):
    done = tapecheck(
        plant(tmp_path, {"a.py": CLEAN}), "check", "--statistics", "--output-format=json"
    )
    assert (done.returncode, json.loads(done.stdout)) == (0, [])


@pytest.mark.parametrize(
    ("more", "paths", "status"),
    [
        ({}, [], 0),
        ({"old.py": "print 'hello'"}, [], 0),
        ({}, [".", "mistyped.py"], 2),
        ({"sub/tapecheck.toml": "exlude = []", "sub/a.py": ""}, [], 2),
    ],
)
def test_exit_zero_forgives_the_code_but_not_the_command(tmp_path, more, paths, status):
    assert rules(plant(tmp_path, FILES | more), "--exit-zero", *paths) == (status, {WRITE, TWICE})
