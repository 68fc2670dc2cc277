"""The tape is followed through the user's own modules."""

import pytest

import oracle
from snippets import IMPORTS, check
from tapecheck.runs.limits import MOST_CALLERS
from tapecheck.source.text import SourceText
from tapecheck.workspace.workspace import Workspace
from trees import plant

SAVES = IMPORTS + "def activate(x):\n    return x.tanh()\n"
SAVES_NOTHING = IMPORTS + "def activate(x):\n    return x + 1\n"
WRITES = (
    IMPORTS
    + """
from model import activate
y = activate(torch.ones(3, requires_grad=True))
y += 1
y.sum().backward()
"""
)


def rules(workspace, path):
    report = workspace.check(path)
    assert not report.notes
    return [finding.rule for finding in report.findings]


@pytest.mark.parametrize(
    ("importing", "name"),
    [
        ("from layers import activate", "activate"),
        ("from layers import activate as squash", "squash"),
        ("from layers import *", "activate"),
        ("import layers", "layers.activate"),
        ("import nets.blocks.basic", "nets.blocks.basic.activate"),
        ("import nets.blocks.basic as basic", "basic.activate"),
        ("from nets.blocks import basic", "basic.activate"),
        ("from nets import activate", "activate"),
        ("from nets.blocks.deep import activate", "activate"),
        ("sys.path.append(os.path.dirname(__file__) + '/vendor'); import extra", "extra.activate"),
    ],
)
def test_ways_to_import(importing, name):
    check(
        f"""
        import os, sys
        {importing}
        y = {name}(torch.ones(3, requires_grad=True))
      - y += 1  # error: saved-tensor-modified
      + y = y + 1
        y.sum().backward()
        #- file layers.py
        def activate(x):
            return x.tanh()
        #- file nets/__init__.py
        from .blocks.basic import *
        #- file nets/blocks/__init__.py
        #- file nets/blocks/basic.py
        __all__ = ["activate"]
        def activate(x):
            return x.sigmoid()
        #- file nets/blocks/deep.py
        from ..blocks import basic
        activate = basic.activate
        #- file vendor/extra.py
        activate = nn.ReLU()
    """,
        opened="main.py",
    )


def test_unrelated_scripts_each_have_their_own_model(tmp_path):
    files = {"model.py": SAVES, "first/model.py": SAVES, "second/model.py": SAVES_NOTHING}
    plant(tmp_path, {**files, "first/train.py": WRITES, "second/train.py": WRITES})
    workspace = Workspace([tmp_path])
    for folder, expected in ("first", ["saved-tensor-modified"]), ("second", []):
        script = tmp_path / folder / "train.py"
        assert rules(workspace, script) == expected
        assert oracle.run(script).rule == next(iter(expected), None)


@pytest.mark.parametrize(
    ("saved", "unsaved"), [(SAVES, SAVES_NOTHING), (SAVES_NOTHING, SAVES)], ids=["mended", "broken"]
)
def test_an_unsaved_buffer_wins_over_the_disk(tmp_path, saved, unsaved):
    script = plant(tmp_path, {"model.py": saved, "train.py": WRITES}) / "train.py"
    workspace = Workspace([tmp_path])
    on_disk = rules(workspace, script)
    workspace.open(SourceText(tmp_path / "model.py", unsaved))
    in_buffer = rules(workspace, script)
    assert (on_disk or [None]) == [oracle.run(script).rule]
    plant(tmp_path, {"model.py": unsaved})
    assert (in_buffer or [None]) == [oracle.run(script).rule]
    assert on_disk != in_buffer


def test_a_src_layout():
    check(
        """
        from project.layers import activate
        y = activate(torch.ones(3, requires_grad=True))
      - y += 1  # error: saved-tensor-modified
      + y = y + 1
        y.sum().backward()
        #- file src/project/__init__.py
        #- file src/project/layers.py
        def activate(x):
            return x.tanh()
    """,
        unseen="import os, sys; sys.path.append(os.path.abspath('src'))",
    )


def test_the_models_file_shows_a_bug_that_needs_its_caller():
    check(
        """
        from model import Head
      - features = nn.Linear(4, 4)(torch.rand(2, 4)).relu()
      + features = nn.Linear(4, 4)(torch.rand(2, 4))
        Head(4, 1)(features).sum().backward()
        #- file model.py
        class Head(nn.Linear):
            def forward(self, x):
                x -= 0.5  # error: saved-tensor-modified
                return super().forward(x)
    """,
        opened="model.py",
    )


def test_a_forward_that_nobody_calls():
    check(
        """
        import model
        #- file model.py
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
            def forward(self, x):
                y = F.relu(self.layer(x))
      -         y += x  # warning: saved-tensor-modified
      +         y = y + x
                return y
    """,
        unseen="from model import Net; Net()(torch.rand(2, 4)).sum().backward()",
    )


def test_a_step_inside_an_inherited_helper():
    check("""
        from agents.actor_critic import ActorCritic
        agent = ActorCritic(nn.Linear(4, 4), nn.Linear(4, 1))
        for batch in torch.rand(3, 2, 4):
            agent.learn(batch)
        #- file agents/base.py
        class Agent:
            def descend(self, optimizer, loss):
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()  # error: saved-tensor-modified
        #- file agents/actor_critic.py
        from .base import Agent
        class ActorCritic(Agent):
            def __init__(self, actor, critic):
                self.actor, self.critic = actor, critic
                self.actor_optimizer = torch.optim.Adam(actor.parameters())
                self.critic_optimizer = torch.optim.Adam(critic.parameters())
            def learn(self, states):
                critic_loss = self.critic(states).square().mean()
      -         actor_loss = -self.critic(self.actor(states)).mean()
                self.descend(self.critic_optimizer, critic_loss)
      +         actor_loss = -self.critic(self.actor(states)).mean()
                self.descend(self.actor_optimizer, actor_loss)
    """)


def test_a_setting_from_another_module():
    check("""
        import config
        from model import build
      - config.IN_PLACE = True
        build()(torch.rand(2, 4)).sum().backward()
        #- file config.py
        IN_PLACE = False
        #- file model.py
        import config
        def build():
            last = nn.ReLU(inplace=config.IN_PLACE)  # error: saved-tensor-modified
            return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), last)
    """)


def test_modules_that_import_each_other():
    check("""
        from first import outer
      - outer(torch.ones(3, requires_grad=True)).sum().backward()
      + print(outer(torch.ones(3)))
        #- file first.py
        import second
        def activate(x):
            return x.tanh()
        def outer(x):
            return second.shift(x)
        #- file second.py
        import first
        def shift(x):
            return first.activate(x).add_(1)  # error: saved-tensor-modified
    """)


def test_a_registry_filled_by_importing():
    check("""
        import blocks
        from registry import BLOCKS
      - y = BLOCKS["squash"](torch.ones(3, requires_grad=True))
      + y = BLOCKS["shift"](torch.ones(3, requires_grad=True))
        y += 1  # error: saved-tensor-modified
        y.sum().backward()
        #- file registry.py
        BLOCKS = {}
        def register(function):
            BLOCKS[function.__name__] = function
            return function
        #- file blocks.py
        from registry import register
        @register
        def squash(x):
            return x.tanh()
        @register
        def shift(x):
            return x + 1
    """)


def test_a_base_class_from_a_library():
    check("""
        from torch.nn.modules.transformer import TransformerEncoderLayer
        class Gate(TransformerEncoderLayer):
            def forward(self, x):
                y = super().forward(x).sigmoid()
      -         y *= 2  # error: saved-tensor-modified
      +         y = y * 2
                return y
        Gate(4, 2, 8)(torch.rand(3, 2, 4)).sum().backward()
    """)


def test_a_model_that_a_script_hands_to_a_loop_in_a_third_file():
    check(
        """
        import engine
        from network import Recurrent
        engine.train(Recurrent(4, 4))
        #- file engine.py
        def train(net):
            for batch in torch.rand(3, 4):
                net(batch).sum().backward()
        #- file network.py
        class Recurrent(nn.RNNCell):
            state = None
            def forward(self, x):
                self.state = super().forward(x, self.state)  # error: backward-twice
                return self.state
    """,
        opened="network.py",
    )


CARRYING_NETWORK = """
        class Network(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell, self.state = nn.RNNCell(4, 4), torch.zeros(4)

            def forward(self, x):
        -       self.state = self.cell(x, self.state)  # error: backward-twice
        +       self.state = self.cell(x, self.state.detach())
                return self.state
"""
LOOP = """
        def fit(network):
            for x in torch.rand(3, 4):
                network(x).sum().backward()
"""


def test_a_model_whose_loop_lies_behind_a_packages_exports():
    check(
        f"""
        from project import network, running
        running.fit(network.Network())
        #- file project/__init__.py
        #- file project/running/__init__.py
        from .loop import fit
        #- file project/running/loop.py{LOOP}
        #- file project/network.py{CARRYING_NETWORK}""",
        opened="project/network.py",
    )


def test_a_model_that_its_package_loads_by_name():
    check(
        f"""
        from models import create{LOOP}
        fit(create("recurrent"))
        #- file models/__init__.py
        import importlib
        def create(name):
            return importlib.import_module(f"models.{{name}}").Network()
        #- file models/recurrent.py{CARRYING_NETWORK}""",
        opened="models/recurrent.py",
    )


def test_a_loaded_model_is_not_crowded_out_by_its_neighbours():
    neighbours = "".join(
        f"#- file models/other{n}.py\n        from . import create\n"
        "        def update(loss):\n            loss.backward()\n        "
        for n in range(MOST_CALLERS)
    )
    check(
        f"""
        from running.training import start
        start()
        #- file running/training.py
        from models import create{LOOP}
        def start():
            fit(create("recurrent"))
        #- file models/__init__.py
        import importlib
        def create(name):
            return importlib.import_module(f"models.{{name}}").Network()
        {neighbours}#- file models/recurrent.py{CARRYING_NETWORK}""",
        opened="models/recurrent.py",
    )
