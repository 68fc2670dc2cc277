"""What is known of shapes. A wrong shape would send a run down a wrong branch, so these rules
answer None, for a size or for the whole shape, wherever they are unsure."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

from tapecheck.autograd.graph import Shape, Tensor
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import Unknown, Value

Arguments = Mapping[str, Value]
Sizes = tuple[Value, ...]
# Takes the first operand's shape, the other positional arguments, and all of them by name.
Rule = Callable[[Shape, list[Value], Arguments], Shape]
MOST_PIECES = 64


def sizes_from(values: Sequence[Value]) -> Shape:
    """The shape in `zeros(2, 3)` or `zeros((2, 3))`."""
    if len(values) == 1 and not isinstance(values[0], int):
        (only,) = values
        if isinstance(only, List) and only.absent == 0:
            return sizes_from([tuple(only.items)])
        if not isinstance(only, tuple):
            return None
        values = only
    return tuple(
        v if isinstance(v, Unknown) else int(v) if isinstance(v, int) else None for v in values
    )


def element_count(shape: Shape) -> int | None:
    if shape is None or not all(type(size) is int for size in shape):
        return None
    return int(math.prod(shape))


def broadcast(shapes: Sequence[Shape]) -> Shape:
    if None in shapes or not shapes:
        return None
    known = [shape for shape in shapes if shape is not None]
    if len(known) == 1:
        return known[0]
    result = []
    for axis in range(-max(map(len, known)), 0):
        sizes = [shape[axis] for shape in known if len(shape) >= -axis and shape[axis] != 1]
        certain = [size for size in sizes if type(size) is int]
        agreed = sizes[0] if sizes and all(size is sizes[0] for size in sizes) else None
        result.append(certain[0] if certain else agreed if sizes else 1)
    return tuple(result)


def axis_of(shape: Sizes, dim: Value) -> int | None:
    return dim % len(shape) if type(dim) is int and -len(shape) <= dim < len(shape) else None


def reduced(shape: Shape, arguments: Arguments) -> Shape:
    dim = arguments.get("dim", arguments.get("axis"))
    keeps = arguments.get("keepdim", arguments.get("keepdims", False))
    if dim is None and keeps is False:
        return ()
    dims = dim.items if isinstance(dim, List) else dim if isinstance(dim, tuple) else [dim]
    if shape is None or not isinstance(keeps, bool):
        return None
    axes = [axis_of(shape, one) for one in dims]
    if None in axes or not axes:
        return None
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keeps or i not in axes)


def with_size(shape: Shape, dim: Value, size: Value) -> Shape:
    if shape is None or (axis := axis_of(shape, dim)) is None:
        return None
    return (*shape[:axis], size, *shape[axis + 1 :])


def _reshaped(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    wanted = sizes_from(rest)
    if wanted is None or -1 not in wanted:
        return wanted
    total, others = element_count(shape), element_count(tuple(n for n in wanted if n != -1))
    return tuple((total // others if total and others else None) if n == -1 else n for n in wanted)


def _flattened(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    if not shape:
        return None
    start = axis_of(shape, arguments.get("start_dim", 0))
    end = axis_of(shape, arguments.get("end_dim", -1))
    if start is None or end is None:
        return None
    return (*shape[:start], element_count(shape[start : end + 1]), *shape[end + 1 :])


def _unsqueezed(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    if shape is None or (axis := axis_of((*shape, 1), arguments.get("dim"))) is None:
        return None
    return (*shape[:axis], 1, *shape[axis:])


def _squeezed(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    if shape is None:
        return None
    axes = [axis_of(shape, arguments["dim"])] if "dim" in arguments else list(range(len(shape)))
    if any(axis is None or type(shape[axis]) is not int for axis in axes):
        return None
    return tuple(size for axis, size in enumerate(shape) if axis not in axes or size != 1)


def _transposed(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    if shape is None or len(rest) != 2 or (first := axis_of(shape, rest[0])) is None:
        return None
    second = axis_of(shape, rest[1])
    if second is None:
        return None
    return with_size(with_size(shape, first, shape[second]), second, shape[first])


def _permuted(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    if shape is None or (order := sizes_from(rest)) is None:
        return None
    return tuple(None if (axis := axis_of(shape, dim)) is None else shape[axis] for dim in order)


def _multiplied(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    other = rest[0].shape if rest and isinstance(rest[0], Tensor) else None
    if not shape or not other:
        return None
    if len(other) == 1:
        return shape[:-1]
    batch = broadcast([shape[:-2], other[:-2]]) or ()
    return (*batch, *shape[-2:-1], other[-1])


def _outer(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    other = rest[0].shape if rest and isinstance(rest[0], Tensor) else None
    return shape[0] if shape else None, other[0] if other else None


def _unbound(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    return reduced(shape, {"dim": arguments.get("dim", 0)})


def _resized_along_dim(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    return with_size(shape, arguments.get("dim", 0), None)


def _reversed(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    return None if shape is None else shape[::-1]


def _narrowed(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    length = arguments.get("length")
    return with_size(shape, arguments.get("dim"), length if type(length) is int else None)


def _unflattened(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    sizes = arguments.get("sizes", arguments.get("unflattened_size"))
    if shape is None or (axis := axis_of(shape, arguments.get("dim"))) is None:
        return None
    middle = _reshaped(shape[axis : axis + 1], [sizes], {})
    return None if middle is None else (*shape[:axis], *middle, *shape[axis + 1 :])


def _like(position: str) -> Rule:
    def rule(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
        return other.shape if isinstance(other := arguments.get(position), Tensor) else None

    return rule


def _linear(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    size, weight = arguments.get("out_features"), arguments.get("weight")
    if size is None and isinstance(weight, Tensor) and weight.shape:
        if len(weight.shape) != 2:
            return None
        size = weight.shape[0]
    return with_size(shape, -1, size if type(size) is int else None)


def _embedded(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    size = arguments.get("embedding_dim")
    return None if shape is None else (*shape, size if type(size) is int else None)


def _spatial(dimensions: int) -> Rule:
    def rule(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
        if shape is None or len(shape) <= dimensions:
            return None
        channels = arguments.get("out_channels")
        kept = shape[: -dimensions - 1]
        return (*kept, channels if type(channels) is int else None, *[None] * dimensions)

    return rule


def _per_sample(shape: Shape, rest: list[Value], arguments: Arguments) -> Shape:
    return (shape[0], *shape[2:]) if shape and len(shape) > 1 else None


def joined(operation: str, items: Sequence[Tensor], exact: bool, arguments: Arguments) -> Shape:
    shape, dim = items[0].shape if items else None, arguments.get("dim", arguments.get("axis", 0))
    if operation == "stack":
        return with_size(_unsqueezed(shape, [], {"dim": dim}), dim, len(items) if exact else None)
    if shape is None or (axis := axis_of(shape, dim)) is None or shape == (0,):
        return None
    sizes = [t.shape[axis] if t.shape and len(t.shape) == len(shape) else None for t in items]
    total = sum(n or 0 for n in sizes) if exact and all(type(n) is int for n in sizes) else None
    return with_size(shape, axis, total)


def contracted(equation: Value, operands: Sequence[Tensor]) -> Shape:
    """The shape of an `einsum`."""
    if not isinstance(equation, str) or "->" not in equation or "." in equation:
        return None
    inputs, _, output = equation.replace(" ", "").partition("->")
    sizes = {
        axis: size
        for term, operand in zip(inputs.split(","), operands, strict=False)
        for axis, size in zip(term, operand.shape or (), strict=False)
        if type(size) is int and size != 1 and inputs.count(",") + 1 == len(operands)
    }
    return tuple(map(sizes.get, output))


def piece_sizes(operation: str, shape: Shape, arguments: Arguments) -> Sizes | None:
    """The size of each piece along the axis that is split; None if their number is unknown."""
    axis = axis_of(shape, arguments.get("dim", 0)) if shape else None
    size = shape[axis] if shape and axis is not None and type(shape[axis]) is int else None
    spec = next((v for name, v in list(arguments.items())[1:] if name != "dim"), None)
    if operation == "split" and isinstance(spec, (tuple, List)):
        return sizes_from([spec]) or None
    if operation == "unbind":
        operation, spec = "split", 1
    if type(spec) is not int or spec <= 0:
        return None
    if operation in ("chunk", "tensor_split") and not size:
        return (None,) * spec if spec <= MOST_PIECES else None
    if not size or size <= 0:
        return None
    if operation == "tensor_split" and spec <= MOST_PIECES:
        return tuple(size // spec + (index < size % spec) for index in range(spec))
    step = {"chunk": -(-size // spec), "split": spec}.get(operation)
    if step is None or size > step * MOST_PIECES:
        return None
    return tuple(min(step, size - start) for start in range(0, size, step))


RULES: dict[str, Rule] = {
    "view": _reshaped,
    "reshape": _reshaped,
    "flatten": _flattened,
    "Flatten": lambda shape, rest, named: _flattened(shape, rest, {"start_dim": 1, **named}),
    "unflatten": _unflattened,
    "Unflatten": _unflattened,
    "narrow": _narrowed,
    "gather": _like("index"),
    **dict.fromkeys(("view_as", "reshape_as", "expand_as"), _like("other")),
    "unsqueeze": _unsqueezed,
    "squeeze": _squeezed,
    "transpose": _transposed,
    "permute": _permuted,
    "t": _reversed,
    "T": _reversed,
    "matmul": _multiplied,
    "mm": _multiplied,
    "bmm": _multiplied,
    "outer": _outer,
    "unbind": _unbound,
    "chunk": _resized_along_dim,
    "split": _resized_along_dim,
    "tensor_split": _resized_along_dim,
    "Linear": _linear,
    "linear": _linear,
    "Embedding": _embedded,
    **dict.fromkeys(("cross_entropy", "nll_loss", "CrossEntropyLoss", "NLLLoss"), _per_sample),
    **{
        f"{layer}{dimensions}d": _spatial(dimensions)
        for layer in ("Conv", "ConvTranspose", "MaxPool", "AvgPool", "AdaptiveAvgPool")
        for dimensions in (1, 2, 3)
    },
}
