"""What must be true of code that we cannot see, for a fact to hold."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any, NamedTuple

Gap = Any  # like a moment, it is stored and never looked inside


class Claim(Enum):
    PASSES_GRADIENTS = auto()  # an unseen call hands its arguments' graphs on
    IS_TRAINABLE = auto()  # likewise, and it has weights, which it saves
    SAVES_TENSORS = auto()  # a graph that we cannot see into serves only one backward
    OWNS_THE_WEIGHTS = auto()  # an unseen optimizer
    CHANGES_NOTHING = auto()  # of what it was given
    KEEPS_RECORDING = auto()  # an unseen context or decorator
    SEVERAL_SAMPLES = auto()  # in a batch


class Assumption(NamedTuple):
    claim: Claim
    gap: Gap = None


def unchanged_at(gap: Gap) -> Assumption | None:
    return None if gap is None else Assumption(Claim.CHANGES_NOTHING, gap)
