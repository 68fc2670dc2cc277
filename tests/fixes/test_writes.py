"""Fixes that keep a write away from what autograd needs."""

import pytest

from snippets import check_fix


@pytest.mark.parametrize(
    ("write", "fixed"),
    [
        ("y += b", "y = y + b"),
        ("y -= b - 1", "y = y - (b - 1)"),
        ("y *= b + 1", "y = y * (b + 1)"),
        ("y /= 2 * b", "y = y / (2 * b)"),
        ("y += 2 * b", "y = y + 2 * b"),
        ("y **= 2", "y = y ** 2"),
        ("y += b if True else a", "y = y + (b if True else a)"),
        ("y.masked_fill_(constant > 0.5, 0)", "y = y.masked_fill(constant > 0.5, 0)"),
        ("y = y.clamp_(max=2)", "y = y.clamp(max=2)"),
        ("y.mul_(2).add_(1)", "y = y.mul(2).add_(1)"),
        ("y = F.relu(y, inplace=True)", "y = F.relu(y, inplace=False)"),
        ("y = F.relu(y, True)", "y = F.relu(y, False)"),
        ("y = torch.relu_(y)", "y = torch.relu(y)"),
        ("F.relu(y, inplace=True)", "y = F.relu(y, inplace=False)"),
    ],
)
def test_the_out_of_place_form(write, fixed):
    check_fix(
        f"""
        #- use leaves
        y = a.exp()
      - {write}  # error: saved-tensor-modified
      + {fixed}
        y.sum().backward()
    """,
        safe=True,
    )


def test_a_layer_built_in_another_file():
    check_fix(
        """
        from model import Net
        Net()(torch.rand(2, 4)).sum().backward()
        #- file model.py
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
      -         self.drop = nn.Dropout(0.5, inplace=True)  # error: saved-tensor-modified
      +         self.drop = nn.Dropout(0.5, inplace=False)
            def forward(self, x):
                return self.drop(self.layer(x).relu())
    """,
        safe=True,
    )


def test_a_clone_before_an_item_assignment():
    check_fix(
        """
        #- use leaves
        y = a.softmax(1)
      + y = y.clone()
        y[:, 0] = 0  # error: saved-tensor-modified
        y.square().sum().backward()
    """,
        safe=True,
    )


def test_a_column_computed_from_another():
    check_fix(
        """
        #- use leaves
        y = a + 1
      - y[:, 0] = y[:, 1].sin()  # error: saved-tensor-modified
      + y[:, 0] = y[:, 1].clone().sin()
        y.sum().backward()
    """,
        safe=True,
    )


def test_a_write_that_the_caller_counts_on_still_reaches_it():
    checked = check_fix(
        """
        def blank_first_row(tensor):
            tensor[0] = 0  # error: saved-tensor-modified
        #- use leaves
      - y = a.exp()
      + y = a.exp().clone()
        blank_first_row(y)
        y.sum().backward()
    """,
        safe=True,
    )
    assert not checked.corrected.names["y"][0].any()


def test_a_write_to_a_slice_still_reaches_its_base():
    checked = check_fix(
        """
        #- use leaves
      - y = a.exp()
      + y = a.exp().clone()
        row = y[0]
        row *= 0  # error: saved-tensor-modified
        y.sum().backward()
    """,
        safe=True,
    )
    assert not checked.corrected.names["y"][0].any()


def test_a_write_in_a_loop_over_a_list_still_reaches_the_list():
    checked = check_fix(
        """
        #- use leaves
      - outputs = [a.exp()]
      + outputs = [a.exp().clone()]
        for output in outputs:
            output *= 0  # error: saved-tensor-modified
        outputs[0].sum().backward()
    """,
        safe=True,
    )
    assert not checked.corrected.names["outputs"][0].any()


def test_a_manual_update():
    check_fix(
        """
        #- use leaves
        for _ in range(3):
            a.square().sum().backward()
      -     a -= 0.1 * a.grad  # error: leaf-modified
      +     with torch.no_grad():
      +         a -= 0.1 * a.grad
            a.grad.zero_()
    """,
        safe=True,
    )


def test_a_manual_update_of_every_parameter():
    check_fix(
        """
        #- use training
        model(x).sum().backward()
        for parameter in model.parameters():
      -     parameter.sub_(0.1 * parameter.grad)  # error: leaf-modified
      +     with torch.no_grad():
      +         parameter.sub_(0.1 * parameter.grad)
    """,
        safe=True,
    )


def test_a_leaf_written_as_part_of_the_forward():
    checked = check_fix(
        """
        #- use leaves
        y = a
      - y += b  # error: leaf-modified
      + y = y + b
        y.sum().backward()
    """,
        safe=False,
    )
    assert checked.corrected.names["b"].grad.any()


def test_a_chunk():
    check_fix(
        """
        #- use leaves
        query, key = (a + 1).chunk(2)
      - query *= 0.5  # error: view-modified
      + query = query * 0.5
        (query * key).sum().backward()
    """,
        safe=True,
    )
