"""`tapecheck flow`: for each backward, what it trains and what was not seen."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tapecheck.cli import summary
from tapecheck.cli.backwards import ShownBackward, ShownGap
from tapecheck.cli.faults import log_to_stderr
from tapecheck.cli.file_names import FileNames
from tapecheck.cli.flow_comparison import read_before, setbacks
from tapecheck.cli.formats import json_place, remark_line
from tapecheck.cli.locations import Location, shown_path
from tapecheck.cli.no_files import no_file_remark
from tapecheck.cli.results import Outcome, Remark
from tapecheck.cli.terminal import Line, width, write_lines
from tapecheck.cli.worker_processes import Job, check_files, roots_of
from tapecheck.source.launches.launch import Launch
from tapecheck.source.reading import Unreadable
from tapecheck.workspace.discovery import discover
from tapecheck.workspace.insight.flow import Status
from tapecheck.workspace.settings import Selection

MOST_SHOWN_GAPS = 5  # for one backward
_NO_RULE = Selection(select=frozenset())  # so that no run is made for the sake of a comment
STATUS_STYLES = {
    Status.FOLLOWED: "bold green",
    Status.PARTIAL: "bold yellow",
    Status.UNREACHED: "bold red",
}


def flow(named: Sequence[str], output_format: str, launches: tuple[Launch, ...]) -> int:
    outcome = _outcome(named, launches)
    if output_format == "json":
        print(json.dumps(list(map(_json, outcome.backwards)), indent=2), flush=True)
    else:
        write_lines((line for each in outcome.backwards for line in _lines(each)), sys.stdout)
    write_lines(map(remark_line, outcome.remarks), sys.stderr)
    if output_format == "full" and outcome.has_checked_a_file:
        write_lines([[(summary.followed_line(outcome.backwards), "")]], sys.stderr)
    return _exit_status(outcome)


def compare(named: Sequence[str], saved: str, launches: tuple[Launch, ...]) -> int:
    try:
        before = read_before(Path(saved))
    except Unreadable as error:
        write_lines([remark_line(Remark.failure(Path(saved).absolute(), error.cause))], sys.stderr)
        return 2
    outcome = _outcome(named, launches)
    lost = list(dict.fromkeys(setbacks(before, outcome.backwards)))
    write_lines(([(line, "")] for line in lost), sys.stdout)
    write_lines(map(remark_line, outcome.remarks), sys.stderr)
    verdict = "Less is trained than before." if lost else "No term was seen to train less."
    followed = summary.followed_line(outcome.backwards, points_to_flow=True)
    write_lines([[(f"{verdict} {followed}", "")]], sys.stderr)
    return _exit_status(outcome) or int(bool(lost))


def _outcome(named: Sequence[str], launches: tuple[Launch, ...]) -> Outcome:
    log_to_stderr()
    paths = [Path(os.path.abspath(path)) for path in named]
    found = discover(paths)
    remarks = list(map(Remark.of, found.notes))
    if not found.files and not any(remark.is_failure for remark in remarks):
        remarks.append(no_file_remark(paths, found.excluded))
    job = Job(roots_of(paths), (), wants_flow=True, launches=launches, selection=_NO_RULE)
    files = check_files(found.files, job)
    names = FileNames(found.files)
    return Outcome.merged(files, remarks, lambda path: shown_path(names.chosen(path)))


def _exit_status(outcome: Outcome) -> int:
    return 2 if any(remark.is_failure for remark in outcome.remarks) else 0


def _json(backward: ShownBackward) -> dict[str, object]:
    return {
        **json_place(backward.place),
        "status": backward.status,
        "terms": [
            {
                "text": term.text,
                "trains": term.trains,
                "weights": term.weights,
                "passes_through": term.passes_through,
            }
            for term in backward.terms
        ],
        "dead_terms": [{"text": t.text, "cut": _json_cut(t.cut)} for t in backward.dead_terms],
        "cut_off": [{"modules": c.modules, "cut": _json_cut(c.cut)} for c in backward.cut_off],
        "partial_cuts": list(map(_json_cut, backward.partial_cuts)),
        "unused": backward.unused,
        "frozen": backward.frozen,
        "steps": [
            {"optimizer": update.optimizer, "updates": update.modules, **json_place(update.place)}
            for update in backward.updates
        ],
        "gaps": [
            {
                "kind": gap.kind,
                "message": gap.place.label,
                "help": gap.hint,
                **json_place(gap.place),
            }
            for gap in backward.gaps
        ],
    }


def _json_cut(cut: Location) -> dict[str, object]:
    return {"message": cut.label, **json_place(cut)}


def _lines(backward: ShownBackward) -> Iterator[Line]:
    place = backward.place
    call = place.label if len(place.lines) == 1 else f"{place.lines[0].strip()} ..."
    status = (str(backward.status), STATUS_STYLES[backward.status])
    yield [(f"{place}: ", "bold"), status, (f": {call}", "")]
    yield from _term_lines(backward)
    for part in backward.cut_off:
        yield _row("cut", f"{_listed(part.modules)}: {part.cut.label}, {_near(part.cut, place)}")
    if backward.unused:
        yield _row("unused", ", ".join(backward.unused))
    if backward.frozen:
        yield _row("frozen", ", ".join(backward.frozen))
    for update in backward.updates:
        who, where = update.optimizer or "the code", _near(update.place, place)
        yield _row("step", f"{who} updates {_listed(update.modules)}, {where}")
    if backward.status is Status.FOLLOWED and not backward.updates:
        yield _row("step", "none applies these gradients")
    yield from _gap_lines(backward.gaps, place)
    yield []


def _term_lines(backward: ShownBackward) -> Iterator[Line]:
    effects = [
        (term.text, term.effect(backward.status, bool(backward.updates), _listed))
        for term in backward.terms
        if not term.is_dead
    ]
    effects += (
        (dead.text, f"trains nothing: {dead.cut.label}, {_near(dead.cut, backward.place)}")
        for dead in backward.dead_terms
    )
    column = max((width(text) for text, _ in effects), default=0)
    for text, effect in effects:
        yield _row("term", f"{text}{' ' * (column - width(text))}  {effect}")


def _gap_lines(gaps: Sequence[ShownGap], home: Location) -> Iterator[Line]:
    """Gaps that one step would close stand together, above that step."""
    by_hint: dict[str, list[ShownGap]] = {}
    for gap in gaps[:MOST_SHOWN_GAPS]:
        by_hint.setdefault(gap.hint, []).append(gap)
    for hint, alike in by_hint.items():
        for gap in alike:
            yield _row("gap", f"{gap.place.label}, {_near(gap.place, home)} [{gap.kind}]")
        yield _row("help", hint)
    if (rest := len(gaps) - MOST_SHOWN_GAPS) > 0:
        yield _row("gap", f"and {rest} more, which `--output-format json` lists")


def _row(label: str, text: str) -> Line:
    return [(f"  {label + ':':8}", "bold"), (text, "")]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "weights that have no name here"


def _near(place: Location, home: Location) -> str:
    start = place.start
    if place.path == home.path and start.cell == home.start.cell:
        return f"on line {start.line}"
    cell = "" if start.cell is None else f":cell {start.cell}"
    return f"at {place.path}{cell}:{start.line}"
