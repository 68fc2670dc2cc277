"""untracked-write: a write that skips the version check changes a saved tensor."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import UntrackedWrite
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import inline_edits, ordering, statement_edits, writes
from tapecheck.checks.rule import Rule, by_the_write
from tapecheck.checks.rules.saved_tensor_modified import describe


def diagnose(fact: UntrackedWrite, evidence: Evidence) -> Diagnosis:
    write, saver = fact.write.moment, fact.node.moment
    message = (
        f"{quote(write.site)} changes a tensor that {evidence.line(saver)} saved, unnoticed by "
        "autograd, so the gradients are silently wrong"
    )

    def propose() -> Iterator[Proposal | None]:
        yield from ordering.delay_step(write, fact.during)
        target = writes.written_by(write)
        while target is not None and isinstance(target.node, ast.Subscript):
            target = target.at(target.node.value)
        is_leaf = fact.save.edge is not None and fact.save.edge.leaf is not None
        if target is not None and isinstance(target.node, ast.Attribute) and not is_leaf:
            owner = target.at(target.node.value)
            if isinstance(owner.node, inline_edits.STORABLE):
                edits = statement_edits.insert_before(
                    write.site.statement, [f"{owner.text} = {owner.text}.clone()"]
                )
                yield Proposal(
                    f"Clone {quote(owner)} before it is written; what was saved stays intact",
                    edits,
                    False,
                )
        yield from ordering.recompute(
            fact.during, ordering.stale_part(fact.during, [fact.node], write)
        )

    related = [Mark(saver.site, f"{describe(fact.node)} saves it")]
    if not isinstance(fact.moment.site.node, ast.FunctionDef):
        related.append(Mark(fact.moment.site, "reads the changed values"))
    advice = "write after the backward, or write to a clone"
    culprit = Mark(write.site, "skips the version check")
    return Diagnosis(message, culprit, related, advice, propose, Severity.WARNING)


RULE = Rule("untracked-write", UntrackedWrite, diagnose, cause=by_the_write)
