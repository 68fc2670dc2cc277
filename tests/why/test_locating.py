"""From another machine's frames to the lines of a project that may have changed since."""

import pytest

from crashes import INNER, PROJECT, STOPS, clues_of, log_of, places, refusal_of, stops_of
from trees import notebook_text, plant

MESSAGE = "RuntimeError: Trying to backward through the graph a second time\n"
ENGINE = PROJECT["engine.py"]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    root = plant(tmp_path_factory.mktemp("cluster"), PROJECT)
    return log_of(root, "train.py").replace(str(root), "/scratch/run7/src")


def traceback(*frames, message=MESSAGE):
    entries = (f'  File "{p}", line {n}, in {name}\n    {code}\n' for p, n, name, code in frames)
    return f"Traceback (most recent call last):\n{''.join(entries)}{message}"


def under(folder, files=PROJECT):
    return {f"{folder}/{name}": text for name, text in files.items()}


def moved(folder, stops=STOPS):
    return [(f"{folder}/{name}", line, function) for name, line, function in stops]


def test_an_unchanged_project_gets_no_remark(log, tmp_path):
    clues = clues_of(log, plant(tmp_path, PROJECT))
    assert (places(clues.stops, tmp_path), clues.remarks) == (STOPS, ())


def test_the_longest_common_ending_wins(log, tmp_path):
    plant(tmp_path, PROJECT | under("old") | under("src") | under("zoo"))
    assert stops_of(log, tmp_path) == moved("src")


def test_the_code_wins_over_the_path(log, tmp_path):
    other = {"train.py": "print('hello')\n", "engine.py": "def start():\n    pass\n"}
    plant(tmp_path, under("src", other) | under("v2"))
    assert stops_of(log, tmp_path) == moved("v2")


def test_a_copy_beside_the_other_files_wins(log, tmp_path):
    plant(tmp_path, {"a/train.py": PROJECT["train.py"]} | under("b"))
    assert stops_of(log, tmp_path) == moved("b")


def test_the_whole_repository_is_searched_from_a_subfolder(log, tmp_path):
    plant(tmp_path, {".git/HEAD": "", "lib/engine.py": ENGINE, "run/train.py": PROJECT["train.py"]})
    found = places(clues_of(log, tmp_path / "run").stops, tmp_path)
    assert found == [*moved("run", STOPS[:1]), *moved("lib", INNER)]


def test_an_ignored_file_is_found_by_its_path(log, tmp_path):
    plant(tmp_path, under("src") | {".gitignore": "src/\n"})
    assert stops_of(log, tmp_path) == moved("src")


def test_a_project_that_was_installed(log, tmp_path):
    installed = log.replace("/scratch/run7/src", "/opt/lib/python3.9/site-packages/ours")
    assert stops_of(installed, plant(tmp_path, under("src/ours"))) == moved("src/ours")


@pytest.mark.parametrize("name", ["module.py", "nn/modules/module.py", "ours/torch/module.py"])
def test_a_librarys_file_is_not_the_projects(tmp_path, name):
    code = "def _call_impl(self):\n    return forward_call(*args)\n"
    plant(tmp_path, {name: code, "train.py": "model(x)\n"})
    log = traceback(
        ("train.py", 1, "<module>", "model(x)"),
        ("/v/site-packages/torch/nn/modules/module.py", 2, "_call_impl", code.split("\n")[1]),
    )
    assert stops_of(log, tmp_path) == [("train.py", 1, "<module>")]


def test_a_renamed_script(log, tmp_path):
    plant(tmp_path, {"main.py": PROJECT["train.py"], "loop.py": "\n" + ENGINE})
    assert [stop[:2] for stop in stops_of(log, tmp_path)] == [
        ("main.py", 4),
        ("loop.py", 14),
        ("loop.py", 9),
    ]


@pytest.mark.parametrize(
    ("old", "new", "line", "is_remarked"),
    [
        ("import torch\n", "import os\nimport sys\nimport torch\n", 10, False),
        ("loss.backward()", "loss.backward( )", 8, False),
        ("loss.backward()", "loss.backward()  # it fails here, and nobody knows why", 8, True),
        ("loss.backward()", "loss.backward(retain_graph=True)\n        d_loss.backward()", 8, True),
        ("loss.backward()", "print(loss)\n        scaler.scale(loss).backward()", 9, True),
        ("loss.backward()", "(weights['main'] * sum(terms) / len(batch)).backward()", 8, True),
        ("def train_for_one_epoch(", "\n\ndef run_epoch(", 10, True),
        ("import torch\n", "def other():\n" + "\n" * 6 + "    loss.backward()\n", 15, False),
    ],
)
def test_an_edited_file(log, tmp_path, old, new, line, is_remarked):
    clues = clues_of(log, plant(tmp_path, PROJECT | {"engine.py": ENGINE.replace(old, new)}))
    assert (len(clues.stops), clues.stops[-1].line) == (3, line)
    remarked = [remark.span.position.line for remark in clues.remarks]
    assert remarked == [line] * is_remarked


def test_a_repeated_line_has_moved_as_the_other_frames_have(tmp_path):
    code = "def step():\n    loss.backward()\n    loss = f()\n    loss.backward()\nstep()\n"
    plant(tmp_path, {"train.py": "\n" * 3 + code})
    log = traceback(
        ("train.py", 5, "<module>", "step()"), ("train.py", 4, "step", "loss.backward()")
    )
    assert stops_of(log, tmp_path)[-1] == ("train.py", 7, "step")


@pytest.mark.parametrize("engine", ["", "def fit(:\n"], ids=["emptied", "broken"])
def test_a_frame_that_is_gone_is_told(log, tmp_path, engine):
    clues = clues_of(log, plant(tmp_path, PROJECT | {"engine.py": engine}))
    assert places(clues.stops, tmp_path) == STOPS[:1]
    assert "line 8 of /scratch/run7/src/engine.py" in clues.remarks[-1].message
    assert ("does not parse" in clues.remarks[0].message) == bool(engine)


def test_a_script_that_no_longer_parses(tmp_path):
    log = traceback(("train.py", 1, "<module>", "loss.backward()"))
    assert "does not parse" in refusal_of(log, plant(tmp_path, {"train.py": "loss.(\n"}))[0]


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"other.py": "def train_for_one_epoch():\n    loss.backward()\n"},
        {"train.py": "def fit():\n    loss.backward()\n\n\n\nfit()\n"},
        {"train.py": "main()\n", "engine.py": "def train():\n    total.backward()\n"},
    ],
)
def test_another_project(log, tmp_path, files):
    line, has_a_traceback = refusal_of(log, plant(tmp_path, files))
    assert line.startswith("the traceback is not from this project")
    assert has_a_traceback


@pytest.mark.parametrize(
    ("path", "code", "is_ours"),
    [
        ("/x/loop.py", "(task + 0.1 * prior).backward()", True),
        ("/x/ours/loop.py", "loss.backward()", True),
        ("/x/loop.py", "loss.backward()", False),
    ],
)
def test_one_moved_line_below_a_private_script(tmp_path, path, code, is_ours):
    plant(tmp_path, {"ours/loop.py": f"def step():\n    {code}\n"})
    private = [("/x/mine.py", 9, "<module>", "go()"), ("/x/mine.py", 5, "go", "step()")]
    log = traceback(*private, (path, 30, "step", code))
    if is_ours:
        assert stops_of(log, tmp_path) == [("ours/loop.py", 2, "step")]
    else:
        assert "not from this project" in refusal_of(log, tmp_path)[0]


def test_only_libraries(log, tmp_path):
    tail = log[log.index("loss.backward()") :]
    assert "only libraries' frames" in refusal_of(tail, plant(tmp_path, PROJECT))[0]


def test_comprehensions_and_lambdas(tmp_path):
    code = (
        "def step():\n    return [\n        run(x)\n        for x in xs]\nrun = lambda x: x.f()\n"
    )
    log = traceback(
        ("train.py", 2, "step", "return ["),
        ("train.py", 3, "<listcomp>", "run(x)"),
        ("train.py", 5, "<lambda>", "run = lambda x: x.f()"),
    )
    stops = stops_of(log, plant(tmp_path, {"train.py": code}))
    assert stops == [("train.py", 3, "step"), ("train.py", 5, "<lambda>")]


CELL = f"Cell In[7], line 2\n      1 loss = second(x)\n----> 2 loss.backward()\n\n{MESSAGE}"
FIRST, SECOND = "loss = first(x)\nloss.backward()", "loss = second(x)\nloss.backward()"


def test_a_cell_is_known_by_the_lines_around(tmp_path):
    notebooks = {"a.ipynb": notebook_text(FIRST), "b.ipynb": notebook_text(FIRST, SECOND, FIRST)}
    assert stops_of(CELL, plant(tmp_path, notebooks)) == [("b.ipynb", 4, "<module>")]


def test_the_notebook_that_the_log_came_from_wins(tmp_path):
    plant(tmp_path, dict.fromkeys(["a.ipynb", "b.ipynb"], notebook_text(SECOND)))
    assert stops_of(CELL, tmp_path, near=tmp_path / "b.ipynb") == [("b.ipynb", 2, "<module>")]


@pytest.mark.parametrize("name", ["/home/b.ipynb:cell 3", "b.ipynb#cell3", "b.ipynb Cell 3"])
def test_a_cell_that_is_named_after_its_notebook(tmp_path, name):
    plant(tmp_path, dict.fromkeys(["a.ipynb", "b.ipynb"], notebook_text(FIRST, FIRST, FIRST)))
    plant(tmp_path, {"runner.py": "exec(cell)\n"})
    log = traceback(("runner.py", 1, "<module>", "exec(cell)"), (name, 2, "<module>", ""))
    assert stops_of(log, tmp_path) == [("b.ipynb", 4, "<module>")]


def test_a_cell_that_became_a_script(tmp_path):
    plant(tmp_path, {"exported.py": f"{FIRST}\n{SECOND}\n"})
    assert stops_of(CELL, tmp_path) == [("exported.py", 4, "<module>")]


def test_a_cell_of_another_notebook(tmp_path):
    plant(tmp_path, {"a.ipynb": notebook_text("import torch\nx = 1\n" + FIRST)})
    assert refusal_of(CELL, tmp_path)[0].startswith("the traceback is not from this project")


@pytest.mark.parametrize(
    ("code", "is_certain"),
    [
        ("print(\n    w.grad.data,\n)", True),
        ("g = w.grad\nprint(g.data)", False),
        ("g = config.get('a')\nprint(g.data)", None),
    ],
)
def test_an_error_about_none(tmp_path, code, is_certain):
    message = "AttributeError: 'NoneType' object has no attribute 'data'"
    log = traceback(("train.py", 2, "<module>", code.split("\n")[1]), message=message)
    plant(tmp_path, {"train.py": code})
    if is_certain is None:
        assert "not one of autograd's" in refusal_of(log, tmp_path)[0]
    else:
        symptom = clues_of(log, tmp_path).symptom
        assert (symptom.rules, symptom.is_certain) == (("missing-gradient",), is_certain)
