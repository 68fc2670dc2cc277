"""Numbers the values of a run, so that two runs can be compared without computing any of them.

Two tensors get the same `content` if the same operations made them, and the same writes reached
them. An in-place operation and its out-of-place twin count as the same, and a clone as none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from tapecheck.autograd.graph import Tensor
from tapecheck.interpreter.limits import LimitReached
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.nested_values import parts
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor
from tapecheck.runs.replay import MOST_OBSERVED_VALUES

Subject: TypeAlias = "Tensor | Value"  # the tape hands its tensors back as its own type
Piece = tuple[int, int]  # which call of `chunk` or its kin, and which of its results
GRADIENT = 1  # the bit of a taint that says "computed from a gradient"
INHERITANCE_DEPTH = 8  # operations on an unknown through which its number is passed on
LITERALS = (int, float, complex, str)


class MemoryWrite(NamedTuple):
    content: int
    flow: int | None
    taint: int
    piece: Piece | None
    event: int


@dataclass(eq=False)
class Memory:
    born: int  # the time at which it was first met
    first_event: int
    writes: list[MemoryWrite] = field(default_factory=list)
    # Others that it may be, as the result of `to` may be its operand.
    sources: set[Memory] = field(default_factory=set)
    # A layer or a function gave it, which for another caller may give back a named argument.
    is_a_result: bool = False
    has_escaped: bool = False  # to code that we do not follow, which may read it at any time
    # The events that wrote it in a call which began after it was made.
    writes_for_a_caller: set[int] = field(default_factory=set)
    is_written_as_a_leaf: bool = False
    is_updated_weight: bool = False  # the first of those writes came after a backward
    # It is a copy, made under a grad mode that the program computes, of something from before that.
    is_copied_under_a_switch: bool = False


class Reading(NamedTuple):
    """What a tensor, or something made from one, held at some point."""

    subject: Subject
    content: int
    flow: int | None  # likewise numbers the way that a gradient takes from here; None for none
    # Beside `GRADIENT`, it has the bits of the leaves whose graph was lost on the way to it.
    taint: int
    memories: tuple[Memory, ...]  # its own, then those that it may share

    @property
    def lost_leaves(self) -> int:
        return self.taint >> 1


@dataclass(eq=False, slots=True)
class _Number:
    content: int
    flow: int | None
    taint: int
    seen_writes: dict[Memory, int]  # how many of each are in `content` already
    piece: Piece | None = None
    leaf_flow: int = 0  # should it be a leaf


class Numbers:
    def __init__(self, clock: Sequence[object], time: Callable[[], int]) -> None:
        """`clock` grows with each event, and so tells apart values that nothing else does."""
        self._clock = clock
        self._time = time
        self._numbers: dict[Subject, _Number] = {}
        self._marked: set[Subject] = set()
        self._tick = self._count = self._values_seen = 0
        self.is_running = True

    def _fresh(self) -> int:
        if self._tick != len(self._clock):
            self._tick, self._count = len(self._clock), 0
        self._count += 1
        return hash((self._tick, self._count))

    def new_memory(self) -> Memory:
        return Memory(self._time(), len(self._clock))

    def has(self, value: Subject) -> bool:
        return value in self._numbers

    def subjects(self, value: Value, instances: bool = False) -> list[Value]:
        """The tensors in a value, and the unknowns that were made from any."""
        return self.subjects_among(self.parts(value, instances))

    def parts(self, value: Value, instances: bool = False) -> list[Value]:
        self._values_seen += len(found := parts(value, instances))
        if len(found) > 1 and self._values_seen > MOST_OBSERVED_VALUES and self.is_running:
            raise LimitReached(f"{MOST_OBSERVED_VALUES:,} values")
        return found

    def subjects_among(self, values: list[Value]) -> list[Value]:
        found: list[Value] = []
        for value in values:
            if isinstance(value, TensorValue):
                found.append(value)
            elif type(value) is Unknown:
                number = self._inherited(value)
                if (tensor := known_tensor(value)) is not None:
                    if number is not None:
                        self._merge(number, tensor)
                    found.append(tensor)
                elif number is not None:
                    found.append(value)
        return found

    def _merge(self, number: _Number, tensor: Tensor) -> None:
        """An unknown has turned out to be this tensor."""
        known = self._numbers.setdefault(tensor, number)
        known.taint |= number.taint
        for memory, seen in number.seen_writes.items():
            known.seen_writes.setdefault(memory, seen)

    def _inherited(self, unknown: Unknown, depth: int = INHERITANCE_DEPTH) -> _Number | None:
        """A part of an unknown, or arithmetic on one, has what that has."""
        if unknown.name:
            return None
        if unknown not in self._numbers and depth:
            operation, subject, others = unknown.formula
            operands = [o for o in (subject, *others) if type(o) is Unknown]
            if sources := [o for o in operands if self._inherited(o, depth - 1) is not None]:
                is_part = operation in ("attribute", "part")
                self.derive(unknown, [self.read(source) for source in sources], is_part)
        return self._numbers.get(unknown)

    def _number(self, subject: Subject) -> _Number:
        if (number := self._numbers.get(subject)) is None:
            fresh = self._fresh()
            number = _Number(fresh, fresh, 0, {self.new_memory(): 0}, None, fresh)
            self._numbers[subject] = number
        return number

    def read(self, subject: Subject) -> Reading:
        number = self._number(subject)
        for memory, seen in number.seen_writes.items():
            for write in memory.writes[seen:]:
                if not are_apart(write.piece, number.piece):
                    number.content = hash((number.content, write.content))
                    number.taint |= write.taint
                    if write.flow is not None:
                        number.flow = hash((number.flow, write.flow))
            number.seen_writes[memory] = len(memory.writes)
        flow = None
        if isinstance(subject, Tensor) and subject.may_need_grad:
            flow = number.leaf_flow if subject.is_leaf and subject.base is None else number.flow
        content = hash((number.content, "marked")) if subject in self._marked else number.content
        return Reading(subject, content, flow, number.taint, tuple(number.seen_writes))

    def assign(
        self,
        subject: Subject,
        like: Reading,
        memories: Iterable[Memory],
        piece: Piece | None = None,
    ) -> None:
        seen = {memory: len(memory.writes) for memory in memories}
        own, *sources = seen
        own.sources.update(sources)
        known = self._numbers.get(subject)
        leaf_flow = known.leaf_flow if known else like.content
        self._numbers[subject] = _Number(
            like.content, like.flow, like.taint, seen, piece, leaf_flow
        )

    def result(self, operands: Sequence[Reading], is_recorded: bool, index: int = 0) -> Reading:
        """What the present event makes of these."""
        content = hash((len(self._clock), index, *[operand.content for operand in operands]))
        flows = [operand.flow for operand in operands]
        flow = hash((content, *flows)) if is_recorded and any(flows) else None
        return Reading(None, content, flow, taint_of(operands), ())

    def derive(self, subject: Subject, operands: Sequence[Reading], may_alias: bool) -> None:
        shared = [m for operand in operands for m in operand.memories] if may_alias else []
        self.assign(subject, self.result(operands, True), [self.new_memory(), *shared])

    def alias(self, subject: Tensor, source: Tensor) -> None:
        reading = self.read(source)
        self.assign(subject, reading, reading.memories, self.piece_of(source))

    def piece_of(self, subject: Subject) -> Piece | None:
        return self._number(subject).piece

    def write(self, target: Subject, written: Reading) -> None:
        number = self._number(target)
        for memory in number.seen_writes:
            memory.writes.append(MemoryWrite(*written[1:4], number.piece, len(self._clock)))

    def escape(self, subjects: Iterable[Subject]) -> None:
        for subject in subjects:
            for memory in self._number(subject).seen_writes:
                memory.has_escaped = True

    def mark(self, subject: Subject) -> None:
        """Something now hangs on this very tensor, as a hook does, and no copy has it."""
        self._marked.add(subject)

    def taint(self, subject: Subject, taint: int) -> None:
        self._number(subject).taint |= taint

    def divert_gradients(self, leaf: Tensor, flow: int | None) -> None:
        """A recorded write would have come between this leaf and its later uses."""
        self._number(leaf).leaf_flow = flow or 0


def literals(values: Iterable[Value]) -> list[str]:
    """Without switches, such as `inplace` and `retain_graph`, which fixes are there to change."""
    return [repr(v) for v in values if isinstance(v, LITERALS) and type(v) is not bool]


def escape(readings: Iterable[Reading]) -> None:
    for reading in readings:
        for memory in reading.memories:
            memory.has_escaped = True


def taint_of(readings: Iterable[Reading]) -> int:
    taint = 0
    for reading in readings:
        taint |= reading.taint
    return taint


def are_apart(one: Piece | None, other: Piece | None) -> bool:
    return one is not None and other is not None and one[0] == other[0] and one != other
