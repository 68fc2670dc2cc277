"""Gradients between `backward` and `step`: who clears them, who applies them, and what learns."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tapecheck.autograd.assumptions import Assumption, Gap, unchanged_at
from tapecheck.autograd.facts import StaleGradients, StepWithoutGradients
from tapecheck.autograd.graph import Moment, Node, Pass, Step, Tensor, Write, ancestry
from tapecheck.autograd.tape import Tape

# A loss is taken apart into terms along these, and along whatever has a single parent.
ADDITIVE = frozenset({"add", "sub", "stack", "cat", "concat"})
SCALING = frozenset({"mul", "div", "truediv", "neg", "sum", "mean", "to", "view"})
MOST_TERMS = 256

Term = tuple[int, int]  # which backward call of the program, and which of its loss terms


@dataclass
class Learning:
    """What each loss term achieves in a run. Terms are numbered so that edits leave them alone."""

    # For each term and optimizer, the positions of the parameters that it trains.
    trained: dict[tuple[Term, int], set[int]] = field(default_factory=dict)
    # For each term, how many places in the code made the leaves that it reaches.
    reached: dict[Term, int] = field(default_factory=dict)
    steps: int = 0


class StepCall(NamedTuple):
    optimizer: object
    moment: Moment
    updated: list[Tensor]  # those of its parameters that had a gradient
    held: Sequence[Tensor]


class Training:
    def __init__(self, tape: Tape[Tensor], place_of: Callable[[Moment], Hashable]) -> None:
        self.tape = tape
        self.learning = Learning()
        self.step_calls: list[StepCall] = []
        self.cleared_at: dict[Pass, Moment] = {}  # the first time that any of its gradients were
        # The leaves whose gradients the program, or unseen code, has had in its hands.
        self.handled: dict[Pass, int] = {}
        self.owned = 0  # the leaves that an optimizer holds
        self._place_of = place_of
        self._calls: dict[Hashable, tuple[int, dict[Hashable, int]]] = {}  # numbered, as terms are
        self._optimizers: dict[object, int] = {}
        self._held: dict[object, int] = {}  # the leaves of each optimizer that has stepped
        self._pending: dict[Term, int] = {}  # the leaves whose `.grad` holds a share of each term
        self._uncleared: dict[Pass, int] = {}  # likewise, of each backward
        self._cleared: tuple[Moment, int] | None = None
        self._recent: list[Pass] = []  # the passes that the next steps will serve
        self._unapplied: Pass | None = None  # the latest backward since the latest step

    def mask(self, leaves: Sequence[Tensor]) -> int:
        bits = 0
        for leaf in leaves:
            bits |= self.tape.accumulator(leaf).leaves
        return bits

    def adopt(self, parameters: Sequence[Tensor]) -> None:
        self.owned |= self.mask(parameters)

    def mixes_optimizers(self, first: Pass, second: Pass) -> bool:
        """Whether both losses feed the steps of several optimizers, as they should not in a GAN."""
        shared = (
            self.mask(first.reached) & self.mask(second.reached) & first.stepped & second.stepped
        )
        return len({held for held in self._held.values() if held & shared}) > 1

    def note_pass(self, current: Pass) -> None:
        if self._recent and self._recent[0].stepped:
            self._recent = []
        self._recent.append(current)
        call, numbers = self._calls.setdefault(
            self._place_of(current.moment), (len(self._calls), {})
        )
        makers = {
            leaf.accumulator.leaves: self._place_of(leaf.created)
            for leaf in current.reached
            if leaf.accumulator is not None and leaf.created is not None
        }
        for node in terms_of(current.roots):
            key = self._place_of(node.moment) if node.moment else None
            term = call, numbers.setdefault(key, len(numbers))
            count = len({maker for bit, maker in makers.items() if bit & node.leaves})
            self.learning.reached[term] = max(self.learning.reached.get(term, 0), count)
            if current.accumulates:
                self._pending[term] = self._pending.get(term, 0) | (node.leaves & sum(makers))
        if current.accumulates:
            self._unapplied, self._cleared = current, None
            self._note_handling(current.reached)
            self._uncleared[current] = sum(makers)

    def _note_handling(self, leaves: Sequence[Tensor]) -> None:
        if self._uncleared and self.tape.inspected:
            self._hand_out([each for each in leaves if each.gradient and each.gradient.tensor])

    def _hand_out(self, leaves: Sequence[Tensor]) -> None:
        if self._uncleared and leaves:
            bits = self.mask(leaves)
            for backward, held in self._uncleared.items():
                if held & bits:
                    self.handled[backward] = self.handled.get(backward, 0) | held & bits

    def clear(self, leaves: Sequence[Tensor], to_none: bool = True) -> None:
        had = [leaf for leaf in leaves if leaf.gradient is not None]
        if not had:
            return
        bits, write = self.mask(had), Write("zero_grad", self.tape.now())
        self._pending = {term: mask & ~bits for term, mask in self._pending.items()}
        self._note_handling(had)
        for backward, held in self._uncleared.items():
            if held & bits:
                self.cleared_at.setdefault(backward, write.moment)
        self._uncleared = {p: rest for p, held in self._uncleared.items() if (rest := held & ~bits)}
        self._cleared = write.moment, bits
        for leaf in had:
            if to_none:
                leaf.gradient = None
            elif (gradient := leaf.gradient) is not None:
                gradient.is_zero, gradient.applied_at, gradient.node = True, None, None
                if gradient.tensor is not None:
                    self.tape.bump(gradient.tensor, write)

    def lose_track(self, leaves: Sequence[Tensor], gap: Gap = None) -> None:
        """Unseen code may have cleared or used these gradients."""
        self._unapplied = None
        self._hand_out([leaf for leaf in leaves if leaf.gradient is not None])
        for leaf in leaves:
            if leaf.gradient is not None:
                leaf.gradient.applied_at, leaf.gradient.gap = None, gap

    def step(
        self,
        optimizer: object,
        parameters: Sequence[Tensor],
        is_untracked: bool,
        assumption: Assumption | None,
    ) -> None:
        tape = self.tape
        write = Write("step", tape.now(), assumption)
        ready = [(p, p.gradient) for p in parameters if p.gradient is not None]
        self.step_calls.append(StepCall(optimizer, write.moment, [p for p, _ in ready], parameters))
        self._note_handling(parameters)
        if assumption is None:
            self._check(optimizer, parameters, write.moment)
        for parameter, gradient in ready:
            if is_untracked:
                parameter.counter.untracked_writes.append(write)
            elif gradient.gap is not None and assumption is None:
                tape.bump(parameter, write._replace(assumption=unchanged_at(gradient.gap)))
            else:
                tape.bump(
                    parameter, write._replace(is_of_zeros=True) if gradient.is_zero else write
                )
            gradient.added_to_since = None
            if not gradient.is_zero:
                gradient.applied_at, gradient.applied_by = write.moment, optimizer
        number = self._optimizers.setdefault(optimizer, len(self._optimizers))
        bits = [tape.accumulator(parameter).leaves for parameter in parameters]
        zeroed = self.mask([parameter for parameter, gradient in ready if gradient.is_zero])
        for term, mask in self._pending.items():
            if positions := {place for place, bit in enumerate(bits) if bit & mask & ~zeroed}:
                self.learning.trained.setdefault((term, number), set()).update(positions)
        self._held[optimizer] = sum(set(bits))
        for backward, held in self._uncleared.items():
            earlier = sum(step.leaves for step in backward.steps if step.optimizer is optimizer)
            if applied := held & self._held[optimizer] & ~earlier:
                backward.steps.append(Step(optimizer, write.moment, applied, assumption))
        for served in self._recent:
            served.stepped |= self._held[optimizer]
        self.learning.steps += 1
        self._unapplied = None

    def _check(self, optimizer: object, parameters: Sequence[Tensor], now: Moment) -> None:
        gradients = [p.gradient for p in parameters if p.gradient and not p.gradient.is_zero]
        for gradient in gradients:
            if gradient.applied_at and gradient.applied_by is optimizer and gradient.added_to_since:
                self.tape.report(StaleGradients(now, gradient.applied_at, gradient.added_to_since))
                return
        if gradients or (latest := self._unapplied) is None or not parameters:
            return
        if self._cleared is not None and self._cleared[1] & self.mask(parameters):
            self.tape.report(StepWithoutGradients(now, latest.moment, self._cleared[0], None))
        elif latest.reached and not latest.guesses:
            # The loss was cut off, and then made to look differentiable.
            cuts = [leaf.cut for leaf in latest.reached if leaf.cut and not leaf.is_parameter]
            if len(cuts) == len(latest.reached) and not self.mask(latest.reached) & self.owned:
                fact = StepWithoutGradients(now, latest.moment, None, cuts[0])
                fact.revived_at = latest.reached[0].created
                self.tape.report(fact)


def is_part_of_loss(part: Pass, whole: Pass) -> bool:
    """Whether one backward computes all the gradients that the other does."""
    if not (part.accumulates and whole.accumulates) or part.is_weighted or whole.is_weighted:
        return False
    is_within = set(ancestry(whole.roots)).issuperset(part.roots)
    return set(terms_of(part.roots)) <= set(terms_of(whole.roots)) and (
        is_within or all(map(_is_same_step, part.roots, whole.roots))
    )


def _is_same_step(one: Node, other: Node) -> bool:
    """As in `loss.mean().backward()`, written twice."""
    return one.operation == other.operation in ("sum", "mean") and one.parents == other.parents


def terms_of(roots: list[Node]) -> list[Node]:
    terms, pending, seen = [], roots[::-1], set(roots)
    while pending and len(seen) < MOST_TERMS:
        node = pending.pop()
        operation = node.operation.strip("_").removeprefix("i").removeprefix("r")
        parents = [parent for parent in node.parents if parent.real]
        if parents and (operation in ADDITIVE or (operation in SCALING and len(parents) == 1)):
            pending += [parent for parent in reversed(parents) if parent not in seen]
            seen.update(parents)
        else:
            terms.append(node)
    return terms
