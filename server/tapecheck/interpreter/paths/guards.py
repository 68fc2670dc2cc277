"""Comparisons of a loop's counters, and when their outcomes will change."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tapecheck.interpreter.values.objects import Value


class Guard(NamedTuple):
    """One evaluation of `compare(left % modulus, right)`; without a modulus, of `left` itself."""

    compare: Callable[[float, float], Value]
    left: float
    right: float
    modulus: int | None
    is_branch: bool  # it decides an `if` that matters, and is not just stored
    divisor: int | None = None  # it compares `left // divisor` instead

    @property
    def outcome(self) -> bool:
        left = self.left % self.modulus if self.modulus else self.left
        return bool(self.compare(left // self.divisor if self.divisor else left, self.right))

    def rounds_until_change(self, before: Guard) -> int | None:
        left_step, right_step = self.left - before.left, self.right - before.right
        if self.modulus and left_step:
            residues = (self.right, self.right + 1, 0)
            distances = [(r - self.left) % self.modulus or self.modulus for r in residues]
            guesses = [distance / abs(left_step) for distance in distances]
        elif self.divisor and left_step:
            guesses = [((self.right + k) * self.divisor - self.left) / left_step for k in (0, 1)]
        elif left_step != right_step:
            guesses = [(self.right - self.left) / (left_step - right_step)]
        else:
            return None
        near = {math.floor(guess) + k for guess in guesses if math.isfinite(guess) for k in (0, 1)}
        for k in sorted(k for k in near if k > 0):
            later = self._replace(left=self.left + k * left_step, right=self.right + k * right_step)
            if later.outcome != self.outcome:
                return k
        return None

    def periods_within(self, rounds: int, before: Guard) -> int:
        """How often at least it goes through all its outcomes, in so many rounds from now."""
        step = self.left - before.left
        if not (self.modulus and isinstance(step, int)):
            return 0
        return rounds // (self.modulus // math.gcd(step, self.modulus))
