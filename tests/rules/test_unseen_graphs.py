"""Graphs that unseen code builds or walks. The real run gets that code as `UNSEEN`."""

import pytest

from snippets import check

UNSEEN = """
    first, second = nn.Linear(4, 1), nn.Linear(4, 1)
    def score(x):
        return first(x).exp().sum()
    def both(x):
        return first(x).exp().sum(), second(x).exp().sum()
    class Holder:
        def advance(self):
            self.loss = score(torch.rand(4))
    holder = Holder()
"""


@pytest.mark.parametrize(
    ("loss", "root"), [("score(x)", "loss"), ("F.softplus(score(x))", "loss.mean()")]
)
def test_a_second_backward_through_an_unseen_loss(loss, root):
    checked = check(
        f"""
        x = torch.rand(4)
        loss = {loss}
      - {root}.backward()  # warning: backward-twice
        {root}.backward()
        """,
        unseen=UNSEEN,
    )
    assert checked.message.endswith("(if `score` saves tensors for the backward)")


@pytest.mark.parametrize(
    "code",
    [
        "for loss in both(x): loss.backward()",
        "a, b = both(x); a.backward(); b.backward()",
        "a, b = both(x); (a * 2).backward(); (b * 2).backward()",
        "loss = score(x); loss.backward(retain_graph=True); loss.backward()",
        "score(x).backward(); score(x).backward()",
        "for _ in range(3): holder.advance(); holder.loss.backward()",
        "holder.advance(); holder.loss.backward(); holder.advance(); holder.loss.backward()",
    ],
)
def test_unseen_losses_that_share_nothing_that_is_freed(code):
    check(f"x = torch.rand(4)\n{code}", unseen=UNSEEN)


NETWORK = """
    class Network(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)

        def forward(self, x):
            y = self.layer(x).relu()
            y += 1{mark}
            return y
"""


def test_a_forward_whose_graph_is_lost_across_a_gap_is_checked_alone():
    checked = check(
        NETWORK.format(mark="  # warning: saved-tensor-modified")
        + """
    finish(Network()(torch.rand(4)))
        """,
        unseen="def finish(y): y.sum().backward()",
    )
    assert "`Network` is trained" in checked.message


def test_a_forward_that_runs_only_without_gradients_is_not():
    check(
        NETWORK.format(mark="")
        + """
    with torch.no_grad():
        x = Network()(torch.rand(4))
    score(x).backward()
        """,
        unseen=UNSEEN,
    )
