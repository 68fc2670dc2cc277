"""The commands in VS Code's `.vscode/launch.json`."""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tapecheck.source.launches.launch import UNSEEN

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])")
_VARIABLE = re.compile(r"\$\{([^${}]*+)\}")


class DebugConfiguration(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    folder: Path


def debug_configurations(text: str, workspace: Path) -> Iterator[DebugConfiguration]:
    def filled(value: object) -> str:
        own = ("workspaceFolder", "workspaceRoot", "cwd")
        if not isinstance(value, (str, int, float)):
            return UNSEEN
        return _VARIABLE.sub(lambda v: str(workspace) if v[1] in own else UNSEEN, str(value))

    for entry in _entries(text):
        match entry:
            case {"module": str(module)}:
                words = ["python", "-m", module]
            case {"program": str(program)}:
                path = filled(program).removeprefix(os.path.join(workspace, ""))
                words = ["python", path] if path.endswith(".py") else [path]
            case _:
                continue
        match entry.get("args", []):
            case list(arguments):
                words += map(filled, arguments)
            case line:
                try:
                    words += shlex.split(filled(line))
                except ValueError:
                    continue
        variables = given if isinstance(given := entry.get("env"), dict) else {}
        environment = {name: filled(value) for name, value in variables.items()}
        folder = os.path.normpath(workspace / filled(entry.get("cwd", ".")))
        yield DebugConfiguration(words, environment, Path(folder))


def _entries(text: str) -> list[dict[str, object]]:
    with suppress(ValueError, RecursionError):
        match json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)), strict=False):
            case {"configurations": list(entries)}:
                return [entry for entry in entries if isinstance(entry, dict)]
    return []
