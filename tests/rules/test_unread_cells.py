"""Code in a notebook that is not read is a gap: no error and no safe fix rests on it."""

import textwrap

import pytest

from notebooks import raised_in_ipython
from tapecheck.source.text import SourceText
from tapecheck.workspace.workspace import Workspace
from trees import notebook_text, plant

SETUP = "import torch\nx = torch.ones(3, requires_grad=True)\nkeep = False\n"
FORWARD = "loss = (x * x).sum()\n"
BACKWARD = "loss.backward()\n"
STEP = "torch.optim.SGD([x], lr=0.1).step()\n"
OTHER_BUG = "w = torch.ones(3, requires_grad=True)\ny = w.tanh()\ny += 1\ny.sum().backward()\n"
AGAIN = "def again():\n    global loss\n    loss = (x * x).sum()\n"


def checked(root, *cells):
    plant(root, {"work.ipynb": notebook_text(*cells), "forward.py": FORWARD})
    workspace = Workspace([root])
    report = workspace.check(root / "work.ipynb")
    assert {note.kind.name for note in report.notes} <= {"SYNTAX"}
    return workspace, report


def loud(report):
    return [(f.severity, f.rule) for f in report.findings if f.severity != "info"]


@pytest.mark.parametrize(
    "cell",
    [
        "%run -i forward.py",
        "run -i forward.py",
        "if x is not None:\n    %run -i forward.py",
        "%%time\n%run -i forward.py",
        "%%custom\n" + FORWARD,
        "%%capture\n%%custom\n" + FORWARD,
        "%%custom\nagain()",
        "%execute " + FORWARD,
        "%%timeit -n1 -r1\nagain()",
        "%prun -q " + FORWARD,
        "%%prun " + FORWARD + "pass",
        "loss = %prun -q -r again()\nagain()",
        "get_ipython().run_line_magic('run', '-i forward.py')",
        f"get_ipython().run_cell_magic('custom', '', {FORWARD!r})",
        f"get_ipython().run_cell({FORWARD!r})",
    ],
)
def test_a_forward_that_is_not_read_draws_nothing_but_unrelated_bugs(tmp_path, cell):
    cells = SETUP + AGAIN, FORWARD + BACKWARD, cell, BACKWARD
    workspace, report = checked(tmp_path, *cells)
    assert raised_in_ipython(tmp_path, *cells) is None
    assert loud(report) == []
    assert workspace.fix_all(tmp_path / "work.ipynb", unsafe=True) == []

    workspace, report = checked(tmp_path, *cells, OTHER_BUG)
    assert raised_in_ipython(tmp_path, *cells, OTHER_BUG) == "saved-tensor-modified"
    assert loud(report) == [("error", "saved-tensor-modified")]
    assert [fix.safe for _, fix in workspace.fix_all(tmp_path / "work.ipynb", False)] == [True]


@pytest.mark.parametrize(
    "cell",
    [
        "%pwd",
        "%env LOSS=loss",
        "!echo loss",
        "names = !echo loss",
        "%%writefile other.py\n" + FORWARD,
        "%store keep",
        "loss?",
        "%%custom\nother = torch.ones(3)  # not the loss",
        "%timeit -n1 -r1 len(range(3))",
    ],
)
def test_code_that_cannot_touch_a_failure_leaves_it_an_error(tmp_path, cell):
    cells = SETUP, FORWARD + BACKWARD, cell, BACKWARD
    assert raised_in_ipython(tmp_path, *cells) == "backward-twice"
    assert loud(checked(tmp_path, *cells)[1]) == [("error", "backward-twice")]


def test_the_body_of_a_memory_profile_is_read(tmp_path):
    cells = SETUP, FORWARD + BACKWARD, BACKWARD
    assert raised_in_ipython(tmp_path, *cells) == "backward-twice"
    report = checked(tmp_path, *cells[:2], "%%memit\n" + BACKWARD)[1]
    assert loud(report) == [("error", "backward-twice")]


@pytest.mark.parametrize("cell", ["%run -i keep.py", "%store -r", "%store -r keep"])
def test_a_setting_that_may_have_been_replaced_gives_a_warning_and_no_safe_fix(tmp_path, cell):
    plant(tmp_path, {"keep.py": "keep = True"})
    last = FORWARD + "loss.backward(retain_graph=keep)\n" + BACKWARD
    cells = "keep = True\n%store keep", SETUP, cell, last
    assert raised_in_ipython(tmp_path, *cells) is None
    workspace, report = checked(tmp_path, *cells)
    [finding] = report.findings
    assert finding.severity == "warning"
    assert finding.message.endswith(f"(if `{cell}` has no side effects)")
    assert {fix.safe for fix in workspace.fixes(finding)} == {False}


def test_unread_code_may_switch_recording_on(tmp_path):
    switch = "%execute torch.set_grad_enabled(True)"
    cells = SETUP, "torch.set_grad_enabled(False)", switch, FORWARD + BACKWARD
    assert raised_in_ipython(tmp_path, *cells) is None
    assert loud(checked(tmp_path, *cells)[1]) == []


def test_no_fix_is_safe_that_later_unread_code_could_notice(tmp_path):
    bug = OTHER_BUG.replace("y += 1", "alias = y\ny += 1")
    workspace, report = checked(tmp_path, SETUP, bug, "%%custom\nprint(alias)")
    assert raised_in_ipython(tmp_path, SETUP, bug) == "saved-tensor-modified"
    assert loud(report) == [("error", "saved-tensor-modified")]
    assert {fix.safe for fix in workspace.fixes(report.findings[0])} == {False}


TRAINING = [
    "import torch\nfrom torch import nn",
    """\
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.RNNCell(4, 4)
        def forward(self, x, state):
            return self.cell(x, state.detach())
    """,
    "model = Net()\noptimizer = torch.optim.SGD(model.parameters(), lr=0.1)",
    "batches = torch.rand(6, 2, 4)\ntwice = False",
    """\
    def update(loss):
        optimizer.zero_grad()
        loss.backward()
        if twice:
            loss.backward()
        optimizer.step()
    """,
    """\
    state = torch.zeros(2, 4)
    for x in batches:
        state = model(x, state)
        update(state.square().sum())
    """,
    """\
    losses = []
    for x in batches:
        losses.append(model(x, state).square().tanh().sum())
    """,
    "update(torch.stack(losses).sum())",
]


@pytest.mark.parametrize("index", range(len(TRAINING)))
def test_a_cell_that_is_being_typed_makes_no_finding_appear(tmp_path, index):
    cells = list(map(textwrap.dedent, TRAINING))
    assert raised_in_ipython(tmp_path, *cells) is None
    assert checked(tmp_path, *cells)[1].findings == ()
    whole = cells[index].rstrip()
    for typed in (f"{whole}\nprint(", f"{whole}\n'''", f"if\n{whole}", f"{whole} +"):
        cells[index] = typed
        report = checked(tmp_path, *cells)[1]
        assert report.notes
        assert [finding.message for finding in report.findings] == [], typed


def test_what_a_cell_that_is_being_typed_imports_is_not_taken_for_a_tensor(tmp_path):
    imports, plot = (
        "import matplotlib.pyplot as plt\n",
        "for i in range(2):\n    plt.scatter(*p, color='b')",
    )
    for cell in (imports, imports + "print("):
        assert checked(tmp_path, SETUP, cell, plot)[1].findings == ()


def test_a_cell_that_is_being_typed_keeps_unrelated_findings(tmp_path):
    uncalled = "def train():\n" + textwrap.indent(OTHER_BUG, "    ")
    for bug, severity in ((OTHER_BUG, "error"), (uncalled, "warning")):
        report = checked(tmp_path, SETUP, "loss = torch.sum(x *", bug)[1]
        assert loud(report) == [(severity, "saved-tensor-modified")]
    assert raised_in_ipython(tmp_path, SETUP, uncalled, "train()") == "saved-tensor-modified"


@pytest.mark.parametrize(
    "middle",
    [
        "# %%\n%run -i forward.py\n# %%\n",
        f"# %%\n%%custom\n{FORWARD}# %%\n",
        f"# Commented out IPython magic to ensure Python compatibility.\n# %%time\n# {FORWARD}\n",
        f"get_ipython().run_cell_magic('time', '', {FORWARD + '('!r})\n",
    ],
)
def test_an_exported_script_has_the_same_gaps(tmp_path, middle):
    text = SETUP + FORWARD + BACKWARD + STEP + middle + BACKWARD + STEP
    path = plant(tmp_path, {"a.py": text}) / "a.py"
    report = Workspace([tmp_path]).check(path)
    assert report.findings == ()
    assert [backward.status for backward in report.backwards] == ["followed", "partial"]


def test_flow_names_the_cell(tmp_path):
    cells = SETUP, FORWARD + BACKWARD + STEP, "%run -i forward.py", FORWARD + BACKWARD + STEP
    report = checked(tmp_path, *cells)[1]
    first, second = report.backwards
    assert (first.status, second.status) == ("followed", "partial")
    [gap] = second.gaps
    assert (gap.kind, gap.span.position.cell) == ("unread-cell", 4)


def test_an_edit_to_unread_code_is_seen(tmp_path):
    workspace, path = Workspace([tmp_path]), tmp_path / "a.ipynb"
    error = [("error", "backward-twice")]
    for cell, expected in [
        ("", error),
        ("loss = (", []),
        ("other = (", error),
        ("%%custom\n" + FORWARD, []),
        ("%%bash\n" + FORWARD, error),
    ]:
        cells = SETUP, FORWARD + BACKWARD, cell, BACKWARD
        workspace.open(SourceText.of_cells(path, enumerate(cells, 1)))
        assert loud(workspace.check(path)) == expected
