"""discarded-result: a method that returns a new tensor is called as if it worked in place."""

from __future__ import annotations

from functools import partial

from tapecheck.autograd.facts import DiscardedResult
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, quote, subject_of
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import writes
from tapecheck.checks.rule import Rule


def diagnose(fact: DiscardedResult, evidence: Evidence) -> Diagnosis | None:
    call = fact.moment.site
    source, statement = call.module.source, call.statement
    is_quoted = any(span.start <= call.span.start < span.end for span in call.module.quoted)
    if (source.cells is not None or is_quoted) and statement.parent.node is call.module.tree:
        return None  # in a notebook, that is how one looks at a value
    message = f"{quote(call)} does nothing: it leaves {quote(subject_of(call))} as it is"
    advice, propose = "assign the result", partial(writes.rebind_instead, call, fact.operation)
    if fact.operation == "detach":
        advice = "assign the result if gradients are to stop here; if not, remove this line"
    elif fact.is_of_a_weight:
        # The result is computed from the weight, and would take its place without training.
        advice = "change the weight in place under `torch.no_grad()`, or where it is made"
        propose = partial(writes.in_place_instead, call, fact.operation)
    culprit = Mark(call, "the result is thrown away")
    return Diagnosis(message, culprit, [], advice, propose, Severity.WARNING)


RULE = Rule("discarded-result", DiscardedResult, diagnose, is_about_one_line=True)
