"""Tells which kind of reuse a failure is."""

from __future__ import annotations

from tapecheck.autograd.facts import GraphFailure
from tapecheck.autograd.graph import Pass, ancestry
from tapecheck.checks.evidence import (
    Evidence,
    shared_rounds,
)
from tapecheck.checks.graph_reuse.carried import Carried
from tapecheck.checks.graph_reuse.shared import Shared
from tapecheck.checks.graph_reuse.story import Reuse
from tapecheck.source.module import Site


def find_reuse(fact: GraphFailure, earlier: Pass, evidence: Evidence) -> Reuse | None:
    """None if the two passes simply share a graph, and neither is in the wrong."""
    junction = next((node for node in fact.path if node in fact.junctions), None)
    if junction is None or junction.leaf is not None:
        return None
    parts = fact, earlier, junction, evidence
    carried, shared = Carried(*parts), Shared(*parts)
    depth, is_later_round = shared_rounds(junction.moment, fact.moment)
    if is_later_round:
        return carried.explain(depth)
    depth, is_repeated = shared_rounds(earlier.moment, fact.moment)
    if is_repeated:
        is_trained_elsewhere = junction.leaves & evidence.state.training.owned
        undetached = shared.of_another_network() if is_trained_elsewhere else None
        return undetached or shared.computed_once(fact.moment.rounds[depth - 1].loop)
    calls = [moment.stack[:1] for moment in (junction.moment, earlier.moment, fact.moment)]
    if earlier.moment.site == fact.moment.site and calls[0] == calls[1] != calls[2]:
        return carried.explain(depth)  # from one call of a function to the next
    return shared.of_another_network()


def find_unfreed_carry(fact: GraphFailure, earlier: Pass, evidence: Evidence) -> Reuse | None:
    """A state's last update, which the earlier pass had no need of, is carried all the same."""
    depth, is_later_round = shared_rounds(fact.node.moment, fact.moment)
    if is_later_round and shared_rounds(earlier.moment, fact.moment) == (depth, True):
        if not set(fact.junctions).isdisjoint(ancestry([fact.node])):
            return Carried(fact, earlier, fact.node, evidence).explain(depth)
    return None


def later_use(fact: GraphFailure, earlier: Pass, evidence: Evidence) -> Site | None:
    """Where the program takes up an old tensor again, after the earlier pass."""
    junction = next((node for node in fact.path if node in fact.junctions), None)
    return Shared(fact, earlier, junction, evidence).reuse_site() if junction else None
