"""The one thread that analyses. The protocol loop hands it snapshots and never waits for it."""

from __future__ import annotations

import asyncio
import heapq
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum, auto
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

from tapecheck.lsp.snapshot import Snapshot
from tapecheck.runs.deep_stacks import start_deep_thread
from tapecheck.source.text import SourceText
from tapecheck.workspace.workspace import Cancelled, Workspace

T = TypeVar("T")


class Priority(IntEnum):
    """Running work gives way to any that is listed before it, and starts again afterwards."""

    KEYSTROKE = auto()
    REQUEST = auto()
    CHECK = auto()  # that someone may be waiting for
    BACKGROUND = auto()
    IDLE = auto()


class Stale(Exception):
    """The snapshot was replaced before the work was done."""


@dataclass(frozen=True)
class Context:
    """What a job has to work with."""

    snapshot: Snapshot
    workspace_of: Callable[[Path], Workspace]
    cancelled: Callable[[], bool]


@dataclass(order=True)
class _Job:
    priority: Priority
    turn: int
    snapshot: Snapshot = field(compare=False)
    work: Callable[[Context], Any] = field(compare=False)
    future: Future[Any] = field(compare=False, default_factory=Future)


class Worker:
    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self._latest = latest
        self._turns = count()
        self._queue: list[_Job] = []
        self._queued = threading.Condition()
        self._workspaces = _Workspaces()
        start_deep_thread(self._work)

    async def run(self, priority: Priority, work: Callable[[Context], T]) -> T:
        """Do `work` on the latest snapshot. Raises Stale unless that is still the latest."""
        job = _Job(priority, next(self._turns), self._latest(), work)
        self._enqueue(job)
        result: T = await asyncio.wrap_future(job.future)
        if job.snapshot is not self._latest():
            raise Stale
        return result

    def _enqueue(self, job: _Job) -> None:
        with self._queued:
            heapq.heappush(self._queue, job)
            self._queued.notify()

    def _work(self) -> None:
        while True:
            with self._queued:
                self._queued.wait_for(lambda: self._queue)
                job = heapq.heappop(self._queue)
            # The future stays pending while the job runs, so that it can be cancelled at any time.
            with suppress(InvalidStateError):
                self._attempt(job)

    def _attempt(self, job: _Job) -> None:
        def unwanted() -> bool:
            return job.snapshot is not self._latest() or job.future.cancelled()

        def cancelled() -> bool:
            waiting = self._queue  # only this thread takes from it
            return unwanted() or (bool(waiting) and waiting[0].priority < job.priority)

        def workspace_of(path: Path) -> Workspace:
            return self._workspaces.showing(job.snapshot, path)

        try:
            if unwanted():
                raise Cancelled
            result = job.work(Context(job.snapshot, workspace_of, cancelled))
        except Cancelled:
            if unwanted():
                job.future.set_exception(Stale())
            else:
                self._enqueue(job)
        except Exception as error:
            job.future.set_exception(error)
        else:
            job.future.set_result(result)


class _Workspaces:
    """One workspace for each Python environment, each with all the open documents."""

    def __init__(self) -> None:
        self._setup: object = None
        self._workspaces: dict[Path | None, tuple[Workspace, dict[Path, SourceText]]] = {}

    def showing(self, snapshot: Snapshot, path: Path) -> Workspace:
        options = snapshot.options
        setup = snapshot.roots, options.environment, options.folder_environments
        if setup != self._setup:
            for old, its_documents in self._workspaces.values():
                for each in its_documents:
                    old.close(each)  # or a run that waits for an edit would keep it for ever
            self._setup, self._workspaces = setup, {}
        environment = options.environment_of(path)
        if environment not in self._workspaces:
            self._workspaces[environment] = Workspace(snapshot.roots, environment), {}
        workspace, shown = self._workspaces[environment]
        workspace.choose_launches(options.launches)
        for closed in shown.keys() - snapshot.documents.keys():
            workspace.close(closed)
            del shown[closed]
        for open_path, document in snapshot.documents.items():
            if shown.get(open_path) is not document.source:
                workspace.open(document.source)
                shown[open_path] = document.source
        return workspace
