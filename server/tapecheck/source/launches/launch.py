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
    command: str = ""  # as the user gave it; if it was found, with its variables filled in
    found_in: Path | None = None  # the project's file that holds it; None if the user gave it

    @property
    def is_given(self) -> bool:
        """If so, it says all: an option or a variable that it leaves out is not set."""
        return self.found_in is None
