"""Notebooks are searched for their imports without being loaded."""

import json
import tracemalloc

import pytest

import oracle
from command import SPLIT
from tapecheck.source import import_index
from tapecheck.source.import_index import ImportIndex
from tapecheck.workspace.workspace import Workspace
from trees import notebook_text, plant


def with_output(code, size):
    notebook = json.loads(notebook_text("a = 1", code))
    notebook["cells"][1]["outputs"] = [{"output_type": "stream", "text": "x" * size}]
    return json.dumps(notebook, indent=1)


def importers(folder, name):
    found = ImportIndex(lambda path: False).imports_ending_in(name, folder, lambda path: None)
    return {(imported.name, imported.level) for _, imported in found}


@pytest.mark.parametrize("as_lines", [True, False])
@pytest.mark.parametrize(
    ("code", "name", "level"),
    [
        ("import model", "model", 0),
        ("a = '\\n'\r\nif a:\r\n\timport os, model as m\r\n", "model", 0),
        ('print("a")\nfrom pkg import (  # "b"\n    other,\n    model,\n)', "pkg.model", 0),
        ("from ..pkg.model \\\n  import Net", "pkg.model", 2),
        ("%%time\nimport 模型.model", "模型.model", 0),
    ],
)
def test_imports_are_found_however_the_json_spells_them(tmp_path, code, name, level, as_lines):
    notebook = json.loads(notebook_text(code))
    notebook["cells"][1]["source"] = code.splitlines(True) if as_lines else code
    plant(tmp_path, {"a.ipynb": json.dumps(notebook, indent=1 if as_lines else None)})
    assert (name, level) in importers(tmp_path, "model")


def test_an_import_is_found_wherever_a_piece_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(import_index, "_PIECE_SIZE", 64)
    for size in range(64):
        plant(tmp_path, {"a.ipynb": with_output("from pkg.model import Net", size)})
        assert importers(tmp_path, "model") == {("pkg.model", 0)}


def test_only_the_notebook_that_imports_a_file_is_loaded(tmp_path):
    size = 20_000_000
    model = "import torch\n" + SPLIT["model.py"]
    plant(tmp_path, {"model.py": model, "train.ipynb": notebook_text(SPLIT["train.py"])})
    plant(tmp_path, {"plots.ipynb": with_output("import numpy", size)})
    tracemalloc.start()
    try:
        [finding] = Workspace([tmp_path]).check(tmp_path / "model.py").findings
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < size / 2
    assert finding.rule == oracle.run(plant(tmp_path, SPLIT) / "train.py").rule
