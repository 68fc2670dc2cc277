"""Real git judges which files are ignored."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tapecheck.source.walking import Walk
from trees import plant

FOLDERS = ["", "a/", "b/", "a/a/", "a/b/", "a/b/c/", "a.py.d/", "a /", "[a]/", "b/x.py/"]
NAMES = ["a.py", "b.py", "ab.py", "A1.py", "é.py", "#a.py", "!a.py", "a b.py", "*.py", "]-.py"]
FILES = [folder + name for folder in FOLDERS for name in NAMES]
ATOMS = [
    *["a", "b", "c", ".py", ".py", "*", "*", "?", "??", "é", " ", "#", "!", "-", "]", "[", "\\"],
    *["\\ ", "\\#", "\\!", "\\*", "\\[", "\\a", "[ab]", "[!a]", "[^b]", "[a-c]", "[c-a]", "[]a]"],
    *["[a-]", "[\\]]", "[+-0]", "[[:upper:]]", "[[:alpha:][:digit:]]", "[![:bad:]]", "[[:a]"],
]
# What `a**/b` matches has changed between versions of git.
mixed = st.lists(st.sampled_from(ATOMS), max_size=3).map("".join).filter(lambda n: "**" not in n)
names = st.sampled_from(["a", "b", "*", "**", "***", "*.py", "a.py", "x.py", "**.py"]) | mixed
patterns = st.tuples(
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(names, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", "*", ".py"]),
    st.sampled_from(["", "", "  ", "\r", "\t"]),
).map("".join)
IGNORE_FILES = [".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude"]
ignores = st.fixed_dictionaries(
    dict.fromkeys(IGNORE_FILES, st.lists(patterns, max_size=4).map("\n".join))
)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("HOME", str(home := tmp_path_factory.mktemp("home")))
    return home


def git(folder, *arguments):
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)


def repository(folder, files):
    git(plant(folder, files), "init", "--quiet")
    return folder


def agreed(folder):
    """The scripts that both the walk and git find."""
    listed = git(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    walked = sorted(file.relative_to(folder).as_posix() for file in Walk(folder).files)
    assert walked == sorted(name for name in listed if name.endswith(".py"))
    return walked


@pytest.fixture(scope="module")
def tree():
    with tempfile.TemporaryDirectory() as folder:
        yield repository(Path(folder), FILES)


@settings(
    max_examples=500,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(ignores)
@example({**dict.fromkeys(IGNORE_FILES, ""), ".gitignore": "a/**\n!a/b/\n!a/b/*.py\na\\ "})
def test_the_walk_agrees_with_git(tree, contents):
    if any(name.startswith("a/") for name in agreed(plant(tree, contents))):
        agreed(tree / "a")  # a folder that is named inherits the patterns above it


def test_a_list_of_what_to_keep(tmp_path):
    files = {".gitignore": "*\n!*/\n!*.py\n", "src/train.py": "", "src/notes.ipynb": ""}
    assert agreed(repository(tmp_path, files)) == ["src/train.py"]
    assert Walk(tmp_path).files == [tmp_path / "src/train.py"]


def test_a_pattern_with_many_stars_ends(tmp_path):
    files = {".gitignore": "*a" * 40 + "b\n" + "**/a/" * 20 + "b", "a/" * 40 + "a" * 99 + ".py": ""}
    assert len(Walk(plant(tmp_path, files)).files) == 1


@pytest.mark.parametrize(
    ("personal", "kept"),
    [
        ({".config/git/ignore": "a.py\nb.py"}, ["b.py", "c.py"]),
        ({".gitconfig": '[Core]\n\texcludesFile = "~/my ignores" # mine', "my ignores": "c.py"},
         ["a.py", "b.py"]),
        ({".gitconfig": "[other]\nexcludesfile = ~/ignores", "ignores": "c.py"},
         ["a.py", "b.py", "c.py"]),
    ],
)  # fmt: skip
def test_the_users_own_patterns_count_least(tmp_path, home, personal, kept):
    plant(home, personal)
    files = {".gitignore": "!b.py", "a.py": "", "b.py": "", "c.py": ""}
    assert agreed(repository(tmp_path, files)) == kept


def test_a_worktree_shares_its_repositorys_patterns(tmp_path):
    main = plant(repository(tmp_path / "main", ["README"]), {".git/info/exclude": "a.py"})
    git(main, "commit", "--quiet", "--allow-empty", "-m", "Start")
    git(main, "worktree", "add", "--quiet", "../other")
    assert agreed(plant(tmp_path / "other", ["a.py", "b.py"])) == ["b.py"]


def test_a_linked_gitignore_is_not_followed(tmp_path):
    repository(tmp_path, {"patterns": "a.py", "a.py": ""})
    (tmp_path / ".gitignore").symlink_to("patterns")
    assert agreed(tmp_path) == ["a.py"]
