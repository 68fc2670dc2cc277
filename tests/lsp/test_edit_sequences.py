"""After any edits, half-typed ones included, the findings are those of a fresh analysis."""

import ast
import asyncio
import warnings
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tapecheck.source.text import SourceText
from tapecheck.workspace.workspace import Workspace
from tests.lsp.editor import Editor, loud
from tests.lsp.programs import CARRIED, OPTIONAL, TWICE

IN_FUNCTIONS = """\
import torch

def squash(x):
    y = torch.tanh(x)
    return y

def train(weights):
    energy = squash(weights).sum()
    energy.backward()

train(torch.ones(3, requires_grad=True))
"""
STATEMENTS = [
    "",
    "# 🔥 \f \u2028 备注",
    "energy.backward()",
    "error.backward(retain_graph=True)",
    "energy = (weights * weights).sum()",
    "state = state.detach()",
    "y += 1",
    "y = y.clone()",
    "weights = weights.detach()",
    "# tapecheck: ignore[backward-twice]",
]
EDITS = st.tuples(
    st.sampled_from(["type", "delete line", "scribble"]),
    st.integers(0, 20),  # the line
    st.sampled_from(STATEMENTS),
    st.integers(0, 30),  # how much is typed before the server is asked
    st.booleans(),  # whether it is asked
)


@pytest.fixture(scope="module", params=["utf-8", "utf-16"])
def session(request, tmp_path_factory):
    # The first analysis raises the recursion limit, which Hypothesis minds within an example.
    fresh_report(tmp_path_factory.mktemp("first"), TWICE)
    with asyncio.Runner() as runner:
        editor = runner.run(Editor.start(encoding=request.param))
        yield runner, editor, (tmp_path_factory.mktemp("edits") for _ in count())
        runner.run(editor.stop())


def fresh_report(folder, text):
    workspace = Workspace([folder])
    workspace.open(SourceText(folder / "main.py", text))
    return workspace.check(folder / "main.py")


def parses(text):
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(text)
    except SyntaxError:
        return False
    return True


async def edit(editor, uri, kind, line, statement, typed, asks):
    before = editor.texts[uri]
    lines = [each + "\n" for each in before.split("\n")[:-1]] or ["\n"]
    line %= len(lines)
    start = sum(map(len, lines[:line]))
    indent = lines[line][: len(lines[line]) - len(lines[line].lstrip(" "))]
    first, rest = indent + statement[:typed], statement[typed:] + "\n"
    if kind == "delete line":
        editor.splice(uri, start, min(start + len(lines[line]), len(before)), "")
    else:
        editor.splice(uri, start, start, first if kind == "type" else "(" + first)
    if asks:
        await editor.pull(uri)
    if kind == "type":
        editor.splice(uri, start + len(first), start + len(first), rest)
    elif kind == "scribble":
        editor.splice(uri, start, start + len(first) + 1, "")
    if not parses(editor.texts[uri]):
        await editor.pull(uri)
        editor.rewrite(uri, before)


@settings(
    max_examples=60, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow]
)
@given(st.sampled_from([CARRIED, OPTIONAL, TWICE, IN_FUNCTIONS]), st.lists(EDITS, max_size=8))
def test_the_findings_equal_a_fresh_analysis(session, text, edits):
    runner, editor, folders = session
    folder = next(folders)

    async def type_and_save():
        editor.enter(folder)
        uri = editor.open(text)
        try:
            await editor.pull(uri)
            for each in edits:
                await edit(editor, uri, *each)
            editor.save(uri)
            return editor.texts[uri], [
                (
                    d.code,
                    editor.offset(uri, d.range.start),
                    editor.offset(uri, d.range.end),
                    d.message,
                )
                for d in loud(await editor.pull(uri))
            ]
        finally:
            await editor.leave()

    final, shown = runner.run(type_and_save())
    fresh = fresh_report(folder, final)
    assert fresh.notes == ()
    assert [(*place, message.split("\nhelp: ")[0]) for *place, message in shown] == [
        (each.rule, each.culprit.span.start, each.culprit.span.end, each.message)
        for each in fresh.findings
    ]
