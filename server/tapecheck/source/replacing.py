"""Give files new content: each in one step, and all of them or none."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

CHANGED = "the file changed while it was being checked"


class Unwritable(Exception):
    """`cause` is one line, and does not repeat the path."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(cause)
        self.path = path
        self.cause = cause


class Replacement(NamedTuple):
    path: Path
    old: bytes
    new: bytes


def cause_of(error: OSError) -> str:
    text = error.strerror or str(error)
    return text[:1].lower() + text[1:]


def require_replaceable(path: Path) -> None:
    """Raises `Unwritable` for what can be told without trying."""
    with _blaming(path):
        target = _target(path)
        status = target.stat()
    # Renaming needs only the folder's permission, so it would override a read-only file.
    if not os.access(target, os.W_OK) or not status.st_mode & 0o222:
        raise Unwritable(path, "the file is read-only")
    if not os.access(target.parent, os.W_OK):
        raise Unwritable(path, "its folder is read-only")
    # Writing in place would keep the links, but a full disk or a crash could then cost the file.
    if status.st_nlink > 1:
        raise Unwritable(
            path, f"the file has {status.st_nlink} hard links, which replacing it would separate"
        )


def replace_together(replacements: Sequence[Replacement]) -> None:
    """Raises `Unwritable`, also for a file that no longer holds its old bytes."""
    with contextlib.ExitStack() as temporaries:
        ready = [temporaries.enter_context(_beside(r.path, r.new)) for r in replacements]
        # Once the last file is replaced, nothing is left to fail.
        spares = {
            r.path: temporaries.enter_context(_beside(r.path, r.old)) for r in replacements[:-1]
        }
        for path, old, _ in replacements:
            with _blaming(path):
                if path.read_bytes() != old:
                    raise Unwritable(path, CHANGED)
        with contextlib.ExitStack() as undoing:
            for (path, _, _), temporary in zip(replacements, ready, strict=True):
                with _blaming(path):
                    os.replace(temporary, _target(path))
                if path in spares:
                    undoing.callback(_put_back, spares[path], path)
            undoing.pop_all()


def _put_back(spare: str, path: Path) -> None:
    with _blaming(path, "it holds a part of a fix, which could not be undone: "):
        os.replace(spare, _target(path))


@contextlib.contextmanager
def _beside(path: Path, data: bytes) -> Iterator[str]:
    """A temporary file that can take the place of `path`."""
    import tempfile  # slow to import, and only `--fix` needs it

    require_replaceable(path)
    target = _target(path)
    with _blaming(path):
        descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=".tapecheck-")
    try:
        with _blaming(path):
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            _copy_permissions(target, temporary)
        yield temporary
    finally:
        with _blaming(path):
            Path(temporary).unlink(missing_ok=True)


def _copy_permissions(target: Path, temporary: str) -> None:
    if hasattr(os, "chown"):
        status = target.stat()
        with contextlib.suppress(PermissionError):  # only root may give a file away
            os.chown(temporary, -1, status.st_gid)
            os.chown(temporary, status.st_uid, -1)
    shutil.copystat(target, temporary)  # with access control lists, but also with the old times
    os.utime(temporary)


@contextlib.contextmanager
def _blaming(path: Path, preface: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unwritable(path, preface + cause_of(error)) from None


def _target(path: Path) -> Path:
    """A symbolic link stays, and the file behind it is replaced."""
    return Path(os.path.realpath(path))
