"""Conditions that cannot be evaluated, but are not independent either."""

import pytest

from snippets import check


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("chance < 0.3", "chance > 0.7"),
        ("chance > 0.5", "not chance > 0.2"),
        ("done", "not done.item()"),
        ("ended or cut", "not (ended | cut)"),
        ("isinstance(target, list)", "isinstance(target, dict)"),
    ],
)
def test_conditions_that_exclude_each_other(first, second):
    check(f"""
        import io, json, random
        #- use training
        rows = json.load(io.StringIO("[[[], true, false], [{{}}, false, false]]"))
        for target, ended, cut in rows * 5:
            y, chance, done = model(x), random.random(), torch.rand(()) < 0.5
            if {first}:
                y.sum().backward()
            if {second}:
                y.mean().backward()
    """)


def test_ranges_that_overlap():
    check("""
        import io, json
        #- use training
        y, chance = model(x), json.load(io.StringIO("0.5"))
        if chance < 0.7:
            y.sum().backward()  # warning: backward-twice
        if chance > 0.3:
            y.mean().backward()
    """)


@pytest.mark.parametrize(
    "override",
    [
        "[setattr(options, key, value) for key, value in settings.items()]",
        "options.__dict__.update(settings)",
        "options = parser.set_defaults(**settings) or parser.parse_args([])",
        "options = Options(**settings)",
    ],
)
def test_a_default_that_a_configuration_file_replaces(override):
    check(f"""
        import argparse, dataclasses, io, json
        @dataclasses.dataclass
        class Options:
            weight: int = 0
        parser = argparse.ArgumentParser()
        parser.add_argument("--weight", type=int, default=0)
        options, settings = Options(), json.load(io.StringIO('{{"weight": 1}}'))
      + {override}
        #- use leaves
        loss = torch.zeros(())
        if options.weight:
            loss = loss + a.sum()
        loss.backward()  # error: no-graph
    """)


def test_a_cure_that_hangs_on_a_configuration_file_is_named():
    checked = check("""
        import io, json
        #- use recurrence
        def train(state, truncate=False):
            for batch in batches:
                state = cell(batch, state)  # warning: backward-twice
                update(state.sum())
                if truncate:
                    state = state.detach()
        train(state, **json.load(io.StringIO("{}")))
    """)
    assert "`truncate` is false" in checked.message


@pytest.mark.parametrize(
    "hook",
    [
        "layer.bias.register_hook(lambda gradient: cache.clear())",
        "layer.register_full_backward_hook(lambda *_: cache.clear())",
    ],
)
def test_a_cache_that_a_backward_hook_clears(hook):
    check(f"""
        layer, cache = nn.Linear(4, 4), {{}}
      + {hook}
        for _ in range(3):
            if "y" not in cache:
                cache["y"] = layer(torch.rand(4)).exp()  # error: backward-twice
            cache["y"].sum().backward()
    """)


def test_the_opposite_of_an_unseen_switch_is_as_unseen():
    check(
        """
        layer = nn.Linear(4, 1).requires_grad_(not settings["freeze"])
        layer(torch.rand(4)).sum().backward()
        """,
        unseen="settings = {'freeze': False}",
    )
