"""What is said of a traceback that no run reproduced: how far one came, and what it did not see."""

from __future__ import annotations

from collections.abc import Iterator

from tapecheck.autograd.graph import Pass, ancestry
from tapecheck.checks.evidence import quote
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.libraries.configs.gap_kinds import UNREAD_CONFIGURATION
from tapecheck.runs.backward_status import placed_for_users, sightings
from tapecheck.source.branch_syntax import condition_of
from tapecheck.source.module import Site, defined_name
from tapecheck.workspace.insight import flow
from tapecheck.workspace.why.changes import ABOUT_REUSE
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.explanation import Remark
from tapecheck.workspace.why.search import Lead, Search
from tapecheck.workspace.why.trail import Trail

MOST_GAPS = 5


def remarks_on(search: Search) -> Iterator[Remark]:
    trail, count = search.trail, len(search.attempts.made)
    ending = ", after which the search reached its limit" if search.attempts.is_cut_short else ""
    yield Remark(f"no culprit was found in {count} {'run' if count == 1 else 'runs'}{ending}")
    if not search.leads:
        return
    lead = _most_telling(search.leads)
    place, words = _how_far(lead, trail)
    yield Remark(f"the run of {lead.run.entry.title} {words}", flow.span_of(place))
    yield from (found := gaps_of(search))
    if not found and lead.progress.is_complete:
        yield Remark(
            "no gap lies on its way: an option or the data matters, or the code has changed"
        )
    yield from map(Remark, _next_steps(lead, search.symptom, trail))


def gaps_of(search: Search) -> list[Remark]:
    spots = {}
    for gap in _gaps_on_the_way(_most_telling(search.leads), search.trail) if search.leads else ():
        if gap.kind not in (gaps.DETAIL_LIMIT, gaps.BRANCH_NOT_TAKEN):
            spot = flow.blind_spot(gap, flow.span_of(gap.site))
            spots[spot.message] = Remark(
                f"{spot.message}; to close this gap: {spot.hint}", spot.span
            )
    return list(spots.values())[:MOST_GAPS]


def _most_telling(leads: list[Lead]) -> Lead:
    """A function on its own knows too little of its arguments for its gaps to tell much."""
    scripts = (each for each in leads if each.progress.passed and not each.run.entry.name)
    return next(scripts, leads[0])


def _next_steps(lead: Lead, symptom: Symptom, trail: Trail) -> Iterator[str]:
    rule, scenario = symptom.rules[0], lead.run.scenario
    if rule == "no-graph" and scenario.entry.name and lead.progress.is_complete:
        yield f"a caller of {scenario.entry.title} may have switched recording off"
    elif not (scenario.launch and scenario.launch.is_given):
        yield "if the program was started with other options, give its command as a launch"
    if rule == "ddp-unused-parameter" and not symptom.parameters:
        yield "with `TORCH_DISTRIBUTED_DEBUG=INFO` set, the log names the unused parameters"
    elif rule in ABOUT_REUSE and not trail.forward:
        yield "after `torch.autograd.set_detect_anomaly(True)`, the log shows the failing forward"


def _how_far(lead: Lead, trail: Trail) -> tuple[Site, str]:
    passed, obstacle, _, is_complete = lead.progress
    if passed == len(trail.waypoints):
        outcome = "did not fail" if is_complete else "saw no `DistributedDataParallel`"
        return trail.last.statement, f"came to this line, where PyTorch raised, and {outcome}"
    ahead = trail.waypoints[passed]
    if obstacle is not None:
        test = condition_of(obstacle.branch)
        return test, f"did not get past {quote(test)}"
    if ahead.scope in lead.run.vm.called or not defined_name(ahead.scope.node) or not passed:
        return ahead.statement, "did not come to this line"
    name = defined_name(ahead.scope.node)
    return trail.waypoints[passed - 1].statement, f"was not followed from here into `{name}`"


def _gaps_on_the_way(lead: Lead, trail: Trail) -> Iterator[Gap]:
    run, passed = lead.run, lead.progress.passed
    yield from (
        placed_for_users(g, trail.last.statement)
        for g in run.vm.gaps.of_kind(gaps.UNREAD_IMPORT)[:1]
    )
    for sighting in sightings(run):
        yield from sighting.gaps if trail.last.holds(sighting.site) else ()
    met = [
        gap
        for each in run.state.tape.passes
        if trail.last.holds(each.moment.site)
        for gap in _handed_over(each)
    ]
    last_seen = trail.around(passed)
    met += [gap for gap in run.vm.gaps.gaps if any(each.holds(gap.site) for each in last_seen)]
    met += run.vm.gaps.of_kind(gaps.UNSEEN_CONFIGURATION)
    met += run.vm.gaps.of_kind(UNREAD_CONFIGURATION)
    for gap in (*filter(None, [run.ended_at]), *met):
        yield placed_for_users(gap, last_seen[0].statement)


def _handed_over(backward: Pass) -> Iterator[Gap]:
    """Where unseen code was given a part of its graph, which it may have freed or written."""
    yield from backward.unsure.values()
    for node in ancestry(backward.roots):
        yield from (node.unsure or {}).values()
