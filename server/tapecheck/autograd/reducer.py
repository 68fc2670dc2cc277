"""The reducer of `DistributedDataParallel`: when it marks a parameter ready, and when it raises.

A forward that synchronizes arms it. Each gradient then marks its parameter ready, and once all
are, the reduction ends with the backward that is running, be that a checkpoint's own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tapecheck.autograd.graph import Moment, Node, Pass, Tensor, ancestry


@dataclass(eq=False)
class Segment:
    """What one reentrant checkpoint ran. It gets a backward of its own."""

    moment: Moment
    first: int  # the serials of its nodes lie above this
    last: int
    arguments: set[Node]
    ended: int  # the time


class Check(NamedTuple):
    """The previous reduction must have ended by now."""

    moment: Moment


class Arming(NamedTuple):
    moment: Moment
    # With `find_unused_parameters`, what the search for the used ones starts from.
    searched: list[Node] | None


class Ready(NamedTuple):
    """A gradient arrives for a parameter."""

    leaf: Tensor
    during: Pass
    used: Moment  # where the forward took the parameter in
    segment: Segment | None  # whose backward brings it
    serial: int  # the engine goes from the highest to the lowest


class Unfinished(NamedTuple):
    check: Check
    arming: Arming
    passes: list[Pass]
    missing: list[Tensor]


class MarkedTwice(NamedTuple):
    arming: Arming
    first: Ready | None  # None if the search took it for unused
    second: Ready
    missing: list[Tensor]  # those that keep the reduction from ending between the two
    repeated: list[Tensor]  # all that come again in that backward


@dataclass
class _Reduction:
    arming: Arming
    marked: dict[Tensor, Ready | None] = field(default_factory=dict)
    passes: list[Pass] = field(default_factory=list)


class Segments:
    """Those of one run."""

    def __init__(self) -> None:
        self.all: list[Segment] = []  # an inner one comes before the one that holds it

    def around(self, nodes: Sequence[Node]) -> dict[int, Segment]:
        """For the serials in the range of these nodes, the innermost."""
        oldest = min((node.serial for node in nodes if node.leaf is None), default=0)
        newest = max((node.serial for node in nodes), default=0)
        return {
            serial: segment
            for segment in reversed(self.all)
            if segment.last >= oldest and segment.first < newest
            for serial in range(segment.first, segment.last + 1)
            if serial > segment.first
        }

    def arrivals(self, roots: list[Node]) -> dict[tuple[Tensor, Segment | None], Node]:
        """In each backward that reaches a leaf, the last node to contribute to its gradient."""
        nodes = list(ancestry(roots))
        around = self.around(nodes)
        found: dict[tuple[Tensor, Segment | None], Node] = {
            (root.leaf, None): root for root in roots if root.leaf is not None
        }
        for node in sorted(nodes, key=lambda node: -node.serial):
            for parent in node.parents:
                if parent.leaf is not None:
                    segment = around.get(node.serial)
                    while segment is not None and parent in segment.arguments:
                        segment = around.get(segment.first)
                    found[parent.leaf, segment] = node
        return found


def failures(
    expected: Sequence[Tensor], events: Iterable[Check | Arming | Pass], segments: Segments
) -> Iterator[Unfinished | MarkedTwice]:
    """After each, it goes on as if the reduction had ended."""
    reduction: _Reduction | None = None
    for event in events:
        if isinstance(event, Arming):
            reduction = _Reduction(event)
        elif reduction is None:
            continue
        elif isinstance(event, Check):
            if reduction.marked:
                missing = [leaf for leaf in expected if leaf not in reduction.marked]
                yield Unfinished(event, reduction.arming, reduction.passes, missing)
                reduction = None
        elif arrived := _in_order(expected, event, segments):
            reduction.passes.append(event)
            if (twice := _mark(reduction, expected, arrived, segments)) is not None:
                yield twice
            # The search also arranges for the outputs that the loss leaves out.
            if twice or len(reduction.marked) == len(expected) or _searches(reduction):
                reduction = None


def _searches(reduction: _Reduction) -> bool:
    return reduction.arming.searched is not None


def _in_order(expected: Sequence[Tensor], backward: Pass, segments: Segments) -> list[Ready]:
    wanted = set(backward.reached).intersection(expected)
    arrivals = segments.arrivals(backward.roots) if wanted else {}
    found = [
        Ready(leaf, backward, node.moment, segment, node.serial)
        for (leaf, segment), node in arrivals.items()
        if leaf in wanted and not (segment and backward.skips_checkpoints)
    ]
    return sorted(found, key=lambda ready: -ready.serial)


def _mark(
    reduction: _Reduction, expected: Sequence[Tensor], arrived: list[Ready], segments: Segments
) -> MarkedTwice | None:
    marked, arming = reduction.marked, reduction.arming
    if arming.searched is not None:
        # A checkpoint around the whole model runs the search again too, with the graph in sight.
        found = segments.arrivals(arming.searched)
        used = {leaf for leaf, inside in found if not inside or inside.ended >= arming.moment.time}
        marked.update((leaf, None) for leaf in expected if leaf not in used)
    ends_with: Segment | None = None
    for index, ready in enumerate(arrived):
        if ends_with is not None and ready.serial <= ends_with.first:
            break
        if ready.leaf in marked:
            before = {each.leaf for each in arrived[:index] if each.segment is not ready.segment}
            earlier = {
                leaf for leaf, at in marked.items() if not at or at.during is not ready.during
            }
            missing = [leaf for leaf in expected if leaf not in before and leaf not in earlier]
            again = [each.leaf for each in arrived[index:] if each.leaf in marked]
            return MarkedTwice(arming, marked[ready.leaf], ready, missing, again)
        marked[ready.leaf] = ready
        if len(marked) == len(expected):
            ends_with = ready.segment
    return None
