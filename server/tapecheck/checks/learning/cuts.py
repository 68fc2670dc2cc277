"""Whether a cut looks meant."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from tapecheck.autograd.graph import Cut, Severance
from tapecheck.source.module import Site, called_name, has_position, last_name

DETACHING = ("detach", "detach_")
MODES = ("no_grad", "inference_mode", "set_grad_enabled")
SCOPES = (ast.FunctionDef, ast.Lambda, ast.Module)


def is_a_mode(cut: Cut) -> bool:
    """As `no_grad` is. Sampling and checkpoints switch recording off without saying so."""
    node = cut.moment.site.node
    is_named = (called_name(node) or last_name(node)) in MODES
    is_unsaid = cut.moment.actor == "checkpoint" or called_name(node) in ("sample", "sample_n")
    return cut.reason == "no_grad" and (is_named or not is_unsaid)


def is_spelled_out(cut: Cut) -> bool:
    """Its only purpose is to cut. `.item()` and `argmax` have others."""
    return is_a_mode(cut) or cut.reason == "data" or called_name(cut.moment.site.node) in DETACHING


def is_a_choice(severance: Severance, beside: Iterable[Site]) -> bool:
    """Whether the program cuts only under a condition, which does not govern these places too."""
    mode, others = severance.cut.moment.site.node, list(beside)
    if called_name(mode) == "set_grad_enabled":
        return True
    sites = (*severance.cut.moment.sites, *severance.when.sites)
    return any(
        not any(map(branch.holds, others))
        for site in sites
        if has_position(site.node) and site not in others
        for branch in _branches_around(site)
    )


def _branches_around(site: Site) -> Iterable[Site]:
    for outer in site.ancestors():
        if isinstance(outer.node, SCOPES):
            return
        if isinstance(outer.node, (ast.If, ast.IfExp, ast.Match)):
            yield outer
