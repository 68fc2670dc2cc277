"""However a client names a file, it is checked among the files that lie beside it."""

import os
import socket

import pytest

from tests.lsp.editor import HINT, Editor, loud, rules
from tests.lsp.programs import ONCE, SQUASH, SQUASH_MENDED, TWICE, USES_SQUASH

pytestmark = pytest.mark.asyncio(loop_scope="module")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def on_host(host, path):
    return path.as_uri().replace("file://", f"file://{host}")


@pytest.mark.parametrize(
    "host",
    ["localhost", "LocalHost", socket.gethostname()],
    ids=["localhost", "other case", "own name"],
)
async def test_a_uri_may_name_this_machine(editor, tmp_path, host):
    folder = tmp_path / "my work"
    write(folder / "layers.py", SQUASH)
    write(folder / "main.py", USES_SQUASH)
    main = editor.open(USES_SQUASH, on_host(host, folder / "main.py"))
    assert rules(await editor.pull(main)) == ["saved-tensor-modified"]

    layers = editor.open(SQUASH, on_host(host, folder / "layers.py"))
    [hint, *_] = await editor.pull(main)
    assert (hint.severity, hint.related_information[0].location.uri) == (HINT, layers)
    [finding] = loud(await editor.pull(layers))
    editor.apply(await editor.preferred_fix(layers, finding.range))
    assert editor.texts[layers] == SQUASH_MENDED
    assert await editor.pull(main) == []


async def test_a_file_on_another_machine_is_checked_alone(editor, tmp_path):
    write(tmp_path / "layers.py", SQUASH)
    uri = editor.open(USES_SQUASH + TWICE, on_host("elsewhere.invalid", tmp_path / "main.py"))
    assert rules(await editor.pull(uri)) == ["backward-twice"]


async def test_two_uris_of_one_file_keep_their_own_findings(editor, tmp_path):
    write(tmp_path / "sub" / "layers.py", SQUASH)
    first = editor.open(TWICE, "sub/main.py")
    second = editor.open(USES_SQUASH, on_host("localhost", tmp_path / "sub" / "main.py"))
    assert rules(await editor.pull(first)) == ["backward-twice"]
    assert rules(await editor.pull(second)) == ["saved-tensor-modified"]
    editor.close(first)
    editor.rewrite(second, ONCE + TWICE)
    assert rules(await editor.pull(second)) == ["backward-twice"]


@pytest.mark.parametrize(
    "name",
    [
        "sub/a.ipynb",
        ".virtual_documents/sub/a.ipynb",
        ".virtual_documents/sub/a.ipynb.python-python.py",
    ],
)
async def test_jupyterlab_sends_a_notebook_as_one_text(editor, tmp_path, name):
    write(tmp_path / "sub" / "layers.py", SQUASH)
    uri = editor.open(USES_SQUASH, name)
    [finding] = loud(await editor.pull(uri))
    assert finding.code == "saved-tensor-modified"
    places = {each.location.uri for each in finding.related_information}
    assert places == {uri, (tmp_path / "sub" / "layers.py").as_uri()}


async def test_the_settings_of_a_mirrored_notebook_go_by_its_real_place(editor, tmp_path):
    write(tmp_path / "tapecheck.toml", 'exclude = ["/drafts/"]')
    draft = editor.open(TWICE, ".virtual_documents/drafts/a.ipynb")
    final = editor.open(TWICE, ".virtual_documents/final/a.ipynb")
    assert await editor.pull(draft) == []
    assert rules(await editor.pull(final)) == ["backward-twice"]


@pytest.mark.parametrize("renamed", ["", ".cache/mirror"])
async def test_jupyterlab_may_give_its_mirror_as_the_root(tmp_path, renamed):
    mirror = tmp_path / (renamed or ".virtual_documents")
    write(tmp_path / "layers.py", SQUASH)  # only the root says that this is part of the project
    editor = await Editor.start(root=mirror, env=os.environ | {"JP_LSP_VIRTUAL_DIR": renamed})
    try:
        uri = editor.open(USES_SQUASH, (mirror / "sub" / "a.ipynb").as_uri())
        assert rules(await editor.pull(uri)) == ["saved-tensor-modified"]
    finally:
        await editor.stop()
