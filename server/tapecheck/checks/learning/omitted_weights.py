"""Weights that were there when the optimizers were built, and that none was given."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.graph import Pass, Tensor, ancestry
from tapecheck.autograd.learning_facts import Omission
from tapecheck.checks.evidence import quote, scope_of
from tapecheck.checks.guesses import guesses_around
from tapecheck.checks.learning.construction import builder_of, is_of_a_layer, target_of
from tapecheck.checks.learning.loading import may_be_loaded
from tapecheck.checks.learning.suspects import Suspect, Unheld
from tapecheck.checks.learning.weight_names import names_of
from tapecheck.checks.learning.weights import bit_of, bits_of
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.libraries.torch.nn.module_tree import parameters_of
from tapecheck.libraries.torch.nn.train_and_eval import Modes
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.source.module import Site


def dropped_groups(unheld: Unheld) -> Iterator[Suspect]:
    """A dictionary with `params`, beside those that the optimizer got."""
    for listing, group in unheld.sources:
        for name, value in listing.scope.names.items():
            if isinstance(value, Dict) and isinstance(given := value.entries.get("params"), List):
                found: list[Tensor] = [w for w in given.items if isinstance(w, TensorValue)]
                site = _last_assignment(name, scope_of(listing.moment.site))
                if site is not None and not bits_of(found) & unheld.weights.owned:
                    place = listing.moment._replace(site=site)
                    yield Suspect(Omission.DROPPED_GROUP, found, place, group, name)


def _last_assignment(name: str, scope: Site) -> Site | None:
    found = [
        scope.at(node)
        for node in ast.walk(scope.node)
        if isinstance(node, ast.Assign)
        if any(isinstance(target, ast.Name) and target.id == name for target in node.targets)
    ]
    return max(found, key=lambda site: site.span.start, default=None)


def left_out(unheld: Unheld) -> Iterator[Suspect]:
    """Random weights that are unlike a fixed backbone, a critic or a teacher."""
    weights, run = unheld.weights, unheld.run
    if guesses_around([group.moment for group in unheld.groups], run, loops=False):
        return
    are_bare = not any(w.is_parameter and is_of_a_layer(w) for w in unheld.reached_by)
    for backward, candidates in unheld.parameters_by_backward().items():
        trained = [leaf for leaf in backward.reached if bit_of(leaf) & backward.stepped]
        if not trained or (group := weights.group_of(trained[0])) is None:
            continue
        builders = {builder_of(leaf.created) for leaf in trained if leaf.created} - {None}
        downstream, fresh = _downstream(backward), [w for w in candidates if w in unheld.fresh]
        parts = [
            w for w in fresh if w in downstream and (are_bare or builder_of(w.created) in builders)
        ]
        if parts and not may_be_loaded(names_of(parts, weights.listings, run), run):
            yield Suspect(Omission.LEFT_OUT, parts, group.moment, group)
        for name, network in _put_in_train_mode(fresh, unheld):
            yield Suspect(Omission.LEFT_OUT, network, group.moment, group, None, name)


def _downstream(backward: Pass) -> set[Tensor]:
    """The leaves that are combined with what the trained weights have computed."""
    found: set[Tensor] = set()
    for node in ancestry(backward.roots):
        if any(parent.leaves & backward.stepped for parent in node.parents):
            alone = [parent for parent in node.parents if parent.leaves.bit_count() == 1]
            found.update(each.leaf for each in ancestry(alone) if each.leaf is not None)
    return found


def _put_in_train_mode(fresh: list[Tensor], unheld: Unheld) -> Iterator[tuple[str, list[Tensor]]]:
    """Whole networks on which the program calls `train()`."""
    asked = unheld.run.state.part(Modes).asked_to_train if fresh else ()
    for module in sorted(asked, key=lambda module: module.born):
        own = parameters_of(unheld.run.vm, module)
        found: list[Tensor] = [weight for weight in fresh if weight in own]
        name = quote(target_of(module.created) or module.created)
        if found and not bits_of(own) & unheld.weights.owned:
            if not may_be_loaded([name], unheld.run, as_a_whole=True):
                yield name, found
