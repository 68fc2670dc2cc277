"""Which fixes may share one edited text, so that many findings cost no parse or run each.

Fixes are *apart* if no run of one's finding enters a function that another edits. They share the
parse, and each has its own runs. Fixes for one run's findings are *alike* if they are of one kind
and act on different parts of the tape. They share the runs too, and must then all work.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from tapecheck.autograd import facts
from tapecheck.autograd.graph import ancestry
from tapecheck.checks.fixes.verification.candidates import Candidate, adds_an_import
from tapecheck.source.text import Edit

FEWEST_ALIKE = 3  # for two, a joint trial that fails wastes as much as it could save


def apart(first: Candidate, others: Sequence[Candidate]) -> list[Candidate]:
    found, edited = [first], set(first.functions)
    entered = first.target.run.reached | first.functions
    for other in others:
        enters = other.target.run.reached | other.functions
        if other.functions and other.outer_edits == first.outer_edits:
            if edited.isdisjoint(enters) and entered.isdisjoint(other.functions):
                found.append(other)
                edited |= other.functions
                entered |= enters
    return found


def alike(first: Candidate, others: Sequence[Candidate]) -> list[Candidate]:
    mates = [other for other in others if _kind(other) == _kind(first)]
    if 1 + len(mates) < FEWEST_ALIKE or (claimed := _claim(first)) is None:
        return [first]
    found, edits = [first], set(first.edits)
    for other in mates:
        claim = _claim(other)
        if claim is not None and claimed.isdisjoint(claim):
            if not any(_clash(one, another) for one in other.edits for another in edits):
                found.append(other)
                claimed |= claim
                edits.update(other.edits)
    return found if len(found) >= FEWEST_ALIKE else [first]


def _kind(candidate: Candidate) -> tuple[object, ...]:
    target, proposal = candidate.target, candidate.proposal
    files = frozenset(edit.path for edit in candidate.edits)
    intent = proposal.may_be_safe, proposal.restructures, proposal.narrows
    return target.run.scenario, type(target.fact), target.is_a_refusal, intent, files


def _clash(one: Edit, other: Edit) -> bool:
    return touch(one, other) and not (one == other and adds_an_import(one))


def touch(one: Edit, other: Edit) -> bool:
    return one.start <= other.end and other.start <= one.end and one.path == other.path


def _claim(candidate: Candidate) -> set[Hashable] | None:
    """The parts of the tape by which another fix could cure its finding. None for any part.

    An edit that means to change nothing claims little, since the transcripts show what it changed.
    """
    fact, may_be_safe = candidate.target.fact, candidate.proposal.may_be_safe
    if not isinstance(fact, facts.GraphFailure):
        return {candidate.target.place} if candidate.target.is_a_refusal and may_be_safe else None
    if may_be_safe and isinstance(fact, facts.ModifiedSave) and fact.retained_by is None:
        return {fact.save.counter}
    earlier = fact.freed_by if isinstance(fact, facts.FreedGraph) else None
    passes = [fact.during, *filter(None, [earlier])]
    graph = ancestry(root for backward in passes for root in backward.roots)
    # A cure may spare its loop the round in which another failure shows.
    loops = {each.loop for moment in fact.moments for each in moment.rounds}
    if may_be_safe:
        return {*loops, *(node for node in graph if node.leaf is None)}
    return {*loops, *graph, *(step.optimizer for backward in passes for step in backward.steps)}
