"""Kernels that save their result, and that only some devices and arguments get.

The table has what holds whichever kernel runs on a CPU. What is said here of a GPU was read from
PyTorch's source, and not measured: `rules/devices/cuda_kernels.json` names the formulas.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from tapecheck.autograd.graph import Layout, Node
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.operators import table_files
from tapecheck.libraries.torch.platforms import Quirk
from tapecheck.libraries.torch.state import Runtime
from tapecheck.libraries.torch.tensor.devices import kind_of
from tapecheck.libraries.torch.tensor.value import TensorValue

CUDA_KERNELS = "devices/cuda_kernels.json"
ATTENTION = "scaled_dot_product_attention"


@cache
def _cuda_backend(name: str) -> str | None:
    backend: str | None = table_files.entry(CUDA_KERNELS, name).get("backend")
    return backend


def save_result(
    state: Runtime, node: Node, arguments: Mapping[str, Value], result: TensorValue
) -> None:
    """Of an operation for which such a kernel exists."""
    name, kind = node.operation, kind_of(result.device)
    if any(save.counter is result.counter for save in node.saved) or state.chooses_kernels:
        return
    if name == ATTENTION and not _attends_with_heads(arguments):
        return
    if kind == "cuda" and (backend := _cuda_backend(name)) is not None:
        if name == ATTENTION or _has_cudnn(state):
            state.tape.save(node, result, "result")
            state.gpu_kernels[node] = backend
    elif kind == "cpu" and name == ATTENTION and _is_fused_on_a_cpu(state, arguments):
        state.tape.save(node, result, "result")


def _has_cudnn(state: Runtime) -> bool:
    """Programs switch it off to differentiate a recurrent layer twice."""
    switch = state.vm.attribute(state.vm.library("torch.backends.cudnn"), "enabled")
    return switch is True or switch is state.vm.library("torch.backends.cudnn.enabled")


def _heads(arguments: Mapping[str, Value]) -> list[TensorValue]:
    given = (arguments.get(name) for name in ("query", "key", "value"))
    return [tensor for tensor in given if isinstance(tensor, TensorValue)]


def _attends_with_heads(arguments: Mapping[str, Value]) -> bool:
    """With four axes, of the same sizes as far as we know, but for the lengths."""
    shapes = [tensor.shape for tensor in _heads(arguments) if len(tensor.shape or ()) == 4]
    known = ({s[axis] for s in shapes if s and type(s[axis]) is int} for axis in (0, 1, 3))
    return len(shapes) == 3 and all(len(sizes) <= 1 for sizes in known)


def _is_fused_on_a_cpu(state: Runtime, arguments: Mapping[str, Value]) -> bool:
    heads, mask = _heads(arguments), arguments.get("attn_mask")
    sizes = {(shape[0], shape[1], shape[3]) for tensor in heads if (shape := tensor.shape)}
    if len(sizes) > 1 or None in next(iter(sizes)) or arguments.get("dropout_p", 0) != 0:
        return False
    if any(tensor.layout not in (Layout.CONTIGUOUS, Layout.SLICED) for tensor in heads):
        return False  # the last axis must be dense
    quirks = state.release.possible_quirks
    if mask is None:
        return Quirk.CPU_ATTENTION_IS_NOT_FUSED not in quirks
    if not isinstance(mask, TensorValue) or mask.may_need_grad:
        return False
    return len(mask.shape or ()) in (2, 4) and Quirk.MASKED_CPU_ATTENTION_IS_NOT_FUSED not in quirks
