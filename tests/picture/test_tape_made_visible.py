"""What the hover, the inlay hints and the picture say, on programs that PyTorch also runs."""

import pytest

import oracle
from tapecheck.workspace.pictures import MOST_STEPS
from tapecheck.workspace.workspace import Workspace

GAN = """\
import torch
from torch import nn

G = nn.Sequential(nn.Linear(2, 4), nn.Tanh())
D = nn.Linear(4, 1)
scale = torch.ones(1, requires_grad=True)
for_G = torch.optim.SGD([*G.parameters(), scale], lr=0.1)
for_D = torch.optim.SGD(D.parameters(), lr=0.1)
for noise in torch.rand(3, 1, 2):
    fake = G(noise)
    flat = fake.view(-1)
    verdict = (scale * D(fake)).mean()
    verdict.backward(retain_graph=True)
    for_D.step()
    loss = 1 - verdict
    loss.backward()
    for_G.step()
"""
WORKING_GAN = GAN.replace("1 - verdict", "1 - D(fake).mean()")
CARRIED = """\
import torch

cell = torch.nn.RNNCell(2, 2)
state = torch.zeros(1, 2)
for epoch in range(2):
    for reading in torch.rand(1, 1, 2):
        following = cell(reading, state)
        following.sum().backward()
        state = following
"""
ALIASES = """\
import torch

weights = torch.ones(4, requires_grad=True)
squashed = weights.tanh()
square = squashed.view(2, 2)
cut = squashed.detach()
copy = squashed.clone()
print(weights, squashed, square, cut, copy)
squashed = None
print(square)
"""


@pytest.fixture
def program(tmp_path):
    class Program:
        def __init__(self, text, raises=None):
            self.text, self.path = text, tmp_path / "main.py"
            self.path.write_text(text)
            outcome = oracle.run(self.path)
            assert outcome.rule == raises
            self.names, self.workspace = outcome.names, Workspace([tmp_path])

        def hover(self, line, name):
            offset = self.text.index(line) + line.index(name)
            return self.workspace.describe(self.path, offset)

        def hints(self):
            return [
                (self.text[: hint.offset].split("\n")[-1].strip(), hint.text, hint.quiet)
                for hint in self.workspace.hints(self.path)
            ]

        def picture(self):
            return self.workspace.picture(self.workspace.check(self.path).findings[0])

    return Program


def boxes(picture):
    return [(node.span.text, node.iteration, *node.marks) for node in picture.nodes]


@pytest.mark.parametrize("name", ["weights", "square", "cut", "copy"])
def test_the_hover_agrees_with_pytorch(program, name):
    run = program(ALIASES)
    said = " ".join(run.hover("print(weights, squashed, square, cut, copy)", name).lines)
    tensor, memory = run.names[name], run.names["square"].data_ptr()
    assert ("Needs gradients" in said) == tensor.requires_grad
    assert ("not a leaf" in said) != tensor.is_leaf
    assert ("A view" in said) == (tensor._base is not None)
    assert ("memory with `squashed`" in said) == (tensor.data_ptr() == memory)
    assert ("Saved by `tanh` on line 4" in said) == (tensor.data_ptr() == memory)


def test_a_name_that_was_bound_anew_is_no_alias(program):
    assert "memory with `cut`, which" in program(ALIASES).hover("print(square)", "square").lines[1]


def test_the_hover_tells_what_the_next_iteration_changes(program):
    run = program(CARRIED, "backward-twice")
    state = run.hover("cell(reading, state)", "state")
    assert state.lines == ("Needs no gradients; a leaf.",)
    assert state.later[0] == "Needs gradients; not a leaf: computed by `RNNCell` on line 7."
    assert state.later[-1] == "Its graph was freed on line 8."
    assert run.hover("cell(reading, state)", "reading").later == ()


def test_the_hover_names_the_write_that_broke_a_graph(program):
    run = program(GAN, "saved-tensor-modified")
    assert run.hover("verdict.backward", "verdict").lines[-1] == "Its graph is alive."
    assert run.hover("loss.backward", "loss").lines == (
        "Needs gradients; not a leaf: computed by `-` on line 15.",
        "Its graph is broken: line 14 wrote what `Linear` on line 12 saved.",
    )


def test_hints(program):
    assert program(WORKING_GAN).hints() == [
        ("flat = fake.view(-1)", "alias of fake", False),
        ("verdict.backward(retain_graph=True)", "keeps graph", False),
        ("for_D.step()", "writes weights of D", True),
        ("loss.backward()", "frees graph", False),
        ("for_G.step()", "writes weights of G and scale", True),
    ]


def test_a_write_from_outside_the_graph(program):
    picture = program(GAN, "saved-tensor-modified").picture()
    assert boxes(picture) == [
        ("verdict = (scale * D(fake)).mean()", None, "saved"),
        ("loss = 1 - verdict", None),
        ("loss.backward()", None, "loss"),
        ("for_D.step()", None, "written", "culprit"),
    ]
    assert picture.nodes[0].notes == ("`Linear` saves its weights",)
    assert (picture.edges, picture.effects) == (((0, 1), (1, 2)), ((0, 3),))


def test_iterations_are_those_of_the_loop_that_carries_the_graph(program):
    picture = program(CARRIED, "backward-twice").picture()
    assert boxes(picture) == [
        ("following = cell(reading, state)", 1, "saved", "freed"),
        ("following = cell(reading, state)", 2),
        ("following.sum().backward()", 2, "loss"),
        ("following.sum().backward()", 1),
        ("state = following", 1, "culprit"),
    ]
    assert (set(picture.edges), picture.effects) == ({(0, 4), (4, 1), (1, 2)}, ((0, 3),))


def test_a_long_path_says_how_much_is_left_out(program):
    start = "import torch\ny = torch.ones(2, requires_grad=True).tanh()\ny += 1\n"
    text = start + "y = y + 1\n" * 40 + "y.sum().backward()\n"
    picture = program(text, "saved-tensor-modified").picture()
    assert len(picture.nodes) == MOST_STEPS
    notes = [note for node in picture.nodes for note in node.notes]
    assert f"follows {43 - MOST_STEPS} steps that are not drawn" in notes


def test_a_finding_without_a_graph_ends_where_pytorch_raises(program):
    text = "import torch\ny = torch.ones(2, requires_grad=True).detach()\ny.sum().backward()\n"
    picture = program(text, "no-graph").picture()
    assert [(node.span.position.line, *node.marks) for node in picture.nodes] == [
        (2, "culprit"),
        (3,),
    ]
