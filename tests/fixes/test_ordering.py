"""Fixes that change when a forward, a backward or a step happens."""

import torch

from snippets import check_fix


def test_a_one_time_computation_moves_into_the_loop():
    check_fix(
        """
        raw = torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([raw], lr=0.1)
      - scale = raw.exp()
      - shifted = scale + 1  # error: backward-twice
        for batch in torch.rand(3, 4):
            optimizer.zero_grad()
      +     scale = raw.exp()
      +     shifted = scale + 1
            (batch * shifted).sum().backward()
            optimizer.step()
    """,
        safe=False,
    )


def test_a_stale_forward_moves_behind_the_step():
    check_fix(
        """
        #- use gan
        for real in batches:
            fake = generator(torch.randn(2, 4))
      -     verdict = critic(fake)
            critic_optimizer.zero_grad()
            (critic(fake.detach()) - critic(real)).mean().backward()
            critic_optimizer.step()  # error: saved-tensor-modified
            generator_optimizer.zero_grad()
      +     verdict = critic(fake)
            (-verdict).mean().backward()
            generator_optimizer.step()
    """,
        safe=False,
    )


def test_a_stale_forward_that_is_also_needed_earlier_is_run_again():
    check_fix(
        """
        #- use gan
        for real in batches:
            fake = generator(torch.randn(2, 4))
            verdict = critic(fake)
            print(verdict)
            critic_optimizer.zero_grad()
            (critic(fake.detach()) - critic(real)).mean().backward()
            critic_optimizer.step()  # error: saved-tensor-modified
            generator_optimizer.zero_grad()
      +     verdict = critic(fake)
            (-verdict).mean().backward()
            generator_optimizer.step()
    """,
        safe=False,
    )


def test_a_backward_that_a_wrapper_makes_twice_is_made_once():
    check_fix(
        """
        #- use training
        def run_backward(loss):
            loss.backward()
        def criterion(y):
            loss = y.square().mean()
            run_backward(loss)  # error: backward-twice
            return loss
        loss = criterion(model(x))
      - run_backward(loss)
        optimizer.step()
    """,
        safe=False,
    )


def test_a_term_is_not_differentiated_before_its_total():
    check_fix(
        """
        #- use training
        y = model(x)
        fit, penalty = y.square().mean(), y.abs().mean()
      - fit.backward()  # error: backward-twice
        (fit + penalty).backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_two_losses_of_one_step_retain_the_graph():
    check_fix(
        """
        #- use training
        y = model(x)
      - y.sum().backward()  # error: backward-twice
      + y.sum().backward(retain_graph=True)
        y.square().sum().backward()
        optimizer.step()
    """,
        safe=True,
    )


def test_retaining_keeps_the_other_arguments():
    check_fix(
        """
        #- use training
        y = model(x)
      - y.sum().backward(None, retain_graph=False)  # error: backward-twice
      + y.sum().backward(None, retain_graph=True)
        y.square().sum().backward()
    """,
        safe=True,
    )


def test_a_needless_retain_is_removed():
    check_fix(
        """
        #- use training
      - model(x).backward(x, retain_graph=True)  # info: needless-retain-graph
      + model(x).backward(x)
        optimizer.step()
    """,
        safe=False,
    )


def test_a_step_moves_after_the_pending_backward():
    check_fix(
        """
        #- use gan
        for epoch in range(3):
            generator_loss = 0
            for batch in batches:
                generator_loss -= critic(generator(batch)).sum()
            generator_optimizer.zero_grad()
            critic_optimizer.zero_grad()
            critic(batches).sum().backward()
      -     critic_optimizer.step()  # error: saved-tensor-modified
            generator_loss.backward(inputs=list(generator.parameters()))
      +     critic_optimizer.step()
            generator_optimizer.step()
    """,
        safe=False,
    )


def test_a_moved_step_must_not_take_in_the_other_networks_loss():
    checked = check_fix(
        """
        actor, critic = nn.Linear(4, 4), nn.Linear(4, 1)
        actor_optimizer = torch.optim.SGD(actor.parameters(), lr=0.1)
        critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
        states = torch.rand(2, 4)
        critic_loss = critic(states).sum()
      - actor_loss = -critic(actor(states)).sum()
        critic_optimizer.zero_grad()
        critic_loss.backward()
        critic_optimizer.step()  # error: saved-tensor-modified
        actor_optimizer.zero_grad()
      + actor_loss = -critic(actor(states)).sum()
        actor_loss.backward()
        actor_optimizer.step()
    """,
        safe=False,
    )
    critic_weight_gradient = checked.corrected.gradients[0][0]
    assert torch.allclose(critic_weight_gradient, checked.corrected.names["states"].sum(0))


def test_a_moved_step_does_not_lose_its_gradients_to_zero_grad():
    check_fix(
        """
        #- use training
        first, second = model(batches[0]).sum(), model(batches[1]).sum()
        optimizer.zero_grad()
        first.backward()
      - optimizer.step()  # error: saved-tensor-modified
      - optimizer.zero_grad()
        second.backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_a_missing_zero_grad_is_added():
    check_fix(
        """
        #- use training
        for batch in batches:
            model(batch).sum().backward()
            optimizer.step()  # warning: stale-gradients
      +     optimizer.zero_grad()
    """,
        safe=False,
    )


def test_an_early_zero_grad_moves():
    check_fix(
        """
        #- use training
        for batch in batches:
            model(batch).sum().backward()
      -     optimizer.zero_grad()  # warning: step-without-gradients
            optimizer.step()
      +     optimizer.zero_grad()
    """,
        safe=False,
    )


def test_a_write_through_data_moves_after_the_backward():
    check_fix(
        """
        #- use leaves
        loss = (a * a).sum()
      - a.data.clamp_(0, 0.5)  # warning: untracked-write
        loss.backward()
      + a.data.clamp_(0, 0.5)
    """,
        safe=False,
    )
