"""Edits to how a module is wrapped in `DistributedDataParallel`, and to its checkpoints."""

from __future__ import annotations

import ast

from tapecheck.checks.fixes import inline_edits
from tapecheck.libraries.torch.data_parallel import Wrapper
from tapecheck.source.module import Site, called_name
from tapecheck.source.summaries import imported_names
from tapecheck.source.text import Edit


def _library_name(call: Site) -> str:
    """The last part of what it calls, whatever name that was imported under."""
    name = called_name(call.node)
    return imported_names(call.module).get(name, name).rpartition(".")[2]


def _may_set_any_keyword(call: Site) -> bool:
    return isinstance(call.node, ast.Call) and any(k.arg is None for k in call.node.keywords)


def with_switch(wrapper: Wrapper, name: str, value: bool) -> list[Edit]:
    call = wrapper.configured_at
    takers = ("DistributedDataParallel", "DistributedDataParallelKwargs", "DDPStrategy")
    if _library_name(call) in takers and not _may_set_any_keyword(call):
        return inline_edits.set_keyword(call, name, str(value))
    strategy = inline_edits.keyword_value(call, "strategy")
    if strategy and isinstance(strategy.node, ast.Constant) and name == "find_unused_parameters":
        if value and strategy.node.value in ("ddp", "ddp_spawn", "ddp_fork", "ddp_notebook"):
            text = strategy.text
            return [inline_edits.replace(strategy, f"{text[:-1]}_{name}_true{text[-1]}")]
    return []


def without_reentry(checkpoints: list[Site]) -> list[Edit]:
    calls = list(dict.fromkeys(checkpoints))
    names = ("checkpoint", "checkpoint_sequential")
    if any(_library_name(call) not in names or _may_set_any_keyword(call) for call in calls):
        return []
    return [e for call in calls for e in inline_edits.set_keyword(call, "use_reentrant", "False")]
