"""Working programs whose cure lies in code that is called implicitly, or on a path we skip."""

import textwrap

import pytest

from snippets import check, check_no_error

PRELUDE = "#- use training\n"
PROGRAMS = {
    "an override that `to` calls": """
        class Cached(nn.Linear):
            def _apply(self, convert):
                self.scale = self.scale.detach()
                return super()._apply(convert)
        layer = Cached(4, 4)
        layer.scale = layer.weight.exp()
        layer.to("cpu")
        for batch in batches:
            (layer(batch) @ layer.scale).sum().backward()
    """,
    "an override that a layer's constructor calls": """
        class Fixed(nn.Linear):
            def reset_parameters(self):
                self.requires_grad_(False)
        Fixed(4, 4).weight.zero_()
    """,
    "methods that a class decorator wraps": """
        def without_gradients(cls):
            for name, method in list(vars(cls).items()):
                if name.startswith("show"):
                    setattr(cls, name, torch.no_grad()(method))
            return cls
        @without_gradients
        class Viewer:
            def show(self):
                return model(x).numpy()
        Viewer().show()
    """,
    "a finalizer": """
        class Guard:
            def __del__(self):
                model.requires_grad_(True)
        def evaluate():
            guard = Guard()
            model.requires_grad_(False)
        evaluate()
        model(x).sum().backward()
    """,
    "a scheduler's function": """
        model.requires_grad_(False)
        torch.optim.lr_scheduler.LambdaLR(optimizer, lambda n: model.requires_grad_(True) and 1)
        model(x).sum().backward()
    """,
    "a registered overload": """
        import functools
        @functools.singledispatch
        def plain(value):
            return value
        @plain.register
        def _(value: torch.Tensor):
            return value.detach()
        plain(model(x)).numpy()
    """,
    "a handler": """
        y = model(x)
        try:
            rate = float("auto")
        except ValueError:
            y = y.detach()
        y.numpy()
    """,
    "a step that an exception skips": """
        try:
            model.load_state_dict(torch.load("no such file"))
            model.requires_grad_(False)
        except FileNotFoundError:
            pass
        model(x).sum().backward()
    """,
    "a handler that makes a copy": """
        y = model(x).exp()
        try:
            flat = y.t().view(-1)
        except RuntimeError:
            flat = y.t().clone().reshape(-1)
        flat += 1
        flat.sum().backward()
    """,
    "a task that runs later": """
        import asyncio
        async def update():
            optimizer.step()
        async def train():
            model(x).sum().backward()
            loss = model(x).sum()
            task = asyncio.create_task(update())
            loss.backward()
            await task
        asyncio.run(train())
    """,
    "a patched method": """
        from unittest import mock
        class Learner:
            def update(self):
                optimizer.step()
        model(x).sum().backward()
        loss = model(x).sum()
        with mock.patch.object(Learner, "update"):
            Learner().update()
        loss.backward()
    """,
    "a registered subclass": """
        import abc
        class Trainable(abc.ABC): ...
        Trainable.register(nn.Linear)
        for layer in model.requires_grad_(False):
            if isinstance(layer, Trainable):
                layer.requires_grad_(True)
        model(x).sum().backward()
    """,
    "a hook for one block": """
        with model.register_forward_hook(lambda module, inputs, output: output.detach()):
            model(x)
        model(x).sum().backward()
    """,
    "private attributes": """
        class Base:
            def keep(self, y):
                self.__value = y
            def loss(self):
                return self.__value.sum()
        class Logging(Base):
            def note(self, y):
                self.__value = y.detach()
        learner = Logging()
        learner.keep(model(x))
        learner.note(model(x))
        learner.loss().backward()
    """,
    "a partial's keywords": """
        import functools
        backward = functools.partial(model(x).sum().backward, retain_graph=False)
        backward.keywords["retain_graph"] = True
        backward()
        backward()
    """,
    "a subclass of Tensor": """
        class Shown(torch.Tensor):
            def numpy(self):
                return torch.Tensor.numpy(self.detach())
        model(x.as_subclass(Shown)).numpy()
    """,
    "a late round": """
        model.requires_grad_(False)
        temperature = 1.0
        while temperature > 0.01:
            temperature *= 0.99
            if temperature < 0.5:
                model.requires_grad_(True)
        model(x).sum().backward()
    """,
    "an equal key": """
        import dataclasses
        @dataclasses.dataclass(frozen=True)
        class Key:
            number: int
        kept = {(first := Key(0)): model(x)}
        kept[Key(0)] = kept[first].detach()
        kept[first].numpy()
    """,
    "a live view": """
        parts = {}
        values = parts.values()
        parts["model"] = model.requires_grad_(False)
        for part in values:
            part.requires_grad_(True)
        model(x).sum().backward()
    """,
    "an enumeration's alias": """
        import enum
        class Mode(enum.Enum):
            TRAIN = 1
            FIT = 1
        with torch.set_grad_enabled(Mode.FIT is Mode.TRAIN):
            loss = model(x).sum()
        loss.backward()
    """,
    "a closed generator": """
        def stream():
            with torch.no_grad():
                yield x
        items = stream()
        next(items)
        items.close()
        model(x).sum().backward()
    """,
    "identities": """
        loss, seen = model(x).sum(), set()
        for each in (loss, loss):
            if id(each) not in seen:
                seen.add(id(each))
                each.backward()
    """,
    "a small cache": """
        import functools
        @functools.lru_cache(maxsize=1)
        def loss(index):
            return model(batches[index]).sum()
        for index in (0, 1, 0):
            loss(index).backward()
    """,
    "a protocol": """
        import typing
        @typing.runtime_checkable
        class Detachable(typing.Protocol):
            def detach(self): ...
        y = model(x)
        if isinstance(y, Detachable):
            y = y.detach()
        y.numpy()
    """,
    "a guessed switch": """
        import re
        for name, weight in model.named_parameters():
            weight.requires_grad = bool(re.match("2", name)) or name == "head"
        model[0].weight.zero_()
    """,
    "an order that we cannot tell": """
        import dataclasses
        @dataclasses.dataclass(order=True)
        class Job:
            rank: int
            keeps: bool
        loss = model(x).sum()
        for job in sorted([Job(1, False), Job(0, True)]):
            loss.backward(retain_graph=job.keeps)
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_error(name):
    check_no_error(PRELUDE + textwrap.dedent(PROGRAMS[name]))


def test_the_last_layer_of_a_long_loop_is_the_last():
    check("""
        layers = []
        for index in range(200):
            layers.append(nn.Linear(2, 2))
            if index != 199:
                layers.append(nn.ReLU())
        y = nn.Sequential(*layers)(torch.rand(2))
        y += 1
        y.sum().backward()
    """)
