"""backward-twice: a backward reaches a graph that an earlier one freed."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import permutations

from tapecheck.autograd.facts import FreedGraph
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.autograd.training import is_part_of_loss
from tapecheck.checks.evidence import (
    Diagnosis,
    Evidence,
    Mark,
    Proposal,
    loss_name,
    quote,
    scope_of,
    shared_rounds,
)
from tapecheck.checks.fixes import inline_edits, ordering, statement_edits
from tapecheck.checks.graph_reuse.classification import find_reuse, later_use
from tapecheck.checks.rule import Rule
from tapecheck.source.module import Site, called_name, is_store


def diagnose(fact: FreedGraph, evidence: Evidence) -> Diagnosis:
    if (checkpoint := fact.during.nested_at or fact.freed_by.nested_at) is not None:
        if fact.freed_by.moment == fact.moment:
            return _in_checkpoint(fact, checkpoint.site, evidence)
    if (outer := fact.freed_by.within) is not None and outer in (fact.during, fact.during.within):
        return _in_custom_backward(fact, outer, evidence)
    first, second = fact.freed_by.moment, fact.moment
    freed_on = evidence.line(first)
    is_same_loss = fact.freed_by.roots == fact.during.roots and first.rounds == second.rounds
    if not is_same_loss and (reuse := find_reuse(fact, fact.freed_by, evidence)) is not None:

        def propose() -> Iterator[Proposal | None]:
            yield from reuse.propose()
            if not reuse.across_iterations:
                others = filter(None, _keep_or_rebuild(fact, evidence))
                yield from (proposal._replace(may_be_safe=False) for proposal in others)

        ending = f"which {freed_on} has freed"
        if not reuse.across_iterations and first.site != second.site:
            ending = f"which {freed_on} frees before {evidence.line(second)} needs it"
        related = [reuse.origin, *_passes(fact)]
        message = f"{reuse.clause}, {ending}"
        return Diagnosis(message, reuse.culprit, related, reuse.advice, propose)
    origin = Mark(fact.node.moment.site, "builds the graph")
    if _is_outdated(fact) and (use := later_use(fact, fact.freed_by, evidence)) is not None:
        message = f"{quote(use)} is used again, but {freed_on} has freed its graph"
        culprit, advice = Mark(use, "reused here"), "run the forward again for the second loss"
    elif any(_repetitions(fact)):
        again = evidence.line(_own_call(fact.during, fact))
        message = f"this frees the graph of {loss_name(first)}, which {again} needs again"
        culprit = Mark(_own_call(fact.freed_by, fact), "frees the graph")
        advice = "call backward only once for this loss"
    else:
        message = (
            f"this frees the graph of {loss_name(first)}, which {evidence.line(second)} needs again"
        )
        culprit = Mark(first.site, "frees the graph")
        advice = "add the losses and call backward once, or pass `retain_graph=True` here"
    related = [origin, *_passes(fact)]
    return Diagnosis(message, culprit, related, advice, lambda: _keep_or_rebuild(fact, evidence))


def _in_custom_backward(fact: FreedGraph, outer: Pass, evidence: Evidence) -> Diagnosis:
    call = fact.freed_by.moment.site
    message = (
        f"this runs inside the backward on {evidence.line(outer.moment)}, and frees the graph from "
        f"{evidence.line(fact.node.moment)}, which another part of that backward needs"
    )
    related = [
        Mark(fact.node.moment.site, "builds the shared graph"),
        Mark(outer.moment.site, "runs the custom `backward`"),
        Mark(fact.moment.site, "raises here", raises=True),
    ]
    advice = "give that tensor to `apply` and return its gradient, or pass `retain_graph=True` here"

    def propose() -> Iterator[Proposal]:
        title = "Retain the graph in the inner call; the shared part is walked each time"
        yield Proposal(title, inline_edits.set_keyword(call, "retain_graph", "True"), False)

    return Diagnosis(message, Mark(call, "frees the graph"), related, advice, propose)


def _in_checkpoint(fact: FreedGraph, call: Site, evidence: Evidence) -> Diagnosis:
    message = (
        f"this reentrant checkpoint runs a backward of its own through the graph from "
        f"{evidence.line(fact.node.moment)}, which another part of the same backward also frees"
    )
    related = [
        Mark(fact.node.moment.site, "builds the shared graph"),
        Mark(fact.moment.site, "raises here", raises=True),
    ]
    title = "Pass `use_reentrant=False`; the backward may then repeat only a part of the function"
    fix = Proposal(title, inline_edits.set_keyword(call, "use_reentrant", "False"), False)
    advice = "pass `use_reentrant=False`, or hand the shared tensor in as an argument"
    return Diagnosis(message, Mark(call, "re-enters here"), related, advice, lambda: [fix])


def _passes(fact: FreedGraph) -> list[Mark]:
    first, second = fact.freed_by.moment, fact.moment
    if first.site != second.site:
        return [Mark(first.site, "frees it"), Mark(second.site, "raises here", raises=True)]
    depth, is_later_round = shared_rounds(first, second)
    if is_later_round:
        one, other = (moment.rounds[depth - 1].number for moment in (first, second))
        return [Mark(first.site, f"frees it on iteration {one}, raises on iteration {other}", True)]
    calls = _diverging_calls(fact)
    marks = [
        Mark(site, label) for site, label in zip(calls, ("first call", "second call"), strict=False)
    ]
    return [*marks, Mark(first.site, "frees it in the first call, raises in the second", True)]


def _freed(fact: FreedGraph) -> list[Node]:
    return [
        node
        for node in ancestry(fact.during.roots)
        if node.frees and node.freed_by and node.freed_by.moment.time < fact.moment.time
    ]


def _is_outdated(fact: FreedGraph) -> bool:
    """Whether the old graph's weights have changed since, so that retaining it cannot help."""
    leaves = (node.leaf for node in ancestry(_freed(fact)) if node.leaf is not None)
    return any(
        fact.freed_by.moment.time < write.moment.time < fact.moment.time
        for leaf in leaves
        for write in leaf.counter.writes + leaf.counter.untracked_writes
    )


def _diverging_calls(fact: FreedGraph) -> tuple[Site, ...]:
    """Where the ways to the two passes part, if they do."""
    calls = zip(fact.freed_by.moment.sites, fact.moment.sites, strict=False)
    return next((pair for pair in calls if pair[0] != pair[1]), ())


def _repetitions(fact: FreedGraph) -> Iterator[Pass]:
    """Those of the two passes whose loss is the other's, or a term of it."""
    for extra, whole in permutations([fact.during, fact.freed_by]):
        if _diverging_calls(fact) and is_part_of_loss(extra, whole):
            yield extra


def _own_call(backward: Pass, fact: FreedGraph) -> Site:
    """The innermost call on its way that the other pass does not go through."""
    shared = set(fact.freed_by.moment.sites) & set(fact.moment.sites)
    own = [site for site in backward.moment.sites if site not in shared]
    site: Site = (own or backward.moment.sites)[-1]
    return site


def _may_vary(whole: Pass, part: Pass) -> bool:
    """Whether a branch decides what the losses are, so that one need not hold the other."""
    calls = [backward.moment.site for backward in (whole, part)]
    joining = set(ancestry(whole.roots)) - set(ancestry(part.roots))
    places = [node.moment.site for node in joining if node.leaf is None]
    for call in calls:
        scope, names = scope_of(call), inline_edits.names_read(call)
        stores = (n for n in ast.walk(scope.node) if is_store(n))
        places += [scope.at(node) for node in stores if scope.at(node).text in names]
    return any(inline_edits.is_conditional(place, calls[0]) for place in places)


def _without_repetition(fact: FreedGraph) -> Iterator[Proposal]:
    for extra in _repetitions(fact):
        call = _own_call(extra, fact)
        is_only_that = called_name(call.node).endswith("backward")
        kept = fact.freed_by if extra is fact.during else fact.during
        if is_only_that and isinstance(call.parent.node, ast.Expr) and not _may_vary(kept, extra):
            which = "earlier" if extra is fact.during else "later"
            title = f"Remove {quote(call)}; the {which} call computes these gradients"
            yield Proposal(title, statement_edits.remove(call.statement), False, restructures=True)


def _keep_or_rebuild(fact: FreedGraph, evidence: Evidence) -> Iterator[Proposal | None]:
    earlier, call = fact.freed_by, fact.freed_by.moment.site
    if not earlier.accumulates and earlier.result_is_used:
        title = "Pass `create_graph=True`; the later loss then also trains through this gradient"
        yield Proposal(title, inline_edits.set_keyword(call, "create_graph", "True"), False)
    yield from _without_repetition(fact)
    title = "Retain the graph on the first call; the gradients of both calls add up"
    if not earlier.accumulates:
        title = "Retain the graph on the first call; gradients are unchanged"
    may_be_safe = not evidence.state.training.mixes_optimizers(earlier, fact.during)
    yield Proposal(title, inline_edits.set_keyword(call, "retain_graph", "True"), may_be_safe)
    stale = ordering.stale_part(fact.during, _freed(fact), earlier.moment)
    yield from ordering.recompute(fact.during, stale)


RULE = Rule("backward-twice", FreedGraph, diagnose)
