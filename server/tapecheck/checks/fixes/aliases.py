"""Whether the program counts on a write reaching other names, which a copy would not."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from tapecheck.checks.evidence import Proposal
from tapecheck.checks.fixes import inline_edits, writes
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.replay import Event
from tapecheck.source.module import last_name

MOST_WRITES = 3  # of those that one place makes to one tensor, the first few tell all


class Readers(NamedTuple):
    """How the written tensor is read afterwards."""

    by_own_name: bool  # by names that a copy would have too
    by_alias: bool

    def judge(self, diverting: Iterable[Proposal | None]) -> Iterator[Proposal]:
        """Edits that send the write to a copy are a choice, or useless, if an alias reads it."""
        for proposal in filter(None, diverting):
            if not self.by_alias:
                yield proposal
            elif self.by_own_name:
                title = proposal.title.replace(writes.SAME_GRADIENTS, "its aliases miss the write")
                yield proposal._replace(title=title, may_be_safe=False)


def readers(write: Moment, events: list[Event]) -> Readers:
    """`events` are those of the written tensor's aliases."""
    alike = [w.moment for event in events[:1] for w in event.counter.writes]
    moments = [write, *[moment for moment in alike if moment.site == write.site][:MOST_WRITES]]
    found = [_readers_of(moment, events) for moment in moments]
    return Readers(any(r.by_own_name for r in found), any(r.by_alias for r in found))


def _name(event: Event) -> Hashable:
    """An attribute is the same from every function. A variable belongs to its own."""
    node = event.site.node
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute):
        return node.attr
    return last_name(node) or None, len(event.moment.stack)


def _readers_of(write: Moment, events: list[Event]) -> Readers:
    target, statement = writes.written_by(write), write.site.statement
    is_expression = writes.is_result_used(write)
    fresh: set[Hashable] = set()
    if target is not None and not is_expression and isinstance(target.node, inline_edits.STORABLE):
        fresh.add(_name(events[0]._replace(moment=write._replace(site=target))) if events else None)
    holders = {_name(event) for event in events if event.container and event.time <= write.time}
    is_part = any(e.is_view for e in events if e.site == target and e.time <= write.time)
    by_own_name, may_be_stored = is_expression, False
    for event in events:
        if event.time < write.time or not isinstance(event.site.node, inline_edits.STORABLE):
            continue
        stack, name = event.moment.stack, _name(event)
        is_again = statement.holds(event.site) and (
            write.site.holds(event.site) or not is_expression
        )
        if stack != write.stack[: len(stack)] and not isinstance(name, str):
            continue  # a callee's variable, which its caller's tells about
        if is_part and event.is_view and not event.is_binding and name not in fresh:
            continue  # most likely another part of the same tensor
        if event.is_binding:
            may_be_stored |= name not in fresh
            fresh.add(name)
        elif name in fresh:
            by_own_name |= not is_again
            may_be_stored = True  # so a container may now hold the copy
        elif not event.container or name in holders or not may_be_stored:
            if not (is_again and isinstance(name, tuple)):
                return Readers(by_own_name or _is_read_later(fresh, event, events), True)
    return Readers(by_own_name, False)


def _is_read_later(names: set[Hashable], after: Event, events: list[Event]) -> bool:
    return any(e.time > after.time and not e.is_binding and _name(e) in names for e in events)
