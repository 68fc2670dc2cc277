"""Weights that a loss reaches and no optimizer holds, and what may explain that."""

from __future__ import annotations

from typing import NamedTuple

from tapecheck.autograd.graph import Pass, Tensor
from tapecheck.autograd.learning_facts import Omission
from tapecheck.checks.learning.weights import Weights, bit_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.listings import Group
from tapecheck.runs.running import Run


class Suspect(NamedTuple):
    omission: Omission
    weights: list[Tensor]
    place: Moment
    group: Group  # of the optimizer that should hold them
    holder: Value = None
    name: str = ""


class Unheld:
    def __init__(self, weights: Weights, run: Run) -> None:
        self.weights = weights
        self.run = run
        self.groups = weights.listings.groups
        # The modules whose parameters were listed for an optimizer.
        self.sources = list({s.module: (s, g) for g in self.groups for s in g.sources}.values())
        first = {leaf: each for each in reversed(weights.applied) for leaf in each.reached}
        self.reached_by: dict[Tensor, Pass] = {
            leaf: backward
            for leaf, backward in first.items()
            if not bit_of(leaf) & weights.owned and leaf.created and weights.is_left_alone(leaf)
            if leaf not in weights.listings.stand_ins
        }
        self.fresh = dict.fromkeys(filter(weights.is_fresh, self.reached_by))

    def parameters_by_backward(self) -> dict[Pass, list[Tensor]]:
        found: dict[Pass, list[Tensor]] = {}
        for weight, backward in self.reached_by.items():
            if weight.is_parameter:
                found.setdefault(backward, []).append(weight)
        return found
