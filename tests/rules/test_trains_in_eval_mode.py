"""Training that goes on in eval mode, and the modes that the real modules were trained in."""

import pytest

from snippets import check, check_fix, offered

WITH_DROPOUT = "nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.5), nn.Linear(4, 4))"
WARNING = "  # warning: trains-in-eval-mode"


def start(model=WITH_DROPOUT):
    return f"""
        model = {model}
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        batches = torch.rand(4, 3, 4)
        modes = []
        def learn(batch):
            modes.append(model.training)
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()
    """


def epochs(mark):
    return f"""
        for epoch in range(3):
            for batch in batches:
                learn(batch)
            model.eval(){mark}
            with torch.no_grad():
                model(batches[0])
    """


def with_forward(*lines):
    body = "".join(f"\n                {line}" for line in lines)
    return f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
            def forward(self, x):
                x = self.first(x){body}
                return self.second(x)
    {start("Net()")}"""


def test_batch_statistics_stop_being_updated():
    checked = check_fix(
        """
        model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        def train(network, batches):
      +     network.train()
            for batch in batches:
                optimizer.zero_grad()
                network(batch).tanh().sum().backward()
                optimizer.step()
        @torch.no_grad()
        def validate(network):
            network.eval()  # warning: trains-in-eval-mode
            return network(torch.rand(3, 4)).mean()
        for epoch in range(3):
            train(model, torch.rand(4, 3, 4))
            validate(model)
        """,
        safe=False,
    )
    assert checked.outcome.names["model"][1].num_batches_tracked == 4
    assert checked.corrected.names["model"][1].num_batches_tracked == 12


@pytest.mark.parametrize(
    "layer, is_modal",
    [
        ("nn.Dropout(0.2)", True),
        ("nn.Dropout(0.0)", False),
        ("nn.AlphaDropout()", True),
        ("nn.BatchNorm1d(4)", True),
        ("nn.BatchNorm1d(4, track_running_stats=False)", False),
        ("nn.LayerNorm(4)", False),
        ("nn.RReLU()", True),
        ("nn.TransformerEncoderLayer(4, 2, 8)", True),
        ("nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0)", False),
        ("nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2)", True),
    ],
)
def test_only_layers_that_the_mode_changes(layer, is_modal):
    checked = check(start(f"nn.Sequential(nn.Linear(4, 4), {layer})") + epochs(WARNING * is_modal))
    model, batch = checked.outcome.names["model"], checked.outcome.names["batches"].flatten(0, 1)
    assert model.eval()(batch - 0.5).allclose(model.train()(batch - 0.5), atol=1e-6) != is_modal


@pytest.mark.parametrize(
    "lines, is_modal",
    [
        (["x = F.dropout(x, 0.5, self.training)"], True),
        (["x = F.dropout(x, p=0.0, training=self.training)"], False),
        (["if self.training:", "    x = x + torch.randn_like(x)"], True),
        (["if self.training:", "    self.last = x.detach()"], False),
        (["if self.training and False:", "    x = x * 2"], False),
    ],
)
def test_only_code_that_the_mode_changes(lines, is_modal):
    checked = check(with_forward(*lines) + epochs(WARNING * is_modal))
    model, batch = checked.outcome.names["model"], checked.outcome.names["batches"]
    assert model.eval()(batch).allclose(model.train()(batch)) != is_modal


@pytest.mark.parametrize("when", ["(epoch + 1) % 10 == 0", "epoch > 15", "epoch in (7, 14)"])
def test_validation_in_a_late_epoch(when):
    checked = check(f"""{start()}
        model.train()
        for epoch in range(20):
            for batch in batches:
                learn(batch)
            if {when}:
                model.eval(){WARNING}
                model(batches[0])
    """)
    assert False in checked.outcome.names["modes"]


def test_validation_amid_an_epoch():
    check_fix(
        f"""{start()}
        for epoch in range(2):
            model.train()
            for step in range(100):
                optimizer.zero_grad()
      +         model.train()
                loss = model(batches[0]).square().mean()
                loss.backward()
                optimizer.step()
                if (step + 1) % 40 == 0:
                    model.eval(){WARNING}
                    with torch.no_grad():
                        model(batches[0])
        """,
        safe=False,
    )


def test_validation_before_the_first_step_of_each_epoch():
    checked = check_fix(
        f"""{start()}
        for epoch in range(2):
            model.train()
            for step, batch in enumerate(batches):
                if step % 100 == 0:
                    model.eval(){WARNING}
                    with torch.no_grad():
                        model(batches[0])
      +         model.train()
                loss = model(batch).square().mean()
                modes.append(model.training)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        """,
        safe=False,
    )
    assert not any(checked.outcome.names["modes"])


def test_a_frozen_part_may_also_run_without_a_graph():
    check(f"""{start("nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 4))")}
        for epoch in range(3):
            model.train()
            model[0].eval()
            with torch.no_grad():
                model(batches[1])
            learn(batches[0])
    """)


def test_an_accumulation_and_a_loader():
    check(f"""{start()}
        loader = torch.utils.data.DataLoader(torch.rand(400, 4), batch_size=4)
        for epoch in range(2):
            for index, batch in enumerate(loader):
                model(batch).square().mean().backward()
                if (index + 1) % 8 == 0:
                    optimizer.step()
                    optimizer.zero_grad()
            model.train(False){WARNING}
            with torch.inference_mode():
                for batch in loader:
                    model(batch)
    """)


def test_a_second_loop_with_the_same_optimizer():
    check(f"""{start()}
        learn(batches[0])
        model.eval(){WARNING}
        model(batches[1])
      + model.train()
        optimizer.zero_grad()
        model(batches[2]).sum().backward()
        optimizer.step()
    """)


def test_validation_that_returns_before_it_restores_the_mode():
    check(f"""{start()}
        def validate():
            model.eval(){WARNING}
            score = model(batches[0]).mean().item()
      -     return score
            model.train()
        for epoch in range(3):
            learn(batches[0])
            validate()
    """)


def test_one_of_two_networks_is_restored():
    check("""
        generator = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
        critic = nn.Sequential(nn.Dropout(), nn.Linear(4, 1))
        optimizer = torch.optim.SGD([*generator.parameters(), *critic.parameters()], lr=0.1)
        for epoch in range(3):
            critic.train()
      +     generator.train()
            optimizer.zero_grad()
            critic(generator(torch.rand(3, 4))).sum().backward()
            optimizer.step()
            critic.eval()
            generator.eval()  # warning: trains-in-eval-mode
            with torch.no_grad():
                critic(generator(torch.rand(3, 4)))
    """)


def test_an_override_of_train_keeps_its_part_frozen():
    own = """
        class Net(nn.Sequential):
            def train(self, mode=True):
                super().train(mode)
                self[0].eval()
                return self
    """
    model = "Net(nn.BatchNorm1d(4), nn.Linear(4, 4), nn.Dropout({})).train()"
    check(own + start(model.format(0.5)) + epochs(WARNING))
    check(own + start(model.format(0.0)) + epochs(""))


def test_no_fix_wakes_a_part_that_was_frozen_from_the_start():
    frozen = "nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Linear(4, 4), nn.Dropout())"
    assert not offered(start(frozen) + epochs(WARNING))


@pytest.mark.parametrize(
    "program",
    [
        """
        model.eval()
        for epoch in range(3):
            learn(batches[0])
            model.eval()
            model(batches[1])
        """,
        """
        for epoch in range(9):
            if epoch == 5:
                model.eval()
            learn(batches[0])
        """,
        """
        for epoch in range(9):
            if epoch < 5:
                model.train()
            learn(batches[0])
            model.eval()
            model(batches[1])
        """,
        """
        for epoch in range(9):
            model.train(epoch < 5)
            learn(batches[0])
            model.eval()
            model(batches[1])
        """,
        """
        for epoch in range(9):
            model.train()
            if epoch > 4:
                model[1].eval()
            learn(batches[0])
            model.eval()
            model(batches[1])
        """,
        """
        for epoch in range(3):
            for phase in ("train", "val"):
                model.train() if phase == "train" else model.eval()
                with torch.set_grad_enabled(phase == "train"):
                    loss = model(batches[0]).sum()
                if phase == "train":
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
        """,
        """
        learn(batches[0])
        model.eval()
        model(batches[1])
        image = batches[2].clone().requires_grad_()
        attacker = torch.optim.SGD([image], lr=0.1)
        for step in range(3):
            attacker.zero_grad()
            model(image).sum().backward()
            attacker.step()
        """,
        """
        for task in range(3):
            model.train()
            learn(batches[0])
            model.eval()
            model(batches[1])
            model.zero_grad()
            model(batches[2]).sum().backward()
            fisher = [p.grad.square() for p in model.parameters()]
        """,
        """
        learn(batches[0])
        model.eval()
        model(batches[1])
        head = nn.Linear(4, 1)
        probe = torch.optim.SGD(head.parameters(), lr=0.1)
        for batch in batches:
            probe.zero_grad()
            head(model(batch)).sum().backward()
            probe.step()
        """,
        """
        for epoch in range(3):
            learn(batches[0])
            was_training = model.training
            model.eval()
            model(batches[1])
            model.train(was_training)
        """,
        """
        for epoch in range(3):
            learn(batches[0])
            model.eval()
            model(batches[1])
            for module in model.modules():
                module.training = True
        """,
    ],
    ids=[
        *("from the start", "frozen late", "restored only early", "computed mode", "frozen part"),
        *("phases", "attack", "fisher", "linear probe", "restored", "assigned"),
    ],
)
def test_eval_mode_that_is_meant(program):
    check(start() + program)


@pytest.mark.parametrize(
    "restore", ["restore(model)", "handle.train()", "if asks(): model.train()"]
)
def test_unseen_code_may_restore_the_mode(restore):
    checked = check(
        f"""{start()}
        handle = wrap(model)
        for epoch in range(3):
            learn(batches[0])
            model.eval()
            model(batches[1])
            {restore}
        """,
        unseen="""
        def restore(model): model.train()
        def wrap(model): return model
        def asks(): return True
        """,
    )
    assert all(checked.outcome.names["modes"])
