"""The dtypes of tensors, and how an operation combines them.

A dtype is a name such as "float32", or None if we cannot tell. A *vague* one stands for what an
autocast gives that may be off: float32, or its low precision. Tensors with the same vague dtype
have the same real one.
"""

from __future__ import annotations

from collections.abc import Sequence

from tapecheck.autograd.graph import INTEGRAL, Tensor

HALVES = frozenset({"float16", "bfloat16"})
FLOATING = HALVES | {"float32", "float64"}
_VAGUE = "float32 or lowered by autocast "


def vague(number: int) -> str:
    return f"{_VAGUE}{number}"


def is_vague(dtype: object) -> bool:
    return isinstance(dtype, str) and dtype.startswith(_VAGUE)


def is_floating(dtype: object) -> bool:
    """Surely so."""
    return dtype in FLOATING or is_vague(dtype)


def surely_differ(one: object, other: object) -> bool:
    if one is None or other is None or one == other:
        return False
    return not (is_vague(one) or is_vague(other)) or not INTEGRAL.isdisjoint((one, other))


def promoted(operands: Sequence[Tensor]) -> str | None:
    """The floating dtype that arithmetic on these gives, if it is certain."""
    found = operands[0].dtype
    for operand in operands:
        if operand.dtype != found:
            return _widest(operands)
    return found if is_floating(found) else None


def _widest(operands: Sequence[Tensor]) -> str | None:
    floats = [operand for operand in operands if operand.dtype not in INTEGRAL]
    given = {operand.dtype for operand in floats}
    if not all(map(is_floating, given)):
        return None
    if len(given) == 1:
        return given.pop()
    widest = "float64" if "float64" in given else "float32"
    # One without axes does not widen those that have some.
    return widest if any(each.dtype == widest and each.shape for each in floats) else None
