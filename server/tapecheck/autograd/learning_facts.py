"""Facts about what does not learn. They show only at the end of a run."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from tapecheck.autograd.facts import Fact
from tapecheck.autograd.graph import Cut, Moment, Tensor


@dataclass(eq=False, repr=False)
class NeverTrained(Fact):
    """Its moment is that of a backward. Another run that trains these weights refutes it."""

    weights: list[Tensor]
    names: list[str]  # the fewest that cover them
    optimizer_built: Moment


@dataclass(eq=False, repr=False)
class BlockedWeights(NeverTrained):
    cut: Cut

    def _others(self) -> tuple[Moment, ...]:
        return (self.cut.moment,)


@dataclass(eq=False, repr=False)
class BlockedSample(Fact):
    """Other terms reach the weights behind it, but not those that are computed from it."""

    names: list[str]
    cut: Cut

    def _others(self) -> tuple[Moment, ...]:
        return (self.cut.moment,)


class Omission(Enum):
    """Why no optimizer holds weights that were meant to learn."""

    PLAIN_CONTAINER = auto()
    DERIVED_ATTRIBUTE = auto()  # the module keeps `nn.Parameter(...).to(...)`, which is none
    PLAIN_TENSOR = auto()
    BUILT_LATER = auto()
    THAWED_LATER = auto()
    BUILT_IN_FORWARD = auto()
    DROPPED_GROUP = auto()
    OTHER_MODEL = auto()  # the optimizer holds nothing that any loss reaches
    LEFT_OUT = auto()


@dataclass(eq=False, repr=False)
class UnheldWeights(NeverTrained):
    omission: Omission
    place: Moment  # of the code to change
    holder: object = None  # the container, or the tensor, that hides them


@dataclass(eq=False, repr=False)
class UnregisteredWeights(UnheldWeights):
    """Their module keeps them where `parameters()` does not look."""


@dataclass(eq=False, repr=False)
class DeadTerm(Fact):
    cut: Cut
    added_at: Moment

    def _others(self) -> tuple[Moment, ...]:
        return self.cut.moment, self.added_at
