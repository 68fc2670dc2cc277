"""Whether an edited program still trains all that the original meant to train."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from tapecheck.analysis.runs import Run
from tapecheck.analysis.verification.transcript import Transcript
from tapecheck.autograd.graph import Pass, Tensor
from tapecheck.autograd.training import Learning
from tapecheck.checks.evidence import Proposal
from tapecheck.source.module import last_name

Weights = Counter[tuple[Path, str]]  # by the file and the call that make each, which edits keep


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
    passes, repeats = before.state.tape.passes, _repeats(after)
    if _weights(_reached(before, passes)) - _weights(_reached(after, after.state.tape.passes)):
        return False
    return not repeats or not (
        _weights(_reached(before, _repeats(before))) - _weights(_reached(after, repeats))
    )


def _repeats(run: Run) -> list[Pass]:
    """The backward calls that the run comes to again."""
    first = {backward.moment.site: backward for backward in reversed(run.state.tape.passes)}
    return [p for p in run.state.tape.passes if p is not first[p.moment.site]]


def _reached(run: Run, passes: list[Pass]) -> set[Tensor]:
    return meant_to_train(run, {leaf for backward in passes for leaf in backward.reached})


def meant_to_train(run: Run, leaves: Iterable[Tensor]) -> set[Tensor]:
    """What an optimizer holds or the program updates. Where we see neither, every parameter."""
    state = run.state
    began = state.tape.passes[0].moment.time if state.tape.passes else 0
    sees_optimizers = bool(state.training.owned) and not state.unplaced_optimizers

    def is_meant(leaf: Tensor) -> bool:
        if leaf.accumulator is not None and leaf.accumulator.leaves & state.training.owned:
            return True
        writes = leaf.counter.writes + leaf.counter.untracked_writes
        if any(write.moment.time > began for write in writes) and not sees_optimizers:
            return True
        return leaf.is_parameter and not sees_optimizers

    return set(filter(is_meant, leaves))


def _weights(leaves: Iterable[Tensor]) -> Weights:
    """Without those that a later iteration makes, of which two runs need not see equally many."""
    made = (leaf.created for leaf in leaves if leaf.created is not None)
    return Counter(
        (moment.site.module.path, last_name(getattr(moment.site.node, "func", None)))
        for moment in made
        if not any(each.number > 1 for each in moment.rounds)
    )


def updates_remain(before: Transcript, after: Transcript) -> bool:
    """Whether each weight that the program updates from a gradient still is, or is stepped."""
    owned = after.run.state.training.owned
    reached = {leaf for backward in after.tape.passes for leaf in backward.reached}
    stepped = {leaf for leaf in reached if after.tape.accumulator(leaf).leaves & owned}
    return not _weights(before.tape.updated) - _weights(after.tape.updated | stepped)


def lost_weights_train(before: Transcript, after: Transcript) -> bool:
    """Of the weights that a loss depends on through the conversion that PyTorch refused."""
    lost = 0
    for event in before.events:
        for reading in event.readings if event.needs_flows else ():
            lost |= reading.lost_leaves
    behind = [leaf for bit, leaf in enumerate(before.tape.leaves) if lost >> bit & 1]
    reached = _reached(after.run, after.tape.passes)
    return not _weights(meant_to_train(before.run, behind)) - _weights(reached)
