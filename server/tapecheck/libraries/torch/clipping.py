"""Clipping gradients, and taking their norm."""

from __future__ import annotations

from tapecheck.autograd.graph import Write
from tapecheck.interpreter.values.containers import collect
from tapecheck.interpreter.values.objects import Call, Model, Unknown, Value
from tapecheck.libraries.torch import scaling
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue


def _norm(call: Call) -> Value:
    """It is computed without recording."""
    return runtime(call.vm).tape.tensor()


def _clip(call: Call, limit: str) -> None:
    """It writes every gradient in place, if only to leave it as it is."""
    tape, is_scaling = runtime(call.vm).tape, scaling.is_in_use(call.vm)
    if not (tape.inspected or is_scaling):  # so nothing can have saved a gradient
        return
    given = call.get(0, "parameters")
    items = [given] if isinstance(given, (TensorValue, Unknown)) else collect(call.vm, given).items
    leaves = [item for item in items if isinstance(item, TensorValue)]
    if is_scaling:
        scaling.note_clipping(call.vm, leaves, call.get(1, limit))
    for leaf in leaves:
        if leaf.gradient and leaf.gradient.tensor:
            leaf.gradient.tensor.counter.writes.append(Write("clip", tape.now()))


def _clip_norm(call: Call) -> Value:
    _clip(call, "max_norm")
    return _norm(call)


MODELS: dict[str, Model] = {
    **{f"torch.nn.utils.{name}": _clip_norm for name in ("clip_grad_norm", "clip_grad_norm_")},
    "torch.nn.utils.clip_grad_value_": lambda call: _clip(call, "clip_value"),
    "torch.nn.utils.clip_grads_with_norm_": lambda call: _clip(call, "max_norm"),
    "torch.nn.utils.get_total_norm": _norm,
}
