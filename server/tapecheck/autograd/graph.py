"""Tensors, their version counters, and the nodes of the graph.

A `moment` says where and when something happened. The tape stores moments and never looks inside.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from tapecheck.autograd.assumptions import Assumption, Gap

Moment = Any
Shape = tuple[Any, ...] | None  # a size that is not an `int` is unknown
INTEGRAL = frozenset({"bool", "uint8", "int8", "int16", "int32", "int64"})


class ViewKind(Enum):
    PLAIN = auto()
    # PyTorch refuses to rewrite the history of the others.
    SIBLING = auto()  # one of several, from `chunk`, `split`, `unbind` or iteration
    UNRECORDED = auto()  # made under `no_grad`
    CUSTOM = auto()  # returned by a custom `Function`
    HOOKED = auto()  # an argument or a result of a module with a backward hook


class Layout(Enum):
    CONTIGUOUS = auto()  # certainly so
    UNKNOWN = auto()
    # We saw the step that may have made it non-contiguous.
    SLICED = auto()  # from a contiguous tensor, so that its axes are still in order
    SLICED_FROM_UNKNOWN = auto()
    PERMUTED = auto()

    @property
    def is_strided(self) -> bool:
        return self is not Layout.CONTIGUOUS and self is not Layout.UNKNOWN


class Write(NamedTuple):
    operation: str
    moment: Moment
    assumption: Assumption | None = None
    through_view: bool = False
    node: Node | None = None
    is_of_zeros: bool = False  # a step whose gradient is only what `zero_grad` left


class Cut(NamedTuple):
    """Why a tensor has no graph although its ancestors could have had one."""

    reason: str
    moment: Moment
    by: Pass | None = None  # that computed it, if it is a gradient
    item_ranks: frozenset[int | None] = frozenset()  # of the tensors in a list that was copied
    sources: frozenset[Pass] = frozenset()  # all whose gradients went into it
    severed: tuple[Severance, ...] = ()  # by this cut, and by the others on the way to the tensor


class Severance(NamedTuple):
    """Leaves that a value depends on across one cut."""

    cut: Cut
    leaves: int
    source: Node  # the latest that was cut off
    when: Moment  # that happened; the cut's own moment may be that of a grad mode
    beside: tuple[Node, ...] = ()  # others that were cut off with the source


class Counter:
    """The version counter that a tensor shares with its aliases."""

    __slots__ = ("gradient", "memory", "savers", "untracked_writes", "writes")

    def __init__(self, memory: Counter | None = None) -> None:
        self.writes: list[Write] = []  # its version is their number
        self.memory = memory  # for `x.data`, the counter of `x`
        self.untracked_writes: list[Write] = []
        self.savers: tuple[Node, ...] = ()  # kept only for a hover
        self.gradient: Gradient | None = None  # if this is the memory of a `.grad`


class Save(NamedTuple):
    counter: Counter
    version: int
    untracked_version: int
    role: str  # "result", or the operand's name
    edge: Node | None
    nonlinear: bool  # needed for its own gradient, and not only for another operand's
    doubtful: bool = False  # by a callable that we cannot see, and that may not save it
    shape: Shape = None


class Step(NamedTuple):
    """One call of an optimizer's `step`, as it concerns one backward."""

    optimizer: object
    moment: Moment
    leaves: int  # those that it updated from that backward's gradients
    assumption: Assumption | None


@dataclass(eq=False)
class Pass:
    """One call of `backward` or `grad`."""

    moment: Moment
    roots: list[Node]
    retains: bool
    creates_graph: bool
    accumulates: bool  # into `.grad`, as `backward` does
    outputs: tuple[Tensor, ...] = ()  # whose nodes the roots are
    is_weighted: bool = False  # it was given gradients to start from, or only some inputs
    skips_checkpoints: bool = False  # the reentrant ones, since it was given only some inputs
    seeds: dict[Node, Node] = field(default_factory=dict)  # the graphs of the roots' gradients
    nested_at: Moment = None  # the reentrant checkpoint that runs it, within another
    within: Pass | None = None  # that ran the custom `backward` which calls it
    was_needed_again: bool = False  # a later pass went through a part of its graph
    result_is_used: bool = False  # its gradients went on into another graph
    stepped: int = 0  # the leaves of the optimizers that stepped next
    reached: list[Tensor] = field(default_factory=list)
    unsure: dict[Node, Gap] = field(default_factory=dict)  # of its roots, as a node's parents
    steps: list[Step] = field(default_factory=list)  # those that applied its gradients
    guesses: list[Node] = field(default_factory=list)  # the assumed nodes on its way


class Node:
    """One recorded operation or, with `leaf`, the place where a leaf's gradient accumulates.

    A node that is not `real` stands for a graph that may or may not exist in code we cannot see.
    """

    __slots__ = (
        "assumption",
        "entered_surely",
        "fed",
        "freed_by",
        "frees",
        "last_pass",
        "leaf",
        "leaves",
        "may_detach",
        "moment",
        "nested",
        "operation",
        "parents",
        "real",
        "saved",
        "serial",
        "unsure",
    )

    def __init__(
        self, serial: int, operation: str, parents: list[Node], moment: Moment, real: bool
    ) -> None:
        self.serial = serial  # a node is younger than its parents
        self.operation = operation
        self.parents = parents
        self.moment = moment
        self.real = real
        self.saved: list[Save] = []
        self.fed: tuple[tuple[str, tuple[Severance, ...]], ...] = ()  # by operands behind a cut
        self.frees = False  # it holds something, so that it serves only one backward
        self.freed_by: Pass | None = None
        self.last_pass: Pass | None = None
        self.leaf: Tensor | None = None
        self.assumption: Assumption | None = None
        # The parents that unseen code may have frozen or detached before this took them in.
        self.unsure: dict[Node, Gap] | None = None
        self.may_detach = False  # an unseen function of one argument, which could be the cure
        self.entered_surely = False  # a pass reached it without relying on such a function
        # What a pass runs when it comes to this node, which may be passes of its own.
        self.nested: Callable[[Pass], None] | None = None
        self.leaves = 0  # one bit for each leaf behind it
        for parent in parents:
            self.leaves |= parent.leaves


@dataclass(eq=False)
class Gradient:
    """The content of a leaf's `.grad`."""

    tensor: Tensor | None = None  # made when the program first looks
    node: Node | None = None  # after `create_graph=True`
    is_zero: bool = False
    applied_at: Moment = None  # the optimizer step that has already used it
    applied_by: object = None
    added_to_since: Moment = None
    gap: Gap = None  # where unseen code may have cleared it


class Tensor:
    def __init__(self, counter: Counter | None = None) -> None:
        self.counter = counter or Counter()
        self.requires_grad = False
        self.node: Node | None = None
        self.base: Tensor | None = None
        self.accumulator: Node | None = None
        self.inference_at: tuple[Moment, Moment] | None = None  # its creation, and the mode's
        self.cut: Cut | None = None
        self.shape: Shape = None
        self.is_per_sample = False  # a loss that was not reduced
        self.dtype: str | None = None
        self.device: object = None
        self.layout = Layout.UNKNOWN
        self.is_parameter = False

    # Most tensors keep these defaults and are never asked for them, so the class holds them.
    view_kind = ViewKind.PLAIN
    viewed_at: Moment = None
    data_of: Tensor | None = None  # whose `.data` it is
    node_version = 0  # of the counter, when a view's node was last brought up to date
    maybe_leaf = False  # a conversion that may have changed nothing
    is_copy_on_a_gpu = False  # such a conversion, which copies if the program finds a GPU
    is_writable = False  # though made in inference mode: `detach()` gave it a version counter
    gradient: Gradient | None = None
    retains_grad = False
    gap: Gap = None  # the latest at which unseen code was given it
    created: Moment = None  # of a leaf, where it came to need gradients

    @property
    def needs_grad(self) -> bool:
        return self.requires_grad or (self.base is not None and self.base.requires_grad)

    @property
    def may_need_grad(self) -> bool:
        if self.requires_grad or self.node is not None:
            return True
        return self.base is not None and (self.base.requires_grad or self.base.node is not None)

    @property
    def is_leaf(self) -> bool:
        return self.node is None

    def describe_like(self, other: Tensor) -> None:
        self.shape, self.dtype, self.device = other.shape, other.dtype, other.device
        self.layout, self.is_per_sample = other.layout, other.is_per_sample


def ancestry(roots: Iterable[Node], avoiding: Node | None = None) -> Iterator[Node]:
    """Every node that the roots depend on, themselves included."""
    pending = list(dict.fromkeys(roots))
    seen = {*pending, avoiding}
    while pending:
        yield (node := pending.pop())
        for parent in node.parents:
            if parent not in seen:
                seen.add(parent)
                pending.append(parent)
