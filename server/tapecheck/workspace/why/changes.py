"""What may have been otherwise in the run that failed: an option, a branch or the platform."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.releases import measured_versions
from tapecheck.runs.alternatives import alternatives_of
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.source.branch_syntax import arm_of, condition_of
from tapecheck.source.module import Site, called_name, has_position, last_name
from tapecheck.source.summaries import summary_of
from tapecheck.workspace.why import steering
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.trail import Trail

QUESTIONS_OF_KIND = ("isinstance", "type", "hasattr", "callable", "len")
ABOUT_REUSE = frozenset({"backward-twice", "saved-tensor-modified"})
ABOUT_WRITES = frozenset({"saved-tensor-modified", "leaf-modified", "view-modified"})


def is_about_a_write(symptom: Symptom) -> bool:
    return not ABOUT_WRITES.isdisjoint(symptom.rules)


def flips_for(run: Run, symptom: Symptom, trail: Trail) -> list[Flip]:
    """The likeliest to matter first."""
    found, places = alternatives_of(run), run.vm.chooser.alternatives
    scopes = {waypoint.scope for waypoint in trail.waypoints}

    def rank(flip: Flip) -> tuple[bool, bool, int]:
        selected = (each for place in places[flip] for each in _selected(flip, place))
        if is_about_a_write(symptom) and any(map(_passes_through, selected)):
            return False, False, -1
        known = (run.vm.branches.get(place) for place in places[flip])
        matters = any(branch is None or branch.matters for branch in known)
        bearing = (_bearing(place, symptom, scopes) for place in places[flip])
        return flip in found.quiet, not matters, -max(bearing, default=0)

    return sorted(found.flips, key=rank)


def forced_arms(run: Run, symptom: Symptom, trail: Trail) -> list[Scenario]:
    """Of the branches that no flip turns: a number or an edited constant may decide them."""
    if run.scenario.launch is not None and run.scenario.launch.is_given:
        return []
    flippable = set[Site]().union(*run.vm.chooser.alternatives.values())
    scopes = {waypoint.scope for waypoint in trail.waypoints}
    found = [
        (max(_bearing(part, symptom, scopes) for part in parts), branch, arm)
        for branch, arm in steering.untaken_arms(run)
        if branch not in flippable and run.vm.branches[branch].matters
        if _may_be_set_otherwise(test := condition_of(branch)) and not trail.settles(test.text)
        if (parts := arm_of(branch, arm) or arm_of(branch, not arm))
    ]
    found.sort(key=lambda each: -each[0])
    return [steering.forcing(run.scenario, branch, arm) for _, branch, arm in found]


def _may_be_set_otherwise(test: Site) -> bool:
    """Forcing a test of what kind a value is would leave the value as it was."""
    asks_for_a_kind = not summary_of(test).called_names.isdisjoint(QUESTIONS_OF_KIND)
    identities = (ast.Is, ast.IsNot)
    return not (asks_for_a_kind or any(isinstance(n, identities) for n in ast.walk(test.node)))


def late_turns(run: Run, symptom: Symptom) -> list[Scenario]:
    """A later batch may skip the code that builds a new graph, and leave the old one in place."""
    passes = run.state.tape.passes
    if not passes or ABOUT_REUSE.isdisjoint(symptom.rules):
        return []
    rounds, guesses = passes[0].moment.rounds, run.vm.chooser.guesses
    start = rounds[0].started if rounds else passes[0].moment.time
    found = [
        (known.first_taken[not arm], branch, arm)
        for branch, arm in steering.untaken_arms(run)
        if (known := run.vm.branches[branch]).matters and isinstance(branch.node, ast.If)
        if start < known.first_taken[not arm] < passes[0].moment.time
        if not guesses.isdisjoint(ast.walk(branch.node.test))
    ]
    found.sort(key=lambda each: each[0])
    return [steering.forcing(run.scenario, branch, arm, is_late=True) for _, branch, arm in found]


def _bearing(code: Site, symptom: Symptom, scopes: set[Site]) -> int:
    """How many signs it gives of having to do with the failure."""
    if not has_position(code.node):
        return 0
    is_of_the_kind = syntax_clues.writes if is_about_a_write(symptom) else syntax_clues.may_cure
    signs = (syntax_clues.differentiates(code), is_of_the_kind(code), scope_of(code) in scopes)
    return sum(signs)


def _selected(flip: Flip, place: Site) -> Iterator[Site]:
    """The statements of the arms that ask for the flip's very value."""
    for node in ast.walk(place.node):
        if isinstance(node, ast.If):
            values = (each.value for each in ast.walk(node.test) if isinstance(each, ast.Constant))
            yield from arm_of(place.at(node), True) if flip.answer in values else ()


def _passes_through(statement: Site) -> bool:
    """A layer that gives back its input lets a later write reach what an earlier one saved."""
    match statement.node:
        case ast.Assign(value=value) | ast.Return(ast.expr() as value):
            is_a_lambda = isinstance(value, ast.Lambda) and isinstance(value.body, ast.Name)
            return is_a_lambda or "Identity" in (called_name(value), last_name(value))
    return False


def other_platforms(run: Run) -> Iterator[Scenario]:
    """The log may come from another machine."""
    platform = run.scenario.platform
    if platform.device is None:
        yield run.scenario._replace(platform=platform._replace(device="cuda"))
    for version in sorted(measured_versions()):
        if version[:2] != platform.version[:2]:
            yield run.scenario._replace(platform=platform._replace(version=version, required_in=""))
