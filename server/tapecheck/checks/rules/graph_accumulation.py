"""graph-accumulation: a running total or a list keeps graphs that no backward needs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import Accumulation
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, receiver
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import inline_edits
from tapecheck.checks.rule import Rule
from tapecheck.source.module import Site


def diagnose(fact: Accumulation, evidence: Evidence) -> Diagnosis | None:
    site = fact.moment.site
    if (parts := _holder_and_addend(site)) is None:
        return None
    holder, addend = parts
    message = f"{quote(holder)} keeps the graph of every iteration"
    if fact.freed_by is None:
        message += ", with all its activations, and no backward uses them"
        related, severity = [], Severity.WARNING
    else:
        message += (
            f"; {evidence.line(fact.freed_by.moment)} frees the activations, but not the nodes"
        )
        related, severity = (
            [Mark(fact.freed_by.moment.site, "frees the activations")],
            Severity.INFO,
        )

    def propose() -> Iterator[Proposal]:
        title = f"Keep {quote(addend)} detached; gradients are unchanged"
        yield Proposal(title, inline_edits.suffixed(addend, ".detach()"), True)

    advice = "keep `detach()` or `item()` of it, or run the loop under `torch.no_grad()`"
    culprit = Mark(site, "grows with each iteration")
    return Diagnosis(message, culprit, related, advice, propose, severity)


def _holder_and_addend(site: Site) -> tuple[Site, Site] | None:
    match site.node:
        case ast.AugAssign(holder, _, addend):
            return site.at(holder), site.at(addend)
        case ast.BinOp(left, _, right):
            is_first = site.at(left).text in inline_edits.names_bound(site.statement)
            return (site.at(left), site.at(right)) if is_first else (site.at(right), site.at(left))
        case ast.Call(_, [addend]) if owner := receiver(site):
            return owner, site.at(addend)
    return None


RULE = Rule("graph-accumulation", Accumulation, diagnose)
