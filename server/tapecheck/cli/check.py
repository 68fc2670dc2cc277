"""`tapecheck check`: find the files, check them, perhaps fix them, and report."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.cli import summary
from tapecheck.cli.details import DETAIL_OF_FORMAT, Detail
from tapecheck.cli.ending import signals_postponed
from tapecheck.cli.faults import log_to_stderr
from tapecheck.cli.file_names import FileNames
from tapecheck.cli.fixing import plan_fixes, refusals_to_save
from tapecheck.cli.formats import remark_line, write_results
from tapecheck.cli.ignoring import plan_ignores
from tapecheck.cli.locations import shown_path
from tapecheck.cli.mistaken_logs import pointing_to_why
from tapecheck.cli.no_files import no_file_remark
from tapecheck.cli.plan import Plan
from tapecheck.cli.results import Outcome, Remark
from tapecheck.cli.statistics import write_statistics
from tapecheck.cli.terminal import write_lines
from tapecheck.cli.worker_processes import Job, check_files, roots_of
from tapecheck.source.launches.launch import Launch
from tapecheck.source.reading import Unreadable, decode, encode, size_limit, write
from tapecheck.source.text import SourceText
from tapecheck.workspace.discovery import discover
from tapecheck.workspace.settings import Selection


@dataclass(frozen=True)
class Request:
    paths: list[str]  # for stdin, the one name that it stands for
    reads_stdin: bool
    output_format: str
    fix: bool
    diff: bool
    unsafe: bool
    launches: tuple[Launch, ...]
    selection: Selection
    statistics: bool
    exit_zero: bool
    ignore_reason: str | None  # None without `--add-ignore`

    @property
    def writes(self) -> bool:
        return self.fix or self.ignore_reason is not None


@dataclass
class _Input:
    files: list[Path]
    remarks: list[Remark] = field(default_factory=list)
    excluded: list[Path] = field(default_factory=list)
    stdin: bytes | None = None
    buffers: tuple[SourceText, ...] = ()


def check(request: Request) -> int:
    log_to_stderr()
    paths = [Path(os.path.abspath(path)) for path in request.paths]
    given = _from_stdin(paths[0]) if request.reads_stdin else _from_disk(paths)
    if not given.files and not any(remark.is_failure for remark in given.remarks):
        given.remarks.append(no_file_remark(paths, given.excluded))
    names = FileNames(given.files)
    job = Job(
        roots_of(paths),
        given.buffers,
        _detail(request),
        launches=request.launches,
        selection=request.selection,
    )
    # Fixes are worth showing only for the findings that `--fix` leaves.
    files = check_files(given.files, replace(job, detail=Detail.NONE) if request.fix else job)
    with_findings = sorted(file.path for file in files if file.results)

    plan = Plan()
    if request.fix or request.diff:
        saves = request.fix and not request.reads_stdin
        plan = plan_fixes(job.workspace(), with_findings, names, unsafe=request.unsafe, saves=saves)
    elif request.ignore_reason is not None:
        plan = plan_ignores(job.workspace(), files, names, request.ignore_reason)
    if request.diff:
        from tapecheck.cli.diffs import write_diffs

        write_diffs(plan, given.stdin)
    elif request.writes:
        if given.stdin is None:
            plan.deliver(_save)
        else:
            _print_fixed(plan, given.stdin)
            job = replace(job, buffers=tuple(plan.texts.values()))
        if plan.texts:
            files = check_files(given.files, job)
        elif request.fix and job.detail is not Detail.NONE:
            files = [file for file in files if not file.results] + check_files(with_findings, job)

    files = [pointing_to_why(file, given.stdin) for file in files]
    remarks = given.remarks + plan.remarks
    outcome = Outcome.merged(files, remarks, lambda path: shown_path(names.chosen(path)))
    outcome.unchecked += map(Remark.excluded, given.excluded)
    outcome.unchecked += (remark for remark in given.remarks if remark.path)
    if not request.diff:
        stream = sys.stderr if request.writes and request.reads_stdin else sys.stdout
        write_output = write_statistics if request.statistics else write_results
        write_output(outcome, request.output_format, stream)
        stream.flush()
    write_lines(map(remark_line, outcome.remarks), sys.stderr)
    if request.output_format in ("full", "concise"):
        closing = _closing(request, given, names, plan, outcome)
        write_lines(([(line, "")] for line in closing), sys.stderr)
    return 0 if request.exit_zero and not outcome.was_hindered else outcome.exit_status


def _detail(request: Request) -> Detail:
    if request.diff:  # it shows no help, but its summary tells of the fixes that it leaves out
        return Detail.NONE if request.unsafe else Detail.BEST_FIX
    if request.ignore_reason is not None:  # what is silenced needs no fix
        return Detail.NONE
    return Detail.BEST_FIX if request.statistics else DETAIL_OF_FORMAT[request.output_format]


def _from_disk(paths: list[Path]) -> _Input:
    found = discover(paths)
    return _Input(found.files, list(map(Remark.of, found.notes)), found.excluded)


def _from_stdin(path: Path) -> _Input:
    if sys.stdin is None:
        return _Input([], [Remark.failure(path, "stdin is closed")], stdin=b"")
    data = sys.stdin.buffer.read(size_limit(path) + 1)
    if os.path.isdir(path):
        return _Input([], [Remark.failure(path, "is a folder, not a file's name")], stdin=data)
    if discover([path]).excluded:
        return _Input([], excluded=[path], stdin=data)
    try:
        return _Input([path], stdin=data, buffers=(decode(path, data),))
    except Unreadable as error:
        return _Input([], [Remark.failure(path, error.cause)], stdin=data)


def _save(texts: list[SourceText]) -> None:
    with signals_postponed():
        write(*texts)


def _print_fixed(plan: Plan, stdin: bytes) -> None:
    # An editor replaces its buffer with our output, so what was not fixed must still come back.
    plan.deliver(lambda texts: sys.stdout.buffer.write(encode(texts[0], stdin)))
    if not plan.texts:
        sys.stdout.buffer.write(stdin)
    if sys.stdin is not None:
        shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _closing(
    request: Request, given: _Input, names: FileNames, plan: Plan, outcome: Outcome
) -> Iterator[str]:
    if not outcome.has_checked_a_file:
        if outcome.exit_status:  # or else a note has said so
            yield "No file could be checked."
        return
    if request.ignore_reason is not None:
        yield summary.ignored_line(plan)
    elif plan.texts:
        yield summary.fixed_line(plan, "Applied" if request.fix else "Would apply")
    elif request.diff:
        yield "No fixes to show."
    is_complete = all(remark in plan.remarks for remark in outcome.remarks if remark.is_failure)
    yield summary.found_line(outcome, len(names.checked), is_complete)

    def can_edit(path: Path) -> bool:
        file = names.chosen(path)
        if file not in names.checked or file in plan.refused:
            return False
        return request.reads_stdin or request.diff or not refusals_to_save([file])

    safe, unsafe = summary.fixable(outcome.results, can_edit)
    if safe and not request.diff:
        yield f"{safe} can be fixed with `--fix`."
    if unsafe and not request.diff:
        yield f"{unsafe} can be fixed with `--fix --unsafe-fixes`; add `--diff` to look first."
    if unsafe and request.diff:
        fixes = summary.counted(unsafe, "fix that chooses", "fixes that choose")
        yield f"`--unsafe-fixes` adds {fixes} for you."
    if given.excluded:
        yield f"The settings exclude {summary.counted(len(given.excluded), 'named path')}."
    yield summary.followed_line(outcome.backwards, points_to_flow=True)
