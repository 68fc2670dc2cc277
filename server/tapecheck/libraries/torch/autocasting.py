"""The state of autocast, and what it does to the operands and the result of an operation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tapecheck.autograd.graph import INTEGRAL, Tensor
from tapecheck.libraries.torch.operators.table_facts import Behaviour, Casting
from tapecheck.libraries.torch.tensor import dtypes

NEVER_CAST = INTEGRAL | {"float64"}


class Autocast(NamedTuple):
    """An autocast that may be on. It is surely on only for tensors that are known to be on its
    kind of device."""

    kind: str | None
    dtype: str | None  # its low precision
    lowered: str  # the vague dtype of what it may or may not have lowered
    is_enabled: bool = False  # surely
    caches_weights: bool = False  # surely

    def castings(self, behaviour: Behaviour) -> Sequence[Casting]:
        on_cpu, on_cuda = behaviour.castings
        return {"cpu": [on_cpu], "cuda": [on_cuda]}.get(self.kind or "", behaviour.castings)

    def surely_covers(self, tensor: Tensor) -> bool:
        place = tensor.device
        return self.is_enabled and isinstance(place, str) and place.partition(":")[0] == self.kind

    def may_copy(self, behaviour: Behaviour, tensor: Tensor, operands: Sequence[Tensor]) -> bool:
        """Whether the operation may be handed a converted copy of this operand."""
        if behaviour.writes or tensor.dtype in NEVER_CAST:
            return False
        return not all(self._keeps(each, tensor, operands) for each in self.castings(behaviour))

    def _keeps(self, casting: Casting, tensor: Tensor, operands: Sequence[Tensor]) -> bool:
        if casting is Casting.NONE or casting is Casting.OTHER:
            return casting is Casting.NONE
        if casting is Casting.LOWER:
            return self._is_low(tensor.dtype)
        if casting is Casting.WIDEST and all(self._is_low(each.dtype) for each in operands):
            return True
        return tensor.dtype == "float32"

    def _is_low(self, dtype: str | None) -> bool:
        return dtype is not None and dtype in (self.dtype, self.lowered)

    def result_dtype(
        self, behaviour: Behaviour, operands: Sequence[Tensor], usual: str | None
    ) -> str | None:
        """`usual` is what it would be without autocast."""
        found = {self._result_dtype(each, operands, usual) for each in self.castings(behaviour)}
        return found.pop() if len(found) == 1 else None

    def _result_dtype(
        self, casting: Casting, operands: Sequence[Tensor], usual: str | None
    ) -> str | None:
        if casting is Casting.NONE or casting is Casting.WIDEST:
            return usual
        given = {operand.dtype for operand in operands}
        is_on = any(map(self.surely_covers, operands))
        # Were autocast off, these would all be in float32.
        in_full = {"float32", self.lowered}
        if casting is Casting.LOWER and not given.isdisjoint(in_full):
            return self.dtype if is_on and self.dtype else self.lowered
        if casting is Casting.LOWER and self.dtype in given:
            return self.dtype
        if casting is Casting.FLOAT32 and given <= (in_full | dtypes.HALVES if is_on else in_full):
            return "float32"
        return None
