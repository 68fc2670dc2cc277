"""What a program makes of its launch, against the real argparse, `os.environ` and Abseil."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launched import UNKNOWN, run_launched, variable
from tapecheck.interpreter.values import gaps
from tapecheck.source.launches.launch import UNSEEN
from trees import plant

START = """\
import argparse
def truth(word):
    if word.lower() in ("yes", "true"):
        return True
    if word.lower() in ("no", "false"):
        return False
    raise argparse.ArgumentTypeError("no truth")
class Doubled(argparse.Action):
    def __call__(self, parser, namespace, values, option_string=None):
        setattr(namespace, self.dest, [values, values])
        namespace.last = option_string
"""
PARSER = START + "p = argparse.ArgumentParser()\n"
# Each declaration, with uses of it that are right and wrong.
DECLARATIONS = {
    "p.add_argument('--lr', '-l', type=float, default=0.5)": ["--lr 2", "-l3", "--lr=-1", "--lr x"],
    "p.add_argument('--layers', type=int, nargs='+')": ["--layers 1 2", "--lay 3", "--layers"],
    "p.add_argument('--size', type=int, nargs=2)": ["--size 1 2", "--size 1", "--size 1 2.0"],
    "p.add_argument('--arch', choices=['a', 'b'], default='a')": ["--arch b", "--arch=c", "--a a"],
    "p.add_argument('--amp', action='store_true')": ["--amp", "--amp=1", "--am"],
    "p.add_argument('--no-ema', dest='ema', action='store_false')": ["--no-ema", "--no_ema"],
    "p.add_argument('--tie', action=argparse.BooleanOptionalAction)": ["--tie", "--no-tie"],
    "p.add_argument('--tag', action='append', default=['t'])": ["--tag u", "--tag=", "--t v"],
    "p.add_argument('--more', action='extend', nargs='*')": ["--more", "--more u v"],
    "p.add_argument('-v', action='count', default=0)": ["-v", "-vv", "-vx"],
    "p.add_argument('--flag', type=bool, default=False)": ["--flag False", "--flag="],
    "p.add_argument('--sure', type=truth, default='no')": ["--sure Yes", "--sure no", "--sure 3"],
    "p.add_argument('--opt', nargs='?', const='7', type=int)": ["--opt", "--opt 1"],
    "p.add_argument('--three', action='store_const', const=3)": ["--three"],
    "p.add_argument('--need', required=True)": ["--need n", "--need=--n"],
    "p.add_argument('--hide', default=argparse.SUPPRESS)": ["--hide h"],
    "p.add_argument('--own', action=Doubled)": ["--own o"],
    "p.add_argument('data')": ["d", "-- -d"],
    "p.add_argument('count', nargs='?', type=int, default='4')": ["5", "-5"],
    "p.add_argument('rest', nargs=argparse.REMAINDER)": ["r --s"],
    "p.set_defaults(lr='3', other=1)": ["--other 2"],
    "g = p.add_mutually_exclusive_group(required=True)\n"
    "g.add_argument('--cpu', action='store_true'); g.add_argument('--gpu')": ["--cpu", "--gpu 1"],
    "q = argparse.ArgumentParser(add_help=False); q.add_argument('--base', default='b')\n"
    "s = p.add_subparsers(dest='command'); s.add_parser('test')\n"
    "s.add_parser('fit', aliases=['f'], parents=[q]).set_defaults(other=2)": [
        *("fit", "f --base c", "test", "test --base c", "tune")
    ],
}


def really(text, words):
    """The variables, or else the parser's complaint."""
    with patch.object(sys, "argv", ["main.py", *words]), redirect_stdout(StringIO()):
        try:
            with redirect_stderr(errors := StringIO()):
                exec(text, names := {})
        except SystemExit:
            return errors.getvalue().rpartition("error: ")[2].strip()
    return names


@st.composite
def programs_and_lines(draw):
    chosen = draw(st.lists(st.sampled_from(list(DECLARATIONS)), unique=True, max_size=6))
    uses = [use for declaration in chosen for use in DECLARATIONS[declaration]]
    line = draw(st.lists(st.sampled_from([*uses, *uses, "--nothing", "stray"]), max_size=4))
    call = draw(st.sampled_from(["args, rest = p.parse_known_args()", "args = p.parse_args()"]))
    making = f"p = argparse.ArgumentParser(allow_abbrev={draw(st.booleans())})"
    return "\n".join([START, making, *chosen, "rest = []", call]), " ".join(line).split()


@settings(max_examples=600, deadline=None, derandomize=True, database=None)
@given(programs_and_lines(), st.booleans())
def test_any_line_gives_the_real_namespace_or_is_rejected_as_it_would_be(program, found):
    text, words = program
    real = really(text, words)
    with tempfile.TemporaryDirectory() as folder:
        run = run_launched(Path(folder), text, words, found=found)
    if isinstance(real, str):
        assert run.state.rejection, real
    else:
        assert not run.state.rejection
        assert (variable(run, "args"), variable(run, "rest")) == (vars(real["args"]), real["rest"])
        assert not run.vm.gaps.gaps


@pytest.mark.parametrize(
    "line",
    ["--nothing 1", "--lr x", "--lr", "--arch c", "--l 1", "--cpu --gpu 1", "--amp=1", "stray"],
)
def test_a_rejection_is_in_the_words_of_argparse(tmp_path, line):
    kept = [text for text in DECLARATIONS if text.startswith(("p.add_argument('--l", "g = "))]
    kept += [text for text in DECLARATIONS if "'--a" in text]
    text = "\n".join([PARSER, *kept, "p.parse_args()"])
    words = ["--cpu", *line.split()]
    assert run_launched(tmp_path, text, words).state.rejection == really(text, words)


def test_options_and_positionals_may_be_intermixed(tmp_path):
    text = PARSER + "p.add_argument('a', nargs='*'); p.add_argument('--b')\n"
    text, words = text + "args = p.parse_intermixed_args()", ["1", "--b", "2", "3"]
    assert variable(run_launched(tmp_path, text, words), "args") == vars(
        really(text, words)["args"]
    )


def test_a_line_is_parsed_in_two_stages(tmp_path):
    text = PARSER + (
        "p.add_argument('--model', default='a')\n"
        "first, rest = p.parse_known_args()\n"
        "p.add_argument('--' + first.model + '-size', type=int)\n"
        "args = p.parse_args(rest, first)"
    )
    words = ["--b-size", "2", "--model", "b"]
    assert variable(run_launched(tmp_path, text, words), "args") == vars(
        really(text, words)["args"]
    )


@pytest.mark.parametrize(
    "declaring",
    [
        "import plugin; plugin.add_arguments(p)",
        "import os\nif os.path.exists('x'): pass\nelse: p.add_argument('--extra')",
        "import plugin; p = argparse.ArgumentParser(parents=[plugin.parser])",
        "from options import p",
        "import os; p.add_argument('--' + os.getlogin())",
    ],
)
def test_an_option_that_may_be_declared_out_of_sight_is_not_rejected(tmp_path, declaring):
    options = PARSER + "from helper import declare\ndeclare(p)\n"
    plant(
        tmp_path, {"options.py": options, "helper.py": "def declare(p): p.add_argument('--extra')"}
    )
    text = f"{PARSER}{declaring}\np.add_argument('--extras', default=1)\nargs = p.parse_args()"
    run = run_launched(tmp_path, text, ["--extra", "2"])
    assert run.is_complete
    assert variable(run, "args")["extras"] == 1


@pytest.mark.parametrize("default", ["1 if os.path.exists('x') else 2", "plugin.default()"])
def test_a_default_that_is_not_seen_hides_no_option(tmp_path, default):
    text = f"{PARSER}import os, plugin\np.add_argument('--a', default={default})\np.parse_args()"
    assert run_launched(tmp_path, text, ["--b"]).state.rejection == "unrecognized arguments: --b"


def test_a_word_that_may_be_an_abbreviation_or_an_unseen_option_is_a_gap(tmp_path):
    text = f"{PARSER}import plugin\nplugin.add(p)\np.add_argument('--freeze')\np.parse_args()"
    for flag, is_a_gap in (("--fre=1", True), ("--other=1", False)):
        run = run_launched(tmp_path, text, [flag])
        assert run.vm.gaps.has(gaps.UNSEEN_CONFIGURATION) == is_a_gap


def test_a_choice_from_a_registry_is_not_rejected(tmp_path):
    models = "NAMES = ['a']\ndef register(name): NAMES.append(name)\nregister('b')\n"
    text = PARSER + "from models import NAMES\np.add_argument('--model', choices=NAMES)\n"
    run = run_launched(
        plant(tmp_path, {"models.py": models}), text + "p.parse_args()", ["--model=b"]
    )
    assert run.is_complete


def test_an_unseen_value_is_unknown_and_leaves_the_others_alone(tmp_path):
    text = PARSER + "\n".join(t for t in DECLARATIONS if "'--lr'" in t or "'--a" in t)
    run = run_launched(
        tmp_path, text + "\nargs = p.parse_args()", ["--lr", UNSEEN, f"--arch={UNSEEN}"]
    )
    assert variable(run, "args") == {"lr": UNKNOWN, "arch": UNKNOWN, "amp": False}
    assert not run.vm.gaps.gaps


def test_an_unseen_word_that_may_be_any_option_is_a_gap(tmp_path):
    text = PARSER + "p.add_argument('--need', required=True)\nargs = p.parse_args()"
    run = run_launched(tmp_path, text, [UNSEEN])
    assert variable(run, "args") == {"need": UNKNOWN}
    assert run.vm.gaps.has(gaps.UNSEEN_CONFIGURATION)


@pytest.mark.parametrize("flag", ["--local_rank", "--local-rank"])
def test_the_launchers_rank_is_taken_in_either_spelling(tmp_path, flag):
    text = PARSER + f"p.add_argument('{flag}', type=int, default=-1)\nargs = p.parse_args()"
    assert variable(run_launched(tmp_path, text, ["--local-rank=0"]), "args") == {"local_rank": 0}


ENVIRONMENT_USES = """\
import os, sys
os.environ["OWN"] = "o"
os.environ.setdefault("MODE", "z")
os.environ.update(MORE="m")
try:
    absent = os.environ["ABSENT"]
except KeyError:
    absent = "no"
seen = [os.environ["MODE"], os.getenv("OWN"), os.environ.get("ABSENT", "d"), os.getenv("ABSENT")]
seen += ["MODE" in os.environ, "ABSENT" in os.environ, os.environ.pop("MORE"), os.getenv("MORE")]
seen += [absent, int(os.environ.get("RANK", -1)), sys.argv[1:], len(sys.argv)]
"""


def test_a_given_launch_says_what_is_set_and_our_own_environment_does_not(tmp_path, monkeypatch):
    with patch.dict(os.environ, {"MODE": "a"}, clear=True):
        real = really(ENVIRONMENT_USES, ["x"])["seen"]
    monkeypatch.setenv("ABSENT", "ours")
    assert variable(run_launched(tmp_path, ENVIRONMENT_USES, ["x"], {"MODE": "a"}), "seen") == real


@pytest.mark.parametrize(
    ("use", "found"),
    [
        ("os.getenv('ABSENT')", True),
        ("os.getenv('HIDDEN')", False),
        ("os.getenv('HOME')", False),
        ("os.environ['ABSENT']", False),
        ("dotenv.load_dotenv(), os.getenv('ABSENT')", False),
        ("os.environ.update(dotenv.values), os.getenv('ABSENT')", False),
        ("sys.argv[1]", False),
    ],
)
def test_what_a_launch_does_not_settle_is_unknown(tmp_path, use, found):
    text = f"import dotenv, os, sys\nseen = [{use}][-1]"
    run = run_launched(tmp_path, text, [f"a{UNSEEN}"], {"HIDDEN": UNSEEN}, found)
    assert variable(run, "seen") == UNKNOWN


ABSEIL = """\
import json
from absl import app, flags
FLAGS = flags.FLAGS
flags.DEFINE_bool("amp", True, "")
flags.DEFINE_integer("steps", 3, "")
flags.DEFINE_enum("arch", "a", ["a", "b"], "")
flags.DEFINE_list("parts", "x,y", "")
RATE = flags.DEFINE_float("rate", 0.5, "")
def main(_):
    global seen
    seen = [FLAGS.amp, FLAGS.steps, FLAGS.arch, FLAGS.parts, RATE.value]
    print(json.dumps(seen))
app.run(main)
"""


@pytest.mark.parametrize(
    "line", ["", "--noamp --steps 4 -arch=b", "--amp=f --parts=u --rate 2 --rate=3", "--steps x"]
)
def test_abseils_flags(tmp_path, line):
    run = run_launched(tmp_path, ABSEIL, line.split())
    real = subprocess.run(
        [sys.executable, tmp_path / "main.py", *line.split()], capture_output=True
    )
    assert bool(run.state.rejection) == bool(real.returncode)
    if not real.returncode:
        assert variable(run, "seen") == json.loads(real.stdout)


def test_words_may_come_from_files(tmp_path, monkeypatch):
    monkeypatch.chdir(plant(tmp_path, {"a.txt": "--lr\n2\n@b.txt\n", "b.txt": "--arch=b\r\n"}))
    declarations = (text for text in DECLARATIONS if "'--lr'" in text or "'--a" in text)
    text = "\n".join(
        [START, "p = argparse.ArgumentParser(fromfile_prefix_chars='@')", *declarations]
    )
    text, words = text + "\nargs = p.parse_args()", ["@a.txt", "--amp"]
    assert variable(run_launched(tmp_path, text, words), "args") == vars(
        really(text, words)["args"]
    )


def test_a_file_of_words_that_names_itself_is_a_gap(tmp_path):
    text = START + "argparse.ArgumentParser(fromfile_prefix_chars='@').parse_args()"
    run = run_launched(plant(tmp_path, {"a.txt": "@a.txt\n" * 3}), text, ["@a.txt"])
    assert run.is_complete
    assert run.vm.gaps.has(gaps.UNSEEN_CONFIGURATION)


def test_a_found_launchs_placeholder_stands_for_a_default_that_is_not_off(tmp_path):
    text = PARSER + "p.add_argument('--a', default='a'); p.add_argument('--b')\n"
    run = run_launched(
        tmp_path, text + "args = p.parse_args()", ["--a", UNSEEN, "--b", UNSEEN], (), True
    )
    assert variable(run, "args") == {"a": "a", "b": UNKNOWN}


CONFIGURED = """\
import argparse, configargparse
p = configargparse.ArgParser(default_config_files=["absent.txt", "base.txt"])
p.add("-c", "--config", is_config_file=True)
p.add("--name", required=True)
p.add("--lr", type=float, default=1.0, env_var="MY_RATE")
p.add("--amp", action="store_true")
p.add("--tie", action=argparse.BooleanOptionalAction, default=True)
p.add("--sizes", type=int, action="append")
p.add_argument_group("g").add_argument("--parts", nargs="+")
args = p.parse_args()
"""


@pytest.mark.parametrize("found", [False, True])
@pytest.mark.parametrize(
    ("file", "line", "environment"),
    [
        ("", "", {}),
        ("lr = 2 # two\n; no\n[part]\namp\nsizes = [1, 2]\nparts: [a, b]", "-c own.txt", {}),
        ("--name 'a #b'\namp = False\ntie = no\nparts = a\nsizes = 3", "--config=own.txt", {}),
        ('name=n\r\nparts = ["a", "b"]\r\nsizes=[1]\r\n', "-c own.txt --sizes 5", {}),
        ("lr = 2\namp = true", "-c own.txt --name line", {"MY_RATE": "3"}),
    ],
)
def test_configargparse(tmp_path, monkeypatch, file, line, environment, found):
    monkeypatch.chdir(plant(tmp_path, {"base.txt": "name = base\nlr 0.5\n", "own.txt": file}))
    with patch.dict(os.environ, environment):
        real = really(CONFIGURED, line.split())["args"]
    run = run_launched(tmp_path, CONFIGURED, line.split(), environment, found)
    assert variable(run, "args") == vars(real)
    assert not run.vm.gaps.gaps


@pytest.mark.parametrize("files", [{}, {"own.txt": "parts:\n  - a\n"}])
def test_a_file_that_configargparse_reads_and_we_do_not_is_a_gap(tmp_path, files):
    run = run_launched(plant(tmp_path, files), CONFIGURED, ["-c", "own.txt"])
    assert run.is_complete
    assert run.vm.gaps.has(gaps.UNSEEN_CONFIGURATION)


SUBCLASS = """\
import argparse
class Base(argparse.ArgumentParser):
    def __init__(self, **settings):
        super().__init__(description="text", **settings)
        self.add_argument("--size", type=int, default=1)
class Own(Base):
    def parse_args(self):
        args = super().parse_args()
        args.twice = 2 * args.size
        return args
"""


def test_a_subclass_of_the_parser(tmp_path):
    text, words = SUBCLASS + "args = Own(allow_abbrev=False).parse_args()", ["--size", "3"]
    assert variable(run_launched(tmp_path, text, words), "args") == vars(
        really(text, words)["args"]
    )
    assert run_launched(tmp_path, text, ["--si=3"]).state.rejection == really(text, ["--si=3"])


def test_a_subclass_that_changes_the_parsing_is_a_gap(tmp_path):
    hook = "    def _parse_optional(self, word): return super()._parse_optional(word.lower())\n"
    run = run_launched(tmp_path, f"{SUBCLASS}{hook}args = Own().parse_args()", ["--SIZE", "3"])
    assert (run.state.rejection, variable(run, "args")) == ("", UNKNOWN)
    assert run.vm.gaps.has(gaps.UNSEEN_CONFIGURATION)
