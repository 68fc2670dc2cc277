"""The lens over each backward, and the count that VS Code's status item shows."""

import asyncio
import textwrap

import pytest

from tests.lsp.editor import until
from tests.lsp.programs import AUTOENCODER, ONCE, OPTIONAL, PICKLED

pytestmark = pytest.mark.asyncio(loop_scope="module")

MODELS, LOOP = AUTOENCODER.split("for batch")
LOOP = f"for batch{LOOP}"
IMPORTING = f"import torch\nfrom models import encoder, decoder, optimizer\n{LOOP}"
LIGHTNING_MODULE = """\
import lightning
import torch


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(2, 1)

    def training_step(self, batch, index):
        return self.head(batch).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
"""
FIT = "lightning.Trainer(max_epochs=1).fit(Model(), [torch.ones(1, 2)])\n"


async def shown(editor, uri):
    """Each title, after the rest of the line from where its lens starts."""
    return [
        (
            editor.texts[uri][editor.offset(uri, lens.range.start) :].split("\n")[0],
            lens.command.title,
        )
        for lens in await editor.lenses(uri)
    ]


async def titles(editor, uri):
    return [title for _, title in await shown(editor, uri)]


async def test_a_lens_says_what_is_trained_or_where_track_was_lost(editor, torch_says):
    text = AUTOENCODER + PICKLED + "if False:\n    loss.backward()  # never\n"
    assert torch_says(text) is None
    assert await shown(editor, editor.open(text, "train.py")) == [
        ("loss.backward()", "trains encoder, decoder"),
        ("critic(batch).sum().backward()", "lost track at train.py:13"),
        ("loss.backward()  # never", "not reached; lost track at train.py:15"),
    ]


async def test_a_lens_says_what_does_not_learn_but_leaves_a_teacher_out(editor, torch_says):
    text = textwrap.dedent("""\
        import torch
        body, head, spare, teacher = (torch.nn.Linear(2, 2) for _ in range(4))
        optimizer = torch.optim.SGD(torch.nn.ModuleList([body, head, spare]).parameters())
        x = torch.ones(1, 2)
        size = body(x).norm().item()
        (head(body(x).detach()).dist(teacher(x).detach()) + size).backward()
        optimizer.step()
    """)
    assert torch_says(text) is None
    assert await titles(editor, editor.open(text)) == [
        "trains head; size trains nothing; cut off from body; does not use spare"
    ]


async def test_a_backward_that_only_the_full_analysis_reaches_has_its_lens(editor):
    uri = editor.open(ONCE)
    editor.rewrite(uri, OPTIONAL.replace("energy.backward()\n", "", 1))
    assert await titles(editor, uri) == ["reaches weights; no step applies these gradients"]


async def test_a_click_goes_to_the_gap_even_in_a_file_that_is_not_open(editor, tmp_path):
    (tmp_path / "models.py").write_text(MODELS + PICKLED.replace("critic(batch)", "# "))
    uri = editor.open(f"{IMPORTING}from models import critic\ncritic(batch).sum().backward()\n")
    followed, lost = await editor.lenses(uri)
    assert followed.command.command == ""
    assert lost.command.title == "lost track at models.py:8"
    assert lost.command.command in editor.offer.execute_command_provider.commands
    await editor.execute(lost.command)
    [gap] = editor.client.shown_documents
    assert (gap.uri, gap.selection.start.line) == ((tmp_path / "models.py").as_uri(), 7)


async def test_a_client_that_cannot_be_sent_there_gets_plain_text(start):
    editor = await start(shows_documents=False, refreshes=None)
    _, lost = await editor.lenses(editor.open(AUTOENCODER + PICKLED))
    assert (lost.command.title, lost.command.command) == ("lost track at main.py:13", "")


async def test_each_cell_has_its_own_lenses(editor):
    notebook = editor.open_notebook(("markdown", "# Trial"), MODELS, LOOP, PICKLED)
    cells = editor.notebooks[notebook]
    assert await asyncio.gather(*(shown(editor, cell) for cell in cells)) == [
        [],
        [],
        [("loss.backward()", "trains encoder, decoder")],
        [("critic(batch).sum().backward()", "lost track at cell 4, line 3")],
    ]
    editor.replace(cells[1], ", *decoder.parameters()", "")
    await until(lambda: editor.lens_refreshes)
    assert await titles(editor, cells[2]) == ["trains encoder"]
    editor.delete_cell(notebook, 3)
    assert await titles(editor, cells[2]) == ["trains encoder"]


async def test_a_hidden_backward_is_shown_at_the_call_or_else_at_the_hook(editor, tmp_path):
    uri = editor.open(LIGHTNING_MODULE + FIT, "model.py")
    assert await shown(editor, uri) == [(FIT.strip(), "trains self.head")]
    editor.close(uri)
    (tmp_path / "net.py").write_text(LIGHTNING_MODULE)
    editor.open(f"import lightning, torch\nfrom net import Model\n{FIT}")
    (tmp_path / "main.py").write_text(editor.texts[(tmp_path / "main.py").as_uri()])
    uri = editor.open(LIGHTNING_MODULE, "net.py")
    assert await shown(editor, uri) == [("training_step(self, batch, index):", "trains self.head")]
    hover = await editor.hover(uri, editor.range_of(uri, "training_step").start)
    assert "trains `self.head`" in hover.contents.value


async def test_another_file_refreshes_the_lenses_only_if_it_changes_them(editor, tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    uri, models = editor.open(IMPORTING), editor.open(MODELS, "models.py")
    assert await titles(editor, uri) == ["trains encoder, decoder"]
    editor.replace(models, "lr=0.1", "lr=0.2")
    for _ in range(2):  # the second comes after the server has compared the first
        assert await editor.lenses(models) == []
    assert not editor.lens_refreshes
    editor.rewrite(models, MODELS + "decoder.requires_grad_(False)\n")
    await until(lambda: editor.lens_refreshes)
    assert await titles(editor, uri) == ["trains encoder"]


async def test_a_change_on_disk_refreshes_the_lenses(editor, tmp_path):
    (tmp_path / "models.py").write_text(MODELS)
    uri = editor.open(IMPORTING)
    assert await titles(editor, uri) == ["trains encoder, decoder"]
    (tmp_path / "models.py").write_text(MODELS.replace("*encoder.parameters(), ", ""))
    await until(lambda: editor.lens_refreshes)
    assert await titles(editor, uri) == ["trains decoder"]


async def test_lenses_stay_and_move_while_the_script_does_not_parse(editor):
    uri = editor.open(AUTOENCODER + PICKLED)
    await editor.lenses(uri)
    editor.splice(uri, 0, 0, "def (\n")
    editor.splice(uri, len(editor.texts[uri]), len(editor.texts[uri]), "x = [")
    assert await shown(editor, uri) == [
        ("loss.backward()", "trains encoder, decoder"),
        ("critic(batch).sum().backward()", "lost track at main.py:14"),
    ]
    editor.replace(uri, "loss.backward()", "")
    assert len(await editor.lenses(uri)) == 1


async def test_the_setting_turns_them_off_and_on(editor):
    uri = editor.open(AUTOENCODER)
    for is_on in (False, True):
        assert bool(await editor.lenses(uri)) != is_on
        editor.lens_refreshes.clear()
        editor.configure(codeLens=is_on)
        await until(lambda: editor.lens_refreshes)
    assert await editor.lenses(uri)


async def test_the_status_counts_the_files_own_backward_calls(editor):
    def latest(uri):
        return [(s.followed, s.backwards) for s in editor.statuses if s.uri == uri][-1:]

    uri = editor.open(AUTOENCODER + PICKLED)
    await editor.lenses(uri)
    assert not editor.statuses  # nobody asked for them
    editor.configure(showsStatus=True, codeLens=False)
    await until(lambda: latest(uri) == [(1, 2)])
    editor.rewrite(uri, AUTOENCODER)
    await until(lambda: latest(uri) == [(1, 1)])
    notebook, importer = editor.open_notebook(MODELS, LOOP), editor.open("import main", "b.py")
    await until(lambda: latest(notebook) == [(1, 1)] and latest(importer) == [(0, 0)])
