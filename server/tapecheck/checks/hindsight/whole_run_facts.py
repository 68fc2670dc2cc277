"""Facts that hold only because of what a whole run did not do."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.facts import Fact, NeedlessRetain, StaleGradients
from tapecheck.autograd.graph import Pass
from tapecheck.checks.hindsight.empty_batches import constant_losses
from tapecheck.checks.hindsight.hidden_cuts import cut_off_losses
from tapecheck.checks.hindsight.interrupted_accumulation import interrupted_accumulations
from tapecheck.checks.hindsight.kept_graphs import averaged_weights, joins_in_loops, kept_graphs
from tapecheck.checks.hindsight.leaks import leaked_gradients
from tapecheck.checks.hindsight.suspected_cuts import suspected_cuts
from tapecheck.checks.hindsight.unseen_graphs import freed_unseen_graphs
from tapecheck.checks.learning.whole_run import learning_facts
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.data_parallel import Wrappers
from tapecheck.libraries.torch.state import Runtime
from tapecheck.runs.running import Run
from tapecheck.source.module import Site


def facts_of(run: Run) -> list[Fact]:
    """The tape's own, and those that show only at the end."""
    is_plain = not (run.scenario.flips or run.scenario.is_known_to_fail)
    is_settled = is_plain and run.is_complete and not _left_a_backward_out(run)
    leaks = list(leaked_gradients(run.state))
    leaking = {leak.moment.site for leak in leaks}  # clearing after the step would not mend these
    return [
        *constant_losses(run),
        *(
            fact
            for fact in run.state.tape.facts
            if not (type(fact) is StaleGradients and fact.moment.site in leaking)
        ),
        *cut_off_losses(run.state),
        *leaks,
        *interrupted_accumulations(run.state),
        *freed_unseen_graphs(run.state),
        *_reducer_failures(run),
        *(averaged_weights(run.state) if is_plain else ()),
        *(_in_hindsight(run.state) if is_settled else ()),
        *(suspected_cuts(run) if run.scenario.is_known_to_fail else learning_facts(run)),
    ]


def _reducer_failures(run: Run) -> Iterator[Fact]:
    if run.state.part(Wrappers).all:  # few programs need all this code
        from tapecheck.checks.data_parallel.failures import reducer_failures

        yield from reducer_failures(run)


def _left_a_backward_out(run: Run) -> bool:
    """Whether code that ran holds a backward that did not, which could use any graph."""
    state, module = run.state, run.reader.programs.module(run.entry.path)
    if not (state.sums or state.appended or state.explicit_retains or joins_in_loops(state)):
        return True
    ran = {site.node for p in state.tape.passes for site in p.moment.sites}
    scopes = [site for site in run.vm.called if site.module.path.is_absolute()]
    scopes += [] if run.entry.name else [Site(module, node) for node in module.tree.body]
    return any(
        isinstance(node, ast.Call)
        and node not in ran
        and syntax_clues.is_a_differentiation(scope.at(node))
        for scope in scopes
        for node in scope.nodes_mentioning("backward", "grad(")
    )


def _in_hindsight(state: Runtime) -> Iterator[Fact]:
    if state.sees_whole_program:
        yield from _needless_retains(state)
    yield from kept_graphs(state)


def _needless_retains(state: Runtime) -> Iterator[Fact]:
    by_site: dict[Site, list[Pass]] = {}
    for retaining in state.explicit_retains:
        by_site.setdefault(retaining.moment.site, []).append(retaining)
    # A loss that we cannot see into may share any graph that came before it.
    blind = (p.moment.time for p in state.tape.passes if not any(root.real for root in p.roots))
    last_blind = max(blind, default=0)
    for passes in by_site.values():
        if passes[0].moment.time < last_blind:
            continue
        if not any(p.was_needed_again or any(n.real for n in p.guesses) for p in passes):
            yield NeedlessRetain(passes[0].moment)
