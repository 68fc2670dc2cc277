"""The arms of branches that a run came to and never took."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.source.summaries import summary_of


def doubtful_branches(run: Run) -> Iterator[tuple[Site, Site]]:
    """Those whose answer was guessed or flipped, each with its condition."""
    chooser = run.vm.chooser
    doubtful = {*chooser.guesses, chooser.flipped_node, *(s.node for s in run.vm.gaps.stale_reads)}
    for branch in run.vm.branches:
        if isinstance(branch.node, (ast.If, ast.IfExp)) and branch.module.path.is_absolute():
            if not doubtful.isdisjoint(ast.walk(branch.node.test)):
                yield branch, branch.at(branch.node.test)


def untaken_calls(branch: Site, run: Run) -> set[tuple[str, str]]:
    """As in a summary: `a.b.f()` gives (b, f)."""
    if not isinstance(branch.node, (ast.If, ast.IfExp)) or not branch.module.path.is_absolute():
        return set()
    return {call for part in run.untaken_parts(branch) for call in summary_of(part).called_methods}
