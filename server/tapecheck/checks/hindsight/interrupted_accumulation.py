"""Gradients that are cleared while they should be accumulating for a later step."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from tapecheck.autograd.facts import InterruptedAccumulation
from tapecheck.autograd.graph import Pass, Step
from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes.inline_edits import keyword_value
from tapecheck.checks.fixes.statement_edits import block_of
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.classes import Instance
from tapecheck.libraries.torch.state import Runtime
from tapecheck.source.local_values import assigned_value
from tapecheck.source.module import Site, has_position
from tapecheck.source.summaries import summary_of

ACCELERATOR = "_tapecheck_accelerator"  # of an optimizer that is used under its `accumulate`
NORMS = frozenset({"clip_grad_norm_", "clip_grad_norm", "get_total_norm", "grad_norm"})


def interrupted_accumulations(state: Runtime) -> Iterator[InterruptedAccumulation]:
    rounds: dict[object, list[Pass]] = {}  # of one backward call, in one execution of its loop
    for each in state.tape.passes:
        if each.accumulates and each.moment.rounds:
            rounds.setdefault((each.moment.sites, each.moment.rounds[-1].started), []).append(each)
    for passes in rounds.values():
        applied = [each for each in passes if each.steps]
        if not state.training.handled.keys().isdisjoint(passes):
            continue
        if not applied:
            yield from _never_applied(passes[0], state)
            continue
        if any(
            leaf in state.tape.inspected and not leaf.is_parameter for leaf in passes[0].reached
        ):
            continue  # it is made for the gradient of an input
        step = applied[0].steps[0]
        if step.assumption is None and applied[0].stepped & step.leaves:
            find = _seen if len(applied) < len(passes) else _supposed
            yield from filter(None, [find(passes, step, state.training.cleared_at)])


def _seen(
    passes: list[Pass], step: Step, cleared_at: dict[Pass, Moment]
) -> InterruptedAccumulation | None:
    """Steps that merely begin late, as after a warm-up, are no accumulation."""
    backward = passes[0].moment
    resumptions = sum(not one.steps and bool(other.steps) for one, other in pairwise(passes))
    if not (
        resumptions > (0 if passes[0].steps else 1)
        or not (_is_in_loop_of(backward, step.moment) or _tries_again(backward.rounds[-1].loop))
        or _accelerator_of(step) is not None
        or any(map(_periods, _guards_of(step.moment, backward)))
    ):
        return None
    for dropped in passes[:-1]:
        clearing = None if dropped.steps else cleared_at.get(dropped)
        if clearing and _is_in_loop_of(backward, clearing) and not _skips_a_step(clearing, step):
            return InterruptedAccumulation(clearing, dropped.moment, step.moment, False)
    return None


def _tries_again(loop: Site) -> bool:
    """A loop that ends once the gradients are good means to keep only the last."""
    return not summary_of(loop).kinds.isdisjoint((ast.Break, ast.While, ast.Return))


def _never_applied(dropped: Pass, state: Runtime) -> Iterator[InterruptedAccumulation]:
    """Of two backward calls before one step, with a clearing between them."""
    tape, clearing = state.tape, state.training.cleared_at.get(dropped)
    if clearing is None or tape.inspected or state.backward_hooks or state.unseen_steps:
        return
    if any(each.steps for each in tape.passes if each.moment.site == dropped.moment.site):
        return
    for later in tape.passes[tape.passes.index(dropped) + 1 :][:1]:
        moments = [dropped.moment, clearing, later.moment, *(s.moment for s in later.steps[:1])]
        if later.steps and {*later.reached} == {*dropped.reached} and _follow_plainly(moments):
            if not dropped.retains or dropped.was_needed_again:
                yield InterruptedAccumulation(clearing, dropped.moment, moments[-1], False)


def _follow_plainly(moments: list[Moment]) -> bool:
    """In this order in one block, with no norm of the gradients taken after the first."""
    if any(each.rounds != moments[0].rounds or each.stack != moments[0].stack for each in moments):
        return False
    block = block_of(moments[0].site.statement)
    places = [block.index(m.site.statement) for m in moments if m.site.statement in block]
    if len(places) < len(moments) or places != sorted(places):
        return False
    read = (summary_of(each) for each in block[places[0] + 1 : places[1]])
    return not any(NORMS & each.called or "grad" in each.attributes for each in read)


def _skips_a_step(clearing: Moment, step: Step) -> bool:
    """As in `if usable: step()`, `else: zero_grad()`, which drops gradients on purpose."""
    for guard in _guards_of(clearing, step.moment):
        arms = (guard.node.body, guard.node.orelse) if isinstance(guard.node, ast.If) else ()
        if any(map(guard.holds, step.moment.sites)) or any(
            isinstance(arm[-1], (ast.Continue, ast.Return)) for arm in arms if arm
        ):
            return True
    return False


def _supposed(
    passes: list[Pass], step: Step, cleared_at: dict[Pass, Moment]
) -> InterruptedAccumulation | None:
    """The run steps in each round, but the number of rounds to a step is a setting."""
    backward = passes[0].moment
    clearing = cleared_at.get(passes[0])
    if clearing is None or not _is_in_loop_of(backward, clearing) or _guards_of(clearing, backward):
        return None
    if any(map(_periods, _guards_of(backward, step.moment))) or _is_an_operand(clearing.site):
        return None
    if step.moment.rounds[: len(backward.rounds)] != backward.rounds:
        return None
    if (accelerator := _accelerator_of(step)) is not None:
        period = keyword_value(accelerator.created, "gradient_accumulation_steps")
        periods = [period] if period and clearing.rounds != backward.rounds else []
    else:
        periods = [p for guard in _guards_of(step.moment, backward) for p in _periods(guard)]
    if any(not isinstance(period.node, ast.Constant) for period in periods):
        return InterruptedAccumulation(clearing, backward, step.moment, True)
    return None


def _is_an_operand(call: Site) -> bool:
    return any(isinstance(outer.node, (ast.BoolOp, ast.IfExp)) for outer in call.ancestors())


def _accelerator_of(step: Step) -> Instance | None:
    found = (
        step.optimizer.attributes.get(ACCELERATOR) if isinstance(step.optimizer, Instance) else 0
    )
    return found if isinstance(found, Instance) else None


def _is_in_loop_of(backward: Moment, other: Moment) -> bool:
    return any(each[:2] == backward.rounds[-1][:2] for each in other.rounds)


def _guards_of(moment: Moment, beside: Moment) -> list[Site]:
    """The `if` statements that may skip one moment, and not the other."""
    shared = set(_arms_around(beside))
    return [branch for branch, arm in _arms_around(moment) if (branch, arm) not in shared]


def _arms_around(moment: Moment) -> Iterator[tuple[Site, bool]]:
    """An earlier `if` that ends in `continue` counts as one whose other arm holds the rest."""
    for site in filter(lambda each: has_position(each.node), moment.sites):
        scope = scope_of(site)
        for inner, outer in pairwise((site, *site.ancestors())):
            if isinstance(outer.node, ast.If) and inner.node is not outer.node.test:
                yield outer, inner.node in outer.node.body
            for _, block in ast.iter_fields(outer.node) if isinstance(inner.node, ast.stmt) else ():
                if isinstance(block, list) and inner.node in block:
                    earlier = block[: block.index(inner.node)]
                    yield from ((site.at(each), False) for each in earlier if _leaves(each))
            if outer == scope:
                break


def _leaves(statement: ast.AST) -> bool:
    return isinstance(statement, ast.If) and type(statement.body[-1]) in (ast.Continue, ast.Return)


def _periods(branch: Site) -> list[Site]:
    """The `n` of each `count % n` in its condition, or in a variable that this reads."""
    test = branch.at(branch.node.test) if isinstance(branch.node, ast.If) else branch
    names = (test.at(node) for node in ast.walk(test.node) if isinstance(node, ast.Name))
    return [
        test.at(node.right)
        for part in (test, *filter(None, map(assigned_value, names)))
        for node in ast.walk(part.node)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mod)
    ]
