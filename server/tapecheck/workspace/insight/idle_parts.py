"""What does not learn from a backward: dead terms, weights behind a cut, and unused ones."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from tapecheck.autograd.graph import Cut, Node, Pass, Severance, Tensor
from tapecheck.autograd.severances import severances_behind, severed_by
from tapecheck.checks.evidence import quote
from tapecheck.checks.learning.dead_terms import Addend, dead_addends
from tapecheck.checks.learning.weights import bit_of, bits_of
from tapecheck.checks.rules.no_graph import explain_cut, where_cut
from tapecheck.libraries.torch.state import Runtime
from tapecheck.source.module import Site
from tapecheck.workspace.insight.flow import DeadTerm, GraphCut, span_of, text_of
from tapecheck.workspace.insight.naming import Names

ALL_LEAVES = -1


class IdleWeights(NamedTuple):
    by_cut: dict[GraphCut, set[Tensor]]  # they feed the loss only across it
    unused: set[Tensor]  # they do not feed it, though its optimizers hold them
    stepped_in_vain: int  # one bit for each


def constant_terms(walks: list[Pass]) -> Iterator[tuple[DeadTerm, Site]]:
    """Those that were computed from weights, and have no graph whenever they are added."""
    found: list[Addend] = []
    alive: set[Site] = set()  # the sums that some call makes without a dead term
    for walk in walks:
        addends, summed = dead_addends(walk, ALL_LEAVES)
        found += sorted(addends, key=lambda each: (each.total.serial, not each.is_left))
        dead = {addend.total.moment.site for addend in addends}
        alive |= {node.moment.site for node in summed if node.leaf is None} - dead
    for addend in found:
        if addend.total.moment.site not in alive:
            yield DeadTerm(_text(addend), _latest(addend.severed)), addend.total.moment.site


def _text(addend: Addend) -> str:
    total: Site = addend.total.moment.site
    match total.node:
        case ast.AugAssign(target) if addend.is_left:
            return f"a part of {text_of(total.at(target))}"
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            return text_of(total.at(left if addend.is_left else right))
    return f"a part of {text_of(total)}"


def rebuilt_terms(terms: dict[str, list[Node]], state: Runtime) -> dict[str, GraphCut]:
    """Those whose graph starts after a cut, and leads to nothing that learns."""
    idle = (t for t in state.tape.leaves if not t.is_parameter and t not in state.tape.inspected)
    learning = ~bits_of(idle) | state.training.owned
    return {
        text: _latest(severed)
        for text, nodes in terms.items()
        if not any(node.leaves & learning for node in nodes)
        if (severed := list(severances_behind(nodes)))
    }


def idle_weights(walks: list[Pass], names: Names, state: Runtime) -> IdleWeights:
    roots = [root for walk in walks for root in walk.roots]
    connected = reduce(or_, (root.leaves for root in roots), 0)
    weights = (w for w in names.trainable if w.is_parameter or bit_of(w) & state.training.owned)
    idle = {weight for weight in weights if not bit_of(weight) & connected}
    by_cut, left = dict[GraphCut, set[Tensor]](), bits_of(idle)
    for severance in _all_severances(roots) if left else ():
        if severance.leaves & left:
            behind = {leaf for leaf in idle if bit_of(leaf) & severance.leaves}
            by_cut.setdefault(_worded(severance.cut), set()).update(behind)
            idle, left = idle - behind, left & ~severance.leaves
    in_vain = reduce(or_, (walk.stepped for walk in walks)) & ~_applied_beside(walks, state)
    return IdleWeights(by_cut, {leaf for leaf in idle if bit_of(leaf) & in_vain}, in_vain)


def partial_cuts(walk: Pass, trained: set[Tensor], state: Runtime) -> Iterator[GraphCut]:
    """Those on some of the ways to weights that learn, apart from what an earlier round made."""
    times = (call.moment.time for call in state.backward_calls)
    since = max((time for time in times if time < walk.moment.time), default=0)
    leaves = bits_of(trained)
    for severance in severances_behind(walk.roots):
        made = severance.when if severance.source.leaf else severance.source.moment
        if severance.leaves & leaves and made.time > since:
            yield _worded(severance.cut)


def cuts_behind(roots: list[Node]) -> dict[GraphCut, int]:
    """Each with the leaves that it cuts off, one bit for each."""
    found: dict[GraphCut, int] = {}
    for severance in _all_severances(roots):
        cut = _worded(severance.cut)
        found[cut] = found.get(cut, 0) | severance.leaves
    return found


def _all_severances(roots: list[Node]) -> list[Severance]:
    """Also those that lie behind another, in the order of the run."""
    found: list[Severance] = []
    pending, seen = list(roots), set(roots)
    while pending:
        node = pending.pop()
        own = [severance for _, severed in node.fed for severance in severed]
        own += severed_by(node.leaf.cut) if node.leaf is not None else ()
        found += own
        sources = [source for each in own for source in (each.source, *each.beside)]
        pending += (fresh := [n for n in dict.fromkeys((*node.parents, *sources)) if n not in seen])
        seen.update(fresh)
    return sorted(found, key=lambda severance: severance.when.time)


def _applied_beside(walks: list[Pass], state: Runtime) -> int:
    """The leaves that the same steps update, from any backward."""
    times, leaves = {step.moment.time for walk in walks for step in walk.steps}, 0
    for other in state.tape.passes:
        for step in other.steps:
            leaves |= step.leaves if step.moment.time in times else 0
    return leaves


def _latest(severed: Iterable[Severance]) -> GraphCut:
    return _worded(max(severed, key=lambda severance: severance.when.time).cut)


def _worded(cut: Cut) -> GraphCut:
    (message, _), site = explain_cut(cut), where_cut(cut)
    return GraphCut(message, message.removeprefix(f"{quote(site)} "), span_of(site))
