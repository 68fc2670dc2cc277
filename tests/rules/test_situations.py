"""The five situations that users bring most often, whole and as pasted fragments."""

import pytest

from snippets import check, check_fix, check_fragment

STACK = """
    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.low, self.middle, self.top = nn.GRU(4, 4), nn.GRU(4, 4), nn.GRU(4, 4)
        def forward(self, x, low, middle, top):
            x, low = self.low(x, low)
            x, middle = self.middle(x, middle)
            x, top = self.top(x, top)
            return x, low, middle, top
    net, criterion, transform = Stack(), nn.L1Loss(), torch.sqrt
    optimizer = torch.optim.Adam(net.parameters())
    tracks, window = torch.rand(2, 32, 1, 4), 8
"""
GENERATOR = """
    generator = nn.Sequential(nn.Linear(8, 30), nn.Tanh())
    optimizer = torch.optim.Adam(generator.parameters())
    noise, wanted, rows = torch.randn(2, 8), torch.rand(2, 30), torch.tensor([0, 2])
"""


def test_backward_twice_on_one_result():
    check_fix(
        """
        #- use leaves
        loss = (a * b).sum()
        loss.backward()  # error: backward-twice
      - loss.backward()
    """,
        safe=False,
    )


def test_a_carried_state():
    checked = check_fix(
        """
        #- use recurrence
        for batch in batches:
            optimizer.zero_grad()
            following = cell(batch, state)
            following.sum().backward()
            optimizer.step()
      -     state = following  # error: backward-twice
      +     state = following.detach()
    """,
        safe=False,
    )
    assert "`state`" in checked.message


def test_a_carried_state_under_a_retained_graph():
    checked = check_fix(
        """
        cell = nn.RNN(2, 2)
        optimizer = torch.optim.Adadelta(cell.parameters())
        state = torch.zeros(1, 2)
        for reading in torch.rand(6, 1, 2):
            optimizer.zero_grad()
            guess, following = cell(reading, state)
      -     guess.sum().backward(retain_graph=True)
      +     guess.sum().backward()
            optimizer.step()
      -     state = following  # error: saved-tensor-modified
      +     state = following.detach()
    """,
        safe=False,
    )
    assert f"iteration {len(checked.outcome.gradients) + 1}" in checked.message
    assert "optimizer.step()" in checked.message


def test_a_write_through_an_alias_and_a_view():
    check_fix(
        """
        generator = nn.Sequential(nn.Linear(8, 30), nn.Tanh())
        def error():
            sample = generator(torch.randn(2, 8))
            whole_error = (sample - 1).pow(2).mean()
            masked = sample
            masked = masked.view(2, 6, 5)
      +     masked = masked.clone()
            masked.index_fill_(1, torch.tensor([0, 2]), 0)  # error: saved-tensor-modified
            return whole_error + (masked - 1).pow(2).mean()
        error().backward()
    """,
        safe=True,
    )


def test_the_same_write_without_the_tanh():
    check("""
        sample = nn.Linear(8, 30)(torch.randn(2, 8))
        whole_error = (sample - 1).pow(2).mean()
        masked = sample
        masked = masked.view(2, 6, 5)
        masked.index_fill_(1, torch.tensor([0, 2]), 0)
        (whole_error + (masked - 1).pow(2).mean()).backward()
    """)


def test_one_state_detached_twice_and_one_never():
    checked = check_fix(
        """
        first, second = nn.GRU(4, 4), nn.GRU(4, 4)
        optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()])
        low, top = torch.zeros(1, 1, 4), torch.zeros(1, 1, 4)
        for piece in torch.rand(4, 8, 1, 4):
            low.detach_()
      -     low.detach_()  # error: backward-twice
      +     top.detach_()
            optimizer.zero_grad()
            output, low = first(piece, low)
            output, top = second(output, top)
            output.sum().backward()
            optimizer.step()
    """,
        safe=False,
    )
    assert "`top`" in checked.message


def test_an_update_under_a_retained_graph():
    check("""
        x = torch.full((3,), 2.0, requires_grad=True)
      - y = 0.25 * x * x
      + y = 0.25 * x
        y.sum().backward(retain_graph=True)
        with torch.no_grad():
            x += x.grad  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_an_update_under_a_retained_graph_is_fixed_by_recomputing():
    check_fix(
        """
        x = torch.full((3,), 2.0, requires_grad=True)
        y = 0.25 * x * x
      - y.sum().backward(retain_graph=True)
      + y.sum().backward()
        with torch.no_grad():
            x += x.grad  # error: saved-tensor-modified
      + y = 0.25 * x * x
        y.sum().backward()
    """,
        safe=False,
    )


@pytest.mark.parametrize(
    ("retain", "rule"), [("", "backward-twice"), ("retain_graph=True", "saved-tensor-modified")]
)
def test_a_fragment_that_misses_one_state(retain, rule):
    checked = check_fragment(
        f"""
        net.train()
        for track in tracks:
            frames = transform(track)
            low, middle, top = torch.zeros(1, 1, 4), torch.zeros(1, 1, 4), torch.zeros(1, 1, 4)
            for start in range(0, len(frames), window):
                low.detach_()
      -         low.detach_()  # warning: {rule}
      +         middle.detach_()
                top.detach_()
                optimizer.zero_grad()
                piece = frames[start : start + window]
                output, low, middle, top = net(piece, low, middle, top)
                loss = criterion(output, piece)
                loss.backward({retain})
                optimizer.step()
    """,
        unseen=STACK,
    )
    assert "`middle`" in checked.message


def test_a_fragment_that_writes_an_unseen_generators_output():
    checked = check_fragment(
        """
        sample = generator(noise)
        whole_error = torch.mean(torch.sum(torch.pow(wanted - sample, 2), dim=-1))
      - masked = sample
      + masked = sample.clone()
        masked = masked.view(2, 6, 5)
        masked.index_fill_(1, rows, 0)  # info: saved-tensor-modified
        masked = masked.view(2, 30)
        masked_error = torch.mean(torch.sum(torch.pow(wanted - masked, 2), dim=-1))
        (whole_error + masked_error).backward()
        optimizer.step()
    """,
        unseen=GENERATOR,
    )
    assert "`generator`" in checked.message


def test_a_fragment_with_two_backward_calls():
    check_fragment(
        """
        model.train()
        loss = model(x).sum()
      - loss.backward()  # warning: backward-twice
      + loss.backward(retain_graph=True)
        loss.backward()
    """,
        unseen="#- use training",
    )


def test_a_fragment_that_carries_a_state():
    check_fragment(
        """
        optimizer = torch.optim.SGD(cell.parameters(), lr=0.1)
        for batch in batches:
            optimizer.zero_grad()
            following = cell(batch, state)
            following.sum().backward()
            optimizer.step()
      -     state = following  # warning: backward-twice
      +     state = following.detach()
    """,
        unseen="#- use recurrence",
    )


def test_a_fragment_that_needs_no_guess():
    check_fragment(
        """
        x = torch.ones(3, requires_grad=True)
      - y = 0.25 * x * x
      + y = 0.25 * x
        y.sum().backward(retain_graph=True)
        with torch.no_grad():
            x += x.grad  # error: saved-tensor-modified
        y.sum().backward()
    """,
        unseen="pass",
    )


def test_a_fragment_whose_input_is_prepared_once():
    check_fragment(
        """
        model.train()
        inputs = transform(x)
        for epoch in range(5):
            optimizer.zero_grad()
            F.mse_loss(model(inputs), inputs).backward()
            optimizer.step()
    """,
        unseen="#- use training\ntransform = torch.sqrt",
    )
