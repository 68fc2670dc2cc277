"""The commands after `--launch`, which are read before any file is checked or fixed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tapecheck.source.launches.files import LaunchFiles
from tapecheck.source.launches.given import launches_from
from tapecheck.source.launches.launch import Launch
from tapecheck.workspace.workspace import Workspace


def given_launches(commands: Sequence[str]) -> tuple[Launch, ...]:
    """Raises `BadLaunch`."""
    if not commands:
        return ()
    here, files = Path.cwd(), LaunchFiles(None)
    launches = [each for command in commands for each in launches_from(command, here, files)]
    workspace = Workspace([here], watch=False)
    for launch in dict.fromkeys(launches):
        workspace.require_accepted(launch)
    return tuple(dict.fromkeys(launches))
