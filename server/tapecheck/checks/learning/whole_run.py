"""The facts about learning, one for each cause."""

from __future__ import annotations

from tapecheck.autograd.facts import Fact, StepWithoutGradients
from tapecheck.autograd.learning_facts import BlockedSample, BlockedWeights, DeadTerm
from tapecheck.checks.learning.blocked_samples import blocked_samples
from tapecheck.checks.learning.blocked_weights import blocked_weights
from tapecheck.checks.learning.dead_terms import dead_terms
from tapecheck.checks.learning.sight import saw_all_training
from tapecheck.checks.learning.unheld_weights import unheld_weights
from tapecheck.checks.learning.weights import Weights
from tapecheck.runs.running import Run


def learning_facts(run: Run) -> list[Fact]:
    applied = [each for each in run.state.tape.passes if each.accumulates and each.stepped]
    if not applied:
        return []
    saw_all = saw_all_training(run)
    weights, earlier = Weights(run, applied), run.state.tape.facts
    told = {f.cut.moment.site for f in earlier if isinstance(f, StepWithoutGradients) and f.cut}
    found: list[Fact] = []
    behind_cuts: list[BlockedWeights | BlockedSample | DeadTerm] = [
        *(blocked_weights(weights, run) if saw_all else ()),
        *dead_terms(weights, run),
        *(blocked_samples(weights, run) if saw_all else ()),
    ]
    for fact in behind_cuts:
        if fact.cut.moment.site not in told:
            told.add(fact.cut.moment.site)
            found.append(fact)
    return [*found, *(() if run.scenario.flips else unheld_weights(weights, run, saw_all))]
