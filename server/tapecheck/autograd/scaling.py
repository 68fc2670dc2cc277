"""A `GradScaler`'s protocol: scale, backward, unscale, step, update."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from tapecheck.autograd.facts import Fact, Failure
from tapecheck.autograd.graph import Cut, Gradient, Moment, Node, Pass, Tensor


class Breach(Enum):
    LOSS_NOT_SCALED = auto()
    CLIPPED_WHILE_SCALED = auto()
    STEPPED_WHILE_SCALED = auto()  # by the optimizer's own `step`
    NOTHING_SCALED_YET = auto()
    UNSCALED_TWICE = auto()
    UNSCALED_AFTER_STEP = auto()
    STEPPED_TWICE = auto()
    NO_GRADIENTS = auto()
    NOTHING_TO_UPDATE = auto()


@dataclass
class Progress:
    """Of one optimizer, since the scaler's last `update`."""

    unscaled_at: Moment = None
    stepped_at: Moment = None
    found_gradients: bool | None = None  # when it was unscaled; None if we cannot tell


class ScalerCall(NamedTuple):
    method: str
    optimizer: object
    moment: Moment


@dataclass(eq=False)
class Scaler:
    created: Moment
    needs_a_gpu: bool
    switch: object  # what `enabled` was given, unless that is plainly true
    starts_at_one: bool
    has_scaled: bool = False
    has_told_its_scale: bool = False  # so the program may scale and unscale by itself
    is_lost: bool = False  # unseen code has had it
    progress: dict[object, Progress] = field(default_factory=dict)
    calls: list[ScalerCall] = field(default_factory=list)


class Misuse(NamedTuple):
    breach: Breach
    scaler: Scaler
    culprit: Moment
    earlier: Moment = None  # the call that it conflicts with
    parameters: int = 0  # the leaves that it concerns
    cut: Cut | None = None  # that keeps the loss from them
    cause: Fact | None = None  # a mistake that would be silent without the scaler


@dataclass(eq=False, repr=False)
class ScalerRefusal(Failure):
    misuse: Misuse

    def _others(self) -> tuple[Moment, ...]:
        misuse = self.misuse
        story = misuse.cause.moments if misuse.cause else ()
        return misuse.culprit, misuse.earlier, misuse.cut and misuse.cut.moment, *story


@dataclass(eq=False, repr=False)
class WrongScale(Fact):
    misuse: Misuse

    def _others(self) -> tuple[Moment, ...]:
        return self.misuse.culprit, self.misuse.earlier


@dataclass
class Contents:
    """The latest backward of each kind that has added to a gradient since it was unscaled."""

    scaled: tuple[Scaler, Pass] | None = None
    plain: Pass | None = None


class ScaledGradients:
    def __init__(self) -> None:
        self.scaled_losses: dict[Node, Scaler] = {}
        self._contents: dict[Gradient, Contents] = {}

    def forget_zeroed(self) -> None:
        self._contents = {g: held for g, held in self._contents.items() if not g.is_zero}

    def note_pass(self, current: Pass) -> None:
        scalers, is_partly_plain = self._scalers_behind(current.roots)
        is_clear = not current.is_weighted and len(scalers) + is_partly_plain == 1
        for gradient in filter(None, (leaf.gradient for leaf in current.reached)):
            if not is_clear:
                self._contents.pop(gradient, None)
            elif is_partly_plain:
                self._contents.setdefault(gradient, Contents()).plain = current
            else:
                self._contents.setdefault(gradient, Contents()).scaled = scalers[0], current

    def _scalers_behind(self, roots: list[Node]) -> tuple[list[Scaler], bool]:
        """Also whether some way to a leaf passes none of them."""
        scalers: dict[Scaler, None] = {}
        pending, seen, is_partly_plain = list(roots), set(roots), False
        while pending:
            if (scaler := self.scaled_losses.get(node := pending.pop())) is not None:
                scalers[scaler] = None
                continue
            is_partly_plain |= node.leaf is not None
            pending += (parents := [parent for parent in node.parents if parent not in seen])
            seen.update(parents)
        return list(scalers), is_partly_plain

    def contents_of(self, leaf: Tensor) -> Contents | None:
        """None if the program, or code that we cannot see, may have changed the gradient."""
        gradient = leaf.gradient
        if gradient is None or gradient.is_zero or gradient.gap is not None:
            return None
        if (tensor := gradient.tensor) is not None:
            writes = {write.operation for write in tensor.counter.writes}
            if tensor.gap or tensor.counter.untracked_writes or writes - OF_TORCH_ITSELF:
                return None
        return self._contents.get(gradient)

    def forget(self, leaves: Sequence[Tensor] | None) -> None:
        """Those of all leaves, if None."""
        if leaves is None:
            self._contents.clear()
        for gradient in filter(None, (leaf.gradient for leaf in leaves or ())):
            self._contents.pop(gradient, None)


OF_TORCH_ITSELF = frozenset({"backward", "clip", "zero_grad"})
