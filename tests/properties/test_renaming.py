"""Renaming the user's functions and variables changes no finding."""

import ast

import pytest

from tests.properties.rewriting import CASES, findings, generated, renamed

PROGRAMS = {case.stem: case.read_text("utf-8") for case in CASES}
PROGRAMS |= {f"generated {n}": text for n, text in enumerate(generated("renaming", 40))}


def told(text, folder):
    return [(f.rule, f.severity, f.culprit.span.position.line) for f in findings(text, folder)]


@pytest.mark.parametrize("name", PROGRAMS)
def test_other_names_give_the_same_findings(name, tmp_path):
    original = ast.unparse(ast.parse(PROGRAMS[name]))
    expected = told(original, tmp_path)
    for seed in range(3):
        text = renamed(original, seed)
        assert text != original
        assert told(text, tmp_path) == expected, text
