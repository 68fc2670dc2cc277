"""What a run shows of each weight: who holds it, what reaches it, and how it started."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache

from tapecheck.autograd.graph import Pass, Tensor, Write
from tapecheck.checks.learning.construction import is_a_copy
from tapecheck.checks.learning.sight import is_in_the_same_training
from tapecheck.interpreter.values.origins import INSTALLED
from tapecheck.libraries.torch.listings import Group, Listings
from tapecheck.libraries.torch.tensor.value import value_of
from tapecheck.runs.running import Run
from tapecheck.source.module import has_position

COPYING = frozenset({"load_state_dict", "copy_"})
Identity = int  # of a weight, by the code that made it: the same in another run


def bit_of(leaf: Tensor) -> int:
    return 0 if leaf.accumulator is None else leaf.accumulator.leaves


def bits_of(leaves: Iterable[Tensor]) -> int:
    return sum({bit_of(leaf) for leaf in leaves})


def identities(weights: Collection[Tensor], run: Run) -> frozenset[Identity]:
    text = cache(lambda site: site.statement.text if has_position(site.node) else "")
    found, made = set(), Counter[int]()
    for leaf in run.state.tape.leaves if weights else ():
        made[maker := hash(tuple(map(text, leaf.created.sites)))] += 1
        if leaf in weights:
            found.add(hash((maker, made[maker])))
    return frozenset(found)


def trained_in(run: Run) -> frozenset[Identity]:
    owned = run.state.training.owned
    reached = {leaf for backward in run.state.tape.passes for leaf in backward.reached}
    return identities({leaf for leaf in reached if bit_of(leaf) & owned}, run)


class Weights:
    def __init__(self, run: Run, applied: list[Pass]) -> None:
        """`applied` are the backward calls to speak of."""
        self.tape = tape = run.state.tape
        self.applied = applied
        self.listings = run.state.part(Listings)
        self.owned = run.state.training.owned
        self.reached = bits_of({leaf for backward in tape.passes for leaf in backward.reached})
        self._began = applied[0].moment.time

    def among(self, bits: int) -> list[Tensor]:
        return [leaf for leaf in self.tape.leaves if bit_of(leaf) & bits] if bits else []

    def group_of(self, weight: Tensor) -> Group | None:
        return next((group for group in self.listings.groups if weight in group.weights), None)

    def is_left_alone(self, weight: Tensor) -> bool:
        """It needs gradients to the end, and neither the program nor unseen code updates it."""
        writes = (*weight.counter.writes, *weight.counter.untracked_writes)
        later = (write for write in writes if write.moment.time > self._began)
        return weight.requires_grad and not (
            weight.gap is not None
            or bit_of(weight) & self.tape.exposed_leaves
            or value_of(weight).has_other_data
            or not all(map(self._loads_after_training, later))
        )

    def _loads_after_training(self, write: Write) -> bool:
        is_after = not any(is_in_the_same_training(write.moment, each) for each in self.applied)
        return is_after and write.operation == "load_state_dict"

    def is_fresh(self, weight: Tensor) -> bool:
        """Its numbers are those of a random start. One that is meant to stay has learnt ones."""
        writes = (*weight.counter.writes, *weight.counter.untracked_writes)
        return not (
            weight in self.listings.stand_ins
            or weight in self.listings.evaluating
            or weight.created.origin is INSTALLED
            or is_a_copy(weight)
            or (weight.cut is not None and weight.cut.severed)
            or any(w.operation in COPYING and w.moment.time < self._began for w in writes)
        )
