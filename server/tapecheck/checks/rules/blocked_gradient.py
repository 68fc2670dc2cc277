"""blocked-gradient: an optimizer's weights feed the loss, but a cut lies on every path."""

from __future__ import annotations

from tapecheck.autograd.learning_facts import BlockedSample, BlockedWeights
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, listed
from tapecheck.checks.findings import Severity
from tapecheck.checks.rule import Cause, Rule
from tapecheck.checks.rules.no_graph import explain_cut, reconnect, where_cut


def diagnose(fact: BlockedWeights, evidence: Evidence) -> Diagnosis:
    effect, advice = explain_cut(fact.cut)
    is_one = len(fact.names) == 1
    message = (
        f"{listed(fact.names)} {'feeds' if is_one else 'feed'} the loss and never "
        f"{'gets' if is_one else 'get'} a gradient for the optimizer of "
        f"{evidence.line(fact.optimizer_built)}: {effect}"
    )
    related = [
        Mark(fact.optimizer_built.site, "is given these weights"),
        Mark(fact.moment.site, "does not reach them"),
    ]
    return Diagnosis(
        message,
        Mark(where_cut(fact.cut), "the graph is cut here"),
        related,
        f"{advice}; or, if they are to stay fixed, freeze them with `requires_grad_(False)`",
        lambda: reconnect(fact.cut, fact.moment),
        Severity.WARNING,
    )


def diagnose_sample(fact: BlockedSample, evidence: Evidence) -> Diagnosis:
    effect, advice = explain_cut(fact.cut)
    message = (
        f"the part of the loss that is computed from this sample never reaches "
        f"{listed(fact.names)}, which only the other terms train: {effect}"
    )
    return Diagnosis(
        message,
        Mark(where_cut(fact.cut), "the graph is cut here"),
        [Mark(fact.moment.site, "stops at the sample")],
        advice,
        lambda: reconnect(fact.cut, fact.moment),
        Severity.WARNING,
    )


def _its_cut(fact: BlockedWeights | BlockedSample) -> Cause:
    return fact.cut.moment.site, None


RULE = Rule("blocked-gradient", BlockedWeights, diagnose, cause=_its_cut, is_about_absence=True)
VARIANTS = (Rule(RULE.name, BlockedSample, diagnose_sample, cause=_its_cut, is_about_absence=True),)
