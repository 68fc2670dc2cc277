"""Click, Fire, Abseil and `HfArgumentParser`, against the real ones."""

import pytest
from absl import flags

import oracle
from configured import agrees, analysed

CLICK = """
    import click
    result = []
    @click.group()
    @click.option("--seed", default=1)
    @click.pass_context
    def cli(context, seed):
        context.obj = seed
    @cli.command()
    @click.argument("name", default="net")
    @click.option("-r", "--learning-rate", "rate", type=float, default=0.5)
    @click.option("--amp/--no-amp", default=True)
    @click.option("--fast", is_flag=True)
    @click.option("--mode", type=click.Choice(["a", "b"]), default="a")
    @click.option("--gamma", type=bool)
    @click.option("--size", multiple=True, type=int)
    @click.option("-v", count=True)
    @click.pass_obj
    def run_training(seed, name, **options):
        result.append((seed, name, [options[k] for k in "rate amp fast mode gamma size v".split()]))
    cli(standalone_mode=False)
"""
FIRE = """
    import fire
    result = []
    def train(name="net", rate=0.5, amp=True, **others):
        result.append((name, rate, amp, others))
    class Tool:
        def __init__(self, seed=1):
            self.seed = seed
        def fit(self, steps=2):
            result.append((self.seed, steps))
    fire.Fire({})
"""
HUGGING_FACE = """
    from dataclasses import dataclass, field
    from typing import Optional
    from transformers import HfArgumentParser
    @dataclass
    class Model:
        name: str = "net"
        pooler: Optional[str] = field(default=None, metadata={{"help": "text"}})
        rate: float = 0.5
        mlm: bool = False
        cache: bool = True
        sizes: list[int] = field(default_factory=lambda: [1])
        def __post_init__(self):
            self.title = self.name.upper()
    @dataclass
    class Data:
        rows: int = 3
    model, data = HfArgumentParser((Model, Data)).{}
    result = model.name, model.pooler, model.rate, model.mlm, model.cache, model.sizes, model.title
    result += (data.rows,)
"""
ABSEIL = """
    import sys
    from absl import flags
    from ml_collections import config_flags
    flags.DEFINE_integer("steps", 2, "")
    flags.DEFINE_bool("amp", True, "")
    name = flags.DEFINE_string("name", "net", "")
    config_flags.DEFINE_config_file("config", "default.py")
    flags.FLAGS(sys.argv)
    result = flags.FLAGS.steps, flags.FLAGS.amp, name.value, flags.FLAGS.config.model.size
    result += (flags.FLAGS.config.model.depth,)
"""
CONFIG = """
    from ml_collections import ConfigDict
    def get_config(size="small"):
        return ConfigDict({"model": {"size": size, "depth": 2}})
"""


@pytest.mark.parametrize(
    "line",
    [
        "run-training",
        "--seed 4 run-training big -r 2 --no-amp --fast --mode=b --gamma no",
        "run-training --size 1 --size 2 -v -v",
    ],
)
def test_click(tmp_path, line):
    agrees(tmp_path, CLICK, arguments=line.split())


def test_click_without_a_launch_takes_a_command_and_its_defaults(tmp_path):
    [(seed, name, options)] = analysed(tmp_path, CLICK).result
    assert (seed, name, options[:5]) == (1, "net", [0.5, True, False, "a", None])


def test_click_rejects_an_unknown_option(tmp_path):
    rejection = analysed(tmp_path, CLICK, arguments=["--sead", "1"]).run.state.rejection
    assert rejection == "No such option: --sead"
    assert oracle.run(tmp_path / "main.py", ["--sead", "1"]).message.startswith("NoSuchOption")


@pytest.mark.parametrize(
    ("component", "line"),
    [
        ("train", ""),
        ("train", "big --rate=1e-2 --noamp --sizes [1,2]"),
        ("", "train --name other"),
        ("{'go': train}", "go a 3"),
        ("Tool", "fit --seed 3 --steps 4"),
        ("Tool()", "fit 7"),
    ],
)
def test_fire(tmp_path, component, line):
    agrees(tmp_path, FIRE.format(component), arguments=line.split() or None)


@pytest.mark.parametrize(
    ("call", "line"),
    [
        ("parse_args_into_dataclasses()", ""),
        ("parse_args_into_dataclasses()", "--pooler 1 --rate 2 --mlm --no_cache --sizes 3 4"),
        ("parse_args_into_dataclasses()", "--mlm False --rows=5"),
        ("parse_json_file('c.json')", ""),
        ("parse_dict({'rows': 1})", ""),
    ],
)
def test_hugging_face(tmp_path, call, line):
    files = {"c.json": '{"name": "big", "mlm": true, "rows": 9}'}
    agrees(tmp_path, HUGGING_FACE.format(call), files, line.split() or None)


@pytest.mark.parametrize(
    "line", ["", "--steps 5 --noamp --name=big --config=default.py:large --config.model.depth=4"]
)
def test_abseil_and_config_flags(tmp_path, line):
    try:
        agrees(tmp_path, ABSEIL, {"default.py": CONFIG}, line.split() or None)
    finally:
        for name in list(flags.FLAGS):
            if name in ("steps", "amp", "name") or name.startswith("config"):
                delattr(flags.FLAGS, name)


def test_a_subclass_of_training_arguments_has_its_base_s_fields(tmp_path):
    program = """
        from dataclasses import dataclass
        from transformers import HfArgumentParser, TrainingArguments
        @dataclass
        class Own(TrainingArguments):
            bits: int = 4
        [own] = HfArgumentParser(Own).parse_args_into_dataclasses()
        result = own.bits, own.do_train, own.fp16, own.gradient_accumulation_steps, own.max_steps
    """
    agrees(tmp_path, program, arguments=["--do_train", "--max_steps=3", "--bits=8"])


def test_click_rejects_nothing_where_another_decorator_may_add_options(tmp_path):
    program = """
        import click, functools
        def timed(function):
            return functools.wraps(function)(lambda **options: function(**options))
        @click.command()
        @click.option("--rate", default=0.5)
        @timed
        @click.option("--seed", default=1)
        def main(rate, seed):
            return rate
        result = main(standalone_mode=False)
    """
    agrees(tmp_path, program, arguments=["--seed=2", "--rate=1.5"])


def test_config_flags_without_a_default_try_the_files_that_define_a_config(tmp_path):
    program = """
        from absl import flags
        from ml_collections.config_flags import config_flags
        config_flags.DEFINE_config_file("config", None)
        result = flags.FLAGS.config.model.name, flags.FLAGS.config.model.depth
    """
    config = """
        from configs.defaults import defaults
        def get_config():
            config = defaults()
            model = config.model
            model.name = "{}"
            model.depth = 2
            return config
    """
    defaults = "import ml_collections\ndefaults = lambda: ml_collections.ConfigDict({'model': {}})"
    files = {f"configs/{name}.py": config.format(name.title()) for name in ("large", "small")}
    ours = analysed(tmp_path, program, files | {"configs/defaults.py": defaults})
    assert ours.result == ("Large", 2)
    assert [answer for _, answer in ours.flips] == ["configs/small.py", ""]
