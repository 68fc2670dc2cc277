"""A notebook is one program, and each of its cells may be run again."""

import oracle
from tapecheck.workspace.workspace import Workspace
from trees import notebook_text, plant

SETUP = "import torch\nx = torch.ones(3, requires_grad=True)\n"
FORWARD = "loss = (x * x).sum()\n"
BACKWARD = "loss.backward()\n"


def findings(root, *cells):
    plant(root, {"work.ipynb": notebook_text(*cells)})
    report = Workspace([root]).check(root / "work.ipynb")
    assert not report.notes
    return [(f.severity, f.rule, f.culprit.span.position.cell) for f in report.findings]


def raised(root, *cells):
    return oracle.run(plant(root, {"main.py": "".join(cells)}) / "main.py").rule


def test_a_cell_that_frees_an_earlier_cells_graph(tmp_path):
    assert findings(tmp_path, SETUP, FORWARD, BACKWARD) == [("info", "backward-twice", 4)]
    assert raised(tmp_path, SETUP, FORWARD, BACKWARD) is None
    assert raised(tmp_path, SETUP, FORWARD, BACKWARD, BACKWARD) == "backward-twice"


def test_a_cell_that_builds_its_own_graph(tmp_path):
    cell = FORWARD + BACKWARD
    assert findings(tmp_path, SETUP, cell) == []
    assert raised(tmp_path, SETUP, cell, cell) is None


def test_an_earlier_graph_that_saves_nothing(tmp_path):
    forward = "loss = (x + 1).sum()\n"
    assert findings(tmp_path, SETUP, forward, BACKWARD) == []
    assert raised(tmp_path, SETUP, forward, BACKWARD, BACKWARD) is None


def test_a_graph_retained_so_that_the_cell_can_run_again(tmp_path):
    backward = "loss.backward(retain_graph=True)\n"
    assert findings(tmp_path, SETUP, FORWARD, backward) == []
    assert raised(tmp_path, SETUP, FORWARD, backward, backward) is None


def test_two_cells_that_free_one_graph(tmp_path):
    cells = SETUP, FORWARD, BACKWARD, BACKWARD
    assert findings(tmp_path, *cells) == [("error", "backward-twice", 4)]
    assert raised(tmp_path, *cells) == "backward-twice"


def test_a_bare_expression_shows_its_value(tmp_path):
    assert findings(tmp_path, SETUP, "x.detach()\n") == []
