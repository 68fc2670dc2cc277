"""Edits that change when a forward, a backward or a step happens."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.checks.evidence import Proposal, in_scope, quote, scope_of
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.interpreter.machine import Moment
from tapecheck.source.module import Site, defined_name, has_position

MOST_STATEMENTS = 8
ASSIGNMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign)
CURRENT_VALUES = "gradients use current values"
OWN_GRADIENTS = "each iteration uses the current weights, and trains them"


def stale_part(current: Pass, is_spoiled: Iterable[Node], before: Moment) -> list[Node]:
    """The spoiled nodes, and those of the same age that were computed from them."""
    stale = set(is_spoiled)
    for node in sorted(ancestry(current.roots), key=lambda node: node.serial):
        if not stale.isdisjoint(node.parents) and node.moment.time < before.time:
            stale.add(node)
    return sorted(stale, key=lambda node: node.serial)


def _assignments(nodes: list[Node], scope: Site) -> list[Site]:
    """The statements that made these nodes, if all are assignments in that scope."""
    sites = [in_scope(node.moment, scope) for node in nodes]
    statements = list(dict.fromkeys(site.statement for site in sites if site))
    if None in sites or len(statements) > MOST_STATEMENTS:
        return []
    return statements if all(isinstance(s.node, ASSIGNMENTS) for s in statements) else []


def _reads(statement: Site) -> set[str]:
    node = statement.node
    own = {ast.unparse(node.target)} if isinstance(node, ast.AugAssign) else set()
    return inline_edits.names_read(statement) | own


def _statements(nodes: list[Node], scope: Site) -> list[Site]:
    """The assignments that made these nodes, if running them again makes the same ones."""
    statements = _assignments(nodes, scope)
    bound_later = set().union(*map(inline_edits.names_bound, statements))
    for statement in statements:
        if _reads(statement) & bound_later:
            return []
        bound_later -= inline_edits.names_bound(statement)
    return statements


def _first_use(current: Pass, stale: list[Node]) -> Moment:
    users = (n for n in ancestry(current.roots) if n not in stale and set(n.parents) & set(stale))
    first: Moment = min((n.moment for n in users), key=lambda m: m.time, default=current.moment)
    return first


def _names(statements: list[Site]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(inline_edits.names_bound(statements[-1])))


def _plans(current: Pass, stale: list[Node]) -> Iterator[tuple[list[Site], Site]]:
    """Statements to run again, and the statement that needs them, from the innermost frame out."""
    use = _first_use(current, stale)
    for site in reversed(use.sites):
        scope = scope_of(site)
        if statements := _statements(stale, scope):
            yield statements, site.statement
        elif isinstance(scope.node, ast.FunctionDef) and scope_of(scope) != scope:
            # A closure can repeat what its surroundings computed, unless that hides their names.
            statements = _statements(stale, scope_of(scope))
            names = set().union(*map(inline_edits.names_bound, statements))
            earlier = [
                s for s in statement_edits.block_of(site.statement) if s.span.end <= site.span.start
            ]
            if statements and not any(names & inline_edits.names_read(s) for s in earlier):
                yield statements, site.statement


def recompute(current: Pass, stale: list[Node]) -> Iterator[Proposal]:
    yield from _postponed(current, stale)
    for statements, use in _plans(current, stale):
        lines = statement_edits.lines_of(*statements)
        title = f"Compute {_names(statements)} again before this use; {CURRENT_VALUES}"
        yield Proposal(title, statement_edits.insert_before(use, lines), False)


def _postponed(current: Pass, stale: list[Node]) -> Iterator[Proposal]:
    """Move a forward down to its first use, if nothing on the way needs or changes its names."""
    for site in reversed(_first_use(current, stale).sites):
        if not (statements := _assignments(stale, scope_of(site))):
            continue
        block = statement_edits.block_of(statements[0])
        use = next((member for member in block if member.holds(site)), None)
        way = block[block.index(statements[0]) : block.index(use)] if use else []
        if use is None or not set(statements) <= set(way):
            continue
        passed = [statement for statement in way if statement not in statements]
        if passed and not any(_must_follow(other, s) for other in passed for s in statements):
            lines = statement_edits.lines_of(*statements)
            edits = statement_edits.insert_before(use, lines)
            edits += statement_edits.remove(*statements) if edits else []
            title = f"Move the forward of {_names(statements)} behind the update; {CURRENT_VALUES}"
            yield Proposal(title, edits, False)


def _must_follow(other: Site, moving: Site) -> bool:
    bound, rebound = inline_edits.names_bound(moving), inline_edits.names_bound(other)
    is_related = bound & (_reads(other) | rebound) or rebound & _reads(moving)
    return other.span.start > moving.span.start and bool(is_related)


def move_into_loop(current: Pass, stale: list[Node], loop: Site) -> Iterator[Proposal]:
    for statements, use in _plans(current, stale):
        outer = [
            s for s in (use, *use.ancestors()) if s.node is not s.module.tree and s.parent == loop
        ]
        yield from moved(statements, outer[0] if outer else use)
    yield from _in_the_method(current, stale)


def _in_the_method(current: Pass, stale: list[Node]) -> Iterator[Proposal]:
    """What a constructor derives from a weight, derived again by the method that uses it."""
    for made in reversed(stale[-1].moment.sites):
        constructor = scope_of(made) if has_position(made.node) else made
        sites = [in_scope(node.moment, constructor) for node in stale]
        if None in sites or not isinstance(constructor.node, ast.FunctionDef):
            continue
        if not isinstance(constructor.parent.node, ast.ClassDef):
            continue
        statements = list(dict.fromkeys(site.statement for site in sites if site))
        lines = [line for statement in statements for line in _as_assignment(statement)]
        if not lines or not _need_only_the_object(statements, constructor):
            continue
        for use in reversed(_first_use(current, stale).sites):
            method = scope_of(use)
            if method != constructor and constructor.parent.holds(method):
                first = next(s for s in (use, *use.ancestors()) if s.parent == method)
                title = f"Compute it in `{defined_name(method.node)}`; {OWN_GRADIENTS}"
                yield Proposal(title, statement_edits.insert_before(first, lines), False)


def _as_assignment(statement: Site) -> list[str]:
    match statement.node:
        case ast.Expr(
            ast.Call(ast.Attribute(owner, "register_buffer"), [ast.Constant(str(name)), value])
        ):
            return [f"{statement.at(owner).text}.{name} = {statement.at(value).text}"]
    return statement_edits.lines_of(statement)


def _need_only_the_object(statements: list[Site], method: Site) -> bool:
    """Whether they read none of its arguments and variables, but for `self` and their own."""
    arguments = [node.arg for node in ast.walk(method.node) if isinstance(node, ast.arg)]
    local = {*arguments[1:], *(n for n in inline_edits.names_bound(method) if "." not in n)}
    for statement in statements:
        if _reads(statement) & (local | inline_edits.names_bound(statement)):
            return False
        local -= inline_edits.names_bound(statement)
    return True


def moved(statements: list[Site], use: Site) -> Iterator[Proposal]:
    if _are_inputs_rebound(statements, use):
        return
    lines = statement_edits.lines_of(*statements)
    edits = statement_edits.insert_before(use, lines)
    names = set().union(*map(inline_edits.names_bound, statements))
    scope, home = scope_of(statements[0]), use.parent
    has_other_readers = any(
        isinstance(node, (ast.Name, ast.Attribute))
        and isinstance(node.ctx, ast.Load)
        and ast.unparse(node) in names
        and not any(owner.holds(scope.at(node)) for owner in statements)
        and not (home.holds(scope.at(node)) and scope.at(node).span.start >= use.span.start)
        for node in ast.walk(scope.node)
    )
    if edits and not has_other_readers:
        edits += statement_edits.remove(*statements)
    title = f"Compute {_names(statements)} in every iteration; {OWN_GRADIENTS}"
    yield Proposal(title, edits, False)


def _are_inputs_rebound(statements: list[Site], use: Site) -> bool:
    """Whether a variable that they read means something else at their new place."""
    scope, read = scope_of(statements[0]), set().union(*map(inline_edits.names_read, statements))
    end = (use.parent if use.parent != scope_of(use) else use).span.end
    return any(
        isinstance(node, ast.Name)
        and not isinstance(node.ctx, ast.Load)
        and node.id in read
        and statements[-1].span.end <= scope.at(node).span.start < end
        for node in ast.walk(scope.node)
    )


def delay_step(step: Moment, pending: Pass) -> Iterator[Proposal]:
    """Move a step, with the `zero_grad` that follows it, to after the backward that it spoils."""
    for site in reversed(step.sites):
        statement, later = site.statement, in_scope(pending.moment, scope_of(site))
        if later is None or not isinstance(statement.node, ast.Expr):
            continue
        block = statement_edits.block_of(statement)
        if later.statement not in block[block.index(statement) + 1 :]:
            continue
        between = block[block.index(statement) : block.index(later.statement)]
        owner = statement.text.rpartition(".")[0]
        moving = [
            s
            for s in between
            if s is between[0]
            or inline_edits.method_called(s) == "step"
            or s.text.startswith(f"{owner}.zero_grad(")
        ]
        following = block[block.index(later.statement) + 1 :][:1]
        removals = statement_edits.remove(*moving)
        if following and following[0].text == statement.text:
            title = "Step once, after both backward calls; their gradients add up"
            yield Proposal(title, removals, False, restructures=True)
        elif edits := statement_edits.insert_after(
            later.statement, statement_edits.lines_of(*moving)
        ):
            title = f"Move {quote(statement)} after {quote(later)}; gradients use the old weights"
            yield Proposal(title, removals + edits, False)
