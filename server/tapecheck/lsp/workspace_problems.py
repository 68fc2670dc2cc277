"""Lists the problems of the files that the client does not show, and keeps the list current.

They are pushed, also to a client that pulls: it asks only about what it shows.

Invariant: a finding is listed once, and not at all while an open document shows it.
"""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from lsprotocol import types

from tapecheck.checks.findings import Finding
from tapecheck.lsp.checking import DISK_SECONDS, DISK_SHARE, Checker
from tapecheck.lsp.diagnostics import Cause, cause_of
from tapecheck.lsp.saved_files import SavedFile, Survey
from tapecheck.lsp.session import Session
from tapecheck.lsp.worker import Priority, Stale

Shown = Mapping[Path, frozenset[Cause] | None]

logger = logging.getLogger(__name__)


class WorkspaceProblems:
    def __init__(self, session: Session, checker: Checker) -> None:
        self._session, self._checker = session, checker
        self._files: dict[Path, SavedFile] = {}
        self._told: dict[Path, list[types.Diagnostic]] = {}
        self._following: asyncio.Task[None] | None = None
        self._may_have_changed = asyncio.Event()
        self._is_set = False  # the setting, when it was last seen
        checker.on_shown = self._publish

    async def check_all(self, folder: Path | None) -> dict[str, int] | None:
        """From scratch. `folder` serves a client without workspace folders. None if cancelled."""
        # The old findings stay in view until new ones replace them.
        self._files = {p: file.outdated() for p, file in self._files.items()}
        if not await self._start(folder):
            return None
        files = self._files.values()
        causes = {cause_of(problem.finding) for file in files for problem in file.problems}
        unchecked = sum(file.refusal is not None for file in files)
        return {"checked": len(files) - unchecked, "unchecked": unchecked, "findings": len(causes)}

    def clear(self) -> None:
        self.stop()
        self._files = {}
        self._publish()

    def stop(self) -> None:
        if self._following:
            self._following.cancel()
            self._following = None

    def look_again(self) -> None:
        """A file was saved, or the folders or the settings changed."""
        self._may_have_changed.set()
        was_set, self._is_set = self._is_set, self._session.snapshot.options.workspace_problems
        if self._is_set and not was_set:
            self._start(None)
        elif was_set and not self._is_set:
            self.clear()

    def _start(self, folder: Path | None) -> asyncio.Future[bool]:
        """The future says whether the first survey came to its end."""
        self.stop()
        first: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._following = self._session.connection.spawn(self._follow(folder, first))
        self._following.add_done_callback(lambda _: _settle(first, False))
        return first

    async def _follow(self, folder: Path | None, first: asyncio.Future[bool]) -> None:
        while True:
            self._may_have_changed.clear()
            await self._checker.rest()
            snapshot, started = self._session.snapshot, time.monotonic()
            folders = snapshot.roots or ([folder] if folder else [])
            # Walking cannot give way to a keystroke, so it is no job for the worker.
            survey = await asyncio.to_thread(Survey, folders, snapshot.options, dict(self._files))
            pause = max(DISK_SECONDS, (time.monotonic() - started) / DISK_SHARE)
            await self._update(survey)
            del survey  # and its syntax trees
            _settle(first, True)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._may_have_changed.wait(), pause)

    async def _update(self, survey: Survey) -> None:
        self._files = {path: self._files[path] for path in survey.files if path in self._files}
        self._publish()
        count = len(survey.outdated)
        with self._session.progress.during("checking the workspace", 0, self.clear) as progress:
            for done, path in enumerate(survey.outdated):
                progress.advance(f"checked {done} of {count} files", 100 * done // count)
                before = self._files.get(path)
                now = self._files[path] = await self._check(survey, path)
                if now.has_news or (before and before.has_news):
                    self._publish()

    async def _check(self, survey: Survey, path: Path) -> SavedFile:
        while True:
            await self._checker.rest()
            try:
                return await self._session.worker.run(
                    Priority.IDLE, lambda context: survey.check(context, path)
                )
            except Stale:
                continue
            except Exception as error:
                logger.exception("Could not check %s", path)
                return survey.failed(path, error)

    def _publish(self) -> None:
        if not (self._files or self._told):
            return
        listed: dict[Path, list[types.Diagnostic]] = {}
        for path, diagnostic in self._listed(self._checker.shown()):
            listed.setdefault(path, []).append(diagnostic)
        for path in self._told.keys() | listed.keys():
            if listed.get(path) != self._told.get(path):
                params = types.PublishDiagnosticsParams(path.as_uri(), listed.get(path, []))
                self._session.connection.text_document_publish_diagnostics(params)
        self._told = listed

    def _listed(self, shown: Shown) -> Iterator[tuple[Path, types.Diagnostic]]:
        closed = [(p, file) for p, file in self._files.items() if file.has_news and p not in shown]
        said: set[object] = {cause for causes in shown.values() for cause in causes or ()}
        problems = [(path, problem) for path, file in closed for problem in file.problems]
        for path, problem in sorted(problems, key=lambda each: each[1].at_culprit.severity or 0):
            cause, culprit = cause_of(problem.finding), problem.finding.culprit.span.path
            if cause not in said and self._is_current(problem.finding, shown):
                said.add(cause)
                is_free = culprit not in shown
                yield (culprit, problem.at_culprit) if is_free else (path, problem.at_finder)
        for path, file in closed:
            # A wrong settings file is named once, and not for each file that it governs.
            if file.refusal and not (file.has_bad_settings and file.refusal.message in said):
                said.add(file.refusal.message)
                yield path, file.refusal

    def _is_current(self, finding: Finding, shown: Shown) -> bool:
        """Not if it has a place in a document that awaits its check, or that has unsaved edits."""
        documents = self._session.snapshot.documents
        sources = {place.span.source for place in (finding.culprit, *finding.related)}
        return all(
            shown[source.path] is not None
            and documents[source.path].source.text.splitlines() == source.text.splitlines()
            for source in sources
            if source.path in shown
        )


def _settle(future: asyncio.Future[bool], result: bool) -> None:
    if not future.done():
        future.set_result(result)
