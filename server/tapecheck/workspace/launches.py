"""The launches of a script: those that the user gives, or else those that its project holds."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tapecheck.source.imports import ImportResolver
from tapecheck.source.launches.files import LaunchFiles
from tapecheck.source.launches.finding import ProjectLaunches
from tapecheck.source.launches.given import BadLaunch, launches_from
from tapecheck.source.launches.launch import Launch
from tapecheck.workspace.settings import BadSettings, Settings

MOST_REMEMBERED_PROJECTS = 16


class _Configured(NamedTuple):
    launches: list[Launch]
    files: LaunchFiles


class LaunchFinder:
    """Answers are kept until `forget`, and then for as long as their files are unchanged."""

    def __init__(self, resolver: ImportResolver, given: Sequence[Launch] = ()) -> None:
        """`given` take the place of the setting `launches`."""
        self._resolver = resolver
        self._given = list(given)
        self._configured: dict[Settings, _Configured] = {}
        self._projects: dict[tuple[Path, Settings], ProjectLaunches] = {}
        self._current: set[object] = set()

    def forget(self) -> None:
        self._current.clear()

    def starts_of(self, script: Path, settings: Settings) -> list[Launch | None]:
        """The ways in which it is checked. None stands for its defaults, and comes first."""
        if given := self.given(settings):
            own = [launch for launch in given if _is_the_same_file(launch.script, script)]
            return [launch._replace(script=script) for launch in own] or [None]
        project = self._project(self._resolver.project_of(script), settings)
        if not (found := project.of(script)) and not project.is_complete:
            found = self._project(script.parent, settings).of(script)
        return [None, *found]

    def given(self, settings: Settings) -> list[Launch]:
        """Of any script. Raises `BadSettings`."""
        if self._given or not (settings.launches and settings.folder):
            return self._given
        known = self._configured.get(settings)
        if known is None or not (settings in self._current or known.files.is_current()):
            known = self._configured[settings] = self._read(settings.launches, settings.folder)
        self._current.add(settings)
        return known.launches

    def _read(self, commands: Sequence[str], folder: Path) -> _Configured:
        files = LaunchFiles(self._resolver.project_of(folder / "tapecheck.toml"))
        try:
            launches = [each for line in commands for each in launches_from(line, folder, files)]
        except BadLaunch as error:
            raise BadSettings(f"the setting `launches`: {error}") from None
        return _Configured(list(dict.fromkeys(launches)), files)

    def _project(self, root: Path, settings: Settings) -> ProjectLaunches:
        known = self._projects.pop(key := (root, settings), None)
        if known is None or not (key in self._current or known.is_current()):
            known = ProjectLaunches(root, settings.excludes)
        self._projects[key] = known
        self._current.add(key)
        if len(self._projects) > MOST_REMEMBERED_PROJECTS:
            del self._projects[next(iter(self._projects))]
        return known


def _is_the_same_file(first: Path, second: Path) -> bool:
    return first == second or first.resolve() == second.resolve()
