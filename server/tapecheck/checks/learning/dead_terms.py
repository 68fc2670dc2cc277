"""Addends of a loss that were computed from the model, and train nothing."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.autograd.graph import Node, Pass, Severance, ancestry
from tapecheck.autograd.learning_facts import DeadTerm
from tapecheck.autograd.severances import OVERWRITTEN, Severances, severances_behind
from tapecheck.autograd.training import MOST_TERMS
from tapecheck.checks.learning import cuts, sight
from tapecheck.checks.learning.weights import Weights, bits_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.origins import USER
from tapecheck.runs.running import Run
from tapecheck.source.module import Site

SUMS = frozenset({"add", "sub", "stack"})
REDUCTIONS = frozenset({"sum", "mean"})
SCALINGS = frozenset({"mul", "div", "truediv", "neg", "to", "view", "clone", "squeeze"})


class Addend(NamedTuple):
    total: Node  # the sum that it is part of
    severed: Severances
    is_left: bool  # of the operator
    is_reduced_later: bool  # so the sum is of samples, and not yet of losses


def _name(node: Node) -> str:
    name = node.operation.strip("_")
    return name[1:] if name[1:] in SUMS | SCALINGS and name[0] in "ir" else name


def dead_addends(backward: Pass, learning: int) -> tuple[list[Addend], set[Node]]:
    """Those that reach none of the `learning` leaves, and the nodes that the loss is a sum of."""
    found: list[Addend] = []
    pending, seen = [(root, False) for root in backward.roots], set(backward.roots)
    while pending and len(seen) < MOST_TERMS:
        node, is_reduced = pending.pop()
        live = [parent for parent in node.parents if parent.leaves & learning]
        if (name := _name(node)) in SUMS:
            is_reduced = is_reduced and name != "stack"
            is_reflected = node.operation.startswith("__r")
            for role, severed in (fed for fed in node.fed if fed[0] != OVERWRITTEN):
                found.append(Addend(node, severed, (role != "other") != is_reflected, is_reduced))
            for parent in node.parents:
                if parent not in live and not _may_train_unseen(parent, backward):
                    is_left = (parent is node.parents[0]) != is_reflected
                    found.append(Addend(node, (*severances_behind([parent]),), is_left, is_reduced))
        elif name not in SCALINGS | REDUCTIONS or len(live) != 1:
            continue
        pending += [(p, is_reduced or name in REDUCTIONS) for p in live if p not in seen]
        seen.update(live)
    return [addend for addend in found if addend.severed], seen


def _may_train_unseen(term: Node, backward: Pass) -> bool:
    return any(sight.is_an_unseen_result(node, backward) for node in ancestry([term]))


def dead_terms(weights: Weights, run: Run) -> Iterator[DeadTerm]:
    # A leaf that was only made to look differentiable learns nothing.
    tape = weights.tape
    learning = ~bits_of(t for t in tape.leaves if not (t.is_parameter or t in tape.inspected))
    for backward in {each.moment.sites: each for each in weights.applied}.values():
        addends, summed = dead_addends(backward, learning | weights.owned)
        severances = (severance for addend in addends for severance in addend.severed)
        if any(_is_a_surrogate(severance, summed) for severance in severances):
            continue
        for addend in filter(_is_a_term, addends):
            if (severance := _culprit(addend, backward)) is not None:
                if not _ever_trains(addend.total.moment, weights, learning | weights.owned):
                    yield DeadTerm(backward.moment, severance.cut, addend.total.moment)


def _ever_trains(total: Moment, weights: Weights, learning: int) -> bool:
    """Whether some backward has that sum with all its terms alive, as before a part is frozen."""
    for backward in weights.applied:
        addends, summed = dead_addends(backward, learning)
        if any(node.leaf is None and node.moment.sites == total.sites for node in summed):
            if all(addend.total.moment.sites != total.sites for addend in addends):
                return True
    return False


def _is_a_surrogate(severance: Severance, summed: set[Node]) -> bool:
    """As in `soft + (hard - soft).detach()`, which has one's value and the other's gradient."""
    source = severance.source
    return source in summed or (_name(source) in SUMS and not summed.isdisjoint(source.parents))


def _is_a_term(addend: Addend) -> bool:
    """A constant that is subtracted, or added sample by sample, is a baseline or a shift."""
    if addend.total.moment.origin is not USER:
        return False
    is_plain_sum = _name(addend.total) != "sub" and not addend.is_reduced_later
    return is_plain_sum or _is_weighted(addend.total.moment.site, addend.is_left)


def _is_weighted(total: Site, is_left: bool) -> bool:
    match total.node:
        case ast.BinOp(left, _, right) | ast.AugAssign(left, _, right):
            operand = left if is_left else right
            return isinstance(operand, ast.BinOp) and isinstance(operand.op, ast.Mult)
    return False


def _culprit(addend: Addend, backward: Pass) -> Severance | None:
    """The latest cut between the addend and the weights that this backward is to train."""
    own = [
        severance
        for severance in addend.severed
        if severance.leaves & backward.stepped
        if severance.when.rounds[: len(backward.moment.rounds)] == backward.moment.rounds
    ]
    latest = max(own, key=lambda severance: severance.when.time, default=None)
    if latest is None or latest.source.last_pass not in (None, backward):
        return None if latest is None or latest.cut.by is None else latest
    beside = (*backward.moment.sites, *addend.total.moment.sites)
    is_meant = cuts.is_spelled_out(latest.cut) and cuts.is_a_choice(latest, beside)
    return None if is_meant else latest
