"""What a line hides: the weights that a step writes, an alias, and a graph that is freed."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tapecheck.checks.evidence import listed
from tapecheck.interpreter.values.objects import Value
from tapecheck.runs import running
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.workspace.insight.aliases import Aliases
from tapecheck.workspace.insight.optimizer_steps import OptimizerSteps


@dataclass(frozen=True)
class Hint:
    offset: int
    text: str
    quiet: bool  # among the few that show by default


def hints(run: Run, path: Path) -> Iterator[Hint]:
    watcher = running.finish(run, _Watcher(run))
    for backward in run.state.tape.passes:
        call = backward.moment.site
        if call.module.path == path and isinstance(call.node, ast.Call):
            yield Hint(call.span.end, "keeps graph" if backward.retains else "frees graph", False)
    for step, place in watcher.steps.places.items():
        if step.module.path == path and place.updated_names:
            has_modules = any(leaf.is_parameter for leaf in place.updated)
            written = "weights of " * has_modules + listed(place.updated_names)
            yield Hint(step.span.end, f"writes {written}", True)
    for target, other in watcher.aliases.made.items():
        statement = target.statement
        # `a = b` hides nothing.
        hides = (
            isinstance(statement.node, ast.Assign) and type(statement.node.value) is not ast.Name
        )
        if hides and target.module.path == path:
            yield Hint(statement.span.end, f"alias of {other}", False)


class _Watcher:
    def __init__(self, run: Run) -> None:
        self.aliases, self.steps = Aliases(), OptimizerSteps(run)

    def bound(self, target: Site, value: Value) -> None:
        self.aliases.bound(target, value)

    def evaluated(self, expression: Site, value: Value) -> None:
        self.steps.evaluated(expression, value)
