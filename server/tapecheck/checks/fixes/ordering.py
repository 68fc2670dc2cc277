"""Edits that change when a forward, a backward or a step happens."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.checks.evidence import Proposal, in_scope, quote, scope_of
from tapecheck.checks.fixes import editing
from tapecheck.interpreter.machine import Moment
from tapecheck.source.module import Site

MOST_STATEMENTS = 8


def stale_part(current: Pass, is_spoiled: Iterable[Node], before: Moment) -> list[Node]:
    """The spoiled nodes, and those of the same age that were computed from them."""
    stale = set(is_spoiled)
    for node in sorted(ancestry(current.roots), key=lambda node: node.serial):
        if not stale.isdisjoint(node.parents) and node.moment.time < before.time:
            stale.add(node)
    return sorted(stale, key=lambda node: node.serial)


def _statements(nodes: list[Node], scope: Site) -> list[Site]:
    """The assignments that made these nodes, if running them again makes the same ones."""
    sites = [in_scope(node.moment, scope) for node in nodes]
    statements = list(dict.fromkeys(site.statement for site in sites if site))
    if None in sites or len(statements) > MOST_STATEMENTS:
        return []
    bound_later = set().union(*map(editing.names_bound, statements))
    for statement in statements:
        node = statement.node
        reads = editing.names_read(statement)
        if isinstance(node, ast.AugAssign):
            reads |= {ast.unparse(node.target)}
        is_assignment = isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign))
        if not is_assignment or reads & bound_later or not editing.stands_alone(statement):
            return []
        bound_later -= editing.names_bound(statement)
    return statements


def _first_use(current: Pass, stale: list[Node]) -> Moment:
    users = (n for n in ancestry(current.roots) if n not in stale and set(n.parents) & set(stale))
    first: Moment = min((n.moment for n in users), key=lambda m: m.time, default=current.moment)
    return first


def _names(statements: list[Site]) -> str:
    return ", ".join(f"`{name}`" for name in sorted(editing.names_bound(statements[-1])))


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
            names = set().union(*map(editing.names_bound, statements))
            earlier = [s for s in editing.block_of(site.statement) if s.span.end <= site.span.start]
            if statements and not any(names & editing.names_read(s) for s in earlier):
                yield statements, site.statement


def recompute(current: Pass, stale: list[Node]) -> Iterator[Proposal]:
    for statements, use in _plans(current, stale):
        lines = [line for statement in statements for line in editing.lines_of(statement)]
        title = f"Compute {_names(statements)} again before this use; gradients use current values"
        yield Proposal(title, editing.insert_before(use, lines), False)


def move_into_loop(current: Pass, stale: list[Node], loop: Site) -> Iterator[Proposal]:
    for statements, use in _plans(current, stale):
        outer = [
            s for s in (use, *use.ancestors()) if s.node is not s.module.tree and s.parent == loop
        ]
        yield from moved(statements, outer[0] if outer else use)


def moved(statements: list[Site], use: Site) -> Iterator[Proposal]:
    lines = [line for statement in statements for line in editing.lines_of(statement)]
    edits = editing.insert_before(use, lines)
    names = set().union(*map(editing.names_bound, statements))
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
        edits += [edit for statement in statements for edit in editing.remove(statement)]
    title = f"Compute {_names(statements)} in every iteration; each gets gradients of its own"
    yield Proposal(title, edits, not _are_inputs_rebound(statements, use))


def _are_inputs_rebound(statements: list[Site], use: Site) -> bool:
    """Whether they would read other values at their new place."""
    scope, read = scope_of(use), set().union(*map(editing.names_read, statements))
    between = range(statements[-1].span.end, (use.parent if use.parent != scope else use).span.end)
    return any(
        isinstance(node, (ast.Name, ast.Attribute))
        and isinstance(node.ctx, ast.Store)
        and scope.at(node).span.start in between
        and ast.unparse(node) in read
        for node in ast.walk(scope.node)
    )


def delay_step(step: Moment, pending: Pass) -> Iterator[Proposal]:
    """Move a step, with the `zero_grad` that follows it, to after the backward that it spoils."""
    for site in reversed(step.sites):
        statement, later = site.statement, in_scope(pending.moment, scope_of(site))
        if later is None or not isinstance(statement.node, ast.Expr):
            continue
        block = editing.block_of(statement)
        if later.statement not in block[block.index(statement) + 1 :]:
            continue
        between = block[block.index(statement) : block.index(later.statement)]
        owner = statement.text.rpartition(".")[0]
        moving = [
            s
            for s in between
            if s is between[0]
            or editing.method_called(s) == "step"
            or s.text.startswith(f"{owner}.zero_grad(")
        ]
        following = block[block.index(later.statement) + 1 :][:1]
        removals = [edit for s in moving for edit in editing.remove(s)]
        if following and following[0].text == statement.text:
            title = "Step once, after both backward calls; their gradients add up"
            yield Proposal(title, removals, False, restructures=True)
        elif edits := editing.insert_after(
            later.statement, [x for s in moving for x in editing.lines_of(s)]
        ):
            title = f"Move {quote(statement)} after {quote(later)}; gradients use the old weights"
            yield Proposal(title, removals + edits, False)
