"""A log that was given to `check` is no script with a syntax error."""

from __future__ import annotations

import os
import shlex
from dataclasses import replace
from pathlib import Path

from tapecheck.cli.locations import shown_path
from tapecheck.cli.results import FileOutcome, Remark
from tapecheck.source.walking import SUFFIXES

LOG_SUFFIXES = (".log", ".out", ".err")
SEARCHED_BYTES = 200_000  # at its end, where a crash is


def pointing_to_why(file: FileOutcome, stdin: bytes | None) -> FileOutcome:
    path = file.path
    if file.was_checked or not file.remarks or path.name.lower().endswith(SUFFIXES):
        return file
    from tapecheck.source.tracebacks.reading import holds_a_traceback

    ending = _ending_of(path) if stdin is None else stdin[-SEARCHED_BYTES:]
    if not (
        ending
        and (path.suffix in LOG_SUFFIXES or holds_a_traceback(ending.decode(errors="replace")))
    ):
        return file
    command = f"tapecheck why {shlex.quote(shown_path(path)) if stdin is None else '-'}"
    message = f"is a log, not a program: `{command}` finds the culprit of its traceback"
    return replace(file, remarks=(Remark.failure(path, message),))


def _ending_of(path: Path) -> bytes:
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        return b""
    try:
        with path.open("rb") as log:
            log.seek(max(0, path.stat().st_size - SEARCHED_BYTES))
            return log.read(SEARCHED_BYTES)
    except OSError:
        return b""
