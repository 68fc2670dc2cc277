"""The result of checking one file."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from tapecheck.checks.findings import Finding
from tapecheck.source.text import Span
from tapecheck.workspace.insight.flow import Backward


class Depth(Enum):
    """How far a check goes. The first two are for an editor, and are followed by the quick tier."""

    GLANCE = auto()  # after an edit: one run, from there to the next backward
    FIRST = auto()  # for a file that was just opened: the quick tier's first few runs
    # The first run of each entry point, and the further runs that found something more.
    QUICK = auto()
    FULL = auto()


class NoteKind(Enum):
    UNREADABLE = auto()  # missing, undecodable or too large: nothing was checked
    SYNTAX = auto()  # the script, or one cell, does not parse
    SETTINGS = auto()  # the nearest settings file is wrong: nothing was checked
    LAUNCH = auto()  # the script's parser rejects a launch that the user gave
    LIMIT = auto()  # a limit, or a configuration that cannot be read, cut the analysis short
    INTERNAL = auto()  # a fault of ours cost one entry point


@dataclass(frozen=True)
class Note:
    """Why a file was not checked in full. The message is one line that names the cause."""

    kind: NoteKind
    path: Path
    message: str
    span: Span | None = None


@dataclass(frozen=True)
class Report:
    """Findings with a place in the file, or found by running it. A culprit may lie elsewhere."""

    findings: tuple[Finding, ...] = ()
    notes: tuple[Note, ...] = ()
    was_checked: bool = False  # at least in part
    backwards: tuple[Backward, ...] = ()  # the file's own, and those that its runs came to
    depth: Depth = Depth.FULL
    steps: int = 0  # of its runs
