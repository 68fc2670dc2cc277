"""Clipping gradients, and taking their norm."""

from __future__ import annotations

from tapecheck.autograd.graph import Write
from tapecheck.interpreter.values.containers import collect
from tapecheck.interpreter.values.objects import Call, Model, Unknown, Value
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue


def _norm(call: Call) -> Value:
    """It is computed without recording."""
    return runtime(call.vm).tape.tensor()


def _clip(call: Call) -> Value:
    """It scales every gradient in place, if only by one."""
    tape = runtime(call.vm).tape
    if tape.inspected:  # or nothing can have saved a gradient
        given = call.get(0, "parameters")
        is_one = isinstance(given, (TensorValue, Unknown))
        for leaf in [given] if is_one else collect(call.vm, given).items:
            if isinstance(leaf, TensorValue) and leaf.gradient and leaf.gradient.tensor:
                leaf.gradient.tensor.counter.writes.append(Write("clip", tape.now()))
    return _norm(call)


MODELS: dict[str, Model] = {
    **{f"torch.nn.utils.{name}": _clip for name in ("clip_grad_norm", "clip_grad_norm_")},
    "torch.nn.utils.clip_grad_value_": lambda call: None,
    "torch.nn.utils.clip_grads_with_norm_": lambda call: None,
    "torch.nn.utils.get_total_norm": _norm,
}
