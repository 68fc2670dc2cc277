"""ddp-unused-parameter: `DistributedDataParallel` waits for a gradient that never comes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tapecheck.checks.data_parallel.failures import UnusedParameters, premises_of
from tapecheck.checks.data_parallel.unused_parts import Reason, Unused
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Premise, Proposal, listed, quote
from tapecheck.checks.fixes import data_parallel
from tapecheck.checks.rule import Cause, Rule
from tapecheck.checks.rules.no_graph import reconnect
from tapecheck.source.module import Site

MOST_FURTHER_PARTS = 5
SEARCH = "pass `find_unused_parameters=True`"
# Why, in words that follow "since"; the label of that place; and the advice.
WORDS = {
    Reason.NEVER_USED: (
        "the forward never uses {it}",
        "",
        f"use it, remove it, or freeze it before wrapping; or {SEARCH}",
    ),
    Reason.SKIPPED: (
        "{place} on {line} skips {it}",
        "skips it",
        f"build it only under the condition that uses it, or {SEARCH}",
    ),
    Reason.SOMETIMES_SKIPPED: (
        "{place} can skip {it}",
        "skips it in some iterations",
        f"use it in every iteration, if only on an empty selection; or {SEARCH}",
    ),
    Reason.SOMETIMES_USED: (
        "the forward uses {it} only in some iterations",
        "",
        SEARCH,
    ),
    Reason.CUT: (
        "{place} cuts the graph",
        "the graph is cut here",
        "keep the graph, or freeze the layer with `requires_grad_(False)` before wrapping",
    ),
    Reason.TERM_SKIPPED: (
        "{place} can leave its output out of the loss",
        "leaves a term out",
        f"keep the term and weigh it with zero, or {SEARCH}",
    ),
    Reason.FROZEN_LATE: (
        "this freezes {it} after the wrapping",
        "freezes it",
        f"freeze it before wrapping, wrap again after freezing, or {SEARCH}",
    ),
    Reason.REPLACED: (
        "the module no longer holds {it}",
        "",
        "replace layers before wrapping",
    ),
    Reason.IDLE_CHECKPOINT: (
        "no argument of this reentrant checkpoint needs gradients",
        "records no graph",
        "pass `use_reentrant=False`",
    ),
    Reason.UNRECORDED: (
        "the forward runs {it} only with gradients disabled",
        "",
        "freeze it with `requires_grad_(False)` before wrapping",
    ),
    Reason.OUTPUT_LEFT_OUT: (
        "the loss leaves out the output that {place} computes",
        "this output takes no part in the loss",
        f"add that output to the loss, or {SEARCH}",
    ),
    Reason.RESULT_DROPPED: (
        "the graph of {place} does not lead to the loss",
        "its graph ends here",
        f"let that result reach the loss, freeze the layer before wrapping, or {SEARCH}",
    ),
}


def _culprit(unused: Unused) -> Mark:
    if unused.place is None or unused.reason is Reason.SKIPPED:
        return Mark(unused.part.built, f"`{unused.part.name}` gets no gradient")
    return Mark(unused.place, WORDS[unused.reason][1])


def _names(unused: list[Unused]) -> list[str]:
    """The same part of several layers has one name, with `*` for the layer's number."""
    groups: dict[str, list[str]] = {}
    for each in unused:
        groups.setdefault(re.sub(r"\b\d+(?=\.)", "*", each.part.name), []).append(each.part.name)
    return [f"`{pattern if len(names) > 1 else names[0]}`" for pattern, names in groups.items()]


def diagnose(fact: UnusedParameters, evidence: Evidence) -> Diagnosis:
    first, culprit = fact.unused[0], _culprit(fact.unused[0])
    own = _names([each for each in fact.unused if _culprit(each).site == culprit.site])
    others = [each for each in fact.unused if _culprit(each).site != culprit.site]
    why, label, advice = WORDS[first.reason]
    place = first.place or culprit.site
    it = "them" if len(own) > 1 else "it"
    message = (
        f"{listed(own)} of `{fact.wrapper.class_name}` {'get' if len(own) > 1 else 'gets'} no "
        f"gradient, since {why.format(it=it, place=quote(place), line=evidence.line(place))}; "
        f"DistributedDataParallel waits for {it}, and raises in the next iteration"
    )
    if others:
        message += f". It also waits for {listed(_names(others))}"
    further: dict[Site, Mark] = {mark.site: mark for mark in map(_culprit, reversed(others))}
    related = [
        Mark(first.part.built, "built here"),
        Mark(fact.wrapper.wrapped_at.site, "expects a gradient for each parameter"),
        *([Mark(place, label)] if label else []),
        *list(reversed(further.values()))[:MOST_FURTHER_PARTS],
        Mark(fact.backward.site, "leaves the reduction unfinished"),
        Mark(fact.moment.site, "raises in the next iteration", raises=True),
    ]

    def propose() -> Iterator[Proposal | None]:
        idle = [u.place for u in fact.unused if u.place and u.reason is Reason.IDLE_CHECKPOINT]
        if idle:
            title = "Pass `use_reentrant=False`; the checkpointed layers then train"
            yield Proposal(title, data_parallel.without_reentry(idle), False)
        elif first.cut is not None:
            yield from reconnect(first.cut, fact.backward)
        elif fact.search_would_do:
            edits = data_parallel.with_a_search(fact.wrapper)
            title = (
                "Let DDP search for unused parameters; each backward then walks the graph once more"
            )
            yield Proposal(title, edits, False)

    premises = premises_of(fact.wrapper)
    premises += [Premise(f"no code that was not followed uses {it}")] if fact.is_suspected else []
    return Diagnosis(message, culprit, related, advice, propose, premises=premises)


def _by_the_wrapping(fact: UnusedParameters) -> Cause:
    return fact.moment.site, fact.wrapper.wrapped_at.site


RULE = Rule("ddp-unused-parameter", UnusedParameters, diagnose, cause=_by_the_wrapping)
