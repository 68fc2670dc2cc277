"""Autocast copies only what it casts, so dtypes decide what a write spoils."""

import itertools

import pytest

from snippets import check, findings_for, judged

MAKERS = {
    "float32": "a * 2",
    "lowered": "linear(a)",
    "lowered and activated": "F.gelu(norm(linear(a)))",
    "widened": "linear(a) + a",
    "scaled by a number": "linear(a) * a.sum()",
    "joined": "torch.cat([linear(a)[:2], a[2:]])",
    "converted": "linear(a).float()",
    "a loss": "F.mse_loss(linear(a), b, reduction='none')",
}
USERS = ["linear(h)", "norm(h)", "(h @ b)", "(h * b)", "F.mse_loss(h, b)", "h.prod(0)"]


def test_a_residual_added_in_place_in_a_transformer_block():
    check("""
          class Block(nn.Module):
              def __init__(self):
                  super().__init__()
                  self.norm, self.mix = nn.LayerNorm(8), nn.Linear(8, 8)
              def forward(self, x):
        -         x += self.mix(self.norm(x))  # error: saved-tensor-modified
        +         x = x + self.mix(self.norm(x))
                  return x
          model = nn.Sequential(nn.Embedding(10, 8), Block(), Block())
          with torch.autocast("cpu", dtype=torch.bfloat16):
              loss = model(torch.randint(10, (2, 5))).square().mean()
          loss.backward()
    """)


@pytest.mark.parametrize(("maker", "user"), list(itertools.product(MAKERS, USERS)))
def test_a_write_fails_exactly_where_the_operand_was_not_cast(maker, user):
    predicted, raised = judged(f"""
        #- use leaves
        linear, norm = nn.Linear(4, 4), nn.LayerNorm(4)
        with torch.autocast("cpu"):
            h = ({MAKERS[maker]}).clone()
            loss = {user}.sum()
            h += 1
        loss.backward()
    """)
    is_known = maker != "scaled by a number"
    assert predicted == raised or (predicted is None and not is_known)


@pytest.mark.parametrize("enabled", [True, False])
def test_what_an_autocast_that_may_be_off_has_lowered_is_not_cast_again(enabled):
    check(
        """
          #- use leaves
          first, second = nn.Linear(4, 4), nn.Linear(4, 4)
          with torch.autocast("cpu", enabled=wanted):
              h = first(a)
        -     h += second(h)  # error: saved-tensor-modified
        +     h = h + second(h)
          h.sum().backward()
        """,
        unseen=f"wanted = {enabled}",
    )


def test_another_autocast_may_cast_it():
    check(
        """
        #- use leaves
        first, second = nn.Linear(4, 4), nn.Linear(4, 4)
        with torch.autocast("cpu", enabled=wanted):
            h = first(a)
        with torch.autocast("cpu"):
            h += second(h)
        h.sum().backward()
        """,
        unseen="wanted = False",
    )


def test_switching_off_another_kind_of_device_changes_nothing():
    check("""
        #- use leaves
        h = a * 2
        with torch.autocast("cpu"), torch.autocast("cuda", enabled=False):
            h += nn.Linear(4, 4)(h)
        h.sum().backward()
    """)


def test_a_gpu_normalizes_a_lowered_tensor_in_a_copy():
    program = """
        linear, norm = nn.Linear(4, 4).to("{0}"), nn.LayerNorm(4).to("{0}")
        with torch.autocast("{0}"):
            h = linear(torch.rand(2, 4, device="{0}"))
            h += norm(h)
        h.sum().backward()
    """
    assert judged(program.format("cpu")) == ("saved-tensor-modified",) * 2
    assert findings_for(program.format("cuda")) == []


def test_a_matrix_product_tells_the_dtype_of_unseen_data():
    check(
        """
          scores = nn.Linear(4, 4)(batch).tanh()
        - scores.float().mul_(2)  # error: saved-tensor-modified
        + scores.double().mul_(2)
          scores.sum().backward()
        """,
        unseen="batch = torch.rand(2, 4)",
    )
