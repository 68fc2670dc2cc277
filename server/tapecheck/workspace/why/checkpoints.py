"""The reentrant checkpoints of a project, for a traceback that goes through one's own backward."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from tapecheck.checks.findings import Finding, Place, Severity
from tapecheck.source.module import Module, Site
from tapecheck.source.summaries import imported_names
from tapecheck.workspace import flow

CHECKPOINTS = ("torch.utils.checkpoint.checkpoint", "torch.utils.checkpoint.checkpoint_sequential")
EFFECTS = {
    "ddp-ready-twice": "in which DistributedDataParallel marks a parameter ready again",
    "backward-twice": "through a graph that another part of the same backward has freed",
}
ADVICE = "pass `use_reentrant=False`"
ASSUMPTION = "this is the checkpoint in the traceback"


def suspected_checkpoints(rule: str, modules: Iterable[Module], raises: Site) -> Iterator[Finding]:
    for call in (call for module in modules for call in _reentrant_calls(module)):
        message = f"this reentrant checkpoint runs a backward of its own, {EFFECTS[rule]}"
        yield Finding(
            rule,
            Severity.WARNING,
            f"{message} (if {ASSUMPTION})",
            Place(flow.span_of(call), "re-enters here"),
            (Place(flow.span_of(raises), "raises here", raises=True),),
            ADVICE,
            assumptions=(ASSUMPTION,),
        )


def _reentrant_calls(module: Module) -> list[Site]:
    whole, imports = Site(module, module.tree), imported_names(module)
    found = []
    for node in ast.walk(module.tree) if "checkpoint" in module.source.text else ():
        if isinstance(node, ast.Call) and not any(map(_switches_it_off, node.keywords)):
            first, dot, rest = whole.at(node.func).text.partition(".")
            if imports.get(first, first) + dot + rest in CHECKPOINTS:
                found.append(whole.at(node))
    return sorted(found, key=lambda call: call.span.start)


def _switches_it_off(keyword: ast.keyword) -> bool:
    match keyword:
        case ast.keyword("use_reentrant", ast.Constant(False)):
            return True
    return False
