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


def with_a_search(wrapper: Wrapper) -> list[Edit]:
    call, name = wrapper.configured_at, "find_unused_parameters"
    takers = ("DistributedDataParallel", "DistributedDataParallelKwargs", "DDPStrategy")
    if _library_name(call) in takers and not _may_set_any_keyword(call):
        return inline_edits.set_keyword(call, name, "True")
    if _library_name(call).endswith("TrainingArguments") and not _may_set_any_keyword(call):
        return inline_edits.set_keyword(call, f"ddp_{name}", "True")
    if _library_name(call) != "Trainer" or _may_set_any_keyword(call):
        return []
    if (strategy := inline_edits.keyword_value(call, "strategy")) is None:
        return inline_edits.set_keyword(call, "strategy", f'"ddp_{name}_true"')
    if not isinstance(strategy.node, ast.Constant):
        return []
    kind = str(strategy.node.value).replace("auto", "ddp").removesuffix(f"_{name}_false")
    quote = strategy.text[-1]
    return [inline_edits.replace(strategy, f"{quote}{kind}_{name}_true{quote}")]


def without_reentry(checkpoints: list[Site]) -> list[Edit]:
    calls = list(dict.fromkeys(checkpoints))
    names = ("checkpoint", "checkpoint_sequential")
    if any(_library_name(call) not in names or _may_set_any_keyword(call) for call in calls):
        return []
    return [e for call in calls for e in inline_edits.set_keyword(call, "use_reentrant", "False")]
