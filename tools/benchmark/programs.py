"""The checkers that are measured, and how each is started."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Collection
from pathlib import Path

Command = list[str]
TAPECHECK = "tapecheck"
SERVER_ARGUMENTS = {
    TAPECHECK: ["server"],
    "pyright-langserver": ["--stdio"],
    "ty": ["server"],
    "ruff": ["server"],
}
PREFLIGHT = "torch-preflight"
PEERS = ("pyright", "ty", "ruff", PREFLIGHT)


class CannotMeasure(Exception):
    """The message is for the person who runs the benchmark."""


class Programs:
    def __init__(self, peers: Path | None, chosen: Collection[str] = PEERS) -> None:
        """`peers` is the folder with the other checkers' commands."""
        self._peers = peers
        self._chosen = {TAPECHECK, *(chosen if peers else ())}

    def find(self, name: str) -> str:
        folder = Path(sys.executable).parent if name == TAPECHECK else self._peers
        if (found := shutil.which(name, path=folder)) is None:
            raise CannotMeasure(f"there is no `{name}` in {folder}")
        return os.path.abspath(found)

    def _present(self, names: list[str]) -> list[str]:
        return [name for name in names if name.removesuffix("-langserver") in self._chosen]

    def servers(self) -> dict[str, Command]:
        return {
            name.removesuffix("-langserver"): [self.find(name), *SERVER_ARGUMENTS[name]]
            for name in self._present(list(SERVER_ARGUMENTS))
        }

    def batch_checkers(self) -> dict[str, Command]:
        arguments = {TAPECHECK: ["check", "."], PREFLIGHT: ["check", "-j2", "."]}
        return {name: [self.find(name), *arguments[name]] for name in self._present([*arguments])}

    def versions(self) -> list[str]:
        return [
            subprocess.check_output([self.find(name), "--version"], text=True).splitlines()[0]
            for name in self.servers() | self.batch_checkers()
        ]
