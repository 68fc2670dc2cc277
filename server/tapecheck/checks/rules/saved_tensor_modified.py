"""saved-tensor-modified: a write changes a tensor that a pending backward has saved."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import ModifiedSave
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.checks.credibility import is_no_write_to_data
from tapecheck.checks.evidence import (
    Diagnosis,
    Evidence,
    Mark,
    Premise,
    Proposal,
    in_scope,
    quote,
    scope_of,
    step_around,
)
from tapecheck.checks.findings import Severity
from tapecheck.checks.fixes import aliases, inline_edits, ordering, writes
from tapecheck.checks.graph_reuse.classification import find_reuse, find_unfreed_carry
from tapecheck.checks.graph_reuse.story import Reuse
from tapecheck.checks.rule import Rule, by_the_write
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.origins import INSTALLED
from tapecheck.libraries.torch.distributed import BROADCAST, BufferBroadcast
from tapecheck.runs.replay import Event
from tapecheck.source.module import Site, is_store

UPDATE_LATER = "update after that backward, or run the forward again after the update"
UPDATES = ("step", "load_state_dict")


def diagnose(fact: ModifiedSave, evidence: Evidence) -> Diagnosis:
    if isinstance(broadcast := fact.write.moment.actor, BufferBroadcast):
        return _after_broadcast(fact, broadcast.wrapped_at, evidence)
    if fact.retained_by is not None and (reuse := find_reuse(fact, fact.retained_by, evidence)):
        if _is_update(fact) or reuse.across_iterations:
            return _after_reuse(fact, fact.retained_by, reuse, evidence)
    passes = [p for p in evidence.state.tape.passes if p.moment.time < fact.write.moment.time]
    if fact.retained_by is None and passes and _is_update(fact):
        if (reuse := find_unfreed_carry(fact, passes[-1], evidence)) is not None:
            return _after_reuse(fact, passes[-1], reuse, evidence)
    write, saver = fact.write.moment, fact.node.moment
    related = [
        Mark(saver.site, f"{describe(fact.node)} saves {_role(fact)}"),
        Mark(fact.moment.site, "raises here", raises=True),
    ]
    needs = f"which {evidence.line(saver)} saved for the backward"
    if not isinstance(fact.moment.site.node, ast.FunctionDef):  # else we assumed the backward
        needs += f" on {evidence.line(fact.moment)}"
    else:
        related.pop()
    if _is_update(fact) and (step := step_around(write)) and step not in saver.stack:
        message = f"{quote(step)} updates the weights, {needs}"
        related.insert(1, Mark(write.site, "the optimizer's write"))
        culprit = Mark(step, "writes them here")
        return Diagnosis(message, culprit, related, UPDATE_LATER, lambda: _reorder(fact))
    if _is_update(fact):
        what = "the weights" if fact.write.operation in UPDATES else _target(write)
        message = f"{quote(write.site)} updates {what}, {needs}"
        related[1:1] = [Mark(call, "called from here") for call in _distinct_callers(fact)]
        culprit = Mark(write.site, "writes them here" if what == "the weights" else "written here")
        return Diagnosis(message, culprit, related, UPDATE_LATER, lambda: _reorder(fact))
    is_item = isinstance(write.site.node, ast.Subscript)
    culprit = Mark(write.site.statement if is_item else write.site, "written here")
    if write.actor is not None and (switch := writes.inplace_switch(write)) is not None:
        related.insert(1, culprit)
        culprit = Mark(switch.parent, "works in place")
    advice = "use the out-of-place form, or clone the tensor before the write"
    message = f"{quote(culprit.site)} overwrites {_target(write)}{_alias(fact)}, {needs}"
    diagnosis = Diagnosis(message, culprit, related, advice, lambda: _separate(fact, evidence))
    if fact.save.doubtful and evidence.state.is_known_to_fail:
        diagnosis.premises = [Premise(f"{describe(fact.node)} saves its {fact.save.role}")]
    elif fact.save.doubtful:
        diagnosis.severity = Severity.INFO
        diagnosis.message = (
            f"if {describe(fact.node)} ends in tanh, sigmoid, ReLU or softmax, it saves its result "
            f"on {evidence.line(saver)}, which {quote(write.site)} overwrites through an alias"
        )
        related[0] = Mark(saver.site, "may save its result")
    return diagnosis


def _after_broadcast(fact: ModifiedSave, wrapper: Site, evidence: Evidence) -> Diagnosis:
    call, saver = fact.write.moment.site, fact.node.moment
    message = (
        f"{quote(call)} makes DDP overwrite a buffer, which {describe(fact.node)} on "
        f"{evidence.line(saver)} saved in an earlier forward for the backward on "
        f"{evidence.line(fact.moment)}"
    )
    related = [
        Mark(wrapper, f"in torch {evidence.state.platform.release}, it writes them each forward"),
        Mark(saver.site, f"{describe(fact.node)} saves it"),
        Mark(fact.moment.site, "raises here", raises=True),
    ]
    advice = (
        "pass `broadcast_buffers=False`, use `SyncBatchNorm`, or run one forward on both inputs"
    )

    def propose() -> Iterator[Proposal]:
        if isinstance(wrapper.node, ast.Call):
            title = "Pass `broadcast_buffers=False`; each process then keeps its own buffers"
            yield Proposal(title, inline_edits.set_keyword(wrapper, BROADCAST, "False"), False)

    return Diagnosis(message, Mark(call, "writes the buffers first"), related, advice, propose)


def describe(node: Node) -> str:
    site = node.moment.site
    if node.operation == "call" and isinstance(site.node, ast.Call):
        return quote(site.at(site.node.func))
    return f"`{node.operation.strip('_').rpartition('.')[2]}`"


def _role(fact: ModifiedSave) -> str:
    return {"result": "its result", "weight": "its weights", "other_weights": "its weights"}.get(
        fact.save.role, "it"
    )


def _target(write: Moment) -> str:
    if write.origin is INSTALLED and writes.inplace_switch(write) is None:
        return "a tensor"
    if isinstance(write.actor, Instance):
        return "its input" if "inplace" in write.actor.attributes else "its weights"
    target = writes.written_by(write)
    return quote(target) if target else "a tensor"


def _alias(fact: ModifiedSave) -> str:
    """The name that a saved result was given, where it is written by another."""
    target, saver = writes.written_by(fact.write.moment), fact.node.moment
    if target is None or fact.write.moment.actor or fact.save.role != "result":
        return ""
    source = in_scope(saver, scope_of(target))
    match source and source.parent.node:
        case ast.Assign([ast.Name(name)]) if name not in inline_edits.names_read(target) | {
            target.text
        }:
            return f", an alias of {quote(name)}"
    return ""


def _is_update(fact: ModifiedSave) -> bool:
    edge = fact.save.edge
    is_leaf = edge is not None and edge.leaf is not None and fact.write.moment.actor is None
    return fact.write.operation in UPDATES or is_leaf


def _distinct_callers(fact: ModifiedSave) -> list[Site]:
    """The call that leads to the write, where the backward is reached by another."""
    return [site for site in fact.write.moment.stack if site not in fact.moment.stack][:1]


def _after_reuse(fact: ModifiedSave, earlier: Pass, reuse: Reuse, evidence: Evidence) -> Diagnosis:
    write, call = fact.write.moment, earlier.moment.site
    what = "weights" if _is_update(fact) else "a tensor"
    graph = "retained graph" if fact.retained_by else "old graph"
    when = (
        f" on iteration {fact.moment.rounds[-1].number}"
        if fact.moment.rounds and reuse.across_iterations
        else ""
    )
    message = (
        f"{reuse.clause}; {evidence.line(fact.moment)} raises{when} because {quote(write.site)} "
        f"on {evidence.line(write)} has written {what} that the {graph} saved"
    )
    related = [
        reuse.origin,
        Mark(write.site, f"writes the saved {what.removeprefix('a ')}"),
        Mark(fact.moment.site, f"raises{when or ' here'}", raises=True),
    ]

    def propose() -> Iterator[Proposal | None]:
        for proposal in filter(None, reuse.propose()):
            yield from _without_retaining(proposal, call)
            yield proposal
        if not reuse.across_iterations:
            yield from _reorder(fact)

    return Diagnosis(message, reuse.culprit, related, reuse.advice, propose)


def _without_retaining(proposal: Proposal, *calls: Site) -> Iterator[Proposal]:
    dropped = [edit for call in calls for edit in inline_edits.drop_keyword(call, "retain_graph")]
    if dropped and proposal.edits:
        action, _, effect = proposal.title.partition("; ")
        title = f"{action} and drop `retain_graph`; {effect}"
        yield proposal._replace(title=title, edits=proposal.edits + dropped)


def _reorder(fact: ModifiedSave) -> Iterator[Proposal | None]:
    if fact.write.operation == "step":
        yield from ordering.delay_step(fact.write.moment, fact.during)
    spoiled = [
        (node, write)
        for node in ancestry([*fact.during.roots, fact.node])
        for save in node.saved
        for write in save.counter.writes[save.version :]
        if write.moment.time < fact.moment.time and not save.doubtful
    ]
    latest = max((write.moment for _, write in spoiled), key=lambda moment: moment.time)
    stale = ordering.stale_part(fact.during, [node for node, _ in spoiled], latest)
    for proposal in ordering.recompute(fact.during, stale):
        if fact.retained_by is not None:
            calls = (fact.retained_by.moment.site, fact.moment.site)
            yield from _without_retaining(proposal, *calls)
            yield from _without_retaining(proposal, calls[0])
        yield proposal


def _separate(fact: ModifiedSave, evidence: Evidence) -> Iterator[Proposal | None]:
    write = fact.write.moment
    events = evidence.trace_memory(fact.write, fact.moment)
    is_unrecorded = fact.write.node is None and fact.save.edge is not None
    diverted = (
        [*writes.clones_before(write, is_unrecorded)]
        if is_unrecorded
        else [writes.out_of_place(write), *writes.clones_before(write)]
    )
    if fact.write.through_view and isinstance(write.site.node, ast.Call):
        diverted.reverse()
    readers = aliases.readers(write, events)
    # A layer that changes its caller's tensor is itself the mistake. Elsewhere the program counts
    # on the write reaching the other name, so the saver gets the copy.
    if readers.by_alias and not _writes_argument_of_forward(write):
        yield _clone_for_saver(fact, events)
        yield from readers.judge(diverted)
    else:
        yield from readers.judge(diverted)
        yield _clone_for_saver(fact, events)


def _writes_argument_of_forward(write: Moment) -> bool:
    function, target = scope_of(write.site).node, writes.written_by(write)
    if target is None or not isinstance(function, ast.FunctionDef) or function.name != "forward":
        return False
    return any(parameter.arg == target.text for parameter in function.args.args)


def _clone_for_saver(fact: ModifiedSave, events: list[Event]) -> Proposal | None:
    saver = fact.node.moment
    operands = [saver.site] if isinstance(saver.site.node, ast.Call) else []
    if fact.save.role != "result":
        reads = {
            event.site: None
            for event in events
            if event.time <= saver.time and not event.is_binding and not event.container
            if event.site != saver.site and saver.site.holds(event.site)
        }
        operands = [read for read in reads if not any(outer in reads for outer in read.ancestors())]
    operands = [o for o in operands if not is_store(o.node)]
    if not operands:
        return None
    names = " and ".join(dict.fromkeys(map(quote, operands)))
    title = f"Clone {names}, so that the write misses what was saved; {writes.SAME_GRADIENTS}"
    return Proposal(
        title, [e for o in operands for e in inline_edits.suffixed(o, ".clone()")], True
    )


RULE = Rule("saved-tensor-modified", ModifiedSave, diagnose, is_no_write_to_data, by_the_write)
