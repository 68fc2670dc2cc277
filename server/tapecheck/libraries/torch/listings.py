"""Which modules the program asked for their parameters, and what optimizers were given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tapecheck.autograd.graph import Tensor
from tapecheck.interpreter.machine import Machine, Moment, Scope
from tapecheck.interpreter.values.objects import Value


class Listing(NamedTuple):
    module: Value
    weights: frozenset[Tensor]
    moment: Moment
    scope: Scope  # of the code that asked


class Group(NamedTuple):
    """Parameters that an optimizer was given together."""

    weights: list[Tensor]
    moment: Moment
    sources: list[Listing]  # the latest that held them


class Listings:
    def __init__(self) -> None:
        self.latest: dict[Value, Listing] = {}  # for each module, the oldest first
        self.groups: list[Group] = []
        self.stand_ins: set[Tensor] = set()  # leaves for all the weights of an unseen module
        self.evaluating: set[Tensor] = set()  # their modules were in eval mode at a first step
        self.stepping: set[Value] = set()  # the optimizers that have made one
        self.are_complete = True  # each of those held only what we saw

    def note(self, vm: Machine, module: Value, weights: frozenset[Tensor]) -> None:
        self.latest.pop(module, None)
        self.latest[module] = Listing(module, weights, vm.now(), vm.frame.scope)

    def note_group(self, weights: Sequence[Tensor], moment: Moment) -> None:
        left, sources = set(weights), []
        for listing in reversed(self.latest.values()):
            if left and not left.isdisjoint(listing.weights):
                left -= listing.weights
                sources.append(listing)
        self.groups.append(Group(list(weights), moment, sources))
