"""leaf-modified: a recorded write to a leaf that needs gradients."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import LeafWrite
from tapecheck.autograd.graph import ancestry
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, scope_of
from tapecheck.checks.fixes import detaching, writes
from tapecheck.checks.rule import Cause, Rule
from tapecheck.runs.entry_points import HOOKS
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, defined_name
from tapecheck.source.summaries import summary_of


def diagnose(fact: LeafWrite, evidence: Evidence) -> Diagnosis:
    write, target = fact.moment, writes.written_by(fact.moment)
    what = "a view of a leaf" if fact.through_view else "a leaf"
    message = (
        f"{quote(write.site)} writes {quote(target) if target else 'its input'} in place, but that "
        f"is {what} that needs gradients, from {evidence.line(fact.created)}"
    )

    is_term = _is_term(fact)
    advice = (
        "use the out-of-place form"
        if is_term
        else "compute the new value first, then write it under `torch.no_grad()`"
    )
    if sum(node.leaf is not None for node in ancestry([fact.node])) > 1:
        advice = "if what is written is to train, use it out of place; if not, use `no_grad`"
    related = [Mark(fact.created.site, "the leaf needs gradients from here")]
    return Diagnosis(
        message,
        Mark(write.site, "raises here", True),
        related,
        advice,
        lambda: _propose(fact, is_term),
    )


def _is_term(fact: LeafWrite) -> bool:
    """Whether the write is a step on the way to a loss, and is not meant to change the leaf."""
    write, target = fact.moment, writes.written_by(fact.moment)
    if writes.is_result_used(write) or not fact.is_update:
        return True
    if target is None or not isinstance(target.node, ast.Name):
        return False
    if any(defined_name(scope_of(site).node) == "forward" for site in write.sites):
        return True
    # Before any backward there is nothing to update it with, so this prepares an input.
    return not fact.follows_backward and not fact.is_parameter and _is_passed_on(target)


def _is_passed_on(variable: Site) -> bool:
    """Whether it is only another name for the leaf, and is read again."""
    scope = scope_of(variable)
    uses = [
        scope.at(node)
        for node in ast.walk(scope.node)
        if isinstance(node, ast.Name) and node.id == variable.text and node is not variable.node
    ]
    values = (detaching.assigned_value(use) for use in uses)
    is_made_here = any(value and isinstance(value.node, ast.Call) for value in values)
    return not is_made_here and any(use.span.start > variable.statement.span.end for use in uses)


def _propose(fact: LeafWrite, is_term: bool) -> Iterator[Proposal]:
    """An update belongs under `no_grad`, which out-of-place forms lose. A term does not."""
    write = fact.moment
    if not is_term:
        yield writes.without_recording(write.site.statement, "Update")
    for proposal in filter(None, (writes.out_of_place(write), *writes.clones_before(write))):
        title = proposal.title.replace(writes.SAME_GRADIENTS, "the leaf keeps its values")
        yield proposal._replace(title=title, may_be_safe=False)


def _is_credible(fact: LeafWrite, run: Run) -> bool:
    """Helpers that load or initialise weights are mostly called under `no_grad`."""
    if not run.entry.name or run.state.tape.passes:
        return True
    names = {defined_name(scope_of(site).node) for site in fact.moment.sites}
    uses_a_gradient = "grad" in summary_of(fact.moment.site.statement).attributes
    return uses_a_gradient or not names.isdisjoint(("__init__", *HOOKS))


def _cause(fact: LeafWrite) -> Cause:
    return fact.moment.site.statement, fact.created.site  # `w.mul_(a).add_(b)` is one mistake


RULE = Rule("leaf-modified", LeafWrite, diagnose, _is_credible, _cause)
