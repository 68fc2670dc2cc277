import contextlib
import json
import os
import pty
import subprocess
from importlib.metadata import version

import pytest

import oracle
from command import CARRIED, CLEAN, SPLIT, TAPECHECK, WRITTEN, findings, tapecheck
from tapecheck.checks.catalogue import RULES, page
from tapecheck.cli.main import main
from trees import notebook_text, plant


@pytest.mark.parametrize(
    ("files", "rule", "culprit"),
    [
        ({"train.py": WRITTEN}, "saved-tensor-modified", ("train.py", 4)),
        ({"train.py": CARRIED}, "backward-twice", ("train.py", 10)),
        (SPLIT, "saved-tensor-modified", ("model.py", 3)),
    ],
)
def test_a_finding_is_what_pytorch_raises(tmp_path, files, rule, culprit):
    outcome = oracle.run(plant(tmp_path, files) / "train.py")
    done = tapecheck(tmp_path, "check", "--output-format", "json")
    (finding,) = json.loads(done.stdout)
    assert (done.returncode, done.stderr) == (1, "")
    assert finding["rule"] == outcome.rule == rule
    assert (finding["path"], finding["line"]) == culprit
    assert outcome.place in [(tmp_path / p["path"], p["line"]) for p in finding["related"]]


def test_clean_code(tmp_path):
    assert oracle.run(plant(tmp_path, {"a.py": CLEAN}) / "a.py").rule is None
    done = tapecheck(tmp_path, "check")
    assert (done.returncode, done.stdout) == (0, "")
    assert done.stderr == "Found nothing in 1 file.\nFollowed 1 of 1 backward call.\n"


def test_the_full_format_offers_the_fix(tmp_path):
    done = tapecheck(plant(tmp_path, {"a.py": CARRIED, "b.py": WRITTEN}), "check")
    assert "10 |     state = following\n   |     ^^^^^^^^^^^^^^^^^ " in done.stdout
    assert "detach" in done.stdout.partition("\nhelp: ")[2].splitlines()[0].lower()
    assert "1 can be fixed with `--fix`." in done.stderr
    assert "1 can be fixed with `--fix --unsafe-fixes`" in done.stderr


def test_each_bad_file_gets_one_line_and_the_others_are_checked(tmp_path):
    files = {
        "good.py": WRITTEN,
        "syntax.py": "import torch\nx = (\n",
        "nul.py": "import torch\0",
        "gbk.py": "import torch  # 损失".encode("gbk"),
        "huge.py": "import torch\n" + "#" * 20_000_000,
        "half.ipynb": '{"cells": [',
        "odd/tapecheck.toml": "exlude = []",
        "odd/a.py": WRITTEN,
        "odd/b.py": WRITTEN,
    }
    done = tapecheck(plant(tmp_path, files), "check", "--output-format", "json", ".", "gone.py")
    assert done.returncode == 2
    assert [finding["path"] for finding in json.loads(done.stdout)] == ["good.py"]
    causes = {
        "gbk.py": "not valid utf-8",
        "gone.py": "no such file",
        "half.ipynb": "invalid JSON",
        "huge.py": "limit of 1 MB",
        "nul.py:1": "NUL",
        "odd/tapecheck.toml": "did you mean `exclude`?",
        "syntax.py:2:5": "never closed",
    }
    for line, (name, cause) in zip(done.stderr.splitlines(), causes.items(), strict=True):
        assert line.startswith(f"error: {name}")
        assert cause in line


def test_a_notebook_is_one_program_and_a_broken_cell_costs_only_itself(tmp_path):
    *building, writing, backward = WRITTEN.splitlines()
    cells = "!pip install torch\n" + "\n".join(building), "if", f"%%time\n{writing}\n{backward}"
    status, found = findings(plant(tmp_path, {"a.ipynb": notebook_text(*cells)}))
    assert status == 2
    assert ("a.ipynb", 4, 2) in found


def test_settings_and_comments_apply(tmp_path):
    files = {
        "tapecheck.toml": (
            "exclude = ['old']\nsearch-paths = ['lib']\n"
            "severities = { saved-tensor-modified = 'info' }\n"
            "per-file-ignores = { 'demo_*' = ['backward-twice'] }"
        ),
        "old/a.py": CARRIED,
        "demo_a.py": CARRIED,
        "meant.py": CARRIED.replace(
            "backward()", "backward()  # tapecheck: ignore[backward-twice]"
        ),
        "lib/model.py": SPLIT["model.py"],
        "train.py": SPLIT["train.py"],
    }
    assert findings(plant(tmp_path, files), ".", "old/a.py") == (0, [("lib/model.py", None, 3)])


def test_stdin_stands_in_for_a_file(tmp_path):
    plant(tmp_path, {"sub/model.py": SPLIT["model.py"], "sub/train.py": CLEAN})
    named = findings(tmp_path, "--stdin-filename", "sub/train.py", input=SPLIT["train.py"])
    assert named == (1, [("sub/model.py", None, 3)])
    assert findings(tmp_path, "-", input=WRITTEN) == (1, [("-", None, 4)])
    as_notebook = findings(tmp_path, "--stdin-filename", "a.ipynb", input=notebook_text(WRITTEN))
    assert as_notebook == (1, [("a.ipynb", 2, 4)])


def test_output_survives_a_narrow_encoding(tmp_path):
    plant(tmp_path, {"训练.py": WRITTEN.replace("y", "损失")})
    done = tapecheck(tmp_path, "check", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert done.returncode == 1
    assert "\\u635f\\u5931 += 1" in done.stdout


def on_terminal(folder, **environment):
    ours, theirs = pty.openpty()
    environment = {"TERM": "xterm-256color", **environment}
    streams = {"stdout": theirs, "stderr": theirs}
    with subprocess.Popen([TAPECHECK, "check"], cwd=folder, env=environment, **streams):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end has closed
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return output.decode()


def test_colour_and_progress_are_for_terminals(tmp_path):
    plant(tmp_path, {"a.py": WRITTEN, "b.py": CLEAN})
    coloured, piped = on_terminal(tmp_path), tapecheck(tmp_path, "check")
    assert "\x1b[1;31merror" in coloured
    assert "Checking" in coloured
    assert on_terminal(tmp_path, NO_COLOR="1").replace("\r", "") == piped.stdout + piped.stderr
    assert "\x1b" not in piped.stdout + piped.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "choose a command"),
        ("check --output-format xml", "invalid choice"),
        ("check --fi", "unrecognized arguments"),
        ("check - a.py", "stdin cannot"),
        ("check --unsafe-fixes", "needs --fix or --diff"),
        ("check --diff --output-format json", "prints a diff"),
        ("explain backwards-twice", "did you mean `backward-twice`?"),
        ("explain ../README", "unknown rule"),
    ],
)
def test_bad_usage(capsys, arguments, cause):
    with pytest.raises(SystemExit) as caught:
        main(arguments.split())
    assert caught.value.code == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("rule", RULES)
def test_explain(capsys, rule):
    assert main(["explain", rule]) == 0
    assert capsys.readouterr().out == page(rule)


def test_version(tmp_path):
    assert tapecheck(tmp_path, "--version").stdout == f"tapecheck {version('tapecheck')}\n"


def test_checking_a_file_imports_nothing_slow(tmp_path):
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    log = tapecheck(plant(tmp_path, {"a.py": WRITTEN}), "check", "a.py", env=environment).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "tapecheck.cli.check" in imported
    assert imported.isdisjoint({"jedi", "lsprotocol", "multiprocessing", "rich", "torch"})


CRASH = """\
Traceback (most recent call last):
  File "train.py", line 5, in <module>
    y.sum().backward()
RuntimeError: Trying to backward through the graph a second time
"""


@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("crash.log", CRASH),
        ("output.txt", b"\xff epoch 1\n" * 200_000 + CRASH.encode()),
        ("slurm-1.out", CRASH + "still waiting for rank 1\n" * 100_000),
        ("-", CRASH),
    ],
    ids=["plain", "large", "early crash", "stdin"],
)
def test_a_log_is_sent_to_why(tmp_path, name, log):
    done = tapecheck(plant(tmp_path, {name: log}), "check", name, input=CRASH)
    assert done.returncode == 2
    assert f"error: {name}: is a log, not a program: `tapecheck why {name}`" in done.stderr


@pytest.mark.parametrize(("name", "text"), [("a.py", f"'''\n{CRASH}'''\n("), ("train", "(")])
def test_a_broken_script_is_no_log(tmp_path, name, text):
    assert "never closed" in tapecheck(plant(tmp_path, {name: text}), "check", name).stderr
