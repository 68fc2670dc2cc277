"""The part of the graph that explains a finding, ready to be drawn."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from tapecheck.autograd.facts import Fact, FreedGraph, GraphFailure, ModifiedSave
from tapecheck.autograd.graph import Node, Save
from tapecheck.checks.evidence import shared_rounds
from tapecheck.checks.findings import Finding, Place
from tapecheck.checks.rules.saved_tensor_modified import describe
from tapecheck.interpreter.machine import Moment
from tapecheck.source.text import Span

MOST_STEPS = 24
SIMPLE_STATEMENTS = (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Return)

Edge = tuple[int, int]


@dataclass(frozen=True)
class PictureNode:
    span: Span | None
    iteration: int | None = None
    marks: tuple[str, ...] = ()  # such as "culprit" or "frozen"; the page explains each
    notes: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # shown in place of the span's code
    step: int | None = None  # the same for an optimizer's step and the modules that it updates


@dataclass(frozen=True)
class Picture:
    title: str
    nodes: tuple[PictureNode, ...]
    edges: tuple[Edge, ...]  # in the direction that data flows
    effects: tuple[Edge, ...] = ()  # from a node to what frees or writes it from outside the graph
    severed: tuple[Edge, ...] = ()  # data flows, and no gradient comes back


def picture(finding: Finding, fact: Fact | None) -> Picture:
    if isinstance(fact, GraphFailure):
        return _Drawing(fact).finish(finding)
    return _story(finding)


def operation_of(node: Node) -> str:
    """The layer, function or operator that made this node, quoted."""
    syntax = node.moment.site.node
    if isinstance(syntax, (ast.BinOp, ast.AugAssign)) and node.operation.startswith("__"):
        name = ast.Name("_")
        symbol = ast.unparse(ast.BinOp(name, syntax.op, name)).strip("_ ")
        return f"`{symbol}=`" if isinstance(syntax, ast.AugAssign) else f"`{symbol}`"
    return "indexing" if isinstance(syntax, ast.Subscript) else describe(node)


def _story(finding: Finding) -> Picture:
    """Where no backward walks a graph, the finding's places in order."""
    places = sorted((*finding.related, finding.culprit), key=lambda place: place.raises)
    labels: dict[Span, dict[str, None]] = {}
    for place in places:
        labels.setdefault(place.span, {})[place.label] = None
    nodes = tuple(
        PictureNode(span, None, ("culprit",) * (span == finding.culprit.span), tuple(notes))
        for span, notes in labels.items()
    )
    return Picture(finding.message, nodes, tuple(pairwise(range(len(nodes)))))


class _Drawing:
    """One box for each time that a statement ran, from the failing node to the backward."""

    def __init__(self, fact: GraphFailure) -> None:
        self.loop = _telling_loop(fact)
        self.nodes: list[PictureNode] = []
        self.edges: list[Edge] = []
        self.effects: list[Edge] = []
        self.occasions: list[object] = []  # of each box
        self.junction: int | None = None  # the old graph's last box, from which the new one goes on

        path = [*((node.moment, node) for node in reversed(fact.path)), (fact.moment, None)]
        steps = [list(same) for _, same in groupby(path, lambda pair: _occasion(pair[0]))]
        half, left_out = MOST_STEPS // 2, len(steps) - MOST_STEPS
        for step in steps if left_out <= 0 else steps[:half] + steps[-half:]:
            index = self._add(step[0][0])
            if any(node in fact.junctions for _, node in step):
                self.junction = index
        self.edges += pairwise(range(len(self.nodes)))
        if left_out > 0:
            self._mark(half, (), f"follows {left_out} steps that are not drawn")
        loss = len(self.nodes) - 1

        self.harm = 0  # the box that freed or wrote
        if isinstance(fact, FreedGraph):
            self._mark(0, ("saved", "freed"), f"what {operation_of(fact.node)} saved here is gone")
            self._harmed_by(fact.freed_by.moment, (), "frees the graph")
        elif isinstance(fact, ModifiedSave):
            saves = "may save" if fact.save.doubtful else "saves"
            self._mark(0, ("saved",), f"{operation_of(fact.node)} {saves} {_what(fact.save)}")
            self._harmed_by(fact.write.moment, ("written",), "writes what was saved")
        self._mark(loss, ("loss",), "raises here")

    def finish(self, finding: Finding) -> Picture:
        self._blame(finding.culprit)
        return Picture(finding.message, tuple(self.nodes), tuple(self.edges), tuple(self.effects))

    def _add(self, moment: Moment) -> int:
        numbers = (each.number for each in moment.rounds if each[:2] == self.loop)
        self.nodes.append(PictureNode(_shown(moment), next(numbers, None)))
        self.occasions.append(_occasion(moment))
        return len(self.nodes) - 1

    def _mark(self, index: int, marks: Iterable[str], *notes: str) -> None:
        node = self.nodes[index]
        self.nodes[index] = replace(node, marks=(*node.marks, *marks), notes=(*node.notes, *notes))

    def _harmed_by(self, moment: Moment, marks: Iterable[str], note: str) -> None:
        if (occasion := _occasion(moment)) in self.occasions:
            self.harm = self.occasions.index(occasion)
        else:
            self.harm = self._add(moment)
            self.effects.append((0, self.harm))
        self._mark(self.harm, marks, note)

    def _blame(self, culprit: Place) -> None:
        span, junction = culprit.span, self.junction
        for index in (self.harm, junction or 0, *range(len(self.nodes))):
            box = self.nodes[index].span
            if box and box.path == span.path and box.start <= span.start and span.end <= box.end:
                self._mark(index, ("culprit",), *([] if index == self.harm else [culprit.label]))
                return
        index = len(self.nodes)
        if junction is not None and (junction, junction + 1) in self.edges:
            old = self.nodes[junction]
            # Code above the old box may have run in either iteration.
            is_above = old.span and old.span.path == span.path and span.start < old.span.start
            iteration = None if is_above else old.iteration
            self.edges.remove((junction, junction + 1))
            self.edges += [(junction, index), (index, junction + 1)]
        else:
            iteration = None
            self.effects.append((index, self.harm))
        self.nodes.append(PictureNode(span, iteration, ("culprit",), (culprit.label,)))


def _telling_loop(fact: GraphFailure) -> object:
    """The outermost loop that goes round during the story. Other loops would only confuse."""
    moments = [node.moment for node in fact.path]
    if isinstance(fact, FreedGraph):
        moments.append(fact.freed_by.moment)
    elif isinstance(fact, ModifiedSave):
        moments.append(fact.write.moment)
    for anchor in (fact.moment, moments[-1]):
        rounds = (shared_rounds(moment, anchor) for moment in moments)
        if depths := [depth for depth, differs in rounds if differs]:
            return anchor.rounds[min(depths) - 1][:2]
    return None


def _shown(moment: Moment) -> Span:
    """A whole statement has the names that the user knows its tensors by."""
    site = moment.site
    if isinstance(site.node, ast.expr) and isinstance(site.statement.node, SIMPLE_STATEMENTS):
        return site.statement.span
    return site.span


def _occasion(moment: Moment) -> object:
    span = _shown(moment)
    return span.path, span.start, span.end, moment.stack, moment.rounds


def _what(save: Save) -> str:
    if save.role == "result":
        return "its result"
    return "its weights" if "weight" in save.role else "an input"
