"""Weights that a loss reaches and no optimizer holds, where the program shows that one should."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.autograd.graph import Pass, Tensor, ancestry
from tapecheck.autograd.learning_facts import Omission, UnheldWeights, UnregisteredWeights
from tapecheck.checks.evidence import quote, scope_of
from tapecheck.checks.guesses import guesses_around
from tapecheck.checks.learning.loading import may_be_loaded
from tapecheck.checks.learning.weight_names import name_at, names_of
from tapecheck.checks.learning.weights import Weights, bit_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.listings import Group, Listing
from tapecheck.libraries.torch.nested_values import parts
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of, tree_of
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, called_name, defined_name, has_position, is_store

UNREGISTERED = (Omission.PLAIN_CONTAINER, Omission.DERIVED_ATTRIBUTE, Omission.PLAIN_TENSOR)


class Suspect(NamedTuple):
    omission: Omission
    weights: list[Tensor]
    place: Moment
    group: Group  # of the optimizer that should hold them
    holder: Value = None
    name: str = ""


def unheld_weights(weights: Weights, run: Run, saw_all: bool) -> Iterator[UnheldWeights]:
    """Unless the run `saw_all` of the training, only those that no `parameters()` could list."""
    state = run.state
    if not weights.reached & ~weights.owned or not weights.listings.groups:
        return
    if state.unplaced_optimizers or not weights.listings.are_complete:
        return
    backward_of = {leaf: each for each in reversed(weights.applied) for leaf in each.reached}
    unheld = {
        leaf: backward
        for leaf, backward in backward_of.items()
        if not bit_of(leaf) & weights.owned and leaf.created and weights.is_left_alone(leaf)
        if leaf not in weights.listings.stand_ins
    }
    steps = run.vm.steps
    suspects = list(_Search(weights, unheld, run).suspects(saw_all)) if unheld else []
    run.vm.steps = steps
    for omission, found, place, group, holder, name in suspects:
        if own := [weight for weight in dict.fromkeys(found) if weight in unheld]:
            backward = unheld[own[0]]
            for weight in own:
                del unheld[weight]
            names = [name] if name else names_of(own, weights.listings, run)
            kind = UnregisteredWeights if omission in UNREGISTERED else UnheldWeights
            yield kind(backward.moment, own, names, group.moment, omission, place, holder)


class _Search:
    def __init__(self, weights: Weights, unheld: dict[Tensor, Pass], run: Run) -> None:
        self.weights = weights
        self.unheld = unheld
        self.run = run
        self.fresh = set(filter(weights.is_fresh, unheld))

    def suspects(self, saw_all: bool) -> Iterator[Suspect]:
        """The surest explanation first."""
        groups = self.weights.listings.groups
        sources = {each.module: (each, group) for group in groups for each in group.sources}
        for listing, group in sources.values():
            for _, module in tree_of(listing.module):
                if isinstance(module, ModuleValue):
                    yield from self._unregistered(module, group)
        if not saw_all:
            return
        for listing, group in sources.values():
            yield from self._added_later(listing, group)
        if self.run.entry.name and not all(_builder(group.moment) for group in groups):
            return  # its caller may build further optimizers
        for listing, group in sources.values():
            yield from self._dropped_groups(listing, group)
        yield from self._built_in_forward(groups[0])
        yield from self._of_another_model(groups)
        if not guesses_around([group.moment for group in groups], self.run, loops=False):
            yield from self._left_out()

    def _unregistered(self, module: ModuleValue, group: Group) -> Iterator[Suspect]:
        """What a module keeps, and `parameters()` does not list."""
        for name, value in module.attributes.items():
            if name == "_members" or name in module.buffers:
                continue
            if isinstance(value, (List, Dict, tuple)):
                omission, found = Omission.PLAIN_CONTAINER, self._inside(value)
            elif not isinstance(value, TensorValue) or value.is_parameter:
                continue
            elif value.node is None:
                omission, found = Omission.PLAIN_TENSOR, [value]
            else:
                omission = Omission.DERIVED_ATTRIBUTE
                found = [node.leaf for node in ancestry([value.node]) if node.leaf is not None]
            found = [w for w in found if w in self.fresh and w.created.time < group.moment.time]
            if found and (place := _assignment_of(name, found[0])) is not None:
                label = quote(place.site.at(_target(place.site, name)))
                yield Suspect(omission, found, place, group, value, label)

    def _inside(self, container: Value) -> list[Tensor]:
        found: list[Tensor] = []
        for part in parts(container):
            if isinstance(part, ModuleValue):
                found += parameters_of(self.run.vm, part)
            elif isinstance(part, TensorValue):
                found.append(part)
        return found

    def _added_later(self, listing: Listing, group: Group) -> Iterator[Suspect]:
        later: dict[tuple[Omission, Site], Suspect] = {}
        took_all = all(bit_of(w) & self.weights.owned or w.cut for w in listing.weights)
        for weight in parameters_of(self.run.vm, listing.module):
            if weight in self.unheld and weight.created.time > listing.moment.time:
                is_new = weight not in listing.weights
                if weight in self.fresh if is_new else took_all:
                    omission = Omission.BUILT_LATER if is_new else Omission.THAWED_LATER
                    place = _where_it_parts(weight.created, listing.moment) if is_new else None
                    place = place or weight.created
                    suspect = Suspect(omission, [], place, group)
                    later.setdefault((omission, place.site), suspect).weights.append(weight)
        yield from later.values()

    def _dropped_groups(self, listing: Listing, group: Group) -> Iterator[Suspect]:
        """A dictionary with `params`, beside those that the optimizer got."""
        for name, value in listing.scope.names.items():
            if isinstance(value, Dict) and isinstance(given := value.entries.get("params"), List):
                found = [item for item in given.items if isinstance(item, TensorValue)]
                if found and not any(bit_of(weight) & self.weights.owned for weight in found):
                    if (site := _last_assignment(name, scope_of(listing.moment.site))) is not None:
                        place = listing.moment._replace(site=site)
                        yield Suspect(Omission.DROPPED_GROUP, [*found], place, group, name)

    def _built_in_forward(self, group: Group) -> Iterator[Suspect]:
        made: dict[Site, list[Tensor]] = {}
        for weight in self.unheld:
            if weight in self.fresh and weight.is_parameter and weight.created.rounds:
                sites = (site for site in weight.created.sites if has_position(site.node))
                inside = [s for s in sites if defined_name(scope_of(s).node) == "forward"]
                if inside and _is_a_layer(weight):
                    made.setdefault(inside[-1], []).append(weight)
        for site, found in made.items():
            if len({weight.created.rounds for weight in found}) > 1:
                place = found[0].created._replace(site=site)
                yield Suspect(Omission.BUILT_IN_FORWARD, found, place, group, None, quote(site))

    def _of_another_model(self, groups: list[Group]) -> Iterator[Suspect]:
        """No loss reaches what the optimizers hold, as after `model = Net()` for each fold."""
        weights, found = self.weights, [weight for weight in self.unheld if weight.is_parameter]
        for backward in dict.fromkeys(self.unheld[weight] for weight in found):
            held = weights.among(backward.stepped)
            if any(bit_of(leaf) & backward.stepped for leaf in backward.reached):
                continue
            own = [weight for weight in found if self.unheld[weight] is backward]
            makers = {weight.created.site for weight in held}
            is_twin = any(w.created.site in makers or not weights.is_fresh(w) for w in own)
            if is_twin and held and (group := weights.group_of(held[0])) is not None:
                if own[0].created.time > group.moment.time:
                    place = _where_it_parts(own[0].created, group.moment) or own[0].created
                    name = name_at(place.site)
                    yield Suspect(Omission.OTHER_MODEL, own, place, group, None, name)

    def _left_out(self) -> Iterator[Suspect]:
        """Random weights between the trained ones and the loss, where a frozen backbone is not."""
        found: dict[Pass, list[Tensor]] = {}
        only_bare = not any(map(_is_a_layer, (w for w in self.unheld if w.is_parameter)))
        for weight in filter(self.fresh.__contains__, self.unheld):
            if weight.is_parameter:
                found.setdefault(self.unheld[weight], []).append(weight)
        for backward, candidates in found.items():
            trained = [leaf for leaf in backward.reached if bit_of(leaf) & backward.stepped]
            builders = {_builder(leaf.created) for leaf in trained if leaf.created} - {None}
            after = _used_after(backward)
            own = [
                weight
                for weight in candidates
                if weight in after and (only_bare or _builder(weight.created) in builders)
            ]
            names = [name_at(s) for w in own for s in w.created.sites if _is_in_a_constructor(s)]
            if own and not may_be_loaded(names, self.run):
                if (group := self.weights.group_of(trained[0])) is not None:
                    yield Suspect(Omission.LEFT_OUT, own, group.moment, group)


def _is_a_layer(weight: Tensor) -> bool:
    return called_name(weight.created.site.node) != "Parameter"


def _builder(made: Moment) -> tuple[tuple[Site, ...]] | None:
    """The calls that led to the outermost constructor that was running."""
    sites = made.sites
    for depth, site in enumerate(sites):
        if _is_in_a_constructor(site):
            return (sites[:depth],)
    return None


def _is_in_a_constructor(site: Site) -> bool:
    return has_position(site.node) and defined_name(scope_of(site).node) == "__init__"


def _used_after(backward: Pass) -> set[Tensor]:
    """The leaves that are combined with what the trained weights have computed."""
    found: set[Tensor] = set()
    for node in ancestry(backward.roots):
        if any(parent.leaves & backward.stepped for parent in node.parents):
            for parent in node.parents:
                if parent.leaves and not parent.leaves & (parent.leaves - 1):
                    found.update(n.leaf for n in ancestry([parent]) if n.leaf is not None)
    return found


def _where_it_parts(made: Moment, other: Moment) -> Moment | None:
    """The outermost call on the way to `made` that is not on the way to the other."""
    for depth, site in enumerate(made.sites):
        if site not in other.stack and has_position(site.node):
            is_stored = isinstance(site.statement.node, (ast.Assign, ast.AnnAssign))
            if is_stored or site == made.site:
                return made._replace(site=site, stack=made.stack[:depth])
    return None


def _assignment_of(attribute: str, weight: Tensor) -> Moment | None:
    """In one of the functions that were running when the weight was made, or in the constructor."""
    made: Moment = weight.created
    scopes = [scope_of(site) for site in reversed(made.sites) if has_position(site.node)]
    for scope in scopes:
        for node in ast.walk(scope.node):
            if isinstance(node, (ast.Assign, ast.AnnAssign)):
                if _target(scope.at(node), attribute) is not node:
                    return made._replace(site=scope.at(node))
    return None


def _target(assignment: Site, attribute: str) -> ast.AST:
    """The assignment itself, if it has no such target."""
    stored = (n for n in ast.walk(assignment.node) if isinstance(n, ast.Attribute) and is_store(n))
    return next((node for node in stored if node.attr == attribute), assignment.node)


def _last_assignment(name: str, scope: Site) -> Site | None:
    found = [
        scope.at(node)
        for node in ast.walk(scope.node)
        if isinstance(node, ast.Assign)
        if any(isinstance(target, ast.Name) and target.id == name for target in node.targets)
    ]
    return max(found, key=lambda site: site.span.start, default=None)
