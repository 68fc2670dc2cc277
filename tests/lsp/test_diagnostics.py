import pytest
from lsprotocol import types

from tests.lsp.editor import HINT, loud, rules, until
from tests.lsp.programs import CARRIED, ONCE, OPTIONAL, SQUASH, SQUASH_MENDED, TWICE, USES_SQUASH

pytestmark = pytest.mark.asyncio(loop_scope="module")

ERROR = types.DiagnosticSeverity.Error


async def test_the_culprit_is_underlined_and_the_story_is_hinted(editor):
    uri = editor.open(CARRIED)
    found = await editor.pull(uri)
    [culprit] = loud(found)
    assert (culprit.code, culprit.source, culprit.severity) == (
        "backward-twice",
        "tapecheck",
        ERROR,
    )
    assert editor.text_at(uri, culprit.range) == "state = following"
    story = [editor.text_at(uri, each.location.range) for each in culprit.related_information]
    assert "error.backward()" in story
    hints = [each for each in found if each.severity == HINT]
    assert {editor.text_at(uri, hint.range) for hint in hints} == set(story) - {"state = following"}
    assert all(hint.related_information[0].location.range == culprit.range for hint in hints)


async def test_a_client_that_pulls_is_told_to_pull_again_and_is_never_pushed_to(editor):
    assert editor.offer.diagnostic_provider
    uri = editor.open(ONCE)
    assert await editor.pull(uri) == []
    editor.rewrite(uri, OPTIONAL)
    await until(lambda: editor.client.diagnostic_refresh_count)
    assert rules(await editor.pull(uri)) == ["backward-twice"]
    assert editor.published == []


@pytest.mark.parametrize(
    "abilities",
    [{"pulls": False}, {"refreshes": None}, {"refreshes": False}],
    ids=["no pull", "no word of refresh", "no refresh"],
)
async def test_a_client_that_cannot_be_told_to_pull_is_pushed_to(start, abilities):
    editor = await start(**abilities)
    assert editor.offer.diagnostic_provider is None
    uri = editor.open(TWICE)
    await editor.pushed(uri, ["backward-twice"])
    editor.rewrite(uri, ONCE)
    await editor.pushed(uri, [])
    editor.rewrite(uri, OPTIONAL)
    await editor.pushed(uri, ["backward-twice"])
    editor.close(uri)
    await until(lambda: not editor.published[-1].diagnostics)
    assert editor.client.diagnostic_refresh_count == 0


async def test_a_pull_that_was_not_offered_withholds_no_push(start, tmp_path):
    editor = await start(refreshes=None)
    (tmp_path / "layers.py").write_text(SQUASH_MENDED)
    uri = editor.open(USES_SQUASH)
    await editor.pushed(uri, [])
    (tmp_path / "layers.py").write_text(SQUASH)
    assert rules(await editor.pull(uri)) == ["saved-tensor-modified"]
    await editor.pushed(uri, ["saved-tensor-modified"])


async def test_an_open_and_a_save_get_the_full_analysis(editor):
    assert rules(await editor.pull(editor.open(OPTIONAL, "opened.py"))) == ["backward-twice"]
    uri = editor.open(ONCE)
    editor.rewrite(uri, OPTIONAL)
    editor.save(uri)
    assert rules(await editor.pull(uri)) == ["backward-twice"]


async def test_what_the_full_analysis_found_does_not_flicker(editor):
    uri = editor.open(OPTIONAL)
    await editor.pull(uri)
    editor.replace(uri, "weights = ", "size = 3\nweights = ")
    assert rules(await editor.pull(uri)) == ["backward-twice"]


async def test_findings_move_with_the_edits_while_the_script_does_not_parse(editor):
    uri = editor.open(CARRIED)
    before = await editor.pull(uri)
    texts = [editor.text_at(uri, each.range) for each in before]
    editor.splice(uri, 0, 0, "def half(\n\n")
    editor.replace(uri, "    optimizer.step()\n", "    optimizer.step()\n    state = (\n")
    editor.rewrite(uri, editor.texts[uri] + "x = [\n")
    after = await editor.pull(uri)
    assert [editor.text_at(uri, each.range) for each in after] == texts
    assert await editor.actions(uri, loud(after)[0].range) == []
    editor.replace(uri, "    state = following\n", "")
    assert await editor.pull(uri) == []


async def test_a_script_that_never_parsed_gets_one_note(editor):
    uri = editor.open(TWICE + "def half(:\n")
    [note] = await editor.pull(uri)
    assert (note.code, note.severity) == (None, types.DiagnosticSeverity.Information)
    assert note.range.start.line == TWICE.count("\n")
    editor.replace(uri, "def half(:\n", "")
    assert rules(await editor.pull(uri)) == ["backward-twice"]


async def test_the_raising_line_stands_in_for_a_culprit_whose_file_is_closed(editor, tmp_path):
    (tmp_path / "layers.py").write_text(SQUASH)
    (tmp_path / "main.py").write_text(USES_SQUASH)
    main = editor.open(USES_SQUASH)
    [stand_in] = loud(await editor.pull(main))
    assert "backward()" in editor.text_at(main, stand_in.range)
    assert stand_in.message.startswith("layers.py:6: ")
    assert stand_in.related_information[0].location.uri == (tmp_path / "layers.py").as_uri()

    layers = editor.open(SQUASH, "layers.py")
    [culprit] = loud(await editor.pull(layers))
    assert editor.text_at(layers, culprit.range) == "y += 1"
    assert {each.severity for each in await editor.pull(main)} == {HINT}


async def test_an_edit_in_one_file_updates_another(start):
    editor = await start(pulls=False)
    layers, main = editor.open(SQUASH, "layers.py"), editor.open(USES_SQUASH)

    def shown_in_main():
        return [each.diagnostics for each in editor.published if each.uri == main][-1:]

    await until(lambda: any(shown_in_main()))
    editor.rewrite(layers, SQUASH_MENDED)
    await until(lambda: not any(shown_in_main()))


@pytest.mark.parametrize("abilities", [{"pulls": False}, {"refreshes": None}], ids=str)
async def test_changes_on_disk_are_noticed_without_a_watcher(start, tmp_path, abilities):
    editor = await start(**abilities)
    (tmp_path / "layers.py").write_text(SQUASH_MENDED)
    uri = editor.open(USES_SQUASH)
    await editor.pushed(uri, [])
    (tmp_path / "layers.py").write_text(SQUASH)
    await editor.pushed(uri, ["saved-tensor-modified"])
    (tmp_path / "tapecheck.toml").write_text('ignore = ["saved-tensor-modified"]')
    await editor.pushed(uri, [])


async def test_wrong_settings_are_named(editor, tmp_path):
    (tmp_path / "tapecheck.toml").write_text('ignore = ["backward-twise"]')
    [note] = await editor.pull(editor.open(TWICE))
    assert "tapecheck.toml" in note.message and "backward-twise" in note.message


async def test_a_wrong_editor_setting_is_named(editor):
    editor.configure(inlayHints="loud")
    [warning] = await until(lambda: editor.client.messages)
    assert "inlayHints" in warning.message and "loud" in warning.message


async def test_untitled_documents_are_kept_apart(editor):
    first, second = editor.open(TWICE, "untitled:Untitled-1"), editor.open(ONCE, "git:/Untitled-1")
    [finding] = loud(await editor.pull(first))
    assert {each.location.uri for each in finding.related_information} == {first}
    assert await editor.pull(second) == []


@pytest.mark.parametrize(
    "text",
    ["x = 1\ud83d\n", "x = 1\0\n", "x = 1\n" * 400_000],
    ids=["half a surrogate pair", "NUL", "too large"],
)
async def test_text_that_cannot_be_checked_gets_a_note(editor, text):
    found = await editor.pull(editor.open(TWICE + text))
    assert [each.code for each in found] == [None]
    assert rules(await editor.pull(editor.open(TWICE, "other.py"))) == ["backward-twice"]
