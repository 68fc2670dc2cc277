"""blocked-gradient: an optimizer's weights feed the loss, but a cut lies on every path."""

from __future__ import annotations

from tapecheck.autograd.learning_facts import BlockedWeights
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, listed
from tapecheck.checks.findings import Severity
from tapecheck.checks.rule import Rule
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


RULE = Rule(
    "blocked-gradient",
    BlockedWeights,
    diagnose,
    cause=lambda fact: (fact.cut.moment.site, None),
    is_about_absence=True,
)
