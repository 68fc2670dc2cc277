import asyncio

import pytest
from lsprotocol import types

from tests.lsp.editor import HINT, loud, until
from tests.lsp.programs import CARRIED, OWN_WRITE, OWN_WRITE_MENDED, SQUASH, USES_SQUASH

pytestmark = pytest.mark.asyncio(loop_scope="module")

SET_UP = "import torch\nweights = torch.ones(3, requires_grad=True)"
FORWARD = "y = torch.tanh(weights)"
WRITE = "名 = '🔥'; y += 1"
BACKWARD = "y.sum().backward()"


async def errors(editor, notebook):
    """Each error's cell, from 0, and its text."""
    cells = editor.notebooks[notebook]
    pulled = await asyncio.gather(*map(editor.pull, cells))
    return [
        (index, editor.text_at(cells[index], each.range))
        for index, found in enumerate(pulled)
        for each in found
        if each.severity == types.DiagnosticSeverity.Error
    ]


def program(editor, notebook):
    return "\n".join(editor.texts[cell] for cell in editor.notebooks[notebook])


async def test_the_finding_and_its_fix_are_in_the_right_cell(editor, torch_says):
    before, loop = CARRIED.split("for ")
    notebook = editor.open_notebook(
        ("markdown", "# Don't parse (this"),
        "!pip install torch\n" + before,
        ("sql", "select *"),
        "%%time\nfor " + loop,
    )
    assert await errors(editor, notebook) == [(3, "state = following")]
    cell = editor.notebooks[notebook][3]
    editor.apply(await editor.preferred_fix(cell, editor.range_of(cell, "state = following")))
    assert await errors(editor, notebook) == []
    assert torch_says(before + editor.texts[cell].removeprefix("%%time\n")) is None


async def test_cells_are_added_moved_edited_and_deleted(editor, torch_says):
    notebook = editor.open_notebook(SET_UP, FORWARD, BACKWARD)

    async def expect(expected):
        assert await errors(editor, notebook) == expected
        assert bool(torch_says(program(editor, notebook))) == bool(expected)

    await expect([])
    write = editor.add_cell(notebook, 2, WRITE)
    await expect([(2, "y += 1")])
    editor.swap_cells(notebook, 2)
    await expect([])
    editor.swap_cells(notebook, 2)
    editor.replace(write, "y += 1", "y *= 20")
    await expect([(2, "y *= 20")])
    editor.delete_cell(notebook, 2)
    await expect([])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
async def test_a_cell_with_crlf_and_wide_characters(start, torch_says, encoding):
    editor = await start(encoding=encoding)
    notebook = editor.open_notebook(SET_UP.replace("\n", "\r\n"), f"{FORWARD}\r\n{WRITE}", BACKWARD)
    assert await errors(editor, notebook) == [(1, "y += 1")]
    assert torch_says(program(editor, notebook)) == "saved-tensor-modified"
    cell = editor.notebooks[notebook][1]
    editor.apply(await editor.preferred_fix(cell, editor.range_of(cell, "y += 1")))
    assert editor.texts[cell] == f"{FORWARD}\r\n名 = '🔥'; y = y + 1"
    assert torch_says(program(editor, notebook)) is None


async def test_a_cell_that_fails_when_run_again_gets_an_info(editor, torch_says):
    notebook = editor.open_notebook(SET_UP, FORWARD, BACKWARD)
    [info] = loud(await editor.pull(editor.notebooks[notebook][2]))
    assert (info.code, info.severity) == ("backward-twice", types.DiagnosticSeverity.Information)
    assert torch_says(f"{program(editor, notebook)}\n{BACKWARD}") == "backward-twice"


async def test_hover_and_hints_know_their_cells(editor):
    editor.configure(inlayHints="all")
    _, forward, backward = editor.notebooks[editor.open_notebook(SET_UP, FORWARD, BACKWARD)]
    hover = await editor.hover(backward, types.Position(0, 0))
    assert "`tanh` on line 1 of cell 2" in hover.contents.value
    [hint] = await editor.hints(backward)
    assert (hint.label, hint.position) == ("frees graph", types.Position(0, len(BACKWARD)))
    assert await editor.hints(forward) == []


async def test_a_broken_cell_costs_only_itself(editor):
    notebook = editor.open_notebook(SET_UP, FORWARD, "def half(:", WRITE, BACKWARD)
    assert await errors(editor, notebook) == [(3, "y += 1")]
    [note] = await editor.pull(editor.notebooks[notebook][2])
    assert (note.code, note.severity) == (None, HINT)


async def test_a_cell_that_is_being_typed_gives_no_error_elsewhere(editor, torch_says):
    notebook = editor.open_notebook(SET_UP, FORWARD, BACKWARD, FORWARD, BACKWARD)
    assert torch_says(program(editor, notebook)) is None
    editor.replace(editor.notebooks[notebook][3], "(weights)", "(weights")
    assert await errors(editor, notebook) == []


async def test_the_order_in_which_cells_ran_is_followed(editor, torch_says):
    notebook = editor.open_notebook(SET_UP, FORWARD, WRITE, BACKWARD)
    assert await errors(editor, notebook) == [(2, "y += 1")]
    for count, index in enumerate([0, 1, 3, 2], 1):
        editor.run_cell(notebook, index, count)
    assert torch_says("\n".join([SET_UP, FORWARD, BACKWARD, WRITE])) is None
    [warning] = loud(await editor.pull(editor.notebooks[notebook][2]))
    assert warning.severity == types.DiagnosticSeverity.Warning
    editor.run_cell(notebook, 3, 5)
    assert await errors(editor, notebook) == [(2, "y += 1")]


async def test_fix_all_edits_cells(editor, torch_says):
    notebook = editor.open_notebook(SET_UP, FORWARD, WRITE, BACKWARD)
    first = editor.notebooks[notebook][0]
    [action] = await editor.actions(first, editor.range_of(first, SET_UP), ["source.fixAll"])
    editor.apply(action)
    assert torch_says(program(editor, notebook)) is None


async def test_fix_all_edits_no_file_that_the_notebook_imports(editor, tmp_path):
    (tmp_path / "layers.py").write_text(SQUASH)
    first, second = editor.notebooks[editor.open_notebook(USES_SQUASH, OWN_WRITE)]
    [action] = await editor.actions(first, editor.range_of(first, USES_SQUASH), ["source.fixAll"])
    assert [change.text_document.uri for change in action.edit.document_changes] == [second]
    editor.apply(action)
    assert editor.texts[second] == OWN_WRITE_MENDED


async def test_a_deleted_cell_and_a_closed_notebook_are_cleared(start):
    editor = await start(pulls=False)
    notebook = editor.open_notebook(SET_UP, FORWARD, WRITE, BACKWARD)

    def shown():
        latest = {each.uri: each.diagnostics for each in editor.published}
        return {uri for uri, found in latest.items() if found}

    write = editor.notebooks[notebook][2]
    await until(lambda: write in shown())
    editor.delete_cell(notebook, 2)
    await until(lambda: write not in shown())
    write = editor.add_cell(notebook, 2, WRITE)
    await until(lambda: write in shown())
    editor.close_notebook(notebook)
    await until(lambda: not shown())


async def test_a_notebook_without_python_is_silent(editor):
    notebook = editor.open_notebook(("markdown", "hello"))
    [cell] = editor.notebooks[notebook]
    assert await editor.pull(cell) == []
    assert await editor.hover(cell, types.Position(0, 0)) is None
    assert await editor.hints(cell) == []
