"""What one run knows of the project's configuration files."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple, Protocol

from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import Value
from tapecheck.source.configuration.documents import Document, Format
from tapecheck.source.text import SourceText, Span


class ProjectFiles(Protocol):
    """Each answer becomes something that the run depends on. A string says why there is none."""

    script: Path

    @property
    def project(self) -> Path: ...

    def listing(self, folder: Path) -> tuple[str, ...] | None:
        """The names in a folder of the project, sorted. None for any other path."""

    def is_mentioned(self, word: str) -> bool:
        """By the script, or by a file that it imports."""

    def major_version(self, package: str) -> int | None: ...
    def configuration_text(self, path: Path) -> SourceText | str: ...
    def configuration(self, path: Path, kind: Format) -> Document | str: ...
    def fitting_configurations(self, kind: Format, first: Path | None) -> tuple[Path, ...]: ...


class Setting(NamedTuple):
    """A value in a file, which a further run may change."""

    key: str
    file: str  # from the project's root
    span: Span


class FileChoice(NamedTuple):
    """The file that the run took for one whose path it could not see."""

    path: Value  # as the program has it
    file: Path | None  # None in the run that reads none


class StoredConfig(NamedTuple):
    """In Hydra's `ConfigStore`."""

    node: Value
    package: str | None


class Configurations:
    def __init__(self, files: ProjectFiles) -> None:
        self.files = files
        self.settings: dict[str, Setting] = {}  # by the subjects of their flips
        self.choice: FileChoice | None = None
        self.guessed: dict[
            str, str
        ] = {}  # the options taken for Hydra's groups that have no default
        self.is_guessed = False  # it has read a file that the project does not give to this script
        self.lacks_an_attribute = False  # that the program took for one of its settings
        self.stored: dict[str, StoredConfig] = {}
        self.hydra_folder: Path | None = None  # that `initialize` gave
        self.read: set[Path] = set()
        self.lacks_a_path = False  # so it went on without a file that a launch may name
        self.refusals: list[Gap] = []  # of files that are surely its configuration
        self.written: set[Path] = set()  # by the program, so the disk does not tell what they hold

    def name_of(self, path: Path) -> str:
        project = self.files.project
        return path.relative_to(project).as_posix() if path.is_relative_to(project) else path.name
