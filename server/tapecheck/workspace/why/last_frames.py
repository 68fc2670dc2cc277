"""The errors whose culprit is the line that raises, for when no run saw the tensor there."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from tapecheck.checks.evidence import quote
from tapecheck.checks.findings import Finding, Place, Severity
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs.running import Run
from tapecheck.source.module import body_of, called_name
from tapecheck.workspace.insight import flow
from tapecheck.workspace.why.trail import Waypoint

# For each rule: what the line does, and the advice.
BLAMING_THE_LAST_FRAME = {
    "leaf-modified": (
        "writes to a leaf that needs gradients",
        "if what is written is to train, use it out of place; if not, use `no_grad`",
    ),
    "view-modified": (
        "writes to a view that PyTorch does not let it change",
        "use the out-of-place form, or clone the view first",
    ),
    "needs-detach": (
        "takes a tensor that needs gradients out of autograd",
        "if a loss needs the result, compute it with torch; if not, call `detach()` first",
    ),
    "non-scalar-backward": (
        "differentiates a loss that has several values",
        "reduce it with `mean()` or `sum()`, or pass a gradient",
    ),
    "not-a-leaf": (
        "needs a leaf, and is given a tensor that was computed from one",
        "give it `tensor.detach()`, or compute the tensor before it needs gradients",
    ),
}


def at_the_last_frame(rule: str, last: Waypoint, arrived: Iterable[Run]) -> Finding | None:
    """None also where a run from the script saw that line work, as it does once it is mended."""
    if (
        rule not in BLAMING_THE_LAST_FRAME
        or body_of(last.statement.node)
        or _was_seen_to_work(last, arrived)
    ):
        return None
    if rule == "non-scalar-backward" and not syntax_clues.differentiates(last.statement):
        return None
    node = last.statement.node
    code = last.statement.at(node.value) if isinstance(node, ast.Expr) else last.statement
    effect, advice = BLAMING_THE_LAST_FRAME[rule]
    assumption = "the code is as it was when the log was written"
    message = f"{quote(code)} {effect}, says the traceback (if {assumption})"
    place = Place(flow.span_of(code), "raises here", raises=True)
    return Finding(rule, Severity.WARNING, message, place, (), advice, None, (assumption,))


def _was_seen_to_work(last: Waypoint, arrived: Iterable[Run]) -> bool:
    """It did so in a run in which no gap can hide a graph, or recording is off there."""
    for state in (run.state for run in arrived if not run.entry.name):
        tape = state.tape
        moments = [*tape.hazards, *(backward.moment for backward in tape.passes)]
        if any(last.holds(each.site) for each in moments):
            if not state.unseen_values and all(node.real for node in tape.nodes):
                return True
    items = (
        i for o in last.statement.ancestors() if isinstance(o.node, ast.With) for i in o.node.items
    )
    return any(called_name(item.context_expr) == "no_grad" for item in items)
