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
    "a custom function that saves only what is needed": """
        class Scale(torch.autograd.Function):
            @staticmethod
            def forward(context, value, factor):
                context.save_for_backward(value if context.needs_input_grad[1] else None, factor)
                return value * factor
            @staticmethod
            def backward(context, gradient):
                return gradient * context.saved_tensors[1], None
        y = a + 1
        y += Scale.apply(y, constant)
        y.sum().backward()
    """,
    "a conjugate": """
        spectrum = torch.fft.rfft(a)
        loss = spectrum.abs().sum()
        spectrum.conj().resolve_conj().mul_(2)
        loss.backward()
    """,
    "a differentiable optimizer": """
        torch.optim.SGD([a.clone()], lr=0.1, differentiable=True)
    """,
    "the type of integers": """
        a.type(torch.arange(3).type()).numpy()
    """,
    "a mode that cannot be evaluated": """
        import os
        with torch.set_grad_enabled("NO SUCH NAME" in os.environ):
            a.exp().numpy()
    """,
    "a mode that only the last round switches on": """
        y = constant
        for step in range(300):
            with torch.set_grad_enabled(step == 299):
                y = (y @ a).tanh()
        y.sum().backward()
    """,
    "a tensor with a single row": """
        y = a.exp()
        for group in torch.zeros(4).unique():
            y.sum().backward()
    """,
    "the data of a packed sequence": """
        packed = nn.utils.rnn.pack_padded_sequence(a.exp()[None], [1] * 4)
        packed.data.sum().backward()
    """,
    "what a recurrent layer makes of a packed sequence": """
        output, _ = nn.GRU(4, 4)(nn.utils.rnn.pack_sequence([constant]))
        output[1].numpy()
        output.data.sum().backward()
    """,
    "an array that is asked to need gradients": """
        torch.asarray(constant, requires_grad=True)
        constant.exp().sum().backward()
    """,
    "samples with a graph each": """
        for batch in torch.utils.data.DataLoader([a.exp() for _ in range(4)], batch_size=2):
            batch.sum().backward()
    """,
    "a fused group": """
        optimizer = torch.optim.Adam([{"params": [a], "fused": True}])
        loss = a.square().sum()
        loss.backward(retain_graph=True)
        optimizer.step()
        loss.backward()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_error(name):
    check_no_error("#- use leaves\n" + textwrap.dedent(PROGRAMS[name]))


def test_the_loss_of_one_unbatched_sample_is_a_single_value():
    check("""
        #- use leaves
        F.triplet_margin_loss(a[0], b[0], constant[0], reduction="none").backward()
    """)


def test_reshaping_an_alias_changes_no_saved_value():
    check("""
        #- use leaves
        y = a.exp()
        y.data.unsqueeze_(0)
        y.sum().backward()
    """)


def test_a_loss_of_unknown_shape_is_not_said_to_have_none():
    checked = check(
        """
        loss = F.mse_loss(nn.Linear(4, 4)(data), data, reduction="none")
        loss.backward()  # warning: non-scalar-backward
        """,
        unseen="import torch; data = torch.rand(2, 4)",
    )
    assert checked.message.startswith("`loss` has a value for each sample")
