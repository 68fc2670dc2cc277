"""What a custom `Function`'s backward gives back, beside what its forward was given."""

from __future__ import annotations

from dataclasses import dataclass

from tapecheck.autograd.facts import Failure
from tapecheck.autograd.graph import Moment, Node


@dataclass(eq=False, repr=False)
class WrongGradients(Failure):
    node: Node  # of the `apply`
    returned_at: Moment
    are_tensors: tuple[bool | None, ...]  # of the inputs; None if we cannot tell
    need_gradients: tuple[bool, ...]
    count: int  # of the gradients
    misplaced: int | None = None  # the count is right, but this input is no tensor and gets one

    def _others(self) -> tuple[Moment, ...]:
        return self.node.moment, self.returned_at

    @property
    def nodes(self) -> list[Node]:
        return [self.node]
