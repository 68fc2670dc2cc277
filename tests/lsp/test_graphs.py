"""The graph of a backward, and the page for a client that cannot show one itself."""

import stat
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.uris import to_fs_path

from tests.lsp.editor import Editor, loud, until
from tests.lsp.programs import CARRIED

pytestmark = pytest.mark.asyncio(loop_scope="module")

SET_UP = """\
import torch

net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
"""
TRAINING = """\
for _ in range(2):
    loss = net(torch.ones(2)).sum()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
"""


async def graph_commands(editor, uri, where, only=None):
    commands = (action.command for action in await editor.actions(uri, where, only))
    return [command for command in commands if command and command.command == "tapecheck.graph"]


async def test_a_backward_is_drawn_from_anywhere_on_its_line(editor, torch_says):
    assert torch_says(SET_UP + TRAINING) is None
    uri = editor.open(SET_UP + TRAINING)
    margin = editor.range_of(uri, "    loss.backward").start
    [command] = await graph_commands(editor, uri, types.Range(margin, margin))
    graph = await editor.execute(command)
    assert graph["title"] == "backward on line 7" and "trains <code>net</code>" in graph["html"]
    assert sorted(each["range"]["start"]["line"] + 1 for each in graph["locations"]) == [3, 6, 7, 8]

    assert not await graph_commands(editor, uri, editor.range_of(uri, "optimizer.step"))
    assert not await graph_commands(editor, uri, editor.range_of(uri, TRAINING), ["quickfix"])
    editor.rewrite(uri, SET_UP)
    assert await editor.execute(command) is None


async def test_of_two_on_a_line_the_one_at_the_cursor_is_drawn(editor):
    uri = editor.open(
        f"{SET_UP}free = torch.ones(1, requires_grad=True)\n"
        "net(torch.ones(2)).backward(); free.sum().backward()\n"
    )
    [command] = await graph_commands(editor, uri, editor.range_of(uri, "free"))
    assert "reaches <code>free</code>" in (await editor.execute(command))["html"]


async def test_boxes_lead_to_their_cells(editor):
    first, second = editor.notebooks[editor.open_notebook(SET_UP, TRAINING)]
    assert not await graph_commands(editor, first, editor.range_of(first, SET_UP))
    [command] = await graph_commands(editor, second, editor.range_of(second, "backward"))
    places = [each["uri"] for each in (await editor.execute(command))["locations"]]
    assert (places.count(first), places.count(second)) == (1, 3)


async def test_a_framework_is_drawn_from_its_start_and_from_its_training_step(editor):
    uri = editor.open(
        "import lightning as L\nimport torch\n"
        "class Net(L.LightningModule):\n"
        "    def __init__(self):\n"
        "        super().__init__()\n"
        "        self.head = torch.nn.Linear(2, 1)\n"
        "    def training_step(self, batch):\n"
        "        return self.head(batch).sum()\n"
        "    def configure_optimizers(self):\n"
        "        return torch.optim.Adam(self.parameters())\n"
        "L.Trainer().fit(Net(), [torch.ones(2)])\n"
    )
    for word in ("fit", "training_step"):
        [command] = await graph_commands(editor, uri, editor.range_of(uri, word))
        assert "trains <code>self.head</code>" in (await editor.execute(command))["html"]


@pytest.mark.parametrize("shows_documents", [True, False])
async def test_another_client_gets_a_private_file_while_the_server_runs(tmp_path, shows_documents):
    editor = await Editor.start(shows_documents=shows_documents)
    try:
        editor.enter(tmp_path)
        editor.configure(showsGraphs=False)
        uri = editor.open(CARRIED)
        [finding] = loud(await editor.pull(uri))
        [command] = await graph_commands(editor, uri, finding.range)
        assert await editor.execute(command) is None
        if shows_documents:
            [shown] = editor.client.shown_documents
            assert shown.external and not editor.client.messages
            page = Path(to_fs_path(shown.uri))
        else:
            [told] = await until(lambda: editor.client.messages)
            page = Path(told.message.removeprefix("open ").partition(" in a browser")[0])
        assert "is-culprit" in page.read_text()
        assert stat.S_IMODE(page.parent.stat().st_mode) == 0o700
    finally:
        await editor.stop()
    assert not page.parent.exists()
