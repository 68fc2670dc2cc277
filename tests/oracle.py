"""Runs a program under real PyTorch, and says how it ends."""

import contextlib
import io
import linecache
import logging
import os
import random
import re
import runpy
import sys
import traceback
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

RULE_OF_MESSAGE = {
    "through the graph a second time": "backward-twice",
    "needed for gradient computation has been modified": "saved-tensor-modified",
    "leaf Variable that requires grad is being used": "leaf-modified",
    "is a view and|A view was created in|detach views in-place": "view-modified",
    "does not require grad": "no-graph",
    "not have been used in the graph": "unused-grad-input",
    "implicitly created only for scalar": "non-scalar-backward",
    r"Can't call numpy\(\)|out=\.\.\. arguments": "needs-detach",
    "support the deepcopy|optimize a non-leaf|flags of leaf variables": "not-a-leaf",
    "[Ii]nference tensor": "inference-tensor",
    "Expected to have finished reduction": "ddp-unused-parameter",
    "mark a variable ready only once": "ddp-ready-twice",
    r"No inf checks were recorded|but _scale is None|\(\) has already been called": "scaler-misuse",
    r"unscale_\(\) is being called after step": "scaler-misuse",
    "incorrect number of gradients|gradient different than None at": "wrong-gradient-count",
    "mutate a captured Tensor|Batch norm got a batched tensor": "leaf-modified",
    "vmap: It looks like you|Cannot access data pointer of Tensor": "needs-detach",
    r"backward\(\) called inside a functorch": "no-graph",
    r"attempting to call Tensor.requires_grad_\(\)": "not-a-leaf",
    "to return a scalar Tensor": "non-scalar-backward",
    "NoneType|cannot register a hook on a tensor that|can't retain_grad": "missing-gradient",
}
EXCEPTION_RULES = frozenset(RULE_OF_MESSAGE.values())


@dataclass
class Outcome:
    """`rule` is None for a program that runs, and "other" for a failure outside autograd."""

    rule: str | None = None
    message: str = ""
    place: tuple[Path, int] | None = None  # the program's innermost frame
    log: str = ""  # the traceback, as Python prints it
    names: dict = field(default_factory=dict)  # its globals, if it ran to the end
    gradients: list = field(default_factory=list)  # what each optimizer step found


def rule_of(message):
    return next(
        (rule for text, rule in RULE_OF_MESSAGE.items() if re.search(text, message)), "other"
    )


def run(script, arguments=()):
    script = Path(script)
    outcome = Outcome()

    def record(optimizer, *_):
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        outcome.gradients.append([None if p.grad is None else p.grad.clone() for p in parameters])

    with _isolated(script, arguments), register_optimizer_step_pre_hook(record):
        try:
            outcome.names = runpy.run_path(str(script), run_name="__main__")
        except Exception as error:
            outcome.message = f"{type(error).__name__}: {error}"
            outcome.rule = rule_of(str(error))
            outcome.log = _printed(error, script)
            for frame in traceback.extract_tb(error.__traceback__):
                if Path(frame.filename).is_relative_to(script.parent):
                    outcome.place = Path(frame.filename), frame.lineno
    return outcome


def _printed(error, script):
    frames = error.__traceback__
    while frames.tb_next and frames.tb_frame.f_code.co_filename != str(script):
        frames = frames.tb_next
    linecache.checkcache()
    return "".join(traceback.format_exception(type(error), error, frames))


@contextlib.contextmanager
def _isolated(script, arguments):
    torch.set_num_threads(1)
    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(0)
    saved, before = (sys.argv, sys.path[:], sys.dont_write_bytecode), set(sys.modules)
    sys.argv, sys.dont_write_bytecode = [str(script), *arguments], True
    sys.path.insert(0, str(script.parent))
    had_process_group = torch.distributed.is_initialized()
    product_log = logging.getLogger("tapecheck")
    try:
        with (
            contextlib.chdir(script.parent),
            contextlib.redirect_stdout(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            torch.enable_grad(),
        ):
            yield
    finally:
        product_log.disabled = False  # a program's `dictConfig`, such as Hydra's, may silence it
        if torch.distributed.is_initialized() and not had_process_group:
            torch.distributed.destroy_process_group()
        sys.argv, sys.path[:], sys.dont_write_bytecode = saved
        sys.path_importer_cache.pop(str(script.parent), None)
        for name in set(sys.modules) - before:
            attributes = getattr(sys.modules[name], "__dict__", {})
            where = attributes.get("__file__") or str(attributes.get("__path__"))
            if f"{script.parent}{os.sep}" in where:
                del sys.modules[name]
