"""An edit that changes a value or a gradient, on any path, is not safe.

In `check_harm`, the diff is the tempting edit.
"""

import pytest

from snippets import check_fix, check_harm, check_unsafe


def test_a_shortcut_that_was_read_before_the_layer_wrote():
    check_harm("""
        class Block(nn.Linear):
      -     relu = nn.ReLU(inplace=True)  # error: saved-tensor-modified
      +     relu = nn.ReLU(inplace=False)
            def forward(self, x):
                return x + super().forward(self.relu(x))
        nn.Sequential(nn.Linear(4, 4), nn.Tanh(), Block(4, 4))(torch.randn(8, 4)).sum().backward()
    """)


@pytest.mark.parametrize(
    "other_caller",
    [
        "if '--evaluate' in sys.argv: evaluate()",
        "if len(sys.argv) > 1 and len(sys.argv[1]) > 3: evaluate()",
        "[globals()[argument[2:]]() for argument in sys.argv[1:]]",
    ],
)
def test_a_helper_whose_other_caller_ignores_the_result(other_caller):
    check_harm(
        f"""
        import sys
        #- use leaves
        def shifted(scores):
      -     scores += 1  # error: saved-tensor-modified
      +     scores = scores + 1
            return scores
        def evaluate():
            scores = constant.clone()
            shifted(scores)
            print(scores)
        {other_caller}
        shifted(a.sigmoid()).sum().backward()
    """,
        arguments=["--evaluate"],
    )


def test_a_helper_that_another_script_calls():
    check_harm(
        """
        from helpers import shifted
        shifted(torch.rand(3, requires_grad=True).sigmoid()).sum().backward()
        #- file helpers.py
        def shifted(scores):
      -     scores += 1  # error: saved-tensor-modified
      +     scores = scores + 1
            return scores
        #- file report.py
        from helpers import shifted as shift
        scores = torch.rand(3)
        shift(scores)
        print(scores)
    """,
        script="report.py",
    )


@pytest.mark.parametrize(
    ("keeping", "reading"),
    [
        ("kept = y", "if sys.argv[1:]: print(kept)"),
        ("kept = [y[0]]", "print(kept)"),
        ("kept = y.detach().numpy()", "print(kept)"),
        ("kept = y.to(torch.device(sys.platform and 'cpu'))", "print(kept)"),
        ("kept = y.data", "print(kept)"),
        ("kept = [y] if sys.argv[1:] else []", "print(kept)"),
        ("y.retain_grad()", "y.sum().backward(retain_graph=True); print(y.grad)"),
    ],
)
def test_another_holder_of_the_tensor(keeping, reading):
    check_harm(
        f"""
        import sys
        #- use leaves
        def train():
            y = a.exp()
            {keeping}
      -     y += 1  # error: saved-tensor-modified
      +     y = y + 1
            {reading}
            y.sum().backward()
        train()
    """,
        arguments=["--verbose"],
    )


def test_a_wider_operand():
    check_harm("""
        #- use leaves
        y = a.exp()
      - y *= constant.double()  # error: saved-tensor-modified
      + y = y * constant.double()
        y.sum().backward()
    """)


def test_a_clone_keeps_the_dtype():
    check_fix(
        """
        #- use leaves
        y = a.exp()
      + y = y.clone()
        y *= constant.double()  # error: saved-tensor-modified
        y.sum().backward()
    """,
        safe=True,
    )


def test_a_twin_with_another_dtype():
    check_harm("""
        #- use leaves
        y = a.exp()
        loss = y.sum()
      - print(y.gt_(2))  # error: saved-tensor-modified
      + print(y.gt(2))
        loss.backward()
    """)


def test_an_index_with_an_effect():
    check_harm("""
        #- use leaves
        rows, y = [0, 1, 2], a + 1
      - y[rows.pop()] *= y[0]  # error: saved-tensor-modified
      + y[rows.pop()] = y[rows.pop()].clone() * y[0].clone()
        y.sum().backward()
    """)


@pytest.mark.parametrize(
    "second",
    ["loss", "(loss + y.abs().sum())", "y.square().sum()"],
    ids=["the same loss", "a total", "the loss written again"],
)
def test_a_loss_is_not_counted_twice(second):
    check_unsafe(f"""
        #- use training
        y = model(x)
        loss = y.square().sum()
        loss.backward()
        {second}.backward()
        optimizer.step()
    """)


@pytest.mark.parametrize(
    "program",
    [
        """
        #- use leaves
        for _ in range(3):
            a -= 0.5
            a.square().sum().backward()
        """,
        """
        #- use leaves
        for _ in range(3):
            a.square().sum().backward()
            a *= 255
            print(a)
        """,
        """
        #- use training
        h = model(x)
        weights = torch.from_numpy(h.numpy())
        (h * weights).sum().backward()
        optimizer.step()
        """,
        """
        import numpy as np
        #- use training
        def as_array(tensor):
            return tensor.numpy()
        def smooth_loss(tensor):
            return (tensor - torch.from_numpy(np.sort(as_array(tensor)))).square().sum()
        print(as_array(model(x)))
        """,
    ],
    ids=["an input", "a picture", "a weighting", "a caller that no run reaches"],
)
def test_what_cuts_or_shifts_is_not_safe(program):
    check_unsafe(program)


def test_a_clamp_after_the_step():
    check_fix(
        """
        #- use training
        for batch in batches:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
      -     model[0].weight.clamp_(-0.1, 0.1)  # error: leaf-modified
      +     with torch.no_grad():
      +         model[0].weight.clamp_(-0.1, 0.1)
    """,
        safe=True,
    )


def test_an_edit_within_one_call_needs_no_caller_to_be_seen():
    check_fix(
        """
        class Gate(nn.Linear):
            def forward(self, x):
                y = super().forward(x).sigmoid()
      -         y += 1  # error: saved-tensor-modified
      +         y = y + 1
                return y
        def never_called():
            return Gate(2, 2)
        Gate(4, 4)(torch.rand(4)).sum().backward()
    """,
        safe=True,
    )


@pytest.mark.parametrize("rounds", range(4, 16))
def test_the_cost_of_a_round_does_not_decide(rounds):
    check_fix(
        f"""
        #- use leaves
        for _ in range({rounds}):
            y = a.exp()
      +     y = y.clone()
            y[0] = 0  # error: saved-tensor-modified
            y.sum().backward()
    """,
        safe=True,
    )
