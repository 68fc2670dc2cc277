"""Gradients that are cleared too soon or too late, with what real PyTorch then applies."""

import pytest
import torch

from snippets import check, check_fix, offered

# Each batch has a gradient for one weight alone, so a weight that stays zero shows a lost batch.
ONE_WEIGHT_A_BATCH = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--accumulate", type=int, default=1)
        args = parser.parse_args([])
        model = nn.Linear(8, 1, bias=False)
        nn.init.zeros_(model.weight)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        batches = torch.eye(8)
"""
ACCELERATED = f"""{ONE_WEIGHT_A_BATCH}
        from accelerate import Accelerator
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=PERIOD)
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(batches))
        model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
"""
UNSEEN_TWO = "int(torch.ones(2).sum())"


def applied(outcome):
    return int(outcome.names["model"].weight.count_nonzero())


INTERRUPTED = {
    "at the top": """
        for index, batch in enumerate(batches):
      -     optimizer.zero_grad()  # warning: step-without-gradients
            model(batch).sum().backward()
            if (index + 1) % 4 == 0:
                optimizer.step()
      +         optimizer.zero_grad()
    """,
    "at the bottom": """
        for index, batch in enumerate(batches):
            model(batch).sum().backward()
            if (index + 1) % 4 == 0 or index + 1 == len(batches):
                optimizer.step()
      -     model.zero_grad()  # warning: step-without-gradients
      +         model.zero_grad()
    """,
    "with a count": """
        waiting = 0
        for batch in batches:
      -     optimizer.zero_grad()  # warning: step-without-gradients
            model(batch).sum().backward()
            waiting += 1
            if waiting >= 2:
                optimizer.step()
      +         optimizer.zero_grad()
                waiting = 0
    """,
    "over micro-batches": """
        for batch in batches.view(2, 4, 8):
            for part in batch:
      -         optimizer.zero_grad()  # warning: step-without-gradients
                model(part).sum().backward()
            optimizer.step()
      +     optimizer.zero_grad()
    """,
    "with a scaler and a continue": """
        scaler = torch.amp.GradScaler("cpu")
        for index, batch in enumerate(batches, 1):
      -     optimizer.zero_grad()  # warning: step-without-gradients
            scaler.scale(model(batch).sum()).backward()
            if index % 2:
                continue
            scaler.step(optimizer)
      +     optimizer.zero_grad()
            scaler.update()
    """,
    "with a period that is not seen": f"""
        period = {UNSEEN_TWO}
        for index, batch in enumerate(batches):
            is_due = (index + 1) % period == 0
      -     optimizer.zero_grad()  # warning: step-without-gradients
            model(batch).sum().backward()
            if is_due:
                optimizer.step()
      +         optimizer.zero_grad()
    """,
}


@pytest.mark.parametrize("name", INTERRUPTED)
def test_clearing_in_the_middle_of_an_accumulation(name):
    checked = check_fix(ONE_WEIGHT_A_BATCH + INTERRUPTED[name], safe=False)
    assert applied(checked.outcome) <= 4
    assert applied(checked.corrected) == 8


def test_clearing_between_two_backward_calls():
    checked = check_fix(
        f"""{ONE_WEIGHT_A_BATCH}
        for real, fake in batches.view(4, 2, 8):
            optimizer.zero_grad()
            model(real).sum().backward()
      -     optimizer.zero_grad()  # warning: step-without-gradients
            model(fake).sum().backward()
            optimizer.step()
        """,
        safe=False,
    )
    assert (applied(checked.outcome), applied(checked.corrected)) == (4, 8)


def test_an_accumulation_that_an_option_switches_on():
    program = ONE_WEIGHT_A_BATCH + INTERRUPTED["at the top"].replace("% 4", "% args.accumulate")
    assert check(program).message.endswith("(if gradients accumulate over more than one batch)")
    assert applied(check(program.replace("default=1", "default=2")).outcome) == 4


@pytest.mark.parametrize("period", ["2", "4", UNSEEN_TWO])
def test_clearing_first_under_accelerate(period):
    checked = check_fix(
        ACCELERATED.replace("PERIOD", period)
        + """
        for (batch,) in loader:
            with accelerator.accumulate(model):
      -         optimizer.zero_grad()  # warning: step-without-gradients
                accelerator.backward(model(batch).sum())
                optimizer.step()
      +         optimizer.zero_grad()
        """,
        safe=False,
    )
    assert applied(checked.outcome) <= 4
    assert applied(checked.corrected) == 8


@pytest.mark.parametrize("period", ["2", "3", "16", "args.accumulate", "1 + args.accumulate"])
def test_clearing_last_under_accelerate(period):
    checked = check(
        ACCELERATED.replace("PERIOD", period)
        + """
        for epoch in range(2):
            for (batch,) in loader:
                with accelerator.accumulate(model):
                    accelerator.backward(model(batch).sum())
                    optimizer.step()
                    optimizer.zero_grad()
        """
    )
    assert applied(checked.outcome) == 8


def test_a_model_clears_whether_or_not_accelerate_accumulates():
    checked = check(
        ACCELERATED.replace("PERIOD", "2")
        + """
        for (batch,) in loader:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch).sum())
                optimizer.step()
      -         model.zero_grad()  # warning: step-without-gradients
      +         if accelerator.sync_gradients:
      +             model.zero_grad()
        """
    )
    assert (applied(checked.outcome), applied(checked.corrected)) == (4, 8)


def test_accelerate_without_accumulation_may_clear_first():
    check(
        ACCELERATED.replace("PERIOD", "1")
        + """
        for (batch,) in loader:
            with accelerator.accumulate(model):
                optimizer.zero_grad()
                accelerator.backward(model(batch).sum())
                optimizer.step()
        """
    )


@pytest.mark.parametrize("period", [2, 3, 16])
def test_a_step_under_accelerate_outdates_a_graph(period):
    check(f"""
        #- use recurrence
        from accelerate import Accelerator
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps={period})
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(batches.view(12, 4)), 2)
        cell, optimizer, loader = accelerator.prepare(cell, optimizer, loader)
        for epoch in range(3):
            for (batch,) in loader:
                with accelerator.accumulate(cell):
                    state = cell(batch, state)  # error: saved-tensor-modified
                    accelerator.backward(state.sum(), retain_graph=True)
                    optimizer.step()
                    optimizer.zero_grad()
      +             if accelerator.sync_gradients:
      +                 state = state.detach()
    """)


CORRECT = {
    "clearing when a window begins": """
        for index, batch in enumerate(batches):
            if index % PERIOD == 0:
                optimizer.zero_grad()
            model(batch).sum().backward()
            if (index + 1) % PERIOD == 0:
                optimizer.step()
    """,
    "clearing past a continue": """
        for index, batch in enumerate(batches):
            model(batch).sum().backward()
            if (index + 1) % PERIOD != 0:
                continue
            if index % PERIOD == PERIOD - 1:
                optimizer.step()
            optimizer.zero_grad()
    """,
    "a tail that the next epoch drops": """
        for epoch in range(3):
            optimizer.zero_grad()
            for index, batch in enumerate(batches[:7]):
                model(batch).sum().backward()
                if (index + 1) % PERIOD == 0:
                    optimizer.step()
                    optimizer.zero_grad()
    """,
    "steps that begin late": """
        for index, batch in enumerate(batches):
            optimizer.zero_grad()
            model(batch).sum().backward()
            if index >= PERIOD:
                optimizer.step()
    """,
    "a backward that is as rare as its step": """
        for index, batch in enumerate(batches):
            optimizer.zero_grad()
            if index % PERIOD == 0:
                model(batch).sum().backward()
                optimizer.step()
    """,
    "a sum that the program keeps": """
        total = torch.zeros(1, 8)
        for index, batch in enumerate(batches):
            optimizer.zero_grad()
            model(batch).sum().backward()
            total += model.weight.grad
            if (index + 1) % PERIOD == 0:
                model.weight.grad.copy_(total)
                optimizer.step()
                total.zero_()
    """,
    "gradients of an input": """
        noise = torch.zeros(8, requires_grad=True)
        for index, batch in enumerate(batches):
            optimizer.zero_grad()
            model(batch + noise).sum().backward()
            noise.data += noise.grad.sign()
            if (index + 1) % PERIOD == 0:
                optimizer.step()
    """,
    "a clearing that is an operand": """
        for index, batch in enumerate(batches):
            model(batch).sum().backward()
            if (index + 1) % PERIOD == 0:
                optimizer.step()
            (index + 1) % PERIOD == 0 and optimizer.zero_grad()
    """,
    "a condition that is written twice": """
        for index, batch in enumerate(batches):
            optimizer.zero_grad()
            if index % PERIOD == 0:
                model(batch).sum().backward()
            if index % PERIOD == 0:
                optimizer.step()
    """,
    "attempts until the gradients are finite": """
        for batch in batches:
            for attempt in range(1 + PERIOD):
                optimizer.zero_grad()
                model(batch).sum().backward()
                if nn.utils.clip_grad_norm_(model.parameters(), 1).isfinite():
                    break
            optimizer.step()
    """,
    "a backward that is only measured": """
        for batch in batches:
            optimizer.zero_grad()
            model(batch).sum().backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), PERIOD)
            optimizer.zero_grad()
            (model(batch).sum() / norm).backward()
            optimizer.step()
    """,
    "a batch that is dropped on purpose": """
        for index, batch in enumerate(batches):
            model(batch).sum().backward()
            if index % 3 == 1:
                optimizer.zero_grad()
                continue
            optimizer.step()
            optimizer.zero_grad()
    """,
}


@pytest.mark.parametrize("period", ["2", "args.accumulate", "period"])
@pytest.mark.parametrize("name", CORRECT)
def test_what_only_looks_like_an_interrupted_accumulation(name, period):
    loop = CORRECT[name].replace("PERIOD", period)
    check(f"{ONE_WEIGHT_A_BATCH}        period = {UNSEEN_TWO}{loop}")


GAN = """
        torch.manual_seed(0)
        #- use gan
        def generator_loss(batch):
            return -critic(generator(batch)).mean()
        def critic_loss(batch):
            return critic(generator(batch).detach()).mean() - critic(batch).mean()
"""
LEAKS = {
    "both are cleared at the top": """
        for batch in batches:
            generator_optimizer.zero_grad()
            critic_optimizer.zero_grad()
            generator_loss(batch).backward()
            generator_optimizer.step()
      +     critic_optimizer.zero_grad()
            critic_loss(batch).backward()  # warning: stale-gradients
            critic_optimizer.step()
    """,
    "each is cleared after its step": """
        for batch in batches:
      +     critic_optimizer.zero_grad()
            critic(generator(batch).detach()).mean().backward()  # warning: stale-gradients
            (-critic(batch).mean()).backward()
            critic_optimizer.step()
            critic_optimizer.zero_grad()
            generator_loss(batch).backward()
            generator_optimizer.step()
            generator_optimizer.zero_grad()
    """,
    "the critic is never cleared": """
        for batch in batches:
            generator_optimizer.zero_grad()
            generator_loss(batch).backward()
            generator_optimizer.step()
      +     critic_optimizer.zero_grad()
            critic_loss(batch).backward()  # warning: stale-gradients
            critic_optimizer.step()
    """,
    "both step at the end": """
        for batch in batches:
            generator_optimizer.zero_grad()
            critic_optimizer.zero_grad()
            generator_loss(batch).backward()
      +     critic_optimizer.zero_grad()
            critic_loss(batch).backward()  # warning: stale-gradients
            generator_optimizer.step()
            critic_optimizer.step()
    """,
    "one function makes both updates": """
        def update(optimizer, loss):
      +     optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        for batch in batches:
            update(generator_optimizer, generator_loss(batch))
            update(critic_optimizer, critic_loss(batch))  # warning: stale-gradients
    """,
    "the critic's input is not detached": """
        for batch in batches:
            critic_optimizer.zero_grad()
            (critic(generator(batch)).mean() - critic(batch).mean()).backward()
            critic_optimizer.step()
      +     generator_optimizer.zero_grad()
            generator_loss(batch).backward()  # warning: stale-gradients
            generator_optimizer.step()
            generator_optimizer.zero_grad()
    """,
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_backward_that_leaks_into_another_step(name):
    checked = check_fix(GAN + LEAKS[name], safe=False)
    network = "generator" if "not detached" in name else "critic"
    leaked, clean = (each.names[network][0].weight for each in (checked.outcome, checked.corrected))
    assert not torch.allclose(leaked, clean)


def test_a_leak_with_batches_that_are_not_seen():
    loop = LEAKS["both are cleared at the top"].replace("in batches", "in load()")
    check(GAN + loop, unseen="def load(): return torch.rand(4, 2, 4)")


def test_a_backward_that_leaks_into_gradients_that_are_waiting():
    checked = check(f"""{GAN}
        for batch in batches:
            generator_optimizer.zero_grad()
            critic_optimizer.zero_grad()
            critic_loss(batch).backward()
      -     generator_loss(batch).backward()  # warning: stale-gradients
      +     generator_loss(batch).backward(inputs=list(generator.parameters()))
            critic_optimizer.step()
            generator_optimizer.step()
    """)
    leaked, clean = (
        each.names["critic"][0].weight for each in (checked.outcome, checked.corrected)
    )
    assert not torch.allclose(leaked, clean)


NO_LEAKS = {
    "the critic is frozen meanwhile": """
        for batch in batches:
            critic.requires_grad_(False)
            generator_loss(batch).backward()
            generator_optimizer.step()
            generator_optimizer.zero_grad()
            critic.requires_grad_(True)
            critic_loss(batch).backward()
            critic_optimizer.step()
            critic_optimizer.zero_grad()
    """,
    "the backward names its inputs": """
        for batch in batches:
            generator_loss(batch).backward(inputs=list(generator.parameters()))
            generator_optimizer.step()
            generator_optimizer.zero_grad()
            critic_loss(batch).backward()
            critic_optimizer.step()
            critic_optimizer.zero_grad()
    """,
    "the gradients are zeroed by hand": """
        for batch in batches:
            generator_optimizer.zero_grad()
            generator_loss(batch).backward()
            generator_optimizer.step()
            for weight in critic.parameters():
                weight.grad.data.zero_()
            critic_loss(batch).backward()
            critic_optimizer.step()
    """,
    "one loss serves both": """
        for index, batch in enumerate(batches):
            generator_loss(batch).backward()
            critic(batch).mean().backward()
            generator_optimizer.step()
            generator_optimizer.zero_grad()
            if index % 2:
                critic_optimizer.step()
                critic_optimizer.zero_grad()
    """,
    "one graph is retained for a further loss": """
        for batch in batches:
            generator_optimizer.zero_grad()
            critic_optimizer.zero_grad()
            codes = generator(batch)
            critic(codes).sum().backward(retain_graph=True)
            generator_optimizer.step()
            critic(codes).square().sum().backward()
            critic_optimizer.step()
    """,
    "two tasks share a trunk": """
        head = nn.Linear(4, 1)
        head_optimizer = torch.optim.SGD(head.parameters(), lr=0.1)
        for batch in batches:
            for optimizer in (generator_optimizer, critic_optimizer, head_optimizer):
                optimizer.zero_grad()
            critic(generator(batch)).sum().backward()
            critic_optimizer.step()
            head(generator(batch)).sum().backward()
            head_optimizer.step()
            generator_optimizer.step()
    """,
    "a trunk has a loss of its own": """
        for batch in batches:
            generator_optimizer.zero_grad()
            critic_optimizer.zero_grad()
            critic(generator(batch)).sum().backward()
            critic_optimizer.step()
            generator(batch).square().sum().backward()
            generator_optimizer.step()
    """,
}


@pytest.mark.parametrize("name", NO_LEAKS)
def test_what_only_looks_like_a_leak(name):
    check(GAN + NO_LEAKS[name])


@pytest.mark.parametrize("kind", ["LBFGS", "SGD"])
def test_a_closure_that_does_not_clear(kind):
    program = f"""
        torch.manual_seed(0)
        #- use training
        optimizer = torch.optim.{kind}(model.parameters(), lr=0.1)
        def closure():
            loss = model(x).square().mean()
      +     optimizer.zero_grad()
            loss.backward()
            return loss
        for _ in range(3):
            optimizer.step(closure)  # warning: stale-gradients
    """
    assert offered(program)[0].title.startswith("Call `optimizer.zero_grad()` in the closure")
    checked = check(program)
    stale, fresh = (each.names["model"][0].weight for each in (checked.outcome, checked.corrected))
    assert not torch.allclose(stale, fresh)
