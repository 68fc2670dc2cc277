"""Weights that an optimizer holds, and that a cut keeps from the loss."""

import textwrap

import pytest

from snippets import check, check_fix, has_gradients

MODEL = """
import numpy as np
from torch.utils.checkpoint import checkpoint
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
        self.table, self.decoder = nn.Embedding(4, 4), nn.Linear(4, 4)
    def forward(self, x):
{forward}
model = Net()
{setup}
for x in torch.rand(4, 3, 4):
    loss = F.mse_loss(model(x), x)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
WHOLE = "optimizer = torch.optim.SGD(model.parameters(), lr=0.1)"
BY_NAME = """optimizer = torch.optim.SGD(
    [*model.encoder.parameters(), *model.decoder.parameters()], lr=0.1
)"""
MARK = "  # warning: blocked-gradient"


def program(forward, setup=WHOLE):
    forward = textwrap.indent(textwrap.dedent(forward).strip("\n"), " " * 8)
    return "\n" + MODEL.format(forward=forward, setup=textwrap.dedent(setup)).lstrip("\n")


def encoder_trains(outcome):
    assert outcome.gradients
    return any(has_gradients(step[:2]) for step in outcome.gradients)


@pytest.mark.parametrize(
    "code",
    [
        "h.detach()",
        "h.data",
        "torch.tensor(h.tolist())",
        "torch.from_numpy(np.tanh(h.detach().numpy()))",
        "x * h.mean().item()",
        "x * float(h.mean())",
        "self.table(h.argmax(1))",
        "self.table.weight[h.max(1)[1]]",
        "F.one_hot(h.argmax(1), 4).float()",
        "(h > 0).float()",
        "h.long().float()",
        "torch.distributions.Normal(h, 1.0).sample()",
        "torch.distributions.Bernoulli(logits=h).sample()",
        "torch.autograd.Variable(h)",
        "nn.Parameter(h)",
        "torch.tensor(h, requires_grad=True)",
    ],
)
def test_each_kind_of_cut_is_blamed(code):
    checked = check(program(f"h = self.encoder(x)\ncode = {code}{MARK}\nreturn self.decoder(code)"))
    assert checked.message.startswith("`model.encoder` feeds the loss and never gets a gradient")
    assert not encoder_trains(checked.outcome)


@pytest.mark.parametrize(
    ("cut", "mended"),
    [
        ("self.encoder(x).detach()", "self.encoder(x)"),
        (
            "torch.distributions.Normal(self.encoder(x), 1.0).sample()",
            "torch.distributions.Normal(self.encoder(x), 1.0).rsample()",
        ),
        (
            "checkpoint(self.encoder, x, use_reentrant=True)",
            "checkpoint(self.encoder, x, use_reentrant=False)",
        ),
        ("torch.tensor(self.encoder(x).tolist())", "self.encoder(x)"),
    ],
)
def test_the_fix_lets_the_weights_learn(cut, mended):
    diff = f"      - code = {cut}{MARK}\n      + code = {mended}"
    snippet = program("CODE\nreturn self.decoder(code)").replace("        CODE", diff)
    checked = check_fix(snippet, safe=False)
    assert not encoder_trains(checked.outcome) and encoder_trains(checked.corrected)


UNDER_NO_GRAD = """
    with torch.no_grad():{}
        code = self.encoder(x)
    return self.decoder(code)
"""


def test_no_grad_is_blamed_where_the_optimizer_was_given_that_module_by_name():
    assert not encoder_trains(check(program(UNDER_NO_GRAD.format(MARK), BY_NAME)).outcome)


DETACHED = "return self.decoder(self.encoder(x).detach())"


@pytest.mark.parametrize(
    ("forward", "setup"),
    [
        (UNDER_NO_GRAD.format(""), WHOLE),
        (DETACHED, f"model.encoder.requires_grad_(False)\n{WHOLE}"),
        (DETACHED, f"{WHOLE}\nmodel.encoder.requires_grad_(False)"),
        (DETACHED, f"model.encoder.eval()\n{WHOLE}"),
        (DETACHED, f"model.encoder.load_state_dict(Net().encoder.state_dict())\n{WHOLE}"),
        (DETACHED, f"import copy\nmodel.encoder = copy.deepcopy(Net().encoder)\n{WHOLE}"),
        (DETACHED, "optimizer = torch.optim.SGD(model.decoder.parameters(), lr=0.1)"),
        ("h = self.encoder(x)\nreturn self.decoder(h + (h.round() - h).detach())", BY_NAME),
        ("h = self.encoder(x)\nreturn self.decoder(h.detach()) + h", BY_NAME),
        (
            "h = self.encoder(x)\nif self.probing:\n    h = h.detach()\nreturn self.decoder(h)",
            f"model.probing = True\n{BY_NAME}",
        ),
        (
            """
            for own, new in zip(self.encoder[0].parameters(), self.decoder.parameters()):
                own.data.lerp_(new.data, 0.01)
            return self.decoder(x) - self.encoder(x).detach()
            """,
            WHOLE,
        ),
        (
            DETACHED,
            f"""
            import os
            if os.path.exists("encoder.pt"):
                model.encoder.load_state_dict(torch.load("encoder.pt"))
            {WHOLE}
            """,
        ),
        (DETACHED, f"model.load_state_dict(eval('{{}}'), strict=False)\n{WHOLE}"),
    ],
    ids=[
        *("backbone", "frozen", "frozen later", "eval mode", "loaded", "copied", "not held"),
        *("straight-through", "second path", "switch", "moving average"),
        *("perhaps loaded", "loaded in part"),
    ],
)
def test_a_cut_that_is_meant_is_left_alone(forward, setup):
    check(program(forward, setup))


def test_a_weight_that_a_later_stage_trains_is_left_alone():
    outcome = check("""
        encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
        optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
        for step in range(300):
            code = encoder(torch.rand(2, 4))
            loss = head(code.detach()).square().mean()
            if step > 250:
                loss = loss + code.square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """).outcome
    assert encoder_trains(outcome)


def test_an_option_under_which_the_weights_train_refutes_it():
    check("""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--auxiliary", action="store_true")
        args = parser.parse_args()
        encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
        optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
        for x in torch.rand(3, 2, 4):
            code = encoder(x)
            loss = head(code.detach()).square().mean()
            if args.auxiliary:
                loss = loss + code.square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """)


def test_weights_that_unseen_code_was_given_are_left_alone():
    checked = check(
        """
        encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
        optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
        for x in torch.rand(3, 2, 4):
            code = encoder(x)
            optimizer.zero_grad()
            head(code.detach()).square().mean().backward()
            regularize(code)
            optimizer.step()
        """,
        unseen="def regularize(code): code.sum().backward()",
    )
    assert encoder_trains(checked.outcome)


def test_the_generator_is_not_blocked_by_the_critics_detached_input():
    check("""
        #- use gan
        for real in batches:
            fake = generator(torch.rand(2, 4))
            critic_optimizer.zero_grad()
            (critic(fake.detach()).mean() - critic(real).mean()).backward()
            critic_optimizer.step()
            generator_optimizer.zero_grad()
            (-critic(fake).mean()).backward()
            generator_optimizer.step()
    """)


def test_a_generator_that_only_gets_the_detached_input_is_blocked():
    checked = check("""
        #- use gan
        for real in batches:
            fake = generator(torch.rand(2, 4)).detach()  # warning: blocked-gradient
            critic_optimizer.zero_grad()
            (critic(fake).mean() - critic(real).mean()).backward()
            critic_optimizer.step()
            generator_optimizer.zero_grad()
            (-critic(fake).mean()).backward()
            generator_optimizer.step()
    """)
    assert not any(map(has_gradients, checked.outcome.gradients[1::2]))


SAMPLING = """
    from torch.distributions import MultivariateNormal, Normal, kl_divergence
    encoder, decoder = nn.Linear(4, 4), nn.Linear(4, 4)
    optimizer = torch.optim.SGD([*encoder.parameters(), *decoder.parameters()], lr=0.1)
    for x in torch.rand(3, 2, 4):
        mean = encoder(x)
        guess = {}
{}
        error = (decoder(code) - x).square().sum(1)
        loss = {}
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


@pytest.mark.parametrize("guess", ["Normal(mean, 1.0)", "MultivariateNormal(mean, torch.eye(4))"])
def test_a_sample_is_blamed_though_another_term_trains_the_encoder(guess):
    diff = f"      - code = guess.sample(){MARK}\n      + code = guess.rsample()"
    loss = "error.mean() + 0 * mean.square().mean()"
    checked = check_fix(SAMPLING.format(guess, diff, loss), safe=False)
    assert not encoder_trains(checked.outcome) and encoder_trains(checked.corrected)


@pytest.mark.parametrize("guess", ["Normal(mean, 1.0)", "MultivariateNormal(mean, torch.eye(4))"])
def test_a_sample_that_is_scored_is_left_alone(guess):
    loss = "error.mean() + (guess.log_prob(code) * error.mean().detach()).mean()"
    assert encoder_trains(
        check(SAMPLING.format(guess, "        code = guess.sample()", loss)).outcome
    )
