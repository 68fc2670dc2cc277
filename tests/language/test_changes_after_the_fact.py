"""Working programs that change a value after we read it, or compare values by their contents."""

import textwrap

import pytest

from snippets import check, check_no_error

PRELUDE = "#- use training\n"
PROGRAMS = {
    "a dict behind its view": """
        outputs = {"first": model(x)}
        values = outputs.values()
        outputs["first"] = outputs["first"].detach()
        for value in values:
            value.numpy()
    """,
    "a function's defaults": """
        def learn(loss, keeps=False):
            loss.backward(retain_graph=keeps)
        learn.__defaults__ = (True,)
        learn(loss := model(x).sum())
        learn(loss)
    """,
    "a weight's size": """
        head = nn.Linear(4, 3, bias=False)
        head.weight.data = head.weight.data[:1]
        head(x[0]).backward()
    """,
    "a memo": """
        import copy
        y = model(x)
        copy.deepcopy([y], {id(y): y})
    """,
    "an old keyword": """
        y = model(x)
        torch.autograd.backward(y, grad_variables=torch.ones_like(y))
    """,
    "an operator that does nothing": """
        a = torch.rand(3, requires_grad=True)
        torch.autograd.grad(a.sin().sum(), a.sum_to_size(3))
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_error(name):
    check_no_error(PRELUDE + textwrap.dedent(PROGRAMS[name]))


@pytest.mark.parametrize(
    "change",
    ['sys.argv = ["", "--keep"]', 'sys.argv.append("--keep")', 'sys.argv[1:] = ["--keep"]'],
)
def test_a_program_sets_its_own_command_line(change):
    check_no_error(f"""
        #- use training
        import argparse, sys
        {change}
        parser = argparse.ArgumentParser()
        parser.add_argument("--keep", action="store_true")
        options = parser.parse_args()
        loss = model(x).sum()
        loss.backward(retain_graph=options.keep)
        loss.backward()
    """)


@pytest.mark.parametrize(
    "truth",
    [
        "Mode(1) == Mode(1)",
        "Mode(1) in [Mode(1)]",
        "not Anything() != Anything()",
        "{1: 2} == {1: 2}",
        "SimpleNamespace(a=1) == SimpleNamespace(a=1)",
    ],
)
def test_other_objects_can_be_equal(truth):
    check_no_error(f"""
        #- use training
        from dataclasses import dataclass
        from types import SimpleNamespace
        @dataclass
        class Mode:
            number: int
        class Anything:
            def __eq__(self, other):
                return True
        y = model(x)
        if {truth}:
            y = y.detach()
        y.numpy()
    """)


def test_plain_objects_are_equal_only_to_themselves():
    check("""
        #- use training
        class Mode:
            pass
        y = model(x)
        if Mode() == Mode():
            y = y.detach()
        y.numpy()  # error: needs-detach
    """)
