"""Which further runs an entry point takes.

Most flips, such as that of `if rank == 0: save()`, leave the tape as it was. So those that show no
sign of touching it are first made all together, in a *sweep*. If the sweep builds the same graphs
as the first run, and nothing new fails, none of them needs a run of its own.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tapecheck.autograd.facts import Failure
from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.libraries.configs.locating import CHOSEN_FILE, NO_FILE
from tapecheck.libraries.torch import batch_clues, data_parallel, syntax_clues
from tapecheck.runs.horizons import Horizon, Repetition
from tapecheck.runs.lost_functions import lost_functions
from tapecheck.runs.running import Run
from tapecheck.runs.scenarios import Scenario
from tapecheck.runs.tape_effects import Footprint, footprint_of, lines_at_work
from tapecheck.source.definitions import Key
from tapecheck.source.module import Module, Site, has_position, last_name
from tapecheck.source.summaries import combined, summary_of

FEWEST_IN_A_SWEEP = 2
# It comes first, since the file that the first run guessed may be another script's.
WITHOUT_A_FILE = Flip(None, CHOSEN_FILE, NO_FILE)

Taken = dict[int, set[bool]]  # the arms taken at each branch, which the hash of its text names
Test = tuple[Path, str]  # an `if`, in terms that survive an edit of its arms


@dataclass
class Alternatives:
    """What a first run suggests, in terms that survive an edit."""

    flips: list[Flip] = field(default_factory=list)  # a budget may not cover all: the best first
    # Those worth a run when the entry point has no backward of its own: only a write can fail.
    writing: list[Flip] = field(default_factory=list)
    # Those for a sweep, each with the arms that the first run took where the flip matters.
    quiet: dict[Flip, Taken] = field(default_factory=dict)
    footprint: Footprint | None = None
    horizons: dict[Flip, Horizon] = field(default_factory=dict)  # of the runs that may end early
    # What each changes, whichever file or option it is that holds the setting.
    meanings: dict[Flip, Hashable] = field(default_factory=dict)
    # Of those that hold no backward: the files that hold their branches.
    homes: dict[Flip, set[Path]] = field(default_factory=dict)
    tests: dict[Flip, set[Test]] = field(default_factory=dict)  # that each would change
    assigned: dict[Flip, set[str]] = field(default_factory=dict)  # in their arms, if edits can come
    lost: set[tuple[Path, Key]] = field(default_factory=set)  # functions to run on their own

    def plan(
        self,
        first: Scenario,
        flips: list[Flip],
        is_needed: Callable[[Flip], bool],
        result_of: Callable[[Scenario], Sweep],
    ) -> Iterator[Scenario]:
        """The runs that cover these flips. Make each sweep before asking for the next run."""
        loud = (flip for flip in flips if flip not in self.quiet)
        yield from map(first.with_flips, filter(is_needed, loud))
        quiet = [flip for flip in flips if flip in self.quiet and is_needed(flip)]
        while len(quiet) >= FEWEST_IN_A_SWEEP:
            yield (swept := first.with_flips(*quiet))
            quiet = [flip for flip in quiet if not result_of(swept).settles(flip, self)]
            if len(quiet) == len(swept.flips):
                break
        yield from map(first.with_flips, quiet)


@dataclass
class Sweep:
    flipped: frozenset[Flip] = frozenset()  # another flip may have led the run past one
    arms: Taken = field(default_factory=dict)
    footprint: Footprint | None = None

    def settles(self, flip: Flip, first: Alternatives) -> bool:
        before = first.quiet[flip]
        if not (self.footprint and first.footprint and self.footprint.covers(first.footprint)):
            return False
        if not before.keys() <= self.arms.keys():
            return False
        # In `if a and b`, flipping `a` does all that flipping `b` would.
        is_implied = before and all(self.arms[branch] - arms for branch, arms in before.items())
        return flip in self.flipped or bool(is_implied and self.footprint == first.footprint)


def alternatives_of(run: Run) -> Alternatives:
    branches = run.vm.chooser.alternatives
    places = set().union(*branches.values())

    def changing(chosen: Iterable[Site]) -> set[Flip]:
        wanted = set(chosen)
        return {flip for flip in branches if branches[flip] & wanted}

    training = changing(filter(syntax_clues.differentiates, places))
    training |= changing(_deciding_a_missed_backward(run, places))
    training |= changing(filter(data_parallel.may_wrap, places))
    training |= changing(filter(batch_clues.may_leave_a_constant_loss, places))
    writing = changing(filter(syntax_clues.writes, places))
    ranked = sorted(
        branches, key=lambda f: (f != WITHOUT_A_FILE, f not in training, f not in writing)
    )
    tape = run.state.tape
    may_fail_later = tape.passes and tape.recorded_writes
    found = Alternatives(ranked, [flip for flip in ranked if may_fail_later or flip in writing])
    found.lost = lost_functions(run)
    if branches:
        repetition = Repetition(run)
        early = (flip for flip in ranked if repetition.shows_all_of(branches[flip]))
        found.horizons = dict.fromkeys(early, repetition.horizon)
    found.tests = {flip: set(map(name_of_test, branches[flip])) for flip in ranked}
    if run.reader.programs.sees_edits:
        found.assigned = {f: combined(map(summary_of, branches[f])).assigned for f in ranked}
    found.meanings = {flip: _meaning(flip, found.tests[flip], run) for flip in ranked}
    # No other trainer can show what becomes of this one's own writes.
    if all(write.site.module.path != run.entry.path for write in tape.recorded_writes):
        found.homes = {f: {path for path, _ in found.tests[f]} for f in ranked if f not in training}
    has_failed = any(isinstance(fact, Failure) for fact in tape.facts)  # which may hide another
    if len(branches.keys() - training) >= FEWEST_IN_A_SWEEP and not has_failed:
        lines = lines_at_work(run)
        loud = training | changing(
            branch
            for branch in places
            if _is_a_choice(branch, run)
            or syntax_clues.diverts(branch)
            or _holds_any(branch, lines)
            or _writes_in_an_untaken_arm(run, branch)
        )
        found.quiet = {f: _taken(run, branches[f]) for f in ranked if f not in loud}
    if len(found.quiet) >= FEWEST_IN_A_SWEEP:
        found.footprint = footprint_of(run)
    return found


def name_of_test(branch: Site) -> Test:
    test = branch.at(branch.node.test) if isinstance(branch.node, ast.If) else branch
    return branch.module.path, test.text_or_empty


def names_tested(branch: ast.If) -> set[str]:
    return set(map(last_name, ast.walk(branch.test)))


def arms_taken(run: Run) -> dict[Test, set[bool]]:
    arms: dict[Test, set[bool]] = {}
    for branch, known in run.vm.branches.items():
        if isinstance(branch.node, ast.If) and branch.module.path.is_absolute():
            arms.setdefault(name_of_test(branch), set()).update(known.taken)
    return arms


def _meaning(flip: Flip, tests: set[Test], run: Run) -> Hashable:
    setting = run.state.configurations.settings.get(flip.subject)
    return (setting.key, flip.answer, frozenset(tests)) if setting else flip


def sweep_of(run: Run) -> Sweep:
    return Sweep(frozenset(run.vm.chooser.flipped), _taken(run, run.vm.branches), footprint_of(run))


def _taken(run: Run, branches: Iterable[Site]) -> Taken:
    arms: Taken = {}
    for branch in branches:
        if (known := run.vm.branches.get(branch)) is not None:
            arms.setdefault(hash(branch.text), set()).update(known.taken)
    return arms


def _is_a_choice(place: Site, run: Run) -> bool:
    """A call that picks one of several files or classes, of which each builds another graph."""
    return isinstance(place.node, ast.Call) and place not in run.vm.branches


def _holds_any(branch: Site, lines: set[tuple[Module, int]]) -> bool:
    node = branch.node
    first, last = (node.lineno, node.end_lineno or 0) if has_position(node) else (0, 0)
    return any((branch.module, line) in lines for line in range(first, last + 1))


def _deciding_a_missed_backward(run: Run, places: Iterable[Site]) -> Iterator[Site]:
    """As `if amp: scaler = ...` does, where a later `if scaler is None` holds the backward."""
    tested: set[str] = set()
    for branch in run.vm.branches:
        if isinstance(branch.node, ast.If) and ".backward(" in branch.module.source.text:
            if any(map(syntax_clues.differentiates, run.untaken_parts(branch))):
                tested |= names_tested(branch.node)
    return (place for place in places if tested and tested & summary_of(place).assigned)


def _writes_in_an_untaken_arm(run: Run, branch: Site) -> bool:
    is_known = branch in run.vm.branches and isinstance(branch.node, ast.If)
    return any(map(syntax_clues.writes, run.untaken_parts(branch) if is_known else [branch]))
