"""Whether an edited program still trains all that the original meant to train."""

from __future__ import annotations

from collections import Counter

from tapecheck.analysis.runs import Run
from tapecheck.analysis.verification.transcript import Transcript
from tapecheck.autograd.graph import Pass, Tensor
from tapecheck.autograd.training import Learning
from tapecheck.checks.evidence import Proposal
from tapecheck.source.module import last_name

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
    trained = _reached(before, before.state.tape.passes) & meant
    if not trained <= _reached(after, after.state.tape.passes):
        return False
    repeats = _repeats(after)
    return not repeats or _reached(before, _repeats(before)) & meant <= _reached(after, repeats)


def updates_remain(before: Transcript, after: Transcript) -> bool:
    """Whether each weight that the program updates from a gradient still is, or is stepped."""
    passes = after.tape.passes
    stepped = {leaf for p in passes for leaf in p.reached if _is_among(leaf, p.stepped)}
    updated = _weights(before.run, before.tape.updated)
    return updated <= _weights(after.run, after.tape.updated | stepped)


def lost_weights_train(before: Transcript, after: Transcript) -> bool:
    """Of the weights that a loss depends on through the conversion that PyTorch refused."""
    lost = 0
    for event in before.events:
        for reading in event.readings if event.needs_flows else ():
            lost |= reading.lost_leaves
    behind = {leaf for leaf in _meant_to_train(before.run) if _is_among(leaf, lost)}
    return _weights(before.run, behind) <= _reached(after.run, after.tape.passes)


def _is_among(leaf: Tensor, bits: int) -> bool:
    return leaf.accumulator is not None and bool(leaf.accumulator.leaves & bits)


def _repeats(run: Run) -> list[Pass]:
    """The backward calls that the run comes to again."""
    first = {backward.moment.site: backward for backward in reversed(run.state.tape.passes)}
    return [p for p in run.state.tape.passes if p is not first[p.moment.site]]


def _reached(run: Run, passes: list[Pass]) -> set[Weight]:
    return _weights(run, {leaf for backward in passes for leaf in backward.reached})


def _training_begins(run: Run) -> int:
    passes = run.state.tape.passes
    return int(passes[0].moment.time) if passes else run.vm.steps


def _meant_to_train(run: Run) -> set[Tensor]:
    """What an optimizer holds. Where we see none, the parameters and what the program updates."""
    state, began = run.state, _training_begins(run)
    sees_optimizers = bool(state.training.owned) and not state.unplaced_optimizers

    def is_updated(leaf: Tensor) -> bool:
        writes = leaf.counter.writes + leaf.counter.untracked_writes
        return any(write.moment.time > began for write in writes)

    return {
        leaf
        for leaf in state.tape.leaves
        if _is_among(leaf, state.training.owned)
        or (not sees_optimizers and (leaf.is_parameter or is_updated(leaf)))
    }


def _weights(run: Run, leaves: set[Tensor]) -> set[Weight]:
    """Without those that a later iteration makes, of which two runs need not see equally many."""
    found: set[Weight] = set()
    began, made = _training_begins(run), Counter[str]()
    for leaf in run.state.tape.leaves:
        moment = leaf.created
        if moment.time < began or all(each.number == 1 for each in moment.rounds):
            made[maker := last_name(getattr(moment.site.node, "func", None))] += 1
            if leaf in leaves:
                found.add((maker, made[maker]))
    return found
