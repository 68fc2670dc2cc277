"""Which file on this machine a client's URI means."""

from __future__ import annotations

import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

from pygls.uris import to_fs_path

# JupyterLab mirrors the project's notebooks in a folder of its root. The server inherits the
# variable that renames it.
JUPYTER_MIRROR = ".virtual_documents"
JUPYTER_MIRROR_VARIABLE = "JP_LSP_VIRTUAL_DIR"


def path_of(uri: str) -> Path | None:
    """None unless the URI is a file's or a folder's."""
    parts = urlsplit(uri)
    if parts.scheme != "file" or not parts.path:
        return None
    if _is_this_machine(parts.netloc):
        uri = f"file://{parts.path}"
    path = to_fs_path(uri)
    return Path(os.path.abspath(path)) if path else None


def root_of(uri: str) -> Path | None:
    """JupyterLab gives its mirror as the root when a notebook is what starts the server."""
    path = path_of(uri)
    return path and (_mirrored_root(path) or path)


def document_path_of(uri: str) -> Path | None:
    """A notebook in JupyterLab's mirror stands for the real one, whose imports lie beside it."""
    path = path_of(uri)
    # Code that is taken out of a cell magic has a name such as `a.ipynb.python-python.py`.
    if path and ".ipynb" in path.suffixes:
        for folder in path.parents:
            if root := _mirrored_root(folder):
                return root / path.relative_to(folder)
    return path


def _is_this_machine(host: str) -> bool:
    # On Windows a machine's name is followed by that of a share, even if the machine is this one.
    own_names = () if os.name == "nt" else (socket.gethostname().lower(),)
    return host.lower() in ("localhost", *own_names)


def _mirrored_root(folder: Path) -> Path | None:
    """The folder that this one is the mirror of, if it is one."""
    for name in (os.environ.get(JUPYTER_MIRROR_VARIABLE, ""), JUPYTER_MIRROR):
        mirror = Path(name).parts
        if 0 < len(mirror) < len(folder.parts) and folder.parts[-len(mirror) :] == mirror:
            return folder.parents[len(mirror) - 1]
    return None
