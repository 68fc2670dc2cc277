"""Every place where a run gave up, and the catalogue of the ways in which it can.

A value or an object that a gap has touched carries that gap. Rules, `flow` and the ecosystem check
all read the same ledger. docs/gaps.md lists the kinds.
"""

from __future__ import annotations

import ast
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from tapecheck.source.module import Site

CATALOGUE: dict[str, GapKind] = {}


@dataclass(frozen=True, eq=False)
class GapKind:
    name: str
    explanation: str  # `{subject}` stands for the gap's subject
    hint: str  # what would close it

    def __post_init__(self) -> None:
        CATALOGUE[self.name] = self


class Gap(NamedTuple):
    kind: GapKind
    site: Site
    subject: str = ""  # if empty, what the site calls or names
    cause: Gap | None = None  # the gap that made unknown what is used here

    @property
    def origin(self) -> Gap:
        return self.cause or self


class Ledger:
    def __init__(self) -> None:
        self.gaps: dict[Gap, None] = {}  # in the order of their opening
        self.counts: Counter[GapKind] = Counter()  # of the times that each kind was met
        # Where the run read a constant from an object that a gap had touched.
        self.stale_reads: dict[Site, Gap] = {}
        self.guessed_names: dict[Gap, str] = {}  # what the run took each unknown name to be

    def note(self, gap: Gap) -> Gap:
        self.gaps[gap] = None
        self.counts[gap.kind] += 1
        return gap

    def has(self, kind: GapKind) -> bool:
        return kind in self.counts

    def of_kind(self, kind: GapKind) -> list[Gap]:
        return [gap for gap in self.gaps if gap.kind is kind] if self.has(kind) else []


def subject_of(gap: Gap) -> str:
    node = gap.site.node
    if gap.subject or not isinstance(node, (ast.expr, ast.FunctionDef)):
        return gap.subject or "this code"
    if isinstance(node, ast.FunctionDef):
        return node.name
    return " ".join(gap.site.at(node.func if isinstance(node, ast.Call) else node).text.split())


UNSEEN_LIBRARY = GapKind(
    "unseen-library",
    "`{subject}` is library code that tapecheck has no model of",
    "add its source to `search-paths`",
)
UNSURE_LIBRARY = GapKind(
    "unsure-library",
    "`{subject}` was followed into its library only in part, or by a guess",
    "give it settings that tapecheck can see",
)
UNSEEN_CALL = GapKind(
    "unseen-call",
    "what `{subject}` runs is not known",
    "build it where tapecheck can follow, from a class or function that is named in the code",
)
UNSEEN_CONTEXT = GapKind(
    "unseen-context",
    "`{subject}` wraps this code, and what it does is not known",
    "add its source to `search-paths`",
)
UNSEEN_ARGUMENT = GapKind(
    "unseen-argument",
    "no caller was seen to pass `{subject}`",
    "check the folder that holds the calling script, or add a script that makes the call",
)
UNSEEN_ATTRIBUTE = GapKind(
    "unseen-attribute",
    "`{subject}` comes from a base class, or is set somewhere, that was not seen",
    "add the base's source to `search-paths`, or set it in `__init__`",
)
MISSING_ATTRIBUTE = GapKind(
    "missing-attribute",
    "this object was not seen to have `{subject}`",
    "build the object, and set that attribute, on the path that the defaults take",
)
UNSEEN_CONFIGURATION = GapKind(
    "unseen-configuration",
    "settings that were not seen may replace the defaults here",
    "give the settings defaults that describe a typical run",
)
UNSEEN_HOOK = GapKind(
    "unseen-hook",
    "the framework calls `{subject}`, but tapecheck's model of it does not",
    "do what matters to training in a hook that is followed",
)
COMPUTED_NAME = GapKind(
    "computed-name",
    "`{subject}` chooses by a name or a key that is not known",
    "give that name a default in the code",
)
UNDEFINED_NAME = GapKind(
    "undefined-name",
    "`{subject}` is not defined in any code that was read",
    "define or import it; if it is imported with `*`, add that package to `search-paths`",
)
UNREAD_IMPORT = GapKind(
    "unread-import",
    "`{subject}` is imported from a file that was not found, or does not parse",
    "mend that file, or add its folder to `search-paths`",
)
UNREAD_CELL = GapKind(
    "unread-cell",
    "the code that starts with `{subject}` was not read",
    "mend the cell if it does not parse, or write this step without a magic",
)
UNMODELLED = GapKind(
    "unmodelled",
    "tapecheck does not model what `{subject}` does",
    "write this step in a more usual way, or report it",
)
UNKNOWN_SYNTAX = GapKind(
    "unknown-syntax",
    "tapecheck does not know Python's `{subject}` here",
    "update tapecheck",
)
PYTHON_ERROR = GapKind(
    "python-error",
    "as far as tapecheck can tell, Python raises `{subject}` here",
    "if it does not, something that this line uses was set where tapecheck could not follow",
)
RAISED = GapKind(
    "raised",
    "the run ended at this `raise`",
    "give the options defaults with which the program runs",
)
LIMIT = GapKind(
    "limit",
    "the run reached the limit of {subject}",
    "check a smaller entry point, such as a script that trains one model",
)
DETAIL_LIMIT = GapKind(
    "detail-limit",
    "what lies past the limit of {subject} was left out",
    "nothing, unless the training hangs on what was left out",
)
SHORTENED_LOOP = GapKind(
    "shortened-loop",
    "only some rounds of this loop were run, so what it fills is incomplete",
    "nothing, unless the training hangs on a later item",
)
BRANCH_NOT_TAKEN = GapKind(
    "branch-not-taken",
    "no run went past `{subject}` toward it",
    "nothing, unless you train on that path; then make it the default",
)
NOT_CALLED = GapKind(
    "not-called",
    "no run called `{subject}`",
    "check the folder that holds its caller, or add a script that calls it",
)
