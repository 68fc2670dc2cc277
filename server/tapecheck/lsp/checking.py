"""Decides when each document is checked and how deeply, and gets the result to the client.

Invariant: an open document's diagnostics are either pulled or pushed, never both, and a result for
replaced text is dropped.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.findings import Finding
from tapecheck.lsp import diagnostics
from tapecheck.lsp.capabilities import STATUS_NOTIFICATION
from tapecheck.lsp.code_lenses import CodeLenses
from tapecheck.lsp.diagnostics import Cause, cause_of
from tapecheck.lsp.documents import Document
from tapecheck.lsp.session import Session
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.worker import Context, Priority, Stale
from tapecheck.source.text import SourceText
from tapecheck.workspace.editing.moving import moved
from tapecheck.workspace.insight.file_flow import backwards_in
from tapecheck.workspace.insight.flow import Status
from tapecheck.workspace.report import NoteKind, Report
from tapecheck.workspace.workspace import Depth

# The pause in typing after which the full analysis starts.
IDLE_SECONDS = 0.4
# How often an idle server looks for changes on disk, and the share of its time that may take.
DISK_SECONDS = 2.0
DISK_SHARE = 0.02

logger = logging.getLogger(__name__)

Diagnostics = dict[str, list[types.Diagnostic]]  # by URI


@dataclass
class _State:
    """What is remembered of one open document."""

    early: Depth | None = Depth.FIRST  # the answer that an open, a save or an edit is still owed
    is_settled: bool = False  # checked in full since anything changed
    is_owed_push: bool = True  # the client waits to hear about this version
    parses: bool = True
    kept: tuple[Finding, ...] | None = None  # from when it last parsed
    # What the client has, or has been told to come for.
    told: Diagnostics = field(default_factory=dict)
    pulling: asyncio.Task[Diagnostics] | None = None
    was_pulled: bool = False  # a client may open a document that it neither shows nor asks about
    causes: frozenset[Cause] | None = None  # of the findings that it has marks for
    logged: frozenset[str] = frozenset()
    status: dict[str, object] | None = None  # that the client was last sent

    @property
    def depth(self) -> Depth:
        """That shows all that the client has been told."""
        return Depth.FULL if self.is_settled else Depth.QUICK

    @property
    def due(self) -> Depth:
        return self.early or self.depth


@contextmanager
def _surviving(path: Path) -> Iterator[None]:
    try:
        yield
    except Stale:
        pass  # the change that made it so has its own check
    except Exception:
        logger.exception("Could not check %s", path)


class Checker:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._states: dict[Path, _State] = {}  # the last to be touched comes last
        self._follow_up: asyncio.Task[None] | None = None
        self._at_rest = asyncio.Event()  # set when no change waits for its full analysis
        self._lenses = CodeLenses(session, lambda path: self._states[path].parses)
        self.on_shown: Callable[[], None] = lambda: None  # when `shown` may have changed

    def shown(self) -> dict[Path, frozenset[Cause] | None]:
        """The documents whose diagnostics come from here, with their findings once checked."""
        pulls = self._session.abilities.pulls
        return {
            p: state.causes for p, state in self._states.items() if state.was_pulled or not pulls
        }

    def depth(self, path: Path) -> Depth:
        return self._states[path].depth

    def opened(self, path: Path) -> None:
        self._states.pop(path, None)
        self._lenses.closed(path)
        self._states[path] = _State()
        self.on_shown()
        self.restart()

    def changed(self, path: Path) -> None:
        self._touch(path).early = Depth.GLANCE
        self.restart()

    def saved(self, path: Path) -> None:
        self._touch(path).early = Depth.FIRST
        self.restart()

    def closed(self, path: Path) -> None:
        told = self._states.pop(path).told
        self._lenses.closed(path)
        if not self._session.abilities.pulls:
            for uri in told:
                self._publish(uri, None, [])
        self.on_shown()
        self.restart()

    def move_findings(self, old: SourceText, new: SourceText, edited_from: int) -> None:
        state = self._states[new.path]
        if state.kept:
            state.kept = moved(state.kept, old, new, edited_from)
        self._lenses.move(old, new, edited_from)

    def restart(self) -> None:
        """The snapshot was replaced: any document's findings may have changed."""
        for state in self._states.values():
            state.is_settled, state.pulling = False, None
        self.stop()
        if self._states:
            self._at_rest = asyncio.Event()
            self._follow_up = self._session.connection.spawn(self._follow_changes())

    def stop(self) -> None:
        if self._follow_up:
            self._follow_up.cancel()
        self._at_rest.set()

    async def lenses(self, uri: str) -> list[types.CodeLens]:
        return await self._lenses.answer(uri, self._comes_to_rest)

    async def _comes_to_rest(self) -> bool:
        """False if another change comes first."""
        await self._at_rest.wait()
        return self._at_rest.is_set()

    async def pull(self, uri: str) -> list[types.Diagnostic]:
        while document := self._session.snapshot.document(uri):
            snapshot, state = self._session.snapshot, self._states[document.source.path]
            if not state.was_pulled:
                state.was_pulled = True
                self.on_shown()
            # A notebook's cells are pulled one by one after each keystroke: they share one check.
            if state.pulling is None or state.pulling.done():
                state.pulling = asyncio.create_task(self._check(snapshot, document, state.due))
            with suppress(Stale):
                found = await asyncio.shield(state.pulling)
                if snapshot is self._session.snapshot:
                    items = found.get(uri, [])
                    # Any other client keeps what is pushed apart, and must still be sent this.
                    if self._session.abilities.pulls:
                        state.told[uri] = items
                    return items
        return []

    def _touch(self, path: Path) -> _State:
        state = self._states[path] = self._states.pop(path)
        state.is_owed_push = True
        return state

    async def _follow_changes(self) -> None:
        """Runs until the next change cancels it."""
        if not self._session.abilities.pulls:
            for path, state in reversed(self._states.items()):
                if state.is_owed_push:
                    await self._update(path, state.due)
        await asyncio.sleep(IDLE_SECONDS)
        await self._update_all()
        rest = DISK_SECONDS
        while True:
            await asyncio.sleep(rest)
            started = time.process_time()
            await self._update_all()
            rest = min(max(DISK_SECONDS, (time.process_time() - started) / DISK_SHARE), 30)

    async def _update_all(self) -> None:
        for path in reversed(self._states):
            await self._update(path, Depth.FULL, Priority.BACKGROUND)
        self._at_rest.set()
        try:
            await self._lenses.refresh_if_changed()
        except Exception:
            logger.exception("Could not update the code lenses")

    async def _update(self, path: Path, depth: Depth, priority: Priority | None = None) -> None:
        snapshot = self._session.snapshot
        document = snapshot.documents[path]
        with _surviving(path):
            self._tell(document, await self._check(snapshot, document, depth, priority))

    async def _check(
        self, snapshot: Snapshot, document: Document, depth: Depth, priority: Priority | None = None
    ) -> Diagnostics:
        if snapshot is not self._session.snapshot:
            raise Stale
        if priority is None:
            priority = Priority.KEYSTROKE if depth is Depth.GLANCE else Priority.CHECK
        path = document.source.path
        state = self._states[path]
        kept = state.kept
        checked = await self._session.run(
            priority, document, lambda context: diagnostics.check(context, path, depth, kept)
        )
        reached = checked.report.depth
        state.is_settled |= reached is Depth.FULL
        state.early = None
        if depth in (Depth.GLANCE, Depth.FIRST) and checked.parses:
            self._session.connection.spawn(self._carry_on(snapshot, document, reached))
        state.parses = checked.parses
        if checked.parses:
            state.kept = checked.report.findings
            if reached is Depth.FULL and snapshot.options.shows_status:
                self._tell_status(document, checked.report)
        faults = frozenset(n.message for n in checked.report.notes if n.kind is NoteKind.INTERNAL)
        for fault in faults - state.logged:
            self._session.connection.log(f"{path}: {fault}")
        state.logged = faults
        state.causes = frozenset(cause_of(mark.finding) for mark in checked.marks if mark.finding)
        self.on_shown()
        return diagnostics.by_uri(document, checked.marks)

    async def _carry_on(self, snapshot: Snapshot, document: Document, reached: Depth) -> None:
        """The next keystroke may be near, so the work toward it comes before the rest."""
        path = document.source.path

        def work_ahead(context: Context) -> None:
            context.workspace_of(path).expect_another_edit(path, context.cancelled)

        if snapshot is self._session.snapshot:
            with _surviving(path):
                await self._session.run(Priority.CHECK, document, work_ahead)
        if reached in (Depth.GLANCE, Depth.FIRST):
            with _surviving(path):
                self._tell(document, await self._check(snapshot, document, Depth.QUICK))

    def _tell_status(self, document: Document, report: Report) -> None:
        path = document.source.path
        own = backwards_in(path, report.backwards).values()
        status: dict[str, object] = {
            "uri": document.uri,
            "checked": report.was_checked,
            "backwards": len(own),
            "followed": sum(backward.status is Status.FOLLOWED for backward in own),
        }
        if status != self._states[path].status:
            self._states[path].status = status
            self._session.connection.protocol.notify(STATUS_NOTIFICATION, status)

    def _tell(self, document: Document, found: Diagnostics) -> None:
        state = self._states[document.source.path]
        if self._session.abilities.pulls:
            pulled = {uri: found[uri] for uri in state.told if uri in found}
            is_news = any(items != state.told[uri] for uri, items in pulled.items())
            state.told = pulled
            if is_news:
                self._session.connection.workspace_diagnostic_refresh(None)
            return
        for deleted_cell in state.told.keys() - found.keys():
            self._publish(deleted_cell, None, [])
        for uri, items in found.items():
            # Clients move the marks they hold as the text is edited, so repeat any that stand.
            is_owed = state.is_owed_push and (items or uri == document.uri)
            if is_owed or items != state.told.get(uri):
                self._publish(uri, document.buffers[uri].version, items)
        state.told, state.is_owed_push = found, False

    def _publish(self, uri: str, version: int | None, items: list[types.Diagnostic]) -> None:
        params = types.PublishDiagnosticsParams(uri, items, version)
        self._session.connection.text_document_publish_diagnostics(params)
