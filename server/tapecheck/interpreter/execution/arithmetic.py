"""Arithmetic and comparisons."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.chooser import SMALL_WEIGHT, Chooser, Flip, resolve
from tapecheck.interpreter.paths.guards import Guard
from tapecheck.interpreter.values.constants import bounded, too_large
from tapecheck.interpreter.values.containers import List, may_be_equal, same, sequence_contains
from tapecheck.interpreter.values.objects import (
    MISSING,
    NotedNone,
    Object,
    Option,
    Quotient,
    Residue,
    Unknown,
    Value,
    ZeroOption,
    bare,
    is_constant,
    is_number,
)

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine

MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le", "eq": "eq", "ne": "ne"}
NEGATED = {"le": "gt", "ge": "lt", "ne": "eq"}
WIDE_FORMAT = re.compile(r"%[^a-zA-Z%]*(\d{3}|\*)")


def binary(vm: Machine, name: str, left: Value, right: Value, in_place: bool = False) -> Value:
    """`name` is that of the special method: "add" for `__add__`."""
    if type(left) is Unknown or type(right) is Unknown:
        left, right = resolve(left), resolve(right)
        if isinstance(right, NotedNone):
            left = None  # so that it is the one to answer
    if isinstance(left, Object):
        if in_place and (result := left.operate(vm, f"__i{name}__", right)) is not MISSING:
            return result
        if isinstance(right, Object) and right.overrides(left, f"__r{name}__"):
            if (result := right.operate(vm, f"__r{name}__", left)) is not MISSING:
                return result
        if (result := left.operate(vm, f"__{name}__", right)) is not MISSING:
            return result
    if isinstance(right, Object):
        if (result := right.operate(vm, f"__r{name}__", left)) is not MISSING:
            return result
    elif not isinstance(left, Object):
        return _fold(vm, name, left, right)
    if name == "mul" and ((is_number(left) and left == 0) or (is_number(right) and right == 0)):
        return 0
    if name == "mod" and is_number(left) and left == 0:
        return 0
    if isinstance(left, Unknown):
        return left.derive(name, right)
    return right.derive(f"r{name}", left) if isinstance(right, Unknown) else Unknown()


def _fold(vm: Machine, name: str, left: Value, right: Value) -> Value:
    if _would_be_huge(name, left, right):
        return too_large(vm)
    try:
        result = getattr(operator, f"__{name}__")(left, right)
    except (ArithmeticError, TypeError, ValueError):
        return Unknown()
    if name == "mod" and isinstance(left, int) and isinstance(right, int):
        result = Residue(result)
        result.dividend, result.modulus = left, right
    elif name == "floordiv" and vm.in_branch and isinstance(left, int) and isinstance(right, int):
        result = Quotient(result)
        result.dividend, result.divisor = left, right
    return bounded(vm, result)


def _would_be_huge(name: str, left: Value, right: Value) -> bool:
    if isinstance(left, int) and isinstance(right, int):
        if name == "pow":
            return left.bit_length() * right > limits.INTEGER_BITS
        return name == "lshift" and right > limits.INTEGER_BITS
    if name == "mul":
        sequence, count = (right, left) if isinstance(left, int) else (left, right)
        if isinstance(sequence, (str, bytes, tuple)) and isinstance(count, int):
            return len(sequence) * count > limits.STRING_LENGTH
    if name == "mod" and isinstance(left, (str, bytes)):
        return isinstance(left, bytes) or not is_constant(right) or bool(WIDE_FORMAT.search(left))
    return False


def unary(vm: Machine, name: str, operand: Value) -> Value:
    operand = resolve(operand)
    if isinstance(operand, Object):
        result = operand.operate(vm, f"__{name}__")
        return Unknown() if result is MISSING else result
    function: Callable[[Value], Value] = getattr(operator, name)
    try:
        return function(operand)
    except TypeError:
        return Unknown()


def negate(value: Value) -> Value:
    return value.derive("not") if isinstance(value, Unknown) else not value


def compare(vm: Machine, name: str, left: Value, right: Value, key: object = None) -> Value:
    """`key` names this comparison to the running loop, which will try to see it change."""
    if type(left) is Unknown or type(right) is Unknown:
        left, right = resolve(left), resolve(right)
    function: Callable[[Value, Value], Value] = getattr(operator, name)
    if is_number(left) and is_number(right):
        note_guard(vm, key, function, left, right)
        note_option(vm, left, right)
        return function(left, right)
    for subject, method, other in ((left, name, right), (right, MIRRORED[name], left)):
        if isinstance(subject, Object):
            result = subject.operate(vm, f"__{method}__", other)
            if result is not MISSING:
                return result
    if isinstance(right, Unknown) and not isinstance(left, Unknown):
        name, left, right = MIRRORED[name], right, left
    if isinstance(left, Unknown):
        if name in NEGATED:
            return negate(left.derive(NEGATED[name], right))
        return left.derive(name, right)
    if is_constant(left) and is_constant(right):
        note_option(vm, left, right)
        try:
            return function(left, right)
        except TypeError:
            return Unknown()
    if name in ("eq", "ne"):
        equal = _structurally_equal(left, right)
        return equal if name == "eq" else negate(equal)
    return Unknown()


def _structurally_equal(left: Value, right: Value) -> Value:
    if not (isinstance(left, (List, tuple)) and isinstance(right, (List, tuple))):
        return left is right or (may_be_equal(left, right) and Unknown())
    first, second = (side if isinstance(side, List) else List(side) for side in (left, right))
    if first.absent != 0 or second.absent != 0:
        return Unknown()
    if len(first.items) != len(second.items):
        return False
    pairs = list(zip(first.items, second.items, strict=True))
    if all(same(*pair) for pair in pairs):
        return True
    return False if all(is_constant(pair) for pair in pairs) else Unknown()


def identical(left: Value, right: Value) -> Value:
    left, right = resolve(left), resolve(right)
    if isinstance(left, NotedNone) or isinstance(right, NotedNone):
        left, right = bare(left), bare(right)
    if isinstance(right, Unknown):
        left, right = right, left
    if left is right or not isinstance(left, Unknown):
        return same(left, right) and isinstance(left, bool) == isinstance(right, bool)
    if left.name:
        return False
    return left.derive("eq", right)


def contains(vm: Machine, container: Value, value: Value, wanted: bool, key: object) -> Value:
    container, value = resolve(container), resolve(value)
    items = container.items if isinstance(container, List) and container.absent == 0 else container
    if isinstance(items, (tuple, list)) and len(items) <= 16 and all(map(is_constant, items)):
        return any(
            vm.truth(compare(vm, "eq", value, item, key and (key, index)), wanted)
            for index, item in enumerate(items)
        )
    if isinstance(container, Object):
        return container.contains(vm, value)
    if isinstance(value, Unknown):
        return value.derive("in", container)
    if isinstance(container, tuple):
        return sequence_contains(container, value, exact=True)
    if isinstance(container, str) and isinstance(value, str):
        return value in container
    return value in container if isinstance(container, range) and type(value) is int else Unknown()


def note_guard(
    vm: Machine, key: object, function: Callable[[float, float], Value], left: float, right: float
) -> None:
    if vm.loop is None or key is None or key in vm.loop.guards:
        return
    if isinstance(left, Residue):
        vm.loop.guards[key] = Guard(function, left.dividend, right, left.modulus, vm.in_branch)
    elif isinstance(left, Quotient):
        guard = Guard(function, left.dividend, right, None, vm.in_branch, left.divisor)
        vm.loop.guards[key] = guard
    else:
        vm.loop.guards[key] = Guard(function, left, right, None, vm.in_branch)


def note_option(vm: Machine, left: Value, right: Value) -> None:
    """A condition compares these. If one is an option's default, another value is worth a run."""
    for option, other in ((left, right), (right, left)):
        if isinstance(option, Option) and type(other) is str:
            for choice in [other] if option != other else _later_choices(vm.chooser):
                vm.chooser.suggest(Flip(None, option.flag, choice))
        elif isinstance(option, ZeroOption) and other == 0:
            vm.chooser.suggest(Flip(None, option.flag, SMALL_WEIGHT))


def _later_choices(chooser: Chooser) -> list[str]:
    """What the `elif`s after the present condition compare the same thing with."""
    site, choices = chooser.asking, []
    if site is None or chooser.branch is None or not isinstance(site.node, ast.Compare):
        return []
    subject, node = site.at(site.node.left).text, chooser.branch.node
    while isinstance(node, ast.If) and len(node.orelse) == 1:
        match node := node.orelse[0]:
            case ast.If(ast.Compare(left, [ast.Eq()], [ast.Constant(str(choice))])):
                choices += [choice] if chooser.branch.at(left).text == subject else []
    return choices
