"""A second process, which checks saved files.

On the worker's thread, its parsing and its garbage collections would hold up a keystroke for a
second and more, and its trees would push out those of the open documents.
"""

from __future__ import annotations

import asyncio
import logging
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

from tapecheck.lsp.protocol import log_to_stderr
from tapecheck.lsp.saved_files import SavedFile, SavedFiles
from tapecheck.lsp.snapshot import Snapshot
from tapecheck.runs.deep_stacks import start_deep_thread

NICENESS = 5
PROGRAM = "from tapecheck.lsp.starting import check_saved_files; check_saved_files()"

logger = logging.getLogger(__name__)


class CheckingProcess:
    """It starts with the first check, and again if one has killed it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._setup = Snapshot(snapshot.encoding, snapshot.roots, snapshot.options)
        self._process: subprocess.Popen[bytes] | None = None

    async def check(self, path: Path) -> SavedFile:
        try:
            process = self._process = self._process or _started()
            return await asyncio.to_thread(_exchange, process, self._setup, path)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            self.close()
            return SavedFile.failed(path, f"the process that checks it failed: {error!r}")

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            asyncio.get_running_loop().run_in_executor(None, process.wait)


def _started() -> subprocess.Popen[bytes]:
    # As isolated as this process, and with its path, on which a bundle has put its libraries.
    flags = ["-P", *["-I"] * sys.flags.isolated, *["-S"] * sys.flags.no_site]
    program = f"import sys; sys.path[:] = sys.argv[1:]; {PROGRAM}"
    command = [sys.executable, *flags, "-c", program, *sys.path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _exchange(process: subprocess.Popen[bytes], setup: Snapshot, path: Path) -> SavedFile:
    assert process.stdin and process.stdout
    _send((setup, path), process.stdin)
    checked: SavedFile = pickle.load(process.stdout)
    return checked


def _send(message: object, stream: IO[bytes]) -> None:
    pickle.dump(message, stream)
    stream.flush()


def serve() -> None:
    """Answer the server until it closes the pipe."""
    stdout, sys.stdout = sys.stdout.buffer, sys.stderr
    log_to_stderr()
    if sys.platform != "win32":
        os.nice(NICENESS)
    start_deep_thread(lambda: _answer(sys.stdin.buffer, stdout)).join()
    os._exit(0)  # rather than free its trees one by one


def _answer(requests: IO[bytes], answers: IO[bytes]) -> None:
    files = None
    with suppress(EOFError, OSError):
        while True:
            setup, path = pickle.load(requests)
            files = files or SavedFiles(setup)
            try:
                checked = files.check(path)
            except Exception as error:
                logger.exception("Could not check %s", path)
                checked = SavedFile.failed(path, f"internal error: {error!r}")
            _send(checked, answers)
