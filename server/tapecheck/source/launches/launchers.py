"""The programs that start a script, and what each adds to its arguments and its environment."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from tapecheck.source.launches.launch import UNSEEN
from tapecheck.source.launches.shell_syntax import ASSIGNMENT

SHELLS = frozenset({"bash", "sh", "zsh", "dash", "sbatch", "qsub"})
SHELL_SUFFIXES = (".sh", ".bash", ".zsh", ".slurm", ".sbatch", ".pbs")
LOCAL_RANK_ARGUMENT = "--local-rank=0"  # before PyTorch 2.0, with an underscore

_PYTHON = re.compile(r"(?:i?python[\d.]*|py|pypy3?)(?:\.exe)?")
_DISTRIBUTED = {
    "torchrun": "torchrun",
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "launch",
    "accelerate": "accelerate",
    "accelerate-launch": "accelerate",
    "accelerate.commands.launch": "accelerate",
    "deepspeed": "deepspeed",
}
_MPI = {
    "OMPI_COMM_WORLD_RANK": "0",
    "OMPI_COMM_WORLD_LOCAL_RANK": "0",
    "OMPI_COMM_WORLD_SIZE": UNSEEN,
}
_SLURM = {
    **dict.fromkeys(("SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"), "0"),
    **dict.fromkeys(("SLURM_JOB_ID", "SLURM_NTASKS", "SLURM_NNODES", "SLURM_NODELIST"), UNSEEN),
}
_SETTING_NOTHING = """apptainer command conda coverage cProfile debugpy env exec hatch horovodrun
    ipdb mamba micromamba nice nohup nsys numactl pdb pdm pipenv pixi poetry profile setsid
    singularity stdbuf sudo taskset time timeout uv xvfb-run"""
# These run the rest of their line, with these variables.
_WRAPPERS: dict[str, dict[str, str]] = {
    **{name: {} for name in _SETTING_NOTHING.split()},
    **dict.fromkeys(("mpirun", "mpiexec"), _MPI),
    "srun": _SLURM,
}


class Start(NamedTuple):
    """What a command comes to. Of a distributed job, it is the first process."""

    target: str  # a file, or a module's dotted name
    arguments: tuple[str, ...]
    environment: dict[str, str]
    is_module: bool = False
    is_shell: bool = False  # a shell script or, without a target, the commands in its first word


def is_a_program(word: str) -> bool:
    """Whether a command that begins with it may start a script."""
    return _starts_a_script(word) or _name(word) in _WRAPPERS


def start_of(words: Sequence[str], environment: dict[str, str]) -> Start | None:
    """None if the command starts no script."""
    words, environment = list(words), dict(environment)
    while words:
        program, name = words[0], _name(words.pop(0))
        if program.endswith((".py", *SHELL_SUFFIXES)):
            return Start(program, (*words,), environment, is_shell=not program.endswith(".py"))
        if name in SHELLS:
            return _of_shell(words, environment)
        if name in _DISTRIBUTED:
            return _of_distributed(_DISTRIBUTED[name], words, environment)
        if name in _WRAPPERS:
            environment |= _WRAPPERS[name]
            while words and not is_a_program(words[0]):
                if name == "uv" and words[0] in ("-m", "--module"):
                    words[:1] = "python", "-m"
                elif assignment := ASSIGNMENT.fullmatch(words.pop(0)):
                    environment[assignment[1]] = assignment[3]
        elif _PYTHON.fullmatch(name) or name == UNSEEN:  # as in `$PYTHON train.py`
            is_module = _drop_interpreter_options(words)
            if not words or (name == UNSEEN and not is_module and not words[0].endswith(".py")):
                return None
            if not (is_module and (words[0] in _DISTRIBUTED or words[0] in _WRAPPERS)):
                return Start(words[0], (*words[1:],), environment, is_module)
        else:
            return None
    return None


def _name(program: str) -> str:
    return program.rpartition("/")[2]


def _starts_a_script(word: str) -> bool:
    name = _name(word)
    if word.startswith("-") or "=" in word:
        return False
    is_known = name in SHELLS or name in _DISTRIBUTED or bool(_PYTHON.fullmatch(name))
    return is_known or name.endswith((".py", *SHELL_SUFFIXES))


def _drop_interpreter_options(words: list[str]) -> bool:
    """Whether a module's name comes next."""
    while words and words[0].startswith("-"):
        option = words.pop(0)
        if module := re.fullmatch(r"-[bBdEiIOPqsSuv]*m(.*)", option):
            words[:0] = filter(None, [module[1]])
            return True
        if option in ("-", "-c"):
            words.clear()
        elif option in ("-W", "-X"):
            del words[:1]
    return False


def _of_shell(words: list[str], environment: dict[str, str]) -> Start | None:
    if len(words) > 1 and re.fullmatch(r"-[el]*c", words[0]):
        return Start("", (words[1],), environment, is_shell=True)
    named = (i for i, word in enumerate(words) if word.endswith(SHELL_SUFFIXES))
    plain = (i for i, word in enumerate(words) if not word.startswith("-"))
    if (index := next(named, None) if words[:1] and words[0][:1] == "-" else None) is None:
        index = next(plain, None)
    if index is None:
        return None
    return Start(words[index], (*words[index + 1 :],), environment, is_shell=True)


def _of_distributed(launcher: str, words: list[str], environment: dict[str, str]) -> Start | None:
    options = _take_options(words)
    if not words:
        return None
    added: tuple[str, ...] = ()
    if launcher == "accelerate":
        environment |= _of_accelerate(options)
    elif launcher == "deepspeed":
        count = options.get("num_gpus", UNSEEN)
        environment |= _of_first_process(count, options.get("num_nodes", "1"))
        environment |= {"LOCAL_SIZE": count, "CROSS_RANK": "0", "CROSS_SIZE": UNSEEN}
        added = () if "no_local_rank" in options else ("--local_rank=0",)
    else:
        count = options.get("nproc_per_node", options.get("nproc", "1"))
        environment |= _of_torchrun(count, options.get("nnodes", "1"))
        added = (LOCAL_RANK_ARGUMENT,) if launcher == "launch" and "use_env" not in options else ()
    is_module = "m" in options or "module" in options
    return Start(words[0], (*added, *words[1:]), environment, is_module)


def _take_options(words: list[str]) -> dict[str, str]:
    """Those of the launcher, which end at the script."""
    options: dict[str, str] = {}
    while words and not (words[0].endswith(".py") and words[0][0] != "-"):
        if not words[0].startswith("-") and ("m" in options or "module" in options):
            break
        if (word := words.pop(0)).startswith("-"):
            name, equals, value = word.lstrip("-").partition("=")
            has_next = words and not words[0].startswith("-") and not words[0].endswith(".py")
            if not equals and has_next and name not in ("m", "module"):
                value = words.pop(0)
            options[name.replace("-", "_")] = value
        elif UNSEEN in word:  # it may hold any of them
            options.setdefault("nnodes", UNSEEN)
            options.setdefault("nproc_per_node", UNSEEN)
    return options


def _count(word: str) -> str:
    return word if re.fullmatch(r"[0-9]{1,6}", word) else UNSEEN


def _of_first_process(per_node: str, nodes: str) -> dict[str, str]:
    is_known = UNSEEN not in (_count(per_node), _count(nodes))
    return {
        "RANK": "0",
        "LOCAL_RANK": "0",
        "WORLD_SIZE": str(int(per_node) * int(nodes)) if is_known else UNSEEN,
        "MASTER_ADDR": UNSEEN,
        "MASTER_PORT": UNSEEN,
    }


def _of_torchrun(per_node: str, nodes: str) -> dict[str, str]:
    own = {"LOCAL_WORLD_SIZE": _count(per_node), "GROUP_RANK": "0", "TORCHELASTIC_RUN_ID": UNSEEN}
    return _of_first_process(per_node, nodes) | own


def _of_accelerate(options: dict[str, str]) -> dict[str, str]:
    """Without a word of several processes, it starts one, which has no rank."""
    count = options.get("num_processes", UNSEEN if "multi_gpu" in options else "1")
    ranks = {} if count == "1" else _of_torchrun(count, "1")
    if ranks and options.get("num_machines", "1") != "1":
        ranks["LOCAL_WORLD_SIZE"] = UNSEEN
    return ranks | {"ACCELERATE_MIXED_PRECISION": options.get("mixed_precision", UNSEEN)}


SET_BY_LAUNCHERS = frozenset({*_of_torchrun("1", "1"), *_MPI, *_SLURM})
