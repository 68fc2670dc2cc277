"""Which environment's libraries are read when none is named."""

import os
import sys
from pathlib import Path

import pytest

import oracle
from command import findings
from tapecheck.source.environments import site_paths
from trees import plant

PACKAGES = "lib/python3.9/site-packages"
HOOK = {"PRE_COMMIT": "1", "VIRTUAL_ENV": sys.prefix}
BASE = {"CONDA_PREFIX": "{}/conda", "CONDA_DEFAULT_ENV": "base"}


@pytest.fixture(autouse=True)
def nothing_is_active(monkeypatch):
    for name in (*HOOK, *BASE):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", os.pathsep.join([str(Path(sys.prefix, "bin")), os.defpath]))


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ["project/.venv", "own"]),
        ({"VIRTUAL_ENV": "{}/active"}, ["active"]),
        ({"VIRTUAL_ENV": sys.prefix}, ["own"]),
        ({"CONDA_PREFIX": "{}/conda"}, ["conda"]),
        (BASE, ["project/.venv", "conda"]),
        (HOOK, ["project/.venv", "own"]),
        (HOOK | BASE, ["project/.venv", "conda", "own"]),
        (HOOK | {"CONDA_PREFIX": "{}/conda"}, ["conda", "own"]),
        (HOOK | {"PATH": f"{sys.prefix}/bin:{{}}/active/bin:/bin"}, ["active", "own"]),
        (HOOK | {"VIRTUAL_ENV": "{}/active"}, ["active"]),
    ],
)
def test_the_order_of_environments(tmp_path, monkeypatch, variables, expected):
    own = site_paths(None)
    plant(tmp_path, ["project/.git/HEAD", "project/src/a.py", "conda/conda-meta/history"])
    for name in ("project/.venv", "active", "conda"):
        plant(tmp_path / name, [f"{PACKAGES}/a.py"] + ["pyvenv.cfg"] * (name != "conda"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(tmp_path))
    assert site_paths(None, [tmp_path / "project/src"]) == [
        path
        for name in expected
        for path in (own if name == "own" else [tmp_path / name / PACKAGES])
    ]


def test_only_an_environment_within_the_project_counts(tmp_path):
    plant(tmp_path, [".venv/pyvenv.cfg", f".venv/{PACKAGES}/a.py"])
    plant(tmp_path, ["repository/.git/HEAD", f"repository/env/{PACKAGES}/a.py", "loose/a.py"])
    assert site_paths(None, [tmp_path / "repository", tmp_path / "loose"]) == site_paths(None)


def test_a_hook_reads_the_projects_libraries_and_runs_none(tmp_path, monkeypatch):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    files = {
        f".venv/{PACKAGES}/torch/__init__.py": trap,
        f".venv/{PACKAGES}/torch/nn/__init__.py": "class Linear: pass\n",
        f".venv/{PACKAGES}/zoo.py": "from torch import nn\nclass Layer(nn.Linear): pass\n",
        "a.py": "import zoo\nclass Mine(zoo.Layer): pass\nMine(2, 2).weight.mul_(2)  # torch\n",
    }
    plant(tmp_path, files)
    hook = {"env": os.environ | HOOK}
    assert findings(tmp_path, "a.py", **hook) == (0, [])
    plant(tmp_path, [".venv/pyvenv.cfg"])
    assert findings(tmp_path, "a.py", **hook) == (1, [("a.py", None, 3)])
    assert not (tmp_path / "ran").exists()
    monkeypatch.syspath_prepend(
        plant(tmp_path / "real", {"zoo.py": files[f".venv/{PACKAGES}/zoo.py"]})
    )
    assert oracle.run(tmp_path / "a.py").rule == "leaf-modified"
