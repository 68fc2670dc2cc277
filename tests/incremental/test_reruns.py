"""An edit reruns the entry points that read what changed, and no others."""

import pytest

import oracle
from command import WRITTEN
from tapecheck.source.text import Position, SourceText
from tapecheck.workspace.workspace import Cancelled, Depth
from tests.incremental.project import FILES, Project
from trees import notebook_text, plant

WRITE, TWICE = ("saved-tensor-modified", 7), ("backward-twice", 13)
BRANCHED = """\
import sys, torch
x = torch.ones(2, requires_grad=True)
y = x.exp()
if len(sys.argv) > 1:
    y = y + 1
else:
    y += 1
y.sum().backward()
"""


@pytest.fixture(params=["buffers", "disk"])
def project(tmp_path, request):
    return Project(tmp_path, FILES, on_disk=request.param == "disk")


@pytest.mark.parametrize(
    "activation, function, rule",
    [("exp", "warm_up", WRITE[0]), ("exp", "probe", TWICE[0]), ("neg", "warm_up", None)],
)
def test_pytorch_agrees(tmp_path, activation, function, rule):
    files = FILES | {
        "base.py": FILES["base.py"].replace("exp", activation),
        "main.py": f"import train\ntrain.{function}()\n",
    }
    assert oracle.run(plant(tmp_path, files) / "main.py").rule == rule


def test_without_an_edit_nothing_runs_again(project):
    assert (project.first_runs, project.findings) == (2, [WRITE, TWICE])
    assert project.check() == 0


@pytest.mark.parametrize(
    "name, old, new, lines",
    [
        ("train.py", "import torch\n", "# Trains.\n\nimport torch\n", [9, 15]),
        ("train.py", "    y += 1\n", "\n    # shift\n    y += 1  # in place\n", [9, 15]),
        ("train.py", "def probe():", "\n\n\ndef probe():  # two passes", [7, 16]),
        ("train.py", "squash\n\n", "squash   \n", [6, 12]),
        ("base.py", "    return", "    # never negative\n\n    return", [7, 13]),
    ],
)
def test_comments_and_blank_lines_only_move_the_findings(project, name, old, new, lines):
    assert project.replace(name, old, new) == 0
    assert [line for _, line in project.findings] == lines


def test_a_message_follows_the_lines_that_it_names(project):
    assert "line 2 of base.py" in project.report.findings[0].message
    assert project.replace("base.py", "def", "\n\ndef") == 0
    assert "line 4 of base.py" in project.report.findings[0].message


def test_a_moved_finding_still_has_its_fix(project):
    project.replace("train.py", "def warm_up", "# First.\ndef warm_up")
    edits = [e for fix in project.workspace.fixes(project.report.findings[0]) for e in fix.edits]
    starts = [edit.start for edit in edits if edit.path == project.checked]
    assert {project.texts["train.py"][:start].count("\n") + 1 for start in starts} == {8}


def test_a_suppression_comment_takes_effect_without_a_run(project):
    assert project.replace("train.py", "y += 1", "y += 1  # tapecheck: ignore") == 0
    assert project.findings == [TWICE]


@pytest.mark.parametrize(
    "name, old, new, runs, findings",
    [
        ("train.py", "y += 1", "y = y + 1", 1, [TWICE]),
        ("train.py", "x * SCALE", "x + SCALE", 1, [WRITE]),
        ("train.py", "never called", "still never called", 0, [WRITE, TWICE]),
        ("layers.py", "return activate(x)", "return activate(x).clone()", 1, [TWICE]),
        ("layers.py", "SCALE = 2", "SCALE = 20", 1, [WRITE, TWICE]),
        ("layers.py", "UNUSED = 3", "UNUSED = 30", 0, [WRITE, TWICE]),
        ("layers.py", "x * 5", "x * 50", 0, [WRITE, TWICE]),
        ("layers.py", "UNUSED = 3", "def added(): pass", 0, [WRITE, TWICE]),
        ("layers.py", "UNUSED = 3", "activate = lambda x: -x", 1, [TWICE]),
        ("base.py", "x.exp()", "x.neg() ", 1, [TWICE]),
    ],
)
def test_only_the_readers_of_a_definition_run_again(project, name, old, new, runs, findings):
    assert (project.replace(name, old, new), project.findings) == (runs, findings)


def test_a_new_function_runs_alone(project):
    added = "\ndef again(loss):\n    loss.backward()\n"
    assert project.write("train.py", FILES["train.py"] + added) == 1


def test_a_file_that_nothing_imports_reruns_nothing(project):
    assert project.write("other.py", WRITTEN) == 0


def test_an_import_that_breaks_and_is_mended(project):
    assert (project.write("base.py", "def activate(x"), project.findings[-1]) == (1, TWICE)
    assert (project.write("base.py", FILES["base.py"]), project.findings) == (1, [WRITE, TWICE])


def test_an_import_that_comes_and_goes_on_the_disk(tmp_path):
    project = Project(tmp_path, FILES, on_disk=True)
    (tmp_path / "base.py").unlink()
    assert project.check() == 1
    assert (project.write("base.py", FILES["base.py"]), project.findings) == (1, [WRITE, TWICE])


def test_closing_a_buffer_returns_to_the_disk(tmp_path):
    project = Project(tmp_path, FILES)
    project.replace("base.py", "exp", "neg")
    project.workspace.close(tmp_path / "base.py")
    project.texts = FILES
    assert (project.check(), project.findings) == (1, [WRITE, TWICE])


def test_a_hash_in_a_string_is_no_comment(tmp_path):
    text = WRITTEN.replace("y += 1", "mode = '# a'\nif mode == '# a': y += 1")
    project = Project(tmp_path, {"a.py": text})
    assert len(project.findings) == 1
    assert project.replace("a.py", "mode = '# a'", "mode = '# b'") and not project.findings


def test_a_blank_line_in_a_string_is_code(tmp_path):
    text = WRITTEN.replace("y += 1", "mode = '''a\nb'''\nif len(mode) == 3: y += 1")
    project = Project(tmp_path, {"a.py": text})
    assert len(project.findings) == 1
    assert project.replace("a.py", "a\nb", "a\n\nb") and not project.findings


def test_a_notebook_moves_its_findings_within_and_between_cells(tmp_path):
    head, tail = WRITTEN.split("y += 1")
    project = Project(tmp_path, {"a.ipynb": notebook_text(head, f"y += 1{tail}")})
    assert project.write("a.ipynb", notebook_text(f"\n{head}", f"# shift\ny += 1{tail}")) == 0
    assert project.report.findings[0].culprit.span.position == Position(3, 2, 1)
    project.write("a.ipynb", notebook_text("", head, f"y += 1{tail}"))
    assert project.report.findings[0].culprit.span.position == Position(4, 1, 1)


def test_the_full_tier_adds_only_the_further_runs(tmp_path):
    full = Project(tmp_path, {"a.py": BRANCHED})
    quick = Project(tmp_path, {"a.py": BRANCHED}, depth=Depth.QUICK)
    assert (quick.first_runs, full.first_runs) == (1, 2)
    quick.depth = Depth.FULL
    assert (quick.check(), quick.findings) == (1, full.findings)


def test_a_keystroke_keeps_the_findings_of_further_runs(tmp_path):
    assert not Project(tmp_path, {"a.py": BRANCHED}, depth=Depth.QUICK).findings
    project = Project(tmp_path, {"a.py": BRANCHED})
    project.workspace.open(SourceText(project.checked, "n = 1\n" + BRANCHED))
    [finding] = project.workspace.check(project.checked, Depth.QUICK).findings
    assert finding.culprit.span.position.line == 8


def test_a_keystroke_repeats_no_run_that_only_found_the_same(tmp_path):
    text = BRANCHED + "loss = torch.ones(1, requires_grad=True).exp()\n" + "loss.backward()\n" * 2
    text = text.replace("y += 1", "y = y.exp()")
    project = Project(tmp_path, {"a.py": text})
    assert project.first_runs == 2
    project.depth = Depth.QUICK
    assert (project.write("a.py", "n = 1\n" + text), len(project.findings)) == (1, 1)


def test_a_cancelled_check_keeps_the_runs_that_it_finished(tmp_path):
    project = Project(tmp_path, FILES)
    workspace = project.workspace
    text = project.texts["train.py"] = FILES["train.py"].replace("ones", "rand")
    workspace.open(SourceText(project.checked, text))
    with pytest.raises(Cancelled):
        workspace.check(project.checked, cancelled=lambda: workspace.runs_made > 2)
    assert project.check() == 1
