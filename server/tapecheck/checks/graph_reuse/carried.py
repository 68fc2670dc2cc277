"""A graph that one iteration, or one call, hands on to the next."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.graph import Node, ancestry
from tapecheck.checks.evidence import (
    Mark,
    Proposal,
    quote,
    scope_of,
    shared_rounds,
)
from tapecheck.checks.fixes import (
    caches,
    detaching,
    inline_edits,
    ordering,
    statement_edits,
    writes,
)
from tapecheck.checks.graph_reuse.story import Reuse, Story
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.replay import Event
from tapecheck.source.module import Site, attribute_name, last_name

ADDITIONS = ("__add__", "__iadd__", "__radd__", "add", "add_", "__sub__", "__isub__")


class Carried(Story):
    def _carries(self, node: Node, depth: int) -> list[tuple[Event, Event]]:
        """For each tensor of this node that a later round reads: its binding, and that read."""

        def is_later(event: Event) -> bool:
            if depth == 0:
                return bool(event.moment.stack[:1] == self.fact.moment.stack[:1])
            shared, differs = shared_rounds(node.moment, event.moment)
            return differs and shared <= depth

        events = self.events(node)
        pairs: dict[Site, tuple[Event, Event]] = {}
        seen = set()
        for read in events:
            if read.is_binding or not is_later(read) or read.counter in seen:
                continue
            bindings = [
                e
                for e in events
                if e.is_binding
                and e.counter is read.counter
                and not is_later(e)
                and not isinstance(e.site.node, (ast.Tuple, ast.List))
            ]
            named = [e for e in bindings if _holder(e.site) == _holder(read.site)]
            stored = [e for e in bindings if not isinstance(e.site.node, ast.Name)]
            if bindings:
                seen.add(read.counter)
                binding = (named or stored or bindings)[-1]
                pairs.setdefault(binding.site, (binding, read))
            elif _is_write(node) and read.container is None:
                # A buffer that is filled in place carries its graph without being assigned.
                seen.add(read.counter)
                written = read._replace(moment=node.moment._replace(site=read.site))
                pairs.setdefault(read.site, (written, read))
        # Of a node's several results, only those still attached when an operation took them in.
        last_use = max(
            (n.moment.time for n in ancestry(self.fact.during.roots) if node in n.parents),
            default=self.fact.moment.time,
        )
        attached = {
            e.counter
            for e in events
            if not e.is_binding
            and is_later(e)
            and e.time <= last_use
            and not _is_detached_here(e.site)
        }
        return [pair for pair in pairs.values() if pair[1].counter in attached]

    def _move_to_round_boundary(self, depth: int) -> None:
        """What is carried may be a copy or a view that the earlier backward never reached."""
        if depth == 0:
            return
        earlier, shared = self.earlier.moment, set(self.junctions)

        def is_old(node: Node) -> bool:
            is_same_round = node.moment.rounds[:depth] == earlier.rounds[:depth]
            return bool(node.moment.time < earlier.time or is_same_round)

        crossing = []
        for node in sorted(ancestry(self.fact.during.roots), key=lambda node: node.serial):
            if node.leaf is None and not shared.isdisjoint(node.parents):
                shared.add(node)
                if not is_old(node):
                    crossing += [p for p in node.parents if p in shared and is_old(p)]
        if on_path := [node for node in self.fact.path if node in crossing]:
            self.junction = on_path[0]
            self.junctions = list(dict.fromkeys([on_path[0], *crossing]))

    def explain(self, depth: int) -> Reuse:
        self._move_to_round_boundary(depth)
        fact, junction, state = self.fact, self.junction, self.evidence.state
        origin = Mark(junction.moment.site, "one iteration builds the graph; the next extends it")
        kept = next((entry for entry in state.appended if entry[3] is junction), None)
        if kept is not None and len({m.rounds[:depth] for m in state.filled[kept[1]]}) > 1:
            return self._kept_in_list(kept[0], state.filled[kept[1]][0], origin)
        pairs = [pair for node in self.junctions for pair in self._carries(node, depth)]
        pairs = list({binding.site: (binding, read) for binding, read in pairs[::-1]}.values())[
            ::-1
        ]
        loop = fact.moment.rounds[depth - 1].loop if depth else None
        if not pairs and kept is not None:  # the list itself is rebuilt, as by `xs = xs[-3:]`
            return self._kept_in_list(kept[0], state.filled[kept[1]][0], origin)
        if not pairs:
            return self._kept_by_an_object(origin, loop)
        carries, reads = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        name, statement = quote(carries[0].site), carries[0].site.statement
        culprit = Mark(
            statement if statement_edits.is_simple(statement) else carries[0].site,
            "carried over here",
        )
        unit = "iteration" if depth else "call"
        clause = f"{name} carries the previous {unit}'s graph"
        following = fact.path[fact.path.index(junction) - 1]
        is_total = junction.operation in ADDITIONS and following.moment.site == junction.moment.site
        is_total &= all(n.operation in ADDITIONS for n in fact.path[1 : fact.path.index(junction)])
        repeated = detaching.repeated_detach(loop) if loop and len(carries) == 1 else None
        if repeated is not None:
            culprit = Mark(repeated[0], f"detaches `{repeated[1]}` again, and never {name}")
            clause = (
                f"{name} is never detached (`{repeated[1]}` is, twice), "
                "so it carries the previous iteration's graph"
            )
            origin = Mark(carries[0].site, "one iteration builds the graph; the next extends it")

        cached = self._cached()

        def propose() -> Iterator[Proposal | None]:
            if cached:
                yield from caches.without_cache(cached)
            if all(_holder(carry.site) in state.buffer_names for carry in carries):
                yield _statistics_without_graph(carries)
            if repeated is not None:
                yield detaching.correct_repetition(*repeated, carries[0].site.text)
            if is_total:
                title = f"Reset {name} after the update; each loss then counts once"
                lines = [f"{carry.site.text} = 0" for carry in carries]
                yield detaching.after_the_update(fact.moment, scope_of(statement), lines, title)
            yield from detaching.at_the_carry(carries, self.earlier.moment)
            yield from detaching.before_the_read(reads, depth)
            yield from self._detach_from_outside()

        advice = f"reset {name} after each update" if is_total else f"detach {name} between {unit}s"
        if cached:
            advice = f"compute {name} anew in each {unit}"
        elif self._is_the_only_way() and not is_total:
            advice = (
                f"some weights train only through {name}: "
                "run several steps for each update, and start it afresh after that"
            )
        return Reuse(clause, culprit, origin, advice, propose)

    def _is_the_only_way(self) -> bool:
        """Whether weights that an optimizer holds reach this loss only through what is carried."""
        owned = self.junction.leaves & self.evidence.state.training.owned
        return bool(owned & ~self.used_afresh(self.fact.during.roots))

    def _cached(self) -> list[Node]:
        """The junctions that are computed once, though weights can train only through them."""
        later = (n for n in ancestry(self.fact.during.roots) if n.leaf is None)
        rerun = {n.moment.site for n in later if n.moment.time > self.earlier.moment.time}
        owned = self.evidence.state.training.owned
        return [
            node
            for node in self.junctions
            if node.moment.site not in rerun and (node.leaves & owned or not owned)
            if not self.is_trained_without(node)
        ]

    def _detach_from_outside(self) -> Iterator[Proposal | None]:
        """State that a `forward` keeps for several calls can only be cut beside the backward."""
        backward = self.earlier.moment
        holders = self.evidence.attributes_holding(self.junctions, self.fact.moment, backward)
        for call, held in holders.items():
            yield detaching.from_outside(backward, call, held)

    def _kept_in_list(self, appended: Moment, first_filled: Moment, origin: Mark) -> Reuse:
        call = appended.site
        owner = (
            call.at(call.node.func.value)
            if isinstance(call.node, ast.Call) and isinstance(call.node.func, ast.Attribute)
            else call
        )

        def propose() -> Iterator[Proposal | None]:
            # Lists that are filled side by side must be cleared together, or they go out of step.
            fills = self.evidence.state.filled.values()
            rounds = [r[:2] for r in first_filled.rounds]
            together = {
                moments[0].time
                for moments in fills
                if [r[:2] for r in moments[0].rounds] == rounds
                and moments[-1].time > self.earlier.moment.time
            }
            for site in reversed(self.earlier.moment.sites):
                scope = scope_of(site)
                reads = {
                    filled: read.site.text
                    for read, filled in self.trace.list_reads
                    if filled in together
                    and scope_of(read.site) == scope
                    and isinstance(read.site.node, inline_edits.STORABLE)
                    and (
                        filled == first_filled.time
                        or attribute_name(read.site.parent.node) != "append"
                    )
                }
                if first_filled.time in reads:
                    names = " and ".join(map(quote, reads.values()))
                    title = f"Clear {names} after the update; each entry then counts once"
                    lines = [f"{text}.clear()" for text in reads.values()]
                    yield detaching.after_the_update(self.earlier.moment, scope, lines, title)
            if isinstance(call.node, ast.Call) and call.node.args:
                title = f"Keep a detached copy in {quote(owner)}; no gradients flow through it"
                yield Proposal(
                    title, inline_edits.suffixed(call.at(call.node.args[0]), ".detach()"), False
                )

        clause = f"{quote(owner)} still holds an earlier iteration's graph"
        advice = f"clear {quote(owner)} after each update, or store detached tensors"
        return Reuse(clause, Mark(call, "kept here"), origin, advice, propose)

    def _kept_by_an_object(self, origin: Mark, loop: Site | None) -> Reuse:
        """A library's object, such as a distribution, has cached part of the graph."""
        site = self.junction.moment.site

        def propose() -> Iterator[Proposal | None]:
            yield from caches.without_cache([self.junction])
            if loop is not None and isinstance(loop.node, ast.stmt) and loop.holds(site):
                earlier = statement_edits.block_of(loop)[
                    : statement_edits.block_of(loop).index(loop)
                ]
                for statement in reversed(earlier):
                    is_source = inline_edits.names_bound(statement) & inline_edits.names_read(site)
                    if is_source and isinstance(statement.node, ast.Assign):
                        yield from ordering.moved([statement], site.statement)

        clause = f"{quote(site)} reuses a part of the previous iteration's graph"
        advice = "build the object that keeps it anew in each iteration"
        return Reuse(clause, Mark(site, "kept from here"), origin, advice, propose)


def _statistics_without_graph(carries: list[Event]) -> Proposal:
    """A buffer holds statistics, which need no gradients."""
    names = " and ".join(dict.fromkeys(quote(carry.site) for carry in carries))
    each = [
        writes.without_recording(statement, f"Compute {names}", "no gradients flow through it")
        for statement in dict.fromkeys(carry.site.statement for carry in carries)
    ]
    return each[0]._replace(edits=[edit for proposal in each for edit in proposal.edits])


def _is_write(node: Node) -> bool:
    name = node.operation
    return name == "setitem" or (name.startswith("__i") if name[:2] == "__" else name[-1] == "_")


def _holder(site: Site) -> str:
    node = site.node
    while isinstance(node, ast.Subscript):
        node = node.value
    return last_name(node)


def _is_detached_here(read: Site) -> bool:
    return attribute_name(read.parent.node) in ("detach", "detach_", "data")
