"""What PyTorch refuses inside `torch.func`'s transforms. Each kind goes by the nearest rule."""

from __future__ import annotations

from dataclasses import dataclass

from tapecheck.autograd.facts import Failure
from tapecheck.autograd.graph import Moment


@dataclass(eq=False, repr=False)
class TransformRefusal(Failure):
    transform: str
    entered_at: Moment

    def _others(self) -> tuple[Moment, ...]:
        return (self.entered_at,)


@dataclass(eq=False, repr=False)
class CapturedWrite(TransformRefusal):
    is_of_statistics: bool = False  # a batch norm's, which is then the moment's actor


class NumbersInTransform(TransformRefusal): ...


class BackwardInTransform(TransformRefusal): ...


class LeafInTransform(TransformRefusal): ...


class NonScalarInTransform(TransformRefusal): ...
