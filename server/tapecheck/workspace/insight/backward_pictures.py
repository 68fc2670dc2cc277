"""Any backward, ready to be drawn: its terms, the modules behind them, its cuts and its steps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tapecheck.autograd.graph import Tensor, ancestry
from tapecheck.checks.learning.weights import bit_of, bits_of
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.runs.running import Run
from tapecheck.source.module import Site, has_position
from tapecheck.source.text import Span
from tapecheck.workspace.insight.flow import Backward, BlindSpot, GraphCut, Status, span_of
from tapecheck.workspace.insight.idle_parts import cuts_behind
from tapecheck.workspace.insight.loss_terms import Anatomy, Part, anatomies
from tapecheck.workspace.insight.naming import class_name
from tapecheck.workspace.insight.pictures import Edge, Picture, PictureNode

MOST_CALLERS = 4
MOST_GAPS = 5
MOST_TERM_BOXES = 16
MOST_NAMES = 4  # in one box, or one sentence
MOST_SINGLE_MODULES = 6  # beyond this, modules that fare alike share a box
UNNAMED = "weights that have no name here"


def backward_picture(backward: Backward, run: Run | None) -> Picture:
    """`run` has not started, and is the one that saw it, if any did."""
    callers = [] if run is None else anatomies([backward], run)[0]
    callers.sort(key=lambda anatomy: anatomy.walks[0].moment.time)
    drawing = _Drawing(backward)
    for anatomy in callers[:MOST_CALLERS]:
        drawing.add_loss(anatomy, _caller_among(callers, anatomy))
    drawing.add_gaps()
    title = _title(backward, callers)
    if len(callers) > MOST_CALLERS:
        title += f"; {MOST_CALLERS} of its {len(callers)} callers are drawn"
    if len(backward.gaps) > MOST_GAPS:
        title += f"; {MOST_GAPS} of its {len(backward.gaps)} gaps are drawn"
    nodes, severed = tuple(drawing.nodes), tuple(drawing.severed)
    return Picture(title, nodes, tuple(drawing.edges), tuple(drawing.effects), severed)


def _title(backward: Backward, callers: list[Anatomy]) -> str:
    if backward.status is Status.UNREACHED:
        return "No run reached this backward"
    updated = [n for a in callers for own in a.updated.values() for n in a.names.covering(own)]
    reached = [n for a in callers for n in a.names.covering(_weights_of(a.parts.values()))]
    if any(anatomy.updated for anatomy in callers):
        seen = f"trains {_listed(updated)}"
    else:
        seen = f"reaches {_listed(reached)}" if reached else "reaches no weights that were seen"
        seen += "; no step applies these gradients" * (backward.status is Status.FOLLOWED)
    if dead := [term.text for anatomy in callers for term in anatomy.dead_terms]:
        seen += f"; nothing learns from {_listed(dead)}"
    return f"This backward {seen}" + "; it was followed only in part" * bool(backward.gaps)


def _weights_of(parts: Iterable[Part]) -> set[Tensor]:
    return set[Tensor]().union(*(part.weights for part in parts))


def _caller_among(callers: list[Anatomy], own: Anatomy) -> Site | None:
    """The outermost call by which the ways to a shared backward part."""
    ways = [anatomy.walks[0].moment.sites for anatomy in callers]
    sites: tuple[Site, ...] = own.walks[0].moment.sites
    alike = [way for way in ways if way != sites]
    for depth, site in enumerate(sites if alike else ()):
        if not (alike := [way for way in alike if way[: depth + 1] == sites[: depth + 1]]):
            return site
    return None


class _Fate(NamedTuple):
    """What a backward does to a weight. Terms and cuts are told by their boxes."""

    mark: str
    terms: tuple[int, ...] = ()
    cuts: tuple[int, ...] = ()
    step: int | None = None


class _Drawing:
    def __init__(self, backward: Backward) -> None:
        self._backward = backward
        self._calls: list[int] = []  # the backward's boxes, one for each caller
        self._steps: dict[tuple[str | None, Site], int] = {}
        self.nodes: list[PictureNode] = []
        self.edges: list[Edge] = []
        self.effects: list[Edge] = []
        self.severed: list[Edge] = []

    def _add(self, node: PictureNode) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _add_call(self, caller: Site | None) -> int:
        span, hook = self._backward.span, self._backward.hook
        notes = [f"runs backward on what `{hook.text}` returns"] if hook else []
        if caller is not None and (outer := _place(caller)):
            span, notes = outer, [*notes, f"leads to `{' '.join(span.text.split())}`"]
        self._calls.append(self._add(PictureNode(span, marks=("backward",), notes=(*notes,))))
        return self._calls[-1]

    def add_loss(self, anatomy: Anatomy, caller: Site | None) -> None:
        call = self._add_call(caller)
        terms = self._add_terms(anatomy, call)
        cuts = self._add_cuts(anatomy, terms, call)
        steps = self._add_steps(anatomy, call)
        self._add_modules(anatomy, _fates(anatomy, terms, cuts, steps))

    def _add_terms(self, anatomy: Anatomy, call: int) -> dict[int, Part]:
        live = [pair for pair in anatomy.parts.items() if pair[0] not in anatomy.rebuilt]
        if len(live) > MOST_TERM_BOXES:
            rest = [part for _, part in live[MOST_TERM_BOXES - 1 :]]
            nodes = [node for part in rest for node in part.nodes]
            joined = Part(rest[0].site, nodes, _weights_of(rest))
            live[MOST_TERM_BOXES - 1 :] = [(f"{len(rest)} more terms", joined)]
        terms = {
            self._add(PictureNode(_place(part.site), marks=("term",), names=(text,))): part
            for text, part in live
        }
        self.edges += ((term, call) for term in terms)
        return terms

    def _add_cuts(self, anatomy: Anatomy, terms: dict[int, Part], call: int) -> dict[int, int]:
        """Gives the leaves that each box cuts off, one bit for each."""
        boxes: dict[GraphCut, int] = {}
        for cut in (*anatomy.idle.by_cut, *(dead.cut for dead in anatomy.dead_terms)):
            if cut not in boxes:
                boxes[cut] = self._add(PictureNode(cut.span, marks=("cut",), notes=(cut.effect,)))
        ends: list[Edge] = []
        for term, part in terms.items() if boxes else ():
            behind = cuts_behind(part.nodes)
            ends += ((box, term) for cut, box in boxes.items() if cut in behind)
        for dead, site in anatomy.dead_terms.items():
            term = self._add(PictureNode(_place(site), marks=("dead",), names=(dead.text,)))
            ends += [(boxes[dead.cut], term), (term, call)]
        tails = {tail for tail, _ in ends}
        self.severed += ends + [(box, call) for box in boxes.values() if box not in tails]
        severed = {cut: bits_of(weights) for cut, weights in anatomy.idle.by_cut.items()}
        if anatomy.dead_terms:  # what it would have trained may well learn from another term
            behind = cuts_behind([root for walk in anatomy.walks for root in walk.roots])
            severed |= {dead.cut: behind[dead.cut] for dead in anatomy.dead_terms}
        return {boxes[cut]: leaves for cut, leaves in severed.items()}

    def _add_steps(self, anatomy: Anatomy, call: int) -> dict[Tensor, int]:
        """Gives the number of the step that updates each weight."""
        found: dict[Tensor, int] = {}
        for (optimizer, site), weights in anatomy.updated.items():
            span, kind = _place(site), _optimizer_class(anatomy, site, weights)
            note = f"{kind} updates {_listed(anatomy.names.covering(weights))}".lstrip()
            # A framework's step lies in the call that its backward lies in.
            names = (
                (kind or optimizer or "the framework",)
                if span in (None, self._backward.span)
                else ()
            )
            step = self._steps.setdefault((optimizer, site), len(self._steps))
            node = PictureNode(span, marks=("step",), notes=(note,), names=names, step=step)
            self.edges.append((call, self._add(node)))
            found = dict.fromkeys(weights, step) | found
        return found

    def _add_modules(self, anatomy: Anatomy, fates: dict[Tensor, _Fate]) -> None:
        alike: dict[_Fate, set[Tensor]] = {}
        for weight, fate in fates.items():
            alike.setdefault(fate, set()).add(weight)
        order = sorted(alike, key=lambda f: (not f.terms, f.terms, f.cuts, f.mark, f.step or 0))
        named = {fate: anatomy.names.parts(alike[fate]) for fate in order}
        has_room = sum(map(len, named.values())) <= MOST_SINGLE_MODULES
        for fate, parts in named.items():
            singly = [{name: value} for name, value in parts.items()]
            for together in singly if has_room and parts else [parts]:
                box = self._add(_module_box(together, fate))
                self.edges += ((box, term) for term in fate.terms)
                self.severed += ((box, cut) for cut in fate.cuts)

    def add_gaps(self) -> None:
        calls, gaps = self._calls or [self._add_call(None)], self._backward.gaps
        by_place: dict[Span, list[BlindSpot]] = {}
        for gap in gaps[:MOST_GAPS]:
            by_place.setdefault(gap.span, []).append(gap)
        for span, own in by_place.items():
            notes = [gap.message for gap in own] + [f"help: {gap.hint}" for gap in own]
            box = self._add(PictureNode(span, marks=("gap",), notes=(*dict.fromkeys(notes),)))
            self.effects += ((box, call) for call in calls)


def _optimizer_class(anatomy: Anatomy, site: Site, weights: set[Tensor]) -> str:
    steps = (step for walk in anatomy.walks for step in walk.steps if step.moment.site == site)
    owners = (step.optimizer for step in steps if step.leaves & bits_of(weights))
    return next((class_name(each) for each in owners if isinstance(each, Instance)), "")


def _fates(
    anatomy: Anatomy, terms: dict[int, Part], cuts: dict[int, int], steps: dict[Tensor, int]
) -> dict[Tensor, _Fate]:
    idle, reached = anatomy.idle, _weights_of(terms.values())
    marks = dict.fromkeys(anatomy.frozen, "frozen") | dict.fromkeys(idle.unused, "unused")
    marks |= {weight: "cut off" for behind in idle.by_cut.values() for weight in behind}
    marks |= {weight: "trained" if weight in steps else "reached" for weight in reached}
    on_the_way = {
        box: part.weights | _frozen_on_the_way(anatomy, part) for box, part in terms.items()
    }
    fates = {
        weight: _Fate(
            mark,
            tuple(box for box, own in on_the_way.items() if weight in own),
            tuple(box for box, leaves in cuts.items() if leaves & bit_of(weight)),
            steps.get(weight),
        )
        for weight, mark in marks.items()
    }
    # An input that asks for its gradient is no module, unless it has a name or a step.
    return {
        weight: fate
        for weight, fate in fates.items()
        if fate.mark != "reached" or weight.is_parameter or anatomy.names.of(weight)
    }


def _frozen_on_the_way(anatomy: Anatomy, term: Part) -> set[Tensor]:
    """The frozen weights of the layers that a term's gradient goes through."""
    nodes = ancestry(term.nodes) if anatomy.frozen else ()
    layers = (anatomy.names.weights_of(node.moment.actor) for node in nodes if node.leaf is None)
    return anatomy.frozen & set[Tensor]().union(*layers)


def _module_box(parts: dict[str, Value], fate: _Fate) -> PictureNode:
    places = [_place(site) for value in parts.values() for site in _made_at(value)]
    kinds = [class_name(value) for value in parts.values() if isinstance(value, Instance)]
    return PictureNode(
        next(filter(None, places), None),
        marks=(fate.mark,),
        notes=(*kinds,) if len(parts) == 1 else (),
        names=(*_first_few(list(parts)),) or (UNNAMED,),
        step=fate.step,
    )


def _made_at(value: Value) -> Iterator[Site]:
    if isinstance(value, Instance):
        yield value.created
    elif isinstance(value, Tensor) and value.created is not None:
        yield value.created.site
    elif isinstance(value, Unknown) and value.gap is not None:
        yield value.gap.site


def _place(site: Site) -> Span | None:
    """None in a library."""
    return span_of(site) if site.module.path.is_absolute() and has_position(site.node) else None


def _first_few(names: Sequence[str]) -> Sequence[str]:
    if len(names) <= MOST_NAMES + 1:
        return names
    return [*names[:MOST_NAMES], f"and {len(names) - MOST_NAMES} more"]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(_first_few([f"`{name}`" for name in dict.fromkeys(names)])) or UNNAMED
