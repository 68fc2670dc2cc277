"""The benchmark works with tapecheck alone. No time or size is judged here."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

import oracle
from tools.benchmark import client, generated, latency, scaling
from tools.benchmark.edits import Script
from tools.benchmark.processes import cost_of
from tools.benchmark.programs import CannotMeasure, Programs
from trees import plant

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it measures with wait4 and ps")
SCRIPT = "import torch\nx = torch.ones(2, requires_grad=True)\ny = x * x\ny.sum().backward()\n"
LOOP = SCRIPT.replace("y =", "for step in range(3):\n    y =").replace("y.sum", "    y.sum")


def benchmark(*arguments):
    command = [sys.executable, "-m", "tools.benchmark", *map(str, arguments)]
    root = Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=600)


def tables(*arguments):
    done = benchmark(*arguments)
    assert done.returncode == 0, done.stderr
    found = []
    for section in done.stdout.split("\n## ")[1:]:
        lines = [line.split("|")[1:-1] for line in section.splitlines()[2:]]
        headings, _, *rows = ([cell.strip() for cell in line] for line in lines)
        found.append([dict(zip(headings, row, strict=True)) for row in rows])
    return found


def test_the_measurements_of_given_files_in_one_run(tmp_path):
    plant(tmp_path, {"a.py": SCRIPT, "loop.py": LOOP})
    [timed], [hover], [batch], [opened], edited, [project] = tables(
        *("--latency", tmp_path / "loop.py", "--latency-edits", 2),
        *("--hover", tmp_path / "a.py", tmp_path / "loop.py", "--hovers", 2),
        *("--check", tmp_path, "--repeats", 1),
        *("--memory", tmp_path / "a.py", "--memory-edits", 50, "--project-memory", tmp_path),
    )
    assert timed["right"] == "1.00"
    assert (batch["checker"], batch["exit status"]) == ("tapecheck", "0")
    assert (len(edited), edited[-1]["edits"], edited[-1]["right"]) == (10, "50", "1.00")
    assert project["files"] == "2"
    times = timed["edit, ms"], timed["final, ms"], hover["busy, ms"]
    for figure in (*times, batch["peak MB"], opened["MB"], project["most MB"]):
        assert float(figure.replace(",", "")) > 0


def test_the_measurements_of_generated_code():
    rows, [memory] = tables("--scaling", "--models", 1, "--repeats", 1, "--transformers")
    assert {row["ten times the"] for row in rows} == {shape.name for shape in scaling.SHAPES}
    assert all(float(row["memory ratio"]) > 0 for row in rows)
    assert memory["right"] == "1.00" and float(memory["most MB"]) > 0


def test_answers_that_never_come_are_not_timed(tmp_path, monkeypatch):
    # A second backward through a sum is fine.
    monkeypatch.setattr(client, "REFRESH_SECONDS", 1)
    script = Script(plant(tmp_path, {"a.py": LOOP.replace("x * x", "x + x")}) / "a.py")
    timed = asyncio.run(latency.measure(script, Programs(None).servers(), 2))
    [row] = latency.rows(script, timed)
    assert (row["right"], row["final, ms"]) == (0.5, "never")


def test_the_summary_has_the_median_and_the_worst_file():
    def file(milliseconds, right):
        ours = latency.Timed(100 * milliseconds, [milliseconds] * 2, right)
        return {"tapecheck": ours, "ty": latency.Timed(100, [2, 2])}

    median, worst = latency.summary([file(4, 2), file(20, 1), file(6, 2)])
    assert (median["edit, ratio"], median["first answer, ratio"]) == (3, 6)
    assert (worst["edit, ratio"], worst["least right"]) == (10, 0.5)


def test_pytorch_agrees_that_a_carried_loss_fails_only_in_a_later_round(tmp_path):
    path = plant(tmp_path, {"a.py": LOOP}) / "a.py"
    path.write_text(text := Script(path).carrying(0))
    assert oracle.run(path).rule == "backward-twice"
    path.write_text(text.replace("range(3)", "range(1)"))
    assert oracle.run(path).rule is None


def test_pytorch_agrees_with_what_the_edits_expect(tmp_path):
    path = plant(tmp_path, {"a.py": SCRIPT}) / "a.py"
    edits = [*map(Script(path).edit, range(4))]
    assert len({edit.text for edit in edits}) == 4
    for edit in edits:
        path.write_text(edit.text)
        assert oracle.run(path).rule == ("backward-twice" if edit.has_bug else None)


@pytest.mark.parametrize("generate", [generated.one_script, generated.layers])
def test_pytorch_agrees_that_the_generated_code_has_its_bug(tmp_path, generate):
    text = generate(2)["train.py"]
    plant(tmp_path, {"fails.py": text, "works.py": text.replace("*= 2", "= scores * 2")})
    assert oracle.run(tmp_path / "fails.py").rule == "saved-tensor-modified"
    assert oracle.run(tmp_path / "works.py").rule is None


def test_what_cannot_be_measured_is_named(tmp_path):
    plant(tmp_path, {"a.py": "n = 1\n"})
    assert "no `.backward()` statement" in benchmark("--latency", tmp_path / "a.py").stderr
    done = benchmark("--peers", tmp_path, "--check", tmp_path)
    assert done.returncode == 2 and "there is no `pyright-langserver`" in done.stderr


def test_a_checker_that_crashes_gets_no_time(tmp_path):
    with pytest.raises(CannotMeasure, match="ZeroDivisionError"):
        cost_of([sys.executable, "-c", "1 / 0"], tmp_path)
