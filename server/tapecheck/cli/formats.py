"""An outcome in each output format."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TextIO

from tapecheck.checks.findings import Severity
from tapecheck.cli.locations import Location
from tapecheck.cli.repository_paths import path_in_repository
from tapecheck.cli.results import Outcome, Remark, Result
from tapecheck.cli.shown_fixes import ShownEdit, ShownFix
from tapecheck.cli.snippets import snippet
from tapecheck.cli.terminal import SEVERITY_STYLES, Line, printable, write_lines
from tapecheck.source.text import Position

_GITHUB_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "notice"}


def write_results(outcome: Outcome, output_format: str, stream: TextIO) -> None:
    """In the order of `outcome.results`."""
    match output_format:
        case "full":
            lines = (line for result in outcome.results for line in (*snippet(result), []))
            write_lines(lines, stream)
        case "concise":
            write_lines(map(_concise, outcome.results), stream)
        case "json":
            print(json.dumps(list(map(_json, outcome.results)), indent=2), file=stream)
        case "github":
            annotations = _annotations(outcome.renamed(path_in_repository))
            stream.writelines(f"{annotation}\n" for annotation in annotations)
        case "sarif":
            from tapecheck.cli.sarif import sarif_log

            print(json.dumps(sarif_log(outcome.renamed(path_in_repository)), indent=2), file=stream)


def remark_line(remark: Remark) -> Line:
    word, look = ("error", "error") if remark.is_failure else ("note", "info")
    return [(word, SEVERITY_STYLES[look]), (f": {remark}", "")]


def _concise(result: Result) -> Line:
    return [
        (f"{result.culprit}: ", "bold"),
        (f"{result.severity}[{result.rule}]", SEVERITY_STYLES[result.severity]),
        (f": {result.message}", ""),
    ]


def _json(result: Result) -> dict[str, object]:
    return {
        "rule": result.rule,
        "severity": result.severity,
        "message": result.message,
        **json_place(result.culprit),
        "related": [{**json_place(place), "message": place.label} for place in result.related],
        "help": result.help,
        "assumptions": result.assumptions,
        "fixes": list(map(_json_fix, result.fixes)),
    }


def _json_fix(fix: ShownFix) -> dict[str, object]:
    edits = [{**json_place(edit), "new_text": edit.new_text} for edit in fix.edits]
    return {"title": fix.title, "safe": fix.safe, "edits": edits}


def json_place(location: Location | ShownEdit) -> dict[str, object]:
    return {
        "path": location.path,
        "cell": location.start.cell,
        "line": location.start.line,
        "column": location.start.column,
        "end_line": location.end.line,
        "end_column": location.end.column,
    }


def _annotations(outcome: Outcome) -> Iterator[str]:
    for result in outcome.results:
        culprit = result.culprit
        lines = [f"{culprit}: {result.message}"]
        lines += [f"{place}: {place.label}" for place in result.related]
        lines += [f"help: {result.help}"] if result.help else []
        where = _github_place(culprit.path, culprit.start, culprit.end)
        yield _command(_GITHUB_LEVELS[result.severity], f"tapecheck ({result.rule})", where, lines)
    for remark in outcome.remarks:
        where = _github_place(remark.path, remark.position, None) if remark.path else {}
        yield _command(
            "error" if remark.is_failure else "notice", "tapecheck", where, [f"{remark}"]
        )


def _github_place(path: str, start: Position | None, end: Position | None) -> dict[str, object]:
    # A cell's lines are not the file's, so a notebook is annotated as a whole.
    if start is None or start.cell is not None:
        return {"file": path}
    if end is None:
        return {"file": path, "line": start.line}
    # GitHub takes columns only within one line.
    columns = {"col": start.column, "endColumn": end.column} if start.line == end.line else {}
    return {"file": path, "line": start.line, "endLine": end.line, **columns}


def _command(level: str, title: str, where: dict[str, object], lines: list[str]) -> str:
    def escaped(text: object) -> str:
        return printable(str(text)).replace("%", "%25")

    properties = ",".join(
        f"{name}={escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in {"title": title, **where}.items()
    )
    return f"::{level} {properties}::{'%0A'.join(map(escaped, lines))}"
