"""Weights in the user's own names."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.graph import Tensor
from tapecheck.checks.evidence import quote, receiver
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.listings import Listing, Listings
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, has_position


def names_of(weights: list[Tensor], listings: Listings, run: Run) -> list[str]:
    """Through the modules that were asked for their parameters, or else by where each was made."""
    left, names, steps = set(weights), list[str](), run.vm.steps
    for listing in (listing for group in listings.groups for listing in group.sources):
        if left and (root := _root_of(listing)):
            names += map(quote, _covering(root, listing.module, left, run))
    run.vm.steps = steps
    names += (name_at(weight.created.site) for weight in weights if weight in left)
    return list(dict.fromkeys(names))


def _root_of(listing: Listing) -> str:
    owner = None if listing.moment.in_library else receiver(listing.moment.site)
    if owner is not None and owner.text != "self":
        return owner.text
    module = listing.module
    return module.cls.name.rpartition(".")[2] if isinstance(module, ModuleValue) else ""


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


def name_at(made: Site) -> str:
    """What the statement that makes it assigns, or else the call that does."""
    if has_position(made.node):
        match made.statement.node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value) if (
                value and not isinstance(target, ast.Tuple)
            ):
                return quote(made.at(target))
    return quote(made)
