"""How a command starts a script."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

# Stands in a word for what only a shell could tell, such as an unset variable. No real word has it.
UNSEEN = "\0"


class Launch(NamedTuple):
    script: Path
    folder: Path  # the working directory
    arguments: tuple[str, ...] = ()
    environment: tuple[tuple[str, str], ...] = ()  # only what the command and its launcher set
    command: str = ""  # as it was written
    found_in: Path | None = None  # the project's file that holds it; None if the user gave it
