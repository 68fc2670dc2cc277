"""Whether what an edit calls `clone` or `detach` on is a tensor on every path that the syntax has.

A loss that is sometimes `0.0`, or the `sum` of no items, has neither method.
"""

from __future__ import annotations

import ast

from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes.verification.mentions import is_as_given, mentions_of
from tapecheck.checks.fixes.verification.transcript import SAME_VALUES
from tapecheck.checks.fixes.verification.visits import Visits
from tapecheck.interpreter.values.functions import own_nodes
from tapecheck.source.module import Site, elements_of, last_name


def may_copy_a_number(edited: Site, seen: Visits) -> bool:
    for node in ast.walk(edited.node):
        match node:
            case ast.Call(ast.Attribute(receiver, method)) if method in SAME_VALUES:
                user = edited.at(node).parent.node
                needs_a_tensor = isinstance(user, ast.Attribute) or user in seen.measured
                if not (needs_a_tensor or _is_a_tensor(edited.at(receiver), seen, set())):
                    return True
    return False


def _is_a_tensor(site: Site, seen: Visits, asked: set[Site]) -> bool:
    """`asked` are the expressions that are taken for tensors until one is shown not to be."""
    if site in asked:
        return True
    asked.add(site)
    match site.node:
        case ast.BinOp(left, _, right):
            return any(_is_a_tensor(site.at(side), seen, set(asked)) for side in (left, right))
        case ast.UnaryOp(_, part) | ast.Subscript(part) | ast.Attribute(part, "T" | "data"):
            return _is_a_tensor(site.at(part), seen, asked)
        case ast.IfExp(_, body, orelse):
            return all(_is_a_tensor(site.at(arm), seen, asked) for arm in (body, orelse))
        case ast.Name() | ast.Attribute():
            values = _values_assigned(site)
            return values is not None and all(_is_a_tensor(v, seen, asked) for v in values)
        case ast.Call() if site.node in seen.tensors:
            functions = [function for call, function in seen.returns if call is site.node]
            returns = [
                (f, n) for f in functions for n in own_nodes(f.node) if type(n) is ast.Return
            ]
            return all(
                each.value and _is_a_tensor(function.at(each.value), seen, asked)
                for function, each in returns
            )
    return False


def _values_assigned(holder: Site) -> list[Site] | None:
    """All that its file assigns to it. None if it also gets values in some other way."""
    name, is_variable = last_name(holder.node), isinstance(holder.node, ast.Name)
    if is_variable and is_as_given(name, holder.statement):
        return None
    stores = [
        s
        for s in mentions_of([holder.module], name, ast.Store)
        if type(s.node) is type(holder.node)
    ]
    own = [store for store in stores if scope_of(store) == scope_of(holder)]
    values = []
    for store in own if is_variable and own else stores:
        statement = store.statement.node
        if isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value:
            values.append(_matching_part(store, store.at(statement.value)))
        elif not isinstance(statement, ast.AugAssign):
            return None
    return values or None


def _matching_part(target: Site, value: Site) -> Site:
    """Of `a, b = x, y`. Any other value stands for its parts."""
    targets, parts = elements_of(target.parent.node), elements_of(value.node)
    pairs = zip(targets, parts, strict=True) if len(parts) == len(targets) else ()
    return next((value.at(part) for each, part in pairs if each is target.node), value)
