"""A loss that is cut off from all weights, but computed from data that we cannot see.

Such data may need gradients, for all that the tape knows. But if the step that follows finds
nothing to apply, the program has gone wrong either way.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from tapecheck.autograd.facts import NoGraph
from tapecheck.autograd.graph import Cut, Pass
from tapecheck.autograd.severances import severances_behind, severed_by
from tapecheck.autograd.training import StepCall
from tapecheck.libraries.torch.listings import Listings
from tapecheck.libraries.torch.state import Runtime
from tapecheck.source.module import method_name


def cut_off_losses(state: Runtime) -> Iterator[NoGraph]:
    passes = state.tape.passes
    if not passes or any(root.real for each in passes for root in each.roots):
        return
    if state.unseen_steps or state.tape.inspected:
        return
    backward = passes[0]
    step = next(
        (s for s in state.training.step_calls if s.moment.time > backward.moment.time), None
    )
    if (
        step is None
        or not backward.outputs
        or not backward.accumulates
        or any(weight.gap for weight in step.held)
    ):
        return
    if state.unseen_members.isdisjoint(backward.guesses):
        if (cut := _cut_of(backward, step, state)) is not None:
            yield NoGraph(backward.moment, cut, needs_plain_data=True)


def _cut_of(backward: Pass, step: StepCall, state: Runtime) -> Cut | None:
    if trainable := state.training.mask([weight for weight in step.held if weight.requires_grad]):
        severed = [*severances_behind(backward.roots), *severed_by(backward.outputs[0].cut)]
        behind = (each for each in severed if each.leaves & trainable)
        latest = max(behind, key=lambda each: each.when.time, default=None)
        return latest and latest.cut
    cuts = [weight.cut for weight in step.held if weight.cut and weight.cut.reason == "frozen"]
    if not state.part(Listings).stand_ins.isdisjoint(step.held) and any(map(_picks, cuts)):
        return None
    before = (cut for cut in cuts if cut.moment.time < backward.moment.time)
    return max(before, key=lambda cut: cut.moment.time, default=None)


def _picks(freezing: Cut) -> bool:
    """One leaf stands for all the weights of an unseen module, of which a loop may freeze some."""
    for site in freezing.moment.sites:
        for inner, outer in pairwise((site, *site.ancestors())):
            if isinstance(loop := outer.node, ast.For):
                is_plain = method_name(loop.iter).endswith("parameters")
                if not is_plain or isinstance(inner.node, ast.If):
                    return True
    return False
