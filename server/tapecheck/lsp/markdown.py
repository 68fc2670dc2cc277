"""Text as Markdown, with no escape that it can do without: Neovim shows the backslashes."""

from __future__ import annotations

import re

CODE_OR_MARKUP = re.compile(
    r"""
      (?<!`) (?P<code> `[^`]+` ) (?!`)
    | [\\`*_~\[<&|$]                    # emphasis, links, HTML, entities, tables and formulas
    | ^[\#>+-]                          # headings, quotes and lists
    | :(?=//) | (?<=www)\. | @          # addresses, which some renderers link unasked
    """,
    re.VERBOSE | re.IGNORECASE,
)
LIST_NUMBER = re.compile(r"^(\d+)(?=[.)])")


def as_markdown(text: str) -> str:
    """One line in which code spans stay code, and nothing else means anything."""
    line = " ".join(text.split())
    line = CODE_OR_MARKUP.sub(lambda match: match["code"] or "\\" + match[0], line)
    return LIST_NUMBER.sub(r"\1\\", line)
