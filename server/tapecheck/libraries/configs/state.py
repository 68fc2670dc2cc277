"""What one run knows of the project's configuration files."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol


class ProjectFiles(Protocol):
    """Each answer becomes something that the run depends on."""

    def listing(self, folder: Path) -> tuple[str, ...] | None:
        """The names in a folder of the project, sorted. None for any other path."""


class Configurations:
    def __init__(self, files: ProjectFiles) -> None:
        self.files = files
