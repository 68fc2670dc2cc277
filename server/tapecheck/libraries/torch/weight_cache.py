"""Autocast keeps the copy that it makes of a weight until its outermost block ends.

Some releases keep one that was made without a graph too, and so cut that weight off for the rest
of the block.
"""

from __future__ import annotations

from tapecheck.autograd.graph import Cut, Tensor
from tapecheck.autograd.tape import Tape
from tapecheck.libraries.torch.autocasting import Autocast

REUSED_CAST = "autocast"  # the reason of such a cut


class WeightCache:
    def __init__(self) -> None:
        self.depth = 0  # of autocast's blocks, disabled ones included
        self.cuts_on_a_gpu: list[Cut] = []
        self._copies: dict[Tensor, Cut | None] = {}

    def clear(self) -> None:
        self._copies.clear()

    def leave_block(self) -> None:
        self.depth -= 1
        if not self.depth:
            self.clear()

    def cut_of(self, tape: Tape[Tensor], autocast: Autocast, weight: Tensor) -> Cut | None:
        """An operation lowers this tensor. Gives what keeps its copy from having a graph."""
        if not (weight.requires_grad and weight.is_leaf and weight.base is None):
            return None
        is_certain = autocast.caches_weights and autocast.surely_covers(weight)
        is_certain = is_certain and weight.dtype == "float32" and weight.gap is None
        if weight not in self._copies:
            cut = None
            if is_certain and not tape.grad_enabled and tape.inference_at is None:
                cut = Cut(REUSED_CAST, tape.now())
                self.cuts_on_a_gpu += [cut] * (autocast.kind != "cpu")
            self._copies[weight] = cut
        return self._copies[weight] if is_certain else None
