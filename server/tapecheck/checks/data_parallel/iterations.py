"""One iteration of a wrapped module, from its forward to its backward, and how well it was seen."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from tapecheck.autograd.graph import Node, Pass, Tensor, ancestry
from tapecheck.autograd.reducer import Arming
from tapecheck.checks.data_parallel.conditions import Conditions, may_vary
from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import Container
from tapecheck.interpreter.values.gaps import Gap, GapKind
from tapecheck.libraries.torch import gap_kinds
from tapecheck.libraries.torch.data_parallel import Wrapper
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, has_position

# The tape carries the graph across these, so that they hide no use of a parameter.
BRIDGED = frozenset(
    {
        *(gaps.UNSEEN_LIBRARY, gaps.UNSEEN_CALL, gaps.UNSEEN_CONTEXT),
        *(gap_kinds.UNMEASURED_OPERATOR, gap_kinds.UNSEEN_OPTIMIZER, gap_kinds.SKIPPED_STEPS),
    }
)
# What these made unknown may be one of the module's own parts.
LOSING_A_PART = frozenset(
    {gaps.COMPUTED_NAME, gaps.SHORTENED_LOOP, gaps.DETAIL_LIMIT, gap_kinds.UNMEASURED_OPERATOR}
)


class Iteration:
    def __init__(
        self, run: Run, wrapper: Wrapper, conditions: Conditions, arming: Arming, passes: list[Pass]
    ) -> None:
        self.run = run
        self.wrapper = wrapper
        self.conditions = conditions
        self.passes = passes
        self.result = wrapper.results[arming.moment.time]
        self.sight = wrapper.sights[passes[-1]]
        # Several forwards may serve one backward.
        armed = arming.moment.time
        ended = max((p.moment.time for p in wrapper.sights if p.moment.time < armed), default=0)
        before = [forward for forward in wrapper.forwards if forward.moment.time < armed]
        self.forward = next((each for each in before if each.moment.time > ended), before[-1])

    @cached_property
    def nodes(self) -> list[Node]:
        end, later = (
            self.passes[-1].moment.time,
            self.run.state.tape.nodes[self.forward.first_node :],
        )
        return list(takewhile(lambda node: node.moment is None or node.moment.time <= end, later))

    @cached_property
    def differentiated(self) -> set[Node]:
        return set(ancestry(root for backward in self.passes for root in backward.roots))

    @cached_property
    def scopes(self) -> set[Site]:
        """The functions that recorded something, and their callers."""
        moments = [node.moment for node in self.nodes if node.moment]
        moments += [self.forward.moment, self.passes[-1].moment]
        sites = {moment.site for moment in moments}.union(*{moment.stack for moment in moments})
        return {
            site if isinstance(site.node, ast.FunctionDef) else scope_of(site)
            for site in sites
            if has_position(site.node)
        }

    @cached_property
    def outer_scopes(self) -> set[Site]:
        """Those in which one call, outside any loop, holds both the forward and the backward."""
        backward = self.passes[-1].moment
        shared = set(self.forward.moment.stack).intersection(backward.stack)
        looping = {scope_of(each.loop) for each in backward.rounds if has_position(each.loop.node)}
        return {scope_of(call) for call in shared if has_position(call.node)} - looping

    def may_hold(self, site: Site) -> bool:
        """Whether this code may run between the start of the round and the backward."""
        scope, backward = scope_of(site), self.passes[-1].moment
        if scope not in self.scopes or scope in self.outer_scopes:
            return False
        for call in backward.sites:
            if has_position(call.node) and scope_of(call) == scope:
                loops = [each.loop for each in backward.rounds if scope_of(each.loop) == scope]
                starts = [s for s in self.forward.moment.sites if has_position(s.node)]
                is_repeated = loops and any(loops[0].holds(start) for start in starts)
                if site.span.start > call.span.end or (is_repeated and not loops[0].holds(site)):
                    return False
        return True

    @cached_property
    def gap_kinds(self) -> set[GapKind]:
        return set(self.sight.gap_counts - self.forward.sight.gap_counts)

    @property
    def gap_kinds_are_bridged(self) -> bool:
        return self.gap_kinds <= BRIDGED

    def _unseen_calls(self) -> Iterator[tuple[Node, Gap]]:
        made = self.run.state.unseen_values
        return ((n, made[n].origin) for n in self.nodes if n in made and n.operation == "call")

    @cached_property
    def may_call_any_part(self) -> bool:
        """Whether it calls something by a name or a position that is not known."""
        return gaps.COMPUTED_NAME in self.gap_kinds or any(
            gap.kind in LOSING_A_PART for _, gap in self._unseen_calls()
        )

    @cached_property
    def has_shortened_loops(self) -> bool:
        outer = {each.loop for each in self.forward.moment.rounds}
        rounds = {node.moment.rounds for node in self.nodes if node.moment}
        loops = {each.loop for nested in rounds for each in nested} - outer
        return not loops.isdisjoint(self.run.vm.shortened_loops)

    @cached_property
    def lacks_layers(self) -> bool:
        """Whether a module holds a list of which the run built only some items."""
        return any(
            isinstance(held, Container) and held.absent != 0
            for module in self.wrapper.modules
            for held in module.attributes.values()
        )

    def may_turn_later(self, branch: Site) -> bool:
        """In a round that was not run."""
        callers = {scope_of(site) for site in self.forward.moment.sites if has_position(site.node)}
        around = set(branch.ancestors()) - {each.loop for each in self.forward.moment.rounds}
        is_cut_short = self.has_shortened_loops
        is_cut_short |= self.lacks_layers and scope_of(branch) not in callers
        is_cut_short |= not around.isdisjoint(self.run.vm.shortened_loops)
        return is_cut_short and may_vary(branch)

    @cached_property
    def is_seen_whole(self) -> bool:
        """Whether no gap and no guess can hide a way from a parameter to the loss."""
        state, vm = self.run.state, self.run.vm
        one_sided = (site for site, known in vm.branches.items() if len(known.taken) == 1)
        return (
            self.gap_kinds_are_bridged
            and not self.may_call_any_part
            and not self.has_shortened_loops
            and not any(self.may_hold(b) and self.may_turn_later(b) for b in one_sided)
            and all(
                gap.kind is gaps.UNSEEN_LIBRARY
                for node, gap in self._unseen_calls()
                if node in state.unseen_members
            )
            and not any(map(self.may_hold, self.conditions.that_skip_code))
            and not any(map(self.may_hold, vm.gaps.stale_reads))
            and not any(map(self.may_hold, self.conditions.other_choices(self.scopes)))
            and not self._has_other_backwards
        )

    @property
    def _has_other_backwards(self) -> bool:
        start, end = self.forward.moment.time, self.passes[-1].moment.time
        later = [event.moment.time for event in self.wrapper.events if event.moment.time > end]
        return any(
            start < call.moment.time < min(later, default=self.run.vm.steps)
            and (call.walk is None or not call.walk.reached)
            for call in self.run.state.backward_calls
        )

    def was_handed_over(self, leaf: Tensor) -> bool:
        return leaf in self.sight.handed or leaf in self.wrapper.first_sight.handed

    def may_be_differentiated_unseen(self, leaf: Tensor) -> bool:
        return bool(leaf.accumulator and leaf.accumulator.leaves & self.sight.exposed_graphs)

    def dead_ends(self, leaves: list[Tensor]) -> list[Node]:
        """The last nodes that were computed from these, none of which a backward came to."""
        bits = self.run.state.training.mask(leaves)
        computed = [node for node in self.nodes if node.leaves & bits]
        used = {parent for node in computed for parent in node.parents}
        return [node for node in computed if node not in used]
