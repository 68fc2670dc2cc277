"""One look at the disk: the workspace's files, and which of them have to be checked again."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from tapecheck.lsp.options import Options
from tapecheck.source.walking import stamp
from tapecheck.workspace.discovery import discover
from tapecheck.workspace.settings import FILE_NAMES

Versions = dict[Path, object]


class Survey:
    def __init__(
        self, folders: Iterable[Path], options: Options, known: Mapping[Path, Versions]
    ) -> None:
        """`known` has, for each file that was checked, the versions that its check read."""
        self._options = options
        self._versions: Versions = {}
        self.files = discover(folders).files
        self.versions_of(self.files)  # before they are read, or a change meanwhile would be missed
        self.outdated = [
            path
            for path in self.files
            if path not in known or any(self._version(p) != was for p, was in known[path].items())
        ]

    def versions_of(self, inputs: Collection[Path]) -> Versions:
        """With those of the settings files that govern them, or would if they were made."""
        folders = {path.parent for path in inputs}
        folders.update(*[folder.parents for folder in folders])
        settings = (folder / name for folder in folders for name in FILE_NAMES)
        return {path: self._version(path) for path in (*inputs, *settings)}

    def _version(self, path: Path) -> object:
        if path not in self._versions:
            setup = self._options.launches.get(path), self._options.environment_of(path)
            self._versions[path] = stamp(path), setup
        return self._versions[path]
