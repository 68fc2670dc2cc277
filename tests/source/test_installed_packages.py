import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

from tapecheck.source.environments import site_paths
from tapecheck.source.installed_packages import Libraries
from trees import plant

LIBRARY = {
    "zoo/__init__.py": "from .layers import *\nfrom . import layers as blocks\n",
    "zoo/layers/__init__.py": "from .mlp import Mlp, Gated, Loop, build\n",
    "zoo/layers/mlp.py": (
        "import core.nn as nn\n"
        "Base = nn.Module\n"
        "class Mixin: pass\n"
        "@unknown_decorator\n"
        "class Mlp(Base): pass\n"
        "class Gated(Mixin,\n    Mlp, Missing): pass\n"
        "class Loop(Loop): pass\n"
        "def build(): pass\n"
    ),
    "core/nn.py": "class Module(object): pass\n",
}
MLP = ("zoo.layers.mlp.Mlp", "core.nn.Module")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("zoo.Mlp", MLP),
        ("zoo.layers.mlp.Mlp", MLP),
        ("zoo.blocks.Mlp", MLP),
        ("zoo.Gated", ("zoo.layers.mlp.Gated", "zoo.layers.mlp.Mixin", *MLP)),
        ("zoo.Loop", ("zoo.layers.mlp.Loop",)),
        ("zoo.build", ()),
        ("zoo.Nothing", ()),
        ("absent.Mlp", ()),
        ("zoo.Mlp()", ()),
    ],
)
def test_ancestors_follow_re_exports_and_aliases(tmp_path, name, expected):
    assert Libraries([plant(tmp_path, LIBRARY)]).ancestors(name) == expected


def test_nothing_is_imported_to_find_a_base(tmp_path):
    """Not even a package that is on our own path and leads to a compiled module."""
    trap = f"open({str(tmp_path / 'ran')!r}, 'w').close()\n"
    site = plant(
        tmp_path / "site",
        {
            "zoo/__init__.py": trap + "from ._C import Base\nclass Net(Base): pass\n",
            f"zoo/_C{EXTENSION_SUFFIXES[0]}": "",
            "hook.pth": f"import os; {trap}",
            "sitecustomize.py": trap,
        },
    )
    program = (
        "import pathlib, sys\n"
        "from tapecheck.source.installed_packages import Libraries\n"
        "sys.path.append(sys.argv[1])\n"
        "print(*Libraries([pathlib.Path(sys.argv[1])]).ancestors('zoo.Net'))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, site], text=True) == "zoo.Net\n"
    assert not (tmp_path / "ran").exists()


def test_the_installed_torch_is_understood(monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.delenv("CONDA_PREFIX", raising=False)
    assert Libraries(site_paths(None)).ancestors("torch.nn.Linear") == (
        "torch.nn.modules.linear.Linear",
        "torch.nn.modules.module.Module",
    )


@pytest.mark.parametrize(
    ("python", "packages"),
    [
        ("bin/python", "lib/python3.8/site-packages"),
        ("Scripts/python.exe", "Lib/site-packages"),
        ("python.exe", "Lib/site-packages"),
    ],
)
def test_site_paths_come_from_the_layout(tmp_path, monkeypatch, python, packages):
    plant(tmp_path, [python, f"{packages}/x.py"])
    (tmp_path / "lib64").symlink_to("lib")
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path))
    for environment in (tmp_path, tmp_path / python, None):
        assert site_paths(environment) == [tmp_path / packages]


def test_a_virtual_environment_may_include_its_base(tmp_path):
    own, base = (tmp_path / name / "lib/python3.9/site-packages" for name in ("env", "base"))
    configuration = f"home = {tmp_path}/base/bin\ninclude-system-site-packages = true\n"
    plant(tmp_path, {"env/pyvenv.cfg": configuration, own / "a.py": "", base / "b.py": ""})
    assert site_paths(tmp_path / "env") == [own, base]
