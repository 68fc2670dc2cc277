from html.parser import HTMLParser
from itertools import combinations
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.picture.layout import Size, lay_out
from tapecheck.picture.page import page
from tapecheck.source.text import SourceText, Span
from tapecheck.workspace.insight.pictures import Picture, PictureNode


class Page(HTMLParser):
    def __init__(self, picture):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page(picture))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def picture_of(text):
    def node(name, iteration, marks):
        span = Span(SourceText(Path(f"/{name}.py"), text), 0, len(text))
        return PictureNode(span, iteration, marks, (text,))

    nodes = node("a", 1, ("culprit", "saved")), node(text.replace("/", ""), 2, ("loss",))
    return Picture(f"`{text}` {text}", nodes, ((0, 1),))


def test_users_text_stays_text():
    markup = '</title></div><img src="x">{0}&lt;'
    shown = Page(picture_of(markup))
    assert "img" not in {tag for tag, _ in shown.tags}
    assert markup in shown.text


def test_the_page_loads_nothing_and_explains_only_the_marks_it_uses():
    shown = Page(picture_of("x"))
    assert not any({"src", "href"} & attributes.keys() for _, attributes in shown.tags)
    assert "keeps a tensor" in shown.text and "changed in place" not in shown.text
    boxes = [a["class"].split() for _, a in shown.tags if a.get("class", "").startswith("node")]
    assert boxes == [
        ["node", "is-culprit", "is-saved", "iteration-1"],
        ["node", "is-loss", "iteration-2"],
    ]


@st.composite
def graphs(draw):
    boxes = draw(st.lists(st.builds(Size, st.integers(20, 300), st.integers(20, 90)), max_size=40))
    ends = st.integers(0, max(len(boxes) - 1, 0))
    return boxes, draw(st.lists(st.tuples(ends, ends), max_size=2 * len(boxes)))


@settings(deadline=None, derandomize=True)
@given(graphs())
def test_any_graph_is_laid_out_with_no_box_on_another(graph):
    boxes, edges = graph
    layout = lay_out(boxes, edges)
    assert layout.routes.keys() == {(a, b) for a, b in edges if a != b}
    placed = [(x, y, x + w, y + h) for (x, y), (w, h) in zip(layout.corners, boxes, strict=True)]
    for left, top, right, bottom in placed:
        assert min(left, top, layout.size.width - right, layout.size.height - bottom) > -0.01
    for a, b in combinations(placed, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
