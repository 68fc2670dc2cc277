"""A gradient is to be hooked or retained, but the tensor will have none."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.absent_gradients import HookWithoutGraph
from tapecheck.checks.credibility import needs_no_guess
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, receiver
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.checks.rule import Rule
from tapecheck.checks.rules.no_graph import explain_cut, reconnect, where_cut
from tapecheck.libraries.torch.missing_gradients import Hookings
from tapecheck.libraries.torch.syntax_clues import BACKWARDS
from tapecheck.runs.running import Run
from tapecheck.source.module import called_name


def _diagnose(fact: HookWithoutGraph, evidence: Evidence) -> Diagnosis:
    call, cut = fact.moment.site, fact.cut
    raises = Mark(call, "raises here", raises=True)
    is_a_backward = called_name(call.node) in BACKWARDS
    how = "is asked for the gradient of" if is_a_backward else "is called on"
    message = f"{quote(call)} {how} a tensor that needs no gradients"
    if cut is None:
        return Diagnosis(message, raises, [], "set `requires_grad` on the input before the forward")
    effect, advice = explain_cut(cut)
    marked, message = Mark(where_cut(cut), "the graph is cut here"), f"{message}: {effect}"
    # Code that also runs with a graph is only missing a guard, as a forward does in validation.
    if call in evidence.state.part(Hookings) and not is_a_backward:
        advice = "do this only if the tensor's `requires_grad` is true"
        return Diagnosis(message, raises, [marked], advice, lambda: _guard(fact))
    return Diagnosis(message, marked, [raises], advice, lambda: reconnect(cut, fact.moment))


def _guard(fact: HookWithoutGraph) -> Iterator[Proposal]:
    call = fact.moment.site
    tensor = receiver(call)
    if tensor and inline_edits.is_repeatable(tensor) and isinstance(call.parent.node, ast.Expr):
        test = f"{tensor.text}.requires_grad"
        edits = statement_edits.wrap(call.statement, f"if {test}:")
        yield Proposal(f"Do this only if {quote(test)}; it is then skipped there", edits, False)


def _is_credible(fact: HookWithoutGraph, run: Run) -> bool:
    if fact.cut is None and (run.entry.name or fact not in run.state.unguessed):
        return False
    return needs_no_guess(fact, run, fact.cut)


RULE = Rule("missing-gradient", HookWithoutGraph, _diagnose, _is_credible, is_about_absence=True)
