"""Weights in the user's own names."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.graph import Tensor
from tapecheck.checks.evidence import quote, receiver
from tapecheck.checks.learning.construction import builder_of, sites_in, target_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.listings import Listing, Listings
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of
from tapecheck.runs.running import Run


def names_of(weights: list[Tensor], listings: Listings, run: Run) -> list[str]:
    """Through the modules that were asked for their parameters, or else by where each was made."""
    left, names, steps = set(weights), list[str](), run.vm.steps
    for listing in (listing for group in listings.groups for listing in group.sources):
        if left and (root := _root_of(listing)):
            names += map(quote, _covering(root, listing.module, left, run))
    run.vm.steps = steps
    others = {leaf.created.sites for leaf in run.state.tape.leaves if leaf not in left and left}
    for made in (weight.created for weight in weights if weight in left):
        names.append("a part of " * (made.sites in others) + _by_construction(made))
    return list(dict.fromkeys(names))


def _root_of(listing: Listing) -> str:
    owner = None if listing.moment.in_library else receiver(listing.moment.site)
    if owner is not None and owner.text != "self":
        return owner.text
    if not isinstance(module := listing.module, ModuleValue):
        return ""
    target = target_of(module.created)
    return target.text if target else module.cls.name.rpartition(".")[2]


def _covering(name: str, value: Value, left: set[Tensor], run: Run) -> Iterator[str]:
    """The largest parts that have only such weights, which it takes out of `left`."""
    held = [value] if isinstance(value, Tensor) else parameters_of(run.vm, value)
    if left.isdisjoint(held):
        return
    if left.issuperset(weight for weight in held if weight.requires_grad):
        left.difference_update(held)
        yield name
    elif isinstance(value, ModuleValue):
        for key, member in value.members():
            if isinstance(key, str) and isinstance(member, (Tensor, ModuleValue)):
                part = f"{name}[{key}]" if key.isdecimal() else f"{name}.{key}"
                yield from _covering(part, member, left, run)


def _by_construction(made: Moment) -> str:
    """Such as `model.head`, after `model = Net()` and `self.head = nn.Linear(...)`."""
    calls = dict.fromkeys([*(builder_of(made) or ())[-1:], *sites_in("__init__", made), made.site])
    path = ""
    for call in calls:
        around = (call, *call.ancestors())
        calls_around = (s for s in around if isinstance(s.node, ast.Call))
        if (target := next(filter(None, map(target_of, calls_around)), None)) is not None:
            owner, dot, attribute = target.text.partition(".")
            path = f"{path}.{attribute}" if path and dot and owner == "self" else target.text
    if target_of(made.site) is not None:
        return quote(path)
    return f"{quote(made.site)} in {quote(path)}" if path else quote(made.site)
