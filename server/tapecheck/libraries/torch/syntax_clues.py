"""Signs in a piece of syntax that it uses torch in some way.

They go by torch's own names for attributes and keywords, and by what a file imports. They choose
what to run, and never decide a finding.
"""

from __future__ import annotations

import ast

from tapecheck.source.definitions import definitions
from tapecheck.source.module import Module, Site
from tapecheck.source.summaries import imported_names, summary_of

BACKWARDS = frozenset({"backward", "manual_backward"})
TRAINING_HOOKS = frozenset({"training_step", "compute_loss"})  # a framework differentiates these
_WRITING_OPERATORS = frozenset({ast.Add, ast.Sub, ast.Mult, ast.Div})
_SIGNIFICANT = BACKWARDS | {
    *("step", "grad", "zero_grad", "no_grad", "enable_grad", "requires_grad", "retain_grad"),
    *("detach", "inplace", "retain_graph", "create_graph", "nn", "train", "eval", "clear"),
    *("forward", "set_grad_enabled", "inference_mode", "GradScaler"),
}
_CURES = frozenset(
    {"detach", "detach_", "requires_grad", "requires_grad_", "retain_graph", "set_grad_enabled"}
)
_CHANGING_TRAINING = frozenset(
    {"detach", "detach_", "step", "zero_grad", "requires_grad", "requires_grad_"}
)
_PACKAGES = ("torch", "lightning", "pytorch_lightning")


def is_significant(name: str) -> bool:
    """Whether code that uses this attribute or keyword can change the tape."""
    return name in _SIGNIFICANT or _is_in_place(name)


def _is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.endswith("__")


def _torch_names(site: Site, names: set[str]) -> set[str]:
    """The last parts of those that come from torch. A fragment imports nothing."""
    imports = imported_names(site.module)
    if not imports or imports.get("*", "").startswith("torch"):
        return names
    return {imports[n].rpartition(".")[2] for n in names if imports.get(n, "").startswith("torch")}


def differentiates(site: Site) -> bool:
    summary = summary_of(site)
    if not BACKWARDS.isdisjoint(summary.attributes) or "grad" in summary.methods:
        return True
    return not _torch_names(site, summary.called_names).isdisjoint(("backward", "grad"))


def is_a_differentiation(call: Site) -> bool:
    match call.node:
        case ast.Call(ast.Attribute(_, name)):
            return name in BACKWARDS or name == "grad"
        case ast.Call(ast.Name(name)):
            return not _torch_names(call, {name}).isdisjoint(("backward", "grad"))
    return False


def starts_training(module: Module) -> bool:
    text, whole = module.source.text, Site(module, module.tree)
    may = "backward" in text or "grad" in text or ".fit" in text
    return may and (differentiates(whole) or "fit" in summary_of(whole).methods)


def writes(site: Site) -> bool:
    """Whether it may write a tensor in place, or do something else that fails with a graph."""
    summary = summary_of(site)
    return (
        summary.assigns_items
        or summary.passes_true
        or not _WRITING_OPERATORS.isdisjoint(summary.operators)
        or not summary.keywords.isdisjoint(("inplace", "max_norm", "out"))
        or "inplace" in summary.attributes
        or any(
            method == "numpy" or (_is_in_place(method) and owner != "init")
            for owner, method in summary.called_methods
        )
    )


def diverts(site: Site) -> bool:
    """Whether it may take the run elsewhere, cut a graph or change what is trained."""
    summary = summary_of(site)
    return (
        not summary.kinds.isdisjoint((ast.Return, ast.Break))
        or not summary.called_names.isdisjoint(("exit", "quit"))
        or "exit" in summary.attributes
        or changes_training(site)
    )


def changes_training(site: Site) -> bool:
    summary = summary_of(site)
    return not _CHANGING_TRAINING.isdisjoint(summary.attributes | summary.keywords)


def may_cure(site: Site) -> bool:
    """Whether it, or a function of its file that it names, cuts, freezes, thaws or retains."""
    names = summary_of(site).called_names
    called = (
        f.site for f in definitions(site.module).values() if len(f.name) == 1 and f.name[0] in names
    )
    summaries = map(summary_of, (site, *(called if names else ())))
    return any(not _CURES.isdisjoint(each.attributes | each.keywords) for each in summaries)


def discards_a_copy(site: Site) -> bool:
    return not summary_of(site).discarded_methods.isdisjoint(("detach", "clone"))


def has_leaves(site: Site) -> bool:
    """Unknown arguments have no graph, so without one a write cannot fail before a backward."""
    summary = summary_of(site)
    mentioned = summary.attributes | summary.keywords | _torch_names(site, summary.names)
    return not mentioned.isdisjoint(("grad", "requires_grad", "requires_grad_", "inference_mode"))


def builds_weights(site: Site) -> bool:
    summary, imports = summary_of(site), imported_names(site.module)
    from_nn = (imports.get(name, "").startswith("torch.nn") for name in summary.names)
    return "nn" in summary.attributes | _torch_names(site, summary.names) or any(from_nn)


def sets_up(site: Site) -> bool:
    """Whether it may build a network or an optimizer, without training."""
    is_building = not summary_of(site).methods.isdisjoint(("parameters", "to", "cuda"))
    return (is_building or builds_weights(site)) and not differentiates(site)


def uses_torch(site: Site) -> bool:
    summary, imports = summary_of(site), imported_names(site.module)
    return (
        any(imports.get(name, "").startswith(_PACKAGES) for name in summary.names)
        or not summary.attributes.isdisjoint(("backward", "detach", "nn"))
        or not (summary.names - imports.keys()).isdisjoint(("torch", "nn"))
    )


def is_about_torch(module: Module) -> bool:
    imports = imported_names(module).values()
    return any(name.startswith(_PACKAGES) for name in imports) or uses_torch(
        Site(module, module.tree)
    )


def may_use_torch(module: Module) -> bool:
    """Whether its text could, which spares summarising most other files."""
    text = module.source.text
    return any(word in text for word in (*_PACKAGES, "backward", "nn.", "detach"))
