"""Which assumptions about unseen code a fact needs: the fewest under which it holds."""

from __future__ import annotations

import ast
import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import count

from tapecheck.autograd import facts
from tapecheck.autograd.assumptions import Assumption, Claim
from tapecheck.autograd.facts import Fact
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.checks.guesses import stale_reads_for
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs.running import Run

# These only say that a part of the graph exists.
OF_EXISTENCE = (Claim.CHANGES_NOTHING, Claim.KEEPS_RECORDING)
Start = tuple[Node, tuple[Assumption, ...]]


def needed_assumptions(fact: Fact, run: Run) -> list[Assumption]:
    search = _Search(run)
    found = [*fact.assumptions]
    found += (Assumption(Claim.CHANGES_NOTHING, gap) for gap in stale_reads_for(fact, run))
    changes = run.state.lasting_gaps.items()
    found += (
        Assumption(Claim.CHANGES_NOTHING, g) for g, time in changes if time < fact.moment.time
    )
    found += (Assumption(Claim.CHANGES_NOTHING, gap) for gap in _uncalled_cures(run))
    if isinstance(fact, facts.GraphFailure):
        found += search.for_graph_failure(fact)
    elif isinstance(fact, facts.Failure):
        found += _under_changed_objects(fact.moments) + search.contexts_of(fact.moment)
    if fact.needs is not None and not isinstance(fact, facts.NonScalarRoot):
        found += search.for_a_graph_behind(fact.needs, entirely=type(fact) is facts.InferenceUse)
    elif fact.needs is not None:  # any layer may have changed the shape
        found += _under_changed_objects(n.moment for n in ancestry([fact.needs]) if not n.leaf)
        found += _after_shortened_loops(fact, fact.needs.moment, run)
    return list(dict.fromkeys(found))


def _after_shortened_loops(fact: Fact, made: Moment, run: Run) -> Iterator[Assumption]:
    """The rounds that were not run may have changed the shape of what a loop leaves behind."""
    for loop in {r.loop for r in made.rounds} - {r.loop for r in fact.moment.rounds}:
        if loop in run.vm.shortened_loops:
            yield Assumption(Claim.CHANGES_NOTHING, Gap(gaps.SHORTENED_LOOP, loop))


def _uncalled_cures(run: Run) -> Iterator[Gap]:
    """An unseen decorator may have registered a function, to be called where we do not see it."""
    for gap in run.vm.gaps.of_kind(gaps.UNSEEN_CONTEXT):
        if isinstance(gap.site.node, ast.expr) and isinstance(
            gap.site.parent.node, ast.FunctionDef
        ):
            if (function := gap.site.parent) not in run.vm.called and syntax_clues.may_cure(
                function
            ):
                yield gap


def _under_changed_objects(moments: Iterable[Moment]) -> list[Assumption]:
    under = (gap for moment in moments for gap in moment.under)
    return [
        Assumption(Claim.CHANGES_NOTHING, g) for g in under if g.kind is not gaps.UNSEEN_CONTEXT
    ]


def _starts(backward: Pass) -> list[Start]:
    unsure = backward.unsure
    return [
        (root, (Assumption(Claim.CHANGES_NOTHING, unsure[root]),) if root in unsure else ())
        for root in backward.roots
    ]


class _Search:
    def __init__(self, run: Run) -> None:
        roots = (root for backward in run.state.tape.passes for root in backward.roots)
        # Had one of these switched recording off, the loss that is made in it would have no graph.
        self._recording = {gap for root in roots if not root.leaf for gap in root.moment.under}

    def contexts_of(self, moment: Moment) -> list[Assumption]:
        return [
            Assumption(Claim.KEEPS_RECORDING, gap)
            for gap in moment.under
            if gap.kind is gaps.UNSEEN_CONTEXT and gap not in self._recording
        ]

    def _own(self, node: Node) -> list[Assumption]:
        return (
            [] if node.leaf else [*filter(None, [node.assumption]), *self.contexts_of(node.moment)]
        )

    def _surest_way(
        self, starts: Iterable[Start], is_goal: Callable[[Node], bool]
    ) -> tuple[Assumption, ...]:
        """The assumptions along the way that needs the fewest."""
        queue: list[tuple[int, int, int, Node, tuple[Assumption, ...]]] = []
        seen: set[Node] = set()

        def add(node: Node, before: Iterable[Assumption]) -> None:
            if node.real and node not in seen:
                needed = tuple(dict.fromkeys([*before, *self._own(node)]))
                heapq.heappush(queue, (len(needed), -node.serial, next(order), node, needed))

        order = count()
        for start in starts:
            add(*start)
        while queue:
            *_, node, needed = heapq.heappop(queue)
            if is_goal(node):
                return needed
            if node not in seen:
                seen.add(node)
                for parent, assumptions in _edges(node):
                    add(parent, needed + assumptions)
        return ()

    def for_a_graph_behind(self, node: Node, entirely: bool = False) -> list[Assumption]:
        """`entirely`: behind each operand, since what is saved hangs on who needs gradients."""
        ways = [[edge] for edge in _edges(node)] if entirely else [list(_edges(node))]
        behind = (self._surest_way(starts, lambda each: each.leaf is not None) for starts in ways)
        return self._own(node) + [assumption for way in behind for assumption in way]

    def for_graph_failure(self, fact: facts.GraphFailure) -> list[Assumption]:
        if isinstance(fact, facts.ModifiedSave):
            return self._for_modified_save(fact)
        assert isinstance(fact, facts.FreedGraph)
        failing = _failing(fact)
        candidates = [
            fact.node,
            *(n for n in fact.junctions if n in failing and n is not fact.node),
        ]
        needed = min((self._for_freed_node(fact, node) for node in candidates), key=len)
        return needed if _can_be_avoided(fact, failing) else _unless_of_existence(needed)

    def _for_freed_node(self, fact: facts.FreedGraph, node: Node) -> list[Assumption]:
        needed = self.for_a_graph_behind(node)
        for backward in (fact.during, fact.freed_by):
            needed += self._surest_way(_starts(backward), lambda each: each is node)
        return list(dict.fromkeys(needed))

    def _for_modified_save(self, fact: facts.ModifiedSave) -> list[Assumption]:
        is_always_saved = fact.save.role == "result" or len(fact.node.parents) == 1
        needed = self.for_a_graph_behind(fact.node, entirely=not is_always_saved)
        needed += self._surest_way(_starts(fact.during), lambda each: each is fact.node)
        if is_always_saved and not _can_be_avoided(fact, {fact.node}):
            needed = _unless_of_existence(needed)
        changed = _under_changed_objects([fact.node.moment, fact.write.moment])
        return [*filter(None, [fact.write.assumption]), *needed, *changed]


def may_well_be_frozen(fact: Fact, run: Run) -> bool:
    """It needs weights that no optimizer holds, and that unseen code was given."""
    if not isinstance(fact, facts.GraphFailure):
        return False
    suspect = run.state.tape.exposed_leaves & ~run.state.training.owned
    failing = _failing(fact)
    is_suspect = all(node.leaves and not node.leaves & ~suspect for node in failing)
    return is_suspect and _can_be_avoided(fact, failing)


def _edges(node: Node) -> Iterator[Start]:
    for parent in node.parents:
        gap = node.unsure.get(parent) if node.unsure else None
        yield parent, () if gap is None else (Assumption(Claim.CHANGES_NOTHING, gap),)


def _failing(fact: facts.GraphFailure) -> set[Node]:
    if not isinstance(fact, facts.FreedGraph):
        return {fact.node}
    time = fact.moment.time
    nodes = ancestry(fact.during.roots)
    return {
        fact.node,
        *(n for n in nodes if n.frees and n.freed_by and n.freed_by.moment.time < time),
    }


def _can_be_avoided(fact: facts.GraphFailure, failing: set[Node]) -> bool:
    """Whether the loss would still have a graph without these nodes. If not, it fails anyway."""
    pending, seen = list(fact.during.roots), set(failing)
    while pending:
        if (node := pending.pop()) not in seen:
            if node.leaf is not None or not node.real:
                return True
            seen.add(node)
            pending += node.parents
    return False


def _unless_of_existence(assumptions: list[Assumption]) -> list[Assumption]:
    return [each for each in assumptions if each.claim not in OF_EXISTENCE]
