"""From a command to its launches, against a real shell and the real launchers' parsers."""

import json
import subprocess
import sys

import pytest

from tapecheck.source.launches.files import LaunchFiles
from tapecheck.source.launches.given import MOST_GIVEN_LAUNCHES, BadLaunch, launches_from
from tapecheck.source.launches.launch import UNSEEN
from trees import plant

REPORTING = """\
import json, os, sys
own = {name: value for name, value in os.environ.items() if name.startswith("MY_")}
with open(os.environ["REPORT"], "a") as report:
    print(json.dumps([os.path.abspath(sys.argv[0]), os.getcwd(), sys.argv[1:], own]), file=report)
"""
PROJECT = {
    **dict.fromkeys(["train.py", "pkg/tool.py", "pkg/__main__.py", "sub/fit.py"], REPORTING),
    "scripts/inner.sh": 'cd "$(dirname "$0")/.."\nA=${2:-two}\npython train.py "$1" $A "${@:3}"\n',
    "scripts/common.sh": "SHARED=shared\nexport MY_SOURCED=1\n",
}
SCRIPTS = [
    "python -u -W ignore train.py --a 1 -b",
    "python3 -m pkg.tool x; python -um pkg y",
    """python train.py 'a  b' "c 'd' \\"e\\" \\n" f\\ g '' "" h#i '$A' "\\$A" # j""",
    "python train.py --a 1 \\\n    --b\\\nc \\\n  d",
    "python train.py a > log 2>&1 b </dev/null | cat; python train.py c &>>log && echo done",
    "MY_A=1 MY_B='2 3' python train.py; python train.py",
    "export MY_A=1; MY_B=2; MY_C=3; export MY_C; MY_A=4; env MY_D=5 nohup python train.py",
    "export MY_A=1; unset MY_A; time nice -n 1 timeout 9 python train.py",
    """A="x  y"; B=; python train.py $A "$A" p${A}q $B "$B" ${B:-d e} "${B-f}" ${A:+g}""",
    "python train.py ${C:=h} $C",
    "cd sub && python fit.py; (cd ..; python train.py); python ../train.py",
    "for a in 1 2; do for b in x{y,z}\ndo python train.py $a $b; done; done",
    'L=(a "b c"\n d); L+=(e); for x in "${L[@]}"; do python train.py "$x" ${L[1]} $L; done',
    'C="python train.py"; C+=" --a"; $C b; eval "$C c"; bash -c "$C d"',
    "bash scripts/inner.sh 'o ne'; cd sub; MY_A=1 bash -e ../scripts/inner.sh 1 2 3 '4 5'",
    "source scripts/common.sh; python train.py $SHARED",
    'go() { local m=$1; shift; python train.py --m $m "$@"; }\ngo a; go b c d',
    'function go {\n python train.py $1\n}\nM=b; if [ "$M" = a ]; then go 1; elif [[ -n $M ]]\n'
    "then go 2; else go 3; fi",
    "M=b; case $M in a) X=1;; b|c) X=2 ;;\n *) X=3;; esac; python train.py $X",
    'M=; [ -z "$M" ] && M=set; [ $M != set ] && M=no; python train.py $M',
    "cat <<EOF >/dev/null\npython train.py no's\nEOF\necho python train.py; python train.py yes",
    "python train.py a; exit 0\npython train.py b",
    "for m in a b; do if [ $m = a ]; then continue; fi; python train.py $m; done",
]


@pytest.fixture
def project(tmp_path):
    return plant(tmp_path.resolve(), PROJECT)


def launches(folder, command):
    return launches_from(command, folder, LaunchFiles(folder))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_real_shell_starts_the_same(project, script):
    (tools := project / "bin").mkdir()
    for name in ("python", "python3"):
        (tools / name).symlink_to(sys.executable)
    environment = {"PATH": f"{tools}:/usr/bin:/bin", "REPORT": str(project / "report")}
    subprocess.run(["bash", "-c", script], cwd=project, env=environment, check=True)
    real = list(map(json.loads, (project / "report").read_text().splitlines()))
    ours = [
        [str(each.script), str(each.folder), list(each.arguments), dict(each.environment)]
        for each in launches(project, script)
    ]
    assert sorted(ours, key=str) == sorted(real, key=str)


@pytest.mark.parametrize(
    ("script", "arguments"),
    [
        ("python train.py $UNSET --o=$1/x", [[UNSEEN, f"--o={UNSEEN}/x"]]),
        ('python train.py $(date "+%F )") `id` $((1 + 2))', [[UNSEEN] * 3]),
        ('python train.py a "$@"', [["a"]]),
        ("$PYTHON train.py ${A%.*}", [[UNSEEN]]),
        ("for s in {1..9} *.yaml; do python train.py $s; done", [[UNSEEN]]),
        ("A=1; B=1; if [ -d x ]; then A=2; fi; python train.py $A $B", [[UNSEEN, "1"]]),
        ("A=1; grep -q x y && A=2; python train.py $A", [[UNSEEN]]),
        ("A=1; while [ $# -gt 0 ]; do A=$1; shift; done; python train.py $A", [["1"]]),
        ("f() { while [ $# != 0 ]; do A=$1; shift; done; }; f 1 2; python train.py $A", [[UNSEEN]]),
        ("case $1 in a) python train.py 1;; *) python train.py 2;; esac", [["1"], ["2"]]),
        ('if [ -z "$1" ]; then exit 1; fi; python train.py 1', [["1"]]),
    ],
)
def test_what_only_a_shell_could_tell_is_unseen(project, monkeypatch, script, arguments):
    monkeypatch.setenv("UNSET", "ours")
    assert [list(launch.arguments) for launch in launches(project, script)] == arguments


@pytest.mark.parametrize(
    "start",
    [
        "uv run train.py",
        "uv run --python 3.11 --with x python train.py",
        "conda run -n work python train.py",
        "srun -p gpu --gres=gpu:1 /opt/env/bin/python3.11 -u train.py",
        "./train.py",
        "python -m pdb train.py",
        "python -m debugpy --listen 5678 train.py",
        "uv run -m train",
        "accelerate launch --config_file a.yaml train.py",
        "accelerate launch --multi_gpu -m train",
        "deepspeed --include localhost:0 --no_local_rank train.py",
        "torchrun $OPTIONS train.py",
        "source ~/absent.sh && . .venv/bin/activate && python -m pip install x && python train.py",
    ],
)
def test_wrappers_and_launchers(project, start):
    [launch] = launches(project, f"{start} --config x.py")
    assert (launch.script, launch.arguments) == (project / "train.py", ("--config", "x.py"))


@pytest.mark.parametrize("launcher", ["run", "launch", "launch --use_env"])
@pytest.mark.parametrize(
    "line",
    [
        "train.py --nnodes 3",
        "--standalone --nproc_per_node=4 train.py a",
        "--nnodes 2 --nproc-per-node 3 --master_port 1 -m pkg.tool -m",
    ],
)
def test_torchs_launchers_pass_the_same_words_to_as_many_processes(project, launcher, line):
    from torch.distributed import launch, run

    name, *options = launcher.split()
    parsed = {"run": run, "launch": launch}[name].parse_args([*options, *line.split()])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")  # which it would set
        configuration, _, words = run.config_from_args(parsed)
    [ours] = launches(project, f"python -m torch.distributed.{launcher} {line}")
    words = [word.replace("${local_rank}", "0") for word in words]
    assert list(ours.arguments) == words[words.index(parsed.training_script) + 1 :]
    size = configuration.nproc_per_node * configuration.max_nodes
    wanted = {"WORLD_SIZE": str(size), "LOCAL_WORLD_SIZE": str(configuration.nproc_per_node)}
    assert (wanted | {"RANK": "0", "LOCAL_RANK": "0"}).items() <= set(ours.environment)


@pytest.mark.parametrize(
    ("command", "size", "arguments"),
    [
        ("accelerate launch train.py", None, ()),
        ("accelerate launch --num_processes 4 train.py", "4", ()),
        ("accelerate launch --multi_gpu train.py", UNSEEN, ()),
        ("deepspeed --num_gpus=2 --num_nodes 2 train.py a", "4", ("--local_rank=0", "a")),
        ("torchrun --nproc_per_node=gpu train.py", UNSEEN, ()),
    ],
)
def test_other_launchers(project, command, size, arguments):
    [launch] = launches(project, command)
    assert (dict(launch.environment).get("WORLD_SIZE"), launch.arguments) == (size, arguments)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "starts no Python script"),
        ("echo python train.py", "starts no Python script"),
        ("python -c 'import train'", "starts no Python script"),
        ("python trian.py", "there is no trian.py"),
        ("python sub", "there is no sub"),
        ("python -m pkg.missing", "there is no module pkg.missing"),
        ("cd nowhere; python train.py", "there is no train.py"),
        ("python train.py; python trian.py", "there is no trian.py"),
        ("python $SCRIPT", "a file's name is not known"),
        ("python train.py 'a", "a closing ' is missing"),
        ("( " * 99, "nests more than"),
        ("f() { f; }; f", "nests more than"),
        ("for a in {1,2,3,4,5,6,7,8,9}; do " * 9 + "true", "past the limit"),
    ],
)
def test_a_command_that_starts_nothing_is_refused_with_its_cause(project, command, cause):
    with pytest.raises(BadLaunch, match=cause):
        launches(project, command)


def test_no_script_outside_the_project_is_read(tmp_path):
    plant(tmp_path, {"outside.sh": "python train.py secret", "project/train.py": ""})
    (tmp_path / "project/link.sh").symlink_to(tmp_path / "outside.sh")
    for name in ("../outside.sh", "link.sh"):
        with pytest.raises(BadLaunch, match="outside the project"):
            launches(tmp_path / "project", f"bash {name}")


def test_a_given_command_may_start_in_the_users_home(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    found = launches(project / "pkg", "python ~/train.py; cd ~/sub; python fit.py")
    assert [each.script for each in found] == [project / "train.py", project / "sub/fit.py"]


def test_no_value_comes_from_a_file_of_variables(project):
    [launch] = launches(plant(project, {".env": "KEY=secret"}), ". .env; python train.py $KEY")
    assert launch.arguments == (UNSEEN,)


def test_nothing_is_run(project):
    launches(project, "touch a; python train.py $(touch b) `touch c` > d")
    assert not any((project / name).exists() for name in "abcd")


def test_a_sweep_is_cut_to_the_launches_that_differ_in_more_than_numbers(project):
    seeds = " ".join(map(str, range(1, 3 * MOST_GIVEN_LAUNCHES)))
    sweep = f"for s in {seeds}; do for m in a b; do python train.py --seed $s --m $m; done; done"
    assert [each.arguments[-1] for each in launches(project, sweep)] == ["a", "b"]


def test_words_that_double_stay_small(project):
    script = "A=aaaa; L=(a b)\n" + 'A=$A$A; L=("${L[@]}" "${L[@]}")\n' * 30 + "python train.py $A"
    [launch] = launches(project, script)
    assert len(launch.arguments[0]) < 5000
    assert UNSEEN in launch.arguments[0]
