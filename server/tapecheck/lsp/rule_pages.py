"""A rule's page, as the Markdown file that is installed with the server."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from pathlib import Path

from tapecheck.checks.catalogue import RULES


@cache
def page_uris() -> dict[str, str]:
    """By the rules' names."""
    pages = files("tapecheck_rules")
    return {rule: Path(str(pages / f"{rule}.md")).as_uri() for rule in RULES}
