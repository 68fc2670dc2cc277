"""A fix is offered only if a run of the edited text shows that it works."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from tapecheck.analysis import runs
from tapecheck.analysis.judging import cause
from tapecheck.analysis.programs import Reader
from tapecheck.analysis.runs import Run
from tapecheck.autograd import facts
from tapecheck.autograd.facts import Fact
from tapecheck.autograd.training import Learning
from tapecheck.checks.evidence import Proposal
from tapecheck.checks.findings import Fix
from tapecheck.interpreter.functions import own_nodes
from tapecheck.source.module import Module, Site, per_module
from tapecheck.source.text import Edit

MOST_FIXES = 3
MOST_TRIALS = 10
# A fix may leave these behind: they do no harm to what the model learns.
HARMLESS = (facts.NeedlessRetain, facts.Accumulation)


def verified(
    original: Run, target: Fact, proposals: Iterable[Proposal | None], cancelled: Callable[[], bool]
) -> Iterator[Fix]:
    tried: set[tuple[Edit, ...]] = set()
    titles: set[str] = set()
    for proposal in proposals:
        if (
            proposal is None
            or not (edits := tuple(dict.fromkeys(proposal.edits)))
            or edits in tried
        ):
            continue
        tried.add(edits)
        action = proposal.title.partition(" and drop")[0].partition(";")[0]
        if action not in titles and _works(original, target, proposal, edits, cancelled):
            titles.add(action)
            yield Fix(proposal.title, edits, proposal.safe)
        if len(titles) >= MOST_FIXES or len(tried) >= MOST_TRIALS:
            return


def _works(
    original: Run,
    target: Fact,
    proposal: Proposal,
    edits: tuple[Edit, ...],
    cancelled: Callable[[], bool],
) -> bool:
    reader, ordered = original.reader, sorted(edits, key=lambda e: (e.path, e.start, e.end))
    if any(a.path == b.path and a.end > b.start for a, b in pairwise(ordered)):
        return False
    paths = {edit.path for edit in edits}
    trial = reader.programs.trying(reader.programs.source(path).edited(edits) for path in paths)
    if any(len(trial.module(p).problems) > len(reader.programs.module(p).problems) for p in paths):
        return False
    if any(_makes_a_name_local(reader.programs.module(p), trial.module(p)) for p in paths):
        return False
    edited_reader = Reader(trial, reader.script, reader.search_paths)
    for flip in dict.fromkeys([original.flip, None]):
        before = (
            original if flip == original.flip else runs.run(original.entry, None, reader, cancelled)
        )
        after = runs.run(original.entry, flip, edited_reader, cancelled)
        allowed = _causes(before, edits) - Counter([_key(target, edits)])
        for key in _causes(after, ()) - allowed:
            if key[0] not in HARMLESS or key[0] is type(target):
                return False
        if after.vm.faults > before.vm.faults or (before.is_complete and not after.is_complete):
            return False
        if after.state.built_in_loops - before.state.built_in_loops:
            return False  # each iteration would get fresh weights
        learnt, learns = before.state.training.learning, after.state.training.learning
        may_grow = not isinstance(target, (facts.GraphFailure, facts.UntrackedWrite))
        if isinstance(target, facts.DiscardedResult) and not learnt.steps:
            continue  # the program itself asks for whatever this cuts
        if not _still_learns(learnt, learns, proposal, may_grow):
            return False
    return True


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
    return Counter(_key(fact, edits) for fact in {cause(f): f for f in run.facts}.values())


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


def _still_learns(before: Learning, after: Learning, proposal: Proposal, may_grow: bool) -> bool:
    """Each loss term must train what it trained, but for another optimizer's network."""
    if not before.steps:
        if proposal.narrows:
            return any(after.reached.values())
        if proposal.restructures or may_grow:
            return max(after.reached.values(), default=0) >= max(before.reached.values(), default=0)
        return all(after.reached.get(term, 0) >= count for term, count in before.reached.items())
    if _trained(after) & _trained(before) != _trained(before):
        return False
    if proposal.restructures or may_grow:
        return True
    still_training = {term for term, _ in after.trained}
    for (term, optimizer), positions in before.trained.items():
        now = after.trained.get((term, optimizer))
        if term not in still_training or (
            now is not None and not now >= positions and not proposal.narrows
        ):
            return False
    # Gradients of one loss must not start to leak into another optimizer's step.
    known_terms = set(before.reached)
    return all(key in before.trained or key[0] not in known_terms for key in after.trained)


def _trained(learning: Learning) -> set[tuple[int, int]]:
    return {
        (optimizer, p) for (_, optimizer), positions in learning.trained.items() for p in positions
    }
