"""The launches of a script: the chosen one, else those that are given, else its project's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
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
        # In an editor, the one command that a script is checked for. "" stands for its defaults.
        self.chosen: Mapping[Path, str] = {}
        self._typed: dict[Path, tuple[str, _Configured]] = {}
        self._configured: dict[Settings, _Configured] = {}
        self._projects: dict[tuple[Path, Settings], ProjectLaunches] = {}
        self._current: set[object] = set()

    def forget(self) -> None:
        self._current.clear()

    def starts_of(self, script: Path, settings: Settings) -> list[Launch | None]:
        """The ways in which it is checked. None stands for its defaults, and comes first."""
        if script in self.chosen:
            with suppress(BadLaunch):  # the editor says so
                return [*self.named(script, self.chosen[script], settings)] or [None]
        return self._unchosen(script, settings)

    def is_told_of(self, script: Path, settings: Settings) -> bool:
        """Whether the user has a say in how it starts."""
        return script in self.chosen or bool(self.given(settings))

    def offered(self, script: Path, settings: Settings) -> list[Launch]:
        """Those that are set or found for it, one for each command."""
        first: dict[str, Launch] = {}
        for launch in filter(None, self._unchosen(script, settings)):
            first.setdefault(one_line(launch), launch)
        return list(first.values())

    def named(self, script: Path, command: str, settings: Settings) -> list[Launch]:
        """What a choice stands for: an offered launch, or else a typed one. Raises `BadLaunch`."""
        if not command:
            return []
        for launch in self.offered(script, settings):
            if one_line(launch) == command:
                return [launch._replace(found_in=None)]
        last_command, known = self._typed.get(script, ("", None))
        if known is None or last_command != command or not known.files.is_current():
            known = self._read_typed(script, command)
            self._typed[script] = command, known
        return known.launches

    def _read_typed(self, script: Path, command: str) -> _Configured:
        """It may be meant for any folder from the project's down to the script's."""
        project = self._resolver.project_of(script)
        files, refusals = LaunchFiles(project), list[BadLaunch]()
        for folder in reversed([f for f in script.parents if f.is_relative_to(project)]):
            try:
                if own := _starting(script, launches_from(command, folder, files)):
                    return _Configured(own, files)
                refusals.insert(0, BadLaunch(command, f"does not start {script.name}"))
            except BadLaunch as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _unchosen(self, script: Path, settings: Settings) -> list[Launch | None]:
        if given := self.given(settings):
            return [*_starting(script, given)] or [None]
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


def one_line(launch: Launch) -> str:
    return " ".join(word for word in launch.command.split() if word != "\\")


def _starting(script: Path, launches: Sequence[Launch]) -> list[Launch]:
    own = (launch for launch in launches if _is_the_same_file(launch.script, script))
    return [launch._replace(script=script) for launch in own]


def _is_the_same_file(first: Path, second: Path) -> bool:
    return first == second or first.resolve() == second.resolve()
