"""One name for each file, however many links lead to it."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path


class FileNames:
    """A checked file goes by the name that it was checked under, any other by the first met."""

    def __init__(self, checked: Iterable[Path]) -> None:
        self._by_identity: dict[object, Path] = {}
        self._by_name: dict[Path, Path] = {}
        self.checked = frozenset(map(self.chosen, checked))

    def chosen(self, path: Path) -> Path:
        if path not in self._by_name:
            self._by_name[path] = self._by_identity.setdefault(_identity(path), path)
        return self._by_name[path]


def _identity(path: Path) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return path
    # The number of an inode passes to another file when an editor saves, so it is the last resort.
    return (status.st_dev, status.st_ino) if status.st_nlink > 1 else os.path.realpath(path)
