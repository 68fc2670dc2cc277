"""Decides which facts of a run are worth telling, and how sure we are of each."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import islice

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact, Failure
from tapecheck.autograd.graph import Node
from tapecheck.autograd.learning_facts import NeverTrained
from tapecheck.autograd.tape import MOST_FACTS
from tapecheck.checks import file_settings, notebook_doubts
from tapecheck.checks.assumption_wording import premises_of
from tapecheck.checks.catalogue import rule_for
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, Premise
from tapecheck.checks.findings import Severity
from tapecheck.checks.graph_reuse.rerun_cell import diagnose_cells
from tapecheck.checks.hindsight.whole_run_facts import facts_of
from tapecheck.checks.learning.weights import identities
from tapecheck.checks.needed_assumptions import may_well_be_frozen, needed_assumptions
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.origins import INSTALLED
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, defined_name

MOST_FINDINGS_A_RUN = 24
MOST_SUSPECTS = 100


def cause(fact: Fact) -> tuple[type[Fact], Site, Site | None]:
    return type(fact), *rule_for(fact).cause(fact)


def diagnoses(run: Run) -> Iterator[tuple[Fact | None, Diagnosis]]:
    if run.scenario.is_known_to_fail:
        yield from ((fact, told) for fact in suspects(run) if (told := supposing(fact, run)))
        return
    found = facts_of(run)
    if len(run.state.tape.facts) >= MOST_FACTS:
        run.vm.gap(gaps.LIMIT, f"{MOST_FACTS:,} failures")
    credible = list(islice(_credible(found, run), MOST_FINDINGS_A_RUN + 1))
    times = [fact.moment.time for fact, _ in credible]
    evidence = Evidence(run.state, run.replay, max(times) if len(times) > 1 else 0)
    for count, (fact, premises) in enumerate(credible):
        if count == MOST_FINDINGS_A_RUN:
            run.vm.gaps.note(Gap(gaps.LIMIT, fact.moment.site, f"{MOST_FINDINGS_A_RUN} findings"))
            break
        if (diagnosis := _diagnose(fact, premises, evidence, run)) is not None:
            if diagnosis.severity is Severity.INFO:
                diagnosis.premises = []
            if isinstance(fact, NeverTrained):
                diagnosis.unless_trained = identities(set(fact.weights), run)
            notebook_doubts.weaken(diagnosis, fact, run)
            yield fact, diagnosis
    is_notebook = run.vm.module.source.cells is not None
    if is_notebook and not run.scenario.flips and not any(map(_is_certain_failure, found)):
        for diagnosis in diagnose_cells(evidence, run):
            diagnosis.mentioned = evidence.mentioned
            yield None, diagnosis


def suspects(run: Run) -> list[Failure]:
    """Of a run that is known to fail. Any of them may be false, so none hides another."""
    failures = (fact for fact in facts_of(run) if isinstance(fact, Failure))
    found: dict[object, Failure] = {}
    for fact in failures:
        found.setdefault((story_of(fact), fact.moment.stack), fact)
    return list(found.values())[:MOST_SUSPECTS]


def story_of(fact: Fact) -> tuple[object, ...]:
    """Facts with the same story have the same diagnosis."""
    return type(fact), *(moment.site for moment in fact.moments), *fact.particulars


def supposing(suspect: Failure, run: Run) -> Diagnosis | None:
    """What it would mean, had it caused the failure."""
    premises = premises_of(suspect, needed_assumptions(suspect, run), run)
    return _diagnose(suspect, premises, Evidence(run.state, run.replay), run)


def _diagnose(
    fact: Fact, premises: list[Premise], evidence: Evidence, run: Run
) -> Diagnosis | None:
    rule = rule_for(fact)
    if (diagnosis := rule.diagnose(fact, evidence)) is not None:
        diagnosis.rule, diagnosis.mentioned = rule.name, evidence.mentioned
        diagnosis.related += _inside_custom_backward(fact, run)
        diagnosis.premises = list(dict.fromkeys([*premises, *diagnosis.premises]))
        diagnosis.settings = file_settings.places_behind(fact, run)
    return diagnosis


def _credible(found: list[Fact], run: Run) -> Iterator[tuple[Fact, list[Premise]]]:
    """An error needs no guess about code that we cannot see. A warning states its guesses."""
    for fact in () if file_settings.has_the_wrong_file(run) else _independent(found):
        rule = rule_for(fact)
        if rule.is_about_one_line:
            if notebook_doubts.with_unread_code([], fact, run) is not None:
                yield fact, []
            continue
        if rule.is_about_absence or not rule.predicts_an_exception:
            if file_settings.is_hypothetical(run) and not rule.holds_on_any_path:
                continue
        if file_settings.merely_skips_a_cure(fact, run) or may_well_be_frozen(fact, run):
            continue
        assumptions = notebook_doubts.with_unread_code(needed_assumptions(fact, run), fact, run)
        if assumptions is None or not rule.is_credible(fact, run):
            continue
        if not (assumptions and (rule.is_about_absence or _lies_in_installed_code(fact))):
            yield fact, premises_of(fact, assumptions, run)


def _lies_in_installed_code(fact: Fact) -> bool:
    """Across a gap, our reading of a library is likelier wrong than the library."""
    if isinstance(fact, facts.ModifiedSave):
        return fact.node.moment.origin is fact.write.moment.origin is INSTALLED
    return fact.moment.origin is INSTALLED


def _is_certain_failure(fact: Fact) -> bool:
    return isinstance(fact, Failure) and not (
        type(fact) is facts.ModifiedSave and fact.save.doubtful
    )


def _independent(found: list[Fact]) -> Iterator[Fact]:
    """A run goes on where PyTorch would stop, so later facts may only follow from earlier ones."""
    told: set[object] = set()
    failed_calls: dict[Site, int] = {}
    spoiled: set[Node] = set()
    for fact in found:
        site, time = fact.moment.site, fact.moment.time
        if isinstance(fact, facts.GraphFailure):
            is_same_pass = failed_calls.get(site) == time
            follows = not is_same_pass and (
                site in failed_calls or not spoiled.isdisjoint(fact.path)
            )
        else:
            rule = rule_for(fact)
            stands_alone = rule.predicts_an_exception or rule.is_about_one_line
            follows = bool(failed_calls) and (rule.is_about_absence or not stands_alone)
        if not (fact.masked or follows or cause(fact) in told):
            told.add(cause(fact))
            yield fact
        if _is_certain_failure(fact):
            failed_calls.setdefault(site, time)
            spoiled.update(fact.nodes)


def _inside_custom_backward(fact: Fact, run: Run) -> list[Mark]:
    """A custom function's traceback ends where its own backward asks for the saved tensors."""
    if not isinstance(fact, facts.GraphFailure):
        return []
    return [
        Mark(site.at(node), "the traceback ends here", raises=True)
        for site in run.vm.called
        if site.module.path.is_absolute()
        and defined_name(site.node) == "backward"
        and defined_name(site.parent.node) == fact.node.operation
        for node in ast.walk(site.node)
        if isinstance(node, ast.Attribute) and node.attr.startswith("saved_")
    ][:1]
