"""Working programs in which an argument decides whether a result is a copy, or has a graph."""

import textwrap

import pytest

from snippets import check, check_no_error

PROGRAMS = {
    "an old keyword": """
        torch.autograd.backward(a.exp(), grad_variables=constant)
    """,
    "an operator that does nothing": """
        torch.autograd.grad(a.sin().sum(), a.sum_to_size(4, 4))
    """,
    "a copy that is asked for by position": """
        y = a.exp()
        y.to(y.dtype, False, True).mul_(2)
        y.sum().backward()
    """,
    "the old constructor, given a tensor": """
        constant.new(a.exp()).sum().backward()
    """,
    "a seed that is passed through": """
        (gradient,) = torch.autograd.grad(a + 1, a, b)
        gradient.sum().backward()
    """,
    "the larger of a constant and a loss": """
        max(torch.tensor(0.0), a.exp().sum()).backward()
    """,
    "a custom function that gives integers": """
        class Codes(torch.autograd.Function):
            @staticmethod
            def forward(context, value):
                return torch.from_numpy(value.numpy().astype("int64"))
        Codes.apply(a).numpy()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_error(name):
    check_no_error("#- use leaves\n" + textwrap.dedent(PROGRAMS[name]))


def test_a_loss_of_unknown_shape_is_not_said_to_have_none():
    checked = check(
        """
        loss = F.mse_loss(nn.Linear(4, 4)(data), data, reduction="none")
        loss.backward()  # warning: non-scalar-backward
        """,
        unseen="import torch; data = torch.rand(2, 4)",
    )
    assert checked.message.startswith("`loss` has a value for each sample")
