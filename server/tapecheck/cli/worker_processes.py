"""Check many files, on all cores when that is worth starting processes for."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tapecheck.checks.findings import Finding
from tapecheck.cli.backwards import ShownBackward
from tapecheck.cli.batches import batches_of
from tapecheck.cli.details import Detail, detailed
from tapecheck.cli.ending import before_ending, die_at_signals
from tapecheck.cli.faults import internal_error, log_to_stderr
from tapecheck.cli.garbage_collection import Collector
from tapecheck.cli.results import FileOutcome, Remark, Result
from tapecheck.cli.terminal import progress
from tapecheck.source.launches.launch import Launch
from tapecheck.source.text import SourceText
from tapecheck.workspace.insight.flow import Backward
from tapecheck.workspace.settings import AS_IN_THE_SETTINGS, Selection
from tapecheck.workspace.workspace import Workspace

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor

FEWEST_FILES_PER_WORKER = 4
MAX_WORKERS = 32
START_METHOD = "fork" if sys.platform == "linux" else "spawn"


@dataclass(frozen=True)
class Job:
    roots: tuple[Path, ...]
    buffers: tuple[SourceText, ...]  # texts that win over the disk
    detail: Detail = Detail.NONE
    wants_flow: bool = False  # what each backward trains
    launches: tuple[Launch, ...] = ()
    selection: Selection = AS_IN_THE_SETTINGS

    def workspace(self) -> Workspace:
        workspace = Workspace(
            self.roots, watch=False, launches=self.launches, selection=self.selection
        )
        for buffer in self.buffers:
            workspace.open(buffer)
        return workspace


class _Checker:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._workspace = job.workspace()
        self._collector = Collector()
        self._results: dict[Result, Result] = {}
        self._told: set[object] = set()
        self._remarks: list[Remark] = []  # on the file being checked

    def check(self, path: Path) -> FileOutcome:
        results: list[Result] = []
        backwards: Sequence[Backward] = ()
        was_checked = False
        self._remarks = []
        self._collector.between_files()
        with self._surviving("checking", path):
            report = self._workspace.check(path)
            was_checked = report.was_checked
            self._remarks += map(Remark.of, report.notes)
            results = self._detailed(report.findings, path)
            backwards = report.backwards
            if self._job.wants_flow:
                backwards = self._explained(backwards)
        shown = tuple(map(ShownBackward.of, backwards))
        return FileOutcome(path, tuple(results), tuple(self._remarks), was_checked, shown)

    def callers(self, path: Path) -> list[Path]:
        with suppress(Exception):  # the file's own check meets the same fault, and reports it
            return self._workspace.callers(path)
        return []

    def _explained(self, backwards: Sequence[Backward]) -> list[Backward]:
        """A script's run serves each file that it imports, and is worth explaining only once."""
        fresh = [b for b in backwards if (b.scenario, b.span.path, b.span.start) not in self._told]
        self._told.update((b.scenario, b.span.path, b.span.start) for b in fresh)
        return self._workspace.flow(fresh)

    def _detailed(self, findings: Sequence[Finding], path: Path) -> list[Result]:
        plain = {finding: Result.of(finding) for finding in findings}
        # Each file that has a place in a finding reports it again.
        fresh = [finding for finding in findings if plain[finding] not in self._results]
        if fresh and (detail := self._job.detail) is not Detail.NONE:
            fixer = self._workspace.fixer(fresh)
            for each in fresh:
                with self._surviving("looking for a fix in", path):
                    self._results[plain[each]] = detailed(each, self._workspace, detail, fixer)
        return [self._results.get(result, result) for result in plain.values()]

    @contextmanager
    def _surviving(self, activity: str, path: Path) -> Iterator[None]:
        """For the faults that happen outside any one entry point's run."""
        try:
            yield
        except Exception as error:
            self._remarks.append(internal_error(activity, path, error))


def check_files(files: Sequence[Path], job: Job) -> list[FileOutcome]:
    workers = min(cores(), MAX_WORKERS, len(files) // FEWEST_FILES_PER_WORKER)
    batches: Iterable[list[FileOutcome]]
    if workers > 1:
        batches = _in_parallel(files, job, workers)
    else:
        checker = _Checker(job)
        batches = ([checker.check(file)] for file in files)
    outcomes = []
    with progress("Checking", len(files)) as advance, before_ending(_kill_workers):
        for batch in batches:
            outcomes += batch
            advance(len(batch))
    return outcomes


def roots_of(paths: Sequence[Path]) -> tuple[Path, ...]:
    """The named projects that have an environment come first, so that their libraries do."""
    here = Path.cwd()
    below = {folder for path in paths for folder in (path, *path.parents) if here in folder.parents}
    projects = sorted(folder for folder in below if _has_an_environment(folder))
    outside = (path for path in paths if not path.is_relative_to(here) and os.path.isdir(path))
    return *projects, here, *outside


def _has_an_environment(folder: Path) -> bool:
    return any(os.path.isfile(folder / name / "pyvenv.cfg") for name in (".venv", "venv"))


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _in_parallel(files: Sequence[Path], job: Job, workers: int) -> Iterator[list[FileOutcome]]:
    from concurrent.futures import BrokenExecutor, as_completed

    global _worker_checker
    _worker_checker = _Checker(job)  # forked workers begin with what it has parsed
    batches = batches_of(files, workers, _worker_checker.callers)
    unfinished = dict.fromkeys(files)
    pool = _pool(job, workers)
    try:
        for future in as_completed([pool.submit(_check_batch, batch) for batch in batches]):
            outcomes = future.result()
            for outcome in outcomes:
                del unfinished[outcome.path]
            yield outcomes
    except BrokenExecutor:
        pass
    finally:
        pool.shutdown(cancel_futures=True)

    # A worker was killed, say for its memory. Going file by file shows which one is to blame.
    while unfinished:
        with _pool(job, 1) as pool:
            for file in list(unfinished):
                del unfinished[file]
                try:
                    yield pool.submit(_check_batch, [file]).result()
                except BrokenExecutor:
                    remark = Remark.failure(file, "the process that was checking it died")
                    yield [FileOutcome(file, remarks=(remark,))]
                    break


def _pool(job: Job, workers: int) -> ProcessPoolExecutor:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # A spawned worker starts as `python -c`, which would import from the user's folder first.
    os.environ["PYTHONSAFEPATH"] = "1"
    # After a signal, the tracker of spawned workers frees their semaphores, and need not say so.
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    context = multiprocessing.get_context(START_METHOD)
    return ProcessPoolExecutor(workers, context, _start_worker, (job, START_METHOD == "fork"))


def _kill_workers() -> None:
    import multiprocessing

    for worker in multiprocessing.active_children():
        worker.kill()
        worker.join()


_worker_checker: _Checker


def _start_worker(job: Job, is_forked: bool) -> None:
    global _worker_checker
    die_at_signals()
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    log_to_stderr()
    if not is_forked:
        _worker_checker = _Checker(job)


def _exit_with_parent() -> None:
    import multiprocessing

    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _check_batch(files: Sequence[Path]) -> list[FileOutcome]:
    return [_worker_checker.check(file) for file in files]
