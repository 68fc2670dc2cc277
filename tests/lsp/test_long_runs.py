"""Where runs are long, a first answer comes early, and the rest follows without being asked for."""

import pytest

from tests.lsp.editor import rules, until
from tests.lsp.programs import DEEP, DEEP_SHOWN, DEEP_TWICE

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_each_answer_is_for_its_own_edit(start):
    editor = await start()
    uri = editor.open(DEEP)
    assert await editor.pull(uri) == []
    for text, expected in [(DEEP_TWICE, {"backward-twice"}), (DEEP, set())] * 3:
        editor.rewrite(uri, text)
        assert set(rules(await editor.pull(uri))) == expected


async def test_what_lies_further_from_the_edit_follows(start):
    editor = await start(pulls=False)
    uri = editor.open(DEEP)
    await editor.pushed(uri, [])
    editor.published.clear()
    editor.rewrite(uri, DEEP_SHOWN)
    await editor.pushed(uri, ["needs-detach"])
    assert [rules(each.diagnostics) for each in editor.published] == [[], ["needs-detach"]]


async def test_a_finding_does_not_flicker_while_other_code_is_typed(start):
    editor = await start(pulls=False)
    uri = editor.open(DEEP_SHOWN)
    await editor.pushed(uri, ["needs-detach"])
    editor.published.clear()
    for number in range(3):
        editor.rewrite(uri, DEEP_SHOWN.replace("pow(2)", f"pow({number + 3})"))
        await editor.pushed(uri, ["needs-detach"])
    assert all(rules(each.diagnostics) == ["needs-detach"] for each in editor.published)


async def test_a_finding_of_a_first_answer_has_its_fix(start):
    editor = await start()
    uri = editor.open(DEEP)
    await editor.pull(uri)
    scaled = "            (error * scale).backward()\n"
    editor.rewrite(uri, DEEP.replace(scaled, scaled * 2))
    [finding] = [each for each in await editor.pull(uri) if rules([each])]
    editor.apply(await editor.preferred_fix(uri, finding.range))
    assert await editor.pull(uri) == []


async def test_a_client_that_pulls_is_told_to_come_for_the_rest(start):
    editor = await start()
    uri = editor.open(DEEP)
    await editor.pull(uri)
    editor.rewrite(uri, DEEP_SHOWN)
    if not await editor.pull(uri):  # unless it came late enough for all of it
        await until(lambda: editor.client.diagnostic_refresh_count)
    assert rules(await editor.pull(uri)) == ["needs-detach"]
