"""Weights that came to be, or to need gradients, after their optimizer was built."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.graph import Tensor
from tapecheck.autograd.learning_facts import Omission
from tapecheck.checks.evidence import quote
from tapecheck.checks.learning import construction
from tapecheck.checks.learning.suspects import Suspect, Unheld
from tapecheck.checks.learning.weights import bit_of
from tapecheck.libraries.torch.nn.module_tree import parameters_of
from tapecheck.source.module import Site


def added_later(unheld: Unheld) -> Iterator[Suspect]:
    for listing, group in unheld.sources:
        later: dict[Site, Suspect] = {}
        took_all = all(bit_of(w) & unheld.weights.owned or w.cut for w in listing.weights)
        for weight in parameters_of(unheld.run.vm, listing.module):
            if weight not in unheld.reached_by or weight.created.time < listing.moment.time:
                continue
            if weight in listing.weights and took_all:
                omission, place = Omission.THAWED_LATER, weight.created
            elif weight not in listing.weights and weight in unheld.fresh:
                omission = Omission.BUILT_LATER
                place = construction.first_assignment_apart(weight.created, listing.moment)
            else:
                continue
            later.setdefault(place.site, Suspect(omission, [], place, group)).weights.append(weight)
        yield from later.values()


def built_in_forward(unheld: Unheld) -> Iterator[Suspect]:
    made: dict[Site, list[Tensor]] = {}
    for weight in unheld.fresh:
        if weight.is_parameter and construction.is_of_a_layer(weight):
            for site in construction.sites_in("forward", weight.created)[-1:]:
                made.setdefault(site, []).append(weight)
    for site, found in made.items():
        if len({weight.created.rounds for weight in found}) > 1:
            place, group = found[0].created._replace(site=site), unheld.groups[0]
            yield Suspect(Omission.BUILT_IN_FORWARD, found, place, group, None, quote(site))


def of_another_model(unheld: Unheld) -> Iterator[Suspect]:
    """The loss reaches nothing that the optimizer holds, as after `model = Net()` for each fold."""
    for backward, found in unheld.parameters_by_backward().items():
        if any(bit_of(leaf) & backward.stepped for leaf in backward.reached):
            continue
        held = unheld.weights.among(backward.stepped)
        makers = {weight.created.site for weight in held}
        twins = [w for w in found if w.created.site in makers or construction.is_a_copy(w)]
        group = unheld.weights.group_of(held[0]) if held else None
        if twins and group is not None and twins[0].created.time > group.moment.time:
            place = construction.first_assignment_apart(twins[0].created, group.moment)
            name = quote(construction.target_of(place.site) or place.site)
            yield Suspect(Omission.OTHER_MODEL, found, place, group, None, name)
