"""Conditions with which a program checks its input, and which every real run therefore passes."""

from __future__ import annotations

import ast

from tapecheck.source.module import Site, last_name

# Python itself catches these, or a framework does.
SIGNALS = frozenset(
    {"StopIteration", "StopAsyncIteration", "IndexError", "KeyError", "AttributeError"}
    | {"SystemExit", "KeyboardInterrupt"}
)


def is_a_check(node: ast.AST) -> bool:
    """An `if` that does nothing but complain and fail."""
    if not isinstance(node, ast.If) or node.orelse or isinstance(node.test, ast.Constant):
        return False
    *before, last = node.body
    return _fails(last) and all(isinstance(each, (ast.Expr, ast.Assign)) for each in before)


def _fails(statement: ast.stmt) -> bool:
    match statement:
        case ast.Raise(ast.Call(kind)) | ast.Raise(ast.Name() as kind):
            name = last_name(kind)
            return name.endswith(("Error", "Exception")) and name not in SIGNALS
        case ast.Expr(ast.Call(callee, [status])) if last_name(callee) in ("exit", "quit"):
            return isinstance(status, (ast.JoinedStr, ast.UnaryOp)) or (
                isinstance(status, ast.Constant) and bool(status.value)
            )
    return False


def decides_a_check(condition: Site) -> bool:
    """Whether the wrong answer to it would by itself fail an `assert`, or such an `if`."""
    part = condition.parent if isinstance(condition.parent.node, ast.UnaryOp) else condition
    whole = part.parent
    if isinstance(whole.node, ast.BoolOp):
        each_decides = isinstance(whole.node.op, ast.And) == isinstance(
            whole.parent.node, ast.Assert
        )
        if not (each_decides or part.node is whole.node.values[-1]):
            return False
        whole = whole.parent
    return isinstance(whole.node, ast.Assert) or is_a_check(whole.node)


def starts_a_required_choice(condition: Site) -> bool:
    """Whether `None` falls through this `if` and each of its `elif`s, to an `else` that fails."""
    node: ast.AST = condition.parent.node
    while isinstance(node, ast.If) and _compares_with_a_string(node.test) and node.orelse:
        if len(node.orelse) > 1 or not isinstance(node.orelse[0], ast.If):
            return _fails(node.orelse[-1])
        node = node.orelse[0]
    return False


def _compares_with_a_string(test: ast.expr) -> bool:
    match test:
        case ast.Compare(_, [ast.Eq()], [ast.Constant(str())]):
            return True
    return False
