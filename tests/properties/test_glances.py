"""A glance says nothing that the full tier does not, and a head start changes nothing in it."""

import ast
import random
from collections import Counter

from tapecheck.source.edited_blocks import GraftableTree, route_to_edit
from tapecheck.source.parsing import parse
from tapecheck.source.text import SourceText
from tapecheck.workspace.editing import keystrokes
from tapecheck.workspace.workspace import Depth, Workspace
from tests.properties.rewriting import CASES, generated

WORKING = [case.read_text("utf-8") for case in CASES if case.stem.endswith("_works")]
TELLING = ("backward", "detach", "step(", "clone", "no_grad")


def edited(text, index, chance):
    lines = text.splitlines(keepends=True)
    line, other = lines[index], chance.choice(lines)
    margin = line[: len(line) - len(line.lstrip(" "))]
    lines[index] = chance.choice(
        [
            "",
            line * 2,
            f"{margin}probe = 1\n{line}",
            f"{line}{margin}{other.lstrip(' ')}",
            f"{line}{other}",
            f"{margin}if probe:\n    {line}",
            f"{margin[4:]}{line.lstrip(' ')}",
            f"{line}{margin[4:]}else:\n{margin}pass\n",
            f"\n# a remark\n{line}",
            line.replace(".detach()", "").replace(".clone()", "").replace("retain_graph=True", ""),
        ]
    )
    return "".join(lines)


def test_a_grafted_tree_is_that_of_the_new_text(tmp_path):
    chance, path, grafted = random.Random(0), tmp_path / "main.py", 0
    for text in WORKING:
        for index in chance.choices(range(len(text.splitlines())), k=20):
            old, new = (parse(SourceText(path, t)) for t in (text, edited(text, index, chance)))
            if route := route_to_edit(old, new):
                GraftableTree(old, route).graft(new)
                assert ast.dump(old.tree, include_attributes=True) == ast.dump(
                    parse(new.source).tree, include_attributes=True
                ), new.source.text
                grafted += 1
    assert grafted > 10 * len(WORKING)


def told(report):
    return {(f.rule, f.culprit.span.start, f.message) for f in report.findings}


def glance(path, texts, works_ahead):
    workspace = Workspace([path.parent])
    for depth, text in zip((Depth.FULL, Depth.GLANCE, Depth.GLANCE), texts, strict=True):
        workspace.open(SourceText(path, text))
        report = workspace.check(path, depth)
        if works_ahead:
            workspace.expect_another_edit(path)
    whole = workspace.check(path)
    workspace.close(path)
    return report, whole


def test_a_glance_finds_a_part_of_what_the_full_tier_does(tmp_path, monkeypatch):
    monkeypatch.setattr(keystrokes, "SHORT_STEPS", 0)
    chance, path, seen = random.Random(0), tmp_path / "main.py", Counter()
    for text in [*WORKING, *generated("glances", 40)]:
        lines = text.splitlines(keepends=True)
        telling = [i for i, line in enumerate(lines) if any(word in line for word in TELLING)]
        for index in chance.sample(telling, min(2, len(telling))):
            touched = "".join(
                [*lines[:index], lines[index].replace("\n", " \n"), *lines[index + 1 :]]
            )
            texts = text, touched, edited(text, index, chance)
            (early, whole), (plain, _) = (glance(path, texts, ahead) for ahead in (True, False))
            assert told(early) == told(plain), texts[-1]
            added = {finding.identity for finding in early.findings if finding.witness}
            assert added <= {finding.identity for finding in whole.findings}, texts[-1]
            seen[early.depth, bool(added)] += 1
    assert seen[Depth.GLANCE, True] >= 10
