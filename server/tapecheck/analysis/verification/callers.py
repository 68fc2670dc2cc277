"""Whether an edit matters to those who call its code, and whether the runs came to them all."""

from __future__ import annotations

import ast

from tapecheck.analysis.definitions import FUNCTIONS
from tapecheck.analysis.entries import HOOKS
from tapecheck.analysis.verification.equivalence import Comparison
from tapecheck.analysis.verification.mentions import mentions_of, names_assigned
from tapecheck.analysis.verification.transcript import SAME_VALUES, Holder
from tapecheck.analysis.verification.visits import Visits
from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes import layout
from tapecheck.source.module import Module, Site, last_name

PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "property", "dataclass", "contextmanager"}
    | {"no_grad", "enable_grad", "inference_mode", "autocast"}
)
BRANCHING = (ast.If, ast.Try, ast.Match)


def stays_in_its_function(comparisons: list[Comparison], edited: list[Site]) -> bool:
    """Whether all that the edit changes is made and dropped within one call, whoever calls."""
    if any(each.exposure.reaches_callers for each in comparisons):
        return False
    holders = {holder for each in comparisons for holder in each.exposure.holders}
    return all(_is_own_variable(holder, site) for holder in holders for site in edited)


def _is_own_variable(holder: Holder, edited: Site) -> bool:
    """Whether the function assigns it before the edit, and in the same way on every path."""
    function = scope_of(edited)
    if (holder.path, holder.function) != (edited.module.path, getattr(function.node, "name", None)):
        return False
    stores = [
        site
        for site in mentions_of([edited.module], holder.name, ast.Store)
        if function.holds(site) and not edited.holds(site)
    ]
    earlier = [site for site in stores if site.span.start < edited.span.start]
    is_conditional = any(_is_conditional(site, edited) for site in earlier)
    return not is_conditional and not _is_as_given(holder.name, edited)


def copies_an_argument(edited: Site) -> bool:
    """Another caller may pass a number or an array, which has no `clone` and no `detach`."""
    return any(
        isinstance(node.value, ast.Name) and _is_as_given(node.value.id, edited)
        for node in ast.walk(edited.node)
        if isinstance(node, ast.Attribute) and node.attr in SAME_VALUES
    )


def _is_as_given(name: str, place: Site) -> bool:
    """Whether it is an argument that its function has not assigned by then."""
    function = scope_of(place)
    if not any(getattr(node, "arg", None) == name for node in ast.walk(function.node)):
        return False
    return isinstance(function.node, FUNCTIONS) and not any(
        function.holds(store)
        and store.span.start < place.span.start
        and not isinstance(store.parent.node, ast.AugAssign)
        for store in mentions_of([place.module], name, ast.Store)
    )


def _is_conditional(store: Site, edited: Site) -> bool:
    if any(isinstance(node, (ast.IfExp, ast.BoolOp)) for node in ast.walk(store.statement.node)):
        return True
    return any(isinstance(s.node, BRANCHING) and not s.holds(edited) for s in store.ancestors())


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
    is_called = getattr(mention.parent.node, "func", None) is mention.node
    is_known = mention.node in seen.evaluated and mention.node not in seen.unknowns
    return is_known and (is_called or mention.node not in seen.functions)


def is_in_a_registered_definition(site: Site) -> bool:
    """A decorator is handed what it decorates, and may call it under any name."""
    decorators = (
        d for outer in site.ancestors() for d in getattr(outer.node, "decorator_list", ())
    )
    return any(last_name(getattr(d, "func", d)) not in PLAIN_DECORATORS for d in decorators)


def _leading_names(site: Site, seen: Visits) -> set[str]:
    """The names of what holds this site, and of the object that its statement builds from it."""
    if isinstance(site.node, ast.alias):
        return {site.node.asname or ""}
    names: set[str] = set()
    statement = site.statement
    if layout.is_simple(statement) and _gives_something_callable(site, seen):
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
    return getattr(user, "func", None) is not site.node or user in seen.constructions


def has_unseen_uses(edited: list[Site], seen: Visits, modules: list[Module]) -> bool:
    """Of a layer that an edited statement builds, such as one that works in place."""
    for statement in edited:
        layers = [statement.at(n) for n in ast.walk(statement.node) if n in seen.constructions]
        if any(map(_works_in_place, layers)) and any(s.node in seen.handed_over for s in layers):
            return True
        if any(not _is_inside_a_sequence(layer) for layer in layers if _works_in_place(layer)):
            uses = (
                use
                for name in names_assigned(statement)
                for use in mentions_of(modules, name, ast.Load)
            )
            if not names_assigned(statement) or any(use.node not in seen.evaluated for use in uses):
                return True
    return False


def _works_in_place(layer: Site) -> bool:
    """Whether it is given a switch, which the edit may have set."""
    given = (getattr(node, "value", None) for node in ast.iter_child_nodes(layer.node))
    return any(getattr(value, "value", value) is False for value in given)


def _is_inside_a_sequence(layer: Site) -> bool:
    """Then it only ever gets the result of the layer before it."""
    outer = layer.parent.node
    is_sequence = isinstance(outer, ast.Call) and last_name(outer.func) == "Sequential"
    return is_sequence and layer.node in getattr(outer, "args", [])[1:]
