"""Places boxes in layers, with data flowing downward or to the right."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from grandalf.graphs import Edge, Graph, Vertex  # type: ignore[import-untyped]
from grandalf.layouts import SugiyamaLayout, VertexViewer  # type: ignore[import-untyped]

GAP = 20
LAYER_GAP = 40
SIDEWAYS_LAYER_GAP = 64
PANE_WIDTH = 900


class Point(NamedTuple):
    x: float
    y: float


class Size(NamedTuple):
    width: float
    height: float


@dataclass(frozen=True)
class Layout:
    size: Size
    corners: list[Point]  # each box's top left
    routes: dict[tuple[int, int], list[Point]]  # each edge, from its tail to its head
    is_sideways: bool = False


def lay_out(boxes: Sequence[Size], edges: Sequence[tuple[int, int]]) -> Layout:
    """Downward, unless that is too wide for a pane and sideways is narrower."""
    downward = _in_layers(boxes, edges, LAYER_GAP)
    if downward.size.width <= PANE_WIDTH:
        return downward
    turned = _in_layers([Size(height, width) for width, height in boxes], edges, SIDEWAYS_LAYER_GAP)
    sideways = Layout(
        Size(turned.size.height, turned.size.width),
        [Point(y, x) for x, y in turned.corners],
        {edge: [Point(y, x) for x, y in route] for edge, route in turned.routes.items()},
        is_sideways=True,
    )
    return min(downward, sideways, key=lambda layout: layout.size.width)


def _in_layers(boxes: Sequence[Size], edges: Sequence[tuple[int, int]], layer_gap: int) -> Layout:
    vertices = [Vertex(index) for index in range(len(boxes))]
    for vertex, box in zip(vertices, boxes, strict=True):
        vertex.view = VertexViewer(*box)
    links = [Edge(vertices[a], vertices[b]) for a, b in dict.fromkeys(edges) if a != b]
    corners, routes = [Point(0, 0)] * len(boxes), {}
    right = bottom = 0.0
    for component in Graph(vertices, links).C:
        layout = SugiyamaLayout(component)
        layout.xspace, layout.yspace = GAP, layer_gap
        layout.dw = layout.dh = 0  # what a long edge takes in each layer that it passes
        layout.init_all(optimize=True)
        layout.draw(3)

        placed = [(vertex, layer) for layer in layout.layers for vertex in layer]
        shift = right - min(v.view.xy[0] - v.view.w / 2 for v, _ in placed)
        right = shift + max(v.view.xy[0] + v.view.w / 2 for v, _ in placed) + GAP
        bottom = max(bottom, *(v.view.xy[1] + v.view.h / 2 for v, _ in placed))
        # An edge runs straight through a layer, and bends only in the gaps, where no box is.
        entries, exits = {}, {}
        for vertex, layer in placed:
            x, y = vertex.view.xy
            depth = max(other.view.h for other in layer)
            entries[vertex] = Point(x + shift, y - depth / 2)
            exits[vertex] = Point(x + shift, y + depth / 2)
        for vertex in component.sV:
            x, y = entries[vertex]
            corners[vertex.data] = Point(x - vertex.view.w / 2, y)
        for link in component.sE:
            tail, head = link.v
            passed = layout.ctrls.get(link, {})
            between = [passed[rank] for rank in sorted(passed)][1:-1]
            start = Point(entries[tail].x, entries[tail].y + tail.view.h)
            middle = [point for each in between for point in (entries[each], exits[each])]
            routes[tail.data, head.data] = [start, exits[tail], *middle, entries[head]]
    return Layout(Size(max(right - GAP, 0), bottom), corners, routes)
