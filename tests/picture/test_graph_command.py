import json
import os
import re
from pathlib import Path

import pytest

import oracle
from tapecheck.cli.main import main

TWO_MISTAKES = """\
import torch

weights = torch.ones(3, requires_grad=True)
first = torch.tanh(weights)
first += 1
first.sum().backward()
second = torch.exp(weights)
second *= 2
second.sum().backward()
"""
TWO_MODULES = """\
import torch

first = torch.nn.Linear(2, 1)
second = torch.nn.Linear(2, 1)
x = torch.ones(2)
first(x).sum().backward()
second(x).sum().backward()
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("train.py").write_text(TWO_MISTAKES)
    Path("broken.py").write_text("def (")


def test_the_first_finding_is_drawn_by_default(capsys):
    assert oracle.run(Path("train.py").absolute()).rule == "saved-tensor-modified"
    assert main(["graph", "train.py"]) == 0
    assert capsys.readouterr().out == "train.graph.html\n"
    assert "first += 1" in Path("train.graph.html").read_text()


@pytest.mark.parametrize("line", [8, 9])
def test_a_line_chooses_the_finding(line):
    assert main(["graph", f"train.py:{line}", "--output", "why.html"]) == 0
    html = Path("why.html").read_text()
    assert "second *= 2" in html and "first += 1" not in html


def drawn(*arguments):
    assert main(["graph", *arguments, "--output", "out.html"]) == 0
    return re.search("<title>(.*)</title>", Path("out.html").read_text())[1]


@pytest.mark.parametrize(
    ("place", "module"), [("", "first"), (":6", "first"), (":7", "second"), (":7:1", "second")]
)
def test_without_a_finding_a_backward_is_drawn(place, module):
    Path("clean.py").write_text(TWO_MODULES + "# tapecheck: ignore[no-such-rule]\n")
    assert f"reaches `{module}`" in drawn(f"clean.py{place}")


def test_a_backward_can_be_asked_for_where_a_finding_comes_first():
    assert not drawn("train.py:6").startswith("This backward")
    assert drawn("train.py:6", "--backward").startswith("This backward")


def test_a_script_stands_for_the_backward_that_it_comes_to():
    Path("engine.py").write_text("def learn(loss):\n    loss.backward()\n")
    start = TWO_MODULES.partition("first(")[0]
    Path("start.py").write_text(f"from engine import learn\n{start}learn(second(x).sum())\n")
    assert "reaches `second`" in drawn("start.py")


def test_a_file_whose_name_is_not_utf_8():
    name = os.fsdecode(b"caf\xe9.py")
    Path(name).write_text(TWO_MODULES)
    assert "reaches `first`" in drawn(name)


def test_a_cell_is_named_as_flow_prints_it():
    *start, one, two = TWO_MODULES.splitlines(keepends=True)
    cells = [{"cell_type": "code", "source": source} for source in (start, one, two)]
    Path("trial.ipynb").write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}))
    assert "reaches `first`" in drawn("trial.ipynb:1")
    assert "reaches `second`" in drawn("trial.ipynb:cell 3:1:1")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train.py:1"], "no finding and no backward to draw on line 1"),
        (["train.py:5", "--backward"], "has no backward to draw on line 5"),
        (["missing.py"], "missing.py"),
        (["broken.py"], "broken.py:1"),
        (["train.py", "--output", "train.py"], "must end in .html"),
        (["train.py", "--output", "nowhere/why.html"], "cannot be written"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(capsys, arguments, cause):
    assert main(["graph", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line
    assert {path.name for path in Path().iterdir()} == {"train.py", "broken.py"}
    assert Path("train.py").read_text() == TWO_MISTAKES
