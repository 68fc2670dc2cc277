"""Signs in the syntax that a condition is about the batch, and that a loss is a constant."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.source.definitions import FUNCTIONS
from tapecheck.source.local_values import assigned_value
from tapecheck.source.module import Site, called_name, last_name
from tapecheck.source.summaries import imported_names, summary_of

# Only a tensor or an array has these, whereas a setting may have a length too.
READINGS = frozenset(
    {"numel", "nelement", "any", "all", "sum", "count_nonzero", "item", "size", "shape"}
)
NUMBER_CHECKS = frozenset({"isnan", "isinf", "isfinite"})
_OF_NUMBERS = frozenset({"tensor", "as_tensor", "new_tensor", "Tensor", "FloatTensor"})
_OF_A_SIZE = frozenset({"zeros", "new_zeros"})
DEEPEST_DEFINITION = 2


def is_about_the_batch(condition: Site) -> bool:
    """Whether it asks if a variable's tensor is empty, all zeros or no number."""
    match condition.node:
        case ast.Compare(left, [_], [ast.Constant(int() | float() as bound)]) if 0 <= bound <= 1:
            return _reads_a_variable(condition.at(left), DEEPEST_DEFINITION)
        case ast.Call() | ast.Name() | ast.Subscript():
            return _reads_a_variable(condition, DEEPEST_DEFINITION)
    return False


def _reads_a_variable(expression: Site, depth: int) -> bool:
    match expression.node:
        case ast.Name() if depth and (value := assigned_value(expression)) is not None:
            return _reads_a_variable(value, depth - 1)
        case ast.Call(ast.Name("int" | "float" | "bool"), [inner]) | ast.Subscript(inner):
            return _reads_a_variable(expression.at(inner), depth)
        case ast.Call(ast.Name("len"), [ast.Name() | ast.Subscript(ast.Name())]):
            return True
        case ast.Call(member) | (ast.Attribute() as member):
            if last_name(member) in READINGS | NUMBER_CHECKS:
                others = {*imported_names(expression.module), "self", *READINGS}
                return bool(summary_of(expression).names - others)
    return False


def checks_for_numbers(condition: Site) -> bool:
    return not NUMBER_CHECKS.isdisjoint(summary_of(condition).called)


def may_leave_a_constant_loss(branch: Site) -> bool:
    """Whether it hangs on the batch, in code that makes a tensor of one number."""
    if not isinstance(branch.node, (ast.If, ast.IfExp)):
        return False
    known: bool | None = branch.module.derived.get(key := ("constant loss", branch.node))
    if known is None:
        known = any(is_about_the_batch(branch.at(part)) for part in _parts(branch.node.test))
        if known:
            around = [each for each in branch.ancestors() if isinstance(each.node, ast.stmt)]
            code = next((f for f in around if isinstance(f.node, FUNCTIONS)), (branch, *around)[-1])
            known = any(map(_makes_a_constant, ast.walk(code.node)))
        branch.module.derived[key] = known
    return known


def _parts(test: ast.expr) -> list[ast.expr]:
    match test:
        case ast.BoolOp(_, values):
            return [part for value in values for part in _parts(value)]
        case ast.UnaryOp(ast.Not(), operand):
            return _parts(operand)
    return [test]


def constants_in(code: Site) -> Iterator[Site]:
    """The calls that make a tensor of one written number, and the variables that hold one."""
    for node in ast.walk(code.node):
        site = code.at(node)
        if _makes_a_constant(node):
            yield site
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            value = assigned_value(site)
            if value is not None and _makes_a_constant(_before_moves(value.node)):
                yield site


def _before_moves(node: ast.AST) -> ast.AST:
    """`x` in `x.float().to(device)`."""
    while isinstance(node, ast.Call) and not _makes_a_constant(node):
        if not isinstance(node.func, ast.Attribute):
            break
        node = node.func.value
    return node


def _makes_a_constant(node: ast.AST) -> bool:
    if not isinstance(node, ast.Call) or not node.args:
        return False
    match node.args[0]:
        case ast.Constant(int() | float()) | ast.List([ast.Constant()]) if (
            called_name(node) in _OF_NUMBERS
        ):
            return True
        case ast.Constant(1) | ast.Tuple([] | [ast.Constant(1)]) | ast.List([] | [ast.Constant(1)]):
            return called_name(node) in _OF_A_SIZE and len(node.args) == 1
    return False
