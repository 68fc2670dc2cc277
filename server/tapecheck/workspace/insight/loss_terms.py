"""Takes a loss apart into the terms that the user wrote, and says what each one trains."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import TypeVar

from tapecheck.autograd.graph import Node, Pass, Tensor
from tapecheck.autograd.training import MOST_TERMS
from tapecheck.checks.evidence import is_a_step, receiver, step_around
from tapecheck.checks.learning.weights import bits_of
from tapecheck.interpreter.machine import Frame, Moment
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.state import BackwardCall
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor
from tapecheck.runs import backward_status, running
from tapecheck.runs.running import Run
from tapecheck.source.module import Site
from tapecheck.workspace.insight import idle_parts
from tapecheck.workspace.insight.flow import (
    Backward,
    CutOff,
    DeadTerm,
    GraphCut,
    Status,
    Term,
    Update,
    place_of,
    span_of,
    text_of,
)
from tapecheck.workspace.insight.idle_parts import IdleWeights
from tapecheck.workspace.insight.naming import Names

SUMS = frozenset({"add", "sub"})
JOINS = frozenset({"stack", "cat", "concat"})
SCALINGS = frozenset({"mul", "div", "truediv", "neg", "to", "view", "clone"})
REDUCTIONS = frozenset({"sum", "mean"})
Item = TypeVar("Item")


@dataclass
class Part:
    """A term that has a graph."""

    site: Site
    nodes: list[Node] = field(default_factory=list)  # one for each time that it was computed
    weights: set[Tensor] = field(default_factory=set)  # that it reaches


@dataclass(frozen=True)
class Anatomy:
    """What a backward does for one caller, weight by weight. Terms go by their texts."""

    walks: list[Pass]
    names: Names  # those that the first of the walks has
    parts: dict[str, Part]
    dead_terms: dict[DeadTerm, Site]
    rebuilt: set[str]  # the dead terms that are among the parts
    updated: dict[tuple[str | None, Site], set[Tensor]]  # by an optimizer's name, and its step
    frozen: set[Tensor]
    idle: IdleWeights
    partial_cuts: tuple[GraphCut, ...]


def anatomies(backwards: list[Backward], run: Run) -> list[list[Anatomy]]:
    """`run` has not started, and is the one that saw these. A helper has one for each caller."""
    watcher = running.finish(run, _Watcher(run))
    by_place: dict[tuple[object, ...], list[BackwardCall]] = {}
    for call in backward_status.most_telling_first(run):
        by_place.setdefault(place_of(span_of(call.moment.site)), []).append(call)
    return [watcher.dissected(each, by_place.get(place_of(each.span), [])) for each in backwards]


def with_terms(backwards: list[Backward], run: Run) -> list[Backward]:
    return list(map(_explained, backwards, anatomies(backwards, run)))


def _explained(backward: Backward, callers: list[Anatomy]) -> Backward:
    told = [_told(backward, anatomy) for anatomy in callers]
    return replace(
        backward,
        terms=_distinct(term for each in told for term in each.terms),
        frozen=_distinct(name for each in told for name in each.frozen),
        updates=_distinct(update for each in told for update in each.updates),
        dead_terms=_distinct(term for each in told for term in each.dead_terms),
        cut_off=_distinct(part for each in told for part in each.cut_off),
        partial_cuts=_distinct(cut for each in callers for cut in each.partial_cuts),
        unused=_distinct(name for each in told for name in each.unused),
    )


def _told(backward: Backward, anatomy: Anatomy) -> Backward:
    names, idle = anatomy.names, anatomy.idle
    applied = set[Tensor]().union(*anatomy.updated.values())

    def term(text: str, part: Part) -> Term:
        passed = part.weights - applied if anatomy.updated else set()
        trained, is_dead = part.weights - passed, text in anatomy.rebuilt
        trains, passes_through = (*names.covering(trained),), (*names.covering(passed),)
        return Term(text, trains, passes_through, is_dead, 0 if is_dead else len(trained))

    return replace(
        backward,
        terms=tuple(starmap(term, anatomy.parts.items())),
        dead_terms=(*anatomy.dead_terms,),
        frozen=(*names.whole(anatomy.frozen),),
        updates=tuple(
            Update(optimizer, span_of(site), (*names.covering(leaves),))
            for (optimizer, site), leaves in anatomy.updated.items()
        ),
        cut_off=tuple(
            CutOff((*names.covering(weights),), cut, bool(bits_of(weights) & idle.stepped_in_vain))
            for cut, weights in idle.by_cut.items()
        ),
        unused=(*names.covering(idle.unused),),
    )


class _Watcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._variables: dict[Node, list[tuple[int, Site]]] = {}  # each with its frame's depth
        self._names: dict[Pass, tuple[Names, set[Tensor]]] = {}  # with the frozen weights
        self._seen = 0  # backward calls
        self._frames: dict[int, Frame] = {}  # the latest at each depth

    def bound(self, target: Site, value: Value) -> None:
        tensor = known_tensor(value)
        if tensor is not None and tensor.node is not None:
            if isinstance(target.node, (ast.Name, ast.Attribute, ast.Subscript)):
                depth = len(self._run.vm.frame.stack)
                self._variables.setdefault(tensor.node, []).append((depth, target))

    def evaluated(self, expression: Site, value: Value) -> None:
        if len(self._run.state.backward_calls) > self._seen:
            self._take_names()
        self._frames[len(self._run.vm.frame.stack)] = self._run.vm.frame

    def _take_names(self) -> None:
        vm, calls = self._run.vm, self._run.state.backward_calls
        for index in range(self._seen, len(calls)):
            moment, walk, _ = calls[index]
            frame = self._frames.get(_depth(moment)) or self._frames.get(
                len(moment.stack), vm.frame
            )
            if walk is not None:
                names, since = Names(vm, frame), calls[index - 1].moment.time if index else 0
                self._names[walk] = names, names.frozen(since)
        self._seen = len(calls)

    def dissected(self, backward: Backward, calls: list[BackwardCall]) -> list[Anatomy]:
        """A helper's callers are told apart, since each has its own loss."""
        self._take_names()
        by_caller: dict[tuple[Site, ...], list[Pass]] = {}
        for moment, walk, _ in calls:
            if walk is not None:
                by_caller.setdefault(moment.sites, []).append(walk)
        return [self._anatomy(backward.status, walks) for walks in by_caller.values()]

    def _anatomy(self, status: Status, walks: list[Pass]) -> Anatomy:
        (names, frozen), state = self._names[walks[0]], self._run.state
        names.trainable.update(*(self._names[walk][0].trainable for walk in walks[1:]))
        reached = {leaf for walk in walks for leaf in walk.reached}
        parts = self._parts(walks, reached)
        rebuilt, idle = dict[str, GraphCut](), IdleWeights({}, set(), 0)
        if status is Status.FOLLOWED:  # or else a gap may hide another way to the weights
            rebuilt = idle_parts.rebuilt_terms({t: part.nodes for t, part in parts.items()}, state)
            idle = idle_parts.idle_weights(walks, names, state)
        dead = dict(idle_parts.constant_terms(walks))
        dead |= {DeadTerm(text, cut): parts[text].site for text, cut in rebuilt.items()}
        updated = _updated(walks, names)
        trained = set[Tensor]().union(*updated.values()) or reached
        cuts = _distinct(idle_parts.partial_cuts(walks[0], trained, state))
        return Anatomy(walks, names, parts, dead, {*rebuilt}, updated, frozen - reached, idle, cuts)

    def _parts(self, walks: list[Pass], reached: set[Tensor]) -> dict[str, Part]:
        found: dict[str, Part] = {}
        for walk in walks:
            for *weighings, node in _terms(walk.roots):
                site = self._site(node, weighings, _depth(walk.moment))
                text = self._names[walk][0].of(node.leaf) or text_of(site)
                part = found.setdefault(text, Part(site))
                part.nodes.append(node)
                part.weights |= _among(reached, node.leaves)
        return found

    def _site(self, node: Node, weighings: list[Node], depth: int) -> Site:
        """A variable that holds it, or else the expression that computes it."""
        # A variable that holds a sum is a total, though it has only this term so far.
        scalings = [each for each in reversed(weighings) if _operation(each) not in SUMS]
        variables = [v for each in (node, *scalings) for v in self._variables.get(each, ())]
        if variables:
            return min(variables, key=lambda bound: abs(bound[0] - depth))[1]
        made: tuple[Site, ...] = node.moment.sites
        return made[min(depth, len(made) - 1)] if node.leaf is None else made[-1]


def _depth(backward: Moment) -> int:
    """A framework's backward is told in the words of the step that the framework called."""
    return len(backward.stack) + (not backward_status.is_written(backward.site))


def _distinct(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(items))


def _among(leaves: Iterable[Tensor], bits: int) -> set[Tensor]:
    return {leaf for leaf in leaves if leaf.accumulator and leaf.accumulator.leaves & bits}


def _updated(walks: list[Pass], names: Names) -> dict[tuple[str | None, Site], set[Tensor]]:
    """By the name of the optimizer, and the place of its step."""
    found: dict[tuple[str | None, Site], set[Tensor]] = {}
    for walk in walks:
        for step in walk.steps:
            site = step.moment.site
            # The way to a framework's optimizer leads through attributes that the user never wrote.
            name = names.of(step.optimizer) if is_a_step(site) else None
            if name is None and walk is not walks[0]:  # as one of an earlier fold
                name = next((known for known, place in found if place == site), None)
            leaves = found.setdefault((name or "an optimizer", site), set())
            leaves |= _among(walk.reached, step.leaves)
    for walk in [] if found else walks:
        for leaf, write in backward_status.updated_by_hand(walk):
            site = step_around(write.moment) or write.moment.site
            owner = receiver(site) if is_a_step(site) else None
            found.setdefault((owner.text if owner else None, site), set()).add(leaf)
    return found


def _operation(node: Node) -> str:
    name = node.operation.strip("_")
    return name[1:] if node.operation.startswith(("__i", "__r")) else name


def _terms(roots: list[Node]) -> Iterator[list[Node]]:
    """Each after the nodes that weigh it on its way into the sum."""
    pending, seen = [[root] for root in reversed(roots)], set(roots)
    while pending:
        node = (chain := pending.pop())[-1]
        operation = _operation(node)
        parents = [parent for parent in node.parents if parent.real] or node.parents
        is_split = operation in SUMS | JOINS and len(parents) > 1
        is_reduced = operation in REDUCTIONS and all(_operation(p) in JOINS for p in parents)
        is_weighed = len(parents) == 1 and (operation in SUMS | JOINS | SCALINGS or is_reduced)
        if (is_split or is_weighed) and len(seen) < MOST_TERMS:
            fresh = [parent for parent in reversed(parents) if parent not in seen]
            pending += [[parent] if is_split else [*chain, parent] for parent in fresh]
            seen.update(fresh)
        else:
            yield chain
