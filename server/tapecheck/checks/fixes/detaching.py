"""Edits that cut a graph where one backward's part ends and the next one's begins."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.checks.evidence import Proposal, in_scope, quote, scope_of
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.checks.fixes.ordering import MOST_STATEMENTS
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.replay import Event
from tapecheck.source.module import Site, body_of, is_store
from tapecheck.source.text import Edit

STOP_THERE = "gradients stop at the iteration's start"


def detached_text(text: str, container: str | None) -> str | None:
    item = "part" if "part" not in text else "piece"
    return {
        None: f"{text}.detach()",
        "tuple": f"tuple({item}.detach() for {item} in {text})",
        "named tuple": f"type({text})(*({item}.detach() for {item} in {text}))",
        "list": f"[{item}.detach() for {item} in {text}]",
        "list of tuples": f"[tuple({item}.detach() for {item} in item) for item in {text}]",
        "dict": f"{{key: {item}.detach() for key, {item} in {text}.items()}}",
    }.get(container)


def detach_expression(site: Site, container: str | None) -> list[Edit]:
    if container is None:
        return inline_edits.suffixed(site, ".detach()")
    if isinstance(site.node, (ast.Tuple, ast.List)) and container in ("tuple", "list"):
        return [
            e for item in site.node.elts for e in inline_edits.suffixed(site.at(item), ".detach()")
        ]
    text = detached_text(site.text, container)
    return [inline_edits.replace(site, text)] if text else []


def assigned_value(target: Site) -> Site | None:
    """The expression that an assignment gives to this very target."""
    parent = target.parent
    if not is_store(target.node):
        return None
    match parent.node:
        case ast.Assign([_], value) | ast.AnnAssign(value=ast.expr() as value):
            return target.at(value)
        case ast.Tuple(targets):
            values = assigned_value(parent)
            if (
                values
                and isinstance(values.node, ast.Tuple)
                and len(values.node.elts) == len(targets)
            ):
                pairs = zip(targets, values.node.elts, strict=True)
                return next(target.at(given) for name, given in pairs if name is target.node)
    return None


def _rebinding(event: Event) -> str | None:
    value = detached_text(event.site.text, event.container)
    return value and f"{event.site.text} = {value}"


def _describe(events: list[Event]) -> str:
    return " and ".join(dict.fromkeys(quote(event.site) for event in events))


def at_the_carry(carries: list[Event], backward: Moment) -> Iterator[Proposal]:
    """Never inside a loop that lies between two backward calls: that would cut too much."""
    title = f"Detach {_describe(carries)} for the next iteration; {STOP_THERE}"
    values = [assigned_value(carry.site) for carry in carries]
    is_shallow = all(len(carry.moment.rounds) <= len(backward.rounds) for carry in carries)
    if is_shallow and all(
        value
        and (carry.time > backward.time or len(carry.moment.stack) > len(backward.stack))
        and (carry.time > backward.time or isinstance(value.node, inline_edits.STORABLE))
        for carry, value in zip(carries, values, strict=True)
    ):
        edits = [
            edit
            for carry, value in zip(carries, values, strict=True)
            if value
            for edit in detach_expression(value, carry.container)
        ]
        yield Proposal(title, list(dict.fromkeys(edits)), False)
    lines = list(dict.fromkeys(map(_rebinding, carries)))
    if None in lines or not all(carry.is_binding for carry in carries):
        return
    statements = [line for line in lines if line]
    last = max(carries, key=lambda carry: carry.time)
    call = in_scope(backward, scope_of(last.site))
    if call is not None and last.time < backward.time:
        anchor = inline_edits.end_of_update(call.statement)
        yield Proposal(title, statement_edits.insert_after(anchor, statements), False)
    elif is_shallow and not isinstance(last.site.statement.node, (ast.For, ast.With)):
        yield Proposal(title, statement_edits.insert_after(last.site.statement, statements), False)


def before_the_read(reads: list[Event], depth: int) -> Iterator[Proposal]:
    """Detach where the next iteration first takes the state up."""
    first = min(reads, key=lambda read: read.time)
    statement = first.site.statement
    inner_loops = [r for r in first.moment.rounds[depth:] if not _calls_each_item(r.loop, first)]
    for inner in inner_loops[:1]:
        if scope_of(inner.loop) != scope_of(statement):
            return
        statement = inner.loop.statement
    lines = [
        _rebinding(read) for read in reads if isinstance(read.site.node, inline_edits.STORABLE)
    ]
    if len(lines) < len(reads) or None in lines:
        return
    statements = list(dict.fromkeys(line for line in lines if line))
    title = f"Detach {_describe(reads)} before it is used again; {STOP_THERE}"
    yield Proposal(title, statement_edits.insert_before(statement, statements), False)
    guarded = [f"if {first.site.text} is not None:", *(f"    {line}" for line in statements)]
    yield Proposal(title, statement_edits.insert_before(statement, guarded), False)


def _calls_each_item(loop: Site, read: Event) -> bool:
    """A loop over layers reaches each layer's state once, as a loop over time does not."""
    items = (
        inline_edits.names_bound(loop.at(loop.node.target))
        if isinstance(loop.node, ast.For)
        else set()
    )
    callees = (c.at(c.node.func) for c in read.moment.stack if isinstance(c.node, ast.Call))
    return any(loop.holds(callee) and items & inline_edits.names_read(callee) for callee in callees)


def from_outside(
    backward: Moment, call: Site, held: list[tuple[str, str | None]]
) -> Proposal | None:
    """`held` has the paths by which the code around `call` reaches the state, and their kinds."""
    values = [detached_text(path, container) for path, container in held]
    if not 0 < len(held) <= MOST_STATEMENTS or None in values:
        return None
    lines = [f"{path} = {value}" for (path, _), value in zip(held, values, strict=True)]
    names = " and ".join(quote(path) for path, _ in held)
    title = f"Detach {names} after the update; {STOP_THERE}"
    return after_the_update(backward, scope_of(call), lines, title)


def repeated_detach(loop: Site) -> tuple[Site, str] | None:
    """A statement in the loop that detaches what the one beside it has just detached."""
    for node in ast.walk(loop.node):
        seen: set[str] = set()
        for child in body_of(node):
            match child:
                case ast.Expr(ast.Call(ast.Attribute(value, "detach_"))) | ast.Assign(
                    [value], ast.Call(ast.Attribute(attr="detach"))
                ):
                    if (name := loop.at(value).text) in seen:
                        return loop.at(child), name
                    seen.add(name)
                case _:
                    seen.clear()
    return None


def correct_repetition(statement: Site, repeated: str, missed: str) -> Proposal:
    text = statement.text.replace(f"{repeated}.", f"{missed}.")
    text = missed + text.removeprefix(repeated) if isinstance(statement.node, ast.Assign) else text
    title = f"Detach `{missed}` instead of `{repeated}` a second time; {STOP_THERE}"
    return Proposal(title, [inline_edits.replace(statement, text)], False)


def after_the_update(
    backward: Moment, scope: Site, lines: list[str], title: str
) -> Proposal | None:
    if (call := in_scope(backward, scope)) is None or not lines:
        return None
    return Proposal(
        title,
        statement_edits.insert_after(inline_edits.end_of_update(call.statement), lines),
        False,
    )
