from tapecheck.source import walking
from tapecheck.workspace.discovery import discover
from tapecheck.workspace.report import NoteKind
from trees import plant


def found(root, *names):
    return [f.relative_to(root).as_posix() for f in discover([root / n for n in names]).files]


def test_gitignore_is_read_as_git_reads_it(tmp_path):
    ignores = {
        ".gitignore": "\ufeffruns/\r\n/top.py\r\n*_gen.py\r\nbad\\\r\n",
        ".git/info/exclude": "mine.py",
        "a/.gitignore": "!kept_gen.py\nlocal.py",
        "nested/.git": "",
    }
    plant(tmp_path, ignores)
    names = "top.py mine.py local.py x.txt runs/r.py nested/n_gen.py"
    plant(tmp_path, f"{names} a/top.py a/local.py a/x_gen.py a/kept_gen.py a/n.ipynb".split())
    in_a = ["a/kept_gen.py", "a/n.ipynb", "a/top.py"]
    assert found(tmp_path, ".") == ["local.py", *in_a, "nested/n_gen.py"]
    assert found(tmp_path, "a") == in_a
    assert found(tmp_path, "runs", "top.py", "x.txt") == ["top.py", "x.txt", "runs/r.py"]


def test_environments_hidden_folders_and_links_are_passed_over(tmp_path):
    names = """train.py any/pyvenv.cfg any/a.py conda/conda-meta/history conda/a.py env/maze.py
        .ipynb_checkpoints/a.ipynb lib/site-packages/a.py node_modules/a.py"""
    plant(tmp_path, names.split())
    (tmp_path / "env/loop").symlink_to(tmp_path)
    (tmp_path / "alias.py").symlink_to("train.py")
    (tmp_path / "dangling.py").symlink_to("nowhere")
    assert found(tmp_path, ".", "train.py") == ["train.py", "env/maze.py"]
    assert found(tmp_path, "lib/site-packages") == ["lib/site-packages/a.py"]


def test_exclude_holds_for_named_files_too(tmp_path):
    plant(tmp_path, {"tapecheck.toml": "exclude = ['old/']", "bad/tapecheck.toml": "?"})
    plant(tmp_path, ["a.py", "old/b.py", "bad/c.py"])
    assert found(tmp_path, ".") == ["a.py", "bad/c.py"]
    assert discover([tmp_path / "old/b.py"]).excluded == [tmp_path / "old/b.py"]


def test_data_folders_are_skipped_with_a_note_and_their_neighbours_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(walking, "MAX_FOLDER_ENTRIES", 30)
    monkeypatch.setattr(walking, "MAX_ENTRIES_WITHOUT_CODE", 20)
    monkeypatch.setattr(walking, "_MOST_COUNTED_PER_SUBFOLDER", 5)
    plant(tmp_path, [f"p/flat/{n}.jpg" for n in range(31)])
    plant(tmp_path, [f"p/classes/{c}/{n}.jpg" for c in range(9) for n in range(9)])
    plant(tmp_path, ["p/flat/load.py", "p/src/train.py"])
    assert found(tmp_path, ".") == ["p/src/train.py"]
    notes = [(note.kind, note.path.name) for note in discover([tmp_path]).notes]
    assert notes == [(NoteKind.LIMIT, "classes"), (NoteKind.LIMIT, "flat")]
    assert found(tmp_path, "p/flat") == ["p/flat/load.py"]


def test_a_suffix_may_be_in_capitals(tmp_path):
    plant(tmp_path, ["TRAIN.PY", "Plots.IPYNB"])
    assert found(tmp_path, ".") == ["Plots.IPYNB", "TRAIN.PY"]
