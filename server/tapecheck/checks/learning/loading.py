"""Signs that weights may be loaded by code that a run did not come to, or did not see through."""

from __future__ import annotations

import ast
import re

from tapecheck.runs.running import Run
from tapecheck.source.module import Module, Site, last_name, per_module

ANY_PART = "*"


def may_be_loaded(names: list[str], run: Run, as_a_whole: bool = False) -> bool:
    """Whether some code loads a part of that name, or whatever a checkpoint happens to have."""
    first = 0 if as_a_whole else 1  # a whole model is also loaded only to resume its training
    parts = {part for name in names for part in re.findall(r"\w+", name)[first:]} | {ANY_PART}
    modules = {site.module for site in run.vm.called if site.module.path.is_absolute()}
    modules.add(run.vm.importer.first.module)
    return any(not parts.isdisjoint(_loaded_parts(module)) for module in modules)


@per_module
def _loaded_parts(module: Module) -> set[str]:
    found = set()
    for node in Site(module, module.tree).nodes_mentioning("load_state_dict"):
        match node:
            case ast.Call(ast.Attribute(part, "load_state_dict"), arguments, keywords):
                is_lenient = len(arguments) > 1 or any(each.arg == "strict" for each in keywords)
                found.add(ANY_PART if is_lenient else last_name(part))
    return found
