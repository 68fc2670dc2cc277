"""One client's state, and the way from a request to the worker and back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from pygls.exceptions import JsonRpcContentModified

from tapecheck.lsp.capabilities import Abilities
from tapecheck.lsp.documents import Document
from tapecheck.lsp.progress import ProgressReports
from tapecheck.lsp.protocol import Connection
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.worker import Context, Priority, Stale, Worker

T = TypeVar("T")


class Session:
    """Only the protocol loop changes this."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.abilities = Abilities()
        self.snapshot = Snapshot()
        self._worker = Worker(lambda: self.snapshot)
        self.progress = ProgressReports(connection, lambda: self.abilities.shows_progress)

    async def run(self, priority: Priority, document: Document, work: Callable[[Context], T]) -> T:
        with self.progress.during(f"checking {document.source.path.name}"):
            return await self._worker.run(priority, work)

    async def answer_for_latest(
        self, work: Callable[[Context], T], priority: Priority = Priority.REQUEST
    ) -> T:
        """For a request that needs no open document. It starts again after any change."""
        while True:
            with suppress(Stale):
                return await self._worker.run(priority, work)

    async def answer(self, document: Document, work: Callable[[Context], T]) -> T:
        """For a request about a position, which means nothing once its document has changed."""
        while self.snapshot.document(document.uri) is document:
            try:
                return await self.run(Priority.REQUEST, document, work)
            except Stale:
                continue
        raise JsonRpcContentModified
