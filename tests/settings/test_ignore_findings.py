"""Misspelt and unused ignore comments."""

import textwrap

import pytest

from command import CLEAN, SPLIT, WRITTEN, tapecheck
from tapecheck.cli.launches import given_launches
from tapecheck.interpreter import limits
from tapecheck.runs.limits import MOST_CALLERS
from tapecheck.source.text import SourceText
from tapecheck.workspace.settings import Selection
from tapecheck.workspace.workspace import Depth, Workspace
from trees import notebook_text, plant

WRITE, UNUSED, INVALID = "saved-tensor-modified", "unused-ignore", "invalid-ignore"
IGNORE = f"# tapecheck: ignore[{WRITE}]"
MENDED = WRITTEN.replace("y += 1", "y = y + 1")


def commented(text, comment=IGNORE):
    return text.replace(" 1\n", f" 1  {comment}\n")


def rules(root, files, name="a.py", **options):
    report = Workspace([plant(root, files)], **options).check(root / name)
    return [finding.rule for finding in report.findings]


def fixed(root, text, rule):
    workspace = Workspace([plant(root, {"a.py": text})])
    [finding] = (each for each in workspace.check(root / "a.py").findings if each.rule == rule)
    [fix] = workspace.fixes(finding)
    assert (finding.severity, fix.safe) == ("info", False)
    return workspace.source(root / "a.py").edited(fix.edits).text


@pytest.mark.parametrize(
    "comment",
    [
        "# tapecheck: ignore[saved-tensor-modifed]",
        "# tapecheck: ignore[saved_tensor_modified]",
        "# tapecheck: ignore[Saved-Tensor-Modified]",
        f"# tapecheck: ignroe[{WRITE}]",
        f"# tapechek: ignore[{WRITE}]",
        f"# TapeCheck: Ignore[{WRITE}]",
        f"# tapecheck ignore[{WRITE}]",
        f"# tapecheck: ignore({WRITE})",
        f"# tapecheck: ignore {WRITE}",
        f"# tapecheck: ignore: {WRITE}",
        f"# tapecheck: ignore[{WRITE}",
        f"# tapecheck: disable={WRITE}",
    ],
)
def test_a_misspelling_is_reported_beside_the_finding_and_corrected(tmp_path, comment):
    text = commented(WRITTEN, f"# noqa  {comment}  # more")
    assert rules(tmp_path, {"a.py": text}) == [WRITE, INVALID]
    right = commented(WRITTEN, f"# noqa  {IGNORE}  # more")
    assert fixed(tmp_path, text, INVALID) == right
    assert rules(tmp_path, {"a.py": right}) == []


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("x  # tapecheck: ignore[]", "x"),
        ("x  # tapecheck: ignore[E501, unused-ignore]", "x  # tapecheck: ignore[unused-ignore]"),
        ("x  # tapecheck: ignore[no-grph, no-graph]", "x  # tapecheck: ignore[no-graph]"),
        ("x  # tapecheck: noqa", "x  # tapecheck: ignore"),
        ("# tapecheck: ignore_file[no-graph] old", "# tapecheck: ignore-file[no-graph] old"),
        ("# tapecheck: ignore file", "# tapecheck: ignore-file"),
    ],
)
def test_other_corrections(tmp_path, wrong, right):
    assert fixed(tmp_path, wrong, INVALID) == right


def test_a_reason_without_a_list_is_not_rewritten(tmp_path):
    workspace = Workspace([plant(tmp_path, {"a.py": "x  # tapecheck: ignore on purpose"})])
    [finding] = workspace.check(tmp_path / "a.py").findings
    assert (finding.rule, workspace.fixes(finding)) == (INVALID, [])


@pytest.mark.parametrize(
    "text",
    [
        "x  # tapecheck ignores this line",
        "x  # tapecheck: this is a false alarm",
        "x  # tapecheck: skip the rest when you read its output",
        "x  # typecheck: ignore",
        "x  # tape: ignore",
        "x = '# tapecheck: ignore[nothing]'",
        f"# y += 1  {IGNORE}",
        "# Write  # tapecheck: ignore[RULE] to silence it.",
        f"x  # tapecheck: ignore[{WRITE}, {UNUSED}]",
        f"x  # tapecheck: ignore[from-the-future, {INVALID}]",
    ],
)
def test_what_is_left_alone(tmp_path, text):
    assert rules(tmp_path, {"a.py": text}) == []


def test_only_cells_of_python_are_judged(tmp_path):
    cells = [f"%%writefile a.py\ny += 1  {IGNORE}", f"%%time\ny = 1  {IGNORE}"]
    workspace = Workspace([plant(tmp_path, {"a.ipynb": notebook_text(*cells)})])
    [finding] = workspace.check(tmp_path / "a.ipynb").findings
    assert (finding.rule, finding.culprit.span.position.cell) == (UNUSED, 3)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (commented(MENDED), MENDED),
        (commented(MENDED, "# tapecheck: ignore"), MENDED),
        (commented(MENDED, f"# noqa  {IGNORE} see #12"), commented(MENDED, "# noqa")),
        (commented(MENDED, f"{IGNORE}  # noqa"), commented(MENDED, "# noqa")),
        (commented(WRITTEN, f"# tapecheck: ignore[no-graph, {WRITE}]"), commented(WRITTEN)),
        (commented(WRITTEN, "# tapecheck: ignore[no-graph]"), WRITTEN),
        (WRITTEN.replace("y += 1", f"  {IGNORE}\r\ny += 1"), WRITTEN),
        (f"# tapecheck: ignore-file[{WRITE}]\n{MENDED}", MENDED),
        (f"# tapecheck: ignore-file\n{MENDED}", MENDED),
    ],
)
def test_what_is_unused_is_removed(tmp_path, before, after):
    assert fixed(tmp_path, before, UNUSED) == after


def test_an_unused_comment_fails_nothing_and_needs_unsafe_fixes(tmp_path):
    plant(tmp_path, {"a.py": commented(MENDED)})
    done = tapecheck(tmp_path, "check", "--fix", "--output-format", "concise")
    assert (done.returncode, done.stdout[:31]) == (0, "a.py:4:12: info[unused-ignore]:")
    tapecheck(tmp_path, "check", "--fix", "--unsafe-fixes")
    assert (tmp_path / "a.py").read_text() == MENDED


MODEL = commented("import torch\n" + SPLIT["model.py"])
HARMLESS = "import torch\nfrom model import shift\nshift(torch.ones(2))\n" + CLEAN
HARMFUL = SPLIT["train.py"]
MANY = {"model.py": MODEL, **{f"a{n}.py": HARMLESS for n in range(MOST_CALLERS)}}


def test_a_comment_that_no_caller_needs(tmp_path):
    assert rules(tmp_path, MANY, "model.py") == [UNUSED]


@pytest.mark.parametrize(
    "files",
    [
        {"z.py": HARMFUL},
        {"z.ipynb": notebook_text(HARMFUL)},
        {"between.py": "from model import shift", "z.py": HARMFUL.replace("model", "between")},
        {
            "z.py": HARMFUL.replace(
                "from model import shift",
                "import importlib\nshift = importlib.import_module('mod' + 'el').shift",
            )
        },
    ],
    ids=["script", "notebook", "indirect", "computed name"],
)
def test_a_comment_that_only_a_further_script_needs(tmp_path, files):
    assert rules(tmp_path, MANY | files, "model.py") == []
    assert rules(tmp_path, {"model.py": MODEL.replace(IGNORE, "")}, [*files][-1]) == [WRITE]


def test_a_comment_that_a_script_needs_through_its_own_path(tmp_path):
    script = f"import sys\nsys.path.append('lib')\n{HARMFUL}"
    files = {"lib/model.py": MODEL, "lib/demo.py": HARMLESS, "z.py": script}
    assert rules(tmp_path, files, "lib/model.py") == []


def test_a_function_that_no_run_called(tmp_path):
    assert rules(tmp_path, {"a.py": MODEL}) == []


def test_a_rule_that_is_off(tmp_path):
    selection = Selection(ignore=frozenset([WRITE]))
    for comment in (IGNORE, "# tapecheck: ignore"):
        assert rules(tmp_path, {"a.py": commented(WRITTEN, comment)}, selection=selection) == []


def test_a_run_that_was_cut_short(tmp_path, monkeypatch):
    text = commented(MENDED) + "z = 0\n" * 5000
    assert rules(tmp_path, {"a.py": text}) == [UNUSED]
    monkeypatch.setattr(limits, "STEPS", 100)
    assert rules(tmp_path, {"a.py": text}) == []


def test_a_script_that_ends_before_it_trains(tmp_path):
    function = "def train():\n" + textwrap.indent(commented(MENDED), "    ")
    assert rules(tmp_path, {"a.py": f"{function}train()"}) == [UNUSED]
    assert rules(tmp_path, {"a.py": f"{function}raise SystemError\ntrain()"}) == []


def test_a_training_function_without_a_caller(tmp_path):
    text = f"import torch\ndef train(model, x):\n    model(x).sum().backward()  {IGNORE}\n"
    assert rules(tmp_path, {"a.py": text}) == [UNUSED]


def test_a_library_that_is_not_installed(tmp_path):
    text = "from elsewhere import loss_of\n" + commented(MENDED).replace("y.sum()", "loss_of(y)")
    assert rules(tmp_path, {"a.py": text}) == []


def test_a_finding_that_an_earlier_failure_hides(tmp_path):
    twice = "y.sum().backward()  # tapecheck: ignore[backward-twice]\n"
    assert rules(tmp_path, {"a.py": MENDED + twice}) == []
    assert rules(tmp_path, {"a.py": WRITTEN + twice}) == [WRITE]


WITH_FLAGS = f"""\
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--exp", action="store_true")
parser.add_argument("--shift", action="store_true")
args = parser.parse_args()
y = torch.ones(2, requires_grad=True) + 2
if args.exp:
    y = y.exp()
if args.shift:
    y += 1  {IGNORE}
y.sum().backward()
"""


def test_a_comment_that_one_launch_needs(tmp_path, monkeypatch):
    files = {"a.py": WITH_FLAGS, "run.sh": "python a.py --exp --shift"}
    assert rules(tmp_path, files) == []
    monkeypatch.chdir(tmp_path)
    assert rules(tmp_path, files, launches=given_launches(["python a.py"])) == []
    workspace = Workspace([tmp_path])
    workspace.choose_launches({tmp_path / "a.py": ""})
    assert workspace.check(tmp_path / "a.py").findings == ()


def test_the_quick_tier_only_repeats_the_full_one(tmp_path):
    workspace, path = Workspace([tmp_path]), tmp_path / "a.py"

    def shown(text, depth):
        workspace.open(SourceText(path, text))
        return [finding.rule for finding in workspace.check(path, depth).findings]

    in_a_branch = WITH_FLAGS.replace("if args.exp", "if True")
    assert shown(in_a_branch, Depth.QUICK) == shown(in_a_branch, Depth.FULL) == []
    assert shown(commented(MENDED), Depth.QUICK) == []
    assert shown(commented(MENDED), Depth.FULL) == [UNUSED]
    assert shown("\n" + commented(MENDED), Depth.QUICK) == [UNUSED]
    assert shown(commented(MENDED) + "y.sum().backward(\n", Depth.QUICK) == []
