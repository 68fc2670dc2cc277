"""stale-gradients: a step applies gradients that were meant for an earlier step."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import LeakedGradients, StaleGradients
from tapecheck.checks.credibility import needs_no_guess
from tapecheck.checks.evidence import (
    Diagnosis,
    Evidence,
    Mark,
    Proposal,
    in_scope,
    quote,
    receiver,
    scope_of,
)
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import statement_edits
from tapecheck.checks.guesses import has_skipped
from tapecheck.checks.rule import Rule
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, has_position, method_name


def diagnose(fact: StaleGradients, evidence: Evidence) -> Diagnosis:
    step, earlier, backward = fact.moment.site, fact.applied_at.site, fact.added_to_at
    is_in_closure = step in backward.stack
    previous = "its previous call" if earlier == step else evidence.line(earlier)
    previous = "its closure's previous call" if is_in_closure and earlier == step else previous
    message = (
        f"{quote(step)} applies again the gradients of {previous}: nothing clears them "
        f"before {evidence.line(backward)} adds to them"
    )

    def propose() -> Iterator[Proposal]:
        effect = "each gradient is then applied once"
        for line in _clearings(earlier):
            if is_in_closure:
                inside = backward.sites[backward.sites.index(step) + 1].statement
                edits = statement_edits.insert_before(inside, [line])
                yield Proposal(f"Call {quote(line)} in the closure; {effect}", edits, False, True)
            edits = statement_edits.insert_after(earlier.statement, [line])
            yield Proposal(f"Call {quote(line)} after the step; {effect}", edits, False, True)

    related = [Mark(earlier, "applies them first"), Mark(backward.site, "adds to them")]
    advice = f"call `zero_grad()` {'in the closure' if is_in_closure else 'between steps'}"
    culprit = Mark(step, "applies them again")
    return Diagnosis(message, culprit, related, advice, propose, Severity.WARNING)


def _clearings(step: Site) -> list[str]:
    """The statements that may clear the gradients of this step's optimizer, the likeliest first."""
    owners = [receiver(step) if method_name(step.node) == "step" else None]
    if isinstance(step.node, ast.Call) and step.node.args:  # `scaler.step(optimizer)`
        owners.insert(0, step.at(step.node.args[0]))
    return [f"{owner.text}.zero_grad()" for owner in owners if owner]


def _diagnose_leak(fact: LeakedGradients, evidence: Evidence) -> Diagnosis:
    turn, other_turn = _calls_of(fact.own, fact.moment), _calls_of(fact.foreign, fact.foreign_step)
    # Where one function makes both updates, its callers tell them apart.
    own, step = next((pair for pair in turn if pair not in other_turn), turn[0])
    foreign, foreign_step = next((pair for pair in other_turn if pair not in turn), other_turn[0])
    message = (
        f"{quote(step)} also applies the gradients that {evidence.line(foreign)} computed for "
        f"another optimizer: nothing clears them before this backward adds to them"
    )
    related = [
        Mark(foreign, "leaves gradients in both networks"),
        Mark(foreign_step, "is the step that they are for"),
        Mark(step, "applies both"),
    ]

    if fact.own.time < fact.foreign.time < fact.moment.time:
        message = (
            f"this backward is for {quote(foreign_step)}, but also adds to the gradients that "
            f"{evidence.line(own)} computed for {quote(step)}"
        )
        advice = "step and clear that network first, or pass `inputs=` to this backward"
        related = [Mark(own, "computes that network's own gradients"), *related[1:]]
        culprit = Mark(foreign, "leaves gradients in both networks")
        return Diagnosis(message, culprit, related, advice, severity=Severity.WARNING)

    def propose() -> Iterator[Proposal]:
        for backward, update in turn:
            for line in _clearings(update):
                title = f"Call {quote(line)} before the backward; the step then applies one loss"
                edits = statement_edits.insert_before(backward.statement, [line])
                yield Proposal(title, edits, False, True)

    advice = "clear a network's gradients after the other one's backward, and before its own"
    culprit = Mark(own, "adds to the other loss's gradients")
    return Diagnosis(message, culprit, related, advice, propose, Severity.WARNING)


def _calls_of(backward: Moment, step: Moment) -> list[tuple[Site, Site]]:
    """The backward and its step in each function that makes both calls, the innermost first."""
    sites = (site for site in reversed(backward.sites) if has_position(site.node))
    pairs = ((site, in_scope(step, scope_of(site))) for site in sites)
    return [(site, beside) for site, beside in pairs if beside] or [(backward.site, step.site)]


def _is_credible(fact: StaleGradients | LeakedGradients, run: Run) -> bool:
    return not has_skipped(run, "zero_grad") and needs_no_guess(fact, run)


RULE = Rule("stale-gradients", StaleGradients, diagnose, _is_credible, is_about_absence=True)
VARIANTS = [Rule(RULE.name, LeakedGradients, _diagnose_leak, _is_credible, is_about_absence=True)]
