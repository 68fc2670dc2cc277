"""A fix is offered only if a run of the edited text shows that it works."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path

from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact
from tapecheck.checks.evidence import Proposal, scope_of
from tapecheck.checks.findings import Fix
from tapecheck.checks.fixes.verification import learning
from tapecheck.checks.fixes.verification.equivalence import Doubt, has_a_harmful_copy
from tapecheck.checks.fixes.verification.forgiving import leaves_in_the_way
from tapecheck.checks.fixes.verification.safety import doubt_about
from tapecheck.checks.fixes.verification.trials import Original, StartsOf, Trial
from tapecheck.checks.hindsight.whole_run_facts import facts_of
from tapecheck.checks.judging import cause
from tapecheck.interpreter.values.functions import own_nodes
from tapecheck.runs import entry_points
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Entry, Scenario
from tapecheck.source.module import Module, Site, has_position, per_module
from tapecheck.source.text import Edit

MOST_FIXES = 3
MOST_TRIALS = 10
NEARBY_STEPS = 50_000  # for the runs of other paths, which a fix must not harm
# A fix may leave these behind: they do no harm to what the model learns.
HARMLESS = (facts.NeedlessRetain, facts.Accumulation)
REFUSALS = (facts.LeafWrite, facts.InferenceUse)


def verified(
    run: Run,
    target: Fact,
    proposals: Iterable[Proposal | None],
    starts_of: StartsOf,
    cancelled: Callable[[], bool],
) -> Iterator[Fix]:
    """In the rule's order, but among neighbours that mean to change nothing the safest is first."""
    doubted: list[tuple[int, Fix]] = []
    for proposal, trial in _working(Original(run, target, starts_of, cancelled), proposals):
        if not proposal.may_be_safe:
            yield from _mildest_first(doubted)
            yield Fix(proposal.title, trial.edits, False)
        elif (doubt := doubt_about(trial)) is None:
            yield Fix(proposal.title, trial.edits, True)
        elif not isinstance(target, facts.Accumulation):  # a program that works is not put at risk
            title = f"{proposal.title.rpartition('; ')[0] or proposal.title}; {doubt}"
            doubted.append((list(Doubt).index(doubt), Fix(title, trial.edits, False)))
    yield from _mildest_first(doubted)


def _mildest_first(doubted: list[tuple[int, Fix]]) -> Iterator[Fix]:
    doubted.sort(key=lambda ranked: ranked[0])
    while doubted:
        yield doubted.pop(0)[1]


def _working(
    original: Original, proposals: Iterable[Proposal | None]
) -> Iterator[tuple[Proposal, Trial]]:
    tried: set[tuple[Edit, ...]] = set()
    actions: set[str] = set()
    for proposal in filter(None, proposals):
        edits = tuple(dict.fromkeys(proposal.edits))
        action = proposal.title.rpartition("; ")[0].partition(" and drop")[0] or proposal.title
        if not edits or edits in tried or action in actions or _overlap(edits):
            continue
        tried.add(edits)
        if _works(trial := Trial(original, edits), proposal):
            actions.add(action)
            yield proposal, trial
        if len(actions) >= MOST_FIXES or len(tried) >= MOST_TRIALS:
            return


def _overlap(edits: tuple[Edit, ...]) -> bool:
    ordered = sorted(edits, key=lambda edit: (edit.path, edit.start, edit.end))
    return any(a.path == b.path and a.end > b.start for a, b in pairwise(ordered))


def _works(trial: Trial, proposal: Proposal) -> bool:
    original, edits = trial.original, trial.edits
    target, first = original.target, original.scenario.first
    for path in trial.paths:
        old, new = original.programs.module(path), trial.programs.module(path)
        if len(new.problems) > len(old.problems) or _makes_a_name_local(old, new):
            return False
    for scenario in dict.fromkeys([original.scenario, first]):
        before, after = original.run(scenario), trial.run(scenario)
        allowed = _causes(before, edits) - Counter([_key(target, edits)])
        for key in _causes(after, ()) - allowed:
            if key[0] not in HARMLESS or key[0] is type(target):
                return False
        if not _terms_still_train(before, after, target, proposal) or _harms(
            trial, scenario, after
        ):
            return False
    if proposal.may_be_safe and has_a_harmful_copy(*trial.transcripts(original.scenario)):
        return False
    # On the paths beside the finding's, it need not help, but it must do no harm.
    steps = 0
    nearby = _flips_nearby(original, first, edits)
    for scenario in chain(_other_launches(original), nearby, _other_scripts(trial)):
        if (steps := steps + original.run(scenario).vm.steps) > NEARBY_STEPS:
            break
        if _harms(trial, scenario, trial.run(scenario)):
            return False
    return True


def _flips_nearby(
    original: Original, first: Scenario, edits: tuple[Edit, ...]
) -> Iterator[Scenario]:
    """Those that change a branch in a function that is edited, or that leads to the finding."""
    sites = original.target.moment.sites
    scopes = {scope_of(site) for site in sites if has_position(site.node)}

    def is_nearby(branch: Site) -> bool:
        scope = scope_of(branch)
        if scope in scopes or scope.node is scope.module.tree:
            return scope in scopes
        span = scope.span
        return any(e.path == span.path and span.start <= e.start <= span.end for e in edits)

    for flip, branches in original.run(first).vm.chooser.alternatives.items():
        if flip not in original.scenario.flips and any(map(is_nearby, branches)):
            yield first.with_flips(flip)


def _other_launches(original: Original) -> list[Scenario]:
    """Of the finding's own script. Its defaults count as one."""
    first = original.scenario.first
    return [s for s in (first.at(first.entry), *original.launched(first.entry)) if s != first]


def _other_scripts(trial: Trial) -> Iterator[Scenario]:
    """Those that may call the edited code."""
    for module in trial.modules or ():
        entry = Entry(module.path)
        if entry != trial.original.scenario.entry and not entry_points.only_defines(module):
            yield trial.original.scenario.at(entry)
            yield from trial.original.launched(entry)


def _harms(trial: Trial, scenario: Scenario, after: Run) -> bool:
    before, target = trial.original.run(scenario), trial.original.target
    if _breaks(before, after):
        return True
    if not (_asks_for_the_cut(before, target) or learning.weights_keep_training(before, after)):
        return True
    # A plain run of the original lacks what PyTorch refused to do. Its transcript has it.
    if isinstance(target, REFUSALS) or leaves_in_the_way(target):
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


def _makes_a_name_local(before: Module, after: Module) -> bool:
    """Assigning to a global in a function makes reading it there an `UnboundLocalError`."""
    return bool(_read_before_bound(after) - _read_before_bound(before))


@per_module
def _read_before_bound(module: Module) -> set[tuple[str, str]]:
    """The locals, with their functions, that are read before the end of their first assignment."""
    found = set()
    for function in ast.walk(module.tree):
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


def _causes(run: Run, edits: tuple[Edit, ...]) -> Counter[tuple[object, ...]]:
    return Counter(_key(fact, edits) for fact in {cause(f): f for f in facts_of(run)}.values())


def _key(fact: Fact, edits: tuple[Edit, ...]) -> tuple[object, ...]:
    """Its cause, by the statements where it will lie after these edits."""
    kind, *sites = cause(fact)
    return kind, *(_moved(site, edits) for site in sites if isinstance(site, Site))


def _moved(site: Site, edits: tuple[Edit, ...]) -> tuple[Path, int]:
    source, span = site.module.source, site.span
    line = source.line_index(span.start)
    for edit in edits:
        if edit.path == source.path and edit.end <= span.start:
            line += edit.new_text.count("\n") - source.text.count("\n", edit.start, edit.end)
    return source.path, line
