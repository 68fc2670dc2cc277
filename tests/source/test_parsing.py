import ast
import textwrap
import warnings
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.source.parsing import parse
from tapecheck.source.reading import MAX_CODE_SIZE
from tapecheck.source.text import Position, SourceText
from unread_syntax import as_python

quick = settings(max_examples=400, derandomize=True, deadline=None, database=None)


def script(text):
    return parse(SourceText(Path("/a.py"), text))


def notebook(*cells):
    return parse(SourceText.of_cells(Path("/a.ipynb"), enumerate(cells, 1)))


def assert_positions_are_true(module):
    for node in ast.walk(module.tree):
        if hasattr(node, "lineno"):
            span = module.span(node)
            assert module.source.cell_at(span.start) == module.source.cell_at(span.end)
            if isinstance(node, ast.Name) and node.id.strip("_"):
                assert span.text == node.id


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("indent", ["", " ", "    ", "\t\t"])
def test_a_fragment_parses_as_if_dedented(newline, indent):
    code = "for 步 in f('😀\x1c\u2028', y):\n    z = (步 +\n  w)\n\nq = z\n"
    text = "# pasted\n" + "".join(f"{indent}{line}\n" for line in code.split("\n"))
    module = script(text.replace("\n", newline))
    assert not module.problems
    assert ast.dump(module.tree) == ast.dump(ast.parse(code))
    assert_positions_are_true(module)


@pytest.mark.parametrize(
    ("text", "line", "column", "cause"),
    [
        ("a = 1\n损失 = (\n", 2, 6, "never closed"),
        ("    a = 1\n    b = = 2\n", 2, 9, "invalid syntax"),
        (" a = 1\nb = 2\n", 1, 1, "unexpected indent"),
        ("a = 1\r\nb\0", 2, 2, "NUL byte"),
        ("a = '\ud800'", 1, 1, "not valid Unicode"),
        ("-" * 100_000 + "1", 1, 1, "too deeply nested"),
        ("#" * (MAX_CODE_SIZE + 1), 1, 1, "limit of 1 MB"),
    ],
    ids=range(7),
)
def test_a_problem_has_a_place_and_a_cause(text, line, column, cause):
    module = script(text)
    (problem,) = module.problems
    assert problem.span.position == Position(None, line, column)
    assert cause in problem.cause
    assert module.tree.body == []


def test_parsing_never_warns():
    with warnings.catch_warnings(action="error"):
        assert not script("pattern = '\\d'\nx = 1if y else 2").problems


def test_valid_text_is_parsed_once(monkeypatch):
    calls, real = [], ast.parse
    monkeypatch.setattr(ast, "parse", lambda code: calls.append(code) or real(code))
    script("a = 1\n")
    assert calls == ["a = 1\n"]


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("!pip install it's (\nx = 1", "0\nx = 1"),
        ("%matplotlib inline\r\nx = 1", "0\nx = 1"),
        ("!wget a \\\n  -O b\nx = 1", "0\nx = 1"),
        ("if colab:\n    !ls\nelse:\n\t%cd ..", "if colab:\n    0\nelse:\n    0"),
        ("a, b = !ls\nt = %timeit -o f()", "a, b = UNREAD\nt = UNREAD"),
        ("torch.nn?\n??torch\nnp.*load*?\n损失??", "0\n0\n0\n0"),
        ("for i in x:\n    %time y = f(i, \\\n 2)\n    y", "for i in x:\n    y = f(i, 2)\n    y"),
        ("y = %time f(é)", "y = f(é)"),
        ("%time\n%time !ls\n%timeit loss.backward()", "0\nUNREAD\nUNREAD"),
        ("%%time\nloss.backward()", "loss.backward()"),
        ("\n#@title A\n%%capture out\n%%time\n  a = 1\n  !ls", "a = 1\n0"),
        ("%%bash\nfor f in *; do echo $f; done", ""),
        ("%%writefile model.py\nloss.backward()", ""),
        ("pip install torch", "0"),
        ("cd ..", "0"),
        ("time y = f(é)\n", "y = f(é)"),
        ("%prun f(x)\n%prun -s time g(x)", "f(x)\nUNREAD"),
        ("d['k=='] = !ls\nf(a=1).b: list = %env", "d['k=='] = UNREAD\nf(a=1).b: list = UNREAD"),
        ("if a == b: c = !ls", "if a == b: c = UNREAD"),
        ("%time a = !ls", "a = UNREAD"),
        (">>> for a in b:\n...     c = a\n...\n>>> !ls", "for a in b:\n    c = a\n0"),
        ("  >>>  a = (1,\n  ...  2)\n  >>>  b", "a = (1, 2)\nb"),
        ("In [3]: for a in b:\n   ...:     c\n   ...:", "for a in b:\n    c"),
        ("!ls\ndef f():\n  '''\n>>> a'''\n  ...", "0\ndef f():\n  '''\n>>> a'''\n  ..."),
        ("%sql\nSELECT * FROM t WHERE a = 'b", ""),
        ("%sql SELECT *\nFROM t", ""),
        ("%sql SELECT 1\na = 1", "UNREAD\na = 1"),
        ("# é\n%%time\n  %%cython -a\nf(", "UNREAD"),
        ("%%memit\na = 1\n%memit b", "a = 1\nb"),
        ("%%memit -r 3\na = 1", "UNREAD"),
        ("%load a.py\n%reset -f\n%store -r\n%store a", "UNREAD\nUNREAD\nUNREAD\n0"),
        ("%run?\n00\n0x0\n!ls", "0\n0\n0\n0"),
        ("%r\nloss = 1", ""),
        ("%md # Title\nIt's text.", ""),
        ("%python\na = 1", "0\na = 1"),
        ("x = await f()", "x = await f()"),
        ("!ls\nx = (a\n% b\n!= c)", "0\nx = a % b != c"),
        ("!ls\nx = '''\n%magic\n'''\ny = a %b  # why?", "0\nx = '\\n%magic\\n'\ny = a % b"),
    ],
)
def test_ipython_syntax(cell, python):
    module = notebook("before = 1", cell, "after = 2")
    assert not module.problems
    assert as_python(module.tree) == ast.unparse(ast.parse(f"before = 1\n{python}\nafter = 2"))
    assert_positions_are_true(module)


def test_a_cell_that_runs_a_script_is_still_python():
    assert notebook("%run setup.py\nx = (").problems


def test_a_broken_cell_costs_only_itself():
    module = notebook("a = 1", "!ls\nb = '''", "c = 3\n'''x'''", "if d:")
    assert as_python(module.tree) == "a = 1\nUNREAD\nc = 3\n'x'\nUNREAD"
    assert [(p.span.position.cell, p.span.position.line) for p in module.problems] == [
        (2, 2),
        (4, 1),
    ]


PIECES = [
    *["a", "损", "b = c", "f(d)", "if e:", " = ", "%time ", "%%time", "%%sh", "%m", "!", "?", "#"],
    *["\n", "\n", "\n    ", "\r\n", "\r", " ", "\t", "\f", "\\", "(", ")", "'", '"""', "\0", "😀"],
]
noise = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@quick
@given(st.lists(noise, min_size=1, max_size=3))
def test_any_cells_parse_with_true_positions_and_spare_their_neighbours(cells):
    for module in (script("".join(cells)), notebook(*cells, "last = 1")):
        assert_positions_are_true(module)
        for problem in module.problems:
            assert 0 <= problem.span.start <= problem.span.end <= len(module.source.text)
    assert module.span(module.tree.body[-1]).text == "last = 1"
    assert len({problem.span.position.cell for problem in module.problems}) == len(module.problems)


statements = st.sampled_from(["a = b", "损 = f(x\n% y)", "s = '''\n!x\n'''"])
magics = st.builds(
    "{}x{}".format, st.sampled_from("!%?"), st.text("ab '\"([#=é%", max_size=6).map(" {}".format)
)


@quick
@given(st.lists(statements | magics, min_size=1, max_size=6), st.booleans())
def test_magics_never_hide_the_code_around_them(lines, nested):
    body = "\n".join(lines)
    module = notebook("if ok:\n" + textwrap.indent(body, "  ") if nested else body)
    assert not module.problems
    assignments = [node for node in ast.walk(module.tree) if isinstance(node, ast.Assign)]
    assert len(assignments) == sum(line[0] not in "!%?" for line in lines)
    assert_positions_are_true(module)
