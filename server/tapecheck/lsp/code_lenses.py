"""A lens over each backward: what it trains, or where the analysis lost track.

Invariant: lenses are computed only after the full analysis of the latest text, as background work.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from tapecheck.lsp.capabilities import Command
from tapecheck.lsp.documents import Document
from tapecheck.lsp.session import Session
from tapecheck.lsp.worker import Priority, Stale
from tapecheck.source.text import SourceText, Span
from tapecheck.workspace.editing.moving import mover
from tapecheck.workspace.insight.flow import Backward, Status

MOST_NAMED_MODULES = 4


class Lens(NamedTuple):
    place: Span
    seen: str  # what the backward was seen to do
    gap: Span | None  # the first place where track was lost

    @property
    def title(self) -> str:
        if self.gap is None:
            return self.seen
        cell, line = self.gap.position.cell, self.gap.position.line
        where = f"{self.gap.path.name}:{line}" if cell is None else f"cell {cell}, line {line}"
        return "; ".join(filter(None, [self.seen, f"lost track at {where}"]))


@dataclass
class _State:
    lenses: list[Lens] = field(default_factory=list)  # from when the document last parsed
    told: dict[str, list[types.CodeLens]] = field(default_factory=dict)  # what the client shows


class CodeLenses:
    def __init__(self, session: Session, parses: Callable[[Path], bool]) -> None:
        self._session, self._parses = session, parses
        self._states: dict[Path, _State] = {}  # of the documents that the client has asked about

    def closed(self, path: Path) -> None:
        self._states.pop(path, None)

    def move(self, old: SourceText, new: SourceText, edited_from: int) -> None:
        """Or each half-typed line would take the lenses away, and make the text jump."""
        state = self._states.get(new.path)
        if state is not None and state.lenses:
            move = mover(old, new, edited_from)
            state.lenses = [
                Lens(place, lens.seen, lens.gap and (move(lens.gap) or place))
                for lens in state.lenses
                if (place := move(lens.place))
            ]

    async def answer(
        self, uri: str, settled: Callable[[], Awaitable[bool]]
    ) -> list[types.CodeLens]:
        """For the latest text, once the typing has paused. Until then a client keeps its own."""
        session = self._session
        while not session.connection.protocol.is_shut_down:
            if (document := session.snapshot.document(uri)) is None:
                break
            state = self._states.setdefault(document.source.path, _State())
            state.told.pop(uri, None)
            snapshot = session.snapshot
            if await settled() and snapshot is session.snapshot:
                with suppress(Stale):
                    await self._compute(document, state)
                    state.told[uri] = list(self._shown(uri, state))
                    return state.told[uri]
        return []

    async def refresh_if_changed(self) -> None:
        """Another file, the disk or a setting can change a lens in text that nobody edited."""
        if not self._session.abilities.refreshes_lenses:
            return
        has_news = False
        for path, state in list(self._states.items()):
            document = self._session.snapshot.documents[path]
            state.told = {uri: told for uri, told in state.told.items() if uri in document.buffers}
            if state.told:
                await self._compute(document, state)
                now = {uri: list(self._shown(uri, state)) for uri in state.told}
                has_news |= now != state.told
        if has_news:
            # It may not ask again for a hidden document, which is no reason to tell it twice.
            for state in self._states.values():
                state.told = {uri: list(self._shown(uri, state)) for uri in state.told}
            self._session.connection.workspace_code_lens_refresh(None)

    async def _compute(self, document: Document, state: _State) -> None:
        path = document.source.path
        if not self._session.snapshot.options.code_lens:
            state.lenses = []
        elif self._parses(path):
            flow = await self._session.run(
                Priority.BACKGROUND,
                document,
                lambda context: context.workspace_of(path).flow_in(path, context.cancelled),
            )
            state.lenses = [
                Lens(place, _seen(backward), backward.gaps[0].span if backward.gaps else None)
                for place, backward in flow.items()
            ]

    def _shown(self, uri: str, state: _State) -> Iterator[types.CodeLens]:
        snapshot = self._session.snapshot
        for lens in state.lenses:
            if (place := snapshot.location(lens.place)).uri != uri:
                continue
            # Without a command's name, a lens is plain text.
            command = types.Command(lens.title, command="")
            if lens.gap and self._session.abilities.shows_documents:
                gap = snapshot.location(lens.gap)
                arguments = [gap.uri, gap.range.start.line, gap.range.start.character]
                command = types.Command(lens.title, command=Command.GO_TO_GAP, arguments=arguments)
            yield types.CodeLens(types.Range(place.range.start, place.range.start), command)


def _seen(backward: Backward) -> str:
    if backward.status is Status.UNREACHED:
        return "not reached"
    return "; ".join([*_learning(backward), *_idleness(backward)])


def _learning(backward: Backward) -> Iterator[str]:
    names = _listed(backward.trains)
    if backward.updates:
        yield f"trains {names or 'weights that have no name here'}"
        return
    if names:
        yield f"reaches {names}"
    if backward.status is Status.FOLLOWED:
        yield "no step applies these gradients"


def _idleness(backward: Backward) -> Iterator[str]:
    if dead := list(dict.fromkeys(term.text for term in backward.dead_terms)):
        yield f"{dead[0]} trains nothing" if len(dead) == 1 else f"{len(dead)} terms train nothing"
    if cut_off := [m for part in backward.cut_off if part.is_stepped_in_vain for m in part.modules]:
        yield f"cut off from {_listed(cut_off)}"
    if backward.unused:
        yield f"does not use {_listed(backward.unused)}"


def _listed(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED_MODULES + 1:
        names = [*names[:MOST_NAMED_MODULES], f"{len(names) - MOST_NAMED_MODULES} more"]
    return ", ".join(names)
