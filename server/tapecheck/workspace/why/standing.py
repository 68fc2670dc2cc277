"""Whether an answer to a traceback still stands once the code has been edited."""

from __future__ import annotations

from dataclasses import replace

from tapecheck.checks.findings import Finding
from tapecheck.runs.scenarios import Scenario
from tapecheck.workspace.exploring import kept_runs
from tapecheck.workspace.exploring.run_memory import Runner


def as_it_stands(answer: Finding, witness: Scenario, runner: Runner) -> Finding | None:
    """In the present texts, if its run still fails by the same culprit."""
    was = answer.culprit.span
    if runner.programs.usable_module(witness.entry.path) is None:
        return None
    alike = []
    for diagnosis in runner.outcome(witness).diagnoses:
        if diagnosis.rule == answer.rule:
            # The traceback has settled the conditions that the answer does not state.
            premises = [
                premise
                for premise in diagnosis.premises
                if not premise.condition or premise.text in answer.assumptions
            ]
            now = kept_runs.render(replace(diagnosis, premises=premises), witness, runner.programs)
            culprit = now.culprit.span
            if (culprit.path, culprit.text.split()) == (was.path, was.text.split()):
                alike.append(now)
    return min(alike, key=lambda now: abs(now.culprit.span.start - was.start), default=None)
