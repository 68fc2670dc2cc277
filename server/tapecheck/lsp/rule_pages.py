"""A rule's page, as the Markdown file that is installed with the server."""

from __future__ import annotations

from functools import cache

from tapecheck.checks.catalogue import RULES
from tapecheck.source.rules_folder import RULES_FOLDER


@cache
def page_uris() -> dict[str, str]:
    """By the rules' names."""
    return {rule: (RULES_FOLDER / f"{rule}.md").as_uri() for rule in RULES}
