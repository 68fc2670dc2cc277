"""No fix, safe or not, and no advice, stops a weight that the program meant to train."""

import pytest

from snippets import check, check_fix, offered

TRAINING = """
        net = Net()
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for batch in torch.rand(3, 2, 4):
            optimizer.zero_grad()
            net(batch).square().sum().backward()
            optimizer.step()
"""
SCALED = """
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
                self.log_scale = nn.Parameter(torch.zeros(4))"""


def check_all_train(snippet):
    checked = check_fix(snippet + TRAINING, safe=False)
    assert all(gradient is not None for gradient in checked.corrected.gradients[-1])


def test_a_value_derived_in_the_constructor_is_derived_in_the_forward():
    check_all_train(f"""{SCALED}
                self.scale = self.log_scale.exp()  # error: backward-twice
            def forward(self, x):
      +         self.scale = self.log_scale.exp()
                return self.layer(x) * self.scale""")


def test_a_buffer_derived_from_a_weight():
    check_all_train(f"""{SCALED}
                self.register_buffer("scale", self.log_scale.exp())  # error: backward-twice
            def forward(self, x):
      +         self.scale = self.log_scale.exp()
                return self.layer(x) * self.scale""")


def test_a_guarded_cache_is_filled_each_time():
    check_all_train(f"""{SCALED}
                self.scale = None
            def forward(self, x):
      -         if self.scale is None:
      -             self.scale = self.log_scale.exp()  # error: backward-twice
      +         self.scale = self.log_scale.exp()
                return self.layer(x) * self.scale""")


def test_a_cache_that_returns_early():
    check_all_train(f"""{SCALED}
                self.cache = {{}}
            def scale(self, key):
      -         if key in self.cache:
      -             return self.cache[key]
                self.cache[key] = self.log_scale.exp()  # error: backward-twice
                return self.cache[key]
            def forward(self, x):
                return self.layer(x) * self.scale("all")""")


def test_a_cached_property():
    check_all_train(f"""
        import functools{SCALED}
      -     @functools.cached_property
      +     @property
            def scale(self):
                return self.log_scale.exp()  # error: backward-twice
            def forward(self, x):
                return self.layer(x) * self.scale""")


def test_a_scaled_parameter_becomes_the_weight():
    check_all_train(f"""{SCALED}
      -         self.gain = nn.Parameter(torch.rand(4)) * 0.1  # error: backward-twice
      +         self.gain = nn.Parameter(torch.rand(4) * 0.1)
            def forward(self, x):
                return self.layer(x) * self.gain + self.log_scale""")


def test_statistics_for_buffers_are_computed_without_a_graph():
    check_all_train("""
        class Net(nn.Linear):
            def __init__(self):
                super().__init__(4, 4)
                self.register_buffer("peak", torch.tensor(1.0))
            def forward(self, x):
      -         self.peak.fill_(self.weight.abs().max())  # error: backward-twice
      +         with torch.no_grad():
      +             self.peak.fill_(self.weight.abs().max())
                return super().forward(x) + self.peak""")


def test_a_derived_value_that_cannot_be_derived_again_is_not_detached():
    program = f"""{SCALED}
                power = 2
                self.scale = self.log_scale.exp() ** power  # error: backward-twice
            def forward(self, x):
                return self.layer(x) * self.scale{TRAINING}"""
    assert not offered(program)
    assert "detach" not in check(program).findings[0].advice


def test_a_cache_that_cannot_be_removed_is_not_detached():
    program = f"""{SCALED}
                self.calls = 0
            def forward(self, x):
                if self.calls > 0:
                    print("cached")
                else:
                    self.scale = self.log_scale.exp()  # error: backward-twice
                self.calls += 1
                return self.layer(x) * self.scale{TRAINING}"""
    assert not offered(program)
    assert "detach" not in check(program).findings[0].advice


@pytest.mark.parametrize(
    "detour",
    [
        "y = torch.from_numpy(np.sort(array))",
        "rows = [row * 2 for row in array]; y = torch.tensor(np.array(rows))",
        "y = torch.zeros(2, 4); y[:] = torch.as_tensor(array)",
        "copy = np.zeros((2, 4), 'float32'); copy[:] = array; y = torch.from_numpy(copy)",
        "y = x * float(array.mean())",
    ],
)
def test_an_encoder_is_not_cut_off_by_a_detour_through_numpy(detour):
    assert not offered(f"""
        import numpy as np
        encoder, head, x = nn.Linear(4, 4), nn.Linear(4, 1), torch.rand(2, 4)
        optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
        array = encoder(x).numpy()  # error: needs-detach
        {detour}
        head(y).sum().backward()
        optimizer.step()
    """)


def test_a_teacher_may_be_cut_off_by_numpy():
    check_fix(
        """
        #- use training
        teacher = nn.Linear(4, 4)
      - array = teacher(x).numpy()  # error: needs-detach
      + array = teacher(x).detach().numpy()
        F.mse_loss(model(x), torch.from_numpy(array)).backward()
        optimizer.step()
    """,
        safe=False,
    )


@pytest.mark.parametrize("update", ["p -= 0.1 * p.grad", "p.sub_(p.grad + 0.1 * p)"])
def test_an_update_is_never_sent_to_a_copy(update):
    fixes = offered(f"""
        model = nn.Linear(4, 4, bias=False)
        for x in torch.rand(3, 4):
            model(x).square().sum().backward()
            for p in model.parameters():
                {update}  # error: leaf-modified
    """)
    assert [fix.title.partition(";")[0] for fix in fixes] == ["Update under `torch.no_grad()`"]


def test_an_optimised_input_is_normalised_out_of_place():
    check_fix(
        """
        image = torch.rand(4, requires_grad=True)
        optimizer = torch.optim.SGD([image], lr=0.1)
        def centred(x):
      -     x -= 0.5  # error: leaf-modified
      +     x = x - 0.5
            return x
        for _ in range(3):
            optimizer.zero_grad()
            centred(image).square().sum().backward()
            optimizer.step()
    """,
        safe=False,
    )


@pytest.mark.parametrize(
    "body",
    [
        "np.save('h.npy', encoder(x).numpy())  # error: needs-detach\n"
        "h = torch.tensor(np.load('h.npy'))",
        "with torch.inference_mode():\n    h = encoder(x)  # error: inference-tensor",
        "head.bias.copy_(encoder(x).sum())  # error: leaf-modified\nh = x",
    ],
    ids=["a file", "inference mode", "a generated weight"],
)
def test_an_error_is_not_silenced_while_the_cut_remains(body):
    assert not offered(f"""
import numpy as np
encoder, head, x = nn.Linear(4, 4), nn.Linear(4, 1), torch.rand(2, 4)
optimizer = torch.optim.SGD([*encoder.parameters(), head.weight], lr=0.1)
{body}
head(h).sum().backward()
optimizer.step()
""")


def test_a_learned_rate_in_a_parameter_list():
    assert not offered("""
        w, rates = torch.rand(4, requires_grad=True), nn.ParameterList([torch.tensor(0.1)])
        optimizer = torch.optim.SGD(rates.parameters(), lr=0.01)
        for _ in range(3):
            w.sub_(rates[0] * torch.ones(4))  # error: leaf-modified
            w.square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    """)


def test_a_copy_that_a_loss_needs_is_a_clone():
    check_fix(
        """
        import copy
        encoder, head, x = nn.Linear(4, 4), nn.Linear(4, 1), torch.rand(2, 4)
        optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
        h = encoder(x)
      - masked = copy.deepcopy(h)  # error: not-a-leaf
      + masked = h.clone()
        head(masked).sum().backward()
        optimizer.step()
    """,
        safe=False,
    )


def test_a_weight_is_not_replaced_by_a_result():
    check_fix(
        """
        #- use leaves
        optimizer = torch.optim.SGD([a], lr=0.1)
        a.sum().backward()
        optimizer.step()
      - a.clamp(-1, 1)  # warning: discarded-result
      + with torch.no_grad():
      +     a.clamp_(-1, 1)
    """,
        safe=False,
    )


def test_a_state_that_alone_trains_its_writer_is_not_detached():
    program = """
        read, write, memory = nn.Linear(4, 1), nn.Linear(4, 4), torch.zeros(4)
        optimizer = torch.optim.SGD([*read.parameters(), *write.parameters()], lr=0.1)
        for x in torch.rand(4, 4):
            optimizer.zero_grad()
            read(memory + x).square().sum().backward()
            optimizer.step()
            memory = write(memory + x).tanh()  # error: backward-twice
    """
    assert not offered(program)
    assert "detach" not in check(program).findings[0].advice


def test_weight_decay_does_not_count_as_training():
    assert not offered("""
        import numpy as np
        encoder, head, x = nn.Linear(4, 4), nn.Linear(4, 1), torch.rand(2, 4)
        weights = [*encoder.parameters(), *head.parameters()]
        optimizer = torch.optim.SGD(weights, lr=0.1)
        h = torch.from_numpy(np.sort(encoder(x).numpy()))  # error: needs-detach
        (head(h).sum() + sum(w.pow(2).sum() for w in weights)).backward()
        optimizer.step()
    """)


def test_a_helper_is_not_detached_for_another_scripts_loss():
    assert not offered("""
        from helpers import as_array
        print(as_array(nn.Linear(4, 4)(torch.rand(4))))
        #- file helpers.py
        def as_array(tensor):
            return tensor.numpy()  # error: needs-detach
        #- file train.py
        from helpers import as_array
        encoder, head = nn.Linear(4, 4), nn.Linear(4, 1)
        optimizer = torch.optim.SGD([*encoder.parameters(), *head.parameters()], lr=0.1)
        head(torch.as_tensor(as_array(encoder(torch.rand(4))))).backward()
        optimizer.step()
    """)


def test_a_forward_is_not_moved_past_a_new_meaning_of_its_input():
    assert not offered("""
        #- use training
        batch = x
        features = model(batch)  # error: backward-twice
        for batch in [(x, x), (x, x)]:
            (features - batch[1]).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
    """)


def test_a_step_is_not_moved_past_zeroed_gradients():
    fixes = offered("""
        #- use gan
        verdict = critic(generator(batches[0]))
        verdict.square().sum().backward(retain_graph=True)
        critic_optimizer.step()  # error: saved-tensor-modified
        for p in critic.parameters():
            p.grad.zero_()
        verdict.abs().sum().backward(inputs=list(generator.parameters()))
        generator_optimizer.step()
    """)
    assert fixes
    assert not [fix for fix in fixes if "critic_optimizer.step" in fix.title]


def test_a_cached_property_that_is_deleted_stays_one():
    assert not offered(f"""
        import functools{SCALED}
            @functools.cached_property
            def scale(self):
                return self.log_scale.exp()  # error: backward-twice
            def forward(self, x):
                return self.layer(x) * self.scale{TRAINING}
        del net.scale""")


def test_a_backward_is_not_removed_for_a_total_that_only_sometimes_holds_it():
    fixes = offered("""
        #- use training
        for batch in batches:
            y = model(batch)
            task, other = y.square().mean(), y.abs().mean()
            task.backward()  # warning: backward-twice
            if y.max() > 0:
                other = other + task
            other.backward()
    """)
    assert fixes
    assert not [fix for fix in fixes if fix.title.startswith("Remove")]


def test_a_weight_that_is_updated_by_hand_beside_an_optimizer():
    fixes = offered("""
        #- use training
        code = torch.rand(4, requires_grad=True)
        target = code.tanh()  # error: backward-twice
        for batch in batches:
            optimizer.zero_grad()
            (model(batch) - target).square().sum().backward()
            optimizer.step()
            code.data.sub_(code.grad)
    """)
    assert not [fix for fix in fixes if "etach" in fix.title or "no_grad" in fix.title]
