"""Runs a program under real PyTorch with autograd's errors forgiven, and notes what it computes.

That run is what a safe fix must agree with. Saved tensors may be written, graphs are retained,
`numpy()` takes any tensor, inference mode is `no_grad`, any view may be written, and a write to a
leaf is not recorded.
"""

import builtins
from contextlib import ExitStack
from dataclasses import dataclass, field
from unittest.mock import patch

import numpy
import torch
from torch.autograd.graph import saved_tensors_hooks
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from tests import oracle

SPLITTING = ("chunk", "split", "unbind")


@dataclass
class Record:
    seen: list = field(default_factory=list)  # pairs of an occasion and its tensors
    outcome: oracle.Outcome = None

    def note(self, occasion, values):
        found = (v for v in tree_leaves(values) if isinstance(v, (torch.Tensor, numpy.ndarray)))
        with torch.no_grad():
            self.seen.append((occasion, [torch.as_tensor(v).detach().clone() for v in found]))


class _Forgiving(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in ("numpy", "__array__"):
            args = (args[0].detach(), *args[1:])
        try:
            result = function(*args, **kwargs)
        except RuntimeError as error:
            if "leaf Variable" not in str(error) and "created in no_grad mode" not in str(error):
                raise
            with torch.no_grad():
                return function(*args, **kwargs)
        if name in SPLITTING:  # one view at a time, since PyTorch lets those be written
            return tuple(
                args[0].as_strided(p.shape, p.stride(), p.storage_offset()) for p in result
            )
        return result


def _leaves(roots):
    pending, seen = [root.grad_fn for root in tree_leaves(roots)], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return [node.variable for node in seen if hasattr(node, "variable")]


def run(script, arguments=()):
    record, backward, grad = Record(), torch.autograd.backward, torch.autograd.grad

    def retaining_backward(tensors, grad_tensors=None, retain_graph=None, *args, **kwargs):
        backward(tensors, grad_tensors, True, *args, **kwargs)
        record.note("a loss", tensors)
        pairs = [(leaf, leaf.grad) for leaf in _leaves(tensors) if leaf.grad is not None]
        pairs.sort(key=lambda pair: (pair[0].shape, *(t.nansum().item() for t in pair)))
        record.note("the leaves and their gradients", pairs)

    def retaining_grad(outputs, inputs, grad_outputs=None, retain_graph=None, *args, **kwargs):
        result = grad(outputs, inputs, grad_outputs, True, *args, **kwargs)
        record.note("grad", [outputs, result])
        return result

    with ExitStack() as stack:
        for owner, name, stand_in in [
            (torch.autograd, "backward", retaining_backward),
            (torch.autograd, "grad", retaining_grad),
            (torch, "inference_mode", lambda mode=True: torch.set_grad_enabled(not mode)),
            (builtins, "print", lambda *values, **_: record.note("print", values)),
        ]:
            stack.enter_context(patch.object(owner, name, stand_in))
        # `allow_mutation_on_saved_tensors` overlooks a write to a view that starts elsewhere in the
        # same memory, and then gives wrong gradients. So each tensor is copied when it is saved.
        stack.enter_context(saved_tensors_hooks(lambda saved: saved.detach().clone(), lambda t: t))
        stack.enter_context(_Forgiving())
        record.outcome = oracle.run(script, arguments)
    for name, value in sorted(record.outcome.names.items()):
        if isinstance(value, torch.nn.Module):
            record.note(name, value.state_dict())
        elif isinstance(value, (torch.Tensor, list, tuple)):
            record.note(name, value)
    return record


def first_difference(original, fixed):
    """As far as the original ran: not every error can be forgiven."""
    if len(fixed.seen) < len(original.seen):
        return f"the fixed program ends early: {fixed.outcome.message}"
    for (occasion, before), (other, after) in zip(original.seen, fixed.seen, strict=False):
        if occasion != other or len(before) != len(after):
            return f"{other} with {len(after)} tensors, in place of {occasion} with {len(before)}"
        try:
            torch.testing.assert_close(after, before, rtol=1e-4, atol=1e-5, equal_nan=True)
        except AssertionError as error:
            return f"{occasion}: {error}"
    return None
