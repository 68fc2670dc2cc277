"""`tapecheck why`: from a log to the likeliest culprits of its traceback."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from tapecheck.cli.details import DETAIL_OF_FORMAT, detailed
from tapecheck.cli.faults import internal_error, log_to_stderr
from tapecheck.cli.formats import remark_line, write_results
from tapecheck.cli.locations import shown_path
from tapecheck.cli.results import Outcome, Remark
from tapecheck.cli.terminal import write_lines
from tapecheck.cli.worker_processes import Job, roots_of
from tapecheck.source.launches.launch import Launch
from tapecheck.source.reading import Unreadable, is_notebook
from tapecheck.source.tracebacks import excerpts
from tapecheck.workspace.why.explanation import Explanation
from tapecheck.workspace.why.log_files import excerpt_of, log_in

STDIN = "-"


def why(named: str, output_format: str, launches: tuple[Launch, ...]) -> int:
    log_to_stderr()
    path = Path(os.path.abspath(named))
    try:
        outcome = _outcome(named, path, output_format, launches)
    except Unreadable as error:
        outcome = Outcome(remarks=[Remark.failure(path, error.cause)])
    except excerpts.LogTooLarge:
        outcome = Outcome(remarks=[Remark(None, None, excerpts.LOG_TOO_LARGE, is_failure=True)])
    except Exception as error:
        outcome = Outcome(remarks=[internal_error("explaining", path, error)])
    write_results(outcome, output_format, sys.stdout)
    sys.stdout.flush()
    write_lines(map(remark_line, outcome.remarks), sys.stderr)
    return outcome.exit_status or int(bool(outcome.results))


def _outcome(named: str, path: Path, output_format: str, launches: tuple[Launch, ...]) -> Outcome:
    log = _from_stdin() if named == STDIN else log_in(path)
    near = path if is_notebook(path) else launches[0].script if launches else None
    workspace = Job(roots_of([near] if near else []), (), launches=launches).workspace()
    explanation = workspace.why(log, near)
    detail = DETAIL_OF_FORMAT[output_format]
    fixer = workspace.fixer(explanation.answers)
    results = [detailed(answer, workspace, detail, fixer) for answer in explanation.answers]
    return Outcome(results, _remarks(explanation))


def _remarks(explanation: Explanation) -> list[Remark]:
    return [
        Remark(
            shown_path(remark.span.path) if remark.span else None,
            remark.span.position if remark.span else None,
            remark.message,
            is_failure=not explanation.has_a_traceback,
        )
        for remark in explanation.remarks
    ]


def _from_stdin() -> str:
    if sys.stdin is None:
        raise Unreadable("stdin is closed")
    if sys.stdin.isatty():
        keys = "Ctrl-Z and Enter" if sys.platform == "win32" else "Ctrl-D"
        write_lines([[(f"Paste the traceback, then press {keys} on a new line.", "")]], sys.stderr)
    return excerpt_of(sys.stdin.buffer)
