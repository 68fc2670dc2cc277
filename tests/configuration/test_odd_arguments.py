"""No argument, however odd, makes a model of a configuration library fail."""

from itertools import product

import pytest

from configured import analysed
from tapecheck.libraries.configs import members
from tapecheck.libraries.stdlib import file_paths

NATIVE = [n for n in {**members.MODELS, **file_paths.MODELS} if not n.startswith("tapecheck.")]
OF_STUBS = """easydict.EasyDict addict.Dict munch.munchify box.Box omegaconf.DictConfig fire.Fire
    yacs.config.CfgNode yacs.config.CfgNode().merge_from_file yacs.config.CfgNode().merge_from_list
    ml_collections.ConfigDict ml_collections.config_flags.DEFINE_config_file mmengine.Config
    mmengine.Config.fromfile mmengine.Registry(1).build pyhocon.ConfigFactory.parse_file
    configparser.ConfigParser().read click.option click.command"""
VALUES = (
    "None",
    "''",
    "'c.yaml'",
    "3",
    "unseen",
    "[[], 'a']",
    "{1: {'_target_': 1}}",
    "config",
    "len",
)
START = """
import {package}, omegaconf, somewhere
unseen, config = somewhere.make(), omegaconf.OmegaConf.create({{"a": ["${{b}}"], "b": None}})
"""


@pytest.mark.parametrize("name", [*NATIVE, *OF_STUBS.split()])
def test_the_run_goes_on(tmp_path, name):
    lists = ["", *VALUES, *map(", ".join, product(VALUES, repeat=2))]
    calls = "".join(f"made = {name}({each})\n" for each in lists)
    program = START.format(package=name.partition(".")[0]) + calls
    assert analysed(tmp_path, program, {"c.yaml": "[1]"}).run.is_complete
