"""A `GradScaler`'s protocol, beside the real one."""

import pytest

from snippets import check, check_fix, findings_for, offered

START = """
        #- use training
        scaler = torch.amp.GradScaler("cpu")
"""


def size(outcome):
    """Of the gradients that the first step was given."""
    return sum(gradient.norm() for gradient in outcome.gradients[0] if gradient is not None)


@pytest.mark.parametrize("clip", ["clip_grad_norm_", "clip_grad_value_"])
def test_clipping_scaled_gradients_leaves_almost_nothing(clip):
    checked = check_fix(
        f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
      +     scaler.unscale_(optimizer)
            nn.utils.{clip}(model.parameters(), 1.0)  # warning: scaler-misuse
            scaler.step(optimizer)
            scaler.update()
        """,
        safe=False,
    )
    assert size(checked.outcome) < size(checked.corrected) / 1000


def test_unscaling_after_the_clip_is_moved():
    check_fix(
        f"""{START}
        limit = 1.0
        for batch in batches:
            optimizer.zero_grad(set_to_none=False)
            scaler.scale(model(batch).sum()).backward()
            if limit > 0:
      +         scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(model.parameters(), limit)  # warning: scaler-misuse
      -     scaler.unscale_(optimizer)
            scaler.step(optimizer)
            scaler.update()
        """,
        safe=False,
    )


def test_clipping_each_batch_of_an_accumulation_gets_no_fix_that_would_raise():
    assert not offered(f"""{START}
        for index, batch in enumerate(batches):
            scaler.scale(model(batch).sum()).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # warning: scaler-misuse
            if index % 2 == 1:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """)


def test_only_the_other_optimizer_was_unscaled():
    check("""
        #- use gan
        scaler = torch.amp.GradScaler("cpu")
        for batch in batches:
            critic_optimizer.zero_grad()
            generator_optimizer.zero_grad()
            scaler.scale(critic(generator(batch)).sum()).backward()
            scaler.unscale_(critic_optimizer)
            nn.utils.clip_grad_norm_(critic.parameters(), 1.0)
      +     scaler.unscale_(generator_optimizer)
            nn.utils.clip_grad_norm_(generator.parameters(), 1.0)  # warning: scaler-misuse
            scaler.step(critic_optimizer)
            scaler.step(generator_optimizer)
            scaler.update()
    """)


@pytest.mark.parametrize(
    "between",
    [
        "nn.utils.clip_grad_norm_(model.parameters(), scaler.get_scale() * 1.0)",
        "norm = nn.utils.clip_grad_norm_(model.parameters(), float('inf'))",
        "norm = nn.utils.clip_grad_norm_(model.parameters(), torch.inf)",
        "norm = nn.utils.clip_grad_norm_(model.parameters(), math.inf)",
        "norm = nn.utils.clip_grad_norm_(model.parameters(), 1e9)",
        "scaler.unscale_(optimizer); nn.utils.clip_grad_norm_(model.parameters(), 1.0)",
        "print(nn.utils.get_total_norm([p.grad for p in model.parameters()]))",
    ],
)
def test_what_may_come_between_the_backward_and_the_step(between):
    checked = check(f"""{START}
        import math
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            {between}
            scaler.step(optimizer)
            scaler.update()
        """)
    assert 0.1 < size(checked.outcome) < 100


def test_gradients_that_are_unscaled_by_hand():
    check(f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            for parameter in model.parameters():
                parameter.grad.data.div_(scaler.get_scale())
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
        """)


def test_a_plain_step_applies_the_scale():
    checked = check_fix(
        f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
      -     optimizer.step()  # warning: scaler-misuse
      +     scaler.step(optimizer)
      +     scaler.update()
        """,
        safe=False,
    )
    assert size(checked.outcome) > size(checked.corrected) * 1000


def test_a_plain_step_before_an_update_is_one_error():
    check_fix(
        f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
      -     optimizer.step()  # error: scaler-misuse
      +     scaler.step(optimizer)
            scaler.update()
        """,
        safe=False,
    )


def test_a_plain_step_may_follow_unscaling():
    check(f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            scaler.unscale_(optimizer)
            optimizer.step()
            scaler.update()
        """)


def test_no_loss_is_scaled():
    check_fix(
        f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            loss = model(batch).sum()
      -     loss.backward()  # error: scaler-misuse
      +     scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
        safe=False,
    )


def test_one_of_two_losses_is_not_scaled():
    checked = check_fix(
        """
        #- use gan
        scaler = torch.amp.GradScaler("cpu")
        for batch in batches:
            critic_optimizer.zero_grad()
            scaler.scale(critic(batch).sum()).backward()
            scaler.step(critic_optimizer)
            generator_optimizer.zero_grad()
            loss = critic(generator(batch)).sum()
      -     loss.backward()  # warning: scaler-misuse
      +     scaler.scale(loss).backward()
            scaler.step(generator_optimizer)
            scaler.update()
        """,
        safe=False,
    )
    before, after = (each.gradients[1][0].norm() for each in (checked.outcome, checked.corrected))
    assert before < after / 1000


def test_an_attack_and_a_penalty_need_no_scaling():
    check(f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            noise = torch.zeros(2, 4, requires_grad=True)
            model(batch + noise).sum().backward()
            attacked = (batch + noise.grad.sign()).requires_grad_()
            loss = model(attacked).sum()
            [slope] = torch.autograd.grad(scaler.scale(loss), attacked, create_graph=True)
            loss = loss + (slope / scaler.get_scale()).square().sum()
            (scaler.scale(loss) / 2).backward()
            scaler.step(optimizer)
            scaler.update()
        """)


def test_unscaling_each_batch_of_an_accumulation():
    check_fix(
        f"""{START}
        for index, batch in enumerate(batches):
            scaler.scale(model(batch).sum()).backward()
      -     scaler.unscale_(optimizer)  # error: scaler-misuse
      -     nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            if (index + 1) % 3 == 0:
      +         scaler.unscale_(optimizer)
      +         nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
        """,
        safe=False,
    )


def test_unscaling_twice_in_a_row():
    check_fix(
        f"""{START}
        scaler.scale(model(x).sum()).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model[0].parameters(), 1.0)
      - scaler.unscale_(optimizer)  # error: scaler-misuse
        nn.utils.clip_grad_norm_(model[2].parameters(), 1.0)
        scaler.step(optimizer)
        """,
        safe=False,
    )


def test_unscaling_after_the_step():
    check(f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            scaler.step(optimizer)
      -     scaler.unscale_(optimizer)  # error: scaler-misuse
            scaler.update()
        """)


def test_unscaling_before_the_backward():
    check(f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            loss = scaler.scale(model(batch).sum())
      -     scaler.unscale_(optimizer)  # error: scaler-misuse
            loss.backward()
            scaler.step(optimizer)
            scaler.update()
        """)


@pytest.mark.parametrize("before", ["pass", "scaler.unscale_(optimizer)"])
def test_a_missing_update(before):
    check_fix(
        f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            {before}
            scaler.step(optimizer)  # error: scaler-misuse
      +     scaler.update()
        """,
        safe=False,
    )


def test_an_update_in_each_batch_of_an_accumulation():
    check_fix(
        f"""{START}
        for index, batch in enumerate(batches):
            scaler.scale(model(batch).sum()).backward()
            if (index + 1) % 3 == 0:
                scaler.step(optimizer)
      +         scaler.update()
                optimizer.zero_grad()
      -     scaler.update()  # error: scaler-misuse
        """,
        safe=False,
    )


def test_an_accumulation_with_a_last_step_for_what_is_left():
    check(f"""{START}
        def apply():
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()
        for epoch in range(2):
            for index in range(103):
                scaler.scale(model(x).sum()).backward()
                if (index + 1) % 4 == 0:
                    apply()
            apply()
        """)


def test_an_optimizer_whose_network_sits_out_some_iterations():
    check_fix(
        """
        #- use gan
        scaler = torch.amp.GradScaler("cpu")
        for index, batch in enumerate(batches):
            critic_optimizer.zero_grad()
            generator_optimizer.zero_grad()
            scaler.scale(critic(batch if index % 2 else generator(batch)).sum()).backward()
            scaler.step(critic_optimizer)
      -     scaler.step(generator_optimizer)  # error: scaler-misuse
      +     if any(p.grad is not None for group in generator_optimizer.param_groups for p in group["params"]):
      +         scaler.step(generator_optimizer)
            scaler.update()
        """,  # noqa: E501
        safe=False,
    )


def test_a_cut_that_leaves_an_optimizer_without_gradients_is_the_one_finding():
    check_fix(
        """
        #- use gan
        scaler = torch.amp.GradScaler("cpu")
        for batch in batches:
            generator_optimizer.zero_grad()
      -     fake = generator(batch).detach()  # error: scaler-misuse
      +     fake = generator(batch)
            scaler.scale(critic(fake).sum()).backward()
            scaler.step(generator_optimizer)
            scaler.update()
        """,
        safe=False,
    )


def test_a_rebuilt_loss_is_the_one_finding():
    check(f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            losses = [model(row).sum() for row in batch]
      -     loss = torch.tensor(losses, requires_grad=True).mean()  # error: scaler-misuse
      +     loss = torch.stack(losses).mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        """)


def test_clearing_before_the_step_is_the_one_finding():
    check(f"""{START}
        for batch in batches:
            scaler.scale(model(batch).sum()).backward()
      -     optimizer.zero_grad()  # error: scaler-misuse
            scaler.step(optimizer)
      +     optimizer.zero_grad()
            scaler.update()
        """)


def test_an_optimizer_of_another_model_gets_no_fix_that_hides_it():
    assert not offered(f"""{START}
        other = torch.optim.SGD(nn.Linear(4, 4).parameters(), lr=0.1)
        scaler.scale(model(x).sum()).backward()
        scaler.step(optimizer)
        scaler.step(other)  # error: scaler-misuse
        """)


def test_a_fused_step_needs_no_gradients():
    check(f"""{START}
        other = torch.optim.Adam(nn.Linear(4, 4).parameters(), fused=True)
        scaler.scale(model(x).sum()).backward()
        scaler.step(optimizer)
        scaler.step(other)
        scaler.update()
        """)


CLIPS_WHILE_SCALED = """
    import argparse
    #- use training
    parser = argparse.ArgumentParser()
    parser.add_argument("--amp", action="store_true")
    parser.add_argument("--bits", type=int, default=32)
    options = parser.parse_args()
    scaler = {}
    for batch in batches:
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=options.amp):
            loss = model(batch).sum()
        scaler.scale(loss).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
"""


@pytest.mark.parametrize(
    "scaler, settings, assumptions",
    [
        ("torch.amp.GradScaler('cpu', enabled=False)", "", None),
        ("torch.amp.GradScaler('cpu', enabled=options.amp)", "", ("`options.amp` is true",)),
        (
            "torch.amp.GradScaler('cpu', enabled=options.bits == 16)",
            "",
            ("`options.bits == 16` is true",),
        ),
        ("torch.cuda.amp.GradScaler()", "", ("a GPU is available",)),
        ("torch.amp.GradScaler()", "device = 'cuda'", ()),
        ("torch.cuda.amp.GradScaler(1024.0)", "device = 'cpu'", None),
        ("torch.cpu.amp.GradScaler()", "device = 'cpu'", ()),
    ],
)
def test_what_switches_a_scaler_on(scaler, settings, assumptions):
    found = findings_for(CLIPS_WHILE_SCALED.format(scaler), settings)
    assert [each.assumptions for each in found] == ([] if assumptions is None else [assumptions])


def test_a_program_that_branches_on_its_own_switch():
    check("""
        import argparse
        #- use training
        parser = argparse.ArgumentParser()
        parser.add_argument("--amp", action="store_true")
        options = parser.parse_args()
        scaler = torch.amp.GradScaler("cpu", enabled=options.amp)
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            if options.amp:
                scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
    """)


def test_a_scaler_that_only_an_option_builds():
    checked = check("""
        import argparse
        #- use training
        parser = argparse.ArgumentParser()
        parser.add_argument("--amp", action="store_true")
        options = parser.parse_args()
        scaler = torch.amp.GradScaler("cpu") if options.amp else None
        for batch in batches:
            optimizer.zero_grad()
            loss = model(batch).sum()
            if scaler is not None:
                scaler.scale(loss).backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # warning: scaler-misuse
                scaler.step(optimizer)
                scaler.update()
            else:
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
    """)
    assert "`options.amp` is true" in checked.message


def test_one_setting_that_is_read_in_two_ways():
    check(
        f"""{START}
        for batch in batches:
            optimizer.zero_grad()
            loss = model(batch).sum()
            if settings.get("amp"):
                loss = scaler.scale(loss)
            loss.backward()
            if settings["precision"] == 16:
                scaler.step(optimizer)
                scaler.update()
            else:
                optimizer.step()
        """,
        unseen="settings = dict(amp=True, precision=16)",
    )


def test_a_forward_that_computes_its_loss_only_when_it_is_given_targets():
    check(
        f"""{START}
        def forward(batch, targets=None):
            scores = model(batch)
            return F.mse_loss(scores, targets) if targets is not None else None
        for batch, targets in loader:
            optimizer.zero_grad()
            scaler.scale(forward(batch, targets) / 2).backward()
            scaler.step(optimizer)
            scaler.update()
        """,
        unseen="loader = torch.rand(3, 2, 2, 4)",
    )


def test_related_conditions_that_we_cannot_see():
    check(
        f"""{START}
        for batch in batches:
            scaler.scale(model(batch).sum()).backward()
            if schedule.is_due():
                scaler.step(optimizer)
                optimizer.zero_grad()
            if schedule.was_due:
                scaler.update()
        """,
        unseen="""
        import types
        schedule = types.SimpleNamespace(is_due=lambda: True, was_due=True)
        """,
    )


@pytest.mark.parametrize("given", ["scaler, optimizer", "state"])
def test_unseen_code_may_unscale_and_update(given):
    check(
        f"""{START}
        state = dict(scaler=scaler, optimizer=optimizer)
        for batch in batches:
            optimizer.zero_grad()
            scaler.scale(model(batch).sum()).backward()
            prepare({given})
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            finish({given})
        """,
        unseen="""
        def prepare(*given):
            scaler, optimizer = given if len(given) == 2 else given[0].values()
            scaler.unscale_(optimizer)
        def finish(*given):
            (given[0] if len(given) == 2 else given[0]["scaler"]).update()
        """,
    )


def test_methods_whose_caller_we_cannot_see():
    check("""
        class Precision:
            def __init__(self):
                self.model = nn.Linear(4, 4)
                self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
                self.scaler = torch.amp.GradScaler("cpu")
            def learn(self, batch):
                self.optimizer.zero_grad()
                self.scaler.scale(self.model(batch).sum()).backward()
                self.scaler.step(self.optimizer)
            def finish(self):
                self.scaler.update()
    """)
