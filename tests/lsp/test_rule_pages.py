from pathlib import Path

import pytest
from pygls.exceptions import JsonRpcInvalidParams
from pygls.uris import to_fs_path

from tests.lsp.editor import loud
from tests.lsp.programs import TWICE

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def test_a_finding_links_to_its_page_on_disk_and_an_action_opens_it(editor):
    uri = editor.open(TWICE)
    [mark] = loud(await editor.pull(uri))
    page = Path(to_fs_path(mark.code_description.href)).read_text(encoding="utf-8")
    assert page.startswith("# backward-twice")
    assert "Trying to backward through the graph a second time" in page
    [action] = [a for a in await editor.actions(uri, mark.range) if a.title.startswith("Read")]
    await editor.execute(action.command)
    assert [each.uri for each in editor.client.shown_documents] == [mark.code_description.href]


async def test_only_a_rule_s_page_is_opened(editor):
    with pytest.raises(JsonRpcInvalidParams):
        await editor.command("showRule", editor.open(TWICE))
