"""How well a failure that a run met agrees with a traceback."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Failure
from tapecheck.autograd.graph import Shape
from tapecheck.checks.catalogue import rule_for
from tapecheck.checks.data_parallel.failures import ReadyTwice, UnusedParameters
from tapecheck.checks.data_parallel.unused_parts import Part
from tapecheck.interpreter.machine import Moment
from tapecheck.libraries.torch.data_parallel import Wrapper
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.trail import Trail, Waypoint

# PyTorch names these, whatever the operation, for a weight's transpose or a write through a view.
VIEW_NODES = frozenset({"t", "asstrided", "copyslices", "view", "unsafeview"})
# The tape has one node for each of these, and PyTorch several, by other names.
COMPOSITES = re.compile("transformer|attention|cell|lstm|gru|rnn|loss|entropy|norm", re.IGNORECASE)
# Its names for nodes, where they do not hold the operation's own.
OPERATIONS_OF_NODE = {
    "addmm": ("linear",),
    "mm": ("linear", "matmul"),
    "bmm": ("matmul", "einsum"),
    "convolution": ("conv",),
    "cudnnconvolution": ("conv",),
    "cudnnrnn": ("lstm", "gru", "rnn"),
    "mkldnnrnnlayer": ("lstm",),
    "indexput": ("setitem",),
    "maskedfill": ("setitem",),
    "linalgvectornorm": ("norm",),
    "hardtanh": ("relu6",),
    "threshold": ("relu",),
    "mul": ("dropout",),
    "reciprocal": ("div",),
}


class Agreement(NamedTuple):
    is_there: bool  # or else another backward raises, for a fault that any would meet
    shares_the_callers: bool
    confirming: int  # details of the message
    refuting: int


def agreement(fact: Failure, symptom: Symptom, trail: Trail) -> Agreement | None:
    """None if it cannot be the failure that the traceback shows."""
    if rule_for(fact).name not in symptom.rules:
        return None
    shown = fact.moment
    if not trail.shows_the_backward and isinstance(fact, facts.GraphFailure):
        shown = fact.node.moment
    is_there = _is_raised_there(shown, trail)
    if not (is_there or _fails_in_any_training(fact)):
        return None
    details = list(_details(fact, symptom, trail.forward))
    if False in details and not is_there:
        return None
    shares = is_there and not any(_is_another_call(shown, trail))
    return Agreement(is_there, shares, details.count(True), details.count(False))


def _is_raised_there(moment: Moment, trail: Trail) -> bool:
    """A traceback may go on into a custom backward or a hook, or end in the call of a library."""
    if any(map(trail.last.holds, moment.sites)):
        return True
    return any(each.is_a_backward and each.holds(moment.site) for each in trail.waypoints)


def _is_another_call(moment: Moment, trail: Trail) -> Iterator[bool]:
    for waypoint in trail.waypoints:
        calls = [site for site in moment.stack if waypoint.scope.holds(site)]
        is_top_level = isinstance(waypoint.scope.node, ast.Module)
        own = calls[:1] if is_top_level and calls == list(moment.stack[: len(calls)]) else calls
        yield bool(own) and not any(map(waypoint.holds, moment.sites))


def _fails_in_any_training(fact: Failure) -> bool:
    """The backward is one that we assumed, or the fault lies wholly in a forward."""
    if not isinstance(fact, facts.GraphFailure):
        return False
    is_in_a_forward = isinstance(fact, facts.ModifiedSave) and fact.write.node is not None
    return is_in_a_forward or isinstance(fact.moment.site.node, ast.FunctionDef)


def _details(fact: Failure, symptom: Symptom, forward: list[Waypoint]) -> Iterator[bool | None]:
    """For each, whether it agrees. None where the run does not know."""
    if isinstance(fact, facts.GraphFailure):
        if forward:
            is_that_call = any(map(forward[-1].holds, fact.node.moment.sites))
            # A freed graph fails at its youngest node, which unseen code may hide.
            yield is_that_call or (False if isinstance(fact, facts.ModifiedSave) else None)
        if symptom.failed_node:
            yield _is_named(fact.node.operation, symptom.failed_node) or None
    if isinstance(fact, facts.ModifiedSave):
        yield _has_the_node(fact, symptom)
        yield _has_the_shape(fact.save.shape, symptom.shape)
        if symptom.version is not None and symptom.expected_version is not None:
            later = fact.save.counter.writes[fact.save.version :]
            count = sum(write.moment.time < fact.moment.time for write in later)
            yield count == symptom.version - symptom.expected_version or None
    elif isinstance(fact, UnusedParameters):
        yield _is_listed(fact.unused[0].part, fact.wrapper, symptom)
    elif isinstance(fact, ReadyTwice):
        yield _is_listed(fact.part, fact.wrapper, symptom)


def _has_the_node(fact: facts.ModifiedSave, symptom: Symptom) -> bool | None:
    """PyTorch names the saver of a result, and else the tensor's present `grad_fn`."""
    save, is_a_view = fact.save, _stem(symptom.node) in VIEW_NODES
    is_a_leaf = save.edge is not None and save.edge.leaf is not None
    if not symptom.node:
        is_inner = save.role == "result" or (save.edge is not None and not is_a_leaf)
        return None if symptom.shape is None else not (is_inner and fact.write.node is not None)
    if save.role == "result":
        if save.doubtful:
            return False if is_a_view else None
        is_a_composite = COMPOSITES.search(fact.node.operation) is not None
        return _is_named(fact.node.operation, symptom.node) or (None if is_a_composite else False)
    if is_a_leaf and fact.write.node is None:
        is_transposed = _stem(symptom.node) in ("t", "asstrided")
        return is_transposed and ("conv" not in fact.node.operation.lower())
    nodes = (save.edge, *(write.node for write in save.counter.writes))
    if any(_is_named(node.operation, symptom.node) for node in nodes if node is not None):
        return True
    if is_a_view:
        return any(write.through_view for write in save.counter.writes) or None
    # Some releases name the node that the tensor had when it was saved, which may be unseen.
    return (
        None if save.edge is None or save.edge.operation in ("call", "unseen", "input") else False
    )


def _stem(node: str) -> str:
    return re.sub(r"Backward\d*$", "", node.rpartition("::")[2]).lower()


def _is_named(operation: str, node: str) -> bool:
    own, stem = operation.rpartition(".")[2].replace("_", "").lower(), _stem(node)
    own = own.removesuffix("1d").removesuffix("2d").removesuffix("3d")
    is_within = min(len(own), len(stem)) > 2 and (own in stem or stem in own)
    return own == stem or is_within or any(n in own for n in OPERATIONS_OF_NODE.get(stem, ()))


def _has_the_shape(known: Shape, told: tuple[int, ...] | None) -> bool | None:
    """Operations save transposed and flattened views, and sizes hang on the data and the options.
    So a shape can only confirm."""
    sizes = [size for size in known or () if type(size) is int]
    if told is None or known is None or not sizes or len(known) != len(told):
        return None
    return all(sizes.count(size) <= told.count(size) for size in sizes) or None


def _is_listed(part: Part, wrapper: Wrapper, symptom: Symptom) -> bool | None:
    if symptom.parameters:
        own = re.escape(part.name).replace(r"\*", r"[^.]+")
        return any(re.search(rf"(^|\.){own}($|\.)", name) for name in symptom.parameters)
    # A run may lack layers, or hold several weights as one, and then counts otherwise.
    first = wrapper.expected.index(part.leaves[0])
    return first in symptom.parameter_indices or None
