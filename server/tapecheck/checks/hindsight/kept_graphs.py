"""Totals, lists and moving averages that keep the graph of every round of a loop."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise

from tapecheck.autograd.assumptions import Claim
from tapecheck.autograd.facts import Accumulation
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.interpreter.machine import Moment
from tapecheck.libraries.torch.state import Runtime
from tapecheck.source.module import Site, defined_name

Kept = list[tuple[Moment, Node]]  # what each round adds
JOINING = frozenset({"cat", "concat", "vstack", "hstack"})
MIXING = frozenset({"add", "iadd", "radd", "sub", "isub", "lerp", "copy"})
RESCALING = frozenset({"mul", "imul", "rmul", "div", "truediv", "itruediv", "to", "clone"})
LONGEST_UPDATE = 4  # in operations, from one value of an average to the next


def kept_graphs(state: Runtime) -> Iterator[Accumulation]:
    groups = [(False, kept) for kept in _totals(state)]
    groups += [(True, kept) for kept in _lists(state)]
    for in_list, kept in groups:
        if (fact := _accumulation(state, kept, in_list)) is not None:
            yield fact


def _totals(state: Runtime) -> Iterator[Kept]:
    totals: dict[Site, list[Node]] = {}
    for node in (*state.sums, *joins_in_loops(state)):
        totals.setdefault(node.moment.site, []).append(node)
    for nodes in totals.values():
        if any(node.last_pass for node in nodes):
            continue
        own = set(nodes)
        addends = [
            [p for p in node.parents if p.real and _unscaled(p) not in own] for node in nodes
        ]
        if any(earlier in map(_unscaled, later.parents) for earlier, later in pairwise(nodes)):
            yield [(n.moment, added[-1]) for n, added in zip(nodes, addends, strict=True) if added]


def joins_in_loops(state: Runtime) -> list[Node]:
    nodes = state.tape.nodes
    return [n for n in nodes if n.operation in JOINING and n.real and n.moment.rounds]


def _unscaled(node: Node) -> Node:
    """`average` in `0.9 * average`."""
    parents = [parent for parent in node.parents if parent.real]
    return parents[0] if len(parents) == 1 and node.operation.strip("_") in RESCALING else node


def _lists(state: Runtime) -> list[Kept]:
    lists: dict[tuple[Site, int], Kept] = {}
    sizes: dict[tuple[Site, int], int] = {}
    used: set[Site] = set()
    for moment, container, size, node in state.appended:
        key = moment.site, id(container)
        if size > sizes.get(key, 0):
            lists.setdefault(key, []).append((moment, node))
        sizes[key] = size
        if node.last_pass is not None and not _in_round_of(node.last_pass, moment):
            used.add(moment.site)
    return [kept for (site, _), kept in lists.items() if site not in used]


def _in_round_of(backward: Pass, kept: Moment) -> bool:
    return bool(backward.moment.rounds[: len(kept.rounds)] == kept.rounds)


def _accumulation(state: Runtime, kept: Kept, in_list: bool) -> Accumulation | None:
    """Successive rounds of one loop must each add a whole graph of their own."""
    for (before, first), (moment, second) in pairwise(kept):
        same_loop = [r[:2] for r in before.rounds] == [r[:2] for r in moment.rounds]
        if not same_loop or before.rounds == moment.rounds:
            continue
        if first.leaves != second.leaves or second.leaf:
            return None
        graph = [node for node in ancestry([second]) if node.leaf is None and node.real]
        if not set(graph).isdisjoint(ancestry([first])):
            return None
        if any(_claims(node, Claim.PASSES_GRADIENTS) for node in (second, *second.parents)):
            return None
        if passes := [node.freed_by for node in graph if node.freed_by]:
            is_own = all(_in_round_of(backward, moment) for backward in passes)
            return (
                Accumulation(moment, in_list, passes[0])
                if is_own and not second.assumption
                else None
            )
        # A layer's output that is kept for the rest of one forward is no leak, hence the stack.
        networks = [node for node in graph if _claims(node, Claim.IS_TRAINABLE)]
        has_activations = networks or sum(bool(node.saved) for node in graph) > 1
        may_be_picked = any(not root.real for p in state.tape.passes for root in p.roots)
        is_unused = not may_be_picked and not any(node.last_pass for node in graph)
        if state.sees_whole_program and has_activations and is_unused and not _in_forward(moment):
            began = min(graph, key=lambda node: node.serial).moment
            assumptions = list(filter(None, [second.assumption]))
            return Accumulation(moment, in_list, None, forward=began, assumptions=assumptions)
        return None
    return None


def _claims(node: Node, claim: Claim) -> bool:
    return node.assumption is not None and node.assumption.claim is claim


def _in_forward(moment: Moment) -> bool:
    loop = moment.rounds[-1].loop
    return any(defined_name(outer.node) == "forward" for outer in loop.ancestors())


def averaged_weights(state: Runtime) -> Iterator[Accumulation]:
    """A copy of the weights that follows them from step to step, with recording on."""
    steps = [each.moment.time for each in state.training.step_calls]
    updates = [
        node
        for node in (state.tape.nodes if len(steps) > 1 else ())
        if node.last_pass is None and node.real and node.leaves.bit_count() == 1
        if node.operation.strip("_") in MIXING
    ]
    used = {p.moment.site for p in state.tape.nodes if p.last_pass} if updates else set()
    told = set()
    for node in updates:
        if node.moment.site not in used and (statement := node.moment.site.statement) not in told:
            earlier = _earlier_value(node)
            if earlier and any(earlier.moment.time < time < node.moment.time for time in steps):
                told.add(statement)
                yield Accumulation(node.moment, False, None, of_weights=True)


def _earlier_value(update: Node) -> Node | None:
    """If the update mixes nothing but that and a weight."""
    earlier, has_a_weight, layer = None, False, update.parents
    for _ in range(LONGEST_UPDATE):
        further = []
        for node in filter(lambda each: each.real, layer):
            if node.leaf is not None:
                has_a_weight |= node.leaf.is_parameter
            elif node.moment.sites == update.moment.sites and node.operation == update.operation:
                earlier = node
            elif node.operation.strip("_") in MIXING | RESCALING:
                further += node.parents
            else:
                return None
        layer = further
    return earlier if has_a_weight else None
