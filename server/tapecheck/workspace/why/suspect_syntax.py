"""Culprits that the syntax alone suggests, for a traceback that no run reproduced."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from itertools import takewhile

from tapecheck.checks.evidence import quote
from tapecheck.checks.findings import Finding, Place, Severity
from tapecheck.source.module import Module, Site, called_name, decorators_of, last_name
from tapecheck.source.summaries import imported_names, summary_of
from tapecheck.workspace.insight import flow
from tapecheck.workspace.why.trail import Trail

CHECKPOINTS = ("torch.utils.checkpoint.checkpoint", "torch.utils.checkpoint.checkpoint_sequential")
SETTINGS_OF_REENTRY = ("use_reentrant", "gradient_checkpointing_kwargs")
EFFECTS_OF_REENTRY = {
    "ddp-ready-twice": "in which DistributedDataParallel marks a parameter ready again",
    "backward-twice": "through a graph that another part of the same backward has freed",
}
OF_ANY_LAYER = frozenset({"module", "weight", "bias"})
IF_UNUSED = (
    "use it in every iteration, or freeze it before wrapping; or pass `find_unused_parameters=True`"
)


def _guess(
    rule: str, culprit: Place, trail: Trail, message: str, given: str, advice: str
) -> Finding:
    raises = Place(flow.span_of(trail.last.statement), "raises here", raises=True)
    told = f"{message} (if {given})"
    return Finding(rule, Severity.WARNING, told, culprit, (raises,), advice, None, (given,))


def reentrant_checkpoints(rule: str, modules: Iterable[Module], trail: Trail) -> Iterator[Finding]:
    """For a traceback that goes through a checkpoint's own backward."""
    message = f"a reentrant checkpoint runs a backward of its own, {EFFECTS_OF_REENTRY[rule]}"
    for module in modules:
        calls = map(Site(module, module.tree).at, ast.walk(module.tree))
        for call in sorted(filter(_may_reenter, calls), key=lambda call: call.span.start):
            culprit = Place(flow.span_of(call), "makes the checkpoint")
            given = "this is the checkpoint in the traceback"
            yield _guess(rule, culprit, trail, message, given, "pass `use_reentrant=False`")


def _may_reenter(call: Site) -> bool:
    if not isinstance(call.node, ast.Call):
        return False
    first, dot, rest = call.at(call.node.func).text.partition(".")
    is_torchs = imported_names(call.module).get(first, first) + dot + rest in CHECKPOINTS
    if not (is_torchs or called_name(call.node) == "gradient_checkpointing_enable"):
        return False
    switches = [each for each in call.node.keywords if each.arg in (None, *SETTINGS_OF_REENTRY)]
    return all(call.at(each.value).text == "True" for each in switches)


def modes_around(trail: Trail) -> Iterator[Finding]:
    """The innermost block or decorator on the way to the backward, if it switches recording off."""
    for waypoint in reversed(trail.waypoints):
        scope = waypoint.scope
        if not summary_of(scope).called.isdisjoint(("enable_grad", "set_grad_enabled")):
            return
        around = [*takewhile(scope.__ne__, waypoint.statement.ancestors()), scope]
        for outer in around:
            items = outer.node.items if isinstance(outer.node, ast.With) else []
            for mode in (*(item.context_expr for item in items), *decorators_of(outer.node)):
                if _switches_recording_off(mode):
                    yield _unrecorded(outer.at(mode), trail)
                    return


def _switches_recording_off(mode: ast.expr) -> bool:
    has_arguments = isinstance(mode, ast.Call) and bool(mode.args or mode.keywords)
    is_a_mode = (called_name(mode) or last_name(mode)) in ("no_grad", "inference_mode")
    return is_a_mode and not has_arguments


def _unrecorded(mode: Site, trail: Trail) -> Finding:
    message = f"{quote(mode)} switches recording off for the calls that lead to the backward"
    culprit = Place(flow.span_of(mode), "the graph is cut here")
    advice = "run the forward and its backward under `torch.enable_grad()`"
    return _guess("no-graph", culprit, trail, message, "the loss is computed within it", advice)


def attributes_in(parameter: str) -> list[str]:
    """Those by which DDP's name for a parameter leads to it, innermost first."""
    names = reversed(parameter.split("."))
    return [name for name in names if name.isidentifier() and name not in OF_ANY_LAYER]


def building(
    attribute: str, parameter: str, modules: Iterable[Module], trail: Trail
) -> Iterator[Finding]:
    """Where a module is given this attribute, which holds a parameter that DDP names."""
    for module in modules:
        for node in Site(module, module.tree).nodes_mentioning(attribute):
            match node:
                case ast.Assign([ast.Attribute(ast.Name(), name)], ast.Call()) if name == attribute:
                    message = f"the traceback names {quote(parameter)} as getting no gradient"
                    culprit = Place(flow.span_of(Site(module, node)), "built here")
                    given = f"this is that {quote(attribute)}"
                    yield _guess("ddp-unused-parameter", culprit, trail, message, given, IF_UNUSED)
