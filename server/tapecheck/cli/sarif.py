"""An outcome as a SARIF 2.1.0 log."""

from __future__ import annotations

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from tapecheck import __version__
from tapecheck.checks.catalogue import page
from tapecheck.checks.findings import Severity
from tapecheck.cli.locations import Location
from tapecheck.cli.results import Outcome, Remark, Result
from tapecheck.cli.shown_fixes import ShownEdit, ShownFix

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.INFO: "note"}

Json = dict[str, object]


def sarif_log(outcome: Outcome) -> Json:
    results = outcome.results
    rules = sorted({result.rule for result in results})
    driver = {"name": "tapecheck", "version": __version__, "rules": list(map(_rule, rules))}
    # GitHub rejects a failed run whole, and closes the alerts that a successful one lacks.
    succeeded = outcome.has_checked_a_file or not outcome.was_hindered
    invocation = {
        "executionSuccessful": succeeded,
        "toolExecutionNotifications": [_notification(r, succeeded) for r in outcome.remarks],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "artifacts": list(map(_unchecked_file, dict.fromkeys(outcome.unchecked))),
        "results": [
            _result(result, rules.index(result.rule), fingerprint)
            for result, fingerprint in zip(results, _fingerprints(results), strict=True)
        ],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(rule: str) -> Json:
    text = _with_literal_braces(page(rule))
    paragraphs = (p for p in re.split(r"\n\s*\n|^#.*\n", text, flags=re.MULTILINE) if p.strip())
    return {
        "id": rule,
        "shortDescription": {"text": rule},
        "fullDescription": {"text": " ".join(next(paragraphs, rule).split())},
        "help": {"text": text, "markdown": text},
    }


def _result(result: Result, rule_index: int, fingerprint: str) -> Json:
    related = [{"id": i, **_location(place)} for i, place in enumerate(result.related, 1)]
    # GitHub shows only the related places that the message links to.
    links = [_link(place, i) for i, place in enumerate(result.related, 1)]
    message = _literal(_with_cell(result.culprit, result.message))
    return {
        "ruleId": result.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS[result.severity],
        "message": {"text": "\n".join([message, *links])},
        "locations": [_location(result.culprit)],
        "relatedLocations": related,
        # GitHub reads only the second.
        "partialFingerprints": {"culprit/v1": fingerprint, "primaryLocationLineHash": fingerprint},
        **({"fixes": list(map(_fix, result.fixes))} if result.fixes else {}),
    }


def _fingerprints(results: Sequence[Result]) -> Iterator[str]:
    met: Counter[tuple[str, ...]] = Counter()
    for result in results:
        met[key := (result.rule, result.culprit.path, result.fingerprint)] += 1
        yield f"{hashlib.sha256(ascii(key).encode()).hexdigest()[:16]}:{met[key]}"


def _fix(fix: ShownFix) -> Json:
    changes = [
        {**_file(path), "replacements": list(map(_replacement, edits))}
        for path, edits in groupby(fix.edits, lambda edit: edit.path)
    ]
    return {
        "description": {"text": _literal(fix.title)},
        "artifactChanges": changes,
        "properties": {"safe": fix.safe},
    }


def _replacement(edit: ShownEdit) -> Json:
    return {"deletedRegion": _region(edit), "insertedContent": {"text": edit.new_text}}


def _unchecked_file(cause: Remark) -> Json:
    return {
        "location": {"uri": _uri(cause.path or "")},
        "description": {"text": _literal(f"not checked: {cause.message}")},
        "properties": {"checked": False},
    }


def _region(location: Location | ShownEdit) -> Json:
    return {
        "startLine": location.start.line,
        "startColumn": location.start.column,
        "endLine": location.end.line,
        "endColumn": location.end.column,
    }


def _location(location: Location) -> Json:
    # A cell's lines are not the file's, so its message says where it is. GitHub requires a line.
    region = _region(location) if location.start.cell is None else {"startLine": 1}
    return {
        "physicalLocation": {**_file(location.path), "region": region},
        "message": {"text": _literal(_with_cell(location, location.label))},
    }


def _file(path: str) -> Json:
    return {"artifactLocation": {"uri": _uri(path)}}


def _uri(path: str) -> str:
    return Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))


def _with_cell(location: Location, text: str) -> str:
    cell, line = location.start.cell, location.start.line
    return text if cell is None else f"cell {cell}, line {line}: {text}"


def _link(location: Location, identifier: int) -> str:
    text = _with_literal_brackets(_with_cell(location, location.label) or str(location))
    return f"[{_with_literal_braces(text)}]({identifier})"


def _literal(text: str) -> str:
    """SARIF reads `[a](b)` as a link, and the user's `layers[0](x)` is none."""
    return _with_literal_braces(_with_literal_brackets(text) if "](" in text else text)


def _with_literal_brackets(text: str) -> str:
    return re.sub(r"[\\\[\]]", r"\\\g<0>", text)


def _with_literal_braces(text: str) -> str:
    """SARIF reads `{0}` as a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")


def _notification(remark: Remark, succeeded: bool) -> Json:
    failure_level = "warning" if succeeded else "error"  # to SARIF, an error fails the whole run
    return {
        "level": failure_level if remark.is_failure else "note",
        "message": {"text": _literal(str(remark))},
        "locations": [{"physicalLocation": _file(remark.path)}] if remark.path else [],
    }
