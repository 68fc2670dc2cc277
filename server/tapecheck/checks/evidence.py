"""What a rule has to work from, and what it answers with."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tapecheck.autograd.graph import Node, Tensor, Write
from tapecheck.checks.findings import Place, Severity
from tapecheck.interpreter.machine import Moment
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.state import Runtime
from tapecheck.runs.replay import Event, Tracer
from tapecheck.source.module import Site, attribute_name, has_position, last_name, method_name
from tapecheck.source.text import Edit

LONGEST_QUOTE = 48
MOST_LISTED = 3
LINE_MARK = "\0"  # cannot occur in source text


class Proposal(NamedTuple):
    """An edit that may cure a finding, still to be verified."""

    title: str
    edits: list[Edit]
    may_be_safe: bool  # it means to change no value and no gradient, which verification must show
    # It drops a backward or a step, so loss terms cannot be compared one by one.
    restructures: bool = False
    narrows: bool = False  # a loss term may stop training what is trained otherwise, or not at all


class Premise(NamedTuple):
    """Something that a finding takes for granted."""

    text: str
    condition: str = ""  # or option, if a further run could answer it otherwise


class Mark(NamedTuple):
    site: Site
    label: str
    raises: bool = False


@dataclass
class Diagnosis:
    """A finding before its sites become lines, which can shift while it stays true."""

    message: str
    culprit: Mark
    related: list[Mark]
    advice: str
    propose: Callable[[], Iterable[Proposal | None]] = tuple
    severity: Severity = Severity.ERROR
    rule: str = ""
    premises: list[Premise] = field(default_factory=list)  # which make an error a warning
    mentioned: list[Site] = field(default_factory=list)  # by the line marks in its texts
    settings: list[Place] = field(default_factory=list)  # in configuration files, that lead to it
    unless_trained: frozenset[int] = frozenset()  # weights that, if any run trains them, refute it


class Trace(NamedTuple):
    """What a replay shows of some nodes' tensors."""

    events: list[Event]
    list_reads: list[tuple[Moment, int]]  # as a `Tracer` has them


Replay = Callable[[Callable[[Tensor], bool], int, Moment | None], Tracer]


class Evidence:
    """One run, with the means to replay it."""

    def __init__(self, state: Runtime, replay: Replay, last_time: int = 0) -> None:
        """Where several facts may ask for a replay, they share one that ends at `last_time`."""
        self.state = state
        self._replay = replay
        self._last_time = last_time
        self._tracers: dict[Callable[[Tensor], bool], Tracer] = {}
        self.mentioned: list[Site] = []

    def line(self, place: Site | Moment) -> str:
        """Stands in a message for "line 12", with the file or cell where that is needed."""
        self.mentioned.append(place if isinstance(place, Site) else place.site)
        return f"{LINE_MARK}{len(self.mentioned) - 1}{LINE_MARK}"

    def _tracer(self, watches: Callable[[Tensor], bool], until: int) -> Tracer:
        if watches not in self._tracers or self._tracers[watches].until < until:
            self._tracers[watches] = self._replay(watches, max(until, self._last_time), None)
        return self._tracers[watches]

    def trace_nodes(self, nodes: Iterable[Node], until: Moment) -> Trace:
        serials = {node.serial for node in nodes}
        tracer = self._tracer(_has_a_node if self._last_time else _is_among(serials), until.time)
        return Trace(
            [e for e in tracer.events if e.node in serials and e.time <= until.time],
            [read for read in tracer.list_reads if read[0].time <= until.time],
        )

    def attributes_holding(
        self, nodes: Iterable[Node], until: Moment, at: Moment
    ) -> dict[Site, list[tuple[str, str | None]]]:
        """For each call that led to `at`, those that hold these nodes' tensors just after it."""
        return self._replay(_is_among({node.serial for node in nodes}), until.time, at).holders

    def trace_memory(self, write: Write, until: Moment) -> list[Event]:
        """Follow the aliases of the tensor that `write` changes."""
        events = self._tracer(_is_a_tensor, until.time).events
        written = {
            counter
            for counter in {event.counter for event in events}
            if any(later.moment.time == write.moment.time for later in counter.writes)
        }
        return [event for event in events if event.counter in written and event.time <= until.time]

    def trace_target(self, target: Site, write: Moment) -> list[Event]:
        """Likewise for a write that PyTorch refuses, to the end of the run."""
        events = self._tracer(_is_a_tensor, self.state.vm.steps).events
        reads = [
            e for e in events if e.site == target and e.time <= write.time and not e.is_binding
        ]
        return [event for event in events if reads and event.counter is reads[-1].counter]


def _is_among(serials: set[int]) -> Callable[[Tensor], bool]:
    return lambda tensor: bool(tensor.node and tensor.node.serial in serials)


def _has_a_node(tensor: Tensor) -> bool:
    return tensor.node is not None


def _is_a_tensor(tensor: Tensor) -> bool:
    return True


def quote(subject: Site | str) -> str:
    if isinstance(subject, Site) and isinstance(subject.node, ast.FunctionDef):
        return f"the result of `{subject.node.name}`"  # which a framework differentiates
    text = " ".join((subject if isinstance(subject, str) else subject.text).split())
    text = text if len(text) <= LONGEST_QUOTE else f"{text[: LONGEST_QUOTE - 3]}..."
    return f"`{text}`"


def listed(texts: Iterable[str]) -> str:
    *first, last = distinct = list(dict.fromkeys(texts))
    if len(distinct) > MOST_LISTED:
        first, last = distinct[:MOST_LISTED], f"{len(distinct) - MOST_LISTED} more"
    return f"{', '.join(first)} and {last}" if first else last


def receiver(call: Site) -> Site | None:
    """`loss` in `loss.backward()`."""
    match call.node:
        case ast.Call(ast.Attribute(owner)):
            return call.at(owner)
    return None


def is_a_step(call: Site) -> bool:
    return method_name(call.node) == "step"


def step_around(write: Moment) -> Site | None:
    """The call of `step()` that an optimizer of the user's own makes this write for."""
    for call, inside in reversed(list(pairwise(write.sites))):
        classes = (outer.node for outer in inside.ancestors() if type(outer.node) is ast.ClassDef)
        if is_a_step(call) and "Optimizer" in (last_name(b) for c in classes for b in c.bases):
            return call
    return None


def subject_of(call: Site, takes_it: bool = False) -> Site:
    """The tensor that a call such as `loss.backward()` or `grad(loss, x)` is about."""
    node, owner = call.node, receiver(call)
    if not isinstance(node, ast.Call):
        return call
    takes_it |= attribute_name(node.func) == "grad"
    takes_it |= owner is None or owner.text.endswith("autograd")
    return call.at(node.args[0]) if takes_it and node.args else owner or call


def loss_of(backward: Moment) -> Site | None:
    """None if the call starts a whole training."""
    if backward.in_library and not syntax_clues.is_a_differentiation(backward.site):
        return None
    return subject_of(backward.site, takes_it=backward.in_library)


def loss_name(backward: Moment) -> str:
    return "the loss" if (loss := loss_of(backward)) is None else quote(loss)


def scope_of(site: Site) -> Site:
    """The function, or else the module, whose code this is."""
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)
    return next(outer for outer in site.ancestors() if isinstance(outer.node, kinds))


def in_scope(moment: Moment, scope: Site) -> Site | None:
    """Where that function was, while this moment happened."""
    sites = (site for site in moment.sites if has_position(site.node))
    return next((site for site in sites if scope_of(site) == scope), None)


def shared_rounds(first: Moment, second: Moment) -> tuple[int, bool]:
    """How many loops both are in, and whether they are in different rounds of the innermost."""
    for depth, (one, other) in enumerate(zip(first.rounds, second.rounds, strict=False)):
        if one[:2] != other[:2]:
            return depth, False
        if one.number != other.number:
            return depth + 1, True
    return min(len(first.rounds), len(second.rounds)), False
