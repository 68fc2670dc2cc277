"""Hiding any statement of a working program behind unseen code gives no error.

The unseen function stands for that statement, so each version works as the original does.
"""

import pytest

import oracle
from tests.properties.rewriting import CASES, findings, generated, with_a_statement_hidden


def errors_after_hiding(text, folder):
    versions = list(with_a_statement_hidden(text))
    assert versions
    return [
        f"{finding.message}\n{version}"
        for version in versions
        for finding in findings(version, folder)
        if finding.severity == "error"
    ]


@pytest.mark.parametrize("case", [c for c in CASES if "_works" in c.stem], ids=lambda c: c.stem)
def test_in_a_case(case, tmp_path):
    assert errors_after_hiding(case.read_text("utf-8"), tmp_path) == []


def test_in_generated_programs(tmp_path):
    working = 0
    for text in generated("hiding", 100):
        (script := tmp_path / "original.py").write_text(text, encoding="utf-8")
        if oracle.run(script).rule is None:
            working += 1
            assert errors_after_hiding(text, tmp_path) == []
    assert working > 30
