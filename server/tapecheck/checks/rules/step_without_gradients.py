"""step-without-gradients: a step follows a backward, and finds nothing to apply."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.facts import InterruptedAccumulation, StepWithoutGradients
from tapecheck.checks.credibility import needs_no_guess
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, in_scope, quote, scope_of
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import statement_edits
from tapecheck.checks.guesses import guesses_around, has_skipped
from tapecheck.checks.rule import Rule
from tapecheck.checks.rules.no_graph import explain_cut, reconnect
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.running import Run


def diagnose(fact: StepWithoutGradients, evidence: Evidence) -> Diagnosis:
    step, cut = fact.moment.site, fact.cut
    related = [Mark(fact.backward.site, "computes gradients"), Mark(step, "finds none")]
    if cut is None:
        cleared = fact.cleared_at.site
        message = (
            f"{quote(cleared)} clears the gradients before {evidence.line(step)} can apply them"
        )
        culprit, advice = (
            Mark(cleared, "too early"),
            "clear them before the backward, or after the step",
        )
        return Diagnosis(
            message,
            culprit,
            related,
            advice,
            lambda: _clear_later(fact.cleared_at, fact.moment),
            Severity.WARNING,
        )
    effect, advice = explain_cut(cut)
    message = f"the loss never reaches the parameters that {evidence.line(step)} updates: {effect}"
    revived = fact.revived_at.site
    related.insert(0, Mark(revived, "this hides the error, and reconnects nothing"))

    def propose() -> Iterator[Proposal]:
        is_own_line = (
            not revived.statement.holds(cut.moment.site) and "requires_grad" in revived.text
        )
        for proposal in filter(None, reconnect(cut, fact.backward)):
            if is_own_line and proposal.edits:
                yield proposal._replace(
                    edits=proposal.edits + statement_edits.remove(revived.statement)
                )
            yield proposal

    culprit = Mark(cut.moment.site, "the graph is cut here")
    return Diagnosis(message, culprit, related, advice, propose, Severity.WARNING)


def _diagnose_interruption(fact: InterruptedAccumulation, evidence: Evidence) -> Diagnosis:
    cleared, step = fact.moment.site, fact.step.site
    message = (
        f"{quote(cleared)} clears the gradients in the middle of an accumulation, so "
        f"{evidence.line(step)} applies only the last batch of each"
    )
    if fact.step.rounds == fact.backward.rounds and not fact.is_supposed:
        return _diagnose_lost_backward(fact, evidence)
    related = [Mark(fact.backward.site, "accumulates"), Mark(step, "runs for only some batches")]
    return Diagnosis(
        message,
        Mark(cleared, "drops those of the earlier batches"),
        related,
        "clear them right after the step",
        lambda: _clear_later(fact.moment, fact.step),
        Severity.WARNING,
    )


def _diagnose_lost_backward(fact: InterruptedAccumulation, evidence: Evidence) -> Diagnosis:
    cleared = fact.moment.site
    message = (
        f"{quote(cleared)} clears the gradients of {evidence.line(fact.backward)}, so "
        f"{evidence.line(fact.step)} applies only those of the later backward"
    )

    def propose() -> Iterator[Proposal]:
        title = f"Remove {quote(cleared.statement)}; the step then applies both losses"
        yield Proposal(title, statement_edits.remove(cleared.statement), False, True)
        yield from _clear_later(fact.moment, fact.step)

    related = [Mark(fact.backward.site, "computes them"), Mark(fact.step.site, "never gets them")]
    advice = "clear them once, before the first backward"
    return Diagnosis(
        message, Mark(cleared, "drops them"), related, advice, propose, Severity.WARNING
    )


def _clear_later(clearing: Moment, update: Moment) -> Iterator[Proposal]:
    statement = clearing.site.statement
    if (step := in_scope(update, scope_of(statement))) is not None:
        if edits := statement_edits.insert_after(
            step.statement, statement_edits.lines_of(statement)
        ):
            title = f"Move {quote(statement)} after the step; the gradients are then applied"
            yield Proposal(
                title, statement_edits.remove(statement) + edits, False, restructures=True
            )


def _is_credible(fact: StepWithoutGradients, run: Run) -> bool:
    return not has_skipped(run, "backward") and needs_no_guess(fact, run, fact.cut)


def _surely_interrupts(fact: InterruptedAccumulation, run: Run) -> bool:
    guesses = set(guesses_around([fact.moment], run, loops=False))
    return guesses <= set(guesses_around([fact.backward], run, loops=False))


RULE = Rule(
    "step-without-gradients", StepWithoutGradients, diagnose, _is_credible, is_about_absence=True
)
VARIANTS = [
    Rule(
        RULE.name,
        InterruptedAccumulation,
        _diagnose_interruption,
        _surely_interrupts,
        is_about_absence=True,
    )
]
