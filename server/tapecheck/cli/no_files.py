"""Say why the paths that were named stand for no file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tapecheck.cli.locations import shown_path
from tapecheck.cli.results import Remark
from tapecheck.source.walking import SUFFIXES
from tapecheck.workspace.discovery import discover

MOST_ENTRIES_FOR_A_REASON = 20_000


def no_file_remark(paths: Sequence[Path], excluded: Sequence[Path]) -> Remark:
    reason = _reason([path for path in paths if path not in excluded], excluded)
    message = "no file was checked" + (f": {reason}" if reason else "")
    return Remark(None, None, message, is_failure=False)


def _reason(folders: Sequence[Path], excluded: Sequence[Path]) -> str | None:
    entries = list(islice(_entries(folders), MOST_ENTRIES_FOR_A_REASON))
    for folder, path in entries:
        if path.name.lower().endswith(SUFFIXES) and os.path.isfile(path):
            return _why_passed_over(folder, path)
    if excluded:
        return f"the settings exclude {_listed(excluded)}"
    if len(entries) == MOST_ENTRIES_FOR_A_REASON:
        return None
    return f"there is no .py or .ipynb file in {_listed(folders)}"


def _entries(folders: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """What each folder holds, hidden things last."""

    def in_order(names: list[str]) -> list[str]:
        return sorted(set(names) - {".git"}, key=lambda name: (name.startswith("."), name))

    for folder in folders:
        for parent, subfolders, files in os.walk(folder):
            subfolders[:] = in_order(subfolders)
            yield from ((folder, Path(parent, name)) for name in in_order(files) + subfolders)


def _why_passed_over(folder: Path, file: Path) -> str:
    shown = shown_path(file)
    if discover([file]).excluded:
        return f"the settings exclude files such as {shown}"
    if any(part.startswith(".") for part in file.relative_to(folder).parts):
        cause = "are hidden"
    else:
        cause = "are ignored by git, or lie in an environment or a data folder"
    return f"files such as {shown} {cause}; name one to have it checked"


def _listed(paths: Sequence[Path]) -> str:
    first = "the working directory" if paths[0] == Path.cwd() else shown_path(paths[0])
    return first if len(paths) == 1 else f"{first} and the other named paths"
