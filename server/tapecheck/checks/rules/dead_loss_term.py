"""dead-loss-term: a term of the loss was computed from the model, but trains nothing."""

from __future__ import annotations

from tapecheck.autograd.learning_facts import DeadTerm
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark
from tapecheck.checks.findings import Severity
from tapecheck.checks.rule import Rule
from tapecheck.checks.rules.no_graph import explain_cut, reconnect, where_cut


def diagnose(fact: DeadTerm, evidence: Evidence) -> Diagnosis:
    effect, advice = explain_cut(fact.cut)
    message = (
        f"the term that {evidence.line(fact.added_at)} adds to the loss trains nothing: {effect}"
    )
    related = [
        Mark(fact.added_at.site, "adds it as a constant"),
        Mark(fact.moment.site, "gets no gradient from it"),
    ]
    return Diagnosis(
        message,
        Mark(where_cut(fact.cut), "the graph is cut here"),
        related,
        f"{advice}; or, if it is only for the log, leave it out of the loss",
        lambda: reconnect(fact.cut, fact.moment),
        Severity.WARNING,
    )


RULE = Rule(
    "dead-loss-term",
    DeadTerm,
    diagnose,
    cause=lambda fact: (fact.cut.moment.site, None),
    is_about_one_line=True,
)
