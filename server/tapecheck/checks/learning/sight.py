"""Whether a run saw enough to say "never"."""

from __future__ import annotations

import ast

from tapecheck.autograd.graph import Node, Pass
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values import gaps
from tapecheck.libraries.torch import gap_kinds, syntax_clues
from tapecheck.runs.backward_status import backwards_by_scope
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, called_name, defined_name

# What these leave unknown is data, or was given its arguments' graphs.
KEEPING_GRAPHS = (
    *(gaps.UNSEEN_LIBRARY, gaps.UNSEEN_CALL, gaps.UNSEEN_ARGUMENT),
    *(gap_kinds.UNMEASURED_OPERATOR, gaps.UNSURE_LIBRARY),
)


def saw_all_training(run: Run) -> bool:
    if run.scenario.flips or run.vm.gaps.has(gap_kinds.UNSEEN_BACKWARD):
        return False
    if (end := run.ended_at) is not None and not _is_an_exit(end.site):
        return False
    is_hidden = any(call.walk is None for call in run.state.backward_calls)
    return not (is_hidden or _left_a_backward_out(run))


def _is_an_exit(site: Site) -> bool:
    return called_name(site.node) in ("exit", "quit") or (
        isinstance(site.node, ast.Raise) and "SystemExit" in site.text
    )


def _left_a_backward_out(run: Run) -> bool:
    """Other than in place of one that ran, as `loss.backward()` stands for a scaler's."""
    ran = {site for backward in run.state.tape.passes for site in backward.moment.sites}
    script = run.vm.importer.first.module
    entered = {site.node for site in run.vm.called} | {script.tree}
    # An unseen caller may call any function, and any method of a class that is in use.
    callable_in = {site.parent.node for site in run.vm.called if site.module.path.is_absolute()}
    for module in {site.module for site in ran if site.module.path.is_absolute()} | {script}:
        for scope, calls in backwards_by_scope(module).items():
            owner = module.parent(scope)
            is_callable = owner in callable_in or not isinstance(owner, ast.ClassDef)
            is_overridden = (defined_name(scope),) == run.entry.name[1:]
            if scope in entered or (run.entry.name and is_callable and not is_overridden):
                if not all(call in ran or _has_a_twin(call, ran) for call in calls):
                    return True
    return False


def _has_a_twin(call: Site, ran: set[Site]) -> bool:
    """Whether a backward that ran is in another arm of an `if` around it, with the same loss."""
    names = _names_in(call)
    for branch in call.ancestors():
        if isinstance(branch.node, ast.If):
            others = [s for s in ran if syntax_clues.is_a_differentiation(s) and branch.holds(s)]
            if any(names & _names_in(other) for other in others):
                return True
    return False


def _names_in(call: Site) -> set[str]:
    return {node.id for node in ast.walk(call.node) if isinstance(node, ast.Name)} - {"self"}


def may_have_lost_a_graph(backward: Pass, run: Run) -> bool:
    """Whether the loss holds an unknown that may stand for a tensor of the model."""
    gaps_of = run.state.unseen_values
    return any(
        (gap := gaps_of.get(node)) is not None and gap.kind not in KEEPING_GRAPHS
        for node in backward.guesses
    )


def is_in_the_same_training(moment: Moment, backward: Pass) -> bool:
    """What is computed once, before the loop, is meant to be a constant."""
    outermost = [each[:2] for each in backward.moment.rounds[:1]]
    return [each[:2] for each in moment.rounds[:1]] == outermost


def is_an_unseen_result(node: Node, backward: Pass) -> bool:
    """Of a call in this very iteration, which may have a graph of its own."""
    rounds = backward.moment.rounds
    is_here = node.leaf is None and node.moment.rounds[: len(rounds)] == rounds
    return is_here and not node.real and node.operation == "call"
