"""A sample that the loss is computed from, and that passes no gradient back in any way."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.graph import Node, Pass, Severance, ancestry
from tapecheck.autograd.learning_facts import BlockedSample
from tapecheck.autograd.severances import severances_behind
from tapecheck.checks.learning import cuts, sight
from tapecheck.checks.learning.dead_terms import dead_addends
from tapecheck.checks.learning.weight_names import names_of
from tapecheck.checks.learning.weights import Weights
from tapecheck.libraries.torch.grad_modes import COULD_KEEP_ITS_GRAPH
from tapecheck.runs.running import Run


def blocked_samples(weights: Weights, run: Run) -> Iterator[BlockedSample]:
    """As in an autoencoder whose encoder then learns from the KL term alone."""
    for backward in {each.moment.sites: each for each in weights.applied}.values():
        samples = {
            severance.cut.moment.site: severance
            for severance in severances_behind(backward.roots)
            if severance.cut.moment.actor == COULD_KEEP_ITS_GRAPH
            if severance.when.rounds[: len(backward.moment.rounds)] == backward.moment.rounds
        }
        for sample in samples.values():
            behind = weights.among(sample.leaves & backward.stepped & weights.reached)
            if not behind or cuts.is_a_choice(sample, backward.moment.sites):
                continue
            if not (sight.may_have_lost_a_graph(backward, run) or _meets(sample, backward)):
                names = names_of(behind, weights.listings, run)
                yield BlockedSample(backward.moment, names, sample.cut)


def _meets(sample: Severance, backward: Pass) -> bool:
    """Whether a term uses both the sample and the graph that it came from, as `log_prob` does."""
    summed, site = dead_addends(backward, ~0)[1], sample.cut.moment.site
    users: set[Node] = set()
    for node in sorted(ancestry(backward.roots), key=lambda node: node.serial):
        is_fed = any(each.cut.moment.site == site for _, severed in node.fed for each in severed)
        if is_fed or not users.isdisjoint(node.parents):
            users.add(node)
            is_a_sum_of_terms = not is_fed and summed.issuperset([node, *node.parents])
            if node.leaves & sample.leaves and not is_a_sum_of_terms:
                return True
    return False
