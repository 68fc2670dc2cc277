"""needless-retain-graph: no later backward uses the graph that this one retains."""

from __future__ import annotations

import ast

from tapecheck.autograd.facts import NeedlessRetain
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import inline_edits
from tapecheck.checks.rule import Rule


def diagnose(fact: NeedlessRetain, evidence: Evidence) -> Diagnosis | None:
    call = fact.moment.site
    switch = inline_edits.keyword(call, "retain_graph")
    if switch is None or not _is_literal(switch.node):
        return None
    if call.module.source.cells is not None and not fact.moment.rounds:
        return None  # it lets the cell run again
    title = "Remove `retain_graph=True`; gradients are unchanged"
    return Diagnosis(
        "no later backward uses this graph, so retaining it only holds on to memory",
        Mark(switch, "not needed"),
        [],
        "remove it",
        lambda: [Proposal(title, inline_edits.drop_keyword(call, "retain_graph"), True)],
        Severity.INFO,
    )


RULE = Rule("needless-retain-graph", NeedlessRetain, diagnose)


def _is_literal(keyword: ast.AST) -> bool:
    return isinstance(keyword, ast.keyword) and isinstance(keyword.value, ast.Constant)
