"""Terms of a loss that train nothing."""

import textwrap

import pytest
import torch

from snippets import check, check_fix

MARK = "  # warning: dead-loss-term"
LOOP = """
import numpy as np
#- use training
for x in batches:
    x.requires_grad_({input_needs_gradients})
    y = model(x)
    errors = (y - x).square()
    fit = loss = errors.mean()
{lines}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def program(lines, indent=4):
    lines = textwrap.indent(textwrap.dedent(lines).strip("\n"), " " * indent)
    return LOOP.format(lines=lines, input_needs_gradients="autograd.grad" in lines)


def changes_no_gradient(outcome):
    plain = check(program("pass")).outcome
    pairs = zip(outcome.gradients[0], plain.gradients[0], strict=True)
    return all(torch.allclose(one, other) for one, other in pairs)


@pytest.mark.parametrize(
    "lines",
    [
        "loss = fit + y.abs().mean().item()#",
        "loss = y.abs().mean().item() + fit#",
        "loss += 0.1 * y.abs().mean().detach()#",
        "loss = fit - 0.01 * y.detach().std()#",
        "loss = sum([fit, y.data.abs().mean()])#",
        "loss = torch.stack([fit, y.detach().abs().mean()]).sum()#",
        "loss = (errors + 0.1 * y.detach().abs()).mean()#",
        "loss = fit + torch.tensor(y.abs().mean().item(), requires_grad=True)#",
        "loss = fit + torch.tensor([row.norm() for row in y]).mean()#",
        "loss = fit + np.abs(y.detach().numpy()).mean()#",
        "loss = fit + (y.argmax(1) != x.argmax(1)).float().mean()#",
        "loss = fit + (1 - ((y > 0.5).float() * x).mean())#",
        "loss = fit + 0.01 * sum(p.data.norm() for p in model.parameters())#",
        "with torch.no_grad():#\n    spread = y.std()\nloss = fit + spread",
        "total = 0.0\nfor row in y:\n    total += row.norm().item()#\nloss = fit + total / 2",
        """
        [slope] = torch.autograd.grad(y.sum(), x, retain_graph=True)#
        loss = fit + 10 * (slope.norm() - 1) ** 2
        """,
    ],
)
def test_each_kind_of_cut_is_blamed(lines):
    checked = check(program(lines.replace("#", MARK)))
    assert "adds to the loss trains nothing" in checked.message
    assert changes_no_gradient(checked.outcome)


@pytest.mark.parametrize(
    ("cut", "mended"),
    [
        ("y.abs().mean().item()", "y.abs().mean()"),
        ("torch.tensor(y.abs().mean().item())", "y.abs().mean()"),
        ("torch.tensor(y.abs().mean().item(), requires_grad=True)", "y.abs().mean()"),
        ("y.detach().abs().mean()", "y.abs().mean()"),
    ],
)
def test_the_fix_lets_the_term_train(cut, mended):
    diff = f"- loss = fit + {cut}{MARK}\n+ loss = fit + {mended}"
    checked = check_fix(program(diff, indent=2), safe=False)
    assert changes_no_gradient(checked.outcome) and not changes_no_gradient(checked.corrected)


@pytest.mark.parametrize(
    "lines",
    [
        "loss = (y - y.detach().roll(1)).square().mean()",
        "loss = -(y.log_softmax(1) * (x - y.detach().mean())).mean()",
        "loss = fit / fit.detach()",
        "loss = fit + (errors.max() - fit).detach()",
        "loss = fit - fit.detach() + errors.max().detach()",
        "z = y - y.max().detach()\nloss = (z.exp().sum().log() - z).mean()",
        "p = model(x + 1).softmax(1).detach()\nloss = (p * (p.log() - y.log_softmax(1))).sum()",
        "loss = fit + x.abs().mean().item()",
        "loss = fit + nn.Linear(4, 1)(x).mean().detach()",
        "size = y.abs().mean()\nif len(x) == 2:\n    size = size.detach()\nloss = fit + size",
        "logged = fit + y.abs().mean().item()",
        """
        old = torch.distributions.Normal(y.detach(), y.detach().exp())
        loss = torch.distributions.kl_divergence(old, torch.distributions.Normal(y, y.exp())).mean()
        """,
    ],
    ids=[
        *("target", "baseline", "weight", "straight-through", "surrogate", "shift", "divergence"),
        *("data", "other model", "switch", "log", "library's formula"),
    ],
)
def test_a_constant_that_is_meant_is_left_alone(lines):
    check(program(lines))


def test_a_term_that_trains_until_its_part_is_frozen_is_left_alone():
    outcome = check("""
        first, second = nn.Linear(4, 4), nn.Linear(4, 4)
        optimizer = torch.optim.SGD([*first.parameters(), *second.parameters()], lr=0.1)
        for step, x in enumerate(torch.rand(3, 2, 4)):
            if step == 1:
                first.requires_grad_(False)
            loss = second(x).square().mean() + F.mse_loss(first(x), second(x).detach())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """).outcome
    assert [step[0] is not None for step in outcome.gradients] == [True, False, False]


def test_a_term_with_a_backward_of_its_own_is_left_alone():
    check("""
        #- use training
        for x in batches:
            optimizer.zero_grad()
            size = model(x).abs().mean()
            size.backward()
            (model(x).square().mean() + size.detach()).backward()
            optimizer.step()
    """)
