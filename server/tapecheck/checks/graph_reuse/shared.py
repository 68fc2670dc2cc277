"""A graph that is built once, and that several iterations or losses take in."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.checks.evidence import (
    Mark,
    Proposal,
    quote,
)
from tapecheck.checks.fixes import caches, detaching, ordering, statement_edits, writes
from tapecheck.checks.graph_reuse.story import Reuse, Story
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.replay import Event
from tapecheck.source.module import Site

BECOMES_CONSTANT = "it becomes a constant, and gets no gradients"


class Shared(Story):
    def computed_once(self, loop: Site) -> Reuse:
        fact, junction = self.fact, self.junction
        first_round = self.earlier.moment.time
        started = next(r.started for r in fact.moment.rounds if r.loop == loop)
        once = [node for node in self.junctions if node.moment.time < min(started, first_round)]
        bindings = [self._outermost_binding(node, started) for node in once or [junction]]
        made = bindings[0].site if bindings[0] else junction.moment.site
        statement = made.statement if statement_edits.is_simple(made.statement) else made
        is_trained = (
            bool(junction.leaves & fact.during.stepped) or not self.evidence.state.training.owned
        )

        value = bindings[0] and detaching.assigned_value(bindings[0].site)
        is_a_weight = bool(value and caches.weight_inside(junction, value))

        def moves() -> Iterator[Proposal]:
            stale = [node for node in ancestry(once) if node.leaf is None and node.real]
            stale.sort(key=lambda node: node.serial)
            if is_trained and stale:
                yield from ordering.move_into_loop(fact.during, stale, loop)

        def propose() -> Iterator[Proposal | None]:
            if value and is_a_weight:
                yield caches.as_a_weight(junction, value)
                return
            is_constant = self.is_trained_without(junction)
            if not is_constant:
                yield from moves()
            values = [(b and detaching.assigned_value(b.site), b) for b in bindings]
            detached = None
            if all(value for value, _ in values):
                edits = [
                    e
                    for v, b in values
                    if v and b
                    for e in detaching.detach_expression(v, b.container)
                ]
                title = f"Detach {quote(made)}; {BECOMES_CONSTANT}"
                detached = Proposal(title, list(dict.fromkeys(edits)), False, narrows=True)
                if is_constant or self.evidence.state.training.owned:
                    yield detached._replace(narrows=is_constant)
            if is_constant:
                yield from moves()
            yield detached
            yield self._detach_reads(fact.during, BECOMES_CONSTANT)
            if statement.node is made.statement.node and not is_trained:
                yield _without_graph(statement)

        clause = f"{quote(made)} is computed once, and every iteration reuses its graph"
        advice = "detach it, or compute it under `no_grad`"
        if is_a_weight:
            advice = "finish computing the initial value, and only then make it a weight"
        elif is_trained:
            advice = "compute it inside the loop"
        culprit = Mark(statement, "computed once, before the loop")
        return Reuse(
            clause, culprit, Mark(junction.moment.site, "builds the graph"), advice, propose
        )

    def _outermost_binding(self, node: Node, before: int) -> Event | None:
        bindings = [e for e in self.events(node) if e.is_binding and e.time <= before]
        return min(bindings, key=lambda event: len(event.moment.stack), default=None)

    def _reads_for(self, current: Pass, after: int = 0) -> list[Event]:
        """The expressions by which this pass's own graph takes in the shared tensors."""
        shared = set(ancestry(self.junctions))
        reads = []
        for user in ancestry(current.roots):
            for node in self.junctions:
                if user not in shared and node in user.parents:
                    reads += _read_by(user.moment, [e for e in self.events(node) if e.time > after])
        return sorted({read.site: read for read in reads}.values(), key=lambda read: read.time)

    def _detach_reads(self, current: Pass, effect: str) -> Proposal | None:
        if not (reads := self._reads_for(current)):
            return None
        edits = [
            e for read in reads for e in detaching.detach_expression(read.site, read.container)
        ]
        return Proposal(f"Detach {quote(reads[0].site)} here; {effect}", edits, False)

    def of_another_network(self) -> Reuse | None:
        """One of the passes runs into a network that its own optimizer does not train."""
        leaves, owned = self.junction.leaves, self.evidence.state.training.owned
        if owned and not leaves & owned and (shared := self._needs_no_graph()) is not None:
            return shared
        for current in (self.earlier, self.fact.during):
            is_foreign = current.stepped and not current.stepped & leaves
            if is_foreign and (reads := self._reads_for(current)):
                return self._undetached(current, reads[0].site)
        return None

    def _needs_no_graph(self) -> Reuse | None:
        """Both losses take in a value, such as a target, that nothing trained goes into."""
        binding = self._outermost_binding(self.junction, self.earlier.moment.time)
        value = binding and detaching.assigned_value(binding.site)
        if binding is None or value is None or not self._reads_for(self.earlier):
            return None
        name, statement = quote(binding.site), binding.site.statement

        def propose() -> Iterator[Proposal | None]:
            yield _without_graph(statement)
            edits = detaching.detach_expression(value, binding.container)
            yield Proposal(f"Detach {name}; {BECOMES_CONSTANT}", edits, False)

        clause = f"{name} comes from nothing that is trained, yet two losses share its graph"
        origin = Mark(self.junction.moment.site, "builds the graph")
        culprit = Mark(statement, "computed with a graph")
        return Reuse(clause, culprit, origin, "compute it under `no_grad`", propose, False)

    def _undetached(self, current: Pass, read: Site) -> Reuse:
        line = self.evidence.line(current.moment)
        clause = f"{quote(read)} is not detached, so the backward on {line} also takes in its graph"

        def propose() -> Iterator[Proposal | None]:
            yield self._detach_reads(current, "this loss then trains only its own network")

        origin = Mark(self.junction.moment.site, "builds the graph")
        return Reuse(clause, Mark(read, "used with its graph"), origin, "detach it", propose, False)

    def reuse_site(self) -> Site | None:
        reads = self._reads_for(self.fact.during, after=self.earlier.moment.time)
        return reads[0].site if reads else None


def _read_by(user: Moment, events: list[Event]) -> list[Event]:
    """The outermost expression that hands the tensor to the operation at this moment."""
    for depth, site in enumerate(user.sites):
        for event in reversed(events):
            is_here = event.time <= user.time and event.moment.stack == user.sites[:depth]
            if is_here and not event.is_binding and event.site != site and site.holds(event.site):
                if event.container != "nested":
                    return [event]
    return []


def _without_graph(statement: Site) -> Proposal:
    return writes.without_recording(statement, "Compute it", BECOMES_CONSTANT)
