"""The files that a check has read, or looked for: it holds until one of them changes."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from tapecheck.incremental.programs import Question
from tapecheck.runs.scenarios import Scenario
from tapecheck.workspace.exploring.kept_runs import Outcome


def inputs_of(scenario: Scenario, outcome: Outcome) -> Iterator[Path]:
    yield scenario.entry.path
    if scenario.launch is not None and scenario.launch.found_in is not None:
        yield scenario.launch.found_in
    for question, answer in outcome.answers.items():
        yield from _asked_about(question, answer, scenario.entry.path)


def _asked_about(question: Question, answer: object, script: Path) -> Iterator[Path]:
    match question:
        case "locate", str(name), _, Path() as importer, _ if answer is None and name:
            for folder in (importer.parent, script.parent):
                yield folder / f"{name.replace('.', '/')}.py"
        case _, Path() as path, *_:
            yield path
