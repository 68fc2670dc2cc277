"""One network's backward, whose gradients stay in another network until that one's step.

Several losses may well feed one step. It is a leak only if each optimizer has a loss of its own,
and one loss merely passes through the other's network.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

from tapecheck.autograd.facts import LeakedGradients
from tapecheck.autograd.graph import Pass, Step, ancestry
from tapecheck.autograd.severances import severances_behind
from tapecheck.autograd.training import ADDITIVE
from tapecheck.libraries.torch.state import Runtime
from tapecheck.source.module import Site

DETACHING = ("detach", "data")


def leaked_gradients(state: Runtime) -> Iterator[LeakedGradients]:
    passes = [each for each in state.tape.passes if each.steps]
    if not any(len(each.steps) > 1 for each in passes):
        return
    served: dict[tuple[Site, ...], int] = {}  # the leaves of all that ever step next after a call
    for each in passes:
        served[each.moment.sites] = served.get(each.moment.sites, 0) | each.stepped
    for foreign in passes:
        yield from _before_both_steps(foreign, passes, state)
        first, *later = foreign.steps
        if first.assumption or not first.leaves & foreign.stepped:
            continue
        meant = served[foreign.moment.sites] | state.training.handled.get(foreign, 0)
        for step in later:
            if step.assumption or step.leaves & meant:
                continue
            own = [each for each in passes if _is_made_for(each, step)]
            if own and _takes_turns(foreign, own, step, state):
                yield LeakedGradients(step.moment, foreign.moment, first.moment, own[0].moment)


def _is_continued(backward: Pass) -> bool:
    """A graph that is retained for a further loss is one objective, taken in two parts."""
    return backward.retains and backward.was_needed_again


def _is_made_for(backward: Pass, step: Step) -> bool:
    is_applied = any(each.moment is step.moment for each in backward.steps)
    return is_applied and bool(backward.stepped & step.leaves)


def _takes_turns(foreign: Pass, own: list[Pass], step: Step, state: Runtime) -> bool:
    """Tasks that share a trunk each train something of their own with it, and end elsewhere."""
    mask, theirs = state.training.mask, foreign.steps[0].leaves
    if _is_continued(foreign) or foreign.steps[0].moment.time > own[0].moment.time:
        return False
    if any(mask(each.reached) & each.stepped & ~mask(foreign.reached) for each in own):
        return False
    if any(mask(each.reached) & theirs for each in own):
        return True
    return _passes_through(foreign, step.leaves, theirs)


def _before_both_steps(
    foreign: Pass, passes: list[Pass], state: Runtime
) -> Iterator[LeakedGradients]:
    """The optimizers step together, but a `detach` keeps the other loss to its own network."""
    if len(foreign.steps) < 2 or _is_continued(foreign) or foreign in state.training.handled:
        return
    for theirs, step in permutations(foreign.steps, 2):
        if step.assumption or theirs.assumption or step.leaves & theirs.leaves:
            continue
        if not (step.leaves & foreign.stepped and theirs.leaves & foreign.stepped):
            continue
        own = [each for each in passes if len(each.steps) == 1 and _is_made_for(each, step)]
        if any(each.steps[0].leaves & ~step.leaves for each in own):
            continue
        cuts = (cut for each in own for cut in severances_behind(each.roots))
        is_detached = any(s.leaves & theirs.leaves and s.cut.reason in DETACHING for s in cuts)
        if is_detached and _passes_through(foreign, step.leaves, theirs.leaves):
            yield LeakedGradients(step.moment, foreign.moment, theirs.moment, own[0].moment)


def _passes_through(backward: Pass, nearer: int, further: int) -> bool:
    """Whether it goes through the layers of some leaves on its way to the others."""
    return any(
        node.leaves & further and any(p.leaf and p.leaves & nearer for p in node.parents)
        for node in ancestry(backward.roots)
        if node.operation.strip("_") not in ADDITIVE
    )
