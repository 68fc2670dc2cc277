import pytest

from tests.lsp.editor import notebook_of, rules
from tests.lsp.programs import (
    BOTH_OPTIONS,
    ONCE,
    SHIFTED,
    SQUASH,
    SQUASH_MENDED,
    TWICE,
    USES_SQUASH,
)

pytestmark = pytest.mark.asyncio(loop_scope="module")

AGAIN, WRITE = ["backward-twice"], ["saved-tensor-modified"]


def write(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.py").write_text(text)


async def test_the_command_lists_each_finding_once_in_the_files_of_check(editor, tmp_path):
    write(tmp_path, layers=SQUASH, first=USES_SQUASH, second=USES_SQUASH, old="print 1\n")
    write(tmp_path, ignored=TWICE, excluded=TWICE)
    (tmp_path / ".gitignore").write_text("ignored.py\n")
    (tmp_path / "tapecheck.toml").write_text('exclude = ["excluded.py"]\n')
    (tmp_path / "trial.ipynb").write_text(notebook_of(ONCE, "\nenergy.backward()"))

    assert await editor.command("listProblems") == {"checked": 4, "unchecked": 1, "findings": 2}
    listed = await editor.lists({"layers.py": WRITE, "trial.ipynb": AGAIN, "old.py": [None]})
    assert listed["layers.py"][0].range.start.line == 5
    assert listed["trial.ipynb"][0].message.startswith("cell 2, line 5: ")
    assert listed["trial.ipynb"][0].range.end.line == 0
    assert listed["old.py"][0].message.startswith("not checked: ")

    await editor.command("clearProblems")
    await editor.lists({})


async def test_the_list_follows_the_disk(editor, tmp_path):
    write(tmp_path, main=USES_SQUASH, gone=TWICE)
    editor.configure(workspaceProblems=True)
    await editor.lists({"gone.py": AGAIN})
    (tmp_path / "gone.py").unlink()
    write(tmp_path, layers=SQUASH)
    await editor.lists({"layers.py": WRITE})
    write(tmp_path, layers=SQUASH_MENDED, new=TWICE)
    await editor.lists({"new.py": AGAIN})
    (tmp_path / "tapecheck.toml").write_text("ignore = 1\n")
    await editor.lists({"layers.py": [None]})
    (tmp_path / "tapecheck.toml").unlink()
    await editor.lists({"new.py": AGAIN})
    editor.configure(workspaceProblems=False)
    await editor.lists({})


async def test_a_change_in_an_imported_file_reaches_the_culprit_in_its_importer(editor, tmp_path):
    main = USES_SQUASH.replace("squash(weights).sum()", "y = squash(weights)\ny += 1\ny.sum()")
    write(tmp_path, main=main, layers="def squash(x):\n    return x + 1\n")
    assert (await editor.command("listProblems"))["findings"] == 0
    write(tmp_path, layers="def squash(x):\n    return x.tanh()\n")
    await editor.lists({"main.py": WRITE})


async def test_a_client_that_pulls_has_a_file_listed_only_while_it_does_not(editor, tmp_path):
    write(tmp_path, main=TWICE)
    await editor.command("listProblems")
    uri = editor.open(TWICE)
    await editor.hover(uri, editor.range_of(uri, "energy").start)
    assert list(editor.listed()) == ["main.py"]
    assert rules(await editor.pull(uri)) == AGAIN
    assert not editor.listed()
    editor.rewrite(uri, ONCE)
    editor.close(uri)  # without saving
    await editor.lists({"main.py": AGAIN})


async def test_a_finding_is_not_listed_beside_an_open_file_that_shows_it(start, tmp_path):
    editor = await start(pulls=False)
    write(tmp_path, main=USES_SQUASH, other=USES_SQUASH, layers=SQUASH)
    await editor.command("listProblems")
    await editor.lists({"layers.py": WRITE})
    main = editor.open(USES_SQUASH)
    await editor.lists({"main.py": WRITE})
    editor.close(main)
    await editor.lists({"layers.py": WRITE})

    layers = editor.open(SQUASH, "layers.py")
    await editor.pushed(layers, WRITE)
    editor.rewrite(layers, SQUASH_MENDED)
    await editor.pushed(layers, [])
    assert not editor.listed()
    editor.close(layers)  # without saving
    await editor.lists({"layers.py": WRITE})


async def test_the_list_follows_the_chosen_launch(editor, tmp_path):
    write(tmp_path, main=SHIFTED)
    assert (await editor.command("listProblems"))["findings"] == 0
    command = " ".join(["python main.py", *BOTH_OPTIONS])
    editor.configure(launches={(tmp_path / "main.py").as_uri(): command})
    await editor.lists({"main.py": WRITE})
