"""OmegaConf, against the real one."""

import pytest

from configured import UNKNOWN, agrees, analysed

FILES = {
    "c.yaml": """
        size: 4
        lr: 1e-3
        name: net-${size}-${flag}
        flag: true
        which: size
        model:
          width: ${size}
          twice: ${.width}
          up: ${..lr}
          chosen: ${${which}}
          sizes: [1, "${size}", {inner: "${model.sizes[1]}"}]
        alias: ${model}
        fallback: ${oc.select:absent,7}
        home: ${oc.env:TAPECHECK_TEST_VARIABLE,default}
    """,
    "over.yaml": "size: 8\nmodel: {more: 1, width: '???'}\n",
}
START = """
import copy
from dataclasses import dataclass, field
from omegaconf import II, MISSING, DictConfig, ListConfig, OmegaConf, open_dict
c = OmegaConf.load("c.yaml")
whole = lambda config: OmegaConf.to_container(config, resolve=True)
"""
SCHEMA = """
@dataclass
class Part:
    depth: int = 1
    same: int = II("size")
@dataclass
class Schema:
    size: int = MISSING
    part: Part = field(default_factory=Part)
"""
PROGRAMS = [
    "result = whole(c)",
    "result = whole(OmegaConf.merge(c, OmegaConf.load('over.yaml'), {'lr': 2})), c.size",
    "c.size = 5\nresult = c.model.width, c.alias.twice, c.name, dict(**c.model)['width']",
    "d = copy.deepcopy(c)\nd.model.width = 9\nd.lr = 3\n"
    "result = d.model.twice, d.model.up, whole(c)",
    "c.model.width = 1\nc.size = 2\nresult = c.model.width, c.model.chosen",
    "with open_dict(c):\n  c.new = {'a': ['${size}']}\nresult = c.new.a[0]",
    "OmegaConf.update(c, 'model.sizes.0', 3)\nOmegaConf.update(c, 'x.y', {'z': 1})\n"
    "result = whole(c)",
    "d = OmegaConf.from_dotlist(['a=null', 'a.a.b=1', 'l=[{l: 1}]', 'l.0.l=2'])\nresult = whole(d)",
    "result = OmegaConf.select(c, 'model.sizes[2].inner'), OmegaConf.select(c, 'a.b', default=1)",
    "result = whole(OmegaConf.from_dotlist(['a.b=1e-2', 'a.c=[1,x]', 'd=null', 'e=${a.b}']))",
    "result = whole(OmegaConf.create('a: 1')), whole(OmegaConf.create([1])), whole(DictConfig({}))",
    "d = OmegaConf.create({'a': '???', 'b': None})\n"
    "result = d.get('a', 1), 'a' in d, d.get('b', 2)",
    "result = [isinstance(v, k) for v in (c, c.model.sizes)"
    " for k in (dict, list, DictConfig, ListConfig)]",
    "result = OmegaConf.is_dict(c), OmegaConf.is_list(c), [k for k, v in c.model.items()]",
    SCHEMA + "result = whole(OmegaConf.merge(OmegaConf.structured(Schema), {'size': 3}))",
    SCHEMA + "o = OmegaConf.to_object(OmegaConf.merge(Schema, {'size': 3}))\n"
    "result = isinstance(o.part, Part), o.part.same",
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_gives_what_the_real_one_does(tmp_path, program):
    agrees(tmp_path, START + program, FILES)


def test_the_command_line_is_the_launch_s(tmp_path):
    program = START + "result = whole(OmegaConf.merge(c, OmegaConf.from_cli()))"
    agrees(tmp_path, program, FILES, ["size=6", "model.new=true"])
    agrees(tmp_path, program, FILES)


def test_only_the_launch_s_environment_is_seen(tmp_path, monkeypatch):
    monkeypatch.setenv("TAPECHECK_TEST_VARIABLE", "ours")
    files = {"c.yaml": "a: ${oc.env:TAPECHECK_TEST_VARIABLE}\nb: ${env:TAPECHECK_TEST_VARIABLE,x}"}
    program = START + "result = c.a, c.b"
    assert analysed(tmp_path, program, files).result == (UNKNOWN, "x")
    environment = (("TAPECHECK_TEST_VARIABLE", "given"),)
    assert analysed(tmp_path, program, files, [], environment).result == ("given", "given")


def test_no_resolver_runs(tmp_path):
    program = START + (
        "calls = []\nOmegaConf.register_new_resolver('own', lambda x: calls.append(x))\n"
        "result = OmegaConf.create({'a': '${own:1}'}).a, calls"
    )
    ours = analysed(tmp_path, program, FILES)
    assert ours.result == (UNKNOWN, [])
    assert ("unknown-setting", "a") in ours.gaps
