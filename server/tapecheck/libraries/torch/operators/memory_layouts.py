"""How a result lies in memory, which decides whether `reshape` and `contiguous` make a copy."""

from __future__ import annotations

from collections.abc import Sequence

from tapecheck.autograd.graph import Layout, Shape, Tensor
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.operators.table import Result

CONTIGUOUS, PERMUTED, UNKNOWN = Layout.CONTIGUOUS, Layout.PERMUTED, Layout.UNKNOWN
PERMUTING = frozenset(
    {"t", "T", "mT", "H", "mH", "transpose", "permute", "swapaxes", "swapdims", "movedim"}
)
SLICING = frozenset(
    {"narrow", "select", "chunk", "split", "tensor_split", "unbind", "expand", "expand_as"}
)
ALWAYS_CONTIGUOUS = frozenset(
    {"Linear", "linear", "mm", "bmm", "stack", "softmax", "log_softmax", "Softmax", "LogSoftmax"}
)


def of_result(
    name: str, result: Result, operands: Sequence[Tensor], is_view: bool, shape: Shape
) -> Layout:
    source = operands[0].layout if operands else CONTIGUOUS
    if source is CONTIGUOUS and result.contiguous and len(operands) == 1:
        return source
    if name in ALWAYS_CONTIGUOUS or (not is_view and _is_line(shape)):
        return CONTIGUOUS
    if is_view and name in PERMUTING:
        return source if _is_line(shape) else PERMUTED
    if is_view:
        if result.contiguous:
            return source
        return _sliced(source) if name in SLICING else PERMUTED
    if result.shape in ("first", "broadcast"):
        # An elementwise result is dense, but keeps the order of its operands' axes.
        if PERMUTED in [operand.layout for operand in operands]:
            return PERMUTED
    elif name == "cat" and shape is not None and len(shape) < 4:
        return CONTIGUOUS  # only images can be channels-last
    elif name in ("reshape", "flatten", "Flatten", "matmul", "__matmul__"):
        return CONTIGUOUS if source is not UNKNOWN else source
    elif name.lower().startswith("conv") and operands[1:] and operands[1].layout is not CONTIGUOUS:
        return UNKNOWN  # weights that are channels-last make the result so
    is_in_order = source in (CONTIGUOUS, Layout.SLICED)
    return CONTIGUOUS if result.contiguous and is_in_order else UNKNOWN


def of_slice(source: Layout, parts: list[Value]) -> Layout:
    """Integers and then one range, along the first axes, select one stretch of memory."""
    cuts = [part for part in parts if part is not None]
    while cuts and (cuts[-1] is ... or cuts[-1] == slice(None)):
        cuts.pop()
    if cuts and isinstance(cuts[-1], slice) and cuts[-1].step in (None, 1):
        cuts.pop()
    is_stretch = all(isinstance(part, int) for part in cuts)
    return source if is_stretch else _sliced(source)


def _sliced(source: Layout) -> Layout:
    if source is CONTIGUOUS:
        return Layout.SLICED
    return Layout.SLICED_FROM_UNKNOWN if source is UNKNOWN else source


def of_selection(source: Tensor) -> Layout:
    return CONTIGUOUS if source.layout is CONTIGUOUS else UNKNOWN


def can_be_viewed(tensor: Tensor, shape: Shape) -> bool:
    """Whether `reshape` is certain to need no copy."""
    is_same = shape is not None and None not in shape and shape == tensor.shape
    return tensor.layout is CONTIGUOUS or is_same or _is_line(tensor.shape)


def _is_line(shape: Shape) -> bool:
    return shape is not None and len(shape) - shape.count(1) <= 1
