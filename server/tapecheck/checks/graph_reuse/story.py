"""Two passes that meet in one graph, and what the meeting comes to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from tapecheck.autograd.facts import GraphFailure
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.autograd.training import terms_of
from tapecheck.checks.evidence import (
    Evidence,
    Mark,
    Proposal,
    Trace,
)
from tapecheck.runs.replay import Event


@dataclass
class Reuse:
    clause: str  # "`state` carries the previous iteration's graph"
    culprit: Mark
    origin: Mark
    advice: str
    propose: Callable[[], Iterator[Proposal | None]]
    across_iterations: bool = True


class Story:
    def __init__(self, fact: GraphFailure, earlier: Pass, junction: Node, evidence: Evidence):
        self.fact = fact
        self.earlier = earlier
        self.junction = junction
        self.evidence = evidence
        self.junctions = [junction] + [
            node for node in fact.junctions if node is not junction and node.real and not node.leaf
        ]

    @cached_property
    def trace(self) -> Trace:
        return self.evidence.trace_nodes(self.junctions, self.fact.moment)

    def events(self, node: Node) -> list[Event]:
        return [event for event in self.trace.events if event.node == node.serial]

    def is_trained_without(self, junction: Node) -> bool:
        """Whether the shared value looks like a snapshot, as old probabilities do: the terms that
        take it in also use the same weights afresh. Or like an advantage: they train something
        else, and its own weights have a term to themselves."""
        terms = terms_of(self.fact.during.roots)
        if not set(ancestry(self.junctions)).isdisjoint(t for t in terms if not t.leaf):
            return False  # it is a term itself
        users = [term for term in terms if junction in ancestry([term])]
        if any(term.leaves == junction.leaves and term not in users for term in terms):
            if all(term.leaves & ~junction.leaves for term in users):
                return True
        return not junction.leaves & ~self.used_afresh(users)

    def used_afresh(self, roots: list[Node]) -> int:
        """The leaves that these reach without passing through the reused graph."""
        old = set(ancestry(self.junctions))
        fresh = (node for node in ancestry(roots) if node not in old)
        return sum({p.leaves for node in fresh for p in node.parents if p.leaf is not None})
