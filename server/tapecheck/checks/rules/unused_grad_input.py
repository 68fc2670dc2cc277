"""unused-grad-input: `grad` is asked about a tensor that the outputs do not depend on."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import UnusedInput
from tapecheck.checks.credibility import needs_no_guess
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote
from tapecheck.checks.fixes import inline_edits
from tapecheck.checks.rule import Cause, Rule
from tapecheck.source.module import Site


def diagnose(fact: UnusedInput, evidence: Evidence) -> Diagnosis:
    call, made = fact.moment.site, fact.created.site
    raises = Mark(call, "raises here", raises=True)
    if not fact.is_derived:
        message = f"the outputs do not depend on the input from {evidence.line(made)}"
        advice = "compute the outputs from this input, or pass `allow_unused=True` and expect None"
        return Diagnosis(message, raises, [Mark(made, "the unused input")], advice)
    message = (
        f"{quote(made)} is a new tensor, which the outputs of `grad` on {evidence.line(call)} "
        "were not computed from"
    )
    advice = "compute the outputs from this tensor, or differentiate by the one that they use"
    if isinstance(made.node, ast.Subscript):
        advice = "differentiate with respect to the original tensor, and index the result"
    culprit = Mark(made, "not part of the graph")
    return Diagnosis(message, culprit, [raises], advice, lambda: _index_the_result(made, call))


def _index_the_result(made: Site, call: Site) -> Iterator[Proposal]:
    holder = made.parent
    if not isinstance(made.node, ast.Subscript) or not isinstance(holder.node, ast.Call):
        return
    gradient = call.parent  # `grad(...)[0]`
    is_returned = isinstance(gradient.parent.node, ast.Return)
    if isinstance(gradient.node, ast.Subscript) and (holder == call or is_returned):
        whole = made.at(made.node.value)
        index = made.text.removeprefix(whole.text)
        edits = [
            inline_edits.replace(made, whole.text),
            *inline_edits.suffixed(gradient if holder == call else holder, index),
        ]
        yield Proposal(
            f"Differentiate by {quote(whole)}, and take `{index}` of that gradient", edits, False
        )


def _cause(fact: UnusedInput) -> Cause:
    return fact.moment.site, fact.created.site


RULE = Rule(
    "unused-grad-input", UnusedInput, diagnose, needs_no_guess, _cause, is_about_absence=True
)
