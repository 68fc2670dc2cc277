"""Working programs in which the rounds that a run leaves out are the ones that matter."""

import textwrap

import pytest

from configured import analysed
from snippets import check, check_no_error
from tapecheck.interpreter import limits
from tapecheck.interpreter.values import gaps

PROGRAMS = {
    "a window that forgets": """
        from collections import deque
        window = deque(maxlen=50)
        for epoch in range(3):
            for _ in range(50):
                window.append(model(x).square().mean())
            sum(window).backward()
    """,
    "slots that are all overwritten": """
        slots = [0] * 64
        for epoch in range(3):
            for index in range(64):
                slots[index] = model(x).square().mean()
            sum(slots).backward()
    """,
    "keys that come round again": """
        import numpy as np
        terms = {}
        for epoch in range(3):
            for index in np.random.permutation(6):
                terms[int(index)] = model(x).square().mean()
            sum(terms.values()).backward()
    """,
    "a layer in the middle": """
        blocks = nn.Sequential(*[nn.Linear(4, 4) for _ in range(24)])
        for index in range(24):
            blocks[index].requires_grad_(index == 13)
        blocks(x).sum().backward()
    """,
    "a shape that shrinks": """
        signal = torch.rand(201, requires_grad=True)
        for _ in range(200):
            signal = signal[1:] + signal[:-1]
        signal.backward()
    """,
    "a counter that is a tensor": """
        step, penalty = torch.zeros(()), model[0].weight.square().sum()
        for batch in batches:
            loss = model(batch).mean()
            if step == 0:
                loss = loss + penalty
            loss.backward()
            step += 1
    """,
    "an array with a single item": """
        import numpy as np
        y = model(x)
        for scale in np.arange(0, 1, 1.0):
            (y * scale).sum().backward()
    """,
    "a single batch": """
        y = model(x)
        for batch in torch.utils.data.DataLoader(batches, batch_sampler=[[0, 1]]):
            (y * batch).sum().backward()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_error(name):
    check_no_error("#- use training\n" + textwrap.dedent(PROGRAMS[name]))


def test_a_window_that_outlives_a_step_still_fails():
    check("""
        #- use training
        from collections import deque
        window = deque(maxlen=3)
        for step in range(100):
            window.append(model(x).square().mean())  # error: backward-twice
            sum(window).backward()
    """)


def test_a_generator_is_not_walked_toward_a_round_that_is_out_of_reach(tmp_path):
    program = """
        import torch
        model = torch.nn.Linear(4, 4)
        def batches():
            while True:
                yield torch.rand(2, 4)
        for step, batch in enumerate(batches(), 1):
            model(batch).sum().backward()
            if step % 500 == 0:
                model.zero_grad()
    """
    run = analysed(tmp_path, program).run
    assert 2 <= len(run.state.tape.passes) < limits.ROUNDS
    assert run.vm.gaps.has(gaps.DETAIL_LIMIT)
