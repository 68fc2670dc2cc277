"""Training that goes on in the mode that validation has left."""

from __future__ import annotations

from dataclasses import dataclass

from tapecheck.autograd.facts import Fact
from tapecheck.autograd.graph import Moment, Pass


@dataclass(eq=False, repr=False)
class TrainsInEvalMode(Fact):
    """At a backward. Whether a step applies it shows only later."""

    during: Pass
    earlier: Pass | None  # of the same weights, in train mode; None if that was only asked for
    leaves: int  # of the module that was switched
    switched_at: Moment
    validated_at: Moment
    used_at: Moment  # where the mode changes what is computed
    layer: str  # the class that is called there; empty for code that reads `training`
    had_parts_in_eval_mode: bool  # which `train()` would switch as well

    def _others(self) -> tuple[Moment, ...]:
        return self.switched_at, self.validated_at, self.used_at
