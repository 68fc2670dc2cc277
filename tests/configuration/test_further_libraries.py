"""ruamel.yaml, toml, Box, pyhocon, pyrallis and tyro, against the real ones."""

import pytest

from configured import agrees

FILES = {
    "c.yaml": "rate: 1e-3\nword: no\nflag: true\ntime: 1:30\npart: {depth: 5, name: big}\n",
    "options.yaml": "rate: 0.25\npart: {depth: 5}\n",
    "c.toml": "a = 1\n[part]\nnames = ['x']\n",
    "c.conf": """
        # A comment.
        general { folder = ./exp/one, sizes = [
            1,
            2.5e-1
        ] }
        model {
            net { depth = 8, skips = [4], use_views = True }  // another
            name: "a b"
        }
        model.net.depth = 9
    """,
}
OPTIONS = """
from dataclasses import dataclass, field
@dataclass
class Part:
    depth: int = 1
    name: str = "small"
@dataclass
class Options:
    rate: float = 0.5
    amp: bool = True
    part: Part = field(default_factory=Part)
told = lambda o: (o.rate, o.amp, o.part.depth, o.part.name)
"""
PROGRAMS = {
    "ruamel": """
from pathlib import Path
from ruamel.yaml import YAML
result = YAML(typ="safe").load(open("c.yaml")), YAML(typ="safe").load(Path("c.yaml"))["word"]
""",
    "toml": "import toml\nresult = toml.load('c.toml'), toml.load(open('c.toml'))",
    "box": """
from box import Box
c = Box.from_yaml(filename="c.yaml")
c.more = {"a": [{"b": 1}]}
c.merge_update({"part": {"depth": 2}})
result = c.to_dict(), c.more.a[0].b, Box(a=1, frozen_box=True).to_dict()
""",
    "pyhocon": """
from pyhocon import ConfigFactory
c = ConfigFactory.parse_string(open("c.conf").read())
c.put("general.folder", c["general.folder"] + "/x")
c["model.name"] = "is not found again"
result = (dict(**c["model.net"]), c.get_int("model.net.depth"), c.get_float("none", default=0.5),
    c.get_bool("model.net.use_views"), c.get_list("general.sizes"), c.get_string("general.folder"),
    "model.name" in c, ConfigFactory.parse_file("c.conf")["model"]["name"])
""",
}
PYRALLIS = """
import pyrallis
@pyrallis.wrap()
def main(options: Options):
    return told(options)
result = main()
"""
TYRO = "import tyro\nresult = told(tyro.cli(Options))"


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_library_gives_what_the_real_one_does(tmp_path, name):
    agrees(tmp_path, PROGRAMS[name], FILES)


@pytest.mark.parametrize(
    ("program", "line"),
    [
        (PYRALLIS, ""),
        (PYRALLIS, "--config_path options.yaml --part.name=big --amp false"),
        (TYRO, ""),
        (TYRO, "--rate 2 --no-amp --part.depth 3"),
    ],
)
def test_a_dataclass_is_filled_as_the_real_parser_does(tmp_path, program, line):
    agrees(tmp_path, OPTIONS + program, FILES, line.split() or None)
