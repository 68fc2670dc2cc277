"""Which further runs an entry point takes.

Most flips, such as that of `if rank == 0: save()`, leave the tape as it was. So those that show no
sign of touching it are first made all together, in a *sweep*. If the sweep builds the same graphs
as the first run, and nothing new fails, none of them needs a run of its own.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

from tapecheck.analysis import cues
from tapecheck.analysis.runs import Run
from tapecheck.autograd.facts import Failure
from tapecheck.autograd.graph import Node, ancestry
from tapecheck.interpreter.chooser import Flip
from tapecheck.source.module import Site

FEWEST_IN_A_SWEEP = 2

Arms = dict[int, set[bool]]  # those taken at each branch, which the hash of its text names


@dataclass
class Alternatives:
    """What a first run suggests, in terms that survive an edit."""

    flips: list[Flip] = field(default_factory=list)  # a budget may not cover all: the best first
    # Those worth a run when the entry point has no backward of its own: only a write can fail.
    writing: list[Flip] = field(default_factory=list)
    # Those for a sweep, each with the arms that the first run took where the flip matters.
    quiet: dict[Flip, Arms] = field(default_factory=dict)
    footprint: int = 0


@dataclass
class Sweep:
    flipped: frozenset[Flip] = frozenset()  # another flip may have led the run past one
    arms: Arms = field(default_factory=dict)
    footprint: int | None = None

    def settles(self, flip: Flip, first: Alternatives) -> bool:
        before = first.quiet[flip]
        if self.footprint != first.footprint or not before.keys() <= self.arms.keys():
            return False
        # In `if a and b`, flipping `a` does all that flipping `b` would.
        is_implied = before and all(self.arms[branch] - arms for branch, arms in before.items())
        return flip in self.flipped or bool(is_implied)


def alternatives_of(run: Run) -> Alternatives:
    branches = run.vm.chooser.alternatives
    texts = {branch: branch.text for branch in set().union(*branches.values())}

    def changing(chosen: Iterable[Site]) -> set[Flip]:
        wanted = set(chosen)
        return {flip for flip in branches if branches[flip] & wanted}

    training = changing(b for b, text in texts.items() if cues.DIFFERENTIATES.search(text))
    writing = changing(b for b, text in texts.items() if cues.WRITES.search(text))
    ranked = sorted(branches, key=lambda flip: (flip not in training, flip not in writing))
    tape = run.state.tape
    may_fail_later = tape.passes and tape.has_recorded_write
    found = Alternatives(ranked, [flip for flip in ranked if may_fail_later or flip in writing])
    has_failed = any(isinstance(fact, Failure) for fact in tape.facts)  # which may hide another
    if len(branches.keys() - training) >= FEWEST_IN_A_SWEEP and not has_failed:
        lines = _lines_at_work(run)
        loud = training | changing(
            branch
            for branch, text in texts.items()
            if cues.DIVERTS.search(text) or _holds_any(branch, lines)
        )
        found.quiet = {f: _arms(run, branches[f]) for f in ranked if f not in loud}
        found.footprint = _footprint(run)
    return found


def sweep_of(run: Run) -> Sweep:
    return Sweep(frozenset(run.vm.chooser.flipped), _arms(run, run.vm.visits), _footprint(run))


def _arms(run: Run, branches: Iterable[Site]) -> Arms:
    arms: Arms = {}
    for branch in branches:
        if (visit := run.vm.visits.get(branch)) is not None:
            arms.setdefault(hash(branch.text), set()).update(visit.taken)
    return arms


def _graph(run: Run) -> list[Node]:
    roots = (root for backward in run.state.tape.passes for root in backward.roots)
    return [node for node in ancestry(roots) if node.leaf is None and node.real]


def _lines_at_work(run: Run) -> set[tuple[object, int]]:
    """Those that cut a graph or built one for a backward, or called code that did."""
    moments = [node.moment for node in _graph(run)] + run.state.tape.detachings
    sites = {moment.site for moment in moments}.union(*{moment.stack for moment in moments})
    return {(site.module, getattr(site.node, "lineno", 0)) for site in sites}


def _holds_any(branch: Site, lines: set[tuple[object, int]]) -> bool:
    first, last = (getattr(branch.node, name, 0) for name in ("lineno", "end_lineno"))
    return any((branch.module, line) in lines for line in range(first, last + 1))


def _footprint(run: Run) -> int:
    """Equal for runs with the same operations, links, writes, cuts, backward calls and facts.

    How often a loop repeats them does not count, once it has repeated them at all.
    """
    name = cache(lambda site: site.text if hasattr(site.node, "lineno") else "")
    events: set[tuple[object, ...]] = {(run.is_complete, *run.vm.cut_short)}
    for backward in run.state.tape.passes:
        repeats = [each.number > 1 for each in backward.moment.rounds]
        events.add((name(backward.moment.site), backward.retains, *repeats))
    for node in _graph(run):
        here = name(node.moment.site)
        events.add((here, node.operation, *[parent.operation for parent in node.parents]))
        for save in node.saved:
            overwritten = save.counter.writes[save.version : save.version + 1]
            events.add((here, save.role, (overwritten and name(overwritten[0].moment.site)) or ""))
    events.update(tuple(map(name, moment.sites)) for moment in run.state.tape.detachings)
    events.update((name(fact.moment.site), type(fact)) for fact in run.state.tape.facts)
    return hash(frozenset(events))
