"""The commands that a README shows, as a shell script."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from tapecheck.source.launches.launch import UNSEEN
from tapecheck.source.launches.launchers import is_a_program
from tapecheck.source.launches.shell_syntax import ASSIGNMENT, BadSyntax, tokens

DOCUMENT_SUFFIXES = (".md", ".rst")
LONGEST_LINE = 4096

_FENCE = re.compile(r"[ \t>]*+(```|~~~)[^`]*+")
_TAG = re.compile(r"</?(?:pre|code|td|p|br)\b[^<>]*+>")
_SPAN = re.compile(r"`+([^`]++)`")
# A shell would end the command at a comment or a blank after the backslash. The reader does not.
_CONTINUATION = re.compile(r"[\\^][ \t]*+(?:#[^\n]*+)?\n|\n(?=[ \t]*+--\w)")
_PROMPT = re.compile(r"[ \t]*+(?:\(\w+\) )?(?:[\w@~/:.-]*+[$%>] |>>> |[!$](?=[a-z]))?")
_PLACEHOLDER = re.compile(
    r"<[\w/.~][^<>\n]{0,80}>|(?<!\$)\{(?![\"'])[^{}\n]{1,80}\}|\[\w[^\[\],\n]{0,80}\](?<!\d\])"
    r"|(?<= )[\w.-]++(?:\|[\w.-]++)++"
)
_OPTIONAL = re.compile(r"\[--?\w[^\[\]\n]{0,200}\]")  # as in a usage line
_NAMED_AFTER_ITS_OPTION = re.compile(r"(--([\w-]++)[ =])([A-Z_]++)(?!\S)")
_LABEL = re.compile(r"""^[ \t]*+(?:"{3}|'{3})?(?:[A-Za-z ]++: )?""")  # as in "Usage: "
_LOOP = re.compile(r"for \w+ in [^:]*+$|do\b|done\b")


def commands_in_document(text: str) -> str:
    commands = (
        _with_placeholders_unseen(_PROMPT.sub("", line.removesuffix('"""'), 1))
        for line in _code_lines(text)
    )
    return "\n".join(filter(_is_a_command, commands))


def commands_in_comments(code: str, name: str) -> str:
    """Those in a script's comments and docstrings that name it."""
    lines = _CONTINUATION.sub(" ", re.sub(r"(?m)^[ \t]*+#++", "", code)).split("\n")
    naming = (_LABEL.sub("", line, 1) for line in lines if name in line)
    return commands_in_document("\n".join(f"  {line}" for line in naming))


def _code_lines(text: str) -> Iterator[str]:
    """Of fenced, indented and HTML blocks, and of spans in the prose."""
    is_fenced = is_html = False
    for line in _CONTINUATION.sub(" ", text).split("\n"):
        if len(line) > LONGEST_LINE:
            continue
        if _FENCE.fullmatch(line):
            is_fenced = not is_fenced
        elif is_fenced:
            yield line.removesuffix("```")
        elif is_html or "<pre" in line or "<code" in line:
            last = max(("<pre", "<code", "</pre", "</code"), key=line.rfind)
            is_html = "/" not in last if last in line else is_html
            yield from map(html.unescape, _TAG.split(line))
        elif "`" in line:
            yield from _SPAN.findall(line)
        elif line.startswith(("  ", "\t", "$ ")):
            yield line


def _with_placeholders_unseen(line: str) -> str:
    def named(option: re.Match[str]) -> str:
        is_placeholder = f"_{option[2].replace('-', '_').upper()}_" in f"_{option[3]}_"
        return option[1] + UNSEEN if is_placeholder or "YOUR_" in option[3] else option[0]

    line = _PLACEHOLDER.sub(UNSEEN, _OPTIONAL.sub("", line))
    return _NAMED_AFTER_ITS_OPTION.sub(named, line)


def _is_a_command(line: str) -> bool:
    first = line.partition(" ")[0]
    is_setup = first in ("cd", "export") or ASSIGNMENT.fullmatch(first) or _LOOP.match(line)
    if not (is_setup or is_a_program(first)):
        return False
    try:
        words = list(tokens(line))
    except BadSyntax:
        return False
    return words.count("(") == words.count(")")
