"""Where a call saves other tensors than the table, measured on contiguous float32, says it does."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tapecheck.autograd.graph import Layout, Tensor
from tapecheck.libraries.torch.tensor.value import TensorValue

# These fold their batch axes into one, which copies an operand whose axes do not allow it.
FOLDING = re.compile(r"r?matmul|linear|tensordot|scaleddotproductattention")
MADE_CONTIGUOUS = re.compile(r"groupnorm|instancenorm.*|rnn|lstm|gru")
# In other dtypes these take other kernels, or work on a converted copy. They still save weights.
VARYING_WITH_DTYPE = frozenset(
    {"lstm", "rmsnorm", "scaleddotproductattention", "complex", "i1", "i1e"}
)


def _plain(name: str) -> str:
    """One spelling for `layer_norm` and `LayerNorm`."""
    return name.replace("_", "").lower()


def may_rearrange(name: str) -> bool:
    return bool(FOLDING.fullmatch(_plain(name)) or MADE_CONTIGUOUS.fullmatch(_plain(name)))


def varies_with_dtype(name: str) -> bool:
    return _plain(name) in VARYING_WITH_DTYPE


def are_float32(operands: Sequence[Tensor]) -> bool:
    """As far as we know: one is, and none is known to be otherwise."""
    return {operand.dtype for operand in operands} - {None} == {"float32"}


def may_be_rearranged(name: str, operands: Sequence[Tensor], tensor: Tensor) -> bool:
    """Whether such an operation may copy this operand before it saves it."""
    if tensor.shape is None or not FOLDING.fullmatch(name := _plain(name)):
        return tensor.layout.is_strided
    shapes = [operand.shape for operand in operands]
    if len(tensor.shape) <= 2:
        return False
    if not name.endswith("matmul") or None in shapes or len(shapes) != 2:
        return tensor.layout.is_strided
    left, right = (shape or () for shape in shapes)
    if len(left) == len(right) == 3:
        return False
    if min(len(left), len(right)) <= 2:
        is_transposed = (len(right) > 2) != name.startswith("r")  # to become the left operand
        return tensor.layout.is_strided or is_transposed
    is_broadcast = len(tensor.shape) < max(len(left), len(right)) or (
        1 in tensor.shape[:-2] and left[:-2] != right[:-2]
    )
    return tensor.layout.is_strided or is_broadcast


def saved_by_einsum(equation: object, operands: list[TensorValue]) -> list[TensorValue]:
    """A product of two saves each for the other's gradient, unless it has to rearrange it first."""
    if not isinstance(equation, str) or len(operands) != 2:
        return []
    inputs, arrow, output = equation.replace(" ", "").replace("...", ".").partition("->")
    terms = inputs.split(",")
    if len(terms) != 2 or not arrow:
        return []
    return [
        operands[own]
        for own in (0, 1)
        if operands[1 - own].needs_grad
        and _is_used_as_it_is(terms[own], terms[1 - own], output, operands[own].layout)
    ]


def _is_used_as_it_is(own: str, other: str, output: str, layout: Layout) -> bool:
    if len(set(own)) < len(own) or set(own) - set(other + output):
        return False  # a diagonal or a sum is taken first
    summed = "".join(sorted(set(own) - set(output)))
    batch = "".join(axis for axis in output if axis in own and axis in other)
    free = "".join(axis for axis in output if axis in own and axis not in other)
    return not summed or all(
        axes in own and not (layout.is_strided and (len(axes) > 1 or axes == "."))
        for axes in (summed, batch, free)
    )
