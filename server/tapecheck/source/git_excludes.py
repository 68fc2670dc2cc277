"""Where a git repository keeps its ignore patterns, besides its `.gitignore` files."""

from __future__ import annotations

import os
import re

_SECTION_OR_EXCLUDES = re.compile(
    r"""^[ \t]*+(?:\[(?P<section>[^\]\n]*+)\]
      | excludesfile[ \t]*+=[ \t]*+(?:"(?P<quoted>[^"\n]*+)"|(?P<plain>[^\#;\n]*+)))""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def exclude_files(root: str) -> list[str]:
    """The user's own, then the repository's, which wins."""
    shared = _shared_folder(root)
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    personal = os.path.join(settings, "git", "ignore")
    for configuration in (
        os.path.join(settings, "git", "config"),
        os.path.expanduser("~/.gitconfig"),
        os.path.join(shared, "config"),
    ):
        section = ""
        for line in _SECTION_OR_EXCLUDES.finditer(_text(configuration)):
            section = line["section"] or section
            if line["section"] is None and section.lower() == "core":
                named = line["quoted"] or (line["plain"] or "").strip()
                personal = os.path.join(root, os.path.expanduser(named))
    return [personal, os.path.join(shared, "info", "exclude")]


def _shared_folder(root: str) -> str:
    """In a submodule or a worktree, `.git` is a file that names the real folder."""
    folder = os.path.join(root, ".git")
    if pointer := _text(folder).removeprefix("gitdir:").strip():
        folder = os.path.join(root, pointer)
    return os.path.join(folder, _text(os.path.join(folder, "commondir")).strip())


def _text(path: str) -> str:
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        return ""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            return file.read().replace("\0", "")
    except OSError:
        return ""
