import pytest
from lsprotocol import types

from tests.lsp.editor import HINT, loud, notebook_of, rules
from tests.lsp.programs import (
    CARRIED,
    ONCE,
    OWN_WRITE,
    OWN_WRITE_MENDED,
    SQUASH,
    SQUASH_MENDED,
    TWICE,
    USES_SQUASH,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

FIX_ALL = "source.fixAll.tapecheck"
AUTOMATIC = types.CodeActionTriggerKind.Automatic
TWO_WRITES = """\
import torch

weights = torch.ones(3, requires_grad=True)
first = torch.tanh(weights)
first += 1
first.sum().backward()
second = torch.exp(weights)  # kept
second *= 2
second.sum().backward()
"""


@pytest.mark.parametrize("versioned_edits", [True, False])
async def test_the_preferred_fix_makes_the_script_run(start, torch_says, versioned_edits):
    editor = await start(versioned_edits=versioned_edits)
    uri = editor.open(CARRIED)
    [finding] = loud(await editor.pull(uri))
    fix = await editor.preferred_fix(uri, finding.range)
    assert bool(fix.edit.document_changes) == versioned_edits != bool(fix.edit.changes)
    assert list(fix.diagnostics) == [finding]
    editor.apply(fix)
    assert editor.texts[uri] == CARRIED.replace("state = following", "state = following.detach()")
    assert torch_says(editor.texts[uri]) is None
    assert await editor.pull(uri) == []


async def test_a_hint_offers_the_fixes_of_its_culprit(editor):
    uri = editor.open(CARRIED)
    found = await editor.pull(uri)
    hint = next(each for each in found if each.severity == HINT)
    at_hint = await editor.preferred_fix(uri, hint.range)
    assert at_hint.edit == (await editor.preferred_fix(uri, loud(found)[0].range)).edit
    assert await editor.actions(uri, editor.range_of(uri, "import")) == []


async def test_a_fix_may_edit_a_file_that_is_not_open(editor, tmp_path, torch_says):
    (tmp_path / "layers.py").write_text(SQUASH)
    main = editor.open(USES_SQUASH)
    [finding] = loud(await editor.pull(main))
    fix = await editor.preferred_fix(main, finding.range)
    [change] = fix.edit.document_changes
    assert change.text_document.version is None
    layers = editor.open(SQUASH, "layers.py")
    change.text_document.version = editor.versions[layers]
    editor.apply(fix)
    assert torch_says(USES_SQUASH, layers=editor.texts[layers]) is None


async def test_the_ignore_action_silences_the_finding(editor):
    uri = editor.open(TWICE)
    [finding] = loud(await editor.pull(uri))
    [ignore] = [a for a in await editor.actions(uri, finding.range) if a.title.startswith("Ignore")]
    assert not ignore.is_preferred
    editor.apply(ignore)
    assert "  # tapecheck: ignore[backward-twice]\n" in editor.texts[uri]
    assert await editor.pull(uri) == []


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("kind", ["source.fixAll", FIX_ALL])
async def test_fix_all_applies_every_safe_fix_at_once(editor, torch_says, kind, newline):
    uri = editor.open(TWO_WRITES.replace("\n", newline))
    assert torch_says(TWO_WRITES) == "saved-tensor-modified"
    assert rules(await editor.pull(uri)) == ["saved-tensor-modified"] * 2
    top = types.Range(types.Position(0, 0), types.Position(0, 0))
    [action] = await editor.actions(uri, top, [kind])
    assert action.kind == FIX_ALL
    editor.apply(action)
    assert torch_says(editor.texts[uri]) is None
    assert f"  # kept{newline}" in editor.texts[uri]
    assert editor.texts[uri].count("\n") == editor.texts[uri].count(newline)
    assert await editor.actions(uri, top, [kind]) == []


@pytest.mark.parametrize("is_open", [True, False])
async def test_fix_all_edits_only_its_own_document(editor, tmp_path, is_open):
    (tmp_path / "layers.py").write_text(SQUASH)
    if is_open:
        editor.open(SQUASH, "layers.py")
    main = editor.open(USES_SQUASH + OWN_WRITE)
    top = editor.range_of(main, "import torch")
    [action] = await editor.actions(main, top, [FIX_ALL])
    assert [change.text_document.uri for change in action.edit.document_changes] == [main]
    editor.apply(action)
    assert editor.texts[main] == USES_SQUASH + OWN_WRITE_MENDED
    assert await editor.actions(main, top, [FIX_ALL]) == []


async def test_fix_all_mends_a_file_whose_backward_is_in_another(editor, tmp_path):
    (tmp_path / "main.py").write_text(USES_SQUASH + OWN_WRITE)
    (tmp_path / "layers.py").write_text(SQUASH)
    layers = editor.open(SQUASH, "layers.py")
    [action] = await editor.actions(layers, editor.range_of(layers, SQUASH), [FIX_ALL])
    assert [change.text_document.uri for change in action.edit.document_changes] == [layers]
    editor.apply(action)
    assert editor.texts[layers] == SQUASH_MENDED


async def test_fix_all_is_not_listed_with_a_finding_that_it_would_leave(editor, tmp_path):
    (tmp_path / "layers.py").write_text(SQUASH)
    main = editor.open(USES_SQUASH + OWN_WRITE)
    listed = await editor.actions(main, editor.range_of(main, "squash(weights)"))
    assert {action.kind for action in listed if action.edit} == {"quickfix"}


async def test_fix_all_leaves_a_choice_to_the_user(editor):
    uri = editor.open(CARRIED)
    assert await editor.actions(uri, editor.range_of(uri, CARRIED), [FIX_ALL]) == []


async def test_only_the_kinds_asked_for_are_offered(editor):
    uri = editor.open(TWO_WRITES)
    where = editor.range_of(uri, "first += 1")
    assert {action.kind for action in await editor.actions(uri, where)} == {"quickfix", FIX_ALL}
    assert {action.kind for action in await editor.actions(uri, where, ["quickfix"])} == {
        "quickfix"
    }
    assert await editor.actions(uri, where, ["refactor", "source.fix"]) == []


@pytest.mark.parametrize("only", [None, ["quickfix", FIX_ALL], ["quickfix", "source"], [""]])
async def test_the_menu_at_the_cursor_has_fix_all_only_beside_a_safe_fix(editor, only):
    uri = editor.open(CARRIED + TWO_WRITES)

    async def kinds(part, trigger=None):
        listed = await editor.actions(uri, editor.range_of(uri, part), only, trigger)
        return {action.kind for action in listed}

    assert await kinds("import") == set()
    assert await kinds("state = following") == {"quickfix"}
    assert await kinds("first += 1") == {"quickfix", FIX_ALL}
    assert await kinds("first += 1", AUTOMATIC) == {"quickfix"}


@pytest.mark.parametrize("only", [[FIX_ALL], ["source"], ["source.organizeImports", FIX_ALL]])
async def test_a_save_gets_fix_all_wherever_the_cursor_is(editor, only):
    uri = editor.open(TWO_WRITES)
    [action] = await editor.actions(uri, editor.range_of(uri, "import"), only, AUTOMATIC)
    assert action.kind == FIX_ALL


async def test_an_unused_ignore_comment_is_faded_and_has_a_fix_but_no_graph(editor):
    uri = editor.open(ONCE + "# tapecheck: ignore[backward-twice]\n")
    [mark] = await editor.pull(uri)
    assert (mark.code, list(mark.tags)) == ("unused-ignore", [types.DiagnosticTag.Unnecessary])
    assert not any("graph" in action.title for action in await editor.actions(uri, mark.range))
    editor.apply(await editor.preferred_fix(uri, mark.range))
    assert editor.texts[uri].strip() == ONCE.strip()


async def test_nothing_edits_the_json_of_a_closed_notebook(editor, tmp_path):
    cells = (
        "import torch\nfrom layers import squash",
        "y = squash(torch.ones(3, requires_grad=True))\ny += 1\ny.sum().backward()",
    )
    (tmp_path / "trial.ipynb").write_text(notebook_of(*cells))
    layers = "import torch\n\n\ndef squash(x):\n    return torch.tanh(x)\n"
    (tmp_path / "layers.py").write_text(layers)
    uri = editor.open(layers, "layers.py")
    [mark] = loud(await editor.pull(uri))
    assert mark.message.startswith("trial.ipynb:cell 3:2: ")
    edits = [action.edit for action in await editor.actions(uri, mark.range) if action.edit]
    assert {change.text_document.uri for edit in edits for change in edit.document_changes} <= {uri}
