"""What is said about code that does not parse. Needs no torch, so it runs on every Python."""

import ast
import sys
from pathlib import Path

import pytest

from tapecheck.source.parsing import parse
from tapecheck.source.text import SourceText


@pytest.fixture(params=["script", "crlf", "cell", "export"])
def causes(request):
    def of(code):
        last = code.rpartition("\n")[2]
        with_magic = f"{code}\n{' ' * (len(last) - len(last.lstrip(' ')))}!ls"
        if request.param == "cell":
            source = SourceText.of_cells(Path("/a.ipynb"), [(1, "a = 1"), (2, with_magic)])
        else:
            text = {"crlf": code.replace("\n", "\r\n"), "export": with_magic}
            source = SourceText(Path("/a.py"), text.get(request.param, code))
        return [problem.cause for problem in parse(source).problems]

    return of


@pytest.mark.parametrize(
    ("minor", "code", "feature"),
    [
        (12, "def f[T: list[int]](\na: T): pass", "type parameters"),
        (12, "class A[\n    T,\n](B): pass", "type parameters"),
        (12, "type Pair[T] = tuple[T, T]", "`type` statement"),
        (12, 'print(f"loss {logs["loss"]:.{n}f} {{", f"{a}")', "f-string"),
        (12, "s = f'{\"\\n\".join(a)}'", "f-string"),
        (12, "s = f'{a +\n  b}'\nc = 1", "f-string"),
        (12, "def f[T](a): pass\n" * 200, "type parameters"),
        (14, "s = t'{a}'", "t-string"),
        (14, "def f[T](a=t'{b}'): pass", "t-string"),
        (14, "try: a\nexcept KeyError, os.error: b", "`except`"),
        (15, "lazy import torch", "lazy import"),
        (15, "a = [\n*b for b in c]", "unpacking"),
        (15, "a = {**b for b in c}", "unpacking"),
    ],
    ids=range(13),
)
def test_newer_syntax_names_the_python_that_it_needs(causes, minor, code, feature):
    if sys.version_info >= (3, minor):
        assert causes(code) == []
    else:
        [cause] = causes(code)
        assert feature in cause
        assert cause.endswith(f"install tapecheck with Python 3.{minor} or later")


@pytest.mark.parametrize(
    ("code", "cure"),
    [
        ("y = y.cuda(async=True)", "`non_blocking`"),
        ("y = f(y.cuda(0,\nasync = True), z.cuda(async=True))", "`non_blocking`"),
        ("for x in xs:\nf(x).backward()", "on line 1 is missing, or lost its indentation"),
        ("def f():\n  while a:\n\n  # b\n  b()", "'while' statement on line 2 is missing, or lost"),
        ("a = 1\n    for x in xs:\n        f(x)", "line 1 lost its indentation"),
        ("for x in xs:\n        f(x)\n    g()", "line 1 lost its indentation"),
        ("for x in xs:\n\xa0 \xa0 f(x)", "a kind of space"),
    ],
)  # fmt: skip
def test_a_known_cause_is_named_with_its_cure(causes, code, cure):
    [cause] = causes(code)
    assert cure in cause


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="it has become a list of types")
def test_python_2_is_not_taken_for_a_newer_python(causes):
    [cause] = causes("try: a\nexcept KeyError, e: b")
    assert "`except Error as name`" in cause


@pytest.mark.parametrize(
    "code",
    [
        "a = = 1  # y.cuda(async=True)",
        "a = = 1\ntype B = int",
        "a = f'{b'",
        'a = f"{b" + f"{c}"',
        "a = f'{b c}'",
        "f(**a, b) # for",
        "for a in b:",
        "if a:\n    for b in c:\nd = 1",
        "a = 1\nb = 2\n    c = 3",
    ],
)
def test_any_other_error_keeps_pythons_words(code):
    with pytest.raises(SyntaxError) as raised:
        ast.parse(code)
    [problem] = parse(SourceText(Path("/a.py"), code)).problems
    assert problem.cause == raised.value.msg
