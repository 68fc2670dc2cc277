"""How far along a traceback's frames a run came, and which other answers may lead it further."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from tapecheck.interpreter.paths.branches import is_an_exit
from tapecheck.interpreter.paths.chooser import Flip, Turn
from tapecheck.interpreter.values import gaps
from tapecheck.libraries.torch.data_parallel import Wrappers, may_wrap
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.branch_syntax import arm_of, condition_of, statements_before
from tapecheck.source.module import Site, defined_name, has_position
from tapecheck.source.summaries import imported_names, summary_of
from tapecheck.workspace.why.trail import Trail, Waypoint


class Obstacle(NamedTuple):
    branch: Site
    arm: bool  # that leads on, and that the run never took


class Progress(NamedTuple):
    passed: int  # waypoints, counting those before the run's own entry point
    obstacle: Obstacle | None  # on the way to the next
    depth: tuple[int, ...]  # greater for a run that came further
    is_complete: bool = False


def progress_of(run: Run, trail: Trail) -> Progress:
    passed = trail.first_within(run.entry)
    for waypoint in trail.waypoints[passed:]:
        if not _has_entered(run, waypoint.scope):
            return _short_of(run, (passed, 0))
        if (obstacle := _obstacle_before(waypoint.statement, waypoint.scope, run)) is not None:
            return Progress(passed, obstacle, (passed, 1, obstacle.branch.span.start))
        if waypoint is trail.last and not _has_come_to(waypoint, run):
            return _short_of(run, (passed, 2))
        passed += 1
    if trail.is_distributed and not run.state.part(Wrappers).all:
        arms = untaken_arms(run)
        wrapping = (Obstacle(b, arm) for b, arm in arms if any(map(may_wrap, arm_of(b, arm))))
        return Progress(passed, next(wrapping, None), (passed, 0, len(run.vm.branches)))
    return Progress(passed, None, (passed, 1), is_complete=True)


def _short_of(run: Run, depth: tuple[int, int]) -> Progress:
    """The program may have given up on the way, as it does for a bad option or a missing file."""
    if (end := run.ended_at) is not None and end.kind is gaps.RAISED:
        for inner, outer in pairwise((end.site, *end.site.ancestors())):
            if outer in run.vm.branches:
                obstacle = Obstacle(outer, inner not in arm_of(outer, True))
                return Progress(depth[0], obstacle, (*depth, 0, len(run.vm.branches)))
    return Progress(depth[0], None, (*depth, 1))


def _has_entered(run: Run, scope: Site) -> bool:
    return isinstance(scope.node, ast.Module) or scope in run.vm.called


def _has_come_to(last: Waypoint, run: Run) -> bool:
    """Only a backward leaves a sure trace."""
    if not last.is_a_backward:
        return run.is_complete or any(last.holds(m.site) for m in run.state.tape.hazards)
    moments = [call.moment for call in run.state.backward_calls]
    moments += (backward.moment for backward in run.state.tape.passes)
    return any(last.holds(site) for moment in moments for site in moment.sites)


def _obstacle_before(statement: Site, scope: Site, run: Run) -> Obstacle | None:
    """The first branch in this function that always kept the run from the statement."""
    found, inner = list[Obstacle](), statement
    for outer in statement.ancestors():
        found += (each for s in statements_before(inner, outer) for each in _exits_in(s, run))
        if (known := run.vm.branches.get(outer)) is not None:
            arm = inner in arm_of(outer, True)
            found += [] if arm in known.taken else [Obstacle(outer, arm)]
        if (inner := outer) == scope:
            break
    return min(found, key=lambda each: each.branch.span.start, default=None)


def _exits_in(statement: Site, run: Run) -> Iterator[Obstacle]:
    known = run.vm.branches.get(statement)
    if known is not None and len(known.taken) == 1:
        [taken] = known.taken
        arm = arm_of(statement, taken)
        if arm and is_an_exit(arm[-1].node):
            yield Obstacle(statement, not taken)
        else:
            yield from (each for inner in arm for each in _exits_in(inner, run))


def ways_on(run: Run, progress: Progress, trail: Trail) -> list[Scenario]:
    """The likeliest first. An option that is changed stays so everywhere, unlike a forced arm."""
    scenario, suggested = run.scenario, run.vm.chooser.alternatives
    if (obstacle := progress.obstacle) is not None:
        flips = [flip for flip, branches in suggested.items() if obstacle.branch in branches]
        return [*changing(scenario, flips), forcing(scenario, obstacle.branch, obstacle.arm)]
    if progress.passed == len(trail.waypoints):
        return changing(scenario, [f for f in suggested if any(map(_may_distribute, suggested[f]))])
    names = _names_of(trail.waypoints[progress.passed].scope)
    flips = [flip for flip, places in suggested.items() if _mentions(flip, places, names)]
    flips.sort(key=lambda flip: str(flip.answer).lower().rpartition(".")[2] not in names)
    untaken = [
        forcing(scenario, branch, arm)
        for branch, arm in untaken_arms(run)
        if any(not names.isdisjoint(_lowered(part)) for part in arm_of(branch, arm))
    ]
    choices = [flip for flip in suggested if isinstance(flip.answer, str) and flip not in flips]
    named, around = [*changing(scenario, flips), *untaken], trail.around(progress.passed)
    filled = (each for way in (scenario, *named[:1]) for each in _with_loops_filled(way, around))
    return [*named, *filled, *changing(scenario, choices)]


def _with_loops_filled(scenario: Scenario, waypoints: list[Waypoint]) -> Iterator[Scenario]:
    """A loop over an option's default, such as an empty list, may have had no round."""
    for outer in (outer for each in waypoints for outer in each.statement.ancestors()):
        if isinstance(outer.node, ast.For):
            turn = Turn(outer.module.path, outer.at(outer.node.iter).text, True)
            yield scenario._replace(turns=scenario.turns | {turn})


def _may_distribute(branch: Site) -> bool:
    """Whether it uses `torch.distributed`, by that name or by an import."""
    if not has_position(branch.node):
        return False
    imports = imported_names(branch.module)
    used = (imports.get(name, "") for name in summary_of(branch).names)
    return any("torch.distributed" in text for text in (branch.text, *used))


def changing(scenario: Scenario, flips: list[Flip]) -> list[Scenario]:
    """One for each flip that asks what the scenario has not yet answered."""
    answered = {flip[:2] for flip in scenario.flips}
    return [scenario.with_flips(*scenario.flips, f) for f in flips if f[:2] not in answered]


def forcing(scenario: Scenario, branch: Site, arm: bool, is_late: bool = False) -> Scenario:
    turn = Turn(branch.module.path, condition_of(branch).text, arm, is_late)
    return scenario._replace(turns=scenario.turns - {turn._replace(arm=not arm)} | {turn})


def untaken_arms(run: Run) -> Iterator[tuple[Site, bool]]:
    for branch, known in run.vm.branches.items():
        if len(known.taken) == 1 and branch.module.path.is_absolute() and not known.arms.is_a_check:
            yield branch, True not in known.taken


def _names_of(scope: Site) -> set[str]:
    """By which a program may choose this function: its own, its class's and its file's."""
    names = [defined_name(each.node) for each in (scope, *scope.ancestors())]
    return {name.lower() for name in (*names, scope.module.path.stem) if name}


def _mentions(flip: Flip, places: set[Site], names: set[str]) -> bool:
    if isinstance(flip.answer, str) and flip.answer:
        answer = flip.answer.lower().rpartition(".")[2]
        if any(answer in name for name in names):
            return True
    return any(not names.isdisjoint(_lowered(place)) for place in places)


def _lowered(code: Site) -> set[str]:
    summary = summary_of(code)
    return {name.lower() for name in summary.names | summary.attributes}
