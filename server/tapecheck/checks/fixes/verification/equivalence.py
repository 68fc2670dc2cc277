"""Compares a run of the edited program with that of the original, its errors forgiven."""

from __future__ import annotations

from collections.abc import Iterator
from enum import StrEnum
from itertools import combinations

from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.autograd.training import terms_of
from tapecheck.checks.evidence import shared_rounds
from tapecheck.checks.fixes.verification.transcript import Holder, Transcript
from tapecheck.checks.fixes.verification.value_numbering import (
    Memory,
    MemoryWrite,
    Piece,
    Reading,
)
from tapecheck.interpreter.values.containers import Container
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import function_of
from tapecheck.libraries.torch.nested_values import tensors_in

# These can tell a tensor from its copy.
READ_THE_LAYOUT = frozenset({"as_strided", "stride", "storage_offset", "data_ptr", "_base", "id"})


class Doubt(StrEnum):
    """Why a fix is not safe, in the words that end its title. The milder come first."""

    UNSEEN_CODE = "code that was not followed may see a difference"
    CALLER = "the caller's tensor is no longer written"
    DTYPE = "the result may get a wider dtype"
    STRIDES = "the result may get other strides"
    UNTRAINED = "some weights of an optimizer get no gradient"
    VALUES = "other values may change, such as those of an alias"
    GRADIENTS = "the gradients may differ"
    CUT = "no gradients flow back through it"
    EARLIER_GRAPH = "an earlier iteration's graph is kept"
    COUNTED_TWICE = "a loss is counted twice"


def difference(before: Transcript, after: Transcript) -> Doubt | None:
    if len(before.events) != len(after.events):
        return Doubt.VALUES
    for old, new in zip(before.events, after.events, strict=True):
        if old.operation != new.operation or _contents(old.readings) != _contents(new.readings):
            return Doubt.VALUES
        for was, now in zip(old.readings, new.readings, strict=True) if old.needs_flows else ():
            if was.lost_leaves or (was.flow and not now.flow):
                return Doubt.CUT
            if was.flow != now.flow:
                return Doubt.GRADIENTS
    if before.unseen.has_written_a_lost_array:
        return Doubt.VALUES
    for was, now in paired_readings(before, after):
        if was.flow and not now.flow and now.memories[0].has_escaped:
            return Doubt.UNSEEN_CODE  # which could differentiate it
    return _of_copies(before, after) or _reuse(before, after)


def _of_copies(before: Transcript, after: Transcript) -> Doubt | None:
    """What the events cannot show about the memories that the edit makes several of."""
    if not (copies := copies_made(before, after)):
        return None
    if any(memory.is_written_as_a_leaf for memory in copies):
        return Doubt.GRADIENTS
    if any(event.operation[0] in READ_THE_LAYOUT for event in after.events):
        return Doubt.VALUES
    hooks = map(function_of, after.hooks)
    if not all(isinstance(hook, Function) and hook.node in after.visits.called for hook in hooks):
        return Doubt.UNSEEN_CODE
    holders = holders_by_memory(after)
    for memory, sides in copies.items():
        for side in sides:
            missed = {write.event for write in missed_writes(side, memory)}
            # Whether a caller counts on such a write may hang on any of its paths.
            if missed & memory.writes_for_a_caller and side in holders:
                return Doubt.CALLER
            if missed and any(each.has_escaped for each in (side, *side.sources)):
                return Doubt.UNSEEN_CODE
    return None


def missed_writes(copy: Memory, original: Memory) -> list[MemoryWrite]:
    own = {write.event for write in copy.writes}
    return [w for w in original.writes if w.event > copy.first_event and w.event not in own]


def holders_by_memory(run: Transcript) -> dict[Memory, list[tuple[Piece | None, set[Holder]]]]:
    found: dict[Memory, list[tuple[Piece | None, set[Holder]]]] = {}
    for subject, holders in run.holders.items():
        for memory in run.numbers.read(subject).memories:
            found.setdefault(memory, []).append((run.numbers.piece_of(subject), holders))
    return found


def _contents(readings: tuple[Reading, ...]) -> list[int]:
    return [reading.content for reading in readings]


def _newly_retaining(before: Transcript, after: Transcript) -> list[Pass]:
    passes = zip(before.tape.passes, after.tape.passes, strict=False)
    return [new for old, new in passes if new.retains and not old.retains]


def _reuse(before: Transcript, after: Transcript) -> Doubt | None:
    """What comes of the graphs that only the edited program keeps."""
    if not (retaining := _newly_retaining(before, after)):
        return None
    if after.hooks:
        return Doubt.UNSEEN_CODE  # one may now run between the two passes
    graphs = {p: {n for n in ancestry(p.roots) if n.leaf is None} for p in after.tape.passes}
    formulas = _formulas(set().union(*graphs.values()))
    for first, second in combinations(graphs, 2):
        if first not in retaining or graphs[first].isdisjoint(graphs[second]):
            continue
        if first.accumulates and second.accumulates:
            terms = ({formulas.get(n) for n in terms_of(p.roots)} - {None} for p in (first, second))
            if set.intersection(*terms) or graphs[second].issuperset(first.roots):
                return Doubt.COUNTED_TWICE
            if graphs[first].issuperset(second.roots):
                return Doubt.COUNTED_TWICE
        if shared_rounds(first.moment, second.moment)[1] or first.moment.site == second.moment.site:
            return Doubt.EARLIER_GRAPH
    return Doubt.EARLIER_GRAPH if _outlives_its_iteration(retaining, after) else None


def _outlives_its_iteration(retaining: list[Pass], after: Transcript) -> bool:
    """Whether a part that no later pass frees is kept, as by a list of losses."""
    state, names = after.run.state, after.run.vm.frame.namespace.scope.names
    kept = [*(entry[3] for entry in state.appended), *state.sums]
    kept = [node for node in kept if node.freed_by is None]
    held = tensors_in(tuple(v for v in names.values() if isinstance(v, Container)))
    kept += [tensor.node for tensor in held if tensor.node is not None]
    last = max(retaining, key=lambda backward: backward.moment.time)
    roots = {root for backward in retaining for root in backward.roots}
    earlier = ancestry(root for p in retaining if p is not last for root in p.roots)
    unfreed = {node for node in earlier if node.frees and node.freed_by is None}
    outside = (node for node in kept if node in roots or node.last_pass is None)
    return not unfreed.isdisjoint(ancestry(outside))


def _formulas(nodes: set[Node]) -> dict[Node, int]:
    """The same for a loss that is written out twice, though each has nodes of its own."""
    formulas: dict[Node, int] = {}
    for node in sorted(nodes, key=lambda node: node.serial):
        text = node.moment.site.text_or_empty
        formulas[node] = hash((text, *[formulas.get(p, id(p)) for p in node.parents]))
    return formulas


def has_a_harmful_copy(before: Transcript, after: Transcript) -> bool:
    """One that takes an update away from a weight. Or one that may be made with recording off,
    and so lose the graph that a write would keep."""
    if [event.operation for event in before.events] != [e.operation for e in after.events]:
        return False
    for memory, sides in copies_made(before, after).items():
        oldest, *copies = sorted(sides, key=lambda side: side.born)
        if memory.is_updated_weight and missed_writes(oldest, memory):
            return True
        if any(copy.is_copied_under_a_switch for copy in copies):
            return True
    return False


def copies_made(before: Transcript, after: Transcript) -> dict[Memory, set[Memory]]:
    """The original's memories that the edit makes several of."""
    found: dict[Memory, set[Memory]] = {}
    for was, now in paired_readings(before, after):
        found.setdefault(was.memories[0], set()).add(now.memories[0])
    return {memory: copies for memory, copies in found.items() if len(copies) > 1}


def paired_readings(before: Transcript, after: Transcript) -> Iterator[tuple[Reading, Reading]]:
    for old, new in zip(before.events, after.events, strict=True):
        yield from zip(old.readings, new.readings, strict=False)
