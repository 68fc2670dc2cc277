"""Paths as a code host wants them: from the root of the repository."""

from __future__ import annotations

import os
from pathlib import Path

from tapecheck.cli.locations import shown_path


def path_in_repository(path: Path) -> str:
    # The working directory's repository comes first, since the file's own may be a submodule.
    # Where git is missing, GitHub's checkout leaves no `.git`.
    for root in (_root(Path.cwd()), _root(path.parent), os.environ.get("GITHUB_WORKSPACE")):
        if root:
            # The host knows a linked file only where it really is.
            for file, folder in ((os.path.realpath(path), os.path.realpath(root)), (path, root)):
                if Path(file).is_relative_to(folder):
                    return Path(file).relative_to(folder).as_posix()
    return shown_path(path)


def _root(folder: Path) -> Path | None:
    return next((f for f in (folder, *folder.parents) if os.path.exists(f / ".git")), None)
