"""Changes to torch itself: patches, global hooks and switches that we do not model.

Such a gap touches all that follows.
"""

from __future__ import annotations

import ast
from pathlib import Path

from tapecheck.interpreter.importing.namespaces import EVERYTHING
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import Value, name_of
from tapecheck.libraries.registry import Effect, effect_of
from tapecheck.libraries.torch.gap_kinds import CHANGED_TORCH
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.module import Site
from tapecheck.source.summaries import summary_of

PATCHABLE = frozenset({"torch", "torch.Tensor", "torch.autograd", "torch.nn.functional"})
HARMLESS_SETTERS = (
    *("set_num_", "set_printoptions", "set_float32_matmul_precision", "set_flush_denormal"),
    *("set_rng_state", "set_warn_always", "set_deterministic", "set_start_method", "set_dir"),
    *("set_sharing_strategy", "set_anomaly", "set_device", "set_debug", "set_logs"),
)
# These reach what they are not given.
FAR_REACHING = (
    *("unittest.mock.patch", "mock.patch", "gc.get_objects", "gc.get_referrers", "ctypes."),
    *("sys.settrace", "sys.setprofile", "copyreg."),
)
SWITCHES = (
    "set_grad_enabled",
    "set_default_dtype",
    "set_default_tensor_type",
    "set_default_device",
)


def note_change(vm: Machine, subject: str = "") -> None:
    runtime(vm).lasting_gaps.setdefault(vm.gap(CHANGED_TORCH, subject), vm.steps)


def can_be_patched(value: Value) -> bool:
    return name_of(value) in PATCHABLE


def is_a_switch(full_name: str) -> bool:
    """Of a function that we do not model."""
    if full_name.startswith(FAR_REACHING):
        return True
    name = full_name.rpartition(".")[2]
    if not full_name.startswith("torch.") or effect_of(full_name) is not Effect.ANY:
        return False
    sets = name.lstrip("_").startswith(("set_", "register_module_", "register_optimizer_"))
    sets |= full_name.startswith("torch.autograd.")
    return sets and not name.startswith(HARMLESS_SETTERS)


def note_import(vm: Machine, path: Path) -> None:
    """An imported file runs only for the names that are used, but a switch needs no name."""
    loader = vm.importer.loader
    if not path.suffix or not any(loader.may_define(path, name) for name in SWITCHES):
        return
    if (module := loader.load(path)) is not None:
        loader.note_read(module, EVERYTHING)
        calls = (Site(module, node) for node in module.tree.body if isinstance(node, ast.Expr))
        if any(not summary_of(call).called.isdisjoint(SWITCHES) for call in calls):
            note_change(vm, f"import {path.stem}")
