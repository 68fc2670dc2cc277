"""Why a loss may have no graph, once a traceback has shown that one has none.

To the tape, what is computed from data that we cannot see may need gradients. Here it does not.
"""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.facts import ConstantLoss, NoGraph
from tapecheck.autograd.graph import Cut, Pass
from tapecheck.autograd.severances import severances_behind, severed_by
from tapecheck.checks.hindsight.empty_batches import suspected_constants
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.running import Run


def suspected_cuts(run: Run) -> Iterator[NoGraph | ConstantLoss]:
    tape = run.state.tape
    failing: list[Moment] = [f.moment for f in tape.facts if type(f) is NoGraph and not f.cut]
    for backward in tape.passes:
        if backward.outputs and not any(root.real for root in backward.roots):
            failing.append(backward.moment)
            for cut in _cuts_behind(backward, run):
                yield NoGraph(backward.moment, cut, needs_plain_data=True)
    for moment in failing:
        yield from suspected_constants(moment, run)


def _cuts_behind(backward: Pass, run: Run) -> Iterator[Cut]:
    """The latest first, since mending an earlier one alone would not help."""
    severed = [*severances_behind(backward.roots), *severed_by(backward.outputs[0].cut)]
    yield from (each.cut for each in sorted(severed, key=lambda each: -each.when.time))
    weights = [leaf for leaf in run.state.tape.leaves if leaf.is_parameter]
    if not severed and not any(weight.requires_grad for weight in weights):
        freezings = [weight.cut for weight in weights if weight.cut is not None]
        earlier = (cut for cut in freezings if cut.moment.time < backward.moment.time)
        yield from sorted(earlier, key=lambda cut: -cut.moment.time)[:1]
