"""A loop that stops because its rounds are alike shows what it does without that shortcut."""

import random
import sys
from textwrap import dedent, indent

import pytest

from configured import analysed
from snippets import IMPORTS, check
from tapecheck.interpreter import limits
from tapecheck.interpreter.values import gaps
from tapecheck.workspace.workspace import Workspace
from tests.properties.rewriting import CASES, generated

PLAIN = dict.fromkeys(("ALIKE_ROUNDS", "ALIKE_EXECUTIONS", "THOROUGH_STEPS"), sys.maxsize)
# Small programs come to the shortcuts of long runs only if those begin at once.
EAGER = {name: getattr(limits, name) for name in PLAIN} | {"THOROUGH_STEPS": 0}
LITTLE_IS_CHEAP = {"CHEAP_LOOP_STEPS": 40}

SETUP = """
layers = nn.ModuleList([nn.Linear(4, 4), nn.Dropout(), nn.Linear(4, 4), nn.Tanh()])
optimizer = torch.optim.SGD(layers.parameters(), lr=0.1)
batches = torch.utils.data.DataLoader(torch.rand(2000, 4), batch_size=2)
state, total, done = torch.zeros(4), 0, 0
penalty = layers[0].weight.square().sum()
def forward(x):
    for layer in layers:
        x = layer(x)
    return {"out": x}
def validate():
    layers.eval()
    with torch.no_grad():
        for x in batches:
            for _ in range(20):
                x = forward(x)["out"]
    return x
"""
GUARDS = (
    *("step % 5 == 0", "(step + 1) % 10 == 0", "step % 100 == 0 or step == 999", "done % 40 == 0"),
    *("step % 10 == 9 or step + 1 == len(batches)", "done > 60", "epoch > 1", "step == 7", "True"),
)
ARMS = (
    *("total += loss.item()", "validate(); layers.train()", "state = state.detach()"),
    *("validate()", "total = total + loss", "loss = loss + penalty", "out.mul_(2)", "out.numpy()"),
    *("state = out.sum(0)", "validate().sum().backward()", "layers.requires_grad_(False)"),
    "loss = loss + validate().sum(); layers.train()",
)


def nest(seed):
    """Epochs of batches with guards, some of them out of reach, and validation in between."""
    dice = random.Random(seed)
    guarded = [f"if {dice.choice(GUARDS)}:\n    {dice.choice(ARMS)}" for _ in range(2)]
    body = [
        "done += 1",
        'out = forward(batch + state)["out"]',
        "loss = out.square().sum()",
        guarded[0],
        "loss.backward()",
        f"if {dice.choice(GUARDS)}:\n    optimizer.step(); optimizer.zero_grad()",
        guarded[1],
    ]
    epoch = ["for step, batch in enumerate(batches):", indent("\n".join(body), "    ")]
    epoch.append(dice.choice(("validate(); layers.train()", "validate()", "pass")))
    return f"{IMPORTS}{SETUP}for epoch in range(50):\n" + indent("\n".join(epoch), "    ") + "\n"


PROGRAMS = {
    "cases": lambda: [case.read_text("utf-8") for case in CASES],
    "generated": lambda: generated("loops", 80),
    "nests": lambda: [nest(seed) for seed in range(80)],
}


@pytest.fixture
def under(monkeypatch):
    def apply(values):
        for name, value in values.items():
            monkeypatch.setattr(limits, name, value)

    return apply


def told(text, folder):
    (path := folder / "main.py").write_text(text, encoding="utf-8")
    report = Workspace([folder]).check(path)
    findings = {(f.rule, f.severity, f.culprit.span.start, f.message) for f in report.findings}
    return findings, [backward.status for backward in report.backwards]


@pytest.mark.parametrize("kind", PROGRAMS)
def test_the_shortcuts_change_no_finding_and_no_status(kind, under, tmp_path):
    under(LITTLE_IS_CHEAP)
    found = 0
    for text in PROGRAMS[kind]():
        under(PLAIN)
        expected = told(text, tmp_path)
        under(EAGER)
        assert told(text, tmp_path) == expected, text
        found += bool(expected[0])
    assert found >= 10


SPARED = {
    "ALIKE_ROUNDS": """
        for step, batch in enumerate(batches):
            forward(batch)["out"].sum().backward()
            if step % 10 == 0 or step == 999:
                state = state.detach()
    """,
    "ALIKE_EXECUTIONS": """
        for epoch in range(50):
            layers[0](state).sum().backward()
            validate()
    """,
    "THOROUGH_STEPS": "validate()",
}


@pytest.mark.parametrize("limit", SPARED)
def test_each_shortcut_spares_steps(limit, under, tmp_path):
    def steps():
        return analysed(tmp_path, IMPORTS + SETUP + dedent(SPARED[limit])).run.vm.steps

    under(LITTLE_IS_CHEAP | PLAIN)
    plain = steps()
    under({limit: EAGER[limit]})
    assert steps() < 0.9 * plain


def test_a_guard_that_a_later_epoch_reaches_is_still_sought():
    check("""
        #- use training
        done = 0
        for epoch in range(3):
            for step in range(20):
                done += 1
                loss = model(x).sum()
                loss.backward()  # error: backward-twice
                if done % 10 == 0:
                    model.zero_grad()
                if done % 30 == 0:
                    loss.backward()
    """)


def test_a_long_run_goes_on_past_a_loop_whose_guards_it_cannot_afford(under, tmp_path):
    under({"CHASING_STEPS": 0})
    text = IMPORTS + SETUP + dedent(SPARED["ALIKE_ROUNDS"])
    run = analysed(tmp_path, text).run
    assert run.is_complete and len(run.state.tape.passes) == 2
    assert any("further rounds" in gap.subject for gap in run.vm.gaps.of_kind(gaps.DETAIL_LIMIT))


def test_a_walk_without_a_graph_that_cannot_be_finished_ends_at_once_with_a_gap(under, tmp_path):
    text = f"""{IMPORTS}{SETUP}
outputs = [state]
with torch.no_grad():
    for position in range(400):
        outputs.append(nn.Tanh()(forward(outputs[position])["out"]))
layers[0](outputs[0]).sum().backward()
"""
    under(LITTLE_IS_CHEAP | PLAIN | {"WALKING_LOOP_STEPS": 5000})
    plain, expected = analysed(tmp_path, text).run, told(text, tmp_path)
    under(EAGER)
    short = analysed(tmp_path, text)
    assert short.run.vm.steps < plain.vm.steps / 5
    assert ("detail-limit", "5,000 steps in a loop") in short.gaps
    assert told(text, tmp_path) == expected
