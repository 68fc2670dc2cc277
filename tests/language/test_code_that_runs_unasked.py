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
    "a hook on a weight that we do not list": """
        class Recurrent(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell, self.state = nn.GRUCell(4, 4), None
                self.cell.weight_hh.register_hook(self.clear)
            def clear(self, gradient):
                self.state = None
            def forward(self, batch):
                self.state = self.cell(batch, self.state)
                return self.state
        recurrent = Recurrent()
        for batch in batches:
            recurrent(batch).sum().backward()
    """,
    "a hook that `grad` calls": """
        kept = [model(x)]
        kept[0].register_hook(lambda gradient: kept.insert(0, kept[0].detach()))
        torch.autograd.grad(kept[0].sum(), model[0].weight)
        kept[0].numpy()
    """,
    "an action of the user's own": """
        import argparse
        class Evaluate(argparse.Action):
            def __call__(self, parser, options, *details):
                options.records = False
        parser = argparse.ArgumentParser()
        parser.set_defaults(records=True)
        parser.add_argument("--evaluate", action=Evaluate, nargs=0)
        options = parser.parse_args(["--evaluate"])
        with torch.set_grad_enabled(options.records):
            model(x).numpy()
    """,
    "a reflected operator": """
        class Meter:
            def __radd__(self, value):
                return value.detach()
        (model(x) + Meter()).numpy()
    """,
    "a subclass's reflected operator": """
        class Term:
            def __add__(self, other):
                return model(x)
        class Metric(Term):
            def __radd__(self, other):
                return model(x).detach()
        (Term() + Metric()).numpy()
    """,
    "a patched step": """
        from unittest import mock
        loss = model(x).sum()
        with mock.patch.object(optimizer, "step"):
            loss.backward(retain_graph=True)
            optimizer.step()
        loss.backward()
    """,
    "the collector's objects": """
        import gc
        y = model(x).exp()
        for each in gc.get_objects():
            if each is y:
                each.detach_()
        y.numpy()
    """,
    "a trace": """
        def show(batch):
            y = batch.exp()
            if not torch.jit.is_tracing():
                y.numpy()
            return y
        torch.jit.trace(show, x, check_trace=False)(model(x))
    """,
    "an exit that swallows": """
        class Expecting:
            def __enter__(self):
                pass
            def __exit__(self, kind, error, trace):
                return "numpy" in str(error)
        with Expecting():
            model(x).numpy()
    """,
    "a return that swallows": """
        def export():
            try:
                model(x).numpy()
            finally:
                return None
        export()
    """,
    "a layer that a long loop left out": """
        layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(40)).requires_grad_(False)
        layers[23].requires_grad_(True)
        for layer in layers:
            x = layer(x)
        x.sum().backward()
    """,
    "a custom backward": """
        cache = {}
        class Invalidate(torch.autograd.Function):
            @staticmethod
            def forward(context, value):
                return value.clone()
            @staticmethod
            def backward(context, gradient):
                cache.clear()
                return gradient
        for batch in batches:
            if not cache:
                cache["weight"] = Invalidate.apply(model[0].weight.exp())
            (batch @ cache["weight"]).sum().backward()
    """,
    "an ordered dict's own setter": """
        from collections import OrderedDict
        class Log(OrderedDict):
            def __setitem__(self, key, value):
                super().__setitem__(key, value.detach())
        log = Log(first=model(x))
        log.update(second=model(x))
        log["first"].numpy(), log["second"].numpy()
    """,
    "a guessed branch that replaces the loss": """
        loss = model(x).sum()
        for batch in batches:
            loss.backward()
            for _ in range(2):
                trial = model(batch).sum()
                if trial < 1e9:
                    loss = trial
                    break
    """,
    "a helper's guessed branch": """
        import os
        def plain(value):
            if "NO SUCH NAME" not in os.environ:
                return value.detach()
            return value
        plain(model(x)).numpy()
    """,
    "a scripted function": """
        @torch.jit.script
        def plain(value):
            return value if not torch.jit.is_scripting() else value.detach()
        plain(model(x)).numpy()
    """,
    "a comprehension in a class's body": """
        y = x
        class Report:
            y, rounds = model(x), 2
            arrays = [y.numpy() for _ in range(rounds)]
    """,
    "a generator that is decorated with a mode": """
        @torch.no_grad()
        def samples():
            for batch in batches:
                yield model(batch)
        for sample in samples():
            sample.numpy()
        model(x).sum().backward()
    """,
    "a field's converter": """
        import attrs
        @attrs.define
        class Record:
            value: torch.Tensor = attrs.field(converter=torch.Tensor.detach)
        record = Record(x)
        record.value = model(x)
        record.value.numpy()
    """,
    "a dataclass's own setter": """
        import dataclasses
        @dataclasses.dataclass
        class Record:
            value: torch.Tensor
            def __setattr__(self, name, value):
                object.__setattr__(self, name, value.detach())
        Record(model(x)).value.numpy()
    """,
    "a class that a decorator registers": """
        import abc
        class Learning(abc.ABC):
            pass
        @Learning.register
        class Term:
            pass
        with torch.set_grad_enabled(isinstance(Term(), Learning)):
            loss = model(x).sum()
        loss.backward()
    """,
    "a text that resets": """
        class Meter:
            total = 0
            def __str__(self):
                self.total = 0
                return "reset"
        meter = Meter()
        for batch in batches:
            meter.total = meter.total + model(batch).sum()
            meter.total.backward()
            f"{meter}"
    """,
    "hooks that are cleared": """
        from collections import OrderedDict
        model.register_forward_hook(lambda module, inputs, output: output.detach())
        model._forward_hooks = OrderedDict()
        model(x).sum().backward()
    """,
    "a function that NumPy calls": """
        import numpy as np
        losses = []
        np.vectorize(lambda index: losses.append(model(batches[index]).sum()))(np.arange(3))
        sum(losses, torch.zeros(())).backward()
    """,
    "a class that sees each read": """
        class Record:
            def __getattribute__(self, name):
                return object.__getattribute__(self, name).detach()
        record = Record()
        record.output = model(x)
        record.output.numpy()
    """,
    "hooks on one saved tensor": """
        y = model(x).exp()
        y.grad_fn._raw_saved_result.register_hooks(torch.clone, lambda saved: saved)
        y += 1
        y.sum().backward()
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
