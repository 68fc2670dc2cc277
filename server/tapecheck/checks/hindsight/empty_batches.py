"""A loss that is a constant for some batches, such as one without a single label."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.autograd.facts import ConstantLoss, NoGraph
from tapecheck.autograd.graph import Pass, ancestry
from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes.inline_edits import names_bound, names_read
from tapecheck.checks.guesses import scopes_of
from tapecheck.interpreter.machine import Moment
from tapecheck.libraries.configs.locating import CHOSEN_FILE
from tapecheck.libraries.torch import batch_clues, syntax_clues
from tapecheck.runs.running import Run
from tapecheck.source.branch_syntax import arm_of, condition_of
from tapecheck.source.module import Site, called_name
from tapecheck.source.summaries import summary_of

BLANKS = frozenset({"zeros", "ones", "full", "empty"})
SCALING = frozenset({"mul", "rmul", "imul", "div", "truediv", "itruediv"})


class Turn(NamedTuple):
    """The first time that a run took one arm of a branch, which it had to guess or was told to."""

    time: int
    branch: Site
    conditions: list[Site]  # the parts of its test that were not evaluated
    taken: list[Site]
    skipped: list[Site]

    @property
    def is_about_the_batch(self) -> bool:
        return all(map(batch_clues.is_about_the_batch, self.conditions))

    @property
    def constants(self) -> list[Site]:
        """With those past it, if the other arm would have returned."""
        parts = list(self.taken)
        if not parts and self.skipped and isinstance(self.skipped[-1].node, ast.Return):
            scope = scope_of(self.branch)
            body = scope.node.body if isinstance(scope.node, ast.FunctionDef) else []
            parts = [scope.at(each) for each in body[-1:] if body[-2:-1] == [self.branch.node]]
        return [constant for part in parts for constant in batch_clues.constants_in(part)]


def constant_losses(run: Run) -> Iterator[ConstantLoss]:
    chooser, tape = run.vm.chooser, run.state.tape
    failing = [f.moment for f in tape.facts if type(f) is NoGraph and not (f.cut or f.of_input)]
    failing += [each.moment for each in tape.passes if _has_only_constants(each, run)]
    flips = [flip for flip in run.scenario.flips if flip.subject != CHOSEN_FILE]
    if not failing or (flips and chooser.flipped_node is None):
        return
    backward = min(failing, key=lambda moment: moment.time)
    earlier = (p.moment.time for p in tape.passes if p.moment.site == backward.site)
    since = max((time for time in earlier if time < backward.time), default=0)
    turns = sorted(_turns(run, since, backward.time), key=lambda turn: turn.time)
    causes = [turn for turn in turns if turn.is_about_the_batch and turn.constants]
    if flips:
        flipped = [turn for turn in turns if chooser.flipped_node in _nodes(turn.conditions)]
        if not flipped or not flipped[0].is_about_the_batch:
            return
        is_set_up = batch_clues.may_leave_a_constant_loss(flipped[0].branch)
        if not (flipped[0].constants or (is_set_up and _has_a_graph_otherwise(backward, run))):
            return
        others = [turn for turn in causes if turn not in flipped]
        causes = [*others, flipped[0]]
    if causes and not any(_may_avert(turn, causes, backward) for turn in turns):
        if not _is_in_a_try(backward):
            yield _fact(backward, causes)


def suspected_constants(backward: Moment, run: Run) -> Iterator[ConstantLoss]:
    """For a backward that found no graph: each unsure branch that put constants on its way."""
    earlier = (p.moment.time for p in run.state.tape.passes if p.moment.site == backward.site)
    since = max((time for time in earlier if time < backward.time), default=0)
    turns = sorted(_turns(run, since, backward.time), key=lambda turn: -turn.time)
    chooser = run.vm.chooser

    def is_changed(turn: Turn) -> bool:
        is_forced = chooser.forced_arm(condition_of(turn.branch)) is not None
        return is_forced or not set(chooser.flipped_at.values()).isdisjoint(_nodes(turn.conditions))

    for turn in sorted(turns, key=is_changed, reverse=True):
        fact = _fact(backward, [turn])
        if is_changed(turn) and not turn.constants:
            fact.constants = [fact.taken._replace(site=site) for site in _blanks(turn.taken)]
        if fact.constants:
            yield fact


def _blanks(statements: list[Site]) -> Iterator[Site]:
    """The new tensors that these return or assign, whatever their size."""
    for statement in statements:
        if isinstance(node := statement.node, (ast.Return, ast.Assign)) and node.value is not None:
            names = (called_name(part) for part in ast.walk(node.value))
            if any(name.removeprefix("new_").removesuffix("_like") in BLANKS for name in names):
                yield statement.at(node.value)


def _fact(backward: Moment, causes: list[Turn]) -> ConstantLoss:
    last = causes[-1]
    conditions = [each for turn in causes for each in turn.conditions]

    def then(site: Site) -> Moment:
        return Moment(site, (), (), last.time)

    return ConstantLoss(
        backward, then(last.branch), [*map(then, conditions)], [*map(then, last.constants)]
    )


def _nodes(sites: list[Site]) -> list[ast.AST]:
    return [site.node for site in sites]


def _has_only_constants(backward: Pass, run: Run) -> bool:
    """What unseen code has made is no more than a factor in it, such as a configured weight."""
    if not backward.accumulates or not backward.roots or any(root.real for root in backward.roots):
        return False
    unseen = run.state.unseen_values
    for node in ancestry(backward.roots):
        factors = 1 if node.operation.strip("_") in SCALING else 0
        if node.operation == "call" or sum(parent in unseen for parent in node.parents) > factors:
            return False
    return all(root.parents for root in backward.roots)


def _turns(run: Run, since: int, until: int) -> Iterator[Turn]:
    chooser = run.vm.chooser
    for site, branch in run.vm.branches.items():
        if not isinstance(node := site.node, (ast.If, ast.IfExp)):
            continue
        for answer, time in branch.first_taken.items():
            if since < time < until:
                parts = ast.walk(node.test)
                unsure = [
                    p for p in parts if p in chooser.guesses or p in chooser.flipped_at.values()
                ]
                arms = [arm_of(site, True), arm_of(site, False)]
                taken, skipped = arms if answer else reversed(arms)
                if unsure:
                    yield Turn(time, site, list(map(site.at, unsure)), taken, skipped)


def _has_a_graph_otherwise(backward: Moment, run: Run) -> bool:
    return any(
        each.moment.sites == backward.sites and not _has_only_constants(each, run)
        for each in run.state.tape.passes
    )


def _may_avert(turn: Turn, causes: list[Turn], backward: Moment) -> bool:
    """Whether this other guess may skip the backward for such a batch, or add to its loss."""
    if turn in causes or all(map(batch_clues.checks_for_numbers, turn.conditions)):
        return False
    is_later = turn.time > min(cause.time for cause in causes)
    leaves = any(isinstance(part.node, (ast.Return, ast.Continue)) for part in turn.skipped)
    holds = any(part.holds(site) for part in turn.taken for site in backward.sites)
    scope = scope_of(turn.branch)
    if leaves or holds:
        is_on_the_way = scope in scopes_of([backward])
        return is_later or (is_on_the_way and turn.is_about_the_batch)
    if is_later and any(map(syntax_clues.may_cure, turn.skipped)):
        return True
    for use in (*(cause.branch for cause in causes), backward.site):
        if use.node is not use.module.tree and scope_of(use) == scope:
            assigned = names_bound(use.statement) if use != backward.site else names_read(use)
            if any(_adds_to(part, assigned) for part in turn.skipped):
                return not turn.is_about_the_batch or is_later
    return False


def _adds_to(statement: Site, losses: set[str]) -> bool:
    return ast.Add in summary_of(statement).operators or not losses.isdisjoint(
        names_bound(statement)
    )


def _is_in_a_try(backward: Moment) -> bool:
    around = (outer.node for site in backward.sites for outer in site.ancestors())
    return any(
        handler.type is None
        or "Exception" in (caught := ast.unparse(handler.type))
        or "RuntimeError" in caught
        for node in around
        if isinstance(node, ast.Try)
        for handler in node.handlers
        if not any(isinstance(each, ast.Raise) for each in ast.walk(handler))
    )
