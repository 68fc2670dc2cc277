"""Edits that would remove the exception, but change what the program means."""

import pytest

from snippets import check_fix, offered


def test_old_probabilities_stay_old():
    check_fix(
        """
        #- use training
      - old = model(x)  # error: backward-twice
      + old = model(x).detach()
        for _ in range(3):
            optimizer.zero_grad()
            (model(x) - old).exp().mean().backward()
            optimizer.step()
    """,
        safe=False,
    )


def test_an_advantage_does_not_train_the_critic():
    check_fix(
        """
        actor, critic, x = nn.Linear(2, 1), nn.Linear(2, 1), torch.rand(4, 2)
        optimizer = torch.optim.SGD([*actor.parameters(), *critic.parameters()], 0.1)
      - advantage = 1 - critic(x)  # error: backward-twice
      + advantage = (1 - critic(x)).detach()
        for _ in range(3):
            optimizer.zero_grad()
            ((actor(x) * advantage).mean() + (critic(x) - 1).pow(2).mean()).backward()
            optimizer.step()
    """,
        safe=False,
    )


def test_a_term_added_to_a_weight_still_trains():
    check_fix(
        """
        class Adapted(nn.Linear):
            def forward(self, x, change):
                weight = self.weight
      -         weight += change  # error: leaf-modified
      +         weight = weight + change
                return F.linear(x, weight)
        #- use leaves
        Adapted(4, 4)(constant, a).sum().backward()
    """,
        safe=False,
    )


def test_a_write_to_an_argument_still_reaches_the_caller():
    checked = check_fix(
        """
        layer, count, total = nn.Linear(4, 1), torch.zeros(4), 0
        def step(state):
      -     output = layer(state)
      +     output = layer(state.clone())
            state += 1  # error: saved-tensor-modified
            return output
        for _ in range(3):
            total = total + step(count)
        total.backward()
    """,
        safe=True,
    )
    assert checked.corrected.names["count"].tolist() == [3] * 4


def test_a_skip_connection_still_sees_the_activation():
    check_fix(
        """
        #- use leaves
        activation = nn.ReLU(inplace=True)  # error: saved-tensor-modified
      - hidden = a.tanh()
      + hidden = a.tanh().clone()
        (activation(hidden) + hidden).sum().backward()
    """,
        safe=True,
    )


def test_truncation_stays_at_the_periodic_update():
    check_fix(
        """
        cell, x, state, loss = nn.RNNCell(4, 4), torch.rand(4), torch.zeros(4), 0
        for t in range(12):
            state = cell(x, state)  # error: backward-twice
            loss = loss + state.sum()
            if t % 4 == 3:
                loss.backward()
      +         state = state.detach()
                loss = 0
    """,
        safe=False,
    )


def test_state_kept_in_a_layer_is_cut_beside_the_backward():
    check_fix(
        """
        class Leaky(nn.Linear):
            charge = 0
            def forward(self, x):
                self.charge = self.charge / 2 + super().forward(x)  # error: backward-twice
                return self.charge
        net = nn.Sequential(nn.Tanh(), Leaky(4, 4))
        for sequence in torch.rand(3, 5, 4):
            loss = 0
            for x in sequence:
                loss = loss + net(x).square().sum()
            loss.backward()
      +     net[1].charge = net[1].charge.detach()
    """,
        safe=False,
    )


def test_a_history_that_is_sliced_anew():
    check_fix(
        """
        class Smoother:
            past = ()
            def smooth(self, y):
                self.past = list(self.past[-3:])
      -         self.past.append(y)  # error: backward-twice
      +         self.past.append(y.detach())
                return y if len(self.past) < 2 else y - self.past[-2]
        #- use training
        smoother = Smoother()
        for batch in batches:
            smoother.smooth(model(batch)).sum().backward()
    """,
        safe=False,
    )


def test_each_row_of_a_matrix_is_stacked():
    check_fix(
        """
        t = torch.tensor(0.1, requires_grad=True)
      - rows = torch.tensor([[t.cos(), -t], [t, t.cos()]])  # error: no-graph
      + rows = torch.stack([torch.stack([t.cos(), -t]), torch.stack([t, t.cos()])])
        rows.sum().backward()
    """,
        safe=False,
    )


def test_a_reentrant_checkpoint_after_frozen_layers():
    check_fix(
        """
        from torch.utils.checkpoint import checkpoint
        frozen, adapter = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4)
        x = frozen(torch.rand(4))
      - y = checkpoint(lambda h: frozen(h) + adapter(h), x, use_reentrant=True)  # error: no-graph
      + y = checkpoint(lambda h: frozen(h) + adapter(h), x, use_reentrant=False)
        y.sum().backward()
    """,
        safe=False,
    )


def test_a_forward_that_never_records():
    check_fix(
        """
        class Tower(nn.Linear):
      -     @torch.no_grad()  # error: no-graph
            def forward(self, x):
                return super().forward(x)
        Tower(4, 4)(torch.rand(4)).sum().backward()
    """,
        safe=False,
    )


def test_a_list_with_numbers_cannot_be_stacked():
    assert not offered("""
        t = torch.tensor(0.1, requires_grad=True)
        torch.tensor([1.0, t]).sum().backward()  # error: no-graph
    """)


def test_a_write_meant_for_the_whole_is_not_sent_to_a_copy():
    assert not offered("""
        box = torch.zeros(4, requires_grad=True) * 2
        corner, size = box.split(2)
        corner += 10  # error: view-modified
        box.sum().backward()
    """)


def test_a_global_is_not_rebound_in_a_function():
    fixes = offered("""
        layer, cache = nn.Linear(2, 2), {}
        def cached(key):
            if key in cache:
                return cache[key]
            cache[key] = layer(torch.ones(2))  # error: backward-twice
            return cache[key]
        for _ in range(3):
            cached("a").sum().backward()
    """)
    assert not [edit for fix in fixes for edit in fix.edits if "cache =" in edit.new_text]


@pytest.mark.parametrize(
    "program",
    [
        """
        #- use gan
        fake = generator(batches[0])
        critic(fake).mean().backward()  # error: backward-twice
        (-critic(fake).mean()).backward()
        critic_optimizer.step()
        generator_optimizer.step()
        """,
        """
        #- use training
        gradients = torch.autograd.grad(model(x).square().sum(), model[0].bias, create_graph=True)
        model[0].bias -= 0.1 * gradients[0]  # error: leaf-modified
        model(x).sum().backward()
        """,
        """
        #- use leaves
        target = a * constant  # error: backward-twice
        constant = constant + 5
        for _ in range(2):
            (b * target).sum().backward()
        """,
    ],
    ids=["two networks share gradients", "an inner update", "an input was rebound"],
)
def test_a_choice_is_not_safe(program):
    fixes = offered(program)
    assert fixes
    assert not fixes[0].safe


def test_a_layer_stops_changing_its_callers_tensor():
    check_fix(
        """
        class Shifted(nn.Linear):
            def forward(self, x):
      -         x += 1  # error: saved-tensor-modified
      +         x = x + 1
                return super().forward(x)
        shared = nn.Linear(4, 4)(torch.rand(4))
        (Shifted(4, 4)(shared) + Shifted(4, 4)(shared)).sum().backward()
    """,
        safe=False,
    )


def test_a_state_whose_last_update_no_loss_has_used():
    check_fix(
        """
        weight, state = nn.Parameter(torch.rand(3, 3)), torch.zeros(1, 3)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for _ in range(4):
            for _ in range(2):
                spikes = state.sigmoid()
                state = F.linear(spikes, weight)  # error: saved-tensor-modified
            optimizer.zero_grad()
            spikes.sum().backward()
            optimizer.step()
      +     state = state.detach()
    """,
        safe=False,
    )


def test_both_operands_come_from_what_is_written():
    check_fix(
        """
        rows = torch.ones(3, 2, requires_grad=True).clone()
      - rows[2] = rows[0] * rows[1]  # error: saved-tensor-modified
      + rows[2] = rows[0].clone() * rows[1].clone()
        rows[2].sum().backward()
    """,
        safe=True,
    )


def test_labels_that_reach_the_loop_through_a_generator():
    check_fix(
        """
        #- use leaves
      - labels = constant @ b  # error: backward-twice
      + labels = (constant @ b).detach()
        def batches(rows):
            for start in (0, 2):
                yield rows[start : start + 2]
        for wanted in batches(labels):
            (a[:2] - wanted).square().sum().backward()
    """,
        safe=False,
    )
