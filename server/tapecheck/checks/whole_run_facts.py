"""Facts that hold only because of what a whole run did not do."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from tapecheck.autograd.assumptions import Claim
from tapecheck.autograd.facts import Accumulation, Fact, NeedlessRetain, StaleGradients
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.checks.data_parallel.failures import reducer_failures
from tapecheck.checks.empty_batches import constant_losses
from tapecheck.checks.hidden_cuts import cut_off_losses
from tapecheck.checks.interrupted_accumulation import interrupted_accumulations
from tapecheck.checks.leaks import leaked_gradients
from tapecheck.checks.unseen_graphs import freed_unseen_graphs
from tapecheck.interpreter.machine import Moment
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.state import Runtime
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, defined_name


def facts_of(run: Run) -> list[Fact]:
    """The tape's own, and those that show only at the end."""
    is_settled = run.is_complete and not run.scenario.flips and not _left_a_backward_out(run)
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
        *reducer_failures(run),
        *(_in_hindsight(run.state) if is_settled else ()),
    ]


def _left_a_backward_out(run: Run) -> bool:
    """Whether code that ran holds a backward that did not, which could use any graph."""
    state, module = run.state, run.reader.programs.module(run.entry.path)
    if not (state.sums or state.appended or state.explicit_retains):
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
    sums: dict[Site, list[tuple[Moment, Node]]] = {}
    totals: dict[Site, list[Node]] = {}
    for node in state.sums:
        totals.setdefault(node.moment.site, []).append(node)
    for site, nodes in totals.items():
        is_running = any(earlier in later.parents for earlier, later in pairwise(nodes))
        if is_running and not any(node.last_pass for node in nodes):
            own = set(nodes)
            addends = (
                (node, [p for p in node.parents if p.real and p not in own]) for node in nodes
            )
            sums[site] = [(node.moment, parents[-1]) for node, parents in addends if parents]
    lists: dict[tuple[Site, int], list[tuple[Moment, Node]]] = {}
    sizes: dict[tuple[Site, int], int] = {}
    used: set[Site] = set()
    for moment, container, size, node in state.appended:
        key = moment.site, id(container)
        if size > sizes.get(key, 0):
            lists.setdefault(key, []).append((moment, node))
        sizes[key] = size
        if node.last_pass is not None and not _in_round_of(node.last_pass, moment):
            used.add(moment.site)
    groups = [(False, kept) for kept in sums.values()]
    groups += [(True, kept) for (site, _), kept in lists.items() if site not in used]
    for in_list, kept in groups:
        if (fact := _accumulation(state, kept, in_list)) is not None:
            yield fact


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


def _in_round_of(backward: Pass, kept: Moment) -> bool:
    return bool(backward.moment.rounds[: len(kept.rounds)] == kept.rounds)


def _accumulation(state: Runtime, kept: list[tuple[Moment, Node]], in_list: bool) -> Fact | None:
    """Successive rounds of one loop must each add a whole graph of their own."""
    for (before, first), (moment, second) in pairwise(kept):
        same_loop = [r[:2] for r in before.rounds] == [r[:2] for r in moment.rounds]
        if not same_loop or before.rounds == moment.rounds:
            continue
        if first.leaves != second.leaves or second.leaf or second.assumption:
            return None
        graph = [node for node in ancestry([second]) if node.leaf is None and node.real]
        if not set(graph).isdisjoint(ancestry([first])):
            return None
        if any(_may_have_no_graph(node) for node in (second, *second.parents)):
            return None
        if passes := [node.freed_by for node in graph if node.freed_by]:
            is_own = all(_in_round_of(backward, moment) for backward in passes)
            return Accumulation(moment, in_list, passes[0]) if is_own else None
        # A layer's output that is kept for the rest of one forward is no leak, hence the stack.
        has_activations = sum(bool(node.saved) for node in graph) > 1
        may_be_picked = any(not root.real for p in state.tape.passes for root in p.roots)
        is_unused = not may_be_picked and not any(node.last_pass for node in graph)
        if state.sees_whole_program and has_activations and is_unused and not _in_forward(moment):
            return Accumulation(moment, in_list, None)
        return None
    return None


def _may_have_no_graph(node: Node) -> bool:
    return node.assumption is not None and node.assumption.claim is Claim.PASSES_GRADIENTS


def _in_forward(moment: Moment) -> bool:
    loop = moment.rounds[-1].loop
    return any(defined_name(outer.node) == "forward" for outer in loop.ancestors())
