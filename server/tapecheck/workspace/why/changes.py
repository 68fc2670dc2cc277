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
from tapecheck.source.module import Site, has_position, last_name
from tapecheck.workspace.why import steering
from tapecheck.workspace.why.clues import Symptom
from tapecheck.workspace.why.trail import Trail

ABOUT_REUSE = frozenset({"backward-twice", "saved-tensor-modified"})
ABOUT_WRITES = frozenset({"saved-tensor-modified", "leaf-modified", "view-modified"})


def is_about_a_write(symptom: Symptom) -> bool:
    return not ABOUT_WRITES.isdisjoint(symptom.rules)


def flips_for(run: Run, symptom: Symptom, trail: Trail) -> list[Flip]:
    """The likeliest to matter first."""
    found, places = alternatives_of(run), run.vm.chooser.alternatives
    scopes = {waypoint.scope for waypoint in trail.waypoints}

    def rank(flip: Flip) -> tuple[bool, bool, int]:
        known = (run.vm.branches.get(place) for place in places[flip])
        matters = any(branch is None or branch.matters for branch in known)
        bearing = (_bearing(place, symptom, scopes) for place in places[flip])
        return flip in found.quiet, not matters, -max(bearing, default=0)

    return sorted(found.flips, key=rank)


def forced_arms(run: Run, symptom: Symptom, trail: Trail) -> list[Scenario]:
    """Of the branches on a switch at the top of a file, which the user may have edited."""
    scopes = {waypoint.scope for waypoint in trail.waypoints}
    found = [
        (max(_bearing(part, symptom, scopes) for part in parts), branch, arm)
        for branch, arm in steering.untaken_arms(run)
        if run.vm.branches[branch].matters and _is_a_switch(condition_of(branch))
        if (parts := arm_of(branch, arm) or arm_of(branch, not arm))
    ]
    found.sort(key=lambda each: -each[0])
    return [steering.forcing(run.scenario, branch, arm) for _, branch, arm in found]


def _is_a_switch(test: Site) -> bool:
    name = test.node.operand if isinstance(test.node, ast.UnaryOp) else test.node
    for statement in test.module.tree.body if isinstance(name, ast.Name) else ():
        match statement:
            case ast.Assign([ast.Name(assigned)], ast.Constant(bool())):
                if assigned == last_name(name):
                    return True
    return False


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


def other_platforms(run: Run) -> Iterator[Scenario]:
    """The log may come from another machine."""
    platform = run.scenario.platform
    if platform.device is None:
        yield run.scenario._replace(platform=platform._replace(device="cuda"))
    for version in sorted(measured_versions()):
        if version[:2] != platform.version[:2]:
            yield run.scenario._replace(platform=platform._replace(version=version, required_in=""))
