"""What the analysis hands to the front ends."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from tapecheck.source.text import Edit, Span


class Severity(StrEnum):
    ERROR = "error"  # needs no guess about unseen code
    WARNING = "warning"  # rests on an assumption that the message states
    INFO = "info"


@dataclass(frozen=True)
class Place:
    span: Span
    label: str
    raises: bool = False  # PyTorch's traceback ends here


@dataclass(frozen=True)
class Finding:
    rule: str
    severity: Severity
    message: str
    culprit: Place
    related: tuple[Place, ...]  # the story, in order
    advice: str  # what to do, for when no fix verifies
    witness: object = field(default=None, compare=False, repr=False)  # the run that shows it
    assumptions: tuple[str, ...] = ()  # that the message states, and the launch that it names

    @property
    def identity(self) -> tuple[object, ...]:
        """The same whichever run shows it."""
        span = self.culprit.span
        return self.rule, span.path, span.start, span.end


@dataclass(frozen=True)
class Fix:
    """Edits that were verified by analysing the edited text."""

    title: str
    edits: tuple[Edit, ...]
    safe: bool  # shown to change no value and no gradient, on every path to it
