"""An optimizer's weights that feed its loss, with a cut on every path."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.graph import Pass, Severance, Tensor
from tapecheck.autograd.learning_facts import BlockedWeights
from tapecheck.autograd.severances import severances_behind
from tapecheck.checks.learning import cuts, sight
from tapecheck.checks.learning.loading import may_be_loaded
from tapecheck.checks.learning.weight_names import names_of
from tapecheck.checks.learning.weights import Weights, bit_of, bits_of
from tapecheck.libraries.torch.listings import Group
from tapecheck.runs.running import Run


def blocked_weights(weights: Weights, run: Run) -> Iterator[BlockedWeights]:
    idle = weights.owned & ~weights.reached & ~weights.tape.exposed_graphs
    if not idle or any(sight.may_have_lost_a_graph(each, run) for each in weights.applied):
        return
    for backward in {each.moment.sites: each for each in weights.applied}.values():
        severances = [
            severance
            for severance in severances_behind(backward.roots)
            if severance.leaves & idle & backward.stepped
            if sight.is_in_the_same_training(severance.when, backward)
        ]
        # Where several cuts hold the same weights back, the program keeps them out on purpose.
        meant = 0
        for severance in severances:
            if not _blocked_by(severance, backward, idle, weights, run):
                meant |= severance.leaves
        for severance in sorted(severances, key=lambda each: each.when.time):
            blocked = _blocked_by(severance, backward, idle & ~meant, weights, run)
            if blocked and (group := weights.group_of(blocked[0])) is not None:
                idle &= ~bits_of(blocked)
                names = names_of(blocked, weights.listings, run)
                yield BlockedWeights(backward.moment, blocked, names, group.moment, severance.cut)


def _blocked_by(
    severance: Severance, backward: Pass, idle: int, weights: Weights, run: Run
) -> list[Tensor]:
    """Those of which the program shows that it wants them to learn."""
    behind = weights.among(severance.leaves & idle & backward.stepped)
    behind = list(filter(weights.is_left_alone, behind))
    cut = severance.cut
    is_spelled_out = cuts.is_spelled_out(cut)
    if not behind or (is_spelled_out and cuts.is_a_choice(severance, backward.moment.sites)):
        return []
    if cut.moment.actor == "checkpoint":
        return behind
    chosen = {
        weight
        for group in weights.listings.groups
        for weight in _singled_out(group, idle, set(behind))
        if weight not in weights.listings.evaluating
    }
    # A backbone under `no_grad` is often in `Adam(model.parameters())`, which does no harm.
    if not cuts.is_a_mode(cut) and not may_be_loaded(names_of(behind, weights.listings, run), run):
        chosen.update(filter(weights.is_fresh, behind))
    return [weight for weight in behind if weight in chosen]


def _singled_out(group: Group, idle: int, behind: set[Tensor]) -> Iterator[Tensor]:
    """The optimizer was given these by name: a whole group of them, or a whole module's."""
    given = set(group.weights)
    for part in (given, *(given & listing.weights for listing in group.sources)):
        trainable = [weight for weight in part if weight.requires_grad]
        if not behind.isdisjoint(trainable) and all(bit_of(w) & idle for w in trainable):
            yield from trainable
