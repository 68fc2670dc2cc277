"""The first answer to an edit: which run it makes, and how little of it."""

import threading

import pytest

import oracle
from tapecheck.runs import running
from tapecheck.source.text import SourceText
from tapecheck.workspace.exploring import entry_runs
from tapecheck.workspace.workspace import Cancelled, Depth, Workspace
from tests.lsp.programs import DEEP, DEEP_SHOWN, DEEP_TWICE
from trees import plant

PLAIN_TWICE = DEEP.replace("    error.backward()\n", "    error.backward(); error.backward()\n")


class Typing:
    def __init__(self, folder, files):
        self.path = plant(folder, files) / "main.py"
        self.workspace = Workspace([folder])
        self.first = self.type(files["main.py"], Depth.FIRST)

    def type(self, text, depth=Depth.GLANCE):
        self.workspace.open(SourceText(self.path, text))
        report = self.workspace.check(self.path, depth)
        self.workspace.expect_another_edit(self.path)
        return report.depth, [finding.rule for finding in report.findings]


@pytest.fixture
def started(monkeypatch):
    runs, start = [], running.start
    monkeypatch.setattr(running, "start", lambda *given: runs.append(start(*given)) or runs[-1])
    return runs


def test_an_edit_in_the_loop_neither_builds_the_model_nor_ends_the_run(tmp_path, started):
    typing = Typing(tmp_path, {"main.py": DEEP})
    assert typing.first == (Depth.FIRST, [])
    assert typing.type(DEEP_TWICE) == (Depth.GLANCE, ["backward-twice"])
    whole, waiting = started[0].vm, started[-1].vm
    count, steps = len(started), waiting.steps
    typing.workspace.open(SourceText(typing.path, DEEP))
    assert typing.workspace.check(typing.path, Depth.GLANCE).findings == ()
    assert len(started) == count
    assert 0 < waiting.steps - steps < whole.steps / 2


def test_a_short_program_is_checked_whole(tmp_path):
    typing = Typing(tmp_path, {"main.py": DEEP.replace("* 60", "* 1")})
    assert typing.first == (Depth.FULL, [])
    assert typing.type(DEEP_TWICE.replace("* 60", "* 1")) == (Depth.QUICK, ["backward-twice"])


def test_an_edit_in_an_arm_that_the_defaults_do_not_take(tmp_path):
    typing = Typing(tmp_path, {"main.py": DEEP})
    assert typing.type(PLAIN_TWICE) == (Depth.QUICK, ["backward-twice"])
    assert typing.type(DEEP) == (Depth.QUICK, [])
    assert typing.type(PLAIN_TWICE) == (Depth.GLANCE, ["backward-twice"])
    assert typing.type(PLAIN_TWICE, Depth.QUICK) == (Depth.QUICK, ["backward-twice"])
    script = plant(tmp_path, {"main.py": PLAIN_TWICE}) / "main.py"
    assert oracle.run(script, ["--plain"]).rule == "backward-twice"


def test_the_full_tier_keeps_what_was_found_near_an_edit_past_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(entry_runs, "ENTRY_STEPS", 0)
    typing = Typing(tmp_path, {"main.py": DEEP})
    assert typing.type(PLAIN_TWICE) == (Depth.QUICK, ["backward-twice"])
    assert typing.type(PLAIN_TWICE, Depth.FULL) == (Depth.FULL, ["backward-twice"])


def test_a_finding_out_of_sight_stays_until_its_culprit_is_edited(tmp_path):
    typing = Typing(tmp_path, {"main.py": DEEP_SHOWN})
    assert typing.first == (Depth.FIRST, ["needs-detach"])
    longer = DEEP_SHOWN.replace(
        "        optimizer.step", "        probe = 1\n        optimizer.step"
    )
    assert typing.type(longer) == (Depth.GLANCE, ["needs-detach"])
    assert typing.type(longer.replace("last.numpy", "last.detach().numpy")) == (Depth.QUICK, [])


@pytest.mark.parametrize("is_open", [False, True])
def test_a_waiting_run_does_not_outlive_a_change_to_another_file(tmp_path, is_open):
    text = DEEP.replace("scale).backward()", "scale).backward(retain_graph=KEEP)")
    text = f"from options import KEEP\n{text}"
    twice = text.replace(
        "        optimizer.step", "        error.backward()\n        optimizer.step"
    )
    typing = Typing(tmp_path, {"main.py": text, "options.py": "KEEP = False\n"})
    typing.type(text.replace("optimizer.step()", "optimizer.step( )"))
    if is_open:
        typing.workspace.open(SourceText(tmp_path / "options.py", "KEEP = True\n"))
    else:
        plant(tmp_path, {"options.py": "KEEP = True\n"})
        typing.workspace.check(typing.path)
    assert typing.type(twice) == (Depth.GLANCE, [])


def test_work_ahead_that_gives_way_is_taken_up_where_it_stopped(tmp_path, started):
    typing = Typing(tmp_path, {"main.py": DEEP})
    typing.workspace.open(SourceText(typing.path, DEEP.replace(".step()", ".step( )")))
    typing.workspace.check(typing.path, Depth.GLANCE)
    with pytest.raises(Cancelled):
        typing.workspace.expect_another_edit(typing.path, lambda: True)
    count = len(started)
    typing.workspace.open(SourceText(typing.path, DEEP_TWICE))
    assert len(typing.workspace.check(typing.path, Depth.GLANCE).findings) == 1
    assert len(started) == count


def test_no_thread_is_left_waiting_for_a_closed_file(tmp_path):
    before = set(threading.enumerate())
    typing = Typing(tmp_path, {"main.py": DEEP})
    for text in (DEEP_TWICE, DEEP) * 3:
        typing.type(text)
    assert set(threading.enumerate()) - before
    typing.workspace.close(typing.path)
    for thread in set(threading.enumerate()) - before:
        thread.join(60)
        assert not thread.is_alive()


def test_the_first_answer_for_a_module_comes_from_the_caller_that_trains(tmp_path):
    building = "import torch\nfrom torch import nn\nfrom main import fit\n"
    model = "net = nn.Sequential(*[nn.Linear(2, 2), nn.Tanh()] * 60)\n"
    files = {
        "main.py": "import torch\ndef fit(output):\n    output.backward()\n    output.backward()\n"
    }
    files["a_listing.py"] = f"{building}{model * 40}"
    files["train.py"] = f"{building}{model}fit(net(torch.ones(2)).sum())\n"
    assert Typing(tmp_path, files).first == (Depth.FIRST, ["backward-twice"])
    assert oracle.run(tmp_path / "train.py").rule == "backward-twice"
