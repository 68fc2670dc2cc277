"""Lists the problems of the files that the client does not show, and keeps the list current.

They are pushed, also to a client that pulls: it asks only about what it shows.

Invariant: a finding is listed once, and not at all while an open document shows it.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from lsprotocol import types

from tapecheck.lsp.checking import DISK_SECONDS, DISK_SHARE, Checker
from tapecheck.lsp.checking_process import CheckingProcess
from tapecheck.lsp.diagnostics import Cause
from tapecheck.lsp.saved_files import Problem, SavedFile, digest_of
from tapecheck.lsp.session import Session
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.lsp.survey import Survey, Versions

Shown = Mapping[Path, frozenset[Cause] | None]


class WorkspaceProblems:
    def __init__(self, session: Session, checker: Checker) -> None:
        self._session, self._checker = session, checker
        self._files: dict[Path, SavedFile] = {}
        self._versions: dict[Path, Versions] = {}  # of what the check of each has read
        self._told: dict[Path, list[types.Diagnostic]] = {}
        self._following: asyncio.Task[None] | None = None
        self._may_have_changed = asyncio.Event()
        self._is_set = False  # the setting, when it was last seen
        checker.on_shown = self._publish

    async def check_all(self, folder: Path | None) -> dict[str, int] | None:
        """From scratch. `folder` serves a client without workspace folders. None if cancelled."""
        self._versions = {}  # the old findings stay in view until new ones replace them
        if not await self._start(folder):
            return None
        files = self._files.values()
        causes = {problem.cause for file in files for problem in file.problems}
        unchecked = sum(file.refusal is not None for file in files)
        return {"checked": len(files) - unchecked, "unchecked": unchecked, "findings": len(causes)}

    def clear(self) -> None:
        self.stop()
        self._files, self._versions = {}, {}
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
            snapshot, started = self._session.snapshot, time.monotonic()
            folders = snapshot.roots or ([folder] if folder else [])
            survey = await asyncio.to_thread(
                Survey, folders, snapshot.options, dict(self._versions)
            )
            pause = max(DISK_SECONDS, (time.monotonic() - started) / DISK_SHARE)
            await self._update(survey, snapshot)
            _settle(first, True)
            # Not `wait_for`, which on Python 3.11 loses a cancellation that comes with the event.
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._may_have_changed.wait()

    async def _update(self, survey: Survey, snapshot: Snapshot) -> None:
        for path in self._files.keys() - set(survey.files):
            del self._files[path]
            self._versions.pop(path, None)
        self._publish()
        # What is listed, and may have been mended, comes first.
        listed = {path for path, file in self._files.items() if file.has_news}
        outdated = sorted(survey.outdated, key=lambda path: path not in listed)
        count = len(outdated)
        with (
            self._session.progress.during("checking the workspace", 0, self.clear) as progress,
            closing(CheckingProcess(snapshot)) as process,
        ):
            for done, path in enumerate(outdated):
                progress.advance(f"checked {done} of {count} files", 100 * done // count)
                file = self._files[path] = await process.check(path)
                self._versions[path] = survey.versions_of(file.inputs)
                if file.has_news or path in listed:
                    self._publish()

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
        closed.sort(key=lambda each: each[0])
        said: set[object] = {cause for causes in shown.values() for cause in causes or ()}
        problems = [(path, problem) for path, file in closed for problem in file.problems]
        for path, problem in sorted(problems, key=lambda each: each[1].at_culprit.severity or 0):
            cause, culprit = problem.cause, problem.culprit
            if cause not in said and self._is_current(problem, shown):
                said.add(cause)
                is_free = culprit not in shown
                yield (culprit, problem.at_culprit) if is_free else (path, problem.at_finder)
        for path, file in closed:
            # A wrong settings file is named once, and not for each file that it governs.
            if file.refusal and not (file.has_bad_settings and file.refusal.message in said):
                said.add(file.refusal.message)
                yield path, file.refusal

    def _is_current(self, problem: Problem, shown: Shown) -> bool:
        """Not if it has a place in a document that awaits its check, or that has unsaved edits."""
        documents = self._session.snapshot.documents
        return all(
            shown[path] is not None and digest_of(documents[path].source) == digest
            for path, digest in problem.digests.items()
            if path in shown
        )


def _settle(future: asyncio.Future[bool], result: bool) -> None:
    if not future.done():
        future.set_result(result)
