"""Whether an edit matters to those who call its code, and whether the runs came to them all."""

from __future__ import annotations

import ast

from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes import inline_edits, statement_edits
from tapecheck.checks.fixes.verification.exposure import Comparison
from tapecheck.checks.fixes.verification.mentions import is_as_given, mentions_of, names_assigned
from tapecheck.checks.fixes.verification.transcript import Holder
from tapecheck.checks.fixes.verification.visits import Visits
from tapecheck.runs.entry_points import HOOKS
from tapecheck.source.definitions import FUNCTIONS
from tapecheck.source.module import (
    Module,
    Site,
    attribute_name,
    callee_of,
    decorators_of,
    defined_name,
    last_name,
)

PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "property", "dataclass", "contextmanager"}
    | {"no_grad", "enable_grad", "inference_mode", "autocast"}
)
CALL_NO_LAYER = frozenset({"parameters", "state_dict", "load_state_dict", "zero_grad"})


def stays_in_its_function(comparisons: list[Comparison], edited: list[Site]) -> bool:
    """Whether all that the edit changes is made and dropped within one call, whoever calls."""
    if any(each.exposure.reaches_callers for each in comparisons):
        return False
    holders = {holder for each in comparisons for holder in each.exposure.holders}
    return all(_is_own_variable(holder, site) for holder in holders for site in edited)


def _is_own_variable(holder: Holder, edited: Site) -> bool:
    """Whether the function assigns it before the edit, and in the same way on every path."""
    function = scope_of(edited)
    if (holder.path, holder.function) != (edited.module.path, defined_name(function.node) or None):
        return False
    stores = [
        site
        for site in mentions_of([edited.module], holder.name, ast.Store)
        if function.holds(site) and not edited.holds(site)
    ]
    earlier = [site for site in stores if site.span.start < edited.span.start]
    is_conditional = any(inline_edits.is_conditional(site, edited) for site in earlier)
    return not is_conditional and not is_as_given(holder.name, edited)


def ways_to(edited: list[Site], seen: Visits, modules: list[Module]) -> list[Site]:
    """Each mention of a name by which the edited code may be reached, however indirectly."""
    names = {name for site in edited for name in _leading_names(site, seen)}
    found: list[Site] = []
    pending = sorted(names)
    while pending:
        for site in mentions_of(modules, pending.pop(), ast.Load):
            if not isinstance(site.node, ast.alias):
                found.append(site)
            pending += (more := _leading_names(site, seen) - names)
            names |= more
    return found


def is_followed(mention: Site, seen: Visits) -> bool:
    """A function that is handed on, and not called on the spot, may be called from anywhere."""
    if attribute_name(mention.parent.node) in CALL_NO_LAYER:
        return True
    is_called = callee_of(mention.parent.node) is mention.node
    is_known = mention.node in seen.evaluated and mention.node not in seen.unknowns
    return is_known and (is_called or mention.node not in seen.functions)


def is_in_a_registered_definition(site: Site) -> bool:
    """A decorator is handed what it decorates, and may call it under any name."""
    decorators = (d for outer in site.ancestors() for d in decorators_of(outer.node))
    return any(last_name(callee_of(d) or d) not in PLAIN_DECORATORS for d in decorators)


def _leading_names(site: Site, seen: Visits) -> set[str]:
    """The names of what holds this site, and of the object that its statement builds from it."""
    if isinstance(site.node, ast.alias):
        return {site.node.asname or ""}
    names: set[str] = set()
    statement = site.statement
    if statement_edits.is_simple(statement) and _gives_something_callable(site, seen):
        names |= names_assigned(statement)
    is_called_by_name = False
    for outer in site.ancestors():
        if isinstance(outer.node, FUNCTIONS):
            names.add(name := outer.node.name)
            is_called_by_name = name not in HOOKS and not name.startswith("__")
        elif isinstance(outer.node, ast.ClassDef) and not is_called_by_name:
            names.add(outer.node.name)
    return {name for name in names if not name.startswith("__")}


def _gives_something_callable(site: Site, seen: Visits) -> bool:
    if isinstance(site.node, ast.stmt):
        return any(
            isinstance(n, ast.Lambda) or n in seen.constructions for n in ast.walk(site.node)
        )
    user = site.parent.node
    return callee_of(user) is not site.node or user in seen.constructions


def edited_layers(edited: list[Site], seen: Visits) -> list[Site]:
    """The statements that build a layer whose `inplace` the edit may have set."""
    return [s for s in edited if any(map(_works_in_place, _constructions(s, seen)))]


def is_handed_to_unseen_code(statement: Site, seen: Visits) -> bool:
    """Whether what it builds is, so that a layer may be called where we do not see it."""
    return any(built.node in seen.handed_over for built in _constructions(statement, seen))


def _constructions(statement: Site, seen: Visits) -> list[Site]:
    return [statement.at(node) for node in ast.walk(statement.node) if node in seen.constructions]


def _works_in_place(layer: Site) -> bool:
    """Whether it is given a switch, which the edit may have set."""
    parts = ast.iter_child_nodes(layer.node)
    given = (part.value if isinstance(part, ast.keyword) else part for part in parts)
    return any(isinstance(value, ast.Constant) and value.value is False for value in given)
