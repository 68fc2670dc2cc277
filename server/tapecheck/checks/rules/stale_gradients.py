"""stale-gradients: a step applies gradients that the previous step has already applied."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import StaleGradients
from tapecheck.checks.credibility import needs_no_guess
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, receiver
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import statement_edits
from tapecheck.checks.guesses import has_skipped
from tapecheck.checks.rule import Rule
from tapecheck.runs.running import Run


def diagnose(fact: StaleGradients, evidence: Evidence) -> Diagnosis:
    step, earlier = fact.moment.site, fact.applied_at.site
    previous = "its previous call" if earlier == step else evidence.line(earlier)
    message = (
        f"{quote(step)} applies again the gradients of {previous}: nothing clears them "
        f"before {evidence.line(fact.added_to_at)} adds to them"
    )

    def propose() -> Iterator[Proposal]:
        owners = [receiver(earlier)]
        if isinstance(earlier.node, ast.Call) and earlier.node.args:  # `scaler.step(optimizer)`
            owners.insert(0, earlier.at(earlier.node.args[0]))
        for owner in filter(None, owners):
            line = f"{owner.text}.zero_grad()"
            title = f"Call {quote(line)} after the step; each gradient is then applied once"
            yield Proposal(
                title, statement_edits.insert_after(earlier.statement, [line]), False, True
            )

    related = [Mark(earlier, "applies them first"), Mark(fact.added_to_at.site, "adds to them")]
    culprit, advice = Mark(step, "applies them again"), "call `zero_grad()` between steps"
    return Diagnosis(message, culprit, related, advice, propose, Severity.WARNING)


def _is_credible(fact: StaleGradients, run: Run) -> bool:
    return not has_skipped(run, "zero_grad") and needs_no_guess(fact, run)


RULE = Rule("stale-gradients", StaleGradients, diagnose, _is_credible, is_about_absence=True)
