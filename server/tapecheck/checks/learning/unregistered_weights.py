"""Weights that a module keeps where `parameters()` does not look."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.graph import Tensor, ancestry
from tapecheck.autograd.learning_facts import Omission
from tapecheck.checks.evidence import quote, scope_of
from tapecheck.checks.learning.construction import ASSIGNMENTS
from tapecheck.checks.learning.suspects import Suspect, Unheld
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.listings import Group
from tapecheck.libraries.torch.nested_values import parts
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of, tree_of
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.source.module import Site, attribute_name, has_position, is_store


def unregistered(unheld: Unheld) -> Iterator[Suspect]:
    for listing, group in unheld.sources:
        for _, module in tree_of(listing.module):
            if isinstance(module, ModuleValue):
                yield from _among_attributes(module, group, unheld)


def _among_attributes(module: ModuleValue, group: Group, unheld: Unheld) -> Iterator[Suspect]:
    for name, value in module.attributes.items():
        if name == "_members" or name in module.buffers:
            continue
        if isinstance(value, (List, Dict, tuple)):
            omission, found = Omission.PLAIN_CONTAINER, _inside(unheld.run.vm, value)
        elif not isinstance(value, TensorValue) or value.is_parameter:
            continue
        elif value.node is None:
            omission, found = Omission.PLAIN_TENSOR, [value]
        else:
            omission = Omission.DERIVED_ATTRIBUTE
            found = [node.leaf for node in ancestry([value.node]) if node.leaf is not None]
        found = [w for w in found if w in unheld.fresh and w.created.time < group.moment.time]
        if found and (target := _assignment_of(name, found[0].created)) is not None:
            place = found[0].created._replace(site=target.statement)
            yield Suspect(omission, found, place, group, value, quote(target))


def _inside(vm: Machine, container: Value) -> list[Tensor]:
    found: list[Tensor] = []
    for part in parts(container):
        if isinstance(part, ModuleValue):
            found += parameters_of(vm, part)
        elif isinstance(part, TensorValue):
            found.append(part)
    return found


def _assignment_of(attribute: str, made: Moment) -> Site | None:
    """Its target, in one of the functions that were running when the weight was made."""
    for scope in (scope_of(site) for site in reversed(made.sites) if has_position(site.node)):
        assignments = (node for node in ast.walk(scope.node) if isinstance(node, ASSIGNMENTS))
        for node in (inner for assignment in assignments for inner in ast.walk(assignment)):
            if attribute_name(node) == attribute and is_store(node):
                return scope.at(node)
    return None
