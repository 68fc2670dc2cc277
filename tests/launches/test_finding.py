"""The launches that a project's own files hold."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapecheck.source.launches.finding import MOST_FOUND_LAUNCHES, ProjectLaunches
from tapecheck.source.launches.launch import UNSEEN
from tapecheck.source.launches.places import first_line_of
from trees import plant

CODE = "MODELS = 'wide deep tiny plain gated'\n"


def found(root, files, script="train.py", excludes=lambda path: False):
    plant(root, {script: CODE, **files})
    launches = ProjectLaunches(root, excludes).of(root / script)
    return [" ".join(launch.arguments).replace(UNSEEN, "?") for launch in launches]


@pytest.mark.parametrize(
    "text",
    [
        "```bash\npython train.py --amp\n```",
        "~~~\n$ python train.py \\  \n   --amp  # faster\n~~~",
        "```\n(env) me@host:~/x$ python train.py\n  --amp\n```",
        "1. Train:\n\n       python train.py --amp\n",
        "<pre>\n# don't\npython train.py &#45;-amp\n</pre>",
        "| a | <code>python train.py --amp</code> |",
        "Run `python train.py --amp` to train. python train.py --other is prose.",
        "```\n!python train.py --amp [--fast] [--seed 1]\n```",
        "```\ngit clone x\ncd x\nit's easy\nfor a in range(3):\npython train.py --amp\n```",
        "```\nexport A=--amp\n```\nThen:\n```\npython train.py $A\n```",
    ],
)
@pytest.mark.parametrize("saved", [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-16")])
def test_a_readme_shows_a_command(tmp_path, text, saved):
    assert found(tmp_path, {"README.md": saved(text)}) == ["--amp"]


@pytest.mark.parametrize(
    "placeholder",
    [
        "<path>",
        "</path/to/x>",
        "<your data>",
        "{path to x}",
        "[DATA]",
        "${DATA}",
        "DATA",
        "a|b",
        "YOUR_SET",
    ],
)
def test_a_placeholder_is_an_unseen_word(tmp_path, placeholder):
    readme = f"```\npython train.py --data {placeholder} --amp --k [20] --m ERM\n```"
    assert found(tmp_path, {"README.md": readme}) == ["--data ? --amp --k [20] --m ERM"]


DEBUG_FILE = """{
    // comment, "with quotes"
    "configurations": [
        {"program": "${file}", "args": ["--no"]},
        {"program": "${workspaceFolder}/train.py", /* , */ "args": ["a//b,]", "--amp"],},
        {"module": "torch.distributed.run", "args": "--nnodes 1 train.py ${input:x} --tie"},
    ],
}"""
MAKEFILE = (
    "MODEL ?= wide\nRUN := python train.py\n\nfit:\n\t@cd sub\n\t$(RUN) \\\n\t  --m $(MODEL) $$X\n"
)
JOB = "#!/bin/bash\n#SBATCH -N 1\nmodule load x\nsrun python -u train.py --m ${1:-tiny}\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({".vscode/launch.json": DEBUG_FILE}, ["a//b,] --amp", "? --tie"]),
        ({".vscode/launch.json": '{"configurations": [1, {"program": 2'}, []),
        ({"Makefile": MAKEFILE}, ["--m wide ?"]),
        ({"jobs/a.slurm": JOB}, ["--m tiny"]),
        ({"jobs/a.sh": JOB, "README.md": "`sbatch jobs/a.sh deep`"}, ["--m tiny", "--m deep"]),
        ({"scripts/a.sh": b"\xef\xbb\xbfpython ../train.py \\\r\n\t--amp\r\n"}, ["--amp"]),
        ({"a.sh": "python train.py --amp", ".gitignore": "a.sh"}, []),
        ({"a.sh": "python train.py --amp 'open"}, []),
        ({"a.sh": "python train.py --help; python train.py; python train.py --out /tmp/x"}, []),
        ({"a.sh": "torchrun --nproc_per_node 2 train.py", "b.py": "RANK, WORLD_SIZE"}, []),
        ({"a.sh": "PLAIN=1 python train.py; OTHER=1 python train.py"}, [""]),
        ({"a.sh": ". k.sh; ./train.py $K -a", "k.sh": "K=secret", ".gitignore": "k.sh"}, ["? -a"]),
        ({"a.sh": ". k.sh; ./train.py $K -a", "k.sh": "K=k"}, ["k -a"]),
        ({"sub/a.sh": "python train.py --amp", "sub/train.py": ""}, []),
        ({"train.py": '"""Usage: python train.py --amp"""\n'}, ["--amp"]),
        (
            {"train.py": "# Run:\n#   $ python train.py \\\n#     --amp\nx = 'train.py'\n"},
            ["--amp"],
        ),
    ],
)
def test_other_files(tmp_path, files, expected):
    assert found(tmp_path, files) == expected


def test_a_script_may_be_named_without_its_folder_if_no_other_has_its_name(tmp_path):
    readme = {"README.md": "`python train.py --amp`"}
    assert found(tmp_path, readme, "src/train.py") == ["--amp"]
    assert found(tmp_path, readme, "other/train.py") == []


def test_excluded_files_and_those_outside_the_project_are_not_read(tmp_path):
    plant(tmp_path, {"outside.sh": "python train.py --secret", "project/a.sh": ". ../outside.sh"})
    (tmp_path / "project/link.sh").symlink_to(tmp_path / "outside.sh")
    files = {"old/a.sh": "python train.py --old", "b.sh": "bash link.sh a.sh; python train.py -b"}
    assert found(tmp_path / "project", files, excludes=lambda path: path.name == "old") == ["-b"]


def test_launches_that_differ_in_numbers_and_outputs_count_as_one(tmp_path):
    lines = [f"python train.py --amp --a {n} --b out/run{n}.pt --c trial{n}" for n in range(1, 99)]
    lines.insert(50, "python train.py --amp --a 1 --b out/x.pt --c gated")
    kept = found(tmp_path, {"a.sh": "\n".join(lines)})
    assert [line.split()[-1] for line in kept] == ["trial1", "gated"]


def test_a_launch_that_only_lacks_a_switch_is_kept(tmp_path):
    script = "python train.py --m wide --test\npython train.py --m wide"
    assert found(tmp_path, {"a.sh": script}) == ["--m wide --test", "--m wide"]


def test_of_many_the_first_few_cover_each_value_that_the_project_knows(tmp_path):
    loops = "for m in wide deep tiny; do for c in a b c; do for s in '' --amp; do\n"
    files = {"a.sh": loops + "python train.py --m $m --c $c.yaml $s\ndone; done; done"}
    kept = found(tmp_path, files | dict.fromkeys(["a.yaml", "b.yaml", "c.yaml"], ""))
    assert len(kept) == MOST_FOUND_LAUNCHES
    wanted = {"wide", "deep", "tiny", "a.yaml", "b.yaml", "c.yaml", "--amp"}
    assert wanted <= set(" ".join(kept[:3]).split())


def test_a_launch_is_placed_at_the_command_that_is_most_like_it(tmp_path):
    text = "M=wide\r\npython train.py -a -b\r\n  python -u train.py \\\r\n -a -m $M\r\n"
    plant(tmp_path, {"train.py": CODE, "a.sh": text})
    launches = ProjectLaunches(tmp_path, lambda path: False).of(tmp_path / "train.py")
    lines = [text[slice(*first_line_of(launch, text))] for launch in launches]
    assert lines == ["python train.py -a -b", "python -u train.py"]


PIECES = """python train.py torchrun srun bash sh a.sh source cd for in do done if then elif else fi
    case esac while function f export shift eval exit read -m -c --a --nnodes= A= A+= A=( $A $1 $@
    $# ${ ${A[ ${@: :- ] [ [[ ]] } { {a,b} $( ) ( (( ` ' " \\ ; ;; & && || | < << > 2>&1 # * ² \0
    ``` <pre> </pre> $$ :=""".split()  # noqa: SIM905


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from(["", " ", " ", "\n", "\n\t"]))))
def test_no_text_keeps_another_files_launch_from_being_found(pieces):
    text = "".join(piece + blank for piece, blank in pieces) + "\n#train"
    files = dict.fromkeys(["a.sh", "README.md", "Makefile", ".vscode/launch.json"], text)
    with tempfile.TemporaryDirectory() as folder:
        assert "--amp" in found(Path(folder), {**files, "0.sh": "python train.py --amp"})
