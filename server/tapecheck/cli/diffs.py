"""Changes as unified diffs. Through a pipe, a script's diff is exact enough for `git apply`."""

from __future__ import annotations

import difflib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from tapecheck.cli.fixing import refusals_to_save
from tapecheck.cli.locations import shown_path
from tapecheck.cli.plan import Plan
from tapecheck.cli.results import Remark
from tapecheck.cli.terminal import printable, write_lines
from tapecheck.source.reading import encode, replacement
from tapecheck.source.replacing import Replacement
from tapecheck.source.text import SourceText

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def write_diffs(plan: Plan, stdin: bytes | None) -> None:
    """Against the bytes that the fixes were worked out for, or not at all."""

    def bytes_of(text: SourceText) -> Replacement:
        if stdin is not None:
            return Replacement(text.path, stdin, encode(text, stdin))
        # `git apply` and `patch` refuse to go through a link.
        return replacement(text)._replace(path=Path(os.path.realpath(text.path)))

    def show(texts: list[SourceText]) -> None:
        replacements = list(map(bytes_of, texts))  # any may be refused, before one is shown
        for text, each in zip(texts, replacements, strict=True):
            _write_diff(text, *each)

    plan.deliver(show)
    for refusal in refusals_to_save(sorted(plan.texts) if stdin is None else ()):
        plan.remarks.append(Remark.note(refusal.path, f"`--fix` will refuse: {refusal.cause}"))


def _write_diff(fixed: SourceText, path: Path, old: bytes, new: bytes) -> None:
    unfixed = fixed.unedited or fixed
    if sys.stdout.isatty():
        lines = _diff(path, unfixed, fixed, unfixed.text, fixed.text)
        write_lines(([(s.rstrip("\r\n"), _STYLES.get(s[0], ""))] for s in lines), sys.stdout)
        return
    # `surrogateescape` carries a BOM and any encoding through unchanged.
    before, after = (data.decode(errors="surrogateescape") for data in (old, new))
    errors = "surrogateescape" if fixed.cells is None else "backslashreplace"
    diff = "".join(_diff(path, unfixed, fixed, before, after))
    sys.stdout.buffer.write(diff.encode(errors=errors))
    sys.stdout.buffer.flush()


def _diff(
    path: Path, before: SourceText, after: SourceText, script_before: str, script_after: str
) -> Iterator[str]:
    name = printable(shown_path(path))
    if before.cells is None or after.cells is None:
        yield from _unified(name, script_before, script_after)
        return
    for old, new in zip(before.cells, after.cells, strict=True):
        yield from _unified(
            f"{name}:cell {old.number}",
            before.text[old.start : old.end + 1],
            after.text[new.start : new.end + 1],
        )


def _unified(name: str, before: str, after: str) -> Iterator[str]:
    end = "\t" if " " in name else ""  # how `patch` tells where such a name ends
    old, new = _LINE.findall(before), _LINE.findall(after)
    for line in difflib.unified_diff(old, new, f"a/{name}{end}", f"b/{name}{end}"):
        if line.endswith("\n"):
            yield line
        else:
            yield from (line + "\n", "\\ No newline at end of file\n")
