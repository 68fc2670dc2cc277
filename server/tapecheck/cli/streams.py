"""Output that cannot be written, as on a full disk, ends the command with one line."""

from __future__ import annotations

import contextlib
import io
import os
import sys
from typing import TYPE_CHECKING, NoReturn, TextIO

from tapecheck.cli.ending import end

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_STDERR = 2
_in_use: list[TextIO] = []  # a stream closes its buffer when it is let go, as the server does


class _Output(io.FileIO):
    """Below all that writes, since argparse, logging and pygls each swallow the error."""

    def write(self, data: ReadableBuffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            raise
        except OSError as error:
            _give_up(str(self.name), (error.strerror or str(error)).lower())


def guard_stdout() -> None:
    if sys.stdout is None:
        _give_up("stdout", "it is closed")
    if sys.stdout is sys.__stdout__ and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout = _guarded(sys.stdout, "stdout")


def guard_stderr() -> None:
    if sys.stderr is None:  # whoever closed it wants no summary
        sys.stderr = open(os.devnull, "w", errors="backslashreplace")  # noqa: SIM115
    elif sys.stderr is sys.__stderr__ and isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr = _guarded(sys.stderr, "stderr")


def _guarded(stream: io.TextIOWrapper, name: str) -> TextIO:
    stream.reconfigure(errors="backslashreplace")
    if stream.isatty():  # Windows does not write to its console as to a file
        return stream
    output = _Output(stream.fileno(), "w", closefd=False)
    output.name = name
    # Always with a buffer: without one, a write that the disk cuts short passes for complete.
    guarded = io.TextIOWrapper(
        io.BufferedWriter(output),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering,
    )
    _in_use.append(guarded)
    return guarded


def _give_up(name: str, cause: str) -> NoReturn:
    with contextlib.suppress(OSError):
        os.write(_STDERR, f"error: cannot write to {name}: {cause}\n".encode())
    end(2)
