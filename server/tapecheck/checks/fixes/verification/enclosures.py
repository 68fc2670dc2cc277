"""What a run must enter to come to an edit. A run that does not is the same after it."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tapecheck.checks.fixes.statement_edits import indentation, line_bounds
from tapecheck.runs.running import Run
from tapecheck.source.definitions import Key, definitions
from tapecheck.source.module import Module, Site, body_of
from tapecheck.source.text import LINE_END, Edit

Function = tuple[Path, Key]  # one that no function encloses, in terms that survive an edit


class Enclosure(NamedTuple):
    function: Function | None
    arms: list[tuple[Site, bool]]  # each `if` around it, with the answer that leads there

    def may_be_entered_by(self, run: Run) -> bool:
        if self.function is not None and self.function not in run.reached:
            return False
        branches = run.vm.branches
        return all(site not in branches or arm in branches[site].taken for site, arm in self.arms)


def enclosure_of(edit: Edit, module: Module) -> Enclosure:
    function, arms = None, []
    for statement, block in _blocks_around(edit, module):
        if definition := definitions(module).get(statement):
            function = module.path, definition.key
        elif isinstance(statement, ast.If):
            arms.append((Site(module, statement), block is statement.body))
    return Enclosure(function, arms)


def _blocks_around(edit: Edit, module: Module) -> Iterator[tuple[ast.stmt, list[ast.stmt]]]:
    """From the outside in, each with its statement."""
    line, block = module.source.line_index(edit.start) + 1, module.tree.body
    while block and (place := bisect_right(block, line, key=lambda each: each.lineno)):
        statement = block[place - 1]
        blocks = body_of(statement), statement.orelse if isinstance(statement, ast.If) else []
        if block := next((each for each in blocks if each and _lies_in(edit, each, module)), []):
            yield statement, block


def _lies_in(edit: Edit, block: list[ast.stmt], module: Module) -> bool:
    first, source = Site(module, block[0]), module.source
    start, end = line_bounds(first)[0], line_bounds(first.at(block[-1]))[1]
    if not start <= edit.start <= end or edit.end > end + len(source.newline):
        return False
    # At either end of the block, only the indentation tells whether new lines belong to it.
    indent, lines = indentation(first), LINE_END.split(edit.new_text)
    starts_a_line = source.line_starts[source.line_index(edit.start)] == edit.start
    new_lines = filter(None, lines if starts_a_line else lines[1:])
    return indent.isspace() and all(line.startswith(indent) for line in new_lines)
