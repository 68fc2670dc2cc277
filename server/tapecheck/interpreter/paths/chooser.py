"""Answers the conditions that a run cannot evaluate, so that the answers agree with each other."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.validation import decides_a_check, starts_a_required_choice
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.gaps import Ledger
from tapecheck.interpreter.values.objects import (
    MISSING,
    Formula,
    SingleCount,
    Unknown,
    Value,
    ZeroOption,
    is_constant,
    is_number,
    name_of,
)
from tapecheck.source.module import Site

ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
}
FOLDED = ARITHMETIC | {f"r{name}": operation for name, operation in ARITHMETIC.items()}
ORDERINGS: dict[str, Callable[[float, float], bool]] = {"lt": operator.lt, "gt": operator.gt}
FORMULA_DEPTH = 6
SMALL_WEIGHT = 0.1  # tried for a rate or a weight that is zero by default


class Flip(NamedTuple):
    """The one answer in which a further run differs from the first.

    It names a condition by its text, so that it means the same after an edit.
    """

    path: Path | None
    subject: str  # a condition or, without a path, a command-line option
    answer: bool | str | float


class Turn(NamedTuple):
    """An arm that a run is made to take, each time. Like a flip, it names its test by the text.

    For the iterable of a `for`, the arm is the body: the loop is given unknown items.
    """

    path: Path
    test: str
    arm: bool
    is_late: bool = False  # only after the run's first milestone, as for a later batch


# The answers of a flip that leads down a chain of `elif`s: to that one's arm, or past it too.
TO_THE_ARM, PAST_THE_ARM = "to the arm", "past the arm"


class Chooser:
    def __init__(
        self,
        flips: Sequence[Flip],
        disjoint_classes: frozenset[str],
        hangs_on_data: Callable[[Site], bool],
        turns: Iterable[Turn] = (),
    ) -> None:
        """A branch that `hangs_on_data` is worth a flip, which holds for all of one batch: each
        time that it is asked, until the run's next milestone."""
        self.gaps = Ledger()
        self.milestones = 0  # as of the latest branch
        self.hangs_on_data = hangs_on_data
        self._lasting: dict[Site, tuple[int, bool]] = {}
        self._disjoint_classes = disjoint_classes
        self.flipped: set[Flip] = set()  # those of `flips` that the run has come to
        self.descents = [f for f in flips if f.path and f.answer in (TO_THE_ARM, PAST_THE_ARM)]
        self.on_the_way: dict[ast.AST, bool] = {}  # the answers that those need of each `if`
        self._flips = {f[:2]: f for f in reversed(flips) if f not in self.descents}
        self.asking: Site | None = None  # the condition being decided
        self.branch: Site | None = None  # the `if` that it belongs to
        self.is_worth_flipping = False
        self.suggests_every_flip = False  # also where a branch shows no sign of mattering
        self.alternatives: dict[Flip, set[Site]] = {}  # with the branches that each would change
        self.suggested: list[tuple[Flip, Site] | None] = []  # in order; None for a repeat
        self.guesses: set[ast.AST] = set()  # conditions answered without a declared default
        self.has_guessed = False  # at a branch that matters
        self.skipping: dict[Site, list[ast.stmt]] = {}  # guessed conditions, with the arms left out
        self.flipped_node: ast.AST | None = None  # the latest of `flipped_at`
        self.flipped_at: dict[Flip, ast.AST] = {}
        self.forced_arms = {(turn.path, turn.test): turn for turn in turns}
        self.outcomes: dict[ast.AST, bool] = {}  # how those, and the flipped one, first came out
        self.asked_again: set[ast.AST] = set()  # of another unknown, which no flip answers
        self._asked: set[Site] = set()

    def decide(self, unknown: Unknown, wanted: bool) -> bool:
        self.rely_on(unknown)
        if unknown.answer is not None:
            return unknown.answer
        if (value := resolve(unknown)) is not unknown:
            return bool(value)
        match unknown.formula:
            case Formula("not", Unknown() as subject):
                return not self.decide(subject, not wanted)
            case Formula("truth", Unknown() as subject):
                return self.decide(subject, wanted)
            case Formula("or" | "and" as connective, Unknown() as left, [Unknown() as right]):
                answers = (self.decide(side, wanted) for side in (left, right))
                return any(answers) if connective == "or" else all(answers)
            case Formula("isinstance", Unknown() as subject, [kind]) if self._is_of_another_class(
                subject, kind
            ):
                return False
            case Formula("eq", Unknown() as subject, [bool() as other]):
                return self.decide(subject, wanted == other) == other
            case Formula("eq", Unknown() as subject, [other]) if is_constant(other):
                answer = self._decide_equality(unknown, subject, other, wanted)
            case Formula("lt" | "gt" as ordering, Unknown() as subject, [other]):
                answer = self._decide_ordering(unknown, ordering, subject, other, wanted)
            case Formula("mod"):
                answer = not self.decide(unknown.derive("eq", 0), True)
            case _ if unknown.prior is not MISSING:
                answer = self._ask_about_default(unknown, bool(unknown.prior), wanted)
            case _:
                answer = self._ask(unknown, wanted)
        unknown.answer = answer
        return answer

    def _is_of_another_class(self, subject: Unknown, kind: Value) -> bool:
        """Whether it was already taken for a class that excludes this one."""
        taken = (
            known.formula.operands[0]
            for known in subject.derived.values()
            if type(known) is Unknown and known.answer and known.formula.operation == "isinstance"
        )
        return name_of(kind) in self._disjoint_classes and any(
            other is not kind and name_of(other) in self._disjoint_classes for other in taken
        )

    def _decide_equality(
        self, equality: Unknown, subject: Unknown, other: Value, wanted: bool
    ) -> bool:
        self.rely_on(subject)
        if (value := resolve(subject)) is not subject:
            return bool(value == other)
        if subject.answer == (not other) or not _fits(subject, other):
            return False
        if subject.prior is None and self.asking and starts_a_required_choice(self.asking):
            subject.prior = MISSING
        if subject.prior is not MISSING and subject.answer is None:
            answer = self._ask_about_default(equality, subject.prior == other, wanted)
        elif subject.formula.operation == "mod":
            answer = self._ask(equality, other == 0)  # as if the period were 1, which skips nothing
        else:
            answer = self._ask(equality, wanted and other is not None)
        if answer:
            subject.value = other
            subject.decided_by, subject.is_guess = equality.decided_by, equality.is_guess
        elif subject.prior is None and other is None:
            subject.prior, subject.answer = MISSING, True
        return answer

    def _decide_ordering(
        self, comparison: Unknown, ordering: str, subject: Unknown, other: Value, wanted: bool
    ) -> bool:
        left, right = resolve(subject), resolve(other)
        if is_number(left) and is_number(right):
            return ORDERINGS[ordering](left, right)
        if is_number(right) and (implied := _implied(subject, ordering, right)) is not None:
            return implied
        opposite = subject.derive("gt" if ordering == "lt" else "lt", other)
        return not opposite.answer and self._ask(comparison, wanted)

    def _ask_about_default(self, about: Unknown, default: bool, wanted: bool) -> bool:
        """A default that the program goes on to reject is one that its user must replace."""
        is_rejected = default != wanted and self.asking is not None and decides_a_check(self.asking)
        return self._ask(about, wanted if is_rejected else default, declared=True)

    def _ask(self, about: Unknown, default: bool, declared: bool = False) -> bool:
        if (site := self.asking) is None:
            return default
        answer = default
        if site in self._asked:
            self.asked_again.add(site.node)
            if (lasting := self._lasting.get(site)) and lasting[0] == self.milestones:
                answer = lasting[1]
        else:
            self._asked.add(site)
            flip = about.decided_by = Flip(site.module.path, site.text, not default)
            if (wanted := self._flips.pop(flip[:2], None)) is not None:
                self.note_flip(wanted, site.node)
                answer = not default
                if self.branch is not None and self.hangs_on_data(self.branch):
                    self._lasting[site] = self.milestones, answer
        about.is_guess = not declared or self.gaps.has(gaps.UNSEEN_CONFIGURATION)
        self.rely_on(about)
        return answer

    def forced_arm(self, test: Site) -> bool | None:
        turn = self.forced_arms.get((test.module.path, test.text))
        return None if turn is None or (turn.is_late and not self.milestones) else turn.arm

    def note_flip(self, flip: Flip, condition: ast.AST) -> None:
        self.flipped.add(flip)
        self.flipped_node = self.flipped_at[flip] = condition

    def rely_on(self, unknown: Unknown) -> None:
        """The present condition hangs on an answer, perhaps given where it did not matter."""
        if self.asking is not None and unknown.is_guess:
            self.guesses.add(self.asking.node)
            self.has_guessed |= self.is_worth_flipping
        if isinstance(unknown.decided_by, Flip):
            self.suggest(unknown.decided_by)

    def suggest(self, flip: Flip) -> None:
        if self.asking is not None and (self.is_worth_flipping or self.suggests_every_flip):
            branch, known = self.branch or self.asking, self.alternatives.setdefault(flip, set())
            self.suggested.append(None if branch in known else (flip, branch))
            known.add(branch)

    def withdraw(self, since: int) -> None:
        """The present branch would go the same way after the flips suggested from then on."""
        for flip, branch in filter(None, self.suggested[since:]):
            if branch == self.branch and flip in self.alternatives:
                self.alternatives[flip].discard(branch)
                if not self.alternatives[flip]:
                    del self.alternatives[flip]

    def suggest_nonzero(self, option: ZeroOption, use: Site) -> None:
        self.alternatives.setdefault(Flip(None, option.flag, SMALL_WEIGHT), set()).add(use)

    def suggest_repeating(self, count: SingleCount, loop: Site) -> None:
        self.alternatives.setdefault(Flip(None, count.flag, 2), set()).add(loop)

    def note_outcome(self, condition: ast.AST, outcome: bool) -> None:
        if condition in self.guesses or condition is self.flipped_node:
            self.outcomes.setdefault(condition, outcome)

    def option(self, name: str, default: Value) -> Value:
        if (flip := self._flips.get((None, name))) is None:
            return default
        self.flipped.add(flip)
        return flip.answer

    def choose(self, label: str, candidates: Sequence[str], use: Site) -> str:
        """One of them must be meant. The first is tried first, and each other is worth a run."""
        for name in candidates[1:]:
            self.alternatives.setdefault(Flip(None, label, name), set()).add(use)
        chosen = self.option(label, candidates[0])
        return chosen if isinstance(chosen, str) and chosen in candidates else candidates[0]

    def settle_length(self, length: Value) -> int:
        """Give an unknown loop bound a value, so that `i == n - 1` is true exactly once."""
        _settle(length, FORMULA_DEPTH)
        value = resolve(length)
        return max(value, 0) if isinstance(value, int) else limits.ASSUMED_LENGTH


def resolve(value: Value, depth: int = FORMULA_DEPTH) -> Value:
    """The constant that earlier answers have made of an unknown, or else the value itself."""
    if type(value) is not Unknown:
        return value
    if value.value is not MISSING:
        return value.value
    operation, subject, operands = value.formula
    if depth and operation in FOLDED and len(operands) == 1:
        if isinstance(first := resolve(subject, depth - 1), int):
            second, is_reflected = resolve(operands[0], depth - 1), operation not in ARITHMETIC
            if isinstance(second, int):
                left, right = (second, first) if is_reflected else (first, second)
                if right:
                    return FOLDED[operation](left, right)
    return value


def _settle(value: Value, depth: int) -> None:
    if type(value) is not Unknown or value.value is not MISSING or not depth:
        return
    match value.formula:
        case Formula("add" | "radd" | "mul" | "rmul", left, [right]):
            _settle(left, depth - 1)
            _settle(right, depth - 1)
        case Formula("sub" | "floordiv", left, [right]):
            _settle(left, depth - 1)
            if type(right) is Unknown and resolve(right) is right:
                right.value = 1
        case _:
            lengths = (limits.ASSUMED_LENGTH, 3, 1) if value.answer is not False else (0,)
            value.value = next((n for n in lengths if _fits(value, n)), 0)


def _implied(subject: Unknown, ordering: str, bound: float) -> bool | None:
    """What earlier comparisons of the same unknown leave as the only answer, if they do."""
    for known in subject.derived.values():
        match known:
            case Unknown(formula=Formula("lt" | "gt" as other, _, [limit]), answer=bool()) if (
                is_number(limit)
            ):
                is_upper: bool = (other == "lt") == known.answer  # the subject lies below `limit`
                if limit < bound if is_upper else limit > bound:
                    return is_upper == (ordering == "lt")
    return None


def _fits(subject: Unknown, candidate: Value) -> bool:
    """Whether the answers so far allow `subject` to equal this constant."""
    for derived in subject.derived.values():
        if type(derived) is Unknown and derived.answer is not None:
            match derived.formula:
                case Formula("lt" | "gt" as ordering, _, [bound]) if is_number(bound):
                    holds = is_number(candidate) and ORDERINGS[ordering](candidate, bound)
                    if holds != derived.answer:
                        return False
                case Formula("eq", _, [other]) if is_constant(other) and other == candidate:
                    return derived.answer
    return True
