"""Whether an error about `None` is about a gradient."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

from tapecheck.incremental.programs import Programs
from tapecheck.source.module import Module, attribute_name, called_name
from tapecheck.workspace.why.clues import Stop, Symptom


def about_a_gradient(symptom: Symptom, stops: Sequence[Stop], programs: Programs) -> Symptom | None:
    """None if no file on the stack takes a gradient. Where one does, only a run can tell."""
    if stops[-1].line in _lines_with_gradients(programs.module(stops[-1].path)):
        return symptom
    if any(_lines_with_gradients(programs.module(path)) for path in {stop.path for stop in stops}):
        return replace(symptom, is_certain=False)
    return None


def _lines_with_gradients(module: Module) -> set[int]:
    """Those of each expression that holds a `.grad` or a call of `grad`."""
    lines: set[int] = set()
    pending: list[ast.AST] = [module.tree]
    while pending:
        if not isinstance(node := pending.pop(), ast.expr):
            pending += ast.iter_child_nodes(node)
        elif any("grad" in (attribute_name(each), called_name(each)) for each in ast.walk(node)):
            lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return lines
