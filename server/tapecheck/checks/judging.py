"""Decides which facts of a run are worth telling, and how sure we are of each."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact, Failure
from tapecheck.autograd.graph import Node
from tapecheck.autograd.tape import MOST_FACTS
from tapecheck.checks.evidence import Diagnosis, Evidence, Mark, quote, scope_of
from tapecheck.checks.findings import Severity
from tapecheck.checks.reuse.rerun_cell import diagnose_cells
from tapecheck.checks.whole_run_facts import facts_of
from tapecheck.interpreter.machine import Moment
from tapecheck.runs.entries import HOOKS
from tapecheck.runs.running import Run
from tapecheck.source.module import Site

MOST_FINDINGS_A_RUN = 24
OUTCOMES = {True: "is true", False: "is false", None: "goes the other way"}
# These say that something did not happen, which a guessed branch can easily make untrue.
ABSENCES = (facts.NoGraph, facts.UnusedInput, facts.StaleGradients, facts.StepWithoutGradients)


def cause(fact: Fact) -> tuple[type[Fact], Site, Site | None]:
    """Facts with the same cause are one finding."""
    write = getattr(fact, "write", None)
    if write is not None:
        is_step = write.operation == "step"
        return type(fact), fact.moment.site, None if is_step else write.moment.site
    if isinstance(fact, facts.ViewWrite):
        return type(fact), fact.moment.site.statement, None
    if isinstance(fact, facts.LeafWrite):  # `w.mul_(a).add_(b)` is one mistake
        return type(fact), fact.moment.site.statement, fact.created.site
    return (
        type(fact),
        fact.moment.site,
        fact.created.site if type(fact) is facts.UnusedInput else None,
    )


def diagnoses(run: Run) -> Iterator[tuple[Fact | None, Diagnosis]]:
    evidence = Evidence(run.state, run.replay)
    found = facts_of(run)
    has_failed = any(map(_is_certain_failure, found))
    credible = (fact for fact in _independent(found) if _is_credible(fact, run))
    if len(run.state.tape.facts) >= MOST_FACTS:
        run.vm.cut_short.setdefault(f"{MOST_FACTS:,} failures", run.vm.site)
    for count, fact in enumerate(credible):
        if count == MOST_FINDINGS_A_RUN:
            run.vm.cut_short.setdefault(f"{MOST_FINDINGS_A_RUN} findings", fact.moment.site)
            break
        if (diagnosis := _diagnose(fact, evidence)) is not None:
            diagnosis.related += _inside_custom_backward(fact, run)
            _qualify(diagnosis, fact, run)
            diagnosis.mentioned = evidence.mentioned
            yield fact, diagnosis
    if not run.scenario.flips and not has_failed and run.vm.module.source.cells is not None:
        for diagnosis in diagnose_cells(evidence):
            diagnosis.mentioned = evidence.mentioned
            yield None, diagnosis


def _diagnose(fact: Fact, evidence: Evidence) -> Diagnosis | None:
    from tapecheck.checks.dispatch import RULE_OF_FACT  # a clean project never loads the rules

    return RULE_OF_FACT[type(fact)](fact, evidence)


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
        elif isinstance(fact, ABSENCES) or not isinstance(fact, (Failure, facts.DiscardedResult)):
            follows = bool(failed_calls)
        else:
            follows = False
        if not (fact.masked or follows or cause(fact) in told):
            told.add(cause(fact))
            yield fact
        if _is_certain_failure(fact):
            failed_calls.setdefault(site, time)
            spoiled.update(
                getattr(fact, "path", None) or filter(None, [getattr(fact, "node", None)])
            )


def _inside_custom_backward(fact: Fact, run: Run) -> list[Mark]:
    """A custom function's traceback ends where its own backward asks for the saved tensors."""
    if not isinstance(fact, facts.GraphFailure):
        return []
    return [
        Mark(site.at(node), "the traceback ends here", raises=True)
        for site in run.vm.called
        if getattr(site.node, "name", "") == "backward"
        and getattr(site.parent.node, "name", "") == fact.node.operation
        for node in ast.walk(site.node)
        if isinstance(node, ast.Attribute) and node.attr.startswith("saved_")
    ][:1]


def _moments(fact: Fact) -> list[Moment]:
    parts = [*vars(fact).values(), *getattr(fact, "path", [])[-1:]]
    moments = [
        part if isinstance(part, Moment) else getattr(part, "moment", None) for part in parts
    ]
    return [moment for moment in moments if moment is not None]


def _guesses_around(moments: list[Moment], run: Run, loops: bool = True) -> list[str]:
    """The conditions that we had to guess on the way to the fact's places."""
    guesses, found = run.vm.chooser.guesses, []
    for site in {site for moment in moments for site in moment.sites} if guesses else ():
        for outer in site.ancestors():
            if isinstance(outer.node, (ast.If, ast.IfExp)):
                tests = (node for node in ast.walk(outer.node.test) if node in guesses)
                found += [
                    (outer.at(node), _condition(outer.at(node).text, node, run)) for node in tests
                ]
            elif loops and isinstance(outer.node, ast.For) and outer.node.iter in guesses:
                if _needs_repeats(outer, moments):
                    found.append(
                        (outer, f"the loop over {quote(outer.at(outer.node.iter))} repeats")
                    )
    return list(dict.fromkeys(text for _, text in sorted(found, key=lambda f: f[0].span.start)))


def _needs_repeats(loop: Site, moments: list[Moment]) -> bool:
    """`moments` begins with that of the failure."""
    rounds = {r for moment in moments for r in moment.rounds if r.loop == loop}
    is_later = any(r.loop == loop and r.number > 1 for r in moments[0].rounds)
    return is_later or len({r.started for r in rounds}) < len(rounds)


def _condition(text: str, node: ast.AST | None, run: Run) -> str:
    outcome = run.vm.chooser.outcomes.get(node) if node else None
    return f"{quote(text)} {OUTCOMES[outcome]}"


def _hangs_on_assumed_input(fact: Fact, run: Run) -> bool:
    """Whether it would not fail, should the input of an uncalled `forward` need no gradients."""
    if not isinstance(fact, (facts.ModifiedSave, facts.ViewWrite)) or fact.node is None:
        return False
    nodes = (fact.node, fact.write.node if isinstance(fact, facts.ModifiedSave) else None)
    return all(node.leaves == run.state.assumed_input != 0 for node in nodes if node)


def _is_credible(fact: Fact, run: Run) -> bool:
    if run.state.input_may_be_data and _hangs_on_assumed_input(fact, run):
        return False  # models often normalise their data in place
    if isinstance(fact, facts.NoGraph) and fact.cut is None:
        return fact in run.state.unguessed and not run.entry.name and not run.scenario.flips
    if isinstance(fact, (facts.StaleGradients, facts.StepWithoutGradients)):
        if run.vm.chooser.guesses and _has_skipped(
            run, "zero_grad" if isinstance(fact, facts.StaleGradients) else "backward"
        ):
            return False
    if isinstance(fact, ABSENCES):
        guesses = set(_guesses_around(_moments(fact), run, loops=False))
        cut = getattr(fact, "cut", None)
        if cut is not None and cut.reason not in ("no_grad", "frozen"):
            guesses -= set(_guesses_around([fact.moment], run))  # it fails whenever it is reached
        return not run.scenario.flips and not guesses
    if (
        isinstance(fact, (facts.GraphInTheWay, facts.NonScalarRoot, facts.NotALeaf))
        and run.entry.name
    ):
        # Its caller may well have switched recording off, or passed other shapes.
        return bool(run.state.tape.passes) and run.entry.name[-1] != "forward"
    if isinstance(fact, facts.LeafWrite) and run.entry.name and not run.state.tape.passes:
        # Helpers that load or initialise weights are mostly called under `no_grad`.
        names = {getattr(scope_of(site).node, "name", "") for site in fact.moment.sites}
        return bool(names & {"__init__", *HOOKS}) or ".grad" in fact.moment.site.statement.text
    return not run.scenario.flips or isinstance(fact, (Failure, facts.DiscardedResult))


def _has_skipped(run: Run, method: str) -> bool:
    """Whether a guessed condition guards a call of this method."""
    guesses = run.vm.chooser.guesses
    modules = {site.module for site in run.vm.called} | {run.vm.frame.module}
    return any(
        isinstance(node, ast.If) and not guesses.isdisjoint(ast.walk(node.test))
        for module in modules
        if module.path.is_absolute()
        for node in Site(module, module.tree).nodes_mentioning(method)
    )


def _skipped_cures(fact: Fact, run: Run) -> list[str]:
    """The guessed conditions, near a reused graph, whose other arm might have cut it."""
    if not isinstance(fact, facts.GraphFailure):
        return []
    scopes = {
        scope_of(site) for m in _moments(fact) for site in m.sites if hasattr(site.node, "lineno")
    }
    return [
        _condition(test.text, test.node, run)
        for test, arm in run.vm.chooser.skipping.items()
        if scope_of(test) in scopes and any("detach" in test.at(node).text for node in arm)
    ]


def _qualify(diagnosis: Diagnosis, fact: Fact, run: Run) -> None:
    """An error needs no guess about code that we cannot see. A warning states its guess."""
    if diagnosis.severity is Severity.INFO or isinstance(fact, facts.DiscardedResult):
        return
    assumptions = fact.assumptions[:2]
    if (
        assumptions
        and isinstance(fact, facts.FreedGraph)
        and fact.node.assumption == assumptions[0]
    ):
        assumptions[0] += " that does not detach its result" * ("module" in assumptions[0])
    for flip in run.scenario.flips:
        option = f"`{flip.subject}` is {flip.answer!r}"
        condition = _condition(flip.subject, run.vm.chooser.flipped_node, run)
        assumptions.insert(0, condition if flip.path else option)
    assumptions += _guesses_around(_moments(fact), run)[:2] or _skipped_cures(fact, run)[:1]
    if _hangs_on_assumed_input(fact, run):
        assumptions.append(f"the input of `{run.entry.name[0]}` needs gradients")
    elif run.entry.name[-1:] == ("forward",):
        assumptions.append(f"`{run.entry.name[0]}` is trained")
    elif run.entry.name and not assumptions:
        assumptions.append(f"{run.entry.title} is called with gradients enabled")
    if assumptions:
        diagnosis.severity = Severity.WARNING
        diagnosis.message += f" (if {' and '.join(list(dict.fromkeys(assumptions))[:3])})"
