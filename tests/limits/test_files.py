"""Hostile files, folders and imports."""

import json
import os

import pytest

import oracle
from command import WRITTEN
from tests.limits.capped import check_capped
from tests.limits.hostile import lines, nested
from trees import notebook_text, plant

TOO_LARGE = "larger than the limit of 1 MB"
TOO_DEEP = "too deeply nested for Python's parser"
REFUSED = {
    "20 MB literal": ("a.py", lambda: f"import torch\ns = '{'a' * 20_000_000}'", TOO_LARGE),
    "20 MB cell": ("a.ipynb", lambda: notebook_text(f"s = '{'a' * 20_000_000}'"), TOO_LARGE),
    "NUL bytes": ("a.py", lambda: "import torch\nx = 1\0\0\n", "2:6: the text holds a NUL byte"),
    "binary": ("a.py", lambda: bytes(range(256)) * 1000, "is not valid utf-8"),
    "codec that is no encoding": ("a.py", lambda: "# coding: zlib\nx = 1\n", "cannot be decoded"),
    "5,000 brackets": ("a.py", lambda: f"x = {'(' * 5000}{')' * 5000}", "too many nested"),
    "200 nested blocks": ("a.py", lambda: nested(200, "if x:", "pass"), "too many levels"),
    "100,000 signs": ("a.py", lambda: f"x = {'-' * 100_000}1", TOO_DEEP),
    "400,000-term sum": ("a.py", lambda: "x = " + "+".join("w" * 400_000), TOO_DEEP),
    "10,000 digits": ("a.py", lambda: f"x = {'9' * 10_000}", "Exceeds the limit"),
    "nested JSON": ("a.ipynb", lambda: "[" * 1_000_000, "nested too deeply"),
}


def test_the_bug_beside_the_hostile_input_is_real(tmp_path):
    script = plant(tmp_path, {"main.py": WRITTEN}) / "main.py"
    assert oracle.run(script).rule == "saved-tensor-modified"


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_cannot_be_checked_gets_one_line_with_the_cause(tmp_path, case):
    name, make, cause = REFUSED[case]
    ending = check_capped(tmp_path, {name: make()})
    [remark] = ending.remarks
    assert remark.startswith(f"error: {name}") and cause in remark
    assert ending.status == 2


@pytest.mark.parametrize("name, limit", [("a.py", "1 MB"), ("a.ipynb", "200 MB")])
def test_a_file_larger_than_memory_is_not_read(tmp_path, name, limit):
    with open(tmp_path / name, "wb") as sparse:
        sparse.truncate(3 * 1024**3)
    [remark] = check_capped(tmp_path, {}).remarks
    assert f"larger than the limit of {limit}" in remark


def test_a_notebook_with_50_mb_of_outputs_is_checked(tmp_path):
    notebook = json.loads(notebook_text(WRITTEN))
    notebook["cells"][1]["outputs"] = [
        {"output_type": "display_data", "data": {"image/png": "A" * 25_000_000}},
        {"output_type": "stream", "name": "stdout", "text": ["loss 😀".ljust(99) + "\n"] * 250_000},
    ]
    ending = check_capped(tmp_path, {"a.ipynb": json.dumps(notebook, ensure_ascii=False)})
    assert (ending.culprits(), ending.remarks) == ([("a.ipynb", 4)], [])


@pytest.mark.parametrize(
    "cells",
    [
        pytest.param(["n = 1\n%time n = 2"] * 5000, id="5,000 cells"),
        pytest.param(["!ls\n" * 20_000], id="20,000 commands"),
        pytest.param(["%%time\n" * 20_000 + "n = 1"], id="20,000 cell magics"),
        pytest.param(["!ls\n" + " \n" * 200_000 + "n = 1" + " " * 200_000], id="white space"),
    ],
)
def test_a_long_notebook_is_checked_to_its_end(tmp_path, cells):
    ending = check_capped(tmp_path, {"a.ipynb": notebook_text(*cells, WRITTEN)})
    assert (ending.culprits(), ending.remarks) == ([("a.ipynb", 4)], [])


@pytest.mark.parametrize(
    "comment",
    [
        pytest.param("# tapecheck: ignore[" * 40_000, id="unclosed lists"),
        pytest.param("# tapecheck: ignore" + " " * 500_000 + "x", id="white space"),
        pytest.param("# " + "a" * 900_000, id="one word"),
        pytest.param("# " + "import " * 100_000, id="keywords"),
    ],
)
def test_a_long_comment_hides_nothing(tmp_path, comment):
    text = WRITTEN.replace("y += 1", f"y += 1  {comment}") + "def f():\n pass\n"
    ending = check_capped(tmp_path, {"a.py": text})
    is_misspelt = "tapecheck" in comment
    assert (ending.culprits(), ending.remarks) == ([("a.py", 4)] * (1 + is_misspelt), [])


@pytest.mark.parametrize("comment", ["ignore-file[no-graph]", "ignore[no-graph]", "ignore[typo]"])
def test_many_wrong_comments_are_told_up_to_a_limit(tmp_path, comment):
    ending = check_capped(tmp_path, {"a.py": f"x  # tapecheck: {comment}\n" * 20_000})
    assert ending.culprits() == [("a.py", line + 1) for line in range(100)]


def test_a_long_word_in_a_function_hides_nothing(tmp_path):
    text = f"{WRITTEN}def f(loss):\n loss.backward()\n return '{'a' * 500_000}'\n"
    assert check_capped(tmp_path, {"a.py": text}).culprits() == [("a.py", 4)]


def test_blank_lines_in_a_function_hide_nothing(tmp_path):
    text = f"{WRITTEN}def f():" + "\n" * 300_000 + " return 1\n"
    assert check_capped(tmp_path, {"a.py": text}).culprits() == [("a.py", 4)]


def test_thousands_of_entry_points_are_all_checked(tmp_path):
    functions = lines(2000, "def f{i}(loss): loss.backward()")
    last = "def last():\n" + "".join(f" {line}\n" for line in WRITTEN.splitlines())
    ending = check_capped(tmp_path, {"a.py": functions + last})
    assert (ending.culprits(), ending.remarks) == ([("a.py", 2005)], [])


IMPORTS = {
    "cycle": {"b.py": "from c import f\n", "c.py": "from b import f\n"},
    "cycle of stars": {"b.py": "from c import *\n", "c.py": "from b import *\nfrom c import *\n"},
    "cycle of values": {"b.py": "import c\nf = c.f\n", "c.py": "import b\nf = b.f\n"},
    "cycle of bases": {
        "b.py": "from c import g\nclass f(g): pass\n",
        "c.py": "from b import f\nclass g(f): pass\n",
    },
    "package that imports itself": {"b/__init__.py": "from . import f\nfrom .. import *\n"},
    "30 files that all import each other": {
        name: lines(30, "from m{i} import *") for name in ["b.py", *(f"m{i}.py" for i in range(30))]
    },
    "chain of 300": {"b.py": "from m0 import f\n"}
    | {f"m{i}.py": f"from m{i + 1} import f\n" for i in range(300)},
}


@pytest.mark.parametrize("case", IMPORTS)
def test_the_code_after_a_tangled_import_is_checked(tmp_path, case):
    ending = check_capped(tmp_path, {"a.py": f"from b import f\nf()\n{WRITTEN}", **IMPORTS[case]})
    assert (ending.culprits(), ending.remarks) == ([("a.py", 6)], [])


def test_links_that_loop_and_special_files_are_passed_over(tmp_path):
    plant(tmp_path, {"a.py": f"import loop, pipe, zero\nloop.f(pipe.f, zero.f)\n{WRITTEN}"})
    (tmp_path / "deeper").mkdir()
    links = {"here": ".", "deeper/up": "..", "loop.py": "loop.py", "zero.py": "/dev/zero"}
    for name, target in (links | {"ping": "pong", "pong": "ping"}).items():
        (tmp_path / name).symlink_to(target)
    for name in ("pipe.py", ".gitignore", "pyproject.toml"):
        os.mkfifo(tmp_path / name)
    ending = check_capped(tmp_path, {})
    assert (ending.culprits(), ending.remarks) == ([("a.py", 6)], [])


@pytest.mark.parametrize("folders", [1, 200])
def test_a_data_folder_of_100000_files_is_skipped_with_a_note(tmp_path, folders):
    for number in range(100_000):
        if number % 500 == 0:  # links are the cheapest entries to make
            folder = tmp_path / "data" / (f"class{number // 500}" if folders > 1 else "")
            first = str(plant(folder, [f"{number}.png"]) / f"{number}.png")
        else:
            os.link(first, f"{first}.{number}")
    ending = check_capped(tmp_path, {"model.py": f"{WRITTEN}def f(): pass\n"})
    assert ending.remarks == ["note: data: skipped as a data folder; name it to have it checked"]
    assert ending.culprits() == [("model.py", 4)]


def test_200_nested_folders_are_cut_with_a_note(tmp_path):
    [remark] = check_capped(tmp_path, {"d/" * 200 + "a.py": WRITTEN}).remarks
    assert remark.startswith(f"note: {'d/' * 64}d: skipped")


@pytest.mark.parametrize(
    "settings, cause",
    [
        pytest.param(f"select = {'[' * 100_000}", "tapecheck.toml", id="nested"),
        pytest.param("#" * 2_000_000, TOO_LARGE, id="large"),
    ],
)
def test_hostile_settings_cost_their_own_folder(tmp_path, settings, cause):
    ending = check_capped(tmp_path, {"a/tapecheck.toml": settings, "a/a.py": WRITTEN})
    [remark] = ending.remarks
    assert cause in remark and ending.status == 2
