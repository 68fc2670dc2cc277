"""The part of a log that matters, from a stream, a file or a notebook's outputs."""

from __future__ import annotations

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tapecheck.source.reading import Unreadable, is_notebook, read
from tapecheck.source.replacing import cause_of
from tapecheck.source.tracebacks import excerpts
from tapecheck.source.tracebacks.outputs import log_of_notebook
from tapecheck.workspace.why.symptoms import may_be_autograds


def log_in(path: Path) -> str:
    """Raises `Unreadable` and `LogTooLarge`."""
    try:
        if is_notebook(path):
            read(path)  # which says what is wrong with it
            return log_of_notebook(path.read_text(encoding="utf-8-sig"))
        if path.stat().st_size > excerpts.MAX_LOG_SIZE:
            raise excerpts.LogTooLarge
        with path.open("rb") as file:
            return excerpt_of(file)
    except OSError as error:
        raise Unreadable(cause_of(error)) from None


def excerpt_of(stream: BinaryIO) -> str:
    """A log is never held whole. Several programs wrote it, so some bytes may be no UTF-8."""
    text = io.TextIOWrapper(stream, encoding="utf-8", errors="replace", newline="\n")

    def blocks() -> Iterator[str]:
        # A short block is the last: a terminal would wait for a second Ctrl-D.
        while len(block := text.read(excerpts.BLOCK_SIZE)) == excerpts.BLOCK_SIZE:
            yield block
        yield block

    return excerpts.excerpt(blocks(), may_be_autograds)
