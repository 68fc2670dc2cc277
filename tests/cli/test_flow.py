"""`tapecheck flow`, and the line with which `check` ends."""

import json
import re
import textwrap
from pathlib import Path

import pytest

import oracle
from command import tapecheck
from snippets import IMPORTS, SETUPS
from tapecheck.interpreter.values.gaps import CATALOGUE
from tapecheck.workspace.workspace import Workspace  # noqa: F401 (it loads every kind of gap)
from trees import notebook_text, plant

GAN = """\
import torch
from torch import nn
generator, critic = nn.Linear(4, 4), nn.Linear(4, 1)
features = nn.Linear(4, 4).requires_grad_(False)
generator_optimizer = torch.optim.SGD(generator.parameters(), lr=0.1)
critic_optimizer = torch.optim.SGD(critic.parameters(), lr=0.1)
for real in torch.rand(3, 2, 4):
    fake = generator(torch.rand(2, 4))
    critic_optimizer.zero_grad()
    (critic(fake.detach()).mean() - critic(real).mean()).backward()
    critic_optimizer.step()
    fooling = -critic(fake).mean()
    likeness = (features(fake) - features(real)).square().mean()
    generator_optimizer.zero_grad()
    (fooling + 0.1 * likeness).backward()
    generator_optimizer.step()
"""
TRAINING = IMPORTS + textwrap.dedent(SETUPS["training"])


def flow(folder, files, *paths):
    done = tapecheck(plant(folder, files), "flow", "--output-format", "json", *paths)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def script(body):
    return {"train.py": TRAINING + textwrap.dedent(body)}


def test_a_gan(tmp_path):
    outcome = oracle.run(plant(tmp_path, {"gan.py": GAN}) / "gan.py")
    assert outcome.message == ""
    assert outcome.names["features"].weight.grad is None
    done = tapecheck(tmp_path, "flow")
    assert (done.returncode, done.stderr) == (0, "Followed 2 of 2 backward calls.\n")
    assert done.stdout == textwrap.dedent("""\
        gan.py:10:5: followed: (critic(fake.detach()).mean() - critic(real).mean()).backward()
          term:   critic(fake.detach()).mean()  trains critic
          term:   critic(real).mean()           trains critic
          cut:    generator: `fake.detach()` detaches it, on line 10
          step:   critic_optimizer updates critic, on line 11

        gan.py:15:5: followed: (fooling + 0.1 * likeness).backward()
          term:   fooling   trains generator; passes through critic
          term:   likeness  trains generator
          frozen: features
          step:   generator_optimizer updates generator, on line 16

    """)


def test_json_has_the_place_the_status_and_the_terms(tmp_path):
    _, entry = flow(tmp_path, {"gan.py": GAN})
    place = [entry[key] for key in ("path", "cell", "line", "end_line", "status", "gaps")]
    assert place == ["gan.py", None, 15, 15, "followed", []]
    terms = [(term["text"], term["trains"]) for term in entry["terms"]]
    assert terms == [("fooling", ["generator"]), ("likeness", ["generator"])]


def test_modules_have_the_names_of_the_place(tmp_path):
    text = """
        class Learner:
            def __init__(self, convnet):
                self.encoder, self.head = convnet, nn.Linear(4, 1)
                self.optimizer = torch.optim.SGD(self.encoder.parameters(), lr=0.1)
            def update(self, batch):
                self.head(self.encoder(batch)).sum().backward()
                self.optimizer.step()
        Learner(model).update(x)
    """
    [entry] = flow(tmp_path, script(text))
    [term], [step] = entry["terms"], entry["steps"]
    assert (term["trains"], term["passes_through"]) == (["self.encoder"], ["self.head"])
    assert step["optimizer"] == "self.optimizer"


def test_a_module_is_frozen_only_as_a_whole(tmp_path):
    text = """
        net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        for name, weight in net.named_parameters():
            weight.requires_grad = name == "1.bias"
        net(x).sum().backward()
    """
    [entry] = flow(tmp_path, script(text))
    assert entry["frozen"] == ["net[0]"]
    assert "weight" not in entry["terms"][0]["trains"]


def test_a_running_total_is_not_the_name_of_its_first_term(tmp_path):
    text = """
        total = 0
        total = total + model(x).sum()
        total.backward()
    """
    [entry] = flow(tmp_path, script(text))
    assert [term["text"] for term in entry["terms"]] == ["model(x).sum()"]


IDLE = """\
import torch
from torch import nn
encoder, decoder, spare = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
optimizer = torch.optim.SGD(nn.ModuleList([encoder, decoder, spare]).parameters(), lr=0.1)
for x in torch.rand(3, 2, 4):
    mean = encoder(x)
    code = torch.distributions.Normal(mean, 1.0).sample()
    error = (decoder(code) - x).square().mean()
    prior = mean.square().mean().item()
    size = torch.tensor(code.norm().item(), requires_grad=True)
    optimizer.zero_grad()
    (error + 0.1 * prior + size).backward()
    optimizer.step()
"""


def test_what_does_not_learn(tmp_path):
    names = oracle.run(plant(tmp_path, {"vae.py": IDLE}) / "vae.py").names
    modules = ("encoder", "decoder", "spare")
    assert [name for name in modules if names[name].weight.grad is not None] == ["decoder"]
    assert tapecheck(tmp_path, "flow").stdout == textwrap.dedent("""\
        vae.py:12:5: followed: (error + 0.1 * prior + size).backward()
          term:   error        trains decoder
          term:   0.1 * prior  trains nothing: {item} turns it into plain numbers, on line 9
          term:   size         trains nothing: {sample} draws without a graph, on line 7
          cut:    encoder: {sample} draws without a graph, on line 7
          unused: spare
          step:   optimizer updates decoder, on line 13

    """).format(
        item="`mean.square().mean().item()`",
        sample="`torch.distributions.Normal(mean, 1.0).sample()`",
    )
    [entry] = flow(tmp_path, {})
    assert [term["text"] for term in entry["terms"]] == ["error", "size"]
    dead = [(term["text"], term["cut"]["line"]) for term in entry["dead_terms"]]
    assert dead == [("0.1 * prior", 9), ("size", 7)]
    assert [(part["modules"], part["cut"]["line"]) for part in entry["cut_off"]] == [
        (["encoder"], 7)
    ]
    assert entry["unused"] == ["spare"]


def test_a_gap_may_hide_the_use_of_a_weight(tmp_path):
    [entry] = flow(tmp_path, {"vae.py": "import zoo\n" + IDLE.replace("(error", "(zoo.f(error)")})
    assert (entry["status"], entry["cut_off"], entry["unused"]) == ("partial", [], [])
    assert [term["text"] for term in entry["dead_terms"]] == ["0.1 * prior"]


def test_what_learns_in_some_rounds_or_from_another_backward_is_not_idle(tmp_path):
    text = """
        heads = nn.ModuleList([nn.Linear(4, 1), nn.Linear(4, 1)])
        by = torch.optim.SGD([*model.parameters(), *heads.parameters()], lr=0.1)
        for step in range(2):
            by.zero_grad()
            size = model(x).norm()
            (heads[0](x).sum() + (size.detach() if step else size)).backward()
            heads[1](x).sum().backward()
            by.step()
    """
    first, second = flow(tmp_path, script(text))
    assert [term["trains"] for term in first["terms"]] == [["heads[0]"], ["model"]]
    assert [first[key] for key in ("dead_terms", "cut_off", "unused")] == [[], [], []]
    assert "heads[0]" not in second["unused"]


def test_a_helper_is_told_for_each_of_its_callers(tmp_path):
    text = """
        head = nn.Linear(4, 1)
        def update(loss, by):
            by.zero_grad()
            loss.backward()
            by.step()
        update(model(x).sum(), optimizer)
        update(head(x).sum(), torch.optim.SGD(head.parameters(), lr=0.1))
    """
    [entry] = flow(tmp_path, script(text))
    assert sorted(term["trains"] for term in entry["terms"]) == [["head"], ["model"]]


def test_the_models_of_earlier_folds_are_not_told(tmp_path):
    text = """
        for fold in range(3):
            net = nn.Linear(4, 1)
            by = torch.optim.SGD(net.parameters(), lr=0.1)
            net(x).sum().backward()
            by.step()
    """
    [entry] = flow(tmp_path, script(text))
    assert [(step["optimizer"], step["updates"]) for step in entry["steps"]] == [("by", ["net"])]


def test_two_optimizers_apply_one_gradient(tmp_path):
    text = """
        other = torch.optim.SGD(model.parameters(), lr=0.1)
        model(x).sum().backward()
        optimizer.step()
        other.step()
    """
    [entry] = flow(tmp_path, script(text))
    assert [step["optimizer"] for step in entry["steps"]] == ["optimizer", "other"]


def test_weights_that_the_code_updates_itself(tmp_path):
    text = """
        w = torch.rand(4, requires_grad=True)
        (x @ w).sum().backward()
        with torch.no_grad():
            w -= 0.1 * w.grad
    """
    [entry] = flow(tmp_path, script(text))
    assert [(step["optimizer"], step["updates"]) for step in entry["steps"]] == [(None, ["w"])]


@pytest.mark.parametrize(
    "body, status, kind, blamed",
    [
        ("import data\nmodel(data.load()).sum().backward()", "followed", None, None),
        ("import zoo\nnet = zoo.build()\nnet(x).sum().backward()", "partial", "unseen-library", 2),
        ("import zoo\nzoo.loss(model(x)).backward()", "partial", "unseen-library", 2),
        (
            "import zoo\nby = zoo.Lion(model.parameters())\nmodel(x).sum().backward()\nby.step()",
            "partial",
            "unseen-library",
            2,
        ),
        ("def fit(net):\n    net(x).sum().backward()", "partial", "unseen-argument", 1),
        ("if 1 > 2:\n    model(x).sum().backward()", "unreached", "branch-not-taken", 1),
        ("raise SystemExit\nmodel(x).sum().backward()", "unreached", "raised", 1),
        (
            "def outer():\n    def inner():\n        model(x).sum().backward()",
            "unreached",
            "not-called",
            2,
        ),
    ],
)
def test_status_and_the_gap_to_blame(tmp_path, body, status, kind, blamed):
    [entry] = flow(tmp_path, script(body))
    gaps = [(gap["kind"], gap["line"] - TRAINING.count("\n")) for gap in entry["gaps"]]
    assert (entry["status"], gaps) == (status, [(kind, blamed)] if kind else [])


def test_a_helper_is_told_once_from_the_script_that_calls_it(tmp_path):
    files = script("from steps import update\nupdate(model(x).sum(), optimizer)")
    files["steps.py"] = "def update(loss, by):\n    loss.backward()\n    by.step()\n"
    for paths in ([], ["steps.py"]):
        [entry] = flow(tmp_path, files, *paths)
        assert (entry["path"], entry["status"]) == ("steps.py", "followed")
    assert flow(tmp_path, files, "train.py") == []


def test_a_hidden_backward_is_told_where_it_starts_or_at_the_hook(tmp_path):
    files = {
        "task.py": textwrap.dedent("""\
            import lightning, torch
            class Task(lightning.LightningModule):
                def __init__(self):
                    super().__init__()
                    self.encoder = torch.nn.Linear(4, 4)
                def training_step(self, batch, index):
                    error = self.encoder(batch).square().mean()
                    return error
                def configure_optimizers(self):
                    return torch.optim.SGD(self.parameters())
        """),
        "fit.py": "import lightning\nfrom task import Task\nlightning.Trainer().fit(Task())\n",
    }
    for paths, place in (([], ("fit.py", 3)), (["task.py"], ("task.py", 6))):
        [entry] = flow(tmp_path, files, *paths)
        assert (entry["path"], entry["line"], entry["status"]) == (*place, "followed")
        assert [(t["text"], t["trains"]) for t in entry["terms"]] == [("error", ["self.encoder"])]
        assert [step["optimizer"] for step in entry["steps"]] == ["an optimizer"]


def test_a_notebook(tmp_path):
    [entry] = flow(tmp_path, {"a.ipynb": notebook_text(TRAINING, "model(x).sum().backward()")})
    assert (entry["cell"], entry["line"], entry["status"]) == (3, 1, "followed")


def test_a_finding_is_no_failure_but_an_unreadable_file_is(tmp_path):
    plant(tmp_path, script("loss = model(x).sum()\nloss.backward()\nloss.backward()"))
    assert tapecheck(tmp_path, "flow").returncode == 0
    assert tapecheck(tmp_path, "flow", "missing.py").returncode == 2


@pytest.mark.parametrize(
    "body, ending",
    [
        ("print('hi')", "Saw no backward call."),
        ("model(x).sum().backward()", "Followed 1 of 1 backward call."),
        (
            "model(x).sum().backward()\nbuild()(x).backward()",
            "Followed 1 of 2 backward calls; `tapecheck flow` says why.",
        ),
    ],
)
def test_check_says_how_much_it_followed(tmp_path, body, ending):
    done = tapecheck(plant(tmp_path, script(body)), "check")
    assert done.stderr.splitlines() == ["Found nothing in 1 file.", ending]


def test_the_page_lists_every_kind_of_gap():
    page = (Path(__file__).parents[2] / "docs/gaps.md").read_text("utf-8")
    kinds = page.partition("## Kinds of gap")[2]
    assert sorted(re.findall(r"(?m)^\| `([a-z-]+)` \|", kinds)) == sorted(CATALOGUE)
