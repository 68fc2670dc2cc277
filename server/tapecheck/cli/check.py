"""`tapecheck check`: find the files, check them, perhaps fix them, and report."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapecheck.analysis.discovery import discover
from tapecheck.cli.faults import log_to_stderr
from tapecheck.cli.fixing import Plan, plan_fixes, save
from tapecheck.cli.formats import counted, remark_line, summary, write_results
from tapecheck.cli.results import Outcome, Remark
from tapecheck.cli.running import Job, check_files
from tapecheck.cli.terminal import write_lines
from tapecheck.source.reading import Unreadable, decode, encode, size_limit
from tapecheck.source.text import SourceText


@dataclass(frozen=True)
class Request:
    paths: list[str]  # for stdin, the one name that it stands for
    reads_stdin: bool
    output_format: str
    fix: bool
    diff: bool
    unsafe: bool


@dataclass
class _Input:
    files: list[Path]
    remarks: list[Remark] = field(default_factory=list)
    excluded: int = 0
    stdin: bytes | None = None
    buffers: tuple[SourceText, ...] = ()


def check(request: Request) -> int:
    log_to_stderr()
    paths = [Path(os.path.abspath(path)) for path in request.paths]
    given = _from_stdin(paths[0]) if request.reads_stdin else _from_disk(paths)
    shows_help = request.output_format == "full" and not request.diff
    job = Job(_roots(paths), given.buffers, wants_fixes=shows_help)
    files = check_files(given.files, job)

    plan = Plan()
    if request.fix or request.diff:
        with_findings = sorted(file.path for file in files if file.results)
        plan = plan_fixes(job.workspace(), with_findings, given.files, request.unsafe)
    if request.fix:
        job = _deliver(plan, given, job)
        if plan.changes:
            files = check_files(given.files, job)
    if request.diff:
        from tapecheck.cli.diffs import write_diff

        for path, change in sorted(plan.changes.items()):
            write_diff(change, path.read_bytes() if given.stdin is None else given.stdin)

    outcome = Outcome.merged(files, given.remarks + plan.remarks)
    if not request.diff:
        stream = sys.stderr if request.fix and request.reads_stdin else sys.stdout
        write_results(outcome, request.output_format, stream)
        stream.flush()
    write_lines(map(remark_line, outcome.remarks), sys.stderr)
    if request.output_format in ("full", "concise"):
        write_lines(([(s, "")] for s in _closing(request, given, plan, outcome)), sys.stderr)
    return outcome.exit_status


def _from_disk(paths: list[Path]) -> _Input:
    found = discover(paths)
    return _Input(found.files, list(map(Remark.of, found.notes)), len(found.excluded))


def _from_stdin(path: Path) -> _Input:
    data = sys.stdin.buffer.read(size_limit(path) + 1)
    if os.path.isdir(path):
        return _Input([], [Remark.failure(path, "is a folder, not a file's name")], stdin=data)
    if discover([path]).excluded:
        return _Input([], excluded=1, stdin=data)
    try:
        return _Input([path], stdin=data, buffers=(decode(path, data),))
    except Unreadable as error:
        return _Input([], [Remark.failure(path, error.cause)], stdin=data)


def _roots(paths: list[Path]) -> tuple[Path, ...]:
    here = Path.cwd()
    return here, *(path for path in paths if not path.is_relative_to(here) and os.path.isdir(path))


def _deliver(plan: Plan, given: _Input, job: Job) -> Job:
    """Hand over the fixed code, and return the job that checks it."""
    if given.stdin is None:
        save(plan)
        return job
    # An editor replaces its buffer with our output, so what was not fixed must still come back.
    fixed = tuple(change.after for change in plan.changes.values())
    sys.stdout.buffer.write(encode(fixed[0], given.stdin) if fixed else given.stdin)
    shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)
    return replace(job, buffers=fixed)


def _closing(request: Request, given: _Input, plan: Plan, outcome: Outcome) -> list[str]:
    lines = []
    if plan.changes:
        fixes = counted(sum(change.fixes for change in plan.changes.values()), "fix", "fixes")
        verb = "Applied" if request.fix else "Would apply"
        lines.append(f"{verb} {fixes} to {counted(len(plan.changes), 'file')}.")
    elif request.diff:
        lines.append("No fixes to show.")
    lines += summary(outcome, len(given.files))
    if request.diff and not request.unsafe and outcome.results:
        lines.append("`--unsafe-fixes` adds the fixes that choose for you, such as detaching.")
    if given.excluded:
        lines.append(f"The settings exclude {counted(given.excluded, 'named path')}.")
    return lines
