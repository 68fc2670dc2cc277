"""Hydra, against the real one."""

import pytest
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra

import oracle
from configured import agrees, analysed, findings

QUIET = "hydra: {output_subdir: null, run: {dir: .}}\n"
DISABLED = "  - override hydra/job_logging: disabled\n  - override hydra/hydra_logging: disabled\n"
FILES = {
    "conf/config.yaml": (
        "defaults:\n  - base\n  - model: small\n  - model@teacher: large\n  - data: ${model}\n"
        "  - optional local: absent\n  - callbacks: [a, b]\n  - _self_\n  - experiment: null\n"
        f"{DISABLED}seed: 1\nmodel: {{depth: 3}}\n{QUIET}"
    ),
    "conf/other.yaml": (
        f"defaults:\n  - _self_\n  - model: large\n{DISABLED}model: {{depth: 0}}\n{QUIET}"
    ),
    "conf/base.yaml": "seed: 0\nkept: ${seed}\n",
    "conf/model/small.yaml": "defaults:\n  - head: linear\n  - _self_\ndepth: 1\nwidth: 2\n",
    "conf/model/large.yaml": "defaults:\n  - small\n  - /optim@inner: sgd\n  - _self_\nwidth: 8\n",
    "conf/model/head/linear.yaml": "kind: linear\nsize: ${..width}\n",
    "conf/model/head/mlp.yaml": "# A comment ends the header.\n# @package _global_\nkind: mlp\n",
    "conf/data/small.yaml": "\n# @package _global_\nrows: 10\n",
    "conf/data/large.yaml": "# @package tables.main\nrows: 99\n",
    "conf/optim/sgd.yaml": "lr: 1e-2\n",
    "conf/callbacks/a.yaml": "a: 1\n",
    "conf/callbacks/b.yaml": "b: 2\n",
    "conf/experiment/big.yaml": (
        "# @package _global_\ndefaults:\n  - override /model: large\nseed: 5\nmodel: {width: 16}\n"
    ),
}
MAIN = """
    import hydra
    from omegaconf import OmegaConf
    result = []
    @hydra.main(version_base=None, config_path="conf", config_name="config")
    def main(cfg):
        result.append(OmegaConf.to_container(cfg, resolve=True))
    main()
"""
LINES = [
    "",
    "model=large",
    "experiment=big",
    "experiment=big model=small",
    "model/head=mlp model@teacher=small",
    "seed=3 model.depth=[1,2] +new.key=yes ++kept=null ~model.head",
    "+optim=sgd optim.lr=1e-4 ~model@teacher",
    "callbacks=[b] model={depth:7} hydra.verbose=false",
    "--config-name other",
]
PARTS = """
    class Part:
        def __init__(self, *args, **keywords):
            self.args, self.keywords = args, keywords
"""
INSTANTIATING = """
import functools
from hydra.utils import get_class, instantiate
from omegaconf import DictConfig, OmegaConf
from package.parts import Part
c = OmegaConf.create('''
n: 2
outer:
  _target_: package.parts.Part
  size: ${n}
  plain: {a: 1}
  inner: {_target_: package.parts.Part, _args_: [1, 2]}
  listed: [{_target_: builtins.int, _args_: ['3']}]
  later: {_target_: package.parts.Part, _partial_: true, x: 1}
''')
"""
INSTANTIATIONS = [
    "k = instantiate(c.outer).keywords\nresult = k['size'], k['inner'].args, k['listed'][0]",
    "result = instantiate(c.outer).keywords['later'](y=2).keywords",
    "made = instantiate(c.outer, 7, size=9, plain={'b': 2})\n"
    "result = made.args, made.keywords['size'], dict(made.keywords['plain'])",
    "result = isinstance(instantiate(c.outer, _recursive_=False).keywords['inner'], DictConfig)",
    "result = [isinstance(instantiate(c.outer, _convert_=how).keywords['plain'], dict)"
    " for how in ('none', 'all')]",
    "result = isinstance(instantiate(c).outer, Part), instantiate(None)",
    "result = instantiate({'_target_': 'package.parts.Part', 'a': 1}, _partial_=True)().keywords",
    "result = get_class('package.parts.Part') is Part",
]


@pytest.fixture(autouse=True)
def forget_hydra():
    stored = dict(ConfigStore.instance().repo)
    yield
    GlobalHydra.instance().clear()
    ConfigStore.instance().repo = stored


@pytest.mark.parametrize("line", LINES)
def test_a_config_is_composed_as_hydra_does(tmp_path, line):
    agrees(tmp_path, MAIN, FILES, line.split() or None)


@pytest.mark.parametrize("line", ["absent=1", "model=absent"])
def test_a_line_that_hydra_refuses_is_rejected(tmp_path, line):
    assert "absent" in analysed(tmp_path, MAIN, FILES, [line]).run.state.rejection
    with pytest.raises(SystemExit):
        oracle.run(tmp_path / "main.py", [line])


def test_compose_and_the_config_store(tmp_path):
    program = """
        import os
        from dataclasses import dataclass
        from hydra import compose, initialize_config_dir
        from hydra.core.config_store import ConfigStore
        from omegaconf import OmegaConf
        @dataclass
        class Adam:
            lr: float = 0.1
            fused: bool = False
        ConfigStore.instance().store(group="optim", name="adam", node=Adam)
        with initialize_config_dir(os.path.abspath("conf"), version_base=None):
            cfg = compose("other", overrides=["+optim=adam", "optim.lr=0.5"])
        result = OmegaConf.to_container(cfg, resolve=True)
    """
    agrees(tmp_path, program, FILES)


@pytest.mark.parametrize("program", INSTANTIATIONS)
def test_instantiate(tmp_path, program):
    agrees(tmp_path, INSTANTIATING + program, {"package/parts.py": PARTS})


def test_each_option_with_another_model_gets_a_run(tmp_path):
    program = """
        import hydra, torch
        @hydra.main(version_base=None, config_path="conf", config_name="config")
        def main(cfg):
            y = hydra.utils.instantiate(cfg.model)(torch.rand(2, requires_grad=True))
            y *= 2
            y.sum().backward()
        main()
    """
    files = {
        "nets.py": """
            import torch
            class Sine(torch.nn.Module):
                def forward(self, x): return x.sin()
            class Tanh(torch.nn.Module):
                def forward(self, x): return x.tanh()
        """,
        "conf/config.yaml": f"defaults:\n  - model: sine0\n  - _self_\n{DISABLED}{QUIET}",
        "conf/model/tanh.yaml": "_target_: nets.Tanh",
        **{f"conf/model/sine{number}.yaml": "_target_: nets.Sine" for number in range(9)},
    }
    assert analysed(tmp_path, program, files).flips == [("model", "tanh")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYDRA_FULL_ERROR", "1")
        [finding] = findings(tmp_path, program, files, "saved-tensor-modified", ["model=tanh"])
    assert finding.message.endswith("(if `model` is 'tanh')")
