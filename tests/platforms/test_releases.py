"""What only some releases of torch do. Each program also runs under the release that it names."""

import subprocess
import sys
from pathlib import Path

import pytest

import other_releases
from snippets import ANNOTATION, check, findings_for
from tapecheck.libraries.torch.platforms import Quirk
from tapecheck.libraries.torch.releases import release_of
from tapecheck.source.requirements import parse_version

ROOT = Path(__file__).parents[2]
OLD, NEW = ["1.13", "2.8"], ["2.13", "2.14"]

TARGET_FIRST = """
    #- use training
    with torch.autocast("cpu"):
        with torch.no_grad():
            target = model(x)  # error: no-graph
        loss = (model(x + 1) - target).float().square().mean()
    loss.backward()
"""
TWO_VIEWS = """
    #- use process_group
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    net = nn.parallel.DistributedDataParallel(net)
    first = net(x)
    second = net(x + 1)  # error: saved-tensor-modified
    (first - second).square().sum().backward()
"""
IDLE_STEP = """
    #- use training
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    loss = model(x).sum()
    optimizer.step()  # error: saved-tensor-modified
    loss.backward()
"""


@pytest.mark.parametrize("release", OLD + NEW)
@pytest.mark.parametrize("program", [TARGET_FIRST, TWO_VIEWS], ids=["autocast", "DDP"])
def test_what_fails_only_in_older_releases(program, release):
    check(program if release in OLD else ANNOTATION.sub("", program), release=release)


@pytest.mark.parametrize("release", OLD + NEW)
def test_zero_grad_leaves_zeros_before_2_0(release):
    check(IDLE_STEP if release == "1.13" else ANNOTATION.sub("", IDLE_STEP), release=release)


@pytest.mark.parametrize("release", OLD)
@pytest.mark.parametrize(
    ("program", "old", "new"),
    [
        (TARGET_FIRST, '"cpu"', '"cpu", cache_enabled=False'),
        (TARGET_FIRST, '"cpu"', '"cpu", enabled=False'),
        (TARGET_FIRST, '"cpu"', '"cuda"'),
        (TARGET_FIRST, "        loss =", '    with torch.autocast("cpu"):\n        loss ='),
        (TARGET_FIRST, "        loss =", "        torch.clear_autocast_cache()\n        loss ="),
        (TARGET_FIRST, "        with torch.no", "        model(x)\n        with torch.no"),
        (
            TARGET_FIRST,
            "    with torch.auto",
            "    model.append(nn.BatchNorm1d(4))\n    with torch.auto",
        ),
        (TWO_VIEWS, "Parallel(net)", "Parallel(net, broadcast_buffers=False)"),
        (TWO_VIEWS, "Parallel(net)", "Parallel(net, None, None, 0, False)"),
        (TWO_VIEWS, "BatchNorm1d(4)", "BatchNorm1d(4, track_running_stats=False)"),
        (TWO_VIEWS, "net(x + 1)", "net.module(x + 1)"),
        (TWO_VIEWS, "    first =", "    with net.no_sync():\n        first ="),
        (IDLE_STEP, "zero_grad()", "zero_grad(set_to_none=True)"),
    ],
    ids=lambda text: "" if "#" in text else text.strip(),
)
def test_the_ways_around_them(program, old, new, release):
    assert old in program
    check(ANNOTATION.sub("", program).replace(old, new), release=release)


@pytest.mark.parametrize("release", OLD)
def test_a_forward_without_a_graph_spares_the_next_its_broadcast(release):
    check(
        """
          #- use process_group
          net = nn.parallel.DistributedDataParallel(nn.BatchNorm1d(4))
          loss = net(x).square().sum()
          with torch.no_grad():
        -     net(x)  # error: saved-tensor-modified
        +     net(x)
        + loss = net.module(x).square().sum() + net(x).square().sum()
          loss.backward()
        """,
        release=release,
    )


def test_synchronized_layers_are_taken_to_run_in_several_processes():
    """That takes GPUs. `SyncBatchNorm.forward`, in torch's `_functions.py`, saves no buffer."""
    converted = TWO_VIEWS.replace("(net)", "(nn.SyncBatchNorm.convert_sync_batchnorm(net))")
    assert findings_for(TWO_VIEWS, 'torch-version = "2.8"')
    assert findings_for(converted, 'torch-version = "2.8"') == []


def test_a_release_that_was_not_measured_does_what_both_neighbours_do():
    def quirks(major, minor):
        return release_of((major, minor, 0)).quirks

    assert quirks(1, 7) == quirks(1, 13)
    assert Quirk.ZERO_GRAD_LEAVES_ZEROS in quirks(1, 13) - quirks(2, 0)
    assert Quirk.DDP_WRITES_BUFFERS in (quirks(2, 0) & quirks(2, 9)) - quirks(2, 11)
    assert quirks(3, 0) == quirks(2, 14) == quirks(2, 13) == frozenset()


def test_what_a_release_older_than_all_saves_is_an_assumption():
    program = "y = torch.rand(2, requires_grad=True).relu()\ny += 1\ny.sum().backward()"
    [finding] = findings_for(program, 'torch-version = "1.7"')
    assert finding.message.endswith("(if torch 1.7 saves what later releases do)")


def test_steps_go_unnoticed_before_1_5():
    program = """
        #- use training
        loss = model(x).sum()
        loss.backward(retain_graph=True)
        optimizer.step()
        loss.backward()
    """
    found = [findings_for(program, f'torch-version = "{each}"') for each in ("1.4", "1.5")]
    assert [finding.rule for [finding] in found] == ["untracked-write", "saved-tensor-modified"]


@pytest.mark.parametrize("release", ["1.13", "2.13"])
def test_the_program_sees_the_version(release):
    mark = "  # error: leaf-modified" * (release == "1.13")
    check(
        f"""
        #- use leaves
        if torch.__version__ < "2.0":
            a += 1{mark}
        """,
        release=release,
    )


@pytest.mark.parametrize(
    "release", ["2.13", *sorted(p.stem for p in ROOT.glob("rules/releases/*"))]
)
def test_the_quirks_are_what_the_probe_measures(release):
    python = sys.executable if release == "2.13" else other_releases.python_of(release)
    script = "import sys; sys.path += ['server']; from rules.probe.quirks import *; "
    measured = subprocess.check_output(
        [python, "-c", script + "print(*measure_quirks(), sep='|')"], cwd=ROOT, text=True
    )
    quirks = {Quirk(name) for name in measured.splitlines()[-1].split("|") if name}
    assert quirks == release_of(parse_version(release)).quirks
