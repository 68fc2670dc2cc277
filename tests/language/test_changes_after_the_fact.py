"""Working programs that change a value after we read it, or compare values by their contents."""

import textwrap

import pytest

from snippets import check, check_no_error

PRELUDE = "#- use training\n"
PROGRAMS = {
    "a dict behind its view": """
        outputs = {"first": model(x)}
        values = outputs.values()
        outputs["first"] = outputs["first"].detach()
        for value in values:
            value.numpy()
    """,
    "a function's defaults": """
        def learn(loss, keeps=False):
            loss.backward(retain_graph=keeps)
        learn.__defaults__ = (True,)
        learn(loss := model(x).sum())
        learn(loss)
    """,
    "a weight's size": """
        head = nn.Linear(4, 3, bias=False)
        head.weight.data = head.weight.data[:1]
        head(x[0]).backward()
    """,
    "a memo": """
        import copy
        y = model(x)
        copy.deepcopy([y], {id(y): y})
    """,
    "an entry under a key that is not known": """
        import os
        cache = {"output": model(x)}
        cache.pop(os.environ.get("STALE", "output"), None)
        cache.get("output", x).numpy()
    """,
    "cached properties, found by their type": """
        from functools import cached_property
        class Kernel:
            @cached_property
            def weight(self):
                return model[0].weight.exp()
        kernel = Kernel()
        for batch in batches:
            (batch @ kernel.weight).sum().backward()
            for name, value in vars(Kernel).items():
                if isinstance(value, cached_property):
                    vars(kernel).pop(name)
    """,
    "parameters that are used up": """
        parameters = model.parameters()
        sum(parameter.numel() for parameter in parameters)
        for parameter in parameters:
            parameter.requires_grad = False
        model(x).sum().backward()
    """,
    "a layer's setting": """
        layer, image = nn.Conv2d(1, 2, 3, padding=1), torch.rand(1, 1, 5, 5)
        layer.padding_mode = "circular"
        loss = layer(image).sum()
        image.mul_(0.5)
        loss.backward()
    """,
    "a layer's memory format": """
        layer = nn.Conv2d(3, 4, 1).to(memory_format=torch.channels_last)
        flat = layer(torch.rand(2, 3, 5, 5)).sigmoid().flatten(1)
        flat -= 0.5
        flat.sum().backward()
    """,
    "a converted buffer": """
        model.register_buffer("scale", torch.ones(4))
        loss = (model(x) * model.scale).sum()
        model.double().scale.mul_(2)
        model.float()
        loss.backward()
    """,
    "an optimizer's state": """
        optimizer = torch.optim.Adam(model.parameters())
        loss = model(x).sum()
        for batch in batches:
            if optimizer.state:
                loss = model(batch).sum()
            loss.backward()
            optimizer.step()
    """,
    "a list that is multiplied in place": """
        terms = alias = []
        for batch in batches:
            terms.append(model(batch).sum())
            sum(terms).backward()
            alias *= 0
    """,
    "a record that is copied": """
        import dataclasses
        @dataclasses.dataclass
        class Batch:
            inputs: torch.Tensor
        loss = model(x).sum()
        dataclasses.asdict(Batch(x))["inputs"].zero_()
        loss.backward()
    """,
    "a cache that tells types apart": """
        import functools
        loss_at = functools.lru_cache(typed=True)(lambda scale: model(x * scale).sum())
        loss_at(1).backward()
        loss_at(1.0).backward()
    """,
    "one of a recurrent layer's weights": """
        layer, weight = nn.GRU(4, 4).requires_grad_(False), torch.rand(12, 4, requires_grad=True)
        del layer.weight_hh_l0
        layer.weight_hh_l0 = F.dropout(weight)
        layer(batches)[0].sum().backward()
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_no_error(name):
    check_no_error(PRELUDE + textwrap.dedent(PROGRAMS[name]))


@pytest.mark.parametrize(
    "change",
    ['sys.argv = ["", "--keep"]', 'sys.argv.append("--keep")', 'sys.argv[1:] = ["--keep"]'],
)
def test_a_program_sets_its_own_command_line(change):
    check_no_error(f"""
        #- use training
        import argparse, sys
        {change}
        parser = argparse.ArgumentParser()
        parser.add_argument("--keep", action="store_true")
        options = parser.parse_args()
        loss = model(x).sum()
        loss.backward(retain_graph=options.keep)
        loss.backward()
    """)


@pytest.mark.parametrize(
    "truth",
    [
        "Mode(1) == Mode(1)",
        "Mode(1) in [Mode(1)]",
        "not Anything() != Anything()",
        "{1: 2} == {1: 2}",
        'Reduction.MEAN == "mean"',
        "isinstance(model, Resettable)",
        "SimpleNamespace(a=1) == SimpleNamespace(a=1)",
    ],
)
def test_other_objects_can_be_equal(truth):
    check_no_error(f"""
        #- use training
        import abc, enum
        from dataclasses import dataclass
        from types import SimpleNamespace
        class Reduction(enum.StrEnum):
            MEAN = enum.auto()
        class Resettable(abc.ABC):
            @classmethod
            def __subclasshook__(cls, other):
                return True
        @dataclass
        class Mode:
            number: int
        class Anything:
            def __eq__(self, other):
                return True
        y = model(x)
        if {truth}:
            y = y.detach()
        y.numpy()
    """)


def test_plain_objects_are_equal_only_to_themselves():
    check("""
        #- use training
        class Mode:
            pass
        y = model(x)
        if Mode() == Mode():
            y = y.detach()
        y.numpy()  # error: needs-detach
    """)
