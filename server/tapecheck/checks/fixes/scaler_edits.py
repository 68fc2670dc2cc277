"""Edits that put a scaler's calls in their order."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.scaling import Breach, Misuse, ScalerCall
from tapecheck.checks.evidence import Proposal, quote, receiver, scope_of
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.checks.fixes.statement_edits import block_of, lines_of
from tapecheck.libraries.torch.scaling import leaves_of
from tapecheck.libraries.torch.state import Runtime
from tapecheck.source.module import Site, arguments_of, called_name, method_name


def proposals(misuse: Misuse, state: Runtime) -> Iterator[Proposal]:
    culprit = misuse.culprit.site
    match misuse.breach:
        case Breach.LOSS_NOT_SCALED:
            yield from _scale_the_loss(misuse)
        case Breach.CLIPPED_WHILE_SCALED:
            yield from _unscale_first(misuse, state)
        case Breach.STEPPED_WHILE_SCALED:
            yield from _step_through_the_scaler(misuse)
        case Breach.UNSCALED_TWICE:
            yield from _unscale_once(misuse)
        case Breach.STEPPED_TWICE | Breach.UNSCALED_AFTER_STEP if is_not_updated(misuse):
            yield from _update(misuse)
        case Breach.NOTHING_TO_UPDATE:
            yield from _update_with_the_step(misuse)
        case Breach.NO_GRADIENTS if misuse.cut is None and method_name(culprit.node) == "step":
            yield from _step_if_needed(misuse, state)


def is_not_updated(misuse: Misuse) -> bool:
    """Whether the call that is refused belongs to a later iteration than the earlier step."""
    return bool(misuse.culprit.rounds != misuse.earlier.rounds)


def _calls_beside(site: Site, misuse: Misuse, method: str) -> list[ScalerCall]:
    """One for each place in the same function, in the order of the text."""
    found = {
        call.moment.site: call
        for call in misuse.scaler.calls
        if call.method == method == method_name(call.moment.site.node)
        and scope_of(call.moment.site) == scope_of(site)
    }
    return [found[place] for place in sorted(found, key=lambda place: place.span.start)]


def _name_of_scaler(site: Site, misuse: Misuse) -> str | None:
    """As that function spells it."""
    for method in ("step", "update", "scale"):
        for call in _calls_beside(site, misuse, method):
            if (owner := receiver(call.moment.site)) is not None:
                return owner.text
    return None


def _scale_the_loss(misuse: Misuse) -> Iterator[Proposal]:
    call = misuse.culprit.site
    loss, scaler = receiver(call), _name_of_scaler(call, misuse)
    if loss and scaler and method_name(call.node) == "backward" and not misuse.culprit.in_library:
        edit = inline_edits.replace(loss, f"{scaler}.scale({loss.text})")
        yield Proposal(
            f"Scale {quote(loss)}; its gradients then have their true size", [edit], False
        )


def _unscale_first(misuse: Misuse, state: Runtime) -> Iterator[Proposal]:
    clip, effect = misuse.culprit.site, "the true gradients are then clipped"
    edits, lines, anchor = [], [], None
    for step in _calls_beside(clip, misuse, "step"):
        site = step.moment.site
        owner, given = receiver(site), arguments_of(site.node)
        if not leaves_of(state, step.optimizer) & misuse.parameters:
            continue
        # Anywhere else, it could be called for several batches of one step.
        anchor = next((each for each in block_of(site.statement) if each.holds(clip)), None)
        if anchor is None or owner is None or not given:
            return
        lines.append(f"{owner.text}.unscale_({site.at(given[0]).text})")
        for late in _calls_beside(clip, misuse, "unscale_"):
            if late.optimizer is step.optimizer and late.moment.site.span.start > clip.span.start:
                edits += statement_edits.remove(late.moment.site.statement)
    if anchor is not None:
        title = f"Call {quote(lines[0])} before clipping; {effect}"
        for place in dict.fromkeys([clip.statement, anchor]):
            if inserted := statement_edits.insert_before(place, lines):
                yield Proposal(title, inserted + edits, False)


def _step_through_the_scaler(misuse: Misuse) -> Iterator[Proposal]:
    step = misuse.culprit.site
    optimizer, scaler = receiver(step), _name_of_scaler(step, misuse)
    if optimizer and scaler and step.text == f"{optimizer.text}.step()":
        call = f"{scaler}.step({optimizer.text})"
        title = f"Step with {quote(call)}; the gradients are then unscaled"
        edits = [inline_edits.replace(step, call)]
        if not any(each.method == "update" for each in misuse.scaler.calls):
            edits += statement_edits.insert_after(step.statement, [f"{scaler}.update()"])
        yield Proposal(title, edits, False)


def _unscale_once(misuse: Misuse) -> Iterator[Proposal]:
    call = misuse.culprit.site
    if not isinstance(call.parent.node, ast.Expr):
        return
    statement = call.statement
    if misuse.earlier.site != call and misuse.earlier.rounds == misuse.culprit.rounds:
        title = f"Remove the second {quote(call)}; the gradients are already unscaled"
        yield Proposal(title, statement_edits.remove(statement), False)
        return
    block = block_of(statement)
    moved = [statement]
    for following in block[block.index(statement) + 1 :]:
        if not (isinstance(following.node, ast.Expr) and _is_clipping(following.node.value)):
            break
        moved.append(following)
    for step in _calls_beside(call, misuse, "step")[:1]:
        if step.moment.site.statement not in block:
            edits = statement_edits.insert_before(step.moment.site.statement, lines_of(*moved))
            title = f"Move {quote(call)} to the step; the accumulated gradients are unscaled once"
            yield Proposal(title, edits and statement_edits.remove(*moved) + edits, False)


def _is_clipping(node: ast.AST) -> bool:
    return called_name(node).startswith("clip_grad")


def _update(misuse: Misuse) -> Iterator[Proposal]:
    if any(call.method == "update" for call in misuse.scaler.calls):
        return
    for step in reversed(_calls_beside(misuse.earlier.site, misuse, "step")):
        site = step.moment.site
        line = f"{(receiver(site) or site).text}.update()"
        title = f"Call {quote(line)} after the step; the scale then adapts"
        yield Proposal(title, statement_edits.insert_after(site.statement, [line]), False)


def _update_with_the_step(misuse: Misuse) -> Iterator[Proposal]:
    update = misuse.culprit.site
    for step in _calls_beside(update, misuse, "step")[-1:]:
        if isinstance(update.parent.node, ast.Expr):
            lines = lines_of(update.statement)
            edits = statement_edits.insert_after(step.moment.site.statement, lines)
            title = f"Move {quote(update)} after the step; the scale then adapts once for each step"
            yield Proposal(title, edits and statement_edits.remove(update.statement) + edits, False)


def _step_if_needed(misuse: Misuse, state: Runtime) -> Iterator[Proposal]:
    """For weights that never get a gradient, this would only hide the fault."""
    step = misuse.culprit.site
    given = arguments_of(step.node)
    is_trained = any(state.training.mask(p.reached) & misuse.parameters for p in state.tape.passes)
    if given and is_trained and isinstance(step.parent.node, ast.Expr):
        optimizer = step.at(given[0])
        weights = f'for group in {optimizer.text}.param_groups for p in group["params"]'
        edits = statement_edits.wrap(step.statement, f"if any(p.grad is not None {weights}):")
        title = f"Step {quote(optimizer)} only if it has gradients; it then skips such batches"
        yield Proposal(title, edits, False)
