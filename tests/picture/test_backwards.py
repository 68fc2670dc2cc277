"""The picture of any backward, on programs that PyTorch also runs."""

import textwrap

import pytest
import torch

import oracle
from tapecheck.picture.page import page
from tapecheck.workspace.insight.backward_pictures import MOST_CALLERS, MOST_NAMES, MOST_TERM_BOXES
from tapecheck.workspace.workspace import Workspace

GAN = """
generator, critic = nn.Linear(4, 2), nn.Linear(2, 1)
g_optimizer = torch.optim.Adam(generator.parameters())
c_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
fake = generator(torch.randn(8, 4))
on_real = -critic(torch.rand(8, 2)).mean()
on_fake = critic(fake.detach()).mean()
(on_real + on_fake).backward(retain_graph=True)
c_optimizer.step()
fooling = -critic(fake).mean()
fooling.backward(retain_graph=True)
g_optimizer.step()
"""
VAE = """
class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(4, 2), nn.Linear(2, 4)

model, x = VAE(), torch.rand(8, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
z = model.encoder(x)
fit = (model.decoder(z) - x).square().mean()
kl = z.square().mean()
(fit + 0.1 * kl).backward(retain_graph=True)
optimizer.step()
"""


@pytest.fixture
def draw(tmp_path):
    def draw(text, number=0):
        path = tmp_path / "main.py"
        path.write_text("import torch\nfrom torch import nn\n" + textwrap.dedent(text))
        outcome = oracle.run(path)
        assert outcome.rule is None
        workspace = Workspace([tmp_path])
        picture = workspace.backward_picture(workspace.check(path).backwards[number])
        assert page(picture).count('<div class="node') == len(picture.nodes)
        return picture, outcome.names

    return draw


def label(node):
    return ", ".join(node.names) or node.span.text


def marks(picture):
    return {label(node): node.marks[0] for node in picture.nodes}


def lines(picture, edges):
    return {(label(picture.nodes[a]), label(picture.nodes[b])) for a, b in edges}


def box(picture, text):
    [node] = [node for node in picture.nodes if label(node) == text]
    return node


def assert_arrows_are_gradients(picture, names):
    """A module has an arrow to a term exactly where PyTorch has a way from that term to it."""
    drawn = lines(picture, picture.edges)
    modules = [text for text, mark in marks(picture).items() if mark in ("trained", "reached")]
    modules += [text for text, mark in marks(picture).items() if mark == "cut off"]
    terms = [text for text, mark in marks(picture).items() if mark == "term"]
    assert modules and terms
    for term in terms:
        pending, leaves = [names[term].grad_fn], []
        while pending:
            node = pending.pop()
            pending += [parent for parent, _ in node.next_functions if parent]
            leaves += [node.variable] if hasattr(node, "variable") else []
        for module in modules:
            own = {any(w is leaf for leaf in leaves) for w in eval(module, names).parameters()}
            assert own == {(module, term) in drawn}, (module, term)


def test_a_critics_turn_is_cut_off_from_the_generator(draw):
    picture, names = draw(GAN)
    assert_arrows_are_gradients(picture, names)
    assert picture.title == "This backward trains `critic`"
    assert (marks(picture)["critic"], marks(picture)["generator"]) == ("trained", "cut off")
    assert lines(picture, picture.severed) == {
        ("generator", "fake.detach()"),
        ("fake.detach()", "on_fake"),
    }
    assert box(picture, "fake.detach()").notes == ("detaches it",)
    step = box(picture, "c_optimizer.step()")
    assert step.notes == ("SGD updates `critic`",)
    assert step.step == box(picture, "critic").step != box(picture, "generator").step
    assert box(picture, "critic").span.text == "nn.Linear(2, 1)"


def test_a_generators_turn_goes_through_the_critic(draw):
    picture, names = draw(GAN, 1)
    assert_arrows_are_gradients(picture, names)
    assert (marks(picture)["critic"], marks(picture)["generator"]) == ("reached", "trained")
    assert not picture.severed


def test_a_module_is_split_where_its_parts_fare_differently(draw):
    picture, names = draw(VAE)
    assert_arrows_are_gradients(picture, names)
    assert picture.title == "This backward trains `model`"
    assert [text for text, mark in marks(picture).items() if mark == "trained"] == [
        "model.decoder",
        "model.encoder",
    ]


@pytest.mark.parametrize(
    ("dead", "cut"),
    [
        ("z.detach().square().mean()", "z.detach()"),
        ("z.detach().requires_grad_().square().mean()", "z.detach()"),
    ],
)
def test_a_dead_term_hangs_on_its_cut(draw, dead, cut):
    picture, names = draw(VAE.replace("z.square().mean()", dead).replace("0.1 * kl", "kl"))
    if names["kl"].requires_grad:
        weight = names["model"].encoder.weight
        assert torch.autograd.grad(names["kl"], weight, allow_unused=True) == (None,)
    assert picture.title.endswith("nothing learns from `kl`")
    assert lines(picture, picture.severed) == {
        ("model.encoder", cut),
        (cut, "kl"),
        ("kl", "(fit + kl).backward(retain_graph=True)"),
    }
    assert sorted(marks(picture).values()) == sorted(
        ["backward", "cut", "dead", "step", "term", "trained", "trained"]
    )


def test_frozen_and_unused_modules(draw):
    picture, names = draw("""
        backbone, judge = (nn.Linear(3, 3).requires_grad_(False) for _ in range(2))
        head, spare = nn.Linear(3, 3), nn.Linear(3, 3)
        optimizer = torch.optim.SGD([*head.parameters(), *spare.parameters()], lr=0.1)
        out = head(backbone(torch.ones(2, 3)))
        fit, style = out.square().mean(), judge(out).mean()
        (fit + style).backward()
        optimizer.step()
    """)
    assert_arrows_are_gradients(picture, names)
    assert names["spare"].weight.grad is None and names["judge"].weight.grad is None
    seen = marks(picture)
    assert [seen[name] for name in ("backbone", "judge", "spare")] == ["frozen", "frozen", "unused"]
    assert {b for a, b in lines(picture, picture.edges) if a in ("judge", "spare")} == {"style"}


def test_many_modules_that_fare_alike_share_a_box(draw):
    picture, _ = draw("""
        layers = [nn.Linear(2, 2) for _ in range(9)]
        x = torch.ones(2)
        for layer in layers:
            x = layer(x)
        del layer
        x.sum().backward()
    """)
    [shared] = [node for node in picture.nodes if node.marks == ("reached",)]
    assert shared.names == (
        *(f"layers[{n}]" for n in range(MOST_NAMES)),
        f"and {9 - MOST_NAMES} more",
    )
    assert picture.title.endswith("no step applies these gradients")


def test_a_tensor_that_was_made_to_learn_afterwards(draw):
    picture, _ = draw("""
        image = torch.ones(2).clone()
        image.requires_grad = True
        optimizer = torch.optim.SGD([image], lr=0.1)
        image.square().sum().backward()
        optimizer.step()
    """)
    assert marks(picture)["image"] == "trained"


def test_the_last_of_many_terms_share_a_box(draw):
    numbers = range(MOST_TERM_BOXES + 2)
    heads = "".join(f"h{n} = nn.Linear(2, 1); t{n} = h{n}(torch.ones(2))\n" for n in numbers)
    picture, _ = draw(f"{heads}({' + '.join(f't{n}' for n in numbers)}).backward()")
    assert list(marks(picture).values()).count("term") == MOST_TERM_BOXES
    last = ", ".join(f"h{n}" for n in numbers[-3:])
    assert {(last, "3 more terms"), ("h0", "t0")} <= lines(picture, picture.edges)


def test_an_input_that_asks_for_its_gradient_is_no_module(draw):
    picture, _ = draw("net = nn.Linear(2, 1)\nnet(torch.ones(2, requires_grad=True)).backward()")
    assert [text for text, mark in marks(picture).items() if mark == "reached"] == ["net"]


def test_a_helper_is_drawn_for_each_caller(draw):
    calls = [f"learn(net(torch.ones(2)).sum() * {n})" for n in range(MOST_CALLERS + 1)]
    picture, _ = draw(
        "net = nn.Linear(2, 1)\ndef learn(loss):\n    loss.backward()\n" + "\n".join(calls)
    )
    assert [n.span.text for n in picture.nodes if n.marks == ("backward",)] == calls[:-1]
    assert picture.title.endswith(f"{MOST_CALLERS} of its {len(calls)} callers are drawn")


def test_a_gap_is_drawn_with_what_would_close_it(draw):
    picture, _ = draw("""
        import pickle
        net = pickle.loads(pickle.dumps(nn.Linear(2, 1)))
        net(torch.ones(2)).sum().backward()
    """)
    assert picture.title.endswith("it was followed only in part")
    [gap] = [node for node in picture.nodes if node.marks == ("gap",)]
    assert "pickle" in gap.span.text and gap.notes[-1].startswith("help: ")
    assert lines(picture, picture.effects) == {(label(gap), "net(torch.ones(2)).sum().backward()")}


def test_a_backward_that_no_run_reached(draw):
    picture, _ = draw("if 1 > 2:\n    torch.ones(1, requires_grad=True).backward()")
    assert picture.title == "No run reached this backward"
    assert [node.marks for node in picture.nodes] == [("backward",), ("gap",)]


def test_a_frameworks_hidden_backward(draw):
    picture, names = draw("""
        import lightning as L

        class Tuner(L.LightningModule):
            def __init__(self):
                super().__init__()
                self.head = nn.Linear(2, 1)

            def training_step(self, batch, index):
                fit = self.head(batch).square().mean()
                return fit

            def configure_optimizers(self):
                return torch.optim.Adam(self.parameters())

        tuner = Tuner()
        before = tuner.head.weight.clone()
        trainer = L.Trainer(max_epochs=1, logger=False, enable_checkpointing=False)
        trainer.fit(tuner, torch.utils.data.DataLoader(torch.rand(4, 2)))
    """)
    assert not torch.equal(names["before"], names["tuner"].head.weight)
    assert ("self.head", "fit") in lines(picture, picture.edges)
    assert box(picture, "Adam").notes == ("Adam updates `self.head`",)
    assert picture.nodes[0].notes == ("runs backward on what `training_step` returns",)
