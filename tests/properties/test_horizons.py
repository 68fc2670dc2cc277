"""Ending further runs early changes no finding, and no status of a backward."""

import ast
import random

from tapecheck.interpreter import machine
from tapecheck.runs.horizons import Horizon
from tapecheck.workspace.workspace import Workspace
from tests.properties.rewriting import CASES, generated

PROGRAMS = [case.read_text("utf-8") for case in CASES if case.stem.endswith("_works")]


def with_switches(text, chance):
    """Three of its statements run only by default, so that a further run leaves each out."""
    tree = ast.parse(text)
    blocks = [node.body for node in ast.walk(tree) if isinstance(node, (ast.For, ast.FunctionDef))]
    places = [
        (block, index)
        for block in blocks
        for index, statement in enumerate(block)
        if isinstance(statement, (ast.Assign, ast.AugAssign, ast.Expr))
    ]
    for number, (block, index) in enumerate(chance.sample(places, min(3, len(places)))):
        [switch] = ast.parse(f"if os.getenv('SWITCH_{number}'): pass").body
        switch.body, block[index] = [block[index]], switch
    return f"import os\n{ast.unparse(tree)}"


def told(path):
    report = Workspace([path.parent]).check(path)
    findings = [(f.rule, f.severity, f.message, f.culprit.span.start) for f in report.findings]
    return findings, [(backward.span.start, backward.status) for backward in report.backwards]


def test_the_same_is_told_as_from_whole_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "STEPS_BETWEEN_POLLS", 1)  # so that a short run can end early
    chance, path, answers = random.Random(0), tmp_path / "main.py", []
    is_reached_by = Horizon.is_reached_by

    def counting(horizon, run):
        answers.append(is_reached_by(horizon, run))
        return answers[-1]

    for text in [*PROGRAMS, *generated("horizons", 80)]:
        path.write_text(with_switches(text, chance), encoding="utf-8")
        monkeypatch.setattr(Horizon, "is_reached_by", counting)
        early = told(path)
        monkeypatch.setattr(Horizon, "is_reached_by", lambda horizon, run: False)
        assert early == told(path), path.read_text("utf-8")
    assert sum(answers) >= 20
