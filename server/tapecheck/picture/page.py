"""A picture as one HTML page that loads nothing else."""

from __future__ import annotations

import base64
import hashlib
import re
import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from itertools import pairwise
from pathlib import Path
from statistics import mode

from rich.cells import cell_len

from tapecheck.picture.layout import Point, Size, lay_out
from tapecheck.source.text import Span
from tapecheck.workspace.insight.pictures import Picture, PictureNode

MEANINGS = {
    "culprit": "the code to change",
    "loss": "backward starts here",
    "saved": "keeps a tensor for backward",
    "freed": "by an earlier backward",
    "written": "changed in place",
    "trained": "a step updates it from this backward",
    "reached": "gets gradients, which no step was seen to apply",
    "frozen": "needs no gradients",
    "cut off": "feeds the loss only across a cut",
    "unused": "in the optimizer, but not behind this loss",
    "cut": "gradients stop here",
    "dead": "a term that trains nothing",
    "gap": "the analysis lost track here",
    "term": "",
    "backward": "",
    "step": "",
}
COLOURS = 4

# Boxes are sized before any browser has measured their text, so it is set in a monospace font.
COLUMNS = 44
MOST_CODE_LINES = 3
COLUMN_WIDTH = 7.3
LINE_HEIGHT = 18
PADDING = 8

ARROW = 'marker-end="url(#head)"'

STYLE = """
:root { color-scheme: light dark; }
body.vscode-light, body.vscode-high-contrast-light { color-scheme: light; }
body.vscode-dark { color-scheme: dark; }
body { margin: 0; padding: 16px 20px; font: 13px/1.5 system-ui, sans-serif; color: CanvasText;
  background: var(--vscode-editor-background, Canvas); }
h1 { font-size: 15px; margin: 0 0 8px; max-width: 52em; }
h1 code { font-size: 14px; color: inherit; }
ul { list-style: none; margin: 0 0 18px; padding: 0; display: flex; flex-flow: wrap; gap: 0 16px; }
main, svg { position: relative; overflow: visible; }
main { width: fit-content; padding-right: 20px; }
path { fill: none; stroke: #888; stroke-width: 1.5; }
path.faint { opacity: .15; }
path.effect { stroke-dasharray: 5 4; }
path.severed { stroke: #e16f24; stroke-dasharray: 2 3; }
.dashes { display: inline-block; width: 2em; vertical-align: middle; border-top: 2px dashed #888; }
.dots { display: inline-block; width: 2em; vertical-align: middle; border-top: 2px dotted #e16f24; }
marker path { fill: #888; stroke: none; }
.node { position: absolute; box-sizing: border-box; padding: 8px; border-radius: 6px;
  font: 12px/18px ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace; white-space: pre;
  overflow: hidden; outline: 1px solid var(--hue, #888);
  background: color-mix(in srgb, var(--hue, #888) 13%, Canvas); }
.node.is-culprit { outline: 3px solid #d1242f; }
.node.is-backward { outline-width: 2px; }
.node:is(.is-frozen, .is-cut-off, .is-unused) { background: Canvas; }
.node:is(.is-cut-off, .is-unused, .is-dead, .is-gap) { outline-style: dashed; }
.is-cut, .is-dead { --hue: #e16f24; } .is-gap { --hue: #bf8700; }
.node[role=link] { cursor: pointer; }
.node[role=link]:is(:hover, :focus) { filter: brightness(1.15); text-decoration: underline; }
.place { opacity: .7; }
.mark { color: #fff; background: #57606a; border-radius: 3px; padding: 0 .5ch; }
.culprit { background: #d1242f; } .saved, .frozen { background: #0969da; }
.freed, .reached { background: #8250df; } .written, .cut, .dead { background: #bc4c00; }
.trained, .step { background: #1a7f37; } .gap { background: #9a6700; }
.iteration-0, .step-3 { --hue: #c06ea6; } .iteration-1, .step-0 { --hue: #2f9e8f; }
.iteration-2, .step-2 { --hue: #d4a72c; } .iteration-3, .step-1 { --hue: #6c8ee8; }
.swatch { display: inline-block; width: 1em; height: .8em; border: 1px solid var(--hue);
  border-radius: 2px; background: color-mix(in srgb, var(--hue) 30%, Canvas); }
"""

# Shrinks a wide graph a little to fit, and lets the lines of the box under the pointer stand out.
# In VS Code's webview, it also tells the extension which box was chosen.
SCRIPT = """
const main = document.querySelector("main"), width = main.offsetWidth;
(onresize = () => main.style.zoom = Math.min(1, Math.max(0.75, (innerWidth - 40) / width)))();
const fade = (selector) => document.querySelectorAll("[data-ends]").forEach((line) =>
  line.classList.toggle("faint", !line.matches(selector)));
const editor = globalThis.acquireVsCodeApi?.();
document.querySelectorAll(".node").forEach((node, index) => {
  node.onpointerenter = () => fade(`[data-ends~="${index}"]`);
  node.onpointerleave = () => fade("*");
  if (!editor || !node.querySelector(".place")) return;
  Object.assign(node, { role: "link", tabIndex: 0 });
  node.onclick = () => editor.postMessage(index);
  node.onkeydown = (event) => event.key === "Enter" && node.click();
});
"""


def page(picture: Picture) -> str:
    home = mode(node.span.path for node in picture.nodes if node.span)
    rows = [_rows(node, home) for node in picture.nodes]
    sizes = [_size(each) for each in rows]
    layout = lay_out(sizes, picture.edges + picture.effects + picture.severed)
    boxes = "\n".join(map(_box, _classes(picture.nodes), rows, layout.corners, sizes))
    styles = dict.fromkeys(picture.effects, 'class="effect"')
    styles |= dict.fromkeys(picture.severed, 'class="severed"')
    arrows = "\n".join(
        f'<path data-ends="{edge[0]} {edge[1]}" d="{_curve(route, layout.is_sideways)}"'
        f" {styles.get(edge, ARROW)}/>"
        for edge, route in layout.routes.items()
    )
    digest = base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    heading = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(picture.title))
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{escape(picture.title)}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>{heading}</h1>
<ul><li class="place">{escape(home.name)}</li>{_legend(picture)}</ul>
<main>
<svg width="{layout.size.width:.0f}" height="{layout.size.height:.0f}" aria-hidden="true">
<marker id="head" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6"
  orient="{0 if layout.is_sideways else 90}"><path d="M0 0L8 4L0 8z"/></marker>
{arrows}
</svg>
{boxes}
</main>
<script>{SCRIPT}</script>
</body>
</html>
"""


def _rows(node: PictureNode, home: Path) -> list[tuple[str, int]]:
    """Each line of the node's box as HTML, with its width in columns."""

    def row(template: str, text: str) -> tuple[str, int]:
        return template.format(escape(text)), cell_len(text)

    texts = node.names or ([node.span.text] if node.span else [])
    rows = [row("<b>{}</b>", line) for text in texts for line in _code_lines(text)]
    place = _place(node.span, home) if node.span else []
    if node.iteration is not None:
        place.append(f"iteration {node.iteration}")
    parts = [row('<span class="place">{}</span>', ", ".join(place))] if place else []
    parts += ((_mark(mark), len(mark) + 1) for mark in MEANINGS if mark in node.marks)
    rows.append((" ".join(html for html, _ in parts), sum(width + 1 for _, width in parts) - 1))
    notes = (line for note in node.notes for line in textwrap.wrap(note, COLUMNS))
    return rows + [row("<i>{}</i>", line) for line in notes]


def _place(span: Span, home: Path) -> list[str]:
    cell, line = span.position.cell, span.position.line
    where = f"line {line}" if span.path == home else f"{span.path.name}:{line}"
    return [where] if cell is None else [f"cell {cell}", where]


def _code_lines(text: str) -> list[str]:
    if text.startswith(("def ", "async def ")):
        text = text.partition("\n")[0]
    lines = textwrap.wrap(
        " ".join(text.split()), COLUMNS, subsequent_indent="  ", break_on_hyphens=False
    )
    if len(lines) > MOST_CODE_LINES:
        lines[MOST_CODE_LINES - 1 :] = [f"{lines[MOST_CODE_LINES - 1]} …"]
    return lines


def _size(rows: list[tuple[str, int]]) -> Size:
    columns = max(width for _, width in rows)
    return Size(columns * COLUMN_WIDTH + 2 * PADDING, len(rows) * LINE_HEIGHT + 2 * PADDING)


def _mark(mark: str) -> str:
    return f'<span class="mark {_hyphenated(mark)}">{mark}</span>'


def _hyphenated(mark: str) -> str:
    return mark.replace(" ", "-")


def _iteration_class(iteration: int) -> str:
    return f"iteration-{iteration % COLOURS}"


def _classes(nodes: Sequence[PictureNode]) -> Iterator[list[str]]:
    steps = sorted({node.step for node in nodes if node.step is not None})
    for node in nodes:
        classes = ["node", *(f"is-{_hyphenated(mark)}" for mark in node.marks)]
        if node.iteration is not None:
            classes.append(_iteration_class(node.iteration))
        if node.step is not None:
            classes.append(f"step-{steps.index(node.step) % COLOURS}")
        yield classes


def _box(classes: list[str], rows: list[tuple[str, int]], corner: Point, size: Size) -> str:
    place = f"left:{corner.x:.0f}px;top:{corner.y:.0f}px"
    extent = f"width:{size.width:.0f}px;height:{size.height:.0f}px"
    body = "\n".join(html for html, _ in rows)
    return f'<div class="{" ".join(classes)}" style="{place};{extent}">{body}</div>'


def _curve(route: list[Point], is_sideways: bool) -> str:
    steps = [f"M{route[0].x:.0f} {route[0].y:.0f}"]
    for start, end in pairwise(route):
        x, y = (start.x + end.x) / 2, (start.y + end.y) / 2
        bend = (x, start.y, x, end.y) if is_sideways else (start.x, y, end.x, y)
        steps.append("C" + " ".join(f"{number:.0f}" for number in (*bend, *end)))
    return "".join(steps)


def _legend(picture: Picture) -> str:
    marks = {mark for node in picture.nodes for mark in node.marks}
    iterations = {node.iteration for node in picture.nodes if node.iteration is not None}
    items = [f"{_mark(mark)} {text}" for mark, text in MEANINGS.items() if text and mark in marks]
    if picture.effects and "gap" not in marks:
        items.append('<span class="dashes"></span> acts on it from outside the graph')
    if picture.severed:
        items.append('<span class="dots"></span> no gradient flows back')
    items += [
        f'<span class="swatch {_iteration_class(number)}"></span> iteration {number}'
        for number in sorted(iterations)
    ]
    return "".join(f"<li>{item}</li>" for item in items)
