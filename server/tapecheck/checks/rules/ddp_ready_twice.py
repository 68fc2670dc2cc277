"""ddp-ready-twice: a gradient reaches `DistributedDataParallel` for a parameter that is done."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.reducer import Segments
from tapecheck.checks.data_parallel.failures import ReadyTwice, premises_of
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote
from tapecheck.checks.fixes import data_parallel
from tapecheck.checks.rule import Rule


def diagnose(fact: ReadyTwice, evidence: Evidence) -> Diagnosis:
    first, second = fact.first, fact.second
    name = f"`{fact.part.name}` of `{fact.wrapper.class_name}`"
    segment = second.segment or (first and first.segment)
    related = [Mark(fact.wrapper.wrapped_at.site, "expects one gradient for each parameter")]
    if first is not None and first.during is not second.during:
        segment = None
        culprit = Mark(first.during.moment.site, "reaches only some of the parameters")
        why = (
            f"{quote(culprit.site)} reaches only some of the parameters, so the backward on "
            f"{evidence.line(second.during.moment)} belongs to the same reduction"
        )
        advice = "add the losses up and call `backward` once, or run a forward before each"
    elif fact.output_is_hidden and first is None:
        segment = None
        culprit = Mark(fact.wrapper.configured_at, "takes every parameter for unused")
        why = "`find_unused_parameters` finds no tensor in the object that the forward returns"
        advice = "return a tuple, a dict or a dataclass"
    elif segment is not None:
        culprit = Mark(segment.moment.site, "runs a backward of its own")
        if first is None:
            why = "`find_unused_parameters` cannot see into this reentrant checkpoint"
        elif first.segment and second.segment:
            why = "each of the reentrant checkpoints that use it runs a backward of its own"
        else:
            why = "it is used both inside this reentrant checkpoint and outside it"
        advice = "pass `use_reentrant=False`, or give DistributedDataParallel `static_graph=True`"
        related += [Mark(ready.used.site, "uses it") for ready in (second, first) if ready]
    else:
        culprit = Mark(second.used.site, "uses it apart from the wrapped forward's outputs")
        why = (
            "`find_unused_parameters` takes it for unused, since no output of the wrapped forward "
            f"depends on it, and then {quote(culprit.site)} brings it into the loss"
        )
        advice = "use it inside `forward` and return the result, or drop `find_unused_parameters`"
    related.append(Mark(fact.moment.site, "marks it ready again", raises=True))

    def propose() -> Iterator[Proposal]:
        if segment is not None:
            start, end = fact.wrapper.wrapped_at.time, fact.moment.time
            segments = evidence.state.part(Segments).all
            sites = [each.moment.site for each in segments if start < each.moment.time < end]
            title = "Pass `use_reentrant=False`; the checkpoint then runs no backward of its own"
            yield Proposal(title, data_parallel.without_reentry(sites), False)

    message = f"DistributedDataParallel marks {name} ready twice: {why}"
    return Diagnosis(message, culprit, related, advice, propose, premises=premises_of(fact.wrapper))


RULE = Rule("ddp-ready-twice", ReadyTwice, diagnose)
