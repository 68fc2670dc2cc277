"""The launches that the user gives, on the command line or in the settings."""

from __future__ import annotations

from pathlib import Path

from tapecheck.source.launches.files import LaunchFiles
from tapecheck.source.launches.launch import Launch
from tapecheck.source.launches.shell import Shell
from tapecheck.source.launches.variety import most_varied

MOST_GIVEN_LAUNCHES = 16  # of one script, from one command


class BadLaunch(Exception):
    """The message is one line that quotes the command and says what is wrong with it."""

    def __init__(self, command: str, cause: str) -> None:
        super().__init__(f"`{' '.join(command.split())}` {cause}")


def launches_from(command: str, folder: Path, files: LaunchFiles) -> list[Launch]:
    """What the command starts, if it is run in that folder. Raises `BadLaunch`."""
    shell = Shell(files, [folder])
    shell.read(command)
    if shell.has_own_problem or (shell.problems and not shell.launches):
        raise BadLaunch(command, f"cannot be followed: {shell.problems[-1]}")
    if not shell.launches:
        raise BadLaunch(command, "starts no Python script")
    by_script: dict[Path, list[Launch]] = {}
    for launch in dict.fromkeys(shell.launches):
        is_alone = len(shell.launches) == 1
        by_script.setdefault(launch.script, []).append(
            launch._replace(command=" ".join(command.split())) if is_alone else launch
        )
    return [launch for own in by_script.values() for launch in _at_most_a_few(own)]


def rejected(launch: Launch, reason: str) -> BadLaunch:
    return BadLaunch(launch.command, f"would be rejected by {launch.script.name}: {reason}")


def _at_most_a_few(launches: list[Launch]) -> list[Launch]:
    if len(launches) <= MOST_GIVEN_LAUNCHES:
        return launches
    return most_varied(launches, MOST_GIVEN_LAUNCHES, lambda word: True) or launches[:1]
