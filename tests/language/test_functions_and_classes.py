"""Functions, generators, context managers and classes."""

import pytest

from snippets import check


def test_a_method_overridden_in_a_subclass():
    check("""
        class Base(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.layer = nn.Linear(width, width)
            def activate(self, x):
                return x
            def forward(self, x):
                y = self.activate(self.layer(x))
                y += x  # error: saved-tensor-modified
                return y
        class Squashed(Base):
            def __init__(self, *args, **kwargs):
                super(Squashed, self).__init__(*args, **kwargs)
            def activate(self, x):
                return super().activate(x).tanh()
      - Squashed(width=4)(torch.rand(2, 4)).sum().backward()
      + Base(width=4)(torch.rand(2, 4)).sum().backward()
    """)


def test_mixins_follow_the_resolution_order():
    check("""
        class Copying:
            def forward(self, x):
                return super().forward(x).clone()
      - class Squash(nn.Tanh, Copying):
      + class Squash(Copying, nn.Tanh):
            pass
        #- use leaves
        y = Squash()(a)
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_a_property_that_detaches():
    check("""
        class Memory:
            _state = torch.zeros(2, 4)
            @property
            def state(self):
                return self._state
            @state.setter
            def state(self, value):
      -         self._state = value  # error: backward-twice
      +         self._state = value.detach()
        #- use recurrence
        memory = Memory()
        for batch in batches:
            y = cell(batch, memory.state)
            update(y.sum())
            memory.state = y
    """)


def test_a_cached_property_keeps_its_graph():
    check("""
        import functools
        class Scaled(nn.Module):
            def __init__(self):
                super().__init__()
                self.raw = nn.Parameter(torch.ones(4))
      -     @functools.cached_property
      +     @property
            def scale(self):
                return self.raw.exp()  # error: backward-twice
        net = Scaled()
        for _ in range(3):
            net.scale.sum().backward()
    """)


def test_class_and_static_methods():
    check("""
        class Squash:
            @classmethod
            def make(cls):
                return cls()
            @staticmethod
            def activate(x):
      -         return x.tanh()
      +         return x.tanh().clone()
            def __call__(self, x):
                return self.activate(x)
        #- use leaves
        y = Squash.make()(a)
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_a_decorator_with_arguments():
    check("""
        import functools
        def copying(enabled):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(*args, **kwargs):
                    result = function(*args, **kwargs)
                    return result.clone() if enabled else result
                return wrapper
            return decorate
      - @copying(False)
      + @copying(True)
        def activate(x):
            return x.tanh()
        #- use leaves
        y = activate(x=a)
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_a_context_manager_from_a_generator():
    check("""
        from contextlib import contextmanager
        @contextmanager
        def frozen(module):
            module.requires_grad_(False)  # error: no-graph
            try:
                yield module
            finally:
      -         pass
      +         module.requires_grad_(True)
        #- use training
        with frozen(model) as net:
            print(net(x).numpy())
        model(x).sum().backward()
    """)


def test_a_context_manager_from_a_class():
    check("""
        class Updating:
            def __enter__(self):
                optimizer.zero_grad()
            def __exit__(self, *error):
                optimizer.step()  # error: saved-tensor-modified
        #- use training
        with Updating():
            first, second = model(x).sum(), model(x).mean()
            first.backward()
      +     second.backward()
      - second.backward()
    """)


def test_a_context_chosen_at_run_time():
    check("""
        import contextlib
        def predict(training):
            with contextlib.nullcontext() if training else torch.no_grad():
                return model(x)
        #- use training
        predict(True).sum().backward()
      - predict(True).numpy()  # error: needs-detach
      + predict(False).numpy()
    """)


def test_an_exit_stack():
    check("""
        from contextlib import ExitStack
        #- use training
        with ExitStack() as stack:
      +     stack.enter_context(torch.no_grad())
            model(x).numpy()  # error: needs-detach
        model(x).sum().backward()
    """)


def test_a_generator_computes_each_loss_when_asked():
    check("""
        #- use training
        def losses():
            for batch in batches:
                yield model(batch).sum()
      - for loss in list(losses()):
      + for loss in losses():
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()  # error: saved-tensor-modified
    """)


def test_a_generator_expression_is_lazy():
    check("""
        #- use training
      - losses = [model(batch).sum() for batch in batches]
      + losses = (model(batch).sum() for batch in batches)
        for loss in losses:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()  # error: saved-tensor-modified
    """)


def test_map_is_lazy():
    check("""
        #- use training
        for y in map(model, batches):
            optimizer.zero_grad()
            y.sum().backward()
            optimizer.step()
    """)


def test_a_generator_that_carries_a_state():
    check("""
        #- use recurrence
        def unroll(state):
            for batch in batches:
                state = cell(batch, state)  # error: backward-twice
                yield state
      +         state = state.detach()
        def epoch():
            yield from unroll(state)
        for output in epoch():
            update(output.sum())
    """)


def test_a_closure_that_carries_a_state():
    check("""
        #- use recurrence
        def make_step(state):
            def step(batch):
                nonlocal state
                state = cell(batch, state)  # error: backward-twice
                update(state.sum())
      +         state = state.detach()
            return step
        step = make_step(state)
        for batch in batches:
            step(batch)
    """)


def test_a_mutable_default_is_shared_between_calls():
    check("""
        #- use recurrence
      - def step(batch, losses=[]):
      + def step(batch, losses=()):
      +     losses = list(losses)
            losses.append(cell(batch).sum())  # error: backward-twice
            update(sum(losses))
        for batch in batches:
            step(batch)
    """)


def test_getattr_with_a_known_name():
    check("""
        class Net(nn.Module):
            def __init__(self, activation):
                super().__init__()
                for index in range(2):
                    setattr(self, f"layer{index}", nn.Linear(4, 4))
                self.activation = getattr(nn, activation)()
            def forward(self, x):
                for index in range(2):
                    x = self.activation(getattr(self, "layer%d" % index)(x))
                return getattr(self, "missing", x)
      - y = Net("ReLU")(torch.rand(2, 4))
      + y = Net("GELU")(torch.rand(2, 4))
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_a_layer_factory_made_with_partial():
    check("""
        from functools import partial
      - activation = partial(nn.ReLU, inplace=True)  # error: saved-tensor-modified
      + activation = partial(nn.ReLU, inplace=False)
        last = activation()
        nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), last)(torch.rand(2, 4)).sum().backward()
    """)


def test_a_match_statement():
    check("""
        def activate(name, x):
            match name:
                case "tanh" | "squash":
                    return x.tanh()
                case _:
                    return x + 1
        #- use leaves
      - y = activate("squash", a)
      + y = activate("shift", a)
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
    """)


def test_an_error_that_the_program_expects():
    check("""
        #- use leaves
        loss = a.sin().sum()
        loss.backward()
        try:
            loss.backward()
        except RuntimeError as error:
            print("as expected:", error)
    """)


def test_a_function_that_nobody_calls_here():
    check(
        """
        import training
        #- file training.py
        def train(cell, batches):
            optimizer = torch.optim.Adam(cell.parameters())
            state = torch.zeros(2, 4)
            for batch in batches:
                optimizer.zero_grad()
                state = cell(batch, state)  # warning: backward-twice
                state.sum().backward()
                optimizer.step()
      +         state = state.detach()
    """,
        unseen="from training import train; train(nn.RNNCell(4, 4), torch.rand(3, 2, 4))",
    )


def test_a_helper_that_loads_weights_may_be_called_without_recording():
    check("""
        def converted(old):
            new = nn.Linear(4, 4)
            new.weight.copy_(old.weight)
            return new
        with torch.no_grad():
            globals()["converted"](nn.Linear(4, 4))
    """)


def test_a_constructor_that_writes_its_weights_needs_no_caller():
    check("""
        class Zeroed(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
      -         self.layer.bias.fill_(0)  # warning: leaf-modified
      +         nn.init.zeros_(self.layer.bias)
        globals()["zeroed".swapcase().capitalize()]()
    """)


def test_a_recursive_generator_over_something_unseen():
    check("""
        import json
        def leaves_of(tree):
            if isinstance(tree, list):
                for branch in tree:
                    yield from leaves_of(branch)
            else:
                yield tree
        print(list(leaves_of(json.loads(b"[1, [2]]"))))
        #- use leaves
        y = a.exp()
      - y += 1  # error: saved-tensor-modified
      + y = y + 1
        y.sum().backward()
    """)


@pytest.mark.parametrize("accumulator", ["seen", "[*seen, tree]", "[tree]"])
def test_recursion_in_a_comprehension_over_something_unseen(accumulator):
    check(f"""
        import json
        def visit(tree, seen):
            if not isinstance(tree, list):
                return seen
            return [visit(branch, {accumulator}) for branch in tree]
        visit(json.loads(b"[[1], 2]"), [])
        #- use leaves
        y = a.exp()
      - y += 1  # error: saved-tensor-modified
      + y = y + 1
        y.sum().backward()
    """)


def test_recursion_over_layers_with_an_unknown_argument():
    check("""
        import logging
        net = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())
        net.append(nn.Sequential(nn.Sequential(nn.ReLU(inplace=True))))
        def disable(module, log, path):
            module.inplace = False
            for name, child in module.named_children():
                disable(child, log, path + "." + name)
        disable(net, logging.getLogger(), "")
        net(torch.rand(2, 4)).sum().backward()
    """)


def test_functions_that_share_a_decorator_are_no_recursion():
    check("""
        import logging
        def logged(function):
            return lambda *args: function(*args)
        @logged
        def shift(log, y):
            y += 1  # error: saved-tensor-modified
        @logged
        def forward(log, y):
            shift(log, y)
        @logged
        def train(log, y):
            forward(log, y)
            y.sum().backward()
        train(logging.getLogger(), torch.ones(2, requires_grad=True).exp())
    """)


def test_a_call_that_is_not_followed_counts_as_unseen_code():
    check("""
        import json
        model = nn.Linear(4, 4).requires_grad_(False)
        def thaw(names, model, depth):
            if depth == 3:
                model.requires_grad_(True)
            else:
                thaw(names, model, depth + 1)
        thaw(json.loads(b"[]"), model, 0)
        model(torch.rand(4)).sum().backward()
    """)


def test_recursion_through_a_list_that_shrinks():
    check("""
        #- use leaves
        def last(items):
            if len(items) == 1:
                return items[0]
            items = items[1:]
            return last(items)
        y = last([constant] * 12 + [a.exp()])
      - y += 1  # error: saved-tensor-modified
      + y = y + 1
        y.sum().backward()
    """)


def test_recursion_that_only_hands_a_list_on():
    check("""
        import json
        def visit(tree, seen):
            seen.append(tree)
            if isinstance(tree, list):
                visit(tree[0], seen)
        visit(json.loads(b"[[1]]"), [])
    """)


def test_a_recursion_that_counts_down_runs_to_its_end():
    check("""
        import numpy as np
        #- use training
        def descend(level, x, noise):
            if level > 1:
                return descend(level - 1, x, noise)
            return x.sigmoid().add_(1)  # error: saved-tensor-modified
        descend(int(np.log2(16)), model(x), b"".decode()).sum().backward()
    """)
