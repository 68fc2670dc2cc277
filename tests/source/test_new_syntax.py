"""Needs no torch, so that it can run on the newest Python as well as on the oldest."""

import ast
import re
import sys

import pytest

from new_syntax import PROGRAMS
from tapecheck.interpreter.execution.expressions import BINARY, EXPRESSIONS, UNARY
from tapecheck.interpreter.execution.statements import STATEMENTS
from tapecheck.interpreter.execution.unknown_syntax import evaluate_unknown, execute_unknown
from tapecheck.workspace.workspace import Workspace
from trees import plant


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.new)
def test_new_syntax_is_understood_or_the_python_it_needs_is_named(tmp_path, program):
    text = program.spelled(program.new)
    report = Workspace([plant(tmp_path, {"a.py": text})]).check(tmp_path / "a.py")
    if sys.version_info < program.since:
        [note] = report.notes
        assert "needs Python {}.{}".format(*program.since) in note.message
        return
    marked = [
        (number, mark[1])
        for number, line in enumerate(text.splitlines(), 1)
        if (mark := re.search(r"# error: (.*)", line))
    ]
    assert not report.notes
    assert [(f.culprit.span.position.line, f.rule) for f in report.findings] == marked


def test_all_syntax_of_this_python_is_modelled():
    handlers = {**EXPRESSIONS, **STATEMENTS}
    unknown = {
        kind.__name__
        for kind, handler in handlers.items()
        if handler in (evaluate_unknown, execute_unknown)
    }
    assert unknown <= {"Starred", "FormattedValue", "Interpolation"}  # parts of other syntax
    assert {*BINARY, *UNARY, ast.Not} == {
        *ast.operator.__subclasses__(),
        *ast.unaryop.__subclasses__(),
    }
