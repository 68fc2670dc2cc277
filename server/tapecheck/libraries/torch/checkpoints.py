"""`torch.utils.checkpoint`."""

from __future__ import annotations

from functools import partial

from tapecheck.autograd import engine
from tapecheck.autograd.graph import Node, ancestry
from tapecheck.autograd.reducer import Segment, Segments
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Call,
    Model,
    Unknown,
    Value,
)
from tapecheck.libraries.torch.grad_modes import unrecorded
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.usage_of_unknowns import as_tensor

CHECKPOINT_SETTINGS = frozenset(
    {
        "use_reentrant",
        "preserve_rng_state",
        "context_fn",
        "determinism_check",
        "debug",
        "early_stop",
    }
)


class IdleCheckpoints:
    """The reentrant ones that recorded nothing, since no argument needed gradients."""

    def __init__(self) -> None:
        self.spans: list[tuple[Moment, int]] = []  # each with the time at which it ended


def _checkpoint(call: Call) -> Value:
    """The function runs again during backward, so only its arguments are saved and checked."""
    vm, tape = call.vm, runtime(call.vm).tape
    keywords = {k: v for k, v in call.keywords.items() if k not in CHECKPOINT_SETTINGS}
    inner = Call(vm, call.args[1:], keywords)
    inputs = [tensor for value in inner.args if (tensor := as_tensor(vm, value)) is not None]
    is_reentrant = _is_reentrant(call)
    if is_reentrant is not False and not any(tensor.may_need_grad for tensor in inputs):
        began = vm.now()
        with unrecorded(vm, "checkpoint"):
            result = vm.apply(call.get(0), inner)
        if is_reentrant and tape.recording:
            runtime(vm).part(IdleCheckpoints).spans.append((began, vm.steps))
        if is_reentrant is None and tape.recording:  # its results may have graphs after all
            vm.unmodelled(*tensors_in(result))
        return result
    entry = tape.node("checkpoint", [], real=False)  # holds the arguments as they are now
    for tensor in inputs:
        tape.save(entry, tensor, "input", is_copy=tensor.inference_at is not None)
    checked, tape.checks_versions, start = tape.checks_versions, False, entry.serial
    try:
        result = vm.apply(call.get(0), inner)
    finally:
        tape.checks_versions = checked
    outputs = [edge for edge in tape.edges(tensors_in(result)) if edge.real and edge.serial > start]
    # Without re-entry, the function runs again only when a node asks for what it saved.
    for node in [] if is_reentrant else _savers_since(start, outputs):
        node.saved += entry.saved
    for node in outputs[:1] if is_reentrant else []:
        segment = Segment(entry.moment, start, tape.serial, set(tape.edges(inputs)), vm.steps)
        runtime(vm).part(Segments).all.append(segment)
        tape.reentered.append(range(start, tape.serial + 1))
        if borrowed := _cut_borrowed(start, outputs, segment.arguments):
            node.nested = partial(engine.run_nested, tape, entry.moment, borrowed)
        for tensor in inputs:
            tape.save(node, tensor, "input")
    return result


def _is_reentrant(call: Call) -> bool | None:
    default = Unknown() if UNSEEN_ARGUMENTS in call.keywords else None
    chosen = call.get(None, "use_reentrant", default)
    if isinstance(chosen, Unknown) and chosen.prior is MISSING:
        return None
    return chosen is None or call.vm.truth(chosen)


def _cut_borrowed(start: int, outputs: list[Node], arguments: set[Node]) -> tuple[Node, ...]:
    """The older graphs that the function took from its closure, which only its own backward visits.

    Their leaves stand in for them in the outer graph.
    """
    borrowed: list[Node] = []
    pending, seen = list(outputs), set(outputs)
    while pending:
        node = pending.pop()
        older = [p for p in node.parents if p.real and 0 < p.serial < start and p not in arguments]
        borrowed += older
        inner = [p for p in dict.fromkeys(node.parents) if p.serial > start and p not in seen]
        seen.update(inner)
        pending += inner
        leaves = [n for n in ancestry(older) if n.leaf is not None]
        node.parents = [p for p in node.parents if p not in older] + leaves
    return tuple(dict.fromkeys(borrowed))


def _savers_since(start: int, roots: list[Node]) -> list[Node]:
    """The last nodes to have saved a tensor, among those younger than `start`."""
    savers, pending, seen = [], list(roots), set(roots)
    while pending:
        if (node := pending.pop()).saved:
            savers.append(node)
            continue
        parents = [p for p in dict.fromkeys(node.parents) if p.serial > start and p not in seen]
        seen.update(parents)
        pending += parents
    return savers


MODELS: dict[str, Model] = {"torch.utils.checkpoint.checkpoint": _checkpoint}
