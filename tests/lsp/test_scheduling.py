"""Work that would never end shows what gives way to what, with no timing involved."""

import asyncio
import sys
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException, JsonRpcInternalError

from tests.lsp.editor import PATIENCE_SECONDS, rules, until
from tests.lsp.programs import ONCE, TWICE

pytestmark = pytest.mark.asyncio(loop_scope="module")

STALLING = (sys.executable, "-P", str(Path(__file__).with_name("stalling_server.py")))


async def stalled(folder):
    await asyncio.sleep(0)  # a request that was made a task goes out first
    await until((folder / "main.stalled").exists)


async def test_newer_text_cancels_a_pull_which_is_then_answered_for_it(start, tmp_path):
    editor = await start(command=STALLING)
    uri = editor.open(ONCE + "# stall FIRST")
    pull = asyncio.create_task(editor.pull(uri))
    await stalled(tmp_path)
    editor.rewrite(uri, TWICE)
    assert rules(await pull) == ["backward-twice"]


async def test_a_hover_does_not_wait_for_the_check_of_another_file(start, tmp_path):
    editor = await start(command=STALLING)
    hovered, checked = editor.open(ONCE, "other.py"), editor.open(TWICE + "# stall FIRST")
    pull = asyncio.create_task(editor.pull(checked))
    await stalled(tmp_path)
    assert await editor.hover(hovered, editor.range_of(hovered, "energy").start)
    editor.rewrite(checked, TWICE)
    assert rules(await pull) == ["backward-twice"]


async def test_a_cancelled_request_is_answered_and_its_work_is_dropped(start, tmp_path):
    editor = await start(command=STALLING)
    uri = editor.open(TWICE + "# stall QUICK")
    params = types.CodeActionParams(
        types.TextDocumentIdentifier(uri), editor.range_of(uri, TWICE), types.CodeActionContext([])
    )
    protocol = editor.client.protocol
    reply = asyncio.create_task(
        protocol.send_request_async(types.TEXT_DOCUMENT_CODE_ACTION, params, msg_id="slow")
    )
    await stalled(tmp_path)
    protocol.notify(types.CANCEL_REQUEST, types.CancelParams("slow"))
    with pytest.raises(JsonRpcException) as refusal:
        await asyncio.wait_for(reply, PATIENCE_SECONDS)
    assert refusal.value.code == types.LSPErrorCodes.RequestCancelled
    # This would wait for ever behind the other.
    assert await editor.hover(uri, editor.range_of(uri, "energy").start)


async def test_nothing_is_published_for_replaced_text(start, tmp_path):
    editor = await start(command=STALLING, pulls=False)
    uri = editor.open(TWICE + "# stall FIRST")
    await stalled(tmp_path)
    editor.rewrite(uri, ONCE)
    await editor.pushed(uri, [])
    assert [each.version for each in editor.published] == [editor.versions[uri]]


async def test_a_code_action_on_replaced_text_is_refused(start, tmp_path):
    editor = await start(command=STALLING)
    uri = editor.open(TWICE)
    editor.rewrite(uri, TWICE + "# stall QUICK # stall FULL")
    actions = asyncio.create_task(editor.actions(uri, editor.range_of(uri, TWICE)))
    await stalled(tmp_path)
    editor.rewrite(uri, ONCE)
    with pytest.raises(JsonRpcException) as refusal:
        await actions
    assert refusal.value.code == types.LSPErrorCodes.ContentModified


async def test_background_work_gives_way_to_a_request_and_then_goes_on(start, tmp_path):
    editor = await start(command=STALLING)
    uri = editor.open(ONCE)
    editor.rewrite(uri, TWICE + "# stall FULL")
    await stalled(tmp_path)
    assert rules(await editor.pull(uri)) == ["backward-twice"]
    assert await editor.actions(uri, editor.range_of(uri, TWICE))
    (tmp_path / "main.stalled").unlink(missing_ok=True)
    await stalled(tmp_path)


async def test_lenses_give_way_to_diagnostics_and_are_answered_for_the_latest_text(start, tmp_path):
    editor = await start(command=STALLING)
    uri = editor.open(ONCE + "# stall flow")
    lenses = asyncio.create_task(editor.lenses(uri))
    await stalled(tmp_path)
    assert await editor.pull(uri) == []
    editor.rewrite(uri, TWICE + "# stall flow")
    assert rules(await editor.pull(uri)) == ["backward-twice"]
    assert not lenses.done()
    editor.rewrite(uri, "\n" + ONCE)
    assert [lens.range.start.line for lens in await lenses] == [5]


async def test_lenses_that_wait_are_answered_when_their_document_closes(start, tmp_path):
    editor = await start(command=STALLING)
    uri = editor.open(ONCE + "# stall FULL")
    lenses = asyncio.create_task(editor.lenses(uri))
    await stalled(tmp_path)
    editor.close(uri)
    assert await lenses == []


async def test_long_work_reports_progress(start):
    editor = await start(command=STALLING, pulls=False)
    uri = editor.open(ONCE + "# stall FULL", "slow.py")

    def begun():
        reports = editor.client.progress_reports.values()
        return [each for each in reports if each and each[0].message == "checking slow.py"]

    reports = (await until(begun))[0]
    assert reports[0].kind == "begin"
    editor.rewrite(uri, ONCE)
    await until(lambda: reports[-1].kind == "end")


async def test_an_internal_error_is_shown_and_logged_once(start):
    editor = await start(command=STALLING)
    uri = editor.open("# internal")
    for _ in range(2):
        assert [each.message for each in await editor.pull(uri)] == ["a planted fault"]
    [logged] = editor.client.log_messages
    editor.client.log_messages.clear()
    assert "main.py: a planted fault" in logged.message


async def test_a_crash_in_the_analysis_costs_one_answer(start):
    editor = await start(command=STALLING)
    uri = editor.open("# raise")
    with pytest.raises(JsonRpcInternalError):
        await editor.pull(uri)
    editor.rewrite(uri, TWICE)
    assert rules(await editor.pull(uri)) == ["backward-twice"]


def cancel_the_progress_of(editor, message):
    """False until the server has begun it."""
    for token, reports in editor.client.progress_reports.items():
        if reports and message in reports[0].message and reports[0].cancellable:
            params = types.WorkDoneProgressCancelParams(token)
            editor.client.protocol.notify(types.WINDOW_WORK_DONE_PROGRESS_CANCEL, params)
            return True
    return False


async def test_the_workspace_s_check_holds_up_no_open_file_and_can_be_cancelled(start, tmp_path):
    editor = await start(command=STALLING)
    (tmp_path / "first.py").write_text(TWICE)
    (tmp_path / "main.py").write_text("# stall FULL")
    summary = asyncio.create_task(editor.command("listProblems"))
    await stalled(tmp_path)
    await editor.lists({"first.py": ["backward-twice"]})
    uri = editor.open(TWICE, "open.py")
    assert rules(await editor.pull(uri)) == ["backward-twice"]
    assert await editor.lenses(uri)
    await until(lambda: cancel_the_progress_of(editor, "of 2 files"))
    assert await summary is None
    await editor.lists({})


@pytest.mark.parametrize(
    ("text", "cause"), [("# raise", "ZeroDivisionError"), ("# die", "process")]
)
async def test_a_fault_costs_the_workspace_s_check_one_file(start, tmp_path, text, cause):
    editor = await start(command=STALLING)
    (tmp_path / "main.py").write_text(text)
    (tmp_path / "other.py").write_text(TWICE)
    assert await editor.command("listProblems") == {"checked": 1, "unchecked": 1, "findings": 1}
    assert cause in editor.listed()["main.py"][0].message


async def test_the_search_for_a_culprit_shows_progress_and_can_be_cancelled(start, tmp_path):
    editor = await start(command=STALLING)
    uri = editor.open(TWICE)
    explanation = asyncio.create_task(editor.command("why", {"log": "", "near": uri}))
    await stalled(tmp_path)
    await until(lambda: cancel_the_progress_of(editor, "culprit"))
    with pytest.raises(JsonRpcException) as refusal:
        await explanation
    assert refusal.value.code == types.LSPErrorCodes.RequestCancelled
    assert rules(await editor.pull(uri)) == ["backward-twice"]
