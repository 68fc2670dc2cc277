"""What code that we do not follow may do with the tensors and arrays that it is given."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tapecheck.autograd.graph import Tensor
from tapecheck.checks.fixes.verification.forgiving import ForgivingTape
from tapecheck.checks.fixes.verification.value_numbering import GRADIENT, Reading, escape, taint_of
from tapecheck.interpreter.values.containers import Container
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor

SAVING = ("save", "dump", "write", "tofile", "to_", "imwrite")
LOADING = ("load", "read", "fromfile", "genfromtxt", "imread")


class UnseenEffects:
    def __init__(self, tape: ForgivingTape) -> None:
        self.tape = tape
        self.numbers = tape.numbers
        # The array from a refused conversion is a view, whose writes autograd does not notice.
        self.has_written_a_lost_array = False
        self._saved = 0
        self._taints: dict[Container, int] = {}  # of what unseen code may have put in each

    def give(self, holders: Iterable[Value], given: Sequence[Reading]) -> None:
        """It may put what it is given into any of these."""
        taint = taint_of(given) & ~GRADIENT
        for holder in holders if taint else ():
            if isinstance(holder, Container):
                self._taints[holder] = self._taints.get(holder, 0) | taint
            while type(holder) is Unknown and not holder.name and not known_tensor(holder):
                self.numbers.taint(holder, taint)
                is_part = holder.formula.operation in ("attribute", "part")
                holder = holder.formula.subject if is_part else None

    def lose_sight_of(self, container: Value) -> None:
        """Its items may come out of it as unknowns."""
        self.numbers.escape(self.numbers.subjects(container))

    def taint_in(self, values: Iterable[Value]) -> int:
        taint = 0
        for value in values:
            taint |= self._taints.get(value, 0) if isinstance(value, Container) else 0
        return taint

    def through_files(self, callee: str, taint: int) -> int:
        """What one call saves, any later one may load."""
        self._saved |= taint & ~GRADIENT if callee.startswith(SAVING) else 0
        return self._saved if callee.startswith(LOADING) else 0

    def write(self, target: Value, written: Sequence[Reading]) -> None:
        """A write that the tape does not see, to an array or to an attribute of a tensor."""
        if can_hold_numbers(target):
            self.numbers.subjects(target)
            before = self.numbers.read(known_tensor(target) or target)
            self.has_written_a_lost_array |= bool(before.lost_leaves) and len(before.memories) > 1
            self.numbers.write(before.subject, self.numbers.result(written, False))
            self.give([target], written)
            escape(written)

    def share_with_a_tensor(self, array: Value) -> None:
        """From here on its uses matter, and those of whatever it is a part of."""
        whole = array
        while type(whole) is Unknown and whole.formula.operation == "part":
            whole = whole.formula.subject
        if is_array_or_object(array) and can_hold_numbers(whole):
            self.numbers.read(whole)


def can_hold_numbers(value: Value) -> bool:
    return isinstance(value, Tensor) or (type(value) is Unknown and not value.name)


def is_array_or_object(value: Value) -> bool:
    return type(value) is Unknown and not value.name and known_tensor(value) is None
