import ast
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.checks.findings import Finding, Place, Severity
from tapecheck.source.text import SourceText, Span
from tapecheck.workspace.suppression import is_suppressed, suppressing_edit

IGNORE = "# tapecheck: ignore[no-graph]"
quick = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def script(text):
    return SourceText(Path("/a.py"), text)


def finding_in(source, rule="no-graph"):
    """Its places are the words `culprit`, `raises` and `story`."""

    def place(word):
        start = source.text.index(word)
        return Place(Span(source, start, start + len(word)), "", raises=word == "raises")

    related = tuple(place(word) for word in ("story", "raises") if word in source.text)
    return Finding(rule, Severity.ERROR, "", place("culprit"), related, "")


@pytest.mark.parametrize(
    "text",
    [
        f"culprit  {IGNORE}",
        f"culprit\r\nraises  {IGNORE}\r\n",
        "culprit  #tapecheck:ignore[ needs-detach , no-graph ] on purpose",
        f"culprit  # noqa: E501  {IGNORE}",
        "culprit  # tapecheck: ignore",
        f"f(\n  culprit,\n  b,\n)  {IGNORE}",
        f"a = culprit + \\\n  b  {IGNORE}",
        "# tapecheck: ignore-file[no-graph]\nculprit",
        "culprit\n# tapecheck: ignore-file\n",
    ],
)
def test_suppressed(text):
    assert is_suppressed(finding_in(script(text)))


@pytest.mark.parametrize(
    "text",
    [
        f"culprit\nstory  {IGNORE}",
        f"{IGNORE}\nculprit\n{IGNORE}",
        f"culprit\ra  {IGNORE}",
        f"f(culprit,\n  b,  {IGNORE}\n)",
        f"culprit('{IGNORE}')",
        "'''\n# tapecheck: ignore-file\n'''\nculprit",
        "culprit  # tapecheck: ignore[needs-detach]",
        "culprit  # tapecheck: ignore[no-graph-at-all]",
        "culprit  # tapecheck: ignore[needs-detach",
        "culprit  # tapecheck: ignore needs-detach",
        "culprit  # tapecheck: ignore[]",
        "# tapecheck: ignore-file[needs-detach]\nculprit",
    ],
)
def test_not_suppressed(text):
    assert not is_suppressed(finding_in(script(text)))


def test_a_broken_cell_hides_no_comment_of_another():
    cells = ["!echo it's (", "x = '''", f"%time culprit  {IGNORE}"]
    assert is_suppressed(finding_in(SourceText.of_cells(Path("/a.ipynb"), enumerate(cells, 1))))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("culprit\r\nb", f"culprit  {IGNORE}\r\nb"),
        ("culprit  # why", f"culprit  # why  {IGNORE}"),
        ("culprit  # tapecheck: ignore[a,] b", "culprit  # tapecheck: ignore[a, no-graph,] b"),
        ("culprit('''\n''')\n", f"culprit('''\n''')  {IGNORE}\n"),
    ],
)
def test_the_edit(before, after):
    source = script(before)
    assert source.edited([suppressing_edit(finding_in(source))]).text == after


operands = st.sampled_from(
    ["a", "'#'", f"'{IGNORE}'", '"""\n# \'\n"""', "(b,  # it's\n c)", "\\\n d", "'\\\n'", "r'\\''"]
)


@quick
@given(
    st.lists(operands, max_size=3),
    st.lists(operands, max_size=3),
    st.sampled_from(["", "  # note", " # tapecheck: ignore[other]", " # tapecheck: ignore[", " "]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_the_edit_suppresses_one_rule_and_keeps_the_program(left, right, comment, newline):
    text = f"x = {' + '.join([*left, 'culprit', *right])}{comment}\ny = 1".replace("\n", newline)
    source = script(text)
    assert not is_suppressed(finding_in(source))
    edited = source.edited([suppressing_edit(finding_in(source))])
    assert is_suppressed(finding_in(edited))
    assert not is_suppressed(finding_in(edited, "needs-detach"))
    assert ast.dump(ast.parse(edited.text)) == ast.dump(ast.parse(text))


noise = st.lists(
    st.sampled_from(["#", " tapecheck: ", "ignore", "[", "]", "'", '"""', "\\", "\n", "\r", "("]),
    max_size=8,
).map("".join)


@quick
@given(noise, noise)
def test_an_edit_stays_within_its_cell_on_any_text(before, after):
    source = SourceText.of_cells(Path("/a.ipynb"), [(1, before), (2, f"{before}culprit{after}")])
    is_suppressed(finding_in(source))
    edit = suppressing_edit(finding_in(source))
    assert source.text.index("culprit") < edit.start <= source.cells[1].end
