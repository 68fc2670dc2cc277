"""Weights that a loss reaches and no optimizer holds, where the program shows that one should."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.learning_facts import UnheldWeights, UnregisteredWeights
from tapecheck.checks.learning import late_weights, omitted_weights
from tapecheck.checks.learning.construction import builder_of
from tapecheck.checks.learning.suspects import Suspect, Unheld
from tapecheck.checks.learning.unregistered_weights import unregistered
from tapecheck.checks.learning.weight_names import names_of
from tapecheck.checks.learning.weights import Weights
from tapecheck.runs.running import Run


def unheld_weights(weights: Weights, run: Run, saw_all: bool) -> Iterator[UnheldWeights]:
    """Unless the run `saw_all` of the training, only those that no `parameters()` could list."""
    if not weights.reached & ~weights.owned or not weights.listings.groups:
        return
    if run.state.unplaced_optimizers or not weights.listings.are_complete:
        return
    if not (unheld := Unheld(weights, run)).reached_by:
        return
    steps = run.vm.steps  # a replay must keep the times of its run
    suspects: list[tuple[type[UnheldWeights], Suspect]]
    suspects = [(UnregisteredWeights, each) for each in unregistered(unheld)]
    suspects += ((UnheldWeights, each) for each in (_others(unheld) if saw_all else ()))
    run.vm.steps = steps
    unexplained = dict(unheld.reached_by)
    for kind, (omission, found, place, group, holder, name) in suspects:
        if own := [weight for weight in dict.fromkeys(found) if weight in unexplained]:
            [backward, *_] = map(unexplained.pop, own)
            names = [name] if name else names_of(own, weights.listings, run)
            yield kind(backward.moment, own, names, group.moment, omission, place, holder)


def _others(unheld: Unheld) -> Iterator[Suspect]:
    """The surest explanation first."""
    yield from late_weights.added_later(unheld)
    if unheld.run.entry.name and any(builder_of(g.moment) is None for g in unheld.groups):
        return  # its caller may build further optimizers
    yield from omitted_weights.dropped_groups(unheld)
    yield from late_weights.built_in_forward(unheld)
    yield from late_weights.of_another_model(unheld)
    yield from omitted_weights.left_out(unheld)
