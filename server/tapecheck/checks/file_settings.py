"""What the values in configuration files have to do with a fact."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Premise, quote, scope_of
from tapecheck.checks.findings import Place
from tapecheck.checks.guesses import may_prevent, scopes_of, sites_and_layers
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.libraries.configs.locating import CHOSEN_FILE
from tapecheck.libraries.torch import syntax_clues
from tapecheck.runs.running import Run
from tapecheck.source.branch_syntax import arm_of
from tapecheck.source.module import Site

MOST_RELATED_SETTINGS = 3
EXITS = (ast.Return, ast.Continue, ast.Break)


class Decided(NamedTuple):
    """A branch that hung on a setting."""

    site: Site
    taken: list[Site]
    skipped: list[Site]

    def leads_to(self, sites: list[Site]) -> bool:
        """Whether one of these lies in the arm that was taken, or past an exit that was not."""
        if self.skips_an_exit:
            later = (site for site in sites if scope_of(site) == scope_of(self.site))
            if any(site.span.start >= self.site.span.end for site in later):
                return True
        return any(part.holds(site) for part in self.taken for site in sites)

    @property
    def adds_a_backward(self) -> bool:
        has_one = (any(map(syntax_clues.differentiates, arm)) for arm in (self.taken, self.skipped))
        return tuple(has_one) == (True, False)

    @property
    def skips_an_exit(self) -> bool:
        return bool(self.skipped) and isinstance(self.skipped[-1].node, EXITS)

    @property
    def only_skips(self) -> bool:
        is_idle = all(isinstance(part.node, (*EXITS, ast.Pass)) for part in self.taken)
        return is_idle and not self.skips_an_exit


def guessed_files(run: Run) -> Iterator[Premise]:
    state = run.state.configurations
    if state.choice is not None and state.choice.file is not None:
        yield Premise(f"{CHOSEN_FILE} is {quote(state.name_of(state.choice.file))}")
    yield from (Premise(f"`{key}` is {option!r}", key) for key, option in state.guessed.items())


def is_hypothetical(run: Run) -> bool:
    """Whether it supposes an answer that the project does not give. Another file is none."""
    return any(flip.subject != CHOSEN_FILE for flip in run.scenario.flips)


def has_the_wrong_file(run: Run) -> bool:
    """A file that we only guessed, and that lacks a key which the program needs, is another's."""
    state = run.state.configurations
    errors = run.vm.gaps.of_kind(gaps.PYTHON_ERROR) if state.is_guessed else ()
    return (state.is_guessed and state.lacks_an_attribute) or any(map(_is_a_missing_key, errors))


def _is_a_missing_key(error: Gap) -> bool:
    match error.subject, error.site.node:
        case "KeyError", ast.Subscript(_, ast.Constant(str())):
            return not any(isinstance(outer.node, ast.Try) for outer in error.site.ancestors())
    return False


def merely_skips_a_cure(fact: Fact, run: Run) -> bool:
    """A file that switches a cure on was written by someone who knows that it is needed."""
    settings = run.state.configurations.settings
    labels = [flip.subject for flip in run.scenario.flips if flip.subject in settings]
    if not (branches := [each for label in labels for each in _decided_by(run).get(label, ())]):
        return False
    if all(each.only_skips for each in branches):
        return True
    leading = [each for each in branches if each.leads_to(sites_and_layers(fact))]
    if any(syntax_clues.may_cure(part) for each in branches for part in each.skipped):
        return not any(each.adds_a_backward for each in leading)
    return not leading and any(
        may_prevent(each.skipped, fact) and not may_prevent(each.taken, fact) for each in branches
    )


def places_behind(fact: Fact, run: Run) -> list[Place]:
    """The settings that lead the run to this fact, or past its cure."""
    settings = run.state.configurations.settings
    if not settings:
        return []
    sites, scopes = sites_and_layers(fact), scopes_of(fact.moments)
    labels = {flip.subject: "this value is changed" for flip in run.scenario.flips}
    for label, branches in _decided_by(run).items():
        if any(each.leads_to(sites) for each in branches):
            labels.setdefault(label, "this setting leads there")
        elif any(scope_of(b.site) in scopes and may_prevent(b.skipped, fact) for b in branches):
            labels.setdefault(label, "this setting skips code that may prevent it")
    places = (Place(settings[name].span, text) for name, text in labels.items() if name in settings)
    return [place for place in places if place.span.text][:MOST_RELATED_SETTINGS]


def _decided_by(run: Run) -> dict[str, list[Decided]]:
    found: dict[str, list[Decided]] = {}
    for flip, sites in run.vm.chooser.alternatives.items():
        for site in sites if flip.subject in run.state.configurations.settings else ():
            if (branch := run.vm.branches.get(site)) and isinstance(site.node, (ast.If, ast.IfExp)):
                arms = {True: arm_of(site, True), False: arm_of(site, False)}
                taken = [part for answer in branch.taken for part in arms.pop(answer)]
                skipped = [part for arm in arms.values() for part in arm]
                found.setdefault(flip.subject, []).append(Decided(site, taken, skipped))
    return found
