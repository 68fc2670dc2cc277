"""not-a-leaf: optimizing, deep-copying or re-flagging a tensor that was computed."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import NotALeaf
from tapecheck.checks.credibility import is_in_training
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, subject_of
from tapecheck.checks.fixes import detaching, inline_edits, statement_edits
from tapecheck.checks.rule import Rule
from tapecheck.libraries.torch.nn.computed_weights import WeightHook
from tapecheck.runs.replay import Event


def diagnose(fact: NotALeaf, evidence: Evidence) -> Diagnosis:
    site, made = fact.moment.site, fact.node.moment.site
    is_assignment = isinstance(site.node, ast.Attribute)
    raises, computed = (
        Mark(site.statement if is_assignment else site, "raises here", True),
        Mark(made, "computed here, so it is no leaf"),
    )
    if fact.operation == "optimize":
        message = (
            f"{quote(made)} is computed, so the optimizer on {evidence.line(site)} cannot train it"
        )
        advice = "finish computing the initial value, then call `detach().requires_grad_()`"
        title = "Make the computed value the leaf; gradients then arrive in it"
        edits = (
            inline_edits.suffixed(made, ".detach().requires_grad_()")
            if isinstance(made.node, ast.expr) and isinstance(made.parent.node, ast.Assign)
            else []
        )
        return Diagnosis(
            message, computed, [raises], advice, lambda: [Proposal(title, edits, False)]
        )
    if fact.operation == "deepcopy" and isinstance(hook := fact.node.moment.actor, WeightHook):
        message = (
            f"{quote(hook.added_at)} leaves a computed `{hook.name}` on the module, which "
            f"`deepcopy` on {evidence.line(site)} cannot copy"
        )
        advice = "build the copy anew and load the `state_dict`, or use `nn.utils.parametrizations`"
        return Diagnosis(message, Mark(hook.added_at, "computes it"), [computed, raises], advice)
    if fact.operation == "deepcopy" and (stored := _stored(fact, evidence)) is not None:
        message = (
            f"{quote(stored.site)} keeps a computed tensor, which `deepcopy` on "
            f"{evidence.line(site)} cannot copy"
        )
        value = detaching.assigned_value(stored.site)
        title = f"Keep {quote(stored.site)} detached; no gradients flow through it"
        edits = detaching.detach_expression(value, stored.container) if value else []
        culprit, fix = Mark(stored.site.statement, "kept here"), Proposal(title, edits, False)
        advice = "copy before it is computed; or keep it detached, if no loss needs it"
        return Diagnosis(message, culprit, [computed, raises], advice, lambda: [fix])
    if fact.operation == "deepcopy":
        message = (
            f"`deepcopy` meets a tensor that {evidence.line(made)} computed, and copies only leaves"
        )
        advice = "copy that tensor with `clone()`, or detach it if no loss needs the copy"
        return Diagnosis(message, raises, [computed], advice, lambda: _copy_detached(fact))
    tensor = site.at(site.node.value) if isinstance(site.node, ast.Attribute) else subject_of(site)
    message = (
        f"{quote(tensor)} was computed on {evidence.line(made)}, so its `requires_grad` is fixed"
    )
    is_storable = isinstance(tensor.node, inline_edits.STORABLE)
    line = f"{tensor.text} = {tensor.text}.detach()"
    edits = statement_edits.insert_before(site.statement, [line]) if is_storable else []
    fixes = [Proposal(f"Detach {quote(tensor)} first; gradients stop there", edits, False)]
    advice = "detach it first, if no gradients are to flow through it"
    match site.statement.node:
        case ast.Assign(value=ast.Constant(True)):
            title = f"Remove {quote(site.statement)}; {quote(tensor)} needs gradients already"
            fixes.append(Proposal(title, statement_edits.remove(site.statement), False))
            advice = f"remove this line, or {advice}"
    return Diagnosis(message, raises, [computed], advice, lambda: fixes)


def _stored(fact: NotALeaf, evidence: Evidence) -> Event | None:
    """Where the tensor became an attribute, if it is an object that is copied."""
    events = evidence.trace_nodes([fact.node], fact.moment).events
    if any(fact.moment.site.holds(event.site) for event in events):
        return None
    stores = (e for e in reversed(events) if e.is_binding and type(e.site.node) is ast.Attribute)
    return next(stores, None)


def _copy_detached(fact: NotALeaf) -> Iterator[Proposal]:
    call = fact.moment.site
    if isinstance(call.node, ast.Call) and call.node.args:
        copied = call.at(call.node.args[0])
        title = f"Copy {quote(copied)} detached; no gradients flow through the copy"
        yield Proposal(title, inline_edits.suffixed(copied, ".detach()"), False)
        clone = inline_edits.replace(call, f"{inline_edits.operand_text(copied)}.clone()")
        yield Proposal(f"Clone {quote(copied)}; gradients flow through the copy", [clone], False)


RULE = Rule("not-a-leaf", NotALeaf, diagnose, is_in_training)
