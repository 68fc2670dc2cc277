"""graph-accumulation: a total, an average or a list keeps graphs that no backward needs."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import Accumulation
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Proposal, quote, receiver, scope_of
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.checks.hindsight.kept_graphs import JOINING
from tapecheck.checks.rule import Rule
from tapecheck.libraries.torch import syntax_clues
from tapecheck.source.module import Site, defined_name, has_position, method_name


def diagnose(fact: Accumulation, evidence: Evidence) -> Diagnosis | None:
    if fact.of_weights:
        return _of_weights(fact)
    site = fact.moment.site
    if (parts := _holder_and_addend(site)) is None:
        return None
    holder, addend = parts
    message = f"{quote(holder)} keeps the graph of every iteration"
    if fact.freed_by is None:
        message += ", with all its activations, and no backward uses them"
        related, severity = [], Severity.WARNING
    else:
        message += (
            f"; {evidence.line(fact.freed_by.moment)} frees the activations, but not the nodes"
        )
        related, severity = (
            [Mark(fact.freed_by.moment.site, "frees the activations")],
            Severity.INFO,
        )

    forward = _forward_of_an_evaluation(fact)

    def propose() -> Iterator[Proposal]:
        if forward is not None:
            yield _unrecorded(forward.statement)
        title = f"Keep {quote(addend)} detached; gradients are unchanged"
        yield Proposal(title, inline_edits.suffixed(addend, ".detach()"), True)

    advice = "keep `detach()` or `item()` of it, or run the loop under `torch.no_grad()`"
    culprit = Mark(site, "grows with each iteration")
    if forward is not None:
        message = f"{quote(forward)} records a graph during evaluation, and {message}"
        culprit, related = Mark(forward, "runs with recording on"), [culprit]
        advice = "evaluate under `torch.no_grad()`; `eval()` does not switch recording off"
    return Diagnosis(message, culprit, related, advice, propose, severity)


def _forward_of_an_evaluation(fact: Accumulation) -> Site | None:
    """The model's call, if that is a statement of its own in a loop that `eval()` comes before."""
    if fact.forward is None:
        return None
    loop = fact.moment.rounds[-1].loop
    if not has_position(loop.node) or not isinstance(loop.node, ast.stmt):
        return None
    block = statement_edits.block_of(loop)
    modes = (inline_edits.method_called(each) for each in reversed(block[: block.index(loop)]))
    if next((mode for mode in modes if mode in ("eval", "train")), None) != "eval":
        return None
    call = next(filter(loop.holds, fact.forward.sites), None)
    return None if call is None or any(map(call.statement.holds, fact.moment.sites)) else call


def _of_weights(fact: Accumulation) -> Diagnosis:
    update = fact.moment.site.statement
    function = scope_of(update)
    message = (
        f"{quote(update)} averages the weights with recording on, so each average keeps the graph "
        "of all earlier updates"
    )
    grows = Mark(update, "grows with each step")
    advice = "update the average under `torch.no_grad()`"
    if not _only_updates(function, update):
        return Diagnosis(
            message, grows, [], advice, lambda: [_unrecorded(update)], Severity.WARNING
        )

    def propose() -> Iterator[Proposal]:
        name, imports = inline_edits.torch_member(function.module, "no_grad")
        edits = statement_edits.insert_before(function, [f"@{name}()"])
        title = f"Run `{defined_name(function.node)}` under `{name}()`; gradients are unchanged"
        yield Proposal(title, edits and imports + edits, True)
        yield _unrecorded(update)

    culprit = Mark(function, "runs with recording on")
    return Diagnosis(message, culprit, [grows], advice, propose, Severity.WARNING)


def _only_updates(function: Site, update: Site) -> bool:
    """Whether its code is the one loop over the weights."""
    if not isinstance(function.node, ast.FunctionDef):
        return False
    *_, loop = body = function.node.body
    is_alone = len(body) == 1 + (ast.get_docstring(function.node) is not None)
    is_a_walk = isinstance(loop, ast.For) and function.at(loop).holds(update)
    return is_alone and is_a_walk and not syntax_clues.diverts(function)


def _unrecorded(statement: Site) -> Proposal:
    name, imports = inline_edits.torch_member(statement.module, "no_grad")
    edits = statement_edits.wrap(statement, f"with {name}():")
    title = f"Run {quote(statement)} under `{name}()`; gradients are unchanged"
    return Proposal(title, edits and imports + edits, True)


def _holder_and_addend(site: Site) -> tuple[Site, Site] | None:
    match site.node:
        case ast.AugAssign(holder, _, addend):
            return site.at(holder), site.at(addend)
        case ast.BinOp(left, _, right):
            bound = inline_edits.names_bound(site.statement)
            for total, addend in ((left, right), (right, left)):
                for part in map(site.at, ast.walk(total)):
                    if has_position(part.node) and part.text in bound:
                        return part, site.at(addend)
            return site.at(right), site.at(left)
        case ast.Call(_, [ast.List([holder, addend]) | ast.Tuple([holder, addend]), *_]) if site.at(
            holder
        ).text in inline_edits.names_bound(site.statement):
            return site.at(holder), site.at(addend)
        case ast.Call(_, [addend]) if method_name(site.node) in JOINING:
            return None
        case ast.Call(_, [addend]) if owner := receiver(site):
            return owner, site.at(addend)
    return None


RULE = Rule("graph-accumulation", Accumulation, diagnose)
