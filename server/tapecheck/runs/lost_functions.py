"""The functions that a run entered, and then lost sight of. Each is worth a run of its own."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tapecheck.autograd.graph import Node
from tapecheck.interpreter.values import gaps
from tapecheck.runs.running import Run
from tapecheck.source.definitions import Key, definitions
from tapecheck.source.module import Module, Site, defined_name, has_position


def lost_functions(run: Run) -> set[tuple[Path, Key]]:
    return {
        (site.module.path, definition.key)
        for site in (*_cut_short(run), *_forwards_with_a_lost_graph(run))
        if (definition := definitions(site.module).get(site.node)) is not None
    }


def _cut_short(run: Run) -> Iterator[Site]:
    for gap in (*run.vm.gaps.of_kind(gaps.RAISED), *run.vm.gaps.of_kind(gaps.LIMIT)):
        yield from gap.site.ancestors()


def _forwards_with_a_lost_graph(run: Run) -> Iterator[Site]:
    """They built a graph that no backward was seen to walk, and one may have, across a gap."""
    tape = run.state.tape
    if run.is_complete and run.state.sees_all_gradients and not tape.exposed_graphs:
        return
    recorded = _lines(tape.nodes)
    walked = _lines([node for node in tape.nodes if node.real and node.last_pass])
    for site in run.vm.called:
        if defined_name(site.node) == "forward" and has_position(site.node):
            numbers = range(site.node.lineno, (site.node.end_lineno or 0) + 1)
            own = {(site.module, number) for number in numbers}
            if own.isdisjoint(walked) and not own.isdisjoint(recorded):
                yield site


def _lines(nodes: list[Node]) -> set[tuple[Module, int]]:
    """Those that made these nodes, or called code that did."""
    sites: set[Site] = {node.moment.site for node in nodes}
    sites.update(*{node.moment.stack for node in nodes})
    return {(site.module, site.node.lineno) for site in sites if has_position(site.node)}
