"""Edits that compute a cached or derived value where it is used, so that its weights train."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd.graph import Node, ancestry
from tapecheck.checks.evidence import Proposal, quote, scope_of
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.source.module import (
    Site,
    body_of,
    callee_of,
    decorators_of,
    defined_name,
    has_position,
    is_store,
    last_name,
)
from tapecheck.source.text import Edit

OWN_GRAPH = "each iteration gets a graph of its own"


def without_cache(cached: list[Node]) -> Iterator[Proposal]:
    """Remove whatever keeps the code that made these nodes from running again."""
    ways = [list(_cache_removals(node)) for node in cached]
    for title, edits in ways[0]:
        others = [edit for way in ways[1:] for _, more in way[:1] for edit in more]
        yield Proposal(f"{title}; {OWN_GRAPH}", edits + others, False)


def _cache_removals(node: Node) -> Iterator[tuple[str, list[Edit]]]:
    for site in reversed(node.moment.sites):
        if not has_position(site.node):
            continue
        function = scope_of(site)
        for outer in site.ancestors():
            if isinstance(outer.node, ast.If) and function.holds(outer):
                if _guards_a_cache(outer, site):
                    lines = statement_edits.lines_of(*map(outer.at, outer.node.body))
                    title = f"Compute it each time, and not only if {_test_of(outer)}"
                    yield title, statement_edits.rewrite(outer, lines)
        if isinstance(function.node, ast.FunctionDef):
            yield from _early_returns(function, site)
            yield from _caching_decorators(function)


def _test_of(guard: Site) -> str:
    return quote(guard.at(guard.node.test) if isinstance(guard.node, ast.If) else guard)


def _guards_a_cache(guard: Site, inner: Site) -> bool:
    """Whether its only arm changes what its condition asks about."""
    node = guard.node
    if not isinstance(node, ast.If) or node.orelse or guard.at(node.test).holds(inner):
        return False
    asked = _last_names(node.test) | {
        str(part.value) for part in ast.walk(node.test) if isinstance(part, ast.Constant)
    }
    return not asked.isdisjoint(_stored_names(guard)) and not guard.text.startswith("elif")


def _last_names(node: ast.AST) -> set[str]:
    return {last_name(part) for part in ast.walk(node)} - {""}


def _stored_names(site: Site) -> set[str]:
    stores = (n for n in ast.walk(site.node) if is_store(n))
    return {last_name(n.value if isinstance(n, ast.Subscript) else n) for n in stores}


def _early_returns(function: Site, inner: Site) -> Iterator[tuple[str, list[Edit]]]:
    for statement in map(function.at, body_of(function.node)):
        match statement.node:
            case ast.If(test, [ast.Return()], []) if statement.span.end < inner.span.start:
                if not _last_names(test).isdisjoint(_stored_names(function)):
                    title = f"Compute it each time, even if {_test_of(statement)}"
                    yield title, statement_edits.remove(statement)


def _caching_decorators(function: Site) -> Iterator[tuple[str, list[Edit]]]:
    for decorator in map(function.at, decorators_of(function.node)):
        name = last_name(callee_of(decorator.node) or decorator.node)
        if name == "cached_property" and not _is_set_or_deleted(function):
            yield "Use `@property`", [inline_edits.replace(decorator, "property")]
        elif name in ("cache", "lru_cache"):
            yield (
                f"Remove {quote('@' + decorator.text)}",
                statement_edits.remove_decorator(decorator),
            )


def _is_set_or_deleted(cached_property: Site) -> bool:
    """A plain property allows neither."""
    name, module = defined_name(cached_property.node), cached_property.module
    return any(
        isinstance(node, ast.Attribute) and node.attr == name and type(node.ctx) is not ast.Load
        for node in cached_property.at(module.tree).nodes_mentioning(name)
    )


def as_a_weight(derived: Node, value: Site) -> Proposal | None:
    """`nn.Parameter(x) * 0.1` was meant as a weight, and is only computed from one."""
    if (made := weight_inside(derived, value)) is None:
        return None
    match made.node:
        case ast.Call(callee, [data], []) if last_name(callee) == "Parameter":
            start, end = made.span.start - value.span.start, made.span.end - value.span.start
            inner = value.text[:start] + inline_edits.operand_text(made.at(data)) + value.text[end:]
            edits = [inline_edits.replace(value, f"{made.at(callee).text}({inner})")]
        case _:
            edits = inline_edits.suffixed(value, ".detach().requires_grad_()")
    return Proposal("Make the computed value the weight; gradients then arrive in it", edits, False)


def weight_inside(derived: Node, value: Site) -> Site | None:
    """Where this expression makes the one leaf that it is computed from."""
    made = [node.moment.site for node in ancestry([derived]) if node.leaf and node.moment]
    return made[0] if len(made) == 1 and value != made[0] and value.holds(made[0]) else None
