"""`check --add-ignore`: work out the texts in which a comment suppresses each finding."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from tapecheck.checks.catalogue import RULES_ABOUT_COMMENTS
from tapecheck.cli.faults import internal_error
from tapecheck.cli.file_names import FileNames
from tapecheck.cli.locations import Location
from tapecheck.cli.plan import Plan
from tapecheck.cli.results import FileOutcome, Remark, Result
from tapecheck.source.parsing import parse
from tapecheck.source.reading import Unreadable
from tapecheck.source.replacing import CHANGED, Unwritable
from tapecheck.source.text import SourceText
from tapecheck.workspace.suppression import suppressing_edits
from tapecheck.workspace.workspace import Workspace


def plan_ignores(
    workspace: Workspace, files: Iterable[FileOutcome], names: FileNames, reason: str
) -> Plan:
    plan = Plan(verb="given its ignore comments")
    wanted: dict[Path, list[tuple[Location, str]]] = {}
    for result in (result for file in files for result in file.results):
        if result.rule in RULES_ABOUT_COMMENTS:
            continue
        if place := _place_for_a_comment(result, names):
            wanted.setdefault(_file_of(place, names), []).append((place, result.rule))
        else:
            message = f"not among the checked files, so its {result.rule} finding gets no comment"
            plan.remarks.append(Remark.note(_file_of(result.culprit, names), message))
    for path, places in wanted.items():
        try:
            edited = _with_comments(workspace.source(path), places, reason)
        except Unreadable as error:
            plan.refuse(Unwritable(path, f"{CHANGED} ({error.cause})"))
        except Unwritable as refusal:
            plan.refuse(refusal)
        except Exception as error:
            plan.remarks.append(internal_error("adding comments to", path, error))
        else:
            for _ in edited.history[-1]:
                plan.add_fix([edited])
    return plan


def _place_for_a_comment(result: Result, names: FileNames) -> Location | None:
    """The line where PyTorch raises serves for a culprit in a file that is not ours to write."""
    places = (result.culprit, *(place for place in result.related if place.raises))
    return next((place for place in places if _file_of(place, names) in names.checked), None)


def _file_of(place: Location, names: FileNames) -> Path:
    return names.chosen(Path(os.path.abspath(place.path)))


def _with_comments(
    source: SourceText, places: Sequence[tuple[Location, str]], reason: str
) -> SourceText:
    findings = [(_offset_of(place, source), rule) for place, rule in places]
    edited = source.edited(suppressing_edits(source, findings, reason))
    if ast.dump(parse(edited).tree) != ast.dump(parse(source).tree):
        raise Unwritable(source.path, "a comment there would change its code")
    return edited


def _offset_of(place: Location, source: SourceText) -> int:
    """Raises `Unwritable` if the text is no longer the one in which the place was found."""
    cells = {cell.number: cell.start for cell in source.cells or ()}
    line = source.line_index(cells.get(place.start.cell or 0, 0)) + place.start.line - 1
    lines = range(len(source.line_starts))[line : line + len(place.lines)]
    if tuple(map(source.line_text, lines)) != place.lines:
        raise Unwritable(source.path, CHANGED)
    return source.line_starts[line] + place.start.column - 1
