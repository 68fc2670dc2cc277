"""A picture as one HTML page that loads nothing else."""

from __future__ import annotations

import base64
import hashlib
import re
import textwrap
from html import escape
from itertools import pairwise

from rich.cells import cell_len

from tapecheck.picture.layout import Point, Size, lay_out
from tapecheck.workspace.pictures import Picture, PictureNode

MEANINGS = {
    "culprit": "the code to change",
    "loss": "backward starts here",
    "saved": "keeps a tensor for backward",
    "freed": "by an earlier backward",
    "written": "changed in place",
}
ITERATION_COLOURS = 4

# Boxes are sized before any browser has measured their text, so it is set in a monospace font.
COLUMNS = 48
MOST_CODE_LINES = 3
COLUMN_WIDTH = 7.3
LINE_HEIGHT = 18
PADDING = 8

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
path { fill: none; stroke: #888; stroke-width: 1.5; }
path.effect { stroke-dasharray: 5 4; }
.dashes { display: inline-block; width: 2em; vertical-align: middle; border-top: 2px dashed #888; }
marker path { fill: #888; stroke: none; }
.node { position: absolute; box-sizing: border-box; padding: 8px; border-radius: 6px;
  font: 12px/18px ui-monospace, "DejaVu Sans Mono", Menlo, Consolas, monospace; white-space: pre;
  overflow: hidden; outline: 1px solid var(--hue, #888);
  background: color-mix(in srgb, var(--hue, #888) 13%, Canvas); }
.node.is-culprit { outline: 3px solid #d1242f; }
.node[role=link] { cursor: pointer; }
.node[role=link]:is(:hover, :focus) { filter: brightness(1.15); text-decoration: underline; }
.place { opacity: .7; }
.mark { color: #fff; border-radius: 3px; padding: 0 .5ch; }
.culprit { background: #d1242f; } .loss { background: #57606a; } .saved { background: #0969da; }
.freed { background: #8250df; } .written { background: #bc4c00; }
.iteration-0 { --hue: #c06ea6; } .iteration-1 { --hue: #2f9e8f; }
.iteration-2 { --hue: #d4a72c; } .iteration-3 { --hue: #6c8ee8; }
.swatch { display: inline-block; width: 1em; height: .8em; border: 1px solid var(--hue);
  border-radius: 2px; background: color-mix(in srgb, var(--hue) 30%, Canvas); }
"""

# In VS Code's webview, tell the extension which node was chosen. In a browser, do nothing.
SCRIPT = """
const editor = globalThis.acquireVsCodeApi?.();
if (editor) document.querySelectorAll(".node").forEach((node, index) => {
  Object.assign(node, { role: "link", tabIndex: 0 });
  node.onclick = () => editor.postMessage(index);
  node.onkeydown = (event) => event.key === "Enter" && node.click();
});
"""


def page(picture: Picture) -> str:
    rows = [_rows(node, _spans_files(picture)) for node in picture.nodes]
    sizes = [_size(each) for each in rows]
    layout = lay_out(sizes, picture.edges + picture.effects)
    boxes = "\n".join(map(_box, picture.nodes, rows, layout.corners, sizes))
    arrows = "\n".join(_line(route, e in picture.effects) for e, route in layout.routes.items())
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
<ul>{_legend(picture)}</ul>
<main>
<svg width="{layout.size.width:.0f}" height="{layout.size.height:.0f}" aria-hidden="true">
<marker id="head" viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="90">
<path d="M0 0L8 4L0 8z"/></marker>
{arrows}
</svg>
{boxes}
</main>
<script>{SCRIPT}</script>
</body>
</html>
"""


def _spans_files(picture: Picture) -> bool:
    return len({node.span.path for node in picture.nodes}) > 1


def _rows(node: PictureNode, names_file: bool) -> list[tuple[str, int]]:
    """Each line of the node's box as HTML, with its width in columns."""

    def row(template: str, text: str) -> tuple[str, int]:
        return template.format(escape(text)), cell_len(text)

    position = node.span.position
    place = [f"{node.span.path.name}:{position.line}" if names_file else f"line {position.line}"]
    if position.cell is not None:
        place.insert(0, f"cell {position.cell}")
    if node.iteration is not None:
        place.append(f"iteration {node.iteration}")
    rows = [row("<b>{}</b>", line) for line in _code_lines(node.span.text)]
    where, width = row('<span class="place">{}</span>', ", ".join(place))
    marks = [mark for mark in MEANINGS if mark in node.marks]
    rows.append((" ".join([where, *map(_mark, marks)]), width + sum(len(m) + 2 for m in marks)))
    notes = (line for note in node.notes for line in textwrap.wrap(note, COLUMNS))
    return rows + [row("<i>{}</i>", line) for line in notes]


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
    return f'<span class="mark {mark}">{mark}</span>'


def _iteration_class(iteration: int) -> str:
    return f"iteration-{iteration % ITERATION_COLOURS}"


def _box(node: PictureNode, rows: list[tuple[str, int]], corner: Point, size: Size) -> str:
    classes = ["node"]
    if "culprit" in node.marks:
        classes.append("is-culprit")
    if node.iteration is not None:
        classes.append(_iteration_class(node.iteration))
    place = f"left:{corner.x:.0f}px;top:{corner.y:.0f}px"
    extent = f"width:{size.width:.0f}px;height:{size.height:.0f}px"
    body = "\n".join(html for html, _ in rows)
    return f'<div class="{" ".join(classes)}" style="{place};{extent}">{body}</div>'


def _line(route: list[Point], is_effect: bool) -> str:
    steps = [f"M{route[0].x:.0f} {route[0].y:.0f}"]
    for start, end in pairwise(route):
        middle = (start.y + end.y) / 2
        bend = f"{start.x:.0f} {middle:.0f} {end.x:.0f} {middle:.0f}"
        steps.append(f"C{bend} {end.x:.0f} {end.y:.0f}")
    style = 'class="effect"' if is_effect else 'marker-end="url(#head)"'
    return f'<path d="{"".join(steps)}" {style}/>'


def _legend(picture: Picture) -> str:
    marks = {mark for node in picture.nodes for mark in node.marks}
    iterations = {node.iteration for node in picture.nodes if node.iteration is not None}
    items = [f"{_mark(mark)} {meaning}" for mark, meaning in MEANINGS.items() if mark in marks]
    if picture.effects:
        items.append('<span class="dashes"></span> acts on it from outside the graph')
    items += [
        f'<span class="swatch {_iteration_class(number)}"></span> iteration {number}'
        for number in sorted(iterations)
    ]
    return "".join(f"<li>{item}</li>" for item in items)
