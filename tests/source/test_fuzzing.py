"""Generated notebooks and comments around one real bug, through the whole analysis."""

import json
from dataclasses import astuple
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from command import WRITTEN
from tapecheck.source.reading import Unreadable, decode, encode
from tapecheck.workspace.report import NoteKind
from tapecheck.workspace.suppression import suppressing_edit
from tapecheck.workspace.workspace import Workspace
from trees import notebook_text

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
RULE = "saved-tensor-modified"
FILLERS = [
    *["", "# it's 损 😀", "!echo 'a", '%env A="', "y?", "??y", "files = !ls (", "!a \\\n  b"],
    *[
        "t = %timeit -o f()",
        "%time n = 1",
        "s = '''\n!x\n%y'''",
        "n = (1\n% 2)",
        "s = '\u2028\x0c'",
    ],
]
OTHER_CELLS = ["%%bash\ny = 'a", "%%timeit\nz = 1", "pip install a", "z = (", "\0", "'''", ""]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("empty")


def checked(source):
    workspace = Workspace([source.path.parent])
    workspace.open(source)
    return workspace, workspace.check(source.path)


def culprits(report):
    return [f.culprit.span.text for f in report.findings if f.rule == RULE]


@st.composite
def notebooks(draw):
    """The bug's lines, among magics and spread over cells."""
    cells = [[]]
    for line in WRITTEN.splitlines():
        if draw(st.booleans()):
            cells += [[other] for other in draw(st.lists(st.sampled_from(OTHER_CELLS), max_size=1))]
            cells.append(draw(st.sampled_from([[], ["%%time"], ["", "%%capture out"]]))[:])
        cells[-1] += draw(st.lists(st.sampled_from(FILLERS), max_size=2))
        cells[-1].append(draw(st.sampled_from(["", "%time ", "é = 1; "])) + line)
    newline = draw(st.sampled_from(["\n", "\r\n"]))
    return notebook_text(*("\n".join(cell).replace("\n", newline) for cell in cells)).encode()


@quick
@given(notebooks())
def test_a_bug_among_magics_is_found_fixed_and_suppressed_in_place(folder, data):
    source = decode(folder / "a.ipynb", data)
    workspace, report = checked(source)
    assert culprits(report) == ["y += 1"]
    assert {note.kind for note in report.notes} <= {NoteKind.SYNTAX}

    [finding] = (finding for finding in report.findings if finding.rule == RULE)
    cell, line, column = astuple(finding.culprit.span.position)
    code = "".join(json.loads(data)["cells"][cell - 1]["source"])
    assert code.split("\n")[line - 1][column - 1 :].startswith("y += 1")

    fixed = encode(source.edited(workspace.fixes(finding)[0].edits), data)
    assert decode(source.path, fixed).text == source.text.replace("y += 1", "y = y + 1")
    suppressed = encode(source.edited([suppressing_edit(finding)]), data)
    assert not culprits(checked(decode(source.path, suppressed))[1])


@quick
@given(
    st.sampled_from(["a.py", "a.ipynb"]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 3), st.binary(max_size=2)), max_size=3),
)
def test_damaged_bytes_are_checked_or_refused_in_one_line(folder, name, damage):
    data = bytearray((WRITTEN if Path(name).suffix == ".py" else notebook_text(WRITTEN)).encode())
    for share, removed, added in damage:
        start = int(share * len(data))
        data[start : start + removed] = added
    try:
        source = decode(folder / name, bytes(data))
    except Unreadable as error:
        causes = [error.cause]
    else:
        assert encode(source, bytes(data)) == data
        causes = [note.message for note in checked(source)[1].notes]
    assert all(len(cause.splitlines()) == 1 and "internal" not in cause for cause in causes)


PIECES = ["#", " ", "tapecheck", ":", "ignore", "-file", "[", "]", ",", "no-graph", "'", "\\", "损"]
comments = st.lists(st.sampled_from([*PIECES, "# tapecheck: ignore["]), max_size=6).map("".join)


@quick
@given(comments, st.sampled_from(["a.py", "a.ipynb"]))
def test_a_comment_suppresses_only_what_it_names(folder, noise, name):
    def found(comment):
        text = WRITTEN.replace("y += 1", f"y += 1  {comment}")
        data = text if name == "a.py" else notebook_text("!ls\n" + text)
        return culprits(checked(decode(folder / name, data.encode()))[1])

    assert found(f"# tapecheck: ignore[no-graph] {noise}") == ["y += 1"]
    assert found(f"#{noise} # tapecheck: ignore[no-graph, {RULE}] {noise}") == []
