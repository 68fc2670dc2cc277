"""A fix is offered only if a run of the edited text shows that it works."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count, takewhile
from typing import NamedTuple

from tapecheck.autograd.facts import Accumulation
from tapecheck.checks.findings import Fix
from tapecheck.checks.fixes.verification import grouping
from tapecheck.checks.fixes.verification.candidates import Candidate, Target
from tapecheck.checks.fixes.verification.editions import Edition
from tapecheck.checks.fixes.verification.equivalence import Doubt
from tapecheck.checks.fixes.verification.safety import doubts_about, is_out_of_reach
from tapecheck.checks.fixes.verification.trials import Entangled, Project, Trial
from tapecheck.checks.fixes.verification.working import works
from tapecheck.source.text import Edit

MOST_FIXES = 3
MOST_TRIALS = 10

Company = Callable[[], Iterable[Target]]  # the targets whose fixes are still to be asked for


class Offer(NamedTuple):
    fix: Fix
    # The same for fixes that were shown not to bear on one another, so that all can be applied.
    group: object | None = None


Doubted = list[tuple[Doubt, Offer]]


class _Verdict(NamedTuple):
    works: bool
    doubt: Doubt | None = None
    group: object | None = None


class Verifier:
    """For the findings in one state of the texts. Each gets the fixes that it would get alone."""

    def __init__(self, project: Project, original: Edition) -> None:
        self.original = original
        self._project = project
        self._planned: dict[Candidate, tuple[Trial, object]] = {}  # with their groups
        self._verdicts: dict[Candidate, _Verdict | None] = {}  # of trials that several shared

    def offers(self, target: Target, company: Company) -> Iterator[Offer]:
        """In the rule's order, but of neighbours meant to change nothing the safest is first."""
        self.original.turn_to(target.run.entry)
        self.original.remember(target.run)
        doubted: Doubted = []
        tried: set[tuple[Edit, ...]] = set()
        actions: set[str] = set()
        for rank, candidate in enumerate(_candidates(target)):
            title, edits = candidate.proposal.title, candidate.edits
            action = title.rpartition("; ")[0].partition(" and drop")[0] or title
            if edits in tried or action in actions or candidate.overlaps_itself:
                continue
            yield from self._unrivalled(doubted, _candidates(target, rank))
            tried.add(edits)
            is_working, doubt, group = self._verdict(candidate, rank, company)
            if is_working:
                actions.add(action)
                if not candidate.proposal.may_be_safe:
                    yield from _mildest_first(doubted)
                    yield Offer(Fix(title, edits, False), group)
                elif doubt is None:
                    yield Offer(Fix(title, edits, True), group)
                elif not isinstance(target.fact, Accumulation):  # what works is not put at risk
                    fix = Fix(f"{title.rpartition('; ')[0] or title}; {doubt}", edits, False)
                    doubted.append((doubt, Offer(fix, group)))
            if len(actions) >= MOST_FIXES or len(tried) >= MOST_TRIALS:
                break
        yield from _mildest_first(doubted)

    def _unrivalled(self, doubted: Doubted, later: Iterable[Candidate]) -> Iterator[Offer]:
        """Those that no later fix can come before, since a caller may want no more than one."""
        if not doubted:
            return
        if not (rivals := [each for each in later if each.proposal.may_be_safe]):
            yield from _mildest_first(doubted)
        elif any(doubt is Doubt.UNSEEN_CODE for doubt, _ in doubted):  # only a safe one is milder
            if all(is_out_of_reach(each, self.original) for each in rivals):
                yield from _mildest_first(doubted, Doubt.UNSEEN_CODE)

    def _verdict(self, candidate: Candidate, rank: int, company: Company) -> _Verdict:
        if not self._has_a_trial(candidate):
            self._plan(candidate, (target.candidate(rank) for target in company()))
        if candidate in self._planned:
            trial, group = self._planned[candidate]
            verdicts = {}
            with suppress(Entangled):
                verdicts = _verdicts(trial, group)
            for each in trial.candidates:
                del self._planned[each]
                self._verdicts[each] = verdicts.get(each)
        if verdict := self._verdicts.pop(candidate, None):
            return verdict
        edition = self.original.edited(candidate.edits)
        return _verdicts(Trial(self._project, self.original, edition, [candidate]), None)[candidate]

    def _has_a_trial(self, candidate: Candidate) -> bool:
        return candidate in self._planned or candidate in self._verdicts

    def _plan(self, first: Candidate, company: Iterable[Candidate | None]) -> None:
        """Findings tend to be cured alike, so the others will want their candidate of this rank."""
        others = [c for c in company if c and not (self._has_a_trial(c) or c.overlaps_itself)]
        apart, alike = grouping.apart(first, others), grouping.alike(first, others)
        if len(members := max(apart, alike, key=len)) == 1:
            return
        edition = self.original.edited(edit for each in members for edit in each.edits)
        functions = {function for each in members for function in each.functions}
        group = object()
        for party in [members] if members is alike else ([each] for each in members):
            trial = Trial(self._project, self.original, edition.afresh(), party, functions)
            self._planned |= dict.fromkeys(party, (trial, group))


def _candidates(target: Target, first: int = 0) -> Iterator[Candidate]:
    return filter(None, takewhile(bool, map(target.candidate, count(first))))


def _mildest_first(doubted: Doubted, only: Doubt | None = None) -> Iterator[Offer]:
    doubted.sort(key=lambda pair: list(Doubt).index(pair[0]))
    while doubted and only in (None, doubted[0][0]):
        yield doubted.pop(0)[1]


def _verdicts(trial: Trial, group: object | None) -> dict[Candidate, _Verdict]:
    """Without those that a joint trial cannot tell from the others."""
    if not works(trial):
        return {} if trial.is_joint else {trial.candidates[0]: _Verdict(False)}
    doubts = doubts_about(trial) if trial.proposal.may_be_safe else dict.fromkeys(trial.candidates)
    return {candidate: _Verdict(True, doubt, group) for candidate, doubt in doubts.items()}
