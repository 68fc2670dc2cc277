"""Findings, fixes and usage errors that hang on a launch."""

import json

import pytest

import oracle
from command import contents, findings, tapecheck, with_workers
from tapecheck.workspace.workspace import Depth, Workspace
from tests.limits.capped import check_capped
from trees import plant

# It takes both options to fail, so no single change to the defaults shows it.
TRAIN = """\
import argparse
import torch
from layers import squash
parser = argparse.ArgumentParser()
parser.add_argument("--shift", action="store_true")
parser.add_argument("--kind", choices=["sin", "exp"], default="sin")
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()
squash(torch.ones(2, requires_grad=True), args.kind, args.shift).sum().backward()
"""
LAYERS = """\
import torch
def squash(x, kind, shift):
    y = x.exp() if kind == "exp" else x.sin()
    if shift:
        y += 1
    return y
"""
GUARDED = TRAIN.replace("squash(torch", "if args.seed == 7: squash(torch")
FAILING = "python train.py --shift --kind exp"
FOUND = (1, [("layers.py", None, 5)])


@pytest.fixture
def project(tmp_path):
    return plant(tmp_path.resolve(), {"train.py": TRAIN, "layers.py": LAYERS})


@pytest.mark.parametrize("line", ["", "--shift", "--kind exp", "--shift --kind exp"])
def test_a_given_launch_is_reported_if_it_fails_under_pytorch(project, line):
    fails = oracle.run(project / "train.py", line.split()).rule == "saved-tensor-modified"
    assert fails == (line == "--shift --kind exp")
    assert findings(project, "--launch", f"python train.py {line}") == (FOUND if fails else (0, []))


def test_the_finding_names_its_launch_among_several(project):
    launches = ["--launch", "python train.py", "--launch", FAILING]
    [finding] = json.loads(tapecheck(project, "check", "--output-format=json", *launches).stdout)
    assert finding["severity"] == "error"
    assert FAILING in finding["message"]
    assert FAILING in finding["assumptions"][-1]


def test_a_launch_serves_an_imported_file_and_reaches_each_worker(project):
    assert findings(project, "layers.py", "--launch", FAILING) == FOUND
    plant(project, [f"other{n}.py" for n in range(8)])
    assert findings(project, "--launch", FAILING, command=with_workers(2, "spawn")) == FOUND


def test_the_flag_wins_over_the_setting_and_that_over_the_projects_files(project):
    assert findings(project) == (0, [])
    plant(project, {"README.md": f"`python train.py --gone` or `{FAILING}`", "sub/a.py": ""})
    assert findings(project) == FOUND
    plant(project, {"tapecheck.toml": 'launches = ["python train.py --shift"]'})
    assert findings(project) == (0, [])
    assert findings(project, "--launch", FAILING) == FOUND
    plant(project, {"tapecheck.toml": f'launches = ["{FAILING}"]'})
    assert findings(project / "sub", "..") == (1, [("../layers.py", None, 5)])


def test_a_further_run_may_set_what_a_found_launch_leaves_out_but_not_what_it_sets(project):
    plant(project, {"train.py": GUARDED, "a.sh": "python train.py --seed 7 --shift"})
    assert findings(project) == FOUND
    plant(project, {"a.sh": "python train.py --seed 7 --shift --kind sin"})
    assert findings(project) == (0, [])


def test_flow_tells_of_the_launched_program(project):
    plant(project, {"train.py": GUARDED})

    def statuses(*arguments):
        done = tapecheck(project, "flow", "--output-format", "json", *arguments)
        return [each["status"] for each in json.loads(done.stdout)]

    assert statuses("--launch", "python train.py --seed 7") == ["followed"]
    assert statuses("--launch", "python train.py") == ["unreached"]


BAD = [
    ("python trian.py", "there is no trian.py"),
    ("make \x1b[2J", "starts no Python script"),
    ("python train.py --shfit", "rejected by train.py: unrecognized arguments: --shfit"),
    ("python train.py --kind cos", "invalid choice: 'cos'"),
]


@pytest.mark.parametrize(("command", "cause"), BAD)
@pytest.mark.parametrize("verb", ["check --fix", "flow layers.py"])
def test_a_bad_launch_is_a_usage_error_and_nothing_is_fixed(project, verb, command, cause):
    before = contents(project)
    done = tapecheck(project, *verb.split(), "--launch", FAILING, "--launch", command)
    assert (done.returncode, done.stdout, contents(project)) == (2, "", before)
    assert cause in done.stderr.splitlines()[-1]
    assert "\x1b" not in done.stderr


@pytest.mark.parametrize(("command", "cause"), BAD)
def test_a_bad_launch_in_the_settings_is_an_error(project, command, cause):
    plant(project, {"tapecheck.toml": f"launches = [{json.dumps(command)}]"})
    done = tapecheck(project, "check")
    assert done.returncode == 2
    assert done.stderr.count(cause) == 1


def rules(workspace, path, depth=Depth.FULL):
    return [finding.rule for finding in workspace.check(path, depth).findings]


@pytest.mark.parametrize("settings", ["", 'launches = ["bash run.sh"]'])
def test_the_server_notices_edits_to_a_shell_script(project, settings):
    plant(project, {"tapecheck.toml": settings, "run.sh": "python train.py --shift"})
    workspace, script = Workspace([project]), project / "train.py"
    assert rules(workspace, script) == []
    plant(project, {"run.sh": FAILING})
    assert rules(workspace, script) == rules(workspace, script, Depth.QUICK) != []
    plant(project, {"run.sh": "python train.py"})
    assert rules(workspace, script) == []


def test_many_similar_launches_take_as_many_runs_as_one(project):
    def runs(count):
        lines = (f"{FAILING} --seed {seed}" for seed in range(1, count + 1))
        workspace = Workspace([plant(project, {"run.sh": "\n".join(lines)})])
        assert rules(workspace, project / "train.py")
        return workspace.runs_made

    assert runs(300) == runs(1)


# Under `--share`, `y` is `kept`, and the write is meant to reach it.
SHARING = """\
import sys
import torch
x = torch.ones(2, requires_grad=True)
kept = x * 2
y = [x.exp(), kept][len(sys.argv[1:]) // 2]
y += 1
(y.sum() + kept.sum()).backward()
"""


def test_a_fix_is_safe_only_if_it_is_for_each_launch(tmp_path):
    plant(tmp_path, {"train.py": SHARING, "run.sh": "python train.py --a; python train.py --a --b"})
    assert oracle.run(tmp_path / "train.py", ["--a"]).rule == "saved-tensor-modified"
    assert oracle.run(tmp_path / "train.py", ["--a", "--b"]).message == ""
    workspace = Workspace([tmp_path])
    [finding] = workspace.check(tmp_path / "train.py").findings
    safe = [fix.edits for fix in workspace.fixes(finding) if fix.safe]
    assert not any("y + 1" in edit.new_text for edits in safe for edit in edits)
    assert workspace.fixes(finding)


LINE = "python train.py "
HOSTILE = {
    "huge": {"a.sh": (LINE + "--a\n") * 100_000},
    "many": {f"s/{n}.sh": "".join(f"{LINE}--o{n}x{k}\n" for k in range(500)) for n in range(300)},
    "loops": {"a.sh": "for a in {1,2,3,4,5,6,7,8,9}; do " * 20 + LINE + "--$a"},
    "recursion": {"a.sh": LINE + "-a; bash a.sh; bash a.sh; bash a.sh; . a.sh; . a.sh"},
    "doubling": {"a.sh": "A=a; " + "A=$A$A; " * 999 + LINE + "$A" * 9999},
    "brackets": {"a.sh": LINE + '"$(' * 30_000 + ')"' * 30_000, "b.sh": LINE + "${a:-" * 80_000},
    "patterns": {"a.sh": f"case {'a' * 4000} in {'*a' * 2000}b) {LINE};; esac\n" * 50},
    "readme": {"README.md": "`" + LINE + "`\n" + "<pre " * 40_000 + "\n" + " \n" * 100_000},
    "make": {"Makefile": "A = a\n" + "A := $(A)$(A)\n" * 999 + f"\t{LINE}$(A)\n" * 9999},
    "json": {".vscode/launch.json": "train" + "[" * 200_000 + "/*" * 100_000},
    "bytes": {"a.sh": LINE.encode() + bytes(range(256)) + b"'\npython \0.py; cd \0; . \0"},
}


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_file_costs_little_and_hides_no_finding(tmp_path, name):
    ending = check_capped(tmp_path, {"train.py": TRAIN, "layers.py": LAYERS, **HOSTILE[name]})
    assert (ending.status, ending.findings) == (1, [])
