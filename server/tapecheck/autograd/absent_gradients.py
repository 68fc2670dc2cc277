"""Why a gradient is `None`."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from tapecheck.autograd.facts import Failure
from tapecheck.autograd.graph import Cut, Moment, Node, Tensor
from tapecheck.autograd.severances import severances_behind
from tapecheck.autograd.training import Training


class Lack(Enum):
    NOT_A_LEAF = auto()
    NEEDS_NONE = auto()
    FROZEN = auto()
    ASKED_TOO_LATE = auto()  # `requires_grad` was set after the forward
    NO_BACKWARD_YET = auto()
    CLEARED = auto()
    UNREACHED = auto()
    UNUSED_INPUT = auto()  # of `grad`, which was allowed to give `None`


class Absence(NamedTuple):
    lack: Lack
    tensor: Tensor
    read_at: Moment
    because: Moment = None  # what made it, froze it or cleared it, or the backward that missed it
    cut: Cut | None = None
    asked_at: Moment = None  # where a tensor that is no leaf was asked to need gradients


@dataclass(eq=False, repr=False)
class MissingGradient(Failure):
    absence: Absence

    def _others(self) -> tuple[Moment, ...]:
        absence = self.absence
        return (
            absence.read_at,
            absence.because,
            absence.asked_at,
            absence.cut and absence.cut.moment,
        )

    @property
    def nodes(self) -> list[Node]:
        node = self.absence.tensor.node
        return [node] if node and self.absence.lack is Lack.NOT_A_LEAF else []


@dataclass(eq=False, repr=False)
class HookWithoutGraph(Failure):
    """Or `retain_grad()`."""

    cut: Cut | None

    def _others(self) -> tuple[Moment, ...]:
        return (self.cut and self.cut.moment,)


def absence_in(leaf: Tensor, read_at: Moment, training: Training) -> Absence:
    if not leaf.requires_grad:
        if leaf.cut is not None and leaf.cut.reason == "frozen":
            return Absence(Lack.FROZEN, leaf, read_at, leaf.cut.moment)
        return Absence(Lack.NEEDS_NONE, leaf, read_at)
    passes = [each for each in training.tape.passes if each.accumulates]
    if not passes:
        return Absence(Lack.NO_BACKWARD_YET, leaf, read_at)
    latest, created = passes[-1], leaf.created
    if created is not None and created.time > latest.moment.time:
        return Absence(Lack.NO_BACKWARD_YET, leaf, read_at)
    if reaching := [each for each in passes if leaf in each.reached]:
        cleared = training.cleared_at.get(reaching[-1])
        if reaching[-1] is latest or (cleared and cleared.time > latest.moment.time):
            return Absence(Lack.CLEARED, leaf, read_at, cleared)
    made = [root.moment.time for root in latest.roots if root.leaf is None]
    if created is not None and made and max(made) < created.time:
        return Absence(Lack.ASKED_TOO_LATE, leaf, read_at, created)
    bit = training.mask([leaf])
    cuts = (each.cut for each in severances_behind(latest.roots) if each.leaves & bit)
    return Absence(Lack.UNREACHED, leaf, read_at, latest.moment, next(cuts, None))
