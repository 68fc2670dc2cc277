"""What a traceback is answered with."""

from __future__ import annotations

from dataclasses import dataclass

from tapecheck.checks.findings import Finding
from tapecheck.source.text import Span


@dataclass(frozen=True)
class Remark:
    """One line, such as why there is no answer, or a gap on the way and what would close it."""

    message: str
    span: Span | None = None


@dataclass(frozen=True)
class Explanation:
    answers: tuple[Finding, ...] = ()  # likeliest first
    remarks: tuple[Remark, ...] = ()  # without an answer there is one at least, the gist first
    has_a_traceback: bool = True
