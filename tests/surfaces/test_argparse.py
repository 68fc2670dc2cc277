"""The model of argparse, against the real one."""

import argparse
import inspect
import sys

import pytest

from snippets import check
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import Builtin, Unknown
from tapecheck.runs import running
from tapecheck.runs.scenarios import Entry, Scenario


def analysed(folder, text):
    """The first run of this script, and its variables."""
    (path := folder / "main.py").write_text(text, encoding="utf-8")
    reader = Reader(Programs([folder], None, False), path, ())
    run = running.run(Scenario(Entry(path)), reader, lambda: False)
    assert run.is_complete
    return run, run.vm.importer.first.scope.names


START = "import argparse\np = argparse.ArgumentParser()\n"
SUBCOMMANDS = """
p.add_argument('--top', default='t')
p.set_defaults(shared=0)
s = p.add_subparsers(dest='command', required=True)
a = s.add_parser('fit', aliases=['f'])
a.add_argument('--n', type=int, default=1)
a.set_defaults(shared=1)
s.add_parser('test').add_argument('--n', type=int, default=2)
"""
EXCLUSIVE = """
g = p.add_mutually_exclusive_group(required=True)
g.add_argument('--a', action='store_true')
g.add_argument('--b', action='store_true')
"""
# For each action, what else it needs and a use of it.
ACTIONS = {
    "'store'": ("", "--x 1"),
    "'store_const'": ("const=3", "--x"),
    "'store_true'": ("", "--x"),
    "'store_false'": ("", "--x"),
    "'append'": ("default=['0']", "--x 1 --x 2"),
    "'append_const'": ("const=3", "--x --x"),
    "'count'": ("", "--x --x"),
    "'extend'": ("nargs='+'", "--x 1 2 --x 3"),
    "'help'": ("", ""),
    "'version'": ("version='1'", ""),
    "argparse.BooleanOptionalAction": ("default=True", "--no-x"),
}
KEYWORDS = {
    "nargs": ("nargs=2, type=int", "--x 1 2"),
    "const": ("nargs='?', const='5', type=int", "--x"),
    "default": ("default=argparse.SUPPRESS", "--x=1"),
    "type": ("type=lambda word: word + '!', default='a'", "--x b"),
    "choices": ("choices=['a', 'b'], default='a'", "--x b"),
    "required": ("required=False", "--x 1"),
    "help": ("help='text'", "--x 1"),
    "metavar": ("metavar='X'", "--x 1"),
    "dest": ("dest='y'", "--x 1"),
    "deprecated": ("", "--x 1"),
}
# Declarations, the least command line that they allow, and other lines.
PARSERS = [
    *(
        (f"p.add_argument('--x', action={a}, {more})", "", [use])
        for a, (more, use) in ACTIONS.items()
    ),
    *((f"p.add_argument('--x', {more})", "", [use]) for more, use in KEYWORDS.values()),
    (SUBCOMMANDS, "fit", ["test", "--top u f --n 3"]),
    ("p.add_subparsers().add_parser('a', parents=[p], add_help=False)", "a", []),
    (EXCLUSIVE, "--a", ["--b"]),
    ("p.add_argument('-l', '--learning-rate', type=float, default=0.5)", "", ["--lea 2", "-l3"]),
    ("p.add_argument('x', nargs='?', default='1', type=int)", "", ["2"]),
    ("p.set_defaults(x=True); p.add_argument('--x', action='store_true')", "", ["--x"]),
    ("p.add_argument('--x', default=1); p.set_defaults(x='2', y=3)", "", ["--x 4"]),
    ("p.add_argument('--x', default=1).default = 2", "", []),
    ("p.add_argument('--x', default=1); p.set_defaults(y=p.get_default('x'))", "", []),
    (
        "p.add_argument('--on', dest='x', action='store_true')\n"
        "p.add_argument('--off', dest='x', action='store_false')",
        "",
        ["--on --off", "--on"],
    ),
    (
        "p.add_argument_group('g').add_argument('--x', default=1); p.set_defaults(y=2)\n"
        "p = argparse.ArgumentParser(parents=[p], add_help=False)",
        "",
        ["--x 3"],
    ),
    (
        "p = argparse.ArgumentParser(argument_default=7, prefix_chars='+')\n"
        "p.add_argument('++x'); p.add_argument('+y', action='store_true')",
        "",
        ["++x 1 +y"],
    ),
    (
        "p = argparse.ArgumentParser(conflict_handler='resolve')\n"
        "p.add_argument('--x', default=1); p.add_argument('--x', default=2)",
        "",
        ["--x 3"],
    ),
]


def plain(value):
    if isinstance(value, List):
        return [plain(item) for item in value.items]
    return value.prior if isinstance(value, Unknown) else value


def compare(folder, monkeypatch, text, command_line=""):
    monkeypatch.setattr(sys, "argv", ["main.py", *command_line.split()])
    exec(text, real := {})
    run, names = analysed(folder, text)
    assert {name: plain(v) for name, v in names["args"].attributes.items()} == vars(real["args"])
    assert list(run.vm.gaps.gaps) == []


def test_every_action_and_keyword_has_a_sample():
    registered = set(argparse.ArgumentParser()._registries["action"]) - {None, "parsers"}
    assert set(map(repr, registered)) <= set(ACTIONS)
    assert set(inspect.signature(argparse.Action).parameters) - {"option_strings"} <= set(KEYWORDS)


@pytest.mark.parametrize(("declarations", "least", "others"), PARSERS)
def test_the_namespace_agrees(tmp_path, monkeypatch, declarations, least, others):
    start = f"{START}{declarations}\n"
    compare(tmp_path, monkeypatch, start + "args = p.parse_args()", least)
    for line in (least, *others):
        compare(tmp_path, monkeypatch, start + f"args = p.parse_args({line.split()})")


@pytest.mark.parametrize(
    "parsing",
    [
        "args = p.parse_args(namespace=argparse.Namespace(x=5, z=6))",
        "args = argparse.Namespace(x=5, y=0); p.parse_args(['--y', '3'], args)",
        "args, rest = p.parse_known_args(['--z', '--x', '3']); args.rest = rest",
        "import sys; args = p.parse_args(sys.argv[1:])",
        "args = p.parse_args(p.parse_known_args()[1])",
        "p.add_argument('a', type=int); p.add_argument('b', nargs='*')\nargs = p.parse_args(['1'])",
        "p.add_argument('b', nargs=argparse.REMAINDER); args = p.parse_args(['a', '--x'])",
    ],
)
def test_ways_to_parse(tmp_path, monkeypatch, parsing):
    declarations = "p.add_argument('--x', default=1); p.add_argument('--y', default=2)\n"
    compare(tmp_path, monkeypatch, START + declarations + parsing)


MODELLED = """add_argument add_argument_group add_mutually_exclusive_group add_subparsers error exit
    get_default set_defaults parse_args parse_known_args parse_intermixed_args
    parse_known_intermixed_args"""
HARMLESS = "format_help format_usage print_help print_usage"
OWNERS = ["p", "p.add_argument_group()", "p.add_mutually_exclusive_group()"]
METHODS = [
    (owner, name)
    for owner in OWNERS
    for real in [eval(owner, {"p": argparse.ArgumentParser()})]
    for name in dir(type(real))
    if not name.startswith("_")
]


@pytest.mark.parametrize(("owner", "name"), METHODS)
def test_each_method_is_modelled_or_harmless_or_a_gap(tmp_path, owner, name):
    is_known = name in f"{MODELLED} {HARMLESS}".split()
    use = f"method = {owner}.{name}" + ("" if is_known else "\nmethod('x')")
    run, names = analysed(tmp_path, START + use)
    assert isinstance(names["method"], Builtin) == is_known
    assert run.vm.gaps.has(gaps.UNSEEN_CONFIGURATION) != is_known


@pytest.mark.parametrize(
    "parsing",
    [
        "args = p.parse_args(shlex.split('--mode all'))",
        "args = p.parse_args(['--mode', shlex.quote('all')])",
        'p.set_defaults(**json.loads(\'{"mode": "all"}\')); args = p.parse_args()',
        "p.add_argument('--all', nargs=0, action=All); args = p.parse_args(['--all'])",
    ],
)
def test_no_error_rests_on_a_default_that_may_be_replaced(parsing):
    check(f"""
        import argparse, json, shlex
        class All(argparse.Action):
            def __call__(self, parser, namespace, *rest):
                namespace.mode = "all"
        p = argparse.ArgumentParser()
        p.add_argument("--mode", default="none")
        {parsing}
        model = nn.Linear(4, 1).requires_grad_(False)
        if args.mode == "all":
            model.requires_grad_(True)
        model(torch.rand(8, 4)).mean().backward()
    """)


def test_no_error_rests_on_a_switch_that_an_unseen_line_may_set():
    check("""
        import argparse, shlex
        p = argparse.ArgumentParser()
        p.add_argument("--finetune", action="store_true")
        args = p.parse_args(shlex.split("--finetune"))
        #- use training
        model.requires_grad_(False)
        if args.finetune:
            model.requires_grad_(True)
        model(x).mean().backward()
    """)


@pytest.mark.parametrize("dispatch", ["args.run()", "if args.command == 'twice': twice()"])
def test_a_further_run_takes_another_subcommand(dispatch):
    checked = check(
        f"""
        import argparse
        #- use leaves
        loss = a.sin().sum()
        loss.backward(retain_graph=True)
        def once():
            loss.backward()
        def twice():
          - loss.backward()  # warning: backward-twice
          + loss.backward(retain_graph=True)
            loss.backward()
        p = argparse.ArgumentParser()
        commands = p.add_subparsers(dest="command")
        commands.add_parser("once").set_defaults(run=once)
        commands.add_parser("twice").set_defaults(run=twice)
        args = p.parse_args()
        {dispatch}
    """,
        unseen="import sys; sys.argv += ['twice']",
    )
    assert "`{once,twice}` is 'twice'" in checked.message


def test_one_option_of_a_required_group_is_always_given():
    check(
        """
        import argparse
        p = argparse.ArgumentParser()
        group = p.add_mutually_exclusive_group(required=True)
        group.add_argument("--layer", type=int)
        group.add_argument("--all", action="store_true")
        args = p.parse_args()
        #- use training
        model.requires_grad_(False)
        if args.layer is not None:
            model[2].requires_grad_(True)
        elif args.all:
            model.requires_grad_(True)
        model(x).mean().backward()
    """,
        unseen="import sys; sys.argv += ['--all']",
    )
