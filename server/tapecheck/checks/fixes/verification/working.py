"""Whether the edited program works: the finding is gone, none is new, and all still trains."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Proposal, scope_of
from tapecheck.checks.fixes.verification import learning
from tapecheck.checks.fixes.verification.candidates import Candidate, adds_an_import
from tapecheck.checks.fixes.verification.editions import Edition
from tapecheck.checks.fixes.verification.equivalence import has_a_harmful_copy
from tapecheck.checks.fixes.verification.trials import Entangled, Trial
from tapecheck.checks.hindsight.whole_run_facts import facts_of
from tapecheck.checks.judging import cause
from tapecheck.interpreter.values.functions import own_nodes
from tapecheck.runs import entry_points
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.definitions import Key, definitions
from tapecheck.source.module import Module, Site, has_position, per_module

NEARBY_STEPS = 50_000  # for the runs of other paths, which a fix must not harm
# A fix may leave these behind: they do no harm to what the model learns.
HARMLESS = (facts.NeedlessRetain, facts.Accumulation)


def works(trial: Trial) -> bool:
    """Whether all of its fixes do."""
    for path in trial.paths:
        old, new = trial.original.programs.module(path), trial.edition.programs.module(path)
        if len(new.problems) > len(old.problems):
            if trial.shares_its_text:
                raise Entangled
            return False
        if _makes_a_name_local(trial, old, new):
            return False
    for scenario in dict.fromkeys([trial.scenario, trial.scenario.first]):
        if not _cures(trial, scenario) or _harms(trial, scenario):
            return False
    if trial.proposal.may_be_safe and has_a_harmful_copy(*trial.transcripts(trial.scenario)):
        return False
    # On the paths beside the finding's, it need not help, but it must do no harm.
    tried: set[Scenario] = set()
    for candidate in trial.candidates:
        for scenario in _other_paths(trial, candidate):
            if scenario not in tried and _harms(trial, scenario):
                return False
            tried.add(scenario)
    return True


def _cures(trial: Trial, scenario: Scenario) -> bool:
    before, after = trial.runs(scenario)
    cured = Counter(_key(each.target.fact, trial.edition) for each in trial.candidates)
    allowed = _causes(before, trial.edition) - cured
    for kind, *_ in _causes(after, trial.original) - allowed:
        if kind not in HARMLESS or kind is type(trial.fact):
            return False
    return _terms_still_train(before, after, trial.fact, trial.proposal)


def _other_paths(trial: Trial, candidate: Candidate) -> Iterator[Scenario]:
    """Those within the budget that may come to the edit."""
    steps = 0
    nearby = _flips_nearby(trial, candidate)
    for scenario in chain(_other_launches(trial), nearby, _other_scripts(trial)):
        if steps + trial.project.known_steps(scenario) > NEARBY_STEPS:
            break
        run = trial.original.run(scenario)
        if (steps := steps + run.vm.steps) > NEARBY_STEPS:
            break
        if candidate.may_matter_to(run):
            yield scenario


def _flips_nearby(trial: Trial, candidate: Candidate) -> Iterator[Scenario]:
    """Those that change a branch in a function that is edited, or that leads to the finding."""
    sites, first, edits = candidate.target.fact.moment.sites, trial.scenario.first, candidate.edits
    scopes = {scope_of(site) for site in sites if has_position(site.node)}

    def is_nearby(branch: Site) -> bool:
        scope = scope_of(branch)
        if scope in scopes or scope.node is scope.module.tree:
            return scope in scopes
        span = scope.span
        return any(e.path == span.path and span.start <= e.start <= span.end for e in edits)

    for flip, branches in trial.original.run(first).vm.chooser.alternatives.items():
        if flip not in trial.scenario.flips and any(map(is_nearby, branches)):
            yield first.with_flips(flip)


def _other_launches(trial: Trial) -> list[Scenario]:
    """Of the finding's own script. Its defaults count as one."""
    first = trial.scenario.first
    return [s for s in (first.at(first.entry), *trial.launched(first.entry)) if s != first]


def _other_scripts(trial: Trial) -> Iterator[Scenario]:
    """Those that may call the edited code."""
    for module in trial.modules or ():
        entry = Entry(module.path)
        if entry != trial.scenario.entry and not entry_points.only_defines(module):
            yield trial.scenario.at(entry)
            yield from trial.launched(entry)


def _harms(trial: Trial, scenario: Scenario) -> bool:
    before, after = trial.runs(scenario)
    if _breaks(before, after):
        return True
    if not (_asks_for_the_cut(before, trial.fact) or learning.weights_keep_training(before, after)):
        return True
    # A plain run of the original lacks what PyTorch refused to do. Its transcript has it.
    if trial.candidates[0].target.is_a_refusal:
        both = trial.transcripts(scenario)
        return not (learning.updates_remain(*both) and learning.lost_weights_train(*both))
    return False


def _breaks(before: Run, after: Run) -> bool:
    if after.python_errors > before.python_errors or (before.is_complete and not after.is_complete):
        return True
    return bool(after.state.built_in_loops - before.state.built_in_loops)  # fresh weights each time


def _asks_for_the_cut(before: Run, target: Fact) -> bool:
    return isinstance(target, facts.DiscardedResult) and not before.state.training.learning.steps


def _terms_still_train(before: Run, after: Run, target: Fact, proposal: Proposal) -> bool:
    learnt, learns = before.state.training.learning, after.state.training.learning
    may_grow = not isinstance(target, (facts.GraphFailure, facts.UntrackedWrite))
    return _asks_for_the_cut(before, target) or learning.terms_still_train(
        learnt, learns, proposal, may_grow
    )


def _makes_a_name_local(trial: Trial, before: Module, after: Module) -> bool:
    """Assigning to a global in a function makes reading it there an `UnboundLocalError`."""
    edits = (pair for each in trial.candidates for pair in each.enclosures.items())
    functions = {
        enclosure.function
        for edit, enclosure in edits
        if edit.path == before.path and not adds_an_import(edit)
    }
    old, new = (
        _read_before_bound(_bodies(module).get(f and f[1], module.tree) for f in functions)
        for module in (before, after)
    )
    return bool(new - old)


@per_module
def _bodies(module: Module) -> dict[Key | None, ast.AST]:
    return {definition.key: node for node, definition in definitions(module).items()}


def _read_before_bound(parts: Iterable[ast.AST]) -> set[tuple[str, str]]:
    """The locals, with their functions, that are read before the end of their first assignment."""
    found = set()
    for function in chain.from_iterable(map(ast.walk, parts)):
        if isinstance(function, ast.FunctionDef):
            nodes = list(own_nodes(function))
            exempt = {node.arg for node in nodes if isinstance(node, ast.arg)}
            bound: dict[str, int] = {}
            for node in nodes:
                if isinstance(node, (ast.Global, ast.Nonlocal)):
                    exempt.update(node.names)
                elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                    name, end = node.targets[0].id, node.end_lineno or node.lineno
                    bound[name] = min(bound.get(name, end), end)
            stores = Counter(
                n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store
            )
            found |= {
                (function.name, node.id)
                for node in nodes
                if isinstance(node, ast.Name) and type(node.ctx) is ast.Load
                if stores[node.id] == 1
                and node.lineno <= bound.get(node.id, 0)
                and node.id not in exempt
            }
    return found


def _causes(run: Run, edition: Edition) -> Counter[tuple[object, ...]]:
    return Counter(_key(fact, edition) for fact in {cause(f): f for f in facts_of(run)}.values())


def _key(fact: Fact, edition: Edition) -> tuple[object, ...]:
    """Its cause, by the lines where it lies after that edition's edits."""
    kind, *sites = cause(fact)
    return kind, *((s.module.path, edition.line_of(s)) for s in sites if isinstance(s, Site))
