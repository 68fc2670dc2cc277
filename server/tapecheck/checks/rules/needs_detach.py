"""needs-detach: `numpy()` or `out=` meets a tensor that needs gradients."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.assumptions import Claim
from tapecheck.autograd.facts import GraphInTheWay
from tapecheck.checks.credibility import is_in_training
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, subject_of
from tapecheck.checks.fixes import detaching, inline_edits, rebuilding, writes
from tapecheck.checks.needed_assumptions import needed_assumptions
from tapecheck.checks.rule import Rule
from tapecheck.runs.running import Run
from tapecheck.source.module import method_name


def diagnose(fact: GraphInTheWay, evidence: Evidence) -> Diagnosis:
    call, source = fact.moment.site, evidence.line(fact.created)
    culprit, related = Mark(call, "raises here", True), [Mark(fact.created.site, "needs gradients")]
    if fact.operation == "out=":
        message = f"`out=` cannot be recorded, but an operand needs gradients, from {source}"
        advice = "assign the result instead; if no loss needs it, `torch.no_grad()` also serves"
        return Diagnosis(message, culprit, related, advice, lambda: _without_out(fact))
    tensor = subject_of(call, takes_it=method_name(call.node) != "numpy")
    while method_name(tensor.node) == "cpu":
        tensor = subject_of(tensor)
    message = f"{quote(tensor)} needs gradients, from {source}, so it cannot become a NumPy array"
    title = f"Detach {quote(tensor)} first; gradients are unchanged"
    advice = "if a loss needs the result, compute it with torch; if not, call `detach()` first"

    def propose() -> Iterator[Proposal | None]:
        yield rebuilding.without_numpy(call)
        for container in (None, "list"):
            yield Proposal(title, detaching.detach_expression(tensor, container), True)

    return Diagnosis(message, culprit, related, advice, propose)


def _without_out(fact: GraphInTheWay) -> Iterator[Proposal]:
    call, target = fact.moment.site, inline_edits.keyword_value(fact.moment.site, "out")
    is_statement = isinstance(call.statement.node, ast.Expr)
    if is_statement and target is not None and isinstance(target.node, inline_edits.STORABLE):
        edits = [inline_edits.assigned_to(target, call), *inline_edits.drop_keyword(call, "out")]
        title = f"Assign the result to {quote(target)}; gradients flow through it"
        yield Proposal(title, edits, False)
    yield writes.without_recording(call.statement, "Compute it", "no gradients flow through it")


def _is_credible(fact: GraphInTheWay, run: Run) -> bool:
    """An unseen function whose result is made an array is likely to have detached it."""
    claims = {assumption.claim for assumption in needed_assumptions(fact, run)}
    return Claim.PASSES_GRADIENTS not in claims and is_in_training(fact, run)


RULE = Rule("needs-detach", GraphInTheWay, diagnose, _is_credible)
