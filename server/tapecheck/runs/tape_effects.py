"""What a run did to the tape, in terms that another run and an edit leave comparable."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from tapecheck.autograd.graph import Node, ancestry
from tapecheck.libraries.torch.data_parallel import Wrappers
from tapecheck.runs.running import Run
from tapecheck.source.module import Module, Site, has_position


class Footprint(NamedTuple):
    """How often a loop repeats something does not count, once it has repeated it at all."""

    graphs: int  # a hash of the operations, links, cuts, backward calls and facts
    hazards: frozenset[int]

    def covers(self, other: Footprint) -> bool:
        return self.graphs == other.graphs and self.hazards >= other.hazards


def footprint_of(run: Run) -> Footprint:
    tape = run.state.tape
    name = cache(lambda site: site.text_or_empty)
    events: set[tuple[object, ...]] = {(run.is_complete, *run.limits_met)}
    for backward in tape.passes:
        repeats = [each.number > 1 for each in backward.moment.rounds]
        events.add((name(backward.moment.site), backward.retains, *repeats))
    for wrapper in run.state.part(Wrappers).all:  # DDP fails if one iteration leaves a layer out
        events.update((len(backward.reached),) for backward in wrapper.sights)
    for node in _differentiated(run):
        here = name(node.moment.site)
        events.add((here, node.operation, *[parent.operation for parent in node.parents]))
        for save in node.saved:
            later = save.counter.writes[save.version : save.version + 1]
            events.add((here, save.role, name(later[0].moment.site) if later else ""))
    events.update(tuple(map(name, moment.sites)) for moment in tape.detachings)
    events.update((name(fact.moment.site), type(fact)) for fact in tape.facts)
    hazards = {moment.sites for moment in tape.hazards}
    return Footprint(hash(frozenset(events)), frozenset(hash((*map(name, s),)) for s in hazards))


def lines_at_work(run: Run) -> set[tuple[Module, int]]:
    """Those that left a part of the footprint, or called code that did."""
    tape = run.state.tape
    moments = [node.moment for node in _differentiated(run)] + tape.detachings + tape.hazards
    sites: set[Site] = {moment.site for moment in moments}
    sites.update(*{moment.stack for moment in moments})
    return {(site.module, site.node.lineno if has_position(site.node) else 0) for site in sites}


def _differentiated(run: Run) -> list[Node]:
    roots = (root for backward in run.state.tape.passes for root in backward.roots)
    return [node for node in ancestry(roots) if node.leaf is None and node.real]
