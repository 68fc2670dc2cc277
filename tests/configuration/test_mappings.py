"""The libraries whose mappings have their keys as attributes, against the real ones."""

import pytest

from configured import UNKNOWN, agrees, analysed

FILES = {
    "c.yaml": "model: {depth: 2, blocks: [{kind: a}], lr: 1e-3}\nflag: true\nshape: [1, 2]\n",
    "c.ini": "[DEFAULT]\nseed = 1\n[Model]\nDepth = 2\nrate: 0.5\non = yes\npath = %(seed)s/x\n",
    "base.py": """
        width = 4
        model = dict(type="Net", a=dict(x=1, y=2), b=dict(z=3), c=[dict(k=1)])
    """,
    "configs/child.py": """
        _base_ = ["../base.py"]
        model = dict(a=dict(y=5), b=dict(_delete_=True, w={{_base_.width}}))
        steps = [2 * n for n in range(2)]
    """,
    "configs/editing.py": "_base_ = '../base.py'\n_base_.model.a.x = 7\nother = _base_.width\n",
    "flags.py": """
        import ml_collections
        def get_config():
            return ml_collections.ConfigDict({"model": {"depth": 2, "name": "a"}})
    """,
}
START = "import copy, yaml\ndata = yaml.safe_load(open('c.yaml'))\n"
PROGRAMS = {
    "easydict": """
from easydict import EasyDict
c = EasyDict(data, extra=1)
c.new = {"a": {"b": 1}}
c["model"].depth += 1
c.update({"later": {"x": 2}})
class Own(EasyDict):
    def double(self): return 2 * self.n
result = (c.model.depth, c.model.blocks[0].kind, c.new.a.b, c.later.x, c.get("none", 3), c.flag,
    hasattr(c, "none"), isinstance(c.model, dict), dict(**c.new.a), Own(n=2).double(),
    copy.deepcopy(c).model.lr, len(c), "flag" in c, getattr(c, "none", 4), vars(c.later))
""",
    "addict": """
from addict import Dict
c = Dict(data)
c.a.b.c = 1
c.update({"model": {"more": 2}})
result = c.to_dict(), bool(c.none), "none" in c, c.model.blocks[0].kind, c.deepcopy().a.b.c
""",
    "munch": """
from munch import Munch, munchify, unmunchify
c = munchify(data)
c.plain = {"a": 1}
result = (c.model.blocks[0].kind, isinstance(c.plain, Munch), unmunchify(c), Munch(a=1).a,
    Munch.fromDict(data).model.depth, c.copy().flag)
""",
    "yacs": """
from yacs.config import CfgNode as CN
base = CN()
base.flag, base.shape, base.kept = False, (0,), "k"
base.model = CN(new_allowed=True)
base.model.lr = 0.1
c = base.clone()
c.merge_from_file("c.yaml")
c.merge_from_list(["model.depth", "7", "kept", "word"])
c.freeze()
result = (c.flag, c.shape, c.kept, c.model.lr, c.model.depth, base.model.lr, base.flag,
    CN.load_cfg(open("c.yaml")).model.depth, isinstance(c.model, dict))
""",
    "ml_collections": """
from ml_collections import ConfigDict, config_dict
c = ConfigDict(data)
c.part = config_dict.create(n=1)
c.part.n = 3
c.update({"model": {"depth": 9}})
with c.lock().unlocked():
    c.more = {"x": 1}
result = (c["model.depth"], c.part.n, c.more.x, c.model.lr, isinstance(c, dict), c.part.to_dict())
""",
    "mmengine": """
from mmengine.config import Config
c = Config.fromfile("configs/child.py")
c.merge_from_dict({"model.a.x": 0})
c.more = dict(n=1)
result = (c.model.to_dict(), c.steps, c.width, c.model.c[0].k, c.more.n, c.get("none"),
    Config.fromfile("configs/editing.py").to_dict(), Config.fromfile("c.yaml").model.depth)
""",
    "registry": """
from mmengine import Config, Registry
PARTS = Registry("parts", scope="own")
@PARTS.register_module()
class Net:
    def __init__(self, a, n=0, **others): self.seen = a.x, n, list(others)
PARTS.register_module("Other", module=Net)
result = (PARTS.build(Config.fromfile("base.py").model, default_args=dict(n=2)).seen,
    PARTS.get("Other").__name__)
""",
    "configparser": """
import configparser
c = configparser.ConfigParser()
c.read("c.ini")
c.set("Model", "new", "3")
result = (c.getint("Model", "depth"), c["Model"].getfloat("rate"), c["Model"]["SEED"], c.sections(),
    c.getboolean("Model", "on"), c.get("Model", "none", fallback=2), c["Model"].getint("none", 5),
    "Model" in c, c.has_option("Model", "new"))
""",
    "runpy": "import runpy\nresult = runpy.run_path('base.py')['model']",
    "importlib": """
import importlib.util
spec = importlib.util.spec_from_file_location("config", "base.py")
module = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
result = module.width
""",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_library_gives_what_the_real_one_does(tmp_path, name):
    agrees(tmp_path, START + PROGRAMS[name], FILES)


def test_a_key_that_is_not_found_is_an_unknown_with_a_gap(tmp_path):
    program = START + "from easydict import EasyDict\nresult = EasyDict(data).none.deeper, 1"
    ours = analysed(tmp_path, program, FILES)
    assert ours.result == (UNKNOWN, 1)
    assert ("missing-attribute", "none") in ours.gaps


def test_a_file_that_is_not_read_may_have_changed_any_default(tmp_path):
    program = """
        from yacs.config import CfgNode
        c = CfgNode({"part": {"size": 1}})
        c.merge_from_file("absent.yaml")
        result = c.part.size, c.part.get("other", 2)
    """
    ours = analysed(tmp_path, program)
    assert ours.result == (1, UNKNOWN)
    assert [gap.kind.name for gap in ours.run.vm.gaps.stale_reads.values()] == [
        "unseen-configuration"
    ]
