"""What is assumed of code whose callers, or whose models, are elsewhere."""

from textwrap import dedent

import pytest

import oracle
from snippets import check
from tapecheck.workspace.workspace import Workspace


def test_a_model_may_normalise_its_data_in_place():
    check("""
        class Forecaster(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
            def forward(self, x):
                x = x - x.mean(1, keepdim=True)
                x /= x.std(1, keepdim=True)
                return self.layer(x)
        globals()["Forecaster"]()(torch.rand(2, 4)).sum().backward()
    """)


def test_a_bare_layer_gets_a_hidden_layers_output(tmp_path):
    layer = dedent("""
        from torch import nn, rand
        class Unit(nn.Module):
            def forward(self, x):
                x /= x.norm()
                return x
    """)
    (path := tmp_path / "unit.py").write_text(layer)
    [finding] = Workspace().check(path).findings
    assert "(if the input of `Unit` needs gradients)" in finding.message
    path.write_text(layer + "Unit()(nn.Linear(4, 4)(rand(4))).sum().backward()")
    assert oracle.run(path).rule == finding.rule


@pytest.mark.parametrize(
    "cut", ["[part.detach_() for part in state]", "state[0].detach_(), state[1].detach_()"]
)
def test_the_state_of_an_unseen_model_detached_part_by_part(cut):
    check(
        f"""
        net.train()
        state = None
        for batch in batches:
            output, state = net(batch, state)  # warning: backward-twice
            output.sum().backward()
      +     {cut}
    """,
        unseen="net, batches = nn.LSTM(4, 1), torch.rand(3, 5, 2, 4)",
    )


def test_an_unseen_optimizer_is_not_given_another_ones_module():
    check(
        """
        policy.train()
        actor_optimizer.zero_grad()
        torch.min(first(policy(x), x), second(policy(x), x)).sum().backward()
        actor_optimizer.step()
        action = policy(x)
        losses = first(action, x).sum(), second(action, x).sum()
        first_optimizer.zero_grad()
        losses[0].backward(retain_graph=True)
        first_optimizer.step()
        losses[1].backward()
    """,
        unseen="""
        policy, first, second = nn.Linear(4, 4), nn.Bilinear(4, 4, 1), nn.Bilinear(4, 4, 1)
        actor_optimizer = torch.optim.SGD(policy.parameters())
        first_optimizer, x = torch.optim.SGD(first.parameters()), torch.rand(2, 4)
    """,
    )
