"""Evaluates conditions, and says which arm to take where we cannot know."""

from __future__ import annotations

import ast
import operator

from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths import branches, elif_chains
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    Object,
    Residue,
    Unknown,
    Value,
    ZeroOption,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.source.module import Site

COMPARISONS = {ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt"}
COMPARISONS[ast.GtE] = "ge"


def take_branch(vm: Machine, node: ast.If | ast.IfExp) -> bool:
    site, chooser = Site(vm.frame.module, node), vm.chooser
    if (branch := vm.branches.get(site)) is None:
        branch = vm.branches[site] = branches.Branch(vm, node)
    arms, matters = branch.arms, branch.matters
    if arms.leaves_loop is not None and vm.loop is not None and vm.loop.last_round:
        return test(vm, node.test, arms.leaves_loop, matters=False, chase=False)
    latch = branches.latch(vm, node, arms) if arms.latch else None
    wanted = arms.wanted and latch not in vm.closed_latches
    if chooser.descents:
        wanted = elif_chains.wanted_on_the_way(chooser, site, wanted)
    outer, chooser.branch = chooser.branch, site
    if node in vm.idle_branches and vm.loop is not None and vm.loop.awaits_a_guard():
        vm.idle_branches.remove(node)
    # In a function that a condition calls, any branch may decide that condition.
    chase = (matters or vm.in_branch) and node not in vm.idle_branches
    suggested = len(chooser.suggested)
    chooser.milestones = vm.milestones
    taken = test(vm, node.test, wanted, matters, chase)
    chooser.branch = outer
    if taken and len(chooser.suggested) > suggested and not branch.taken:
        elif_chains.suggest_later_arms(chooser, site)
    if taken and arms.is_a_check and not branch.has_passed and _passes_over_checks(vm):
        vm.gaps.note(Gap(gaps.PYTHON_ERROR, site.at(node.test), "an exception"))
        taken = False
    elif not taken:
        branch.has_passed = True
    if chooser.forced_arms and (forced := chooser.forced_arm(site.at(node.test))) is not None:
        taken = forced
    if taken not in branch.taken:
        branch.taken.add(taken)
        branch.first_taken[taken] = vm.steps
    if node.test in chooser.guesses and isinstance(node, ast.If):
        chooser.skipping.setdefault(site.at(node.test), node.orelse if taken else node.body)
    if taken and latch is not None:
        vm.closed_latches.add(latch)
    return taken


def _passes_over_checks(vm: Machine) -> bool:
    """Our picture of the input is likelier wrong than the input, unless a flip has changed it."""
    return vm.frame.origin is USER and not (any(vm.catching) or vm.chooser.flipped)


def test(
    vm: Machine, node: ast.expr, wanted: bool = True, matters: bool = True, chase: bool = True
) -> bool:
    """`matters`: the other answer is worth a further run. `chase`: and a loop's further round."""
    if type(node) is ast.UnaryOp and isinstance(node.op, ast.Not):
        return not test(vm, node.operand, not wanted, matters, chase)
    if type(node) is ast.BoolOp:
        return _test_each(vm, node, wanted, matters, chase)
    outer, vm.in_branch = vm.in_branch, True
    try:
        answer = _test_atom(vm, node, wanted, matters, chase)
    finally:
        vm.in_branch = outer
    if node in vm.chooser.guesses or vm.chooser.flipped:
        vm.chooser.note_outcome(node, answer)
    return answer


def _test_each(vm: Machine, node: ast.BoolOp, wanted: bool, matters: bool, chase: bool) -> bool:
    stops_at, suggested = isinstance(node.op, ast.Or), vm.chooser.suggested
    first = len(suggested)
    for part in node.values:
        before = len(suggested)
        if test(vm, part, wanted, matters, chase) == stops_at:
            if first < before == len(suggested) and ast.Call not in map(type, ast.walk(part)):
                vm.chooser.withdraw(first)  # as in `if x.is_cuda and gpus > 1`, with one GPU
            return stops_at
    return not stops_at


def _test_atom(vm: Machine, node: ast.expr, wanted: bool, matters: bool, chase: bool) -> bool:
    if isinstance(node, ast.Compare):
        value = evaluate_comparison(vm, node, wanted, matters, chase)
    else:
        _note_use_as_a_condition(vm, node, value := vm.evaluate(node), matters, chase)
    if isinstance(value, Object) and isinstance(node, (ast.Compare, ast.Call)):
        value = _as_asked_before(vm, node, value.truth(vm))
    return decide(vm, node, value, wanted, matters)


def _note_use_as_a_condition(
    vm: Machine, node: ast.expr, value: Value, matters: bool, chase: bool
) -> None:
    if chase and isinstance(value, Residue):
        arithmetic.note_guard(vm, node, operator.ne, value, 0)
    elif chase and isinstance(value, List) and value.absent is not None:
        arithmetic.note_guard(vm, node, operator.gt, value.size(), 0)
    elif isinstance(value, ZeroOption):
        _ask_about(vm, node, matters)
        arithmetic.note_option(vm, value, 0)
        vm.chooser.asking = None


def negation(vm: Machine, node: ast.expr) -> Value:
    """`not node`, as a value. A switch of which we know nothing stays unknown until it is used."""
    matters = bool(vm.rounds)
    if not isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
        return not test(vm, node, matters=matters)
    value = vm.evaluate(node)
    if type(value) is Unknown and value.prior is MISSING and value.answer is None:
        if resolve(value) is value:
            return arithmetic.negate(value)
    _note_use_as_a_condition(vm, node, value, matters, chase=True)
    answer = decide(vm, node, value, True, matters)
    vm.chooser.note_outcome(node, answer)
    return not answer


def _as_asked_before(vm: Machine, node: ast.expr, truth: bool | Unknown) -> Value:
    """Code that asks twice in the same words, as in `x.sum() > 0`, expects the same answer."""
    if isinstance(truth, bool) or truth.answer is not None or truth.prior is not MISSING:
        return truth
    if truth.formula.operation not in ("", "call") or vm.frame.origin is not USER:
        return truth  # the chooser relates these itself
    site, is_negated = Site(vm.frame.module, node), False
    words: tuple[object, ...] = (site.text,)
    if isinstance(node, ast.Compare) and len(node.ops) == 1 and type(node.ops[0]) in COMPARISONS:
        name = COMPARISONS[type(node.ops[0])]
        is_negated = name in arithmetic.NEGATED
        sides = (site.at(side).text for side in (node.left, *node.comparators))
        words = (arithmetic.NEGATED.get(name, name), *sides)
    first, was_negated = vm.asked.setdefault((vm.frame, vm.rounds, words), (truth, is_negated))
    return first if is_negated == was_negated else arithmetic.negate(first)


def decide(vm: Machine, node: ast.expr, value: Value, wanted: bool, matters: bool = True) -> bool:
    if not isinstance(value, Object):
        return bool(value)
    _ask_about(vm, node, matters)
    answer = vm.truth(value, wanted)
    vm.chooser.asking = None
    return answer


def _ask_about(vm: Machine, node: ast.expr, matters: bool) -> None:
    frame = vm.frame
    vm.chooser.asking = None if frame.origin is not USER else Site(frame.module, node)
    vm.chooser.is_worth_flipping = matters


def evaluate_comparison(
    vm: Machine, node: ast.Compare, wanted: bool = True, matters: bool = True, chase: bool = True
) -> Value:
    left = vm.evaluate(node.left)
    result: Value = True
    for index, comparator in enumerate(node.comparators):
        if result is not True and not decide(vm, node, result, wanted, matters):
            return False
        right = vm.evaluate(comparator)
        vm.at(node)
        _ask_about(vm, node, matters)
        for operand in (left, right):
            if type(operand) is Unknown and operand.value is not MISSING:
                vm.chooser.rely_on(operand)
        result = _compare(
            vm, type(node.ops[index]), left, right, wanted, comparator if chase else None
        )
        vm.chooser.asking = None
        left = right
    return result


def _compare(
    vm: Machine, sign: type[ast.cmpop], left: Value, right: Value, wanted: bool, key: object
) -> Value:
    if sign in COMPARISONS:
        return arithmetic.compare(vm, COMPARISONS[sign], left, right, key)
    positive = sign in (ast.Is, ast.In)
    if sign in (ast.Is, ast.IsNot):
        result = arithmetic.identical(left, right)
    else:
        result = arithmetic.contains(vm, right, left, wanted == positive, key)
    if not isinstance(result, (bool, Unknown)):
        result = vm.truth(result)
    return result if positive else arithmetic.negate(result)
