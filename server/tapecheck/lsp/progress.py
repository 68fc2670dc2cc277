"""Tells the user of work that takes long enough to notice."""

from __future__ import annotations

import asyncio
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tapecheck.lsp.protocol import Connection

QUIET_SECONDS = 0.5


class Progress:
    def __init__(
        self, connection: Connection, message: str, percentage: int | None, is_cancellable: bool
    ) -> None:
        self.token = uuid.uuid4().hex
        self.done = asyncio.Event()
        self._connection = connection
        self._message, self._percentage = message, percentage
        self._is_cancellable = is_cancellable
        self._has_begun = False

    def advance(self, message: str, percentage: int) -> None:
        self._message, self._percentage = message, percentage
        if self._has_begun:
            self._send(types.WorkDoneProgressReport(message=message, percentage=percentage))

    async def show(self) -> None:
        create = types.WorkDoneProgressCreateParams(self.token)
        try:
            await self._connection.window_work_done_progress_create_async(create)
        except JsonRpcException:
            return
        begin = types.WorkDoneProgressBegin("tapecheck", cancellable=self._is_cancellable)
        begin.message, begin.percentage = self._message, self._percentage
        self._send(begin)
        self._has_begun = True
        await self.done.wait()
        self._send(types.WorkDoneProgressEnd())

    def _send(self, value: object) -> None:
        self._connection.progress(types.ProgressParams(self.token, value))


class ProgressReports:
    def __init__(self, connection: Connection, is_wanted: Callable[[], bool]) -> None:
        self._connection, self._is_wanted = connection, is_wanted
        self._on_cancel: dict[int | str, Callable[[], object]] = {}

    @contextmanager
    def during(
        self,
        message: str,
        percentage: int | None = None,
        on_cancel: Callable[[], object] | None = None,
    ) -> Iterator[Progress]:
        connection = self._connection
        progress = Progress(connection, message, percentage, on_cancel is not None)

        def show() -> None:
            if self._is_wanted():
                connection.spawn(progress.show())

        timer = asyncio.get_running_loop().call_later(QUIET_SECONDS, show)
        if on_cancel:
            self._on_cancel[progress.token] = on_cancel
        try:
            yield progress
        finally:
            self._on_cancel.pop(progress.token, None)
            timer.cancel()
            progress.done.set()

    def cancel(self, params: types.WorkDoneProgressCancelParams) -> None:
        if on_cancel := self._on_cancel.get(params.token):
            on_cancel()
