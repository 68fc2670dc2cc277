"""scaler-misuse: a `GradScaler` is called out of order, or gradients have the wrong scale."""

from __future__ import annotations

from dataclasses import replace

from tapecheck.autograd.scaling import Breach, Misuse, ScalerRefusal, WrongScale
from tapecheck.checks import scaler_doubts
from tapecheck.checks.catalogue import rule_for
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, loss_name, quote
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import scaler_edits
from tapecheck.checks.rule import Cause, Rule
from tapecheck.checks.rules.no_graph import explain_cut, reconnect, where_cut
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, method_name

NAME = "scaler-misuse"


def diagnose(fact: ScalerRefusal | WrongScale, evidence: Evidence) -> Diagnosis | None:
    misuse, call, raises = fact.misuse, fact.moment.site, isinstance(fact, ScalerRefusal)
    if (diagnosis := _of_the_cause(misuse, call, evidence)) is None:
        message, culprit, related, advice = _wording(misuse, call, evidence)
        culprit = culprit._replace(raises=raises and culprit.site == call)
        diagnosis = Diagnosis(message, culprit, related, advice)
        diagnosis.propose = lambda: scaler_edits.proposals(misuse, evidence.state)
    related = [mark for mark in diagnosis.related if not (raises and mark.site == call)]
    if raises and not diagnosis.culprit.raises:
        related.append(Mark(call, "raises here", raises=True))
    return replace(
        diagnosis,
        related=related,
        severity=Severity.ERROR if raises else Severity.WARNING,
        premises=scaler_doubts.premises(misuse.scaler),
    )


def _of_the_cause(misuse: Misuse, step: Site, evidence: Evidence) -> Diagnosis | None:
    """The step only shows that the weights got no gradients, for a reason that lies elsewhere."""
    if misuse.cause is not None:
        return rule_for(misuse.cause).diagnose(misuse.cause, evidence)
    if (cut := misuse.cut) is None:
        return None
    effect, advice = explain_cut(cut)
    message = f"the loss never reaches the parameters that {evidence.line(step)} updates: {effect}"
    return Diagnosis(
        message,
        Mark(where_cut(cut), "the graph is cut here"),
        [Mark(misuse.earlier.site, "computes no gradients for them")],
        advice,
        lambda: reconnect(cut, misuse.earlier),
    )


def _wording(misuse: Misuse, call: Site, evidence: Evidence) -> tuple[str, Mark, list[Mark], str]:
    site, earlier = misuse.culprit.site, (misuse.earlier or misuse.culprit).site
    subject, scaled = quote(site), [Mark(earlier, "computes scaled gradients")]
    match misuse.breach:
        case Breach.LOSS_NOT_SCALED:
            return (
                f"{loss_name(misuse.culprit)} is not scaled for its backward, but "
                f"{quote(call)} on {evidence.line(call)} divides the gradients by the scale",
                Mark(site, "not scaled"),
                [Mark(call, "unscales the gradients")],
                "call `backward()` on the result of the scaler's `scale(loss)`",
            )
        case Breach.CLIPPED_WHILE_SCALED:
            return (
                f"{subject} clips gradients that {evidence.line(earlier)} has scaled, so the "
                "step gets almost nothing once they are unscaled",
                Mark(site, "they are still scaled"),
                scaled,
                "call the scaler's `unscale_(optimizer)` before clipping",
            )
        case Breach.STEPPED_WHILE_SCALED:
            return (
                f"{subject} bypasses the scaler, and applies gradients that "
                f"{evidence.line(earlier)} has scaled",
                Mark(site, "they are still scaled"),
                scaled,
                "step with the scaler's `step(optimizer)`, and then call its `update()`",
            )
        case Breach.NOTHING_SCALED_YET:
            return (
                f"{subject} comes before the scaler has scaled any loss",
                Mark(site, "raises here"),
                [],
                "call it after `scale(loss).backward()`",
            )
        case Breach.UNSCALED_TWICE:
            first = "its previous call" if earlier == site else evidence.line(earlier)
            return (
                f"{subject} unscales again what {first} has unscaled, with no `update()` between",
                Mark(site, "raises here"),
                [Mark(earlier, "unscales them first")],
                "unscale once for each step, after the last backward",
            )
        case Breach.STEPPED_TWICE | Breach.UNSCALED_AFTER_STEP:
            return _after_a_step(misuse, evidence)
        case Breach.NO_GRADIENTS if method_name(site.node) == "unscale_":
            return (
                f"{subject} comes before the backward, so {evidence.line(call)} takes the "
                "optimizer to have no gradients",
                Mark(site, "too early"),
                scaled,
                "unscale after the backward",
            )
        case Breach.NO_GRADIENTS:
            return (
                f"{subject} finds no gradient in any of the optimizer's parameters, "
                "which a scaler refuses",
                Mark(site, "raises here"),
                [Mark(earlier, "the latest backward")],
                "step an optimizer only after a backward has reached its parameters",
            )
    return (
        f"{subject} follows no step of the scaler since its last update",
        Mark(site, "raises here"),
        [Mark(earlier, "the latest backward")],
        "call `update()` only where the scaler's `step(optimizer)` has been called",
    )


def _after_a_step(misuse: Misuse, evidence: Evidence) -> tuple[str, Mark, list[Mark], str]:
    call, step = misuse.culprit.site, misuse.earlier.site
    if scaler_edits.is_not_updated(misuse):
        refused = "its next call" if step == call else f"{quote(call)} on {evidence.line(call)}"
        message = f"no `update()` follows {quote(step)}, so the scaler refuses {refused}"
        advice = "call the scaler's `update()` once, after the steps of each iteration"
        return message, Mark(step, "is not followed by `update()`"), [], advice
    return (
        f"{quote(call)} follows the step on {evidence.line(step)} with no `update()` between",
        Mark(call, "raises here"),
        [Mark(step, "steps that optimizer")],
        "unscale, then step, then update, once each for an optimizer",
    )


def _is_credible(fact: ScalerRefusal | WrongScale, run: Run) -> bool:
    cause = fact.misuse.cause
    is_caused = cause is None or rule_for(cause).is_credible(cause, run)
    return is_caused and scaler_doubts.is_credible(fact, run)


def _its_culprit(fact: ScalerRefusal | WrongScale) -> Cause:
    return fact.misuse.culprit.site, None


RULE = Rule[ScalerRefusal](NAME, ScalerRefusal, diagnose, _is_credible, _its_culprit)
VARIANTS = (
    Rule[WrongScale](
        NAME, WrongScale, diagnose, _is_credible, _its_culprit, holds_on_any_path=True
    ),
)
