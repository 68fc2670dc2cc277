"""Whether an edited program still trains all that the original meant to train."""

from __future__ import annotations

from collections import Counter
from functools import reduce
from operator import or_

from tapecheck.autograd.graph import Pass, Tensor, ancestry
from tapecheck.autograd.training import Learning
from tapecheck.checks.evidence import Proposal
from tapecheck.checks.fixes.verification.transcript import Transcript
from tapecheck.checks.fixes.verification.value_numbering import taint_of
from tapecheck.runs.running import Run
from tapecheck.source.module import called_name

PENALTIES = frozenset({"pow", "square", "abs", "norm", "vector_norm", "sum", "mean"})
Weight = tuple[str, int]  # such as the third leaf that a `Linear` made: the same after an edit


def terms_still_train(
    before: Learning, after: Learning, proposal: Proposal, may_grow: bool
) -> bool:
    """Each loss term must train what it trained, but for another optimizer's network."""
    if not before.steps:
        if proposal.narrows:
            return any(after.reached.values())
        if proposal.restructures or may_grow:
            return max(after.reached.values(), default=0) >= max(before.reached.values(), default=0)
        return all(after.reached.get(term, 0) >= count for term, count in before.reached.items())
    if _trained(after) & _trained(before) != _trained(before):
        return False
    if proposal.restructures or may_grow:
        return True
    still_training = {term for term, _ in after.trained}
    for (term, optimizer), positions in before.trained.items():
        now = after.trained.get((term, optimizer))
        if term not in still_training or (
            now is not None and not now >= positions and not proposal.narrows
        ):
            return False
    # Gradients of one loss must not start to leak into another optimizer's step.
    known_terms = set(before.reached)
    return all(key in before.trained or key[0] not in known_terms for key in after.trained)


def _trained(learning: Learning) -> set[tuple[int, int]]:
    return {
        (optimizer, p) for (_, optimizer), positions in learning.trained.items() for p in positions
    }


def weights_keep_training(before: Run, after: Run) -> bool:
    """Each must get gradients as before, and not only in the first iteration."""
    meant = _weights(before, _meant_to_train(before))
    spans = [(before.state.tape.passes, after.state.tape.passes)]
    spans += [(_repeats(before), repeats)] if (repeats := _repeats(after)) else []
    return all(
        weights(before, old) & meant <= weights(after, new)
        for old, new in spans
        for weights in (_reached, _put_to_work)
    )


def updates_remain(before: Transcript, after: Transcript) -> bool:
    """Whether each weight that the program updates from a gradient still is, or is stepped."""
    passes = after.tape.passes
    stepped = {leaf for p in passes for leaf in p.reached if _is_among(leaf, p.stepped)}
    updated = _weights(before.run, before.tape.updated)
    return updated <= _weights(after.run, after.tape.updated | stepped)


def lost_weights_train(before: Transcript, after: Transcript) -> bool:
    """Of the weights that a loss depends on through the operation that PyTorch refused."""
    if (
        after.run.state.sees_all_gradients
    ):  # an array can also reach the loss unseen, as through a file
        refused = {leaf for leaf in before.tape.leaves if _is_among(leaf, before.tape.refused)}
        if _weights(before.run, refused) & idle_weights(after.run):
            return False
    losses = [e.readings for e in before.events if e.operation == ("differentiate",)]
    lost = [taint_of(roots) >> 1 for roots in losses]
    first = next((index for index, leaves in enumerate(lost) if leaves), 0)
    behind = {w for w in _meant_to_train(before.run) if _is_among(w, reduce(or_, lost, 0))}
    return _weights(before.run, behind) <= _put_to_work(after.run, after.tape.passes[first:])


def idle_weights(run: Run) -> set[Weight]:
    """Those that an optimizer holds and that could train, but that no backward reaches."""
    state = run.state
    held = {leaf for leaf in state.tape.leaves if _is_among(leaf, state.training.owned)}
    trainable = {leaf for leaf in held if leaf.requires_grad and state.training.learning.steps}
    return _weights(run, trainable) - _reached(run, state.tape.passes)


def _is_among(leaf: Tensor, bits: int) -> bool:
    return leaf.accumulator is not None and bool(leaf.accumulator.leaves & bits)


def _repeats(run: Run) -> list[Pass]:
    """The backward calls that the run comes to again."""
    first = {backward.moment.site: backward for backward in reversed(run.state.tape.passes)}
    return [p for p in run.state.tape.passes if p is not first[p.moment.site]]


def _reached(run: Run, passes: list[Pass]) -> set[Weight]:
    return _weights(run, {leaf for backward in passes for leaf in backward.reached})


def _put_to_work(run: Run, passes: list[Pass]) -> set[Weight]:
    """Those that they reach by more than a penalty on the weight itself, such as weight decay."""
    nodes = ancestry(root for backward in passes for root in backward.roots)
    users = (node for node in nodes if node.operation.strip("_") not in PENALTIES)
    used = {parent.leaf for node in users for parent in node.parents if parent.leaf}
    return _weights(run, used) & _reached(run, passes)


def _training_begins(run: Run) -> int:
    passes = run.state.tape.passes
    return int(passes[0].moment.time) if passes else run.vm.steps


def _meant_to_train(run: Run) -> set[Tensor]:
    """What an optimizer holds, or is updated by hand from its gradient. Where we see no optimizer,
    also the parameters and all else that is updated."""
    state, began = run.state, _training_begins(run)
    sees_optimizers = bool(state.training.owned) and not state.unplaced_optimizers

    def is_updated(leaf: Tensor) -> bool:
        writes = leaf.counter.writes + leaf.counter.untracked_writes
        return any(write.moment.time > began for write in writes)

    return {
        leaf
        for leaf in state.tape.leaves
        if _is_among(leaf, state.training.owned)
        or (leaf in state.tape.inspected and is_updated(leaf))
        or (not sees_optimizers and (leaf.is_parameter or is_updated(leaf)))
    }


def _weights(run: Run, leaves: set[Tensor]) -> set[Weight]:
    """Without those that a later iteration makes, of which two runs need not see equally many."""
    found: set[Weight] = set()
    began, made = _training_begins(run), Counter[str]()
    for leaf in run.state.tape.leaves:
        moment = leaf.created
        if moment.time < began or all(each.number == 1 for each in moment.rounds):
            made[maker := called_name(moment.site.node)] += 1
            if leaf in leaves:
                found.add((maker, made[maker]))
    return found
