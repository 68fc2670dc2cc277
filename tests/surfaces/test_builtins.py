"""Python's own surface: each part is modelled, known to be harmless, or leaves a gap."""

import builtins
import contextlib
import functools
import itertools
import operator
from collections import OrderedDict, deque

import pytest

from snippets import check
from tapecheck.incremental.programs import Programs, Reader
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.libraries.stdlib.builtin_functions import ONLY_READING
from tapecheck.libraries.stdlib.members import MODELS
from tapecheck.runs import running
from tapecheck.runs.scenarios import Entry, Scenario


def analysed(folder, text):
    """The first run of this script, and its variables."""
    (path := folder / "main.py").write_text(text, encoding="utf-8")
    reader = Reader(Programs([folder], None, False), path, ())
    run = running.run(Scenario(Entry(path)), reader, lambda: False)
    assert run.is_complete
    return run, run.vm.importer.first.scope.names


IMPORTS = """
import contextlib, dataclasses, functools, importlib, itertools, json, operator, re, sys
from collections import OrderedDict, defaultdict, deque, namedtuple
"""
BOX = IMPORTS + "class Box:\n    pass\nbox = Box()\n"
HARMLESS = "ascii bin chr format hash hex input oct open ord print repr"


def public(owner):
    return [n for n in dir(owner) if not n.startswith("_") and callable(getattr(owner, n))]


def plain(value):
    """In a form in which the model's values and the real ones can be compared."""
    if isinstance(value, (Dict, dict)):
        assert isinstance(value, dict) or value.absent == 0
        entries = value if isinstance(value, dict) else value.entries
        return [[key, plain(item)] for key, item in entries.items()]
    if isinstance(value, List):
        assert value.absent == 0
        return sorted(value.items) if value.kind == "set" else [plain(i) for i in value.items]
    if isinstance(value, (set, frozenset)):
        return sorted(value)
    is_listing = hasattr(value, "__iter__") and not isinstance(value, str)
    return [plain(item) for item in value] if is_listing else value


def assert_agrees(folder, text, *variables):
    exec(text, real := {})
    _, names = analysed(folder, text)
    assert [plain(names[v]) for v in variables] == [plain(real[v]) for v in variables]


# For each modelled builtin, expressions whose values the model must get right.
BUILTINS = {
    "abs": ["abs(-2)"],
    "all": ["all([1, 0])"],
    "any": ["any([1, 0])"],
    "bool": ["bool([])"],
    "dir": ["'Box' in dir(sys.modules[__name__]) if __name__ == '__main__' else True"],
    "divmod": ["divmod(7, 2)"],
    "id": ["[id(box) == id(box), id(box) == id(Box)]"],
    "callable": ["callable(Box)", "callable(box)"],
    "classmethod": ["type('T', (), {'f': classmethod(lambda c: c.__name__)}).f()"],
    "delattr": ["setattr(box, 'a', 1), delattr(box, 'a'), hasattr(box, 'a')"],
    "dict": ["dict([(1, 2)], a=3)", "dict.fromkeys('ab', 1)", "dict.get({}, 1, 2)"],
    "enumerate": ["list(enumerate('ab', start=1))"],
    "eval": ["eval('Box.__name__')", "eval('True')"],
    "filter": ["list(filter(None, [0, 1]))"],
    "float": ["float('1.5')"],
    "frozenset": ["frozenset([1, 1])"],
    "getattr": ["getattr(box, 'a', 2)"],
    "globals": ["globals().update(z=3), z, globals()['z']"],
    "hasattr": ["hasattr([], 'keys'), hasattr({}, 'append'), hasattr(deque(), 'popleft')"],
    "int": ["int('11', 2)"],
    "isinstance": ["isinstance(box, (int, Box))"],
    "issubclass": ["issubclass(Box, Box)"],
    "iter": ["list(iter((1, 2)))"],
    "len": ["len({1: 2})"],
    "list": ["list('ab')"],
    "locals": ["(lambda a, b=2: locals())(1)"],
    "map": ["list(map(operator.add, [1], [2]))"],
    "max": ["max(1, 2)", "max(['a', 'ccc', 'bb'], key=len)", "max([], default=3)"],
    "min": ["min([2, 1])"],
    "next": ["next(iter([]), 4)"],
    "pow": ["pow(2, 3)"],
    "property": ["type('T', (), {'p': property(lambda self: 1)})().p"],
    "range": ["list(range(4, 0, -2))"],
    "reversed": ["list(reversed([1, 2]))"],
    "round": ["round(1.6)"],
    "set": ["set([1, 1, 2]) - {2} | {5}"],
    "setattr": ["setattr(box, 'a', 1), box.a"],
    "slice": ["[1, 2, 3][slice(1, None)]"],
    "sorted": ["sorted([(1, 3), (1, 2), (0, 9)])", "sorted([1, 2], key=lambda n: -n)"],
    "staticmethod": ["type('T', (), {'f': staticmethod(lambda: 1)})().f()"],
    "str": ["str(1)"],
    "sum": ["sum([1, 2], start=3)"],
    "super": ["super(T := type('T', (dict,), {}), t := T()).__setitem__(1, 2), t[1]"],
    "tuple": ["tuple([1])"],
    "type": ["type(box) is Box", "type('T', (Box,), {'a': 1})().a"],
    "vars": ["vars(box).update(a=1), box.a"],
    "zip": ["list(zip('ab', [1]))"],
}
TESTED_APART = ("exec", "exit", "quit")
LIBRARY_SAMPLES = [
    "defaultdict(list, a=1)",
    "tuple(namedtuple('P', 'a b', defaults=[2])(1))",
    "list(itertools.islice(itertools.count(1, 2), 3))",
    "re.sub('^np.', 'numpy.', 'np.ones')",
    "dataclasses.make_dataclass('R', ['a', ('b', int, dataclasses.field(default=2))])(1).b",
    "[f.name for f in dataclasses.fields(dataclasses.make_dataclass('R', ['a', 'b']))]",
    "type(made := functools.partial(Box)) == functools.partial, made.func is Box",
    "list(range(3).__reversed__()), type(Box) is type",
    r"[1 if re.match(r'(\d+)([+*])(\d+)', text) else 0 for text in ('2*3', 'walker')]",
    "operator.iadd(items := [1], [2]), items",
    "importlib.import_module('operator').mul(2, 3)",
    "sys.modules[__name__].Box is Box if __name__ == '__main__' else True",
]


@pytest.mark.parametrize("expression", [*itertools.chain(*BUILTINS.values()), *LIBRARY_SAMPLES])
def test_a_modelled_function_agrees(tmp_path, expression):
    assert_agrees(tmp_path, f"{BOX}result = {expression}", "result")


@pytest.mark.parametrize("name", public(builtins))
def test_each_builtin_is_modelled_or_harmless_or_a_gap(tmp_path, name):
    if name in BUILTINS or name in TESTED_APART:
        assert f"builtins.{name}" in MODELS
        assert name not in ONLY_READING
    else:
        run, names = analysed(tmp_path, f"{BOX}{name}(box)")
        is_harmless = name in HARMLESS.split()
        assert names["box"].gap is None if is_harmless else names["box"].gap in run.vm.gaps.gaps


UNMODELLED_MEMBERS = [
    f"{module.__name__}.{name}"
    for module in (functools, itertools, operator)
    for name in public(module)
    if f"{module.__name__}.{name}" not in MODELS
]
CONTEXTLIB = """AbstractContextManager ContextDecorator ExitStack closing contextmanager nullcontext
    redirect_stderr redirect_stdout"""
UNMODELLED_MEMBERS += [f"contextlib.{n}" for n in contextlib.__all__ if n not in CONTEXTLIB.split()]


@pytest.mark.parametrize("member", UNMODELLED_MEMBERS)
def test_each_unmodelled_member_is_a_gap_on_its_argument(tmp_path, member):
    run, names = analysed(tmp_path, f"{BOX}{member}(box)")
    assert names["box"].gap in run.vm.gaps.gaps


SAMPLES = {
    list: "[3, 1, 2, 1]",
    tuple: "(3, 1, 2, 1)",
    deque: "deque([3, 1, 2, 1], maxlen=4)",
    set: "{1, 2, 3}",
    dict: "{1: 'a', 2: 'b'}",
    OrderedDict: "OrderedDict({1: 'a', 2: 'b'})",
}
SEQUENCE_CALLS = {
    **{name: [""] for name in ("clear", "copy", "reverse", "popleft", "pop")},
    **{name: ["1"] for name in ("append", "appendleft", "count", "index", "remove")},
    "extend": ["[7, 8]"],
    "insert": ["1, 7"],
    "sort": ["", "reverse=True", "key=lambda n: -n"],
}
DICT_CALLS = {
    **{name: [""] for name in ("clear", "copy", "items", "keys", "values", "popitem")},
    **{name: ["1", "5, 6"] for name in ("get", "pop", "setdefault")},
    "update": ["{1: 2}", "[(5, 6)], a=1"],
}
CALLS = {
    list: SEQUENCE_CALLS | {"pop": ["", "1"]},
    tuple: SEQUENCE_CALLS,
    deque: {name: calls for name, calls in SEQUENCE_CALLS.items() if name != "insert"},
    set: {
        **{name: [""] for name in ("clear", "copy")},
        **{name: ["1", "5"] for name in ("add", "discard")},
        **{name: ["{1, 2}, [2, 7]"] for name in ("update", "union", "intersection", "difference")},
        "remove": ["2"],
    },
    dict: DICT_CALLS,
    OrderedDict: DICT_CALLS | {"popitem": ["", "last=False"]},
}
OTHER_CALLS = {
    (deque, "insert"): "c = deque([1, 2]); result = c.insert(1, 7)",
    (set, "pop"): "c = {1}; result = c.pop()",
}
ONLY_COMPARING = ("isdisjoint", "issubset", "issuperset")


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in SAMPLES for name in public(k)])
def test_each_method_of_a_container(tmp_path, kind, name):
    start = f"{BOX}c = {SAMPLES[kind]}\n"
    if (kind, name) in OTHER_CALLS:
        assert_agrees(tmp_path, start + OTHER_CALLS[kind, name], "c", "result")
    elif name in CALLS[kind]:
        for arguments in CALLS[kind][name]:
            assert_agrees(tmp_path, f"{start}result = c.{name}({arguments})", "c", "result")
    elif name in ONLY_COMPARING:
        assert_agrees(tmp_path, f"{start}c.{name}([1])", "c")
    else:
        run, names = analysed(tmp_path, f"{start}c.{name}(box)")
        assert names["box"].gap in run.vm.gaps.gaps
        assert names["c"].absent is None


THAWINGS = [
    "exec('model.requires_grad_(True)')",
    "exec(f'model[{two}].requires_grad_(True)')",
    "exec('model = nn.Linear(4, 4)')",
    "eval('model.requires_grad_(True)')",
    "eval(f'model[{two}]').requires_grad_(True)",
    "globals()['model'] = nn.Linear(4, 4)",
    "globals()[json.loads(b'\"model\"')] = nn.Linear(4, 4)",
    "globals()[json.loads(b'\"model\"')].requires_grad_(True)",
    "locals()['model'].requires_grad_(True)",
    "setattr(model, str(two), nn.Linear(4, 4))",
    "setattr(model[2].weight, json.loads(b'\"requires_grad\"'), True)",
    "layers = list(model); layers[two] = nn.Linear(4, 4); model = nn.Sequential(*layers)",
    "layers = list(model); layers[two] = None; layers[0].requires_grad_(True)",
    "layers = [nn.Tanh(), nn.Tanh(), model]; layers.pop(two).requires_grad_(True)",
    "tuple(model)[two].requires_grad_(True)",
    "[p.requires_grad_(True) for p in model[-two:].parameters()]",
    "[p.requires_grad_(True) for p in set(model.parameters()) - {model[0].bias}]",
    "max([model[1], model[2]], key=lambda m: len(repr(m))).requires_grad_(True)",
    "list(itertools.starmap(torch.Tensor.requires_grad_, zip(model.parameters())))",
    "[p.requires_grad_(True) for p, _ in itertools.zip_longest(model.parameters(), [])]",
    "operator.methodcaller('requires_grad_', True)(model)",
    "operator.call(functools.partial(nn.Module.requires_grad_, model))",
    "parts = {'a': model}; parts.update(json.loads(b'{}')); parts['a'].requires_grad_(True)",
    "with contextlib.ExitStack() as stack: stack.callback(model.requires_grad_, True)",
]


@pytest.mark.parametrize("thawing", THAWINGS)
def test_an_effect_is_not_dropped(thawing):
    check(f"""
        import contextlib, functools, itertools, json, operator, sys
        #- use training
        two = json.loads(b"2")
        model.requires_grad_(False)
        {thawing}
        model(x).sum().backward()
    """)


CLASS_MACHINERY = {
    "new": """
class Single:
    made = None
    def __new__(cls, size):
        if cls.made is None:
            cls.made = super().__new__(cls)
        return cls.made
    def __init__(self, size):
        self.size = size
class Factory:
    def __new__(cls):
        return Single(3)
result = Single(1) is Single(2), Single.made.size, Factory().size""",
    "metaclass": """
import abc
result = []
class Listing(abc.ABCMeta):
    def __new__(meta, name, bases, body, tag=0):
        body["tag"] = tag
        return super().__new__(meta, name, bases, body)
    def __init__(cls, name, bases, body, tag=0):
        super().__init__(name, bases, body)
        result.append(cls.__name__)
    def __call__(cls, size):
        made = super().__call__(size + 1)
        made.is_finished = True
        return made
    def twice(cls):
        return cls.tag * 2
class Base(metaclass=Listing):
    def __init__(self, size):
        self.size = size
class Derived(Base, tag=4): ...
result += Derived(1).size, Derived(1).is_finished, Derived.twice(), isinstance(Derived, Listing)""",
    "subclasses": """
class Base: ...
class First(Base): ...
class Second(First): ...
result = [each.__name__ for each in Base.__subclasses__()], issubclass(Second, (dict, Base))""",
    "descriptor": """
class Doubled:
    def __set_name__(self, owner, name):
        self.name = name
    def __get__(self, instance, owner):
        return instance.__dict__[self.name] * 2
    def __set__(self, instance, value):
        instance.__dict__[self.name] = value + 1
class Owner:
    a = Doubled()
owner = Owner()
owner.a = 1
result = owner.a""",
    "deleter": """
class Owner:
    @property
    def a(self):
        return 1
    @a.deleter
    def a(self):
        result.append(1)
result = []
del Owner().a""",
    "missing key": """
class Table(dict):
    def __missing__(self, key):
        return key + 1
result = Table()[1]""",
    "field outside the constructor": """
@dataclasses.dataclass
class Record:
    a: int = dataclasses.field(default=1, init=False)
    b: int = 2
result = Record(3).a, Record(3).b""",
    "exception in a managed block": """
result = []
@contextlib.contextmanager
def handling():
    try:
        yield
    except KeyError:
        result.append("handled")
@contextlib.contextmanager
def passing():
    try:
        yield
        result.append("not reached")
    finally:
        result.append("finally")
with handling(), passing():
    raise KeyError
with contextlib.ExitStack() as stack:
    stack.enter_context(handling())
    raise KeyError
try:
    with handling():
        raise ValueError
except ValueError:
    result.append("passed on")""",
}


@pytest.mark.parametrize("kind", CLASS_MACHINERY)
def test_the_machinery_of_classes_agrees(tmp_path, kind):
    assert_agrees(tmp_path, IMPORTS + CLASS_MACHINERY[kind], "result")


def test_a_metaclass_may_wrap_the_methods():
    check("""
        class Recording(type):
            def __new__(cls, name, bases, body):
                body["run"] = torch.enable_grad()(body["run"])
                return super().__new__(cls, name, bases, body)
        class Attack(metaclass=Recording):
            def run(self):
                model(x).sum().backward()
        #- use training
        with torch.no_grad():
            Attack().run()
    """)


def test_a_finalizer_may_change_what_it_names():
    check("""
        #- use training
        class Frozen:
            def __init__(self):
                model.requires_grad_(False)
            def __del__(self):
                model.requires_grad_(True)
        Frozen()
        model(x).sum().backward()
    """)


@pytest.mark.parametrize(
    "making",
    [
        "eval(name)",
        "globals()[name]",
        "getattr(box, name)",
        "importlib.import_module(name).Net",
        "__import__(name).Net",
        "{'a': Box}.get(name)",
        "(Box, Box)[name]",
    ],
)
def test_a_class_chosen_by_a_name_says_where(tmp_path, making):
    _, names = analysed(tmp_path, f"{BOX}name = input()\nresult = {making}()")
    assert names["result"].gap.kind is gaps.COMPUTED_NAME


@pytest.mark.parametrize("pattern", ["(a+)+b", "(a|aa)*b", "a*a*a*a*a*a*b", "(.*){30}b"])
def test_a_pattern_that_may_take_long_is_not_tried(tmp_path, pattern):
    _, names = analysed(tmp_path, f"import re\nresult = re.match({pattern!r}, 'a' * 100)")
    assert names["result"].gap.kind is gaps.UNSEEN_LIBRARY
