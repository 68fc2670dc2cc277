"""Where in the user's code a weight was built."""

from __future__ import annotations

import ast

from tapecheck.autograd.graph import Tensor
from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.machine import Moment
from tapecheck.source.module import Site, called_name, defined_name, has_position

ASSIGNMENTS = (ast.Assign, ast.AnnAssign)


def is_of_a_layer(weight: Tensor) -> bool:
    """And no bare `nn.Parameter`."""
    return called_name(weight.created.site.node) != "Parameter"


def is_a_copy(weight: Tensor) -> bool:
    return called_name(weight.created.site.node) in ("deepcopy", "from_pretrained")


def sites_in(function: str, made: Moment) -> list[Site]:
    """Those on the way to it that lie in a function of that name, outermost first."""
    sites = (site for site in made.sites if has_position(site.node))
    return [site for site in sites if defined_name(scope_of(site).node) == function]


def builder_of(made: Moment) -> tuple[Site, ...] | None:
    """The calls that led to the outermost constructor that was running."""
    inside = sites_in("__init__", made)
    return made.sites[: made.sites.index(inside[0])] if inside else None


def first_assignment_apart(made: Moment, other: Moment) -> Moment:
    """The outermost on the way to `made` that is not on the way to the other."""
    for depth, site in enumerate(made.sites):
        if site not in other.stack and has_position(site.node):
            if isinstance(site.statement.node, ASSIGNMENTS):
                return made._replace(site=site, stack=made.stack[:depth])
    return made


def target_of(made: Site) -> Site | None:
    """What its result is assigned to, perhaps after calls such as `.to(device)`."""
    inner = made
    for outer in made.ancestors() if has_position(made.node) else ():
        match outer.node:
            case ast.Assign([ast.Name() | ast.Attribute() as target]) | ast.AnnAssign(target):
                return made.at(target)
            case ast.Attribute(first) | ast.Call(first) if first is inner.node:
                inner = outer
            case _:
                break
    return None
