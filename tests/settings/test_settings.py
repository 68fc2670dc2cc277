import pytest

from tapecheck.checks.catalogue import RULES
from tapecheck.checks.findings import Severity
from tapecheck.workspace.settings import BadSettings, SettingsFinder
from trees import plant


def severity(root, file, rule, finder=None):
    path = root / file
    return (finder or SettingsFinder()).for_file(path).severity(rule, path, Severity.WARNING)


def test_every_rule_is_on_by_default(tmp_path):
    assert {severity(tmp_path, "a.py", rule) for rule in RULES} == {Severity.WARNING}


def test_every_key(tmp_path):
    text = """\ufeff[tool.tapecheck]\r
    select = ["no-graph", "needs-detach", "not-a-leaf"]
    ignore = ["not-a-leaf"]
    exclude = ["old/", "./top.py", "*.ipynb", "!keep.ipynb"]
    search-paths = ["lib", "../shared"]
    severities = { no-graph = "info" }
    per-file-ignores = { "tests/*" = ["needs-detach"] }
    """
    plant(tmp_path, {"pyproject.toml": text})
    assert severity(tmp_path, "a.py", "no-graph") is Severity.INFO
    assert severity(tmp_path, "a.py", "needs-detach") is Severity.WARNING
    assert severity(tmp_path, "tests/unit/a.py", "needs-detach") is None
    assert severity(tmp_path, "a.py", "not-a-leaf") is None
    assert severity(tmp_path, "a.py", "backward-twice") is None
    settings = SettingsFinder().for_file(tmp_path / "a.py")
    assert settings.search_paths == (tmp_path / "lib", tmp_path.parent / "shared")
    names = ["x/old/a.py", "top.py", "x/top.py", "x/a.ipynb", "keep.ipynb", "older.py"]
    excluded = [name for name in names if settings.excludes(tmp_path / name)]
    assert excluded == ["x/old/a.py", "top.py", "x/a.ipynb"]


def test_the_nearest_file_that_speaks_of_tapecheck_wins(tmp_path):
    files = {
        "tapecheck.toml": "ignore = ['no-graph']",
        "pyproject.toml": "[tool.tapecheck]",
        "own/pyproject.toml": "[tool.tapecheck]",
        "other/pyproject.toml": "[project]\ndependencies = ['tapecheck']",
        "broken/pyproject.toml": "[tool.ruff",
    }
    plant(tmp_path, files)
    assert severity(tmp_path, "own/deep/a.py", "no-graph") is Severity.WARNING
    for file in ("a.py", "other/a.py", "broken/a.py"):
        assert severity(tmp_path, file, "no-graph") is None


def test_changes_are_noticed(tmp_path):
    finder, file = SettingsFinder(), tmp_path / "tapecheck.toml"
    assert severity(tmp_path, "a.py", "no-graph", finder)
    file.write_text("ignore = ['no-graph']")
    assert not severity(tmp_path, "a.py", "no-graph", finder)
    assert finder.for_file(tmp_path / "a.py") is finder.for_file(tmp_path / "b.py")
    file.write_text("ignore = [")
    with pytest.raises(BadSettings):
        finder.for_file(tmp_path / "a.py")
    file.unlink()
    assert severity(tmp_path, "a.py", "no-graph", finder)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exlude = []", "unknown key `exlude`; did you mean `exclude`?"),
        ("search_paths = []", "did you mean `search-paths`?"),
        ("select = ['backwards-twice']", "did you mean `backward-twice`?"),
        ("ignore = ['E501']", "unknown rule `E501`; choose from backward-twice, "),
        ("severities = { no-graph = 'warn' }", "did you mean `warning`?"),
        ("severities = { nograph = 'info' }", "did you mean `no-graph`?"),
        ("per-file-ignores = { a = ['no_graph'] }", "did you mean `no-graph`?"),
        ("exclude = 'old'", "`exclude` takes a list of strings"),
        ("exclude = ['a\\']", "a\\"),
        ("torch-version = 2.10", 'takes a version in quotes, such as "2.8"'),
        ("torch-version = '>=2.1'", "`torch-version` takes a version"),
        ("device = 'gpu'", "unknown device `gpu`"),
        ("severities = 3", "`severities` must be a table"),
        ("[tool.tapecheck]", "at the top level"),
        ("\nselect = = 1", "line 2"),
        ('"a\\nb" = 1', "unknown key `a\\nb`"),
        (b"# \xff", "utf-8"),
    ],
)
def test_a_fault_is_named_in_one_line(tmp_path, text, message):
    plant(tmp_path, {"tapecheck.toml": text})
    with pytest.raises(BadSettings) as caught:
        SettingsFinder().for_file(tmp_path / "a.py")
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"{tmp_path / 'tapecheck.toml'}: ")
    assert message in line
