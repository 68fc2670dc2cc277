"""The files that a reading of commands looks at, and whether they have changed since."""

from __future__ import annotations

import codecs
import os
from pathlib import Path

from tapecheck.source.reading import Unreadable
from tapecheck.source.replacing import cause_of
from tapecheck.source.walking import Stamp, stamp

MAX_LAUNCH_FILE_SIZE = 500_000


class LaunchFiles:
    def __init__(self, project: Path | None) -> None:
        """No file outside `project` is read."""
        self._project = project
        self._stamps: dict[Path, Stamp | None] = {}
        self._existing: dict[str, bool] = {}

    def is_current(self) -> bool:
        return all(stamp(path) == known for path, known in self._stamps.items()) and all(
            os.path.isfile(path) == known for path, known in self._existing.items()
        )

    def exists(self, path: str) -> bool:
        if path not in self._existing:
            self._existing[path] = os.path.isfile(path)
        return self._existing[path]

    def text(self, path: Path) -> str:
        """With plain line ends. Raises `Unreadable`."""
        self._stamps[path] = stamp(path)
        if self._project and not _real(path).is_relative_to(_real(self._project)):
            raise Unreadable("it is outside the project")
        if not self.exists(str(path)):  # opening a pipe would wait for ever
            raise Unreadable("not a regular file")
        try:
            with path.open("rb") as file:
                data = file.read(MAX_LAUNCH_FILE_SIZE + 1)
        except OSError as error:
            raise Unreadable(cause_of(error)) from None
        if len(data) > MAX_LAUNCH_FILE_SIZE:
            raise Unreadable(f"it is larger than the limit of {MAX_LAUNCH_FILE_SIZE:,} bytes")
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
        return text.replace("\r\n", "\n").replace("\r", "\n")


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
