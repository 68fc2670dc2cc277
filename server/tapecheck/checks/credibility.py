"""What several rules ask before they speak."""

from __future__ import annotations

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact
from tapecheck.autograd.graph import Cut
from tapecheck.checks.guesses import guesses_around, skipped_cures
from tapecheck.interpreter.values import gaps
from tapecheck.runs.running import Run


def hangs_on_assumed_input(fact: Fact, run: Run) -> bool:
    """Whether it would not fail, should the input of an uncalled `forward` need no gradients."""
    if not isinstance(fact, (facts.ModifiedSave, facts.ViewWrite)) or fact.node is None:
        return False
    nodes = (fact.node, fact.write.node if isinstance(fact, facts.ModifiedSave) else None)
    return all(node.leaves == run.state.assumed_input != 0 for node in nodes if node)


def is_no_write_to_data(fact: Fact, run: Run) -> bool:
    """Models often normalise their data in place."""
    return not (run.state.input_may_be_data and hangs_on_assumed_input(fact, run))


def is_in_training(fact: Fact, run: Run) -> bool:
    """An unseen caller may well have switched recording off, or passed other shapes."""
    return not run.entry.name or (bool(run.state.tape.passes) and run.entry.name[-1] != "forward")


def needs_no_guess(fact: Fact, run: Run, cut: Cut | None = None) -> bool:
    if skipped_cures(fact, run):
        return False
    guesses = set(guesses_around(fact.moments, run, loops=False))
    if cut is not None and cut.reason not in ("no_grad", "frozen"):
        guesses -= set(guesses_around([fact.moment], run))  # it fails whenever it is reached
    elif cut is not None and cut.reason == "no_grad" and run.vm.gaps.has(gaps.UNSEEN_CONTEXT):
        return False  # which may switch recording on again
    return not guesses
