"""Loops are followed across iterations, and to the rounds in which their guards change."""

import pytest

from snippets import check

LOADER = """
    from torch.utils.data import DataLoader, TensorDataset
    def load():
        return DataLoader(TensorDataset(torch.rand(16, 4), torch.rand(16, 4)), batch_size=2)
"""


@pytest.mark.parametrize(
    "guard",
    [
        "step % 100 == 0",
        "step % 100 == 99",
        "(step + 1) % 100 == 0",
        "step > 0 and not step % 50",
        "step >= warm_up",
        "step == steps - 1",
        "step in (60, 90)",
        "step // 40 == 2",
    ],
)
def test_a_second_backward_in_a_later_round(guard):
    check(f"""
        #- use leaves
        steps, warm_up = 120, 70
        for step in range(steps):
            loss = a.sin().sum()
      -     loss.backward()  # error: backward-twice
      +     loss.backward(retain_graph={guard})
            if {guard}:
                loss.backward()
    """)


@pytest.mark.parametrize("guard", ["step > 200", "step % 2 == 2", "step == steps", "step < 0"])
def test_a_guard_that_never_holds(guard):
    check(f"""
        #- use leaves
        steps = 120
        for step in range(steps):
            loss = a.sin().sum()
            loss.backward()
            if {guard}:
                loss.backward()
    """)


def test_a_loop_of_one_round_carries_nothing():
    check("""
        #- use recurrence
      - for _ in range(2):
      + for _ in range(1):
            state = cell(x, state)  # error: backward-twice
            update(state.sum())
    """)


def test_retaining_until_the_last_index():
    check("""
        #- use training
        losses = list(model(x).flatten())
        for index, loss in enumerate(losses):
            loss.backward(retain_graph=index < len(losses) - 1)
    """)


def test_retaining_until_the_last_of_many_rounds():
    check("""
        #- use leaves
        y = a.sin()
        for index in range(50):
            y.sum().backward(retain_graph=index != 49)
    """)


def test_truncated_backpropagation():
    check("""
        #- use recurrence
        for step in range(100):
            state = cell(x, state)  # error: backward-twice
            if (step + 1) % 25 == 0:
                update(state.sum())
      +         state = state.detach()
    """)


def test_a_state_detached_less_often_than_it_is_used():
    check("""
        #- use recurrence
        for step in range(40):
      -     if step % 10 == 0:
      -         state = state.detach()
      +     state = state.detach()
            state = cell(x, state)  # error: backward-twice
            update(state.sum())
    """)


def test_a_state_detached_at_the_start_of_each_window():
    check("""
        #- use recurrence
        for step in range(90):
            if step % 30 == 0:
                state, total = state.detach(), 0
            state = cell(x, state)
            total = total + state.sum()
            if step % 30 == 29:
                update(total)
    """)


def test_a_counter_kept_by_hand():
    check("""
        #- use recurrence
        steps = 0
        while steps < 60:
            state = cell(x, state)  # error: backward-twice
            steps += 1
            if steps % 20:
                continue
            update(state.sum())
      +     state = state.detach()
    """)


def test_a_counter_across_epochs():
    check("""
        class Trainer:
            steps = 0
            def train(self, loss):
                self.steps += 1
      -         loss.backward()  # error: backward-twice
      +         loss.backward(retain_graph=self.steps > 30)
                if self.steps > 30:
                    loss.backward()
        #- use leaves
        trainer = Trainer()
        for epoch in range(10):
            for batch in range(5):
                trainer.train(a.sin().sum())
    """)


def test_a_buffer_that_must_fill_first():
    check("""
        #- use recurrence
        buffer = []
        for step in range(70):
            buffer.append(cell(x).sum())  # error: backward-twice
            if len(buffer) >= 32:
                update(torch.stack(buffer).mean())
      +         buffer.clear()
    """)


def test_a_replay_buffer_of_attached_tensors():
    check("""
        import random
        from collections import deque
        #- use recurrence
        memory = deque(maxlen=100)
        for step in range(40):
      -     memory.append(cell(x))  # error: backward-twice
      +     memory.append(cell(x).detach())
            if len(memory) >= 32:
                update(cell(torch.cat(random.sample(memory, 32))).sum())
    """)


def test_a_warm_up_without_gradients():
    check("""
        #- use training
        for step in range(60):
            with torch.set_grad_enabled(step >= 50):
                loss = model(x).sum()
            if step < 50:
                continue
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    """)


def test_unfreezing_after_some_epochs():
    check("""
        #- use training
        model.requires_grad_(False)
        for epoch in range(30):
            if epoch == 20:
                model.requires_grad_(True)
            loss = model(x).sum()
            if epoch >= 25:
                loss.backward()
    """)


def test_a_break_right_after_the_backward():
    check("""
        #- use training
        y = model(x)
        for attempt in range(10):
            y.sum().backward()
            break
    """)


def test_a_backward_that_ends_a_search():
    check("""
        #- use training
        y = model(x)
        while True:
            if torch.rand(1).item() < 0.5:
                y.sum().backward()
                break
    """)


def test_an_endless_loop():
    check("""
        #- use recurrence
        while True:
            state = cell(x, state)  # error: backward-twice
            update(state.sum())
      +     state = state.detach()
            if torch.rand(1) < 0.1:
                break
    """)


def test_a_state_reset_for_each_episode():
    check("""
        #- use recurrence
        for episode in range(3):
      +     state = torch.zeros(2, 4)
            for batch in batches:
                state = cell(batch, state)  # error: backward-twice
            update(state.sum())
    """)


def test_a_first_round_that_sets_the_state_up():
    check("""
        #- use recurrence
        for index, batch in enumerate(batches):
            state = cell(batch, None if index == 0 else state.detach())
            update(state.sum())
    """)


def test_a_loader_of_unknown_length():
    check(
        """
        #- use recurrence
        for inputs, targets in load():
            state = cell(inputs, state)  # error: backward-twice
            update(F.mse_loss(state, targets))
      +     state = state.detach()
    """,
        unseen=LOADER,
    )


def test_the_last_batch_of_a_loader_of_unknown_length():
    check(
        """
        #- use recurrence
        loader, total = load(), 0
        for epoch in range(2):
            for index, (inputs, targets) in enumerate(loader):
                total = total + F.mse_loss(cell(inputs), targets)
                if index == len(loader) - 1:
                    update(total)
                    total = 0
    """,
        unseen=LOADER,
    )


def test_accumulation_over_a_loader_of_unknown_length():
    check(
        """
        #- use training
        loader = load()
        for epoch in range(2):
            for index, (inputs, targets) in enumerate(loader, 1):
                F.mse_loss(model(inputs), targets).backward()
                if index % 3 == 0 or index == len(loader):
                    optimizer.step()
                    optimizer.zero_grad()
    """,
        unseen=LOADER,
    )


def test_retaining_until_the_end_of_a_loader_of_unknown_length():
    check(
        """
        #- use training
        loader, y = load(), model(x)
        for index, (inputs, targets) in enumerate(loader):
            (y * inputs).sum().backward(retain_graph=index + 1 < len(loader))
    """,
        unseen=LOADER,
    )


def test_a_critic_trained_more_often_than_its_generator():
    check("""
        #- use gan
        for step in range(20):
            fake = generator(batches[0])
            critic_optimizer.zero_grad()
      -     critic(fake).mean().backward()  # error: backward-twice
      +     critic(fake.detach()).mean().backward()
            critic_optimizer.step()
            if step % 5 == 4:
                generator_optimizer.zero_grad()
                (-critic(fake)).mean().backward()
                generator_optimizer.step()
    """)


BUFFER = """
    class Buffer:
        def __init__(self):
            self.items = []

        def __len__(self):
            return len(self.items)

        def is_ready(self):
            if len(self.items) >= 150:
                return True
            return False
"""


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("step % 4 == 0", "len(buffer) > 150"),
        ("step % 4 == 0", "buffer.is_ready()"),
        ("len(buffer) > 150", "step % 4 == 0"),
        ("buffer.is_ready()", "True"),
    ],
)
def test_training_that_begins_once_a_buffer_is_full(outer, inner):
    check(f"""{BUFFER}
    #- use recurrence
    buffer = Buffer()
    for step in range(200):
        buffer.items.append(step)
        if {outer}:
            if {inner}:
    -           state = cell(x, state)  # error: backward-twice
    +           state = cell(x, state.detach())
                update(state.sum())
    """)


def test_a_loop_over_data_leaves_the_steps_for_the_training():
    """Each batch is fetched from a tuple, as the items of a loop over layers are."""
    check("""
        import os
        from torch.utils.data import DataLoader, TensorDataset
        #- use training
        data = torch.rand(len(os.sep) + 1, 4)
        loader = DataLoader(TensorDataset(data, data))
        def evaluate():
            for inputs, targets in loader:
                F.mse_loss(model(inputs).detach(), targets)
        evaluate(), evaluate(), evaluate(), evaluate(), evaluate(), evaluate(), evaluate()
        loss = model(x).sum()
        loss.backward()  # error: backward-twice
      - loss.backward()
    """)
