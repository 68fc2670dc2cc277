"""An edit that changes a value or a gradient, on any path, is not safe.

In `check_harm`, the diff is the tempting edit.
"""

import pytest

from snippets import check_fix, check_harm, check_unsafe, offered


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


def test_an_array_that_shares_its_memory_with_the_tensor():
    check_harm("""
        import numpy as np
        layer, state, loss = nn.Linear(4, 1), np.ones(4, dtype=np.float32), 0
        seen = torch.from_numpy(state)
        for _ in range(3):
            loss = loss + layer(seen).sum()
      -     seen *= 0.9  # error: saved-tensor-modified
      +     seen = seen * 0.9
        loss.backward()
        print(state)
    """)


@pytest.mark.parametrize("write", ["array *= 255", "np.fill_diagonal(array, 0)", "array.fill(0)"])
def test_an_array_that_is_written_after_the_conversion(write):
    check_unsafe(f"""
        import numpy as np
        #- use leaves
        y = a.sigmoid()
        array = y.numpy()
        {write}
        y.sum().backward()
    """)


def test_a_layer_that_a_method_uses_for_its_write():
    check_harm("""
        class Net(nn.Linear):
            def __init__(self):
                super().__init__(4, 4)
      -         self.act = nn.ReLU(inplace=True)  # error: saved-tensor-modified
      +         self.act = nn.ReLU(inplace=False)
            def forward(self, x):
                return self.act(super().forward(x).tanh())
            def embed(self, x):
                self.act(x)
                return x
        net = Net()
        net(torch.randn(3, 4)).sum().backward()
        print(eval("net.embed")(torch.randn(3, 4)))
    """)


def test_a_helper_that_is_handed_to_unseen_code():
    check_harm("""
        from concurrent.futures import ThreadPoolExecutor
        #- use leaves
        def centred(t):
      -     t -= 0.5  # error: saved-tensor-modified
      +     t = t - 0.5
            return t
        with ThreadPoolExecutor(1) as pool:
            pool.map(centred, [constant])
        centred(a.sigmoid()).sum().backward()
    """)


def test_an_override_that_keeps_the_tensor():
    check_harm("""
        class Base(nn.Linear):
            def note(self, h):
                pass
            def forward(self, x):
                h = super().forward(x).tanh()
                self.note(h)
      -         h += 1  # error: saved-tensor-modified
      +         h = h + 1
                return h
        class Probe(Base):
            def note(self, h):
                self.seen = h
        Base(4, 4)(torch.rand(4)).sum().backward()
        probe = eval("Probe")(4, 4)
        probe(torch.rand(4))
        print(probe.seen)
    """)


def test_dropout_that_returns_its_input_in_eval_mode():
    check_harm("""
        #- use leaves
        drop = nn.Dropout(0.5)
        eval("drop.eval()")
        y = drop(constant)
        loss = (a * y).sum()
      - y += 1  # error: saved-tensor-modified
      + y = y + 1
        loss.backward()
    """)


def test_a_copy_is_not_made_under_a_mode_that_the_program_computes():
    check_fix(
        """
        import sys
        #- use leaves
      - y = a.sigmoid()
      + y = a.sigmoid().clone()
        with torch.set_grad_enabled("--hard" not in sys.argv):
            y.clamp_(0.3, 0.7)  # error: saved-tensor-modified
        y.sum().backward()
    """,
        safe=True,
    )


def test_a_piece_of_a_leaf():
    check_unsafe("""
        def train():
            first, second = torch.rand(4, requires_grad=True).chunk(2)
            first[0] = 0
            (first * second).sum().backward()
        train()
    """)


def test_a_hook_that_would_run_between_two_passes():
    check_unsafe("""
        #- use training
        model[0].weight.register_post_accumulate_grad_hook(lambda p: print(p.data.sub_(p.grad)))
        y = model(x)
        y.square().sum().backward()
        y.abs().sum().backward()
    """)


@pytest.mark.parametrize(
    ("keeping", "reading"),
    [
        ('kept = torch.einsum("ii->i", y)', "kept"),
        ("kept, _ = torch.broadcast_tensors(y, constant)", "kept"),
        ("kept = torch.zeros(4, 4); kept.data = y.data", "kept"),
        ("kept = dict(locals())", 'kept["y"]'),
        ("kept = queue.Queue(); kept.put(y)", "kept.get()"),
        ("kept = {}; kept[os.getcwd()] = y", "kept[os.getcwd()]"),
        ("kept = functools.partial(print, y)", "kept()"),
    ],
)
def test_a_tensor_that_is_kept_where_we_cannot_see(keeping, reading):
    check_harm(f"""
        import functools, os, queue
        #- use leaves
        def train():
            y = a.exp()
            {keeping}
      -     y += 1  # error: saved-tensor-modified
      +     y = y + 1
            print({reading})
            y.sum().backward()
        train()
    """)


def test_a_hook_that_is_not_followed():
    check_harm("""
        #- use leaves
        seen, act = [], nn.Tanh()
        hook = nn.modules.module.register_module_forward_hook(lambda m, i, o: seen.append(o))
        def train():
            y = act(a)
            hook.remove()
      -     y += 1  # warning: saved-tensor-modified
      +     y = y + 1
            y.sum().backward()
        train()
    """)


@pytest.mark.parametrize(
    ("decorator", "use"),
    [
        ("@register", "from helpers import ALL; ALL[0](scores)"),
        ("", "import importlib; importlib.import_module('helpers').shifted(scores)"),
    ],
    ids=["a registry", "importlib"],
)
def test_a_helper_that_a_script_reaches_without_importing_it(decorator, use):
    check_harm(
        f"""
        from helpers import shifted
        shifted(torch.rand(3, requires_grad=True).sigmoid()).sum().backward()
        #- file helpers.py
        ALL = []
        def register(function):
            ALL.append(function)
            return function
        {decorator}
        def shifted(scores):
      -     scores += 1  # error: saved-tensor-modified
      +     scores = scores + 1
            return scores
        #- file report.py
        scores = torch.rand(3)
        {use}
        print(scores)
    """,
        script="report.py",
    )


def test_a_dtype_that_an_option_chooses():
    check_harm(
        """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--kind", default="float32")
        #- use leaves
        scale = torch.ones(4, dtype=getattr(torch, parser.parse_args().kind))
        y = a.exp()
      - y *= scale  # error: saved-tensor-modified
      + y = y * scale
        y.sum().backward()
    """,
        arguments=["--kind", "float64"],
    )


def test_a_helper_that_also_takes_arrays():
    check_unsafe("""
        import numpy as np
        def show(values):
            print(np.array(values))
        show(torch.rand(3, requires_grad=True))
        show(np.ones(3))
    """)


def test_an_array_that_reaches_the_loss_through_a_heap():
    check_unsafe("""
        import heapq
        #- use training
        y, heap = model(x), []
        heapq.heappush(heap, (0, y.numpy()))
        (y * torch.as_tensor(heapq.heappop(heap)[1])).sum().backward()
        optimizer.step()
    """)


@pytest.mark.parametrize("written", ["scores", "scores.to(torch.device(sys.platform and 'cpu'))"])
def test_a_helper_that_returns_what_it_wrote(written):
    check_harm(f"""
        import sys
        #- use leaves
        def shifted(scores):
            target = {written}
            scale = (a * target).sum()
      -     return scale + target.add_(1)  # error: saved-tensor-modified
      +     return scale + target.add(1)
        def centre():
            shifted(constant)
        shifted(torch.rand(4, 4)).sum().backward()
        eval("centre")()
    """)


def test_a_helper_whose_result_no_name_holds():
    check_harm("""
        #- use leaves
        def shifted(scores):
      -     return scores.add_(1)  # error: saved-tensor-modified
      +     return scores.add(1)
        def centre():
            shifted(constant)
        shifted(a.exp()).sum().backward()
        eval("centre")()
    """)


def test_a_helper_that_may_leave_early():
    check_harm("""
        #- use leaves
        def halved(h):
      -     h /= 2  # error: saved-tensor-modified
      +     h = h / 2
            if h.max() > 0:
                return None
            return h
        def train():
            h = a.exp()
            if (result := halved(h)) is not None:
                h = result
            h.sum().backward()
        train()
    """)


def test_an_alias_that_only_some_data_rebinds():
    check_harm("""
        #- use leaves
        def train():
            best = h = a.exp()
            for _ in range(2):
      -         h *= 0.5  # error: saved-tensor-modified
      +         h = h * 0.5
                if h.min() < 0:
                    best = constant
            (h + best).sum().backward()
        train()
    """)


@pytest.mark.parametrize("reading", ["y._base", "constant * (id(y) == key)"])
def test_code_that_tells_a_tensor_from_its_copy(reading):
    check_harm(f"""
        #- use leaves
        def train():
            y = a.exp()[:2]
            key = id(y)
      -     y += 1  # error: saved-tensor-modified
      +     y = y + 1
            print({reading})
            y.sum().backward()
        train()
    """)


def test_a_sequence_whose_layers_unseen_code_calls():
    check_harm("""
        import itertools
      - net = nn.Sequential(nn.Tanh(), nn.ReLU(inplace=True))  # error: saved-tensor-modified
      + net = nn.Sequential(nn.Tanh(), nn.ReLU(inplace=False))
        x = torch.randn(3, 4, requires_grad=True)
        net(x).sum().backward()
        print(list(itertools.accumulate(net, lambda h, layer: layer(h), initial=x)))
    """)


@pytest.mark.parametrize(
    "addend",
    ["sum(o.abs() for o in model(batch)[0] if o > 0.3)", "guarded(model(batch))"],
)
def test_what_may_be_a_number_is_not_detached(addend):
    assert not offered(f"""
        #- use training
        def guarded(y):
            if y.max() < 0.3:
                return 0.0
            return y.square().mean()
        total = 0
        for batch in batches:
            total += {addend}  # warning: graph-accumulation
    """)


def test_what_is_a_number_in_late_iterations_is_not_cloned_safely():
    check_unsafe("""
        #- use leaves
        kept = [constant]
        for i in range(200):
            scale = constant if i < 150 else 0.1
            y = a * scale
            constant *= 0.9
            y.sum().backward()
    """)


def test_a_twin_that_gives_other_strides_yields_to_a_clone():
    check_fix(
        """
        #- use leaves
      - y = a.t().exp()
      + y = a.t().exp().clone()
        y.masked_fill_(constant > 0.5, 0)  # error: saved-tensor-modified
        y.t().view(-1).sum().backward()
    """,
        safe=True,
    )


def test_a_layer_that_another_script_calls_on_its_own():
    check_harm(
        """
        from model import net
        net(torch.randn(3, 4)).sum().backward()
        #- file model.py
        layers = [nn.Linear(4, 4), nn.Tanh()]
      - net = nn.Sequential(*layers, nn.ReLU(inplace=True))  # error: saved-tensor-modified
      + net = nn.Sequential(*layers, nn.ReLU(inplace=False))
        #- file probe.py
        from model import net
        features = net[:2](torch.randn(3, 4))
        net[2:](features)
        print(features)
    """,
        script="probe.py",
    )


def test_an_attribute_that_was_set_on_the_tensor():
    check_harm("""
        #- use leaves
        def train():
            y = a.exp()
            y.source = constant
      -     y *= 3  # error: saved-tensor-modified
      +     y = y * 3
            print(getattr(y, "source", b))
            y.sum().backward()
        train()
    """)


def test_an_array_that_reaches_the_loss_through_a_file():
    check_unsafe("""
        import numpy as np
        #- use training
        np.savetxt("y.txt", model(x).numpy())
        (model(x) * torch.tensor(np.loadtxt("y.txt"))).sum().backward()
        optimizer.step()
    """)


@pytest.mark.parametrize(
    "keeping",
    [
        "kept = max([constant, y], key=torch.sum)",
        "kept = y.sum_to_size(4, 4)",
        "class Exit(Exception): pass\n            kept = Exit(y).args[0]",
        "kept = functools.reduce(torch.add, [y] * int(os.getenv('COPIES', '1')))",
        "kept = next(filter(lambda t: t.min() > 1, [constant, y]))",
        "match [y]:\n                case [kept]:\n                    pass",
    ],
)
def test_an_alias_that_is_picked_or_captured(keeping):
    check_harm(f"""
        import functools, os
        #- use leaves
        def train():
            y = a.exp()
            {keeping}
      -     y *= 2  # error: saved-tensor-modified
      +     y = y * 2
            (y + kept).sum().backward()
        train()
    """)


@pytest.mark.parametrize(
    "use",
    [
        'operator.methodcaller("backward")(total)',
        "assert total.grad_fn is not None",
        "getattr(total, os.getenv('ACTION', 'back' + 'ward'))()",
    ],
)
def test_a_total_whose_graph_is_used_out_of_sight(use):
    assert not offered(f"""
        import operator, os
        #- use training
        total = 0
        for batch in batches:
            total += model(batch).square().mean()  # warning: graph-accumulation
        {use}
    """)


def test_a_layer_that_another_script_replaces_by_the_identity():
    check_harm(
        """
        from model import Block
        Block()(torch.rand(4, requires_grad=True)).sum().backward()
        #- file model.py
        class Block(nn.Module):
            gate = nn.Sigmoid()
            def forward(self, z):
                g = self.gate(z)
      -         g *= 2  # error: saved-tensor-modified
      +         g = g * 2
                return g + z
        #- file ablate.py
        from model import Block
        block = Block()
        block.gate = lambda z: z
        print(block(torch.ones(4)))
    """,
        script="ablate.py",
    )


def test_a_number_for_which_another_script_passes_a_wider_tensor():
    check_harm(
        """
        from helpers import scaled
        scaled(torch.rand(2, requires_grad=True), 2).sum().backward()
        #- file helpers.py
        def scaled(x, factor):
            h = x.sigmoid()
      -     h *= factor  # error: saved-tensor-modified
      +     h = h * factor
            return h
        #- file report.py
        from helpers import scaled
        print(scaled(torch.ones(2).half(), torch.ones(2)))
    """,
        script="report.py",
    )


def test_a_view_that_einops_may_give():
    check_harm(
        """
        from einops import rearrange
        features = nn.Conv2d(2, 4, 1)(torch.rand(2, 2, 3, 3)).tanh()
        tokens = rearrange(features, "b c h w -> b c (h w)")
      - features *= 0.5  # error: saved-tensor-modified
      + features = features * 0.5
        (features.sum() + tokens.square().sum()).backward()
    """
    )


def test_a_sequential_that_an_option_leaves_empty():
    check_harm(
        """
        import sys
        depth = int(sys.argv[1]) if len(sys.argv) > 1 else 2
        side = nn.Sequential(*[nn.Tanh() for _ in range(depth)])
        def loss(x):
            h = nn.Linear(4, 4)(x).relu()
            r = side(h)
      -     h += x  # error: saved-tensor-modified
      +     h = h + x
            return (h + r).square().sum()
        loss(torch.rand(3, 4)).backward()
    """,
        arguments=["0"],
    )


def test_a_checkpoint_that_would_repeat_less_of_its_function():
    check_unsafe("""
        from torch.utils.checkpoint import checkpoint
        #- use leaves
        shared = b.tanh()
        h = a
        for _ in range(2):
            h = checkpoint(lambda h: h * shared, h, use_reentrant=True)
        h.sum().backward()
    """)


@pytest.mark.parametrize("keeping", ["history.append(first)", "by_step[step] = first"])
def test_a_retained_branch_that_a_history_keeps(keeping):
    check_unsafe(f"""
        #- use training
        history, by_step = [], {{}}
        for step, batch in enumerate(batches):
            h = model(batch)
            first, second = h.square().mean(), h.abs().mean()
            optimizer.zero_grad()
            first.backward()
            second.backward()
            optimizer.step()
            {keeping}
    """)
