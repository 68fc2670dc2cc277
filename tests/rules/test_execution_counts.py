"""A notebook gets no error that the order in which its cells were run explains."""

import json

import pytest

from notebooks import raised_in_ipython
from tapecheck.workspace.workspace import Workspace
from trees import notebook_text, plant

SETUP = "import torch\nx = torch.ones(3, requires_grad=True)"
FORWARD, WRITE, BACKWARD = "y = x.tanh()", "y += 1", "y.sum().backward()"
UNRELATED = "other = torch.ones(3)"


def checked(workspace, root, counted):
    notebook = json.loads(notebook_text(*(code for code, _ in counted)))
    for cell, (_, count) in zip(notebook["cells"][1:], counted, strict=True):
        cell["execution_count"] = count
    path = plant(root, {"work.ipynb": json.dumps(notebook)}) / "work.ipynb"
    [finding] = (f for f in workspace.check(path).findings if f.severity != "info")
    return finding


def as_run(counted):
    return [code for code, count in sorted(counted, key=lambda pair: pair[1] or 0) if count]


@pytest.mark.parametrize(
    "counted",
    [
        [(SETUP, 1), (FORWARD, 2), (WRITE, 4), (BACKWARD, 3)],
        [(SETUP, 1), (FORWARD, 2), (WRITE, None), (BACKWARD, 3)],
        [(SETUP, 1), (FORWARD, 2), (WRITE, 3), (BACKWARD, 5), (FORWARD, 4)],
        [
            ("import torch\nx = torch.ones(3)", 1),
            (f"{FORWARD}\n{BACKWARD}", 3),
            ("x.requires_grad_()", 2),
        ],
    ],
)
def test_an_order_that_works_gives_a_warning_and_no_safe_fix(tmp_path, counted):
    assert raised_in_ipython(tmp_path, *as_run(counted)) is None
    workspace = Workspace([tmp_path])
    finding = checked(workspace, tmp_path, counted)
    assert finding.rule == raised_in_ipython(tmp_path, *(code for code, _ in counted))
    assert finding.severity == "warning"
    assert finding.message.endswith("(if the cells run from top to bottom)")
    assert not any(fix.safe for fix in workspace.fixes(finding))


@pytest.mark.parametrize(
    "counted",
    [
        [(SETUP, None), (FORWARD, None), (WRITE, None), (BACKWARD, None)],
        [(SETUP, 1), (FORWARD, 2), (WRITE, 5), (BACKWARD, 9)],
        [(SETUP, 1), (FORWARD, 2), ("", None), (WRITE, 3), (BACKWARD, None)],
        [(SETUP, 1), (FORWARD, 2), (WRITE, 3), (BACKWARD, 5), (UNRELATED, 4)],
        [(SETUP, 1), (f"{FORWARD}\n{WRITE}\n{BACKWARD}", 3), (FORWARD, 2)],
    ],
)
def test_an_order_that_explains_nothing_leaves_the_error_and_its_fix(tmp_path, counted):
    never_run = [code for code, count in counted if count is None]
    assert raised_in_ipython(tmp_path, *as_run(counted), *never_run) == "saved-tensor-modified"
    workspace = Workspace([tmp_path])
    finding = checked(workspace, tmp_path, counted)
    assert (finding.severity, finding.rule) == ("error", "saved-tensor-modified")
    assert workspace.fixes(finding)[0].safe


def test_new_counts_are_seen(tmp_path):
    workspace = Workspace([tmp_path])
    for count, severity in [(3, "error"), (40, "warning"), (3, "error")]:
        counted = [(SETUP, 1), (FORWARD, 2), (WRITE, count), (BACKWARD, 4)]
        assert checked(workspace, tmp_path, counted).severity == severity
