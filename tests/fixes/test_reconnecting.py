"""Fixes that let gradients flow where they were stopped."""

import pytest
import torch

from snippets import check_fix


def test_stack_for_tensor():
    check_fix(
        """
        #- use training
        first, second = model(x).sum(), model(x).mean()
      - loss = torch.tensor([first, second]).sum()  # error: no-graph
      + loss = torch.stack([first, second]).sum()
        loss.backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_stack_for_a_tensor_that_was_made_to_need_gradients():
    check_fix(
        """
        #- use training
        losses = [model(batch).sum() for batch in batches]
      - loss = torch.tensor(losses, requires_grad=True).mean()  # warning: step-without-gradients
      + loss = torch.stack(losses).mean()
        loss.backward()
        optimizer.step()
    """,
        safe=False,
    )


@pytest.mark.parametrize(
    ("rebuilt", "joined"),
    [
        ("torch.tensor([head(row) for row in x])", "torch.cat([head(row) for row in x])"),
        ("torch.tensor(mixed)", "torch.stack([item.reshape(()) for item in mixed])"),
        ("torch.tensor(sums, dtype=torch.float64)", "torch.stack(sums).to(dtype=torch.float64)"),
        ("torch.DoubleTensor(sums)", "torch.stack(sums).double()"),
        (
            "torch.tensor([[head(row) for row in x] for _ in x])",
            "torch.stack([torch.cat([head(row) for row in x]) for _ in x])",
        ),
    ],
)
def test_a_rebuilt_tensor_keeps_its_shape_and_dtype(rebuilt, joined):
    checked = check_fix(
        f"""
        head, x = nn.Linear(4, 1), torch.rand(3, 4)
        sums = [head(row).sum() for row in x]
        mixed = [head(x[0]), head(x[1]).sum()]
        with torch.no_grad():
            as_written = {rebuilt}
      - result = {rebuilt}  # error: no-graph
      + result = {joined}
        result.square().sum().backward()
    """,
        safe=False,
    )
    names = checked.corrected.names
    torch.testing.assert_close(names["result"], names["as_written"])


def test_a_detour_through_numpy_stays_in_torch():
    check_fix(
        """
        import numpy as np
        #- use training
      - y = torch.from_numpy(np.tanh(model(x).cpu().numpy()) * 2)  # error: needs-detach
      + y = (torch.tanh(model(x)) * 2)
        y.sum().backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_a_flag_that_is_set_already_does_not_detach():
    check_fix(
        """
        #- use training
        y = model(x)
      - y.requires_grad = True  # error: not-a-leaf
        y.sum().backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_a_stray_detach_and_the_flag_that_hid_it():
    check_fix(
        """
        #- use training
      - y = model(x).detach()  # warning: step-without-gradients
      + y = model(x)
        loss = y.square().mean()
      - loss.requires_grad = True
        loss.backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_a_stray_data():
    check_fix(
        """
        #- use training
      - F.mse_loss(model(x).data, x).backward()  # error: no-graph
      + F.mse_loss(model(x), x).backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_a_penalty_on_gradients():
    check_fix(
        """
        #- use training
        x.requires_grad_()
      - slope = torch.autograd.grad(model(x).sum(), x)[0]  # error: no-graph
      + slope = torch.autograd.grad(model(x).sum(), x, create_graph=True)[0]
        slope.square().sum().backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_an_indexed_input():
    check_fix(
        """
        #- use leaves
      - slope = torch.autograd.grad(a.sin().sum(), a[:, 0])[0]  # error: unused-grad-input
      + slope = torch.autograd.grad(a.sin().sum(), a)[0][:, 0]
    """,
        safe=False,
    )


def test_a_loss_for_each_sample():
    check_fix(
        """
        #- use training
        loss = (model(x) - x).square()
      - loss.backward()  # error: non-scalar-backward
      + loss.mean().backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_no_grad_for_inference_mode():
    check_fix(
        """
        #- use training
      - with torch.inference_mode():
      + with torch.no_grad():
            features = x * 2  # error: inference-tensor
        model(features).sum().backward()
        optimizer.step()
    """,
        safe=True,
    )
