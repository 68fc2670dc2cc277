"""What the hover, the inlay hints and the picture say, on programs that PyTorch also runs."""

import pytest

import oracle
from tapecheck.workspace.insight.pictures import MOST_STEPS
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
PROBE = """\
import torch
from torch import nn


class Backbone(nn.Module):
    def __init__(self):
        super().__init__()
        self.convnet = nn.Linear(2, 2)


class Learner:
    def __init__(self):
        self.encoder = Backbone().convnet
        self.net = nn.ModuleDict({"fixed": nn.Linear(2, 2), "head": nn.Linear(2, 1)})
        self.net["fixed"].requires_grad_(False)
        self.teacher = nn.Linear(2, 1).requires_grad_(False).eval()
        self.spare = nn.Linear(1, 1)
        self.optimizer = torch.optim.Adam([*self.encoder.parameters(), *self.net.parameters()])

    def learn(self, batch):
        self.optimizer.zero_grad()
        guess = self.net["head"](self.net["fixed"](self.encoder(batch)))
        imitation = (guess - self.teacher(batch)).pow(2).mean()
        penalty = self.spare(guess).mean()
        (imitation + penalty).backward()
        self.optimizer.step()


learner = Learner()
parts = {name: part for name, part in vars(learner).items() if isinstance(part, nn.Module)}
before = {name: [p.clone() for p in part.parameters()] for name, part in parts.items()}
learner.learn(torch.rand(4, 2))
print(learner.encoder, learner.net, learner.teacher, learner.spare)
"""
LINEAR = """\
import torch

model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
model(torch.ones(2)).sum().backward()
optimizer.step()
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


def test_the_hover_on_a_backward(program):
    hover = program(PROBE).hover("penalty).backward()", "backward")
    assert hover.name == "(imitation + penalty).backward()"
    assert hover.lines == (
        "Followed from the loss to the weights.",
        "`imitation` trains `self.encoder` and `self.net`.",
        "`penalty` trains `self.encoder` and `self.net`; passes through `self.spare`.",
        "Frozen: `self.teacher` and `self.net['fixed']`.",
        "`self.optimizer` updates `self.encoder` and `self.net` on line 26.",
    )


def test_the_hover_on_a_backward_says_what_does_not_learn(program):
    text = (
        "import torch\n"
        "body, head, spare = (torch.nn.Linear(2, 2) for _ in range(3))\n"
        "by = torch.optim.SGD(torch.nn.ModuleList([body, head, spare]).parameters())\n"
        "code = body(torch.ones(1, 2)).detach()\n"
        "(head(code).sum() + code.norm()).backward()\n"
        "by.step()\n"
    )
    cut = "`body(torch.ones(1, 2)).detach()` detaches it, on line 4."
    assert program(text).hover(".backward()", "backward").lines[1:] == (
        "`head(code).sum()` trains `head`.",
        f"`code.norm()` trains nothing: {cut}",
        f"Cut off from `body`: {cut}",
        "In the optimizer, but unused by this loss: `spare`.",
        "`by` updates `head` on line 6.",
    )


def test_the_hover_on_a_backward_says_where_track_was_lost(program):
    text = LINEAR.replace("torch.nn.Linear(2, 1)", "eval('torch.nn.Linear(2, 1)')")
    status, *_, lost, help = program(text).hover(".backward()", "backward").lines
    assert status == "Followed only in part."
    assert lost.startswith("Lost track on line 3: ") and help.startswith("Help: ")


def test_the_hovers_on_a_step_and_on_its_optimizer(program):
    run = program(PROBE)
    assert run.hover("self.optimizer.step()", "step").lines == (
        "Updates `self.encoder` and `self.net`, in place.",
        "Applies the gradients of `(imitation + penalty).backward()` on line 25.",
    )
    assert run.hover("self.optimizer = ", "optimizer").lines == (
        "An optimizer of class `Adam`.",
        "Holds `self.encoder` and `self.net`.",
        "Holds `self.net['fixed']`, frozen here.",
        "Steps in `self.optimizer.step()` on line 26.",
    )


@pytest.mark.parametrize("name", ["encoder", "net", "teacher", "spare"])
def test_the_hover_on_a_module_agrees_with_pytorch(program, name):
    run = program(PROBE)
    said = " ".join(run.hover(PROBE.splitlines()[-1], name).lines)
    module, before = run.names["parts"][name], run.names["before"][name]
    weights = list(module.parameters())
    has_changed = any(not now.equal(old) for now, old in zip(weights, before, strict=True))
    assert f"`{type(module).__name__}`, in {'train' if module.training else 'eval'} mode" in said
    assert ("weights need gradients" in said) == all(w.requires_grad for w in weights)
    assert ("weights are frozen" in said) != any(w.requires_grad for w in weights)
    assert ("Gets gradients" in said) == any(w.grad is not None for w in weights)
    assert ("on line 26 updates" in said) == has_changed
    assert ("Frozen: `learner.net['fixed']`" in said) == (name == "net")


def test_a_step_is_told_in_the_names_of_its_own_place(program):
    assert program(PROBE).hints()[-1][1] == "writes weights of self.encoder and self.net"


def test_the_self_of_a_caller_is_not_called_self(program):
    stepper = "class Stepper:\n    def go(self, optimizer):\n        optimizer.step()\n"
    text = PROBE.replace("self.optimizer.step()", "Stepper().go(self.optimizer)")
    text = text[: text.index("learner =")] + stepper + "Learner().learn(torch.rand(4, 2))\n"
    assert program(text).hints()[-1][1] == "writes weights of Learner.encoder and Learner.net"


def test_a_name_that_means_something_else_at_the_step_is_not_used(program):
    helper = "net = model\ndef update(model):\n    optimizer.step()\nupdate(torch.nn.ReLU())\n"
    run = program(LINEAR.replace("optimizer.step()\n", helper))
    assert run.hints()[-1][1] == "writes weights of net"


def test_the_step_of_the_users_own_optimizer(program):
    descent = """\
class Descent(torch.optim.Optimizer):
    def step(self):
        for weight in self.param_groups[0]["params"]:
            weight.data.sub_(weight.grad)
optimizer = Descent(model.parameters(), {})
"""
    run = program(LINEAR.replace(LINEAR.splitlines(True)[3], descent))
    assert run.hover("optimizer.step()", "step").lines == ("Updates `model`, in place.",)


def test_a_step_that_only_an_option_reaches(program):
    option = "import sys\nif len(sys.argv) > 99:\n    "
    start, _, rest = LINEAR.partition("model(torch")
    run = program(start + option + "model(torch" + rest.replace("\n", "\n    ", 1))
    assert run.hover("optimizer.step()", "step").lines[0] == "Updates `model`, in place."


def test_the_terms_are_found_again_only_after_a_change(program, monkeypatch):
    run, explained = program(LINEAR), []
    real = run.workspace.flow
    monkeypatch.setattr(run.workspace, "flow", lambda *args: explained.append(args) or real(*args))
    assert run.workspace.flow_in(run.path) == run.workspace.flow_in(run.path)
    assert len(explained) == 1
    run.path.write_text(LINEAR.replace("optimizer.step", "\n\noptimizer.step"))
    [backward] = run.workspace.flow_in(run.path).values()
    assert backward.updates[0].span.position.line == 8


def test_a_step_that_moves_in_another_file_is_told_at_its_new_line(program, tmp_path):
    helper = "def update(optimizer):\n    optimizer.step()\n"
    (tmp_path / "updating.py").write_text(helper)
    run = program(LINEAR.replace("optimizer.step()", "import updating\nupdating.update(optimizer)"))
    assert run.hover(".backward", "backward").lines[-1].endswith("line 2 of `updating.py`.")
    (tmp_path / "updating.py").write_text(f"# Moved.\n{helper}")
    assert run.hover(".backward", "backward").lines[-1].endswith("line 3 of `updating.py`.")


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
