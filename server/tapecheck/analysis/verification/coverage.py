"""Finds code that could tell an edit from the original, and that no compared run came to."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tapecheck.analysis.entries import HOOKS
from tapecheck.analysis.verification.equivalence import Exposure
from tapecheck.analysis.verification.transcript import Holder
from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.functions import own_nodes
from tapecheck.source.module import Module, Site, last_name, per_module

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
BRANCHING = (ast.If, ast.Try, ast.Match)


class Comparison(NamedTuple):
    """A run of the edited program that agrees with the original's."""

    exposure: Exposure
    evaluated: set[ast.AST]


@per_module
def _mentions(module: Module) -> dict[str, list[ast.AST]]:
    """The names and attributes that its code reads or binds, annotations apart."""
    found: dict[str, list[ast.AST]] = {}
    pending: list[ast.AST] = [module.tree]
    while pending:
        if isinstance(node := pending.pop(), (ast.Name, ast.Attribute)):
            found.setdefault(last_name(node), []).append(node)
        elif isinstance(node, ast.alias) and node.asname:
            found.setdefault(node.name, []).append(node)
        hints = getattr(node, "annotation", None), getattr(node, "returns", None)
        pending += [child for child in ast.iter_child_nodes(node) if child not in hints]
    return found


def _sites(modules: Iterable[Module], name: str, context: type[ast.AST]) -> Iterator[Site]:
    for module in modules:
        for node in _mentions(module).get(name, ()) if name in module.source.text else ():
            if isinstance(getattr(node, "ctx", ast.Load()), context):
                yield Site(module, node)


def _reads(holder: Holder, modules: list[Module]) -> Iterator[Site]:
    for site in _sites(modules, holder.name, ast.Load):
        if holder.path is None or site.module.path != holder.path:
            is_imported = holder.path is not None and not holder.function
            if is_imported or (holder.path is None and isinstance(site.node, ast.Attribute)):
                yield site
        elif isinstance(site.node, ast.Name):
            functions = [s.node for s in site.ancestors() if isinstance(s.node, FUNCTIONS)]
            if holder.function in [function.name for function in functions] or not (
                holder.function or (functions and holder.name in _locals(functions[0]))
            ):
                yield site


def _locals(function: ast.AST) -> set[str]:
    nodes = list(own_nodes(function))
    declarations = (node for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)))
    declared = {name for node in declarations for name in node.names}
    bound = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return (bound | {node.arg for node in nodes if isinstance(node, ast.arg)}) - declared


def has_unseen_readers(
    comparisons: list[Comparison], edited: list[Site], modules: list[Module]
) -> bool:
    """`modules` are the edited files and all that import them."""
    for holder in {holder for each in comparisons for holder in each.exposure.holders}:
        exposing = [each for each in comparisons if holder in each.exposure.holders]
        keeps_values = all(each.exposure.holders[holder] for each in exposing)
        is_lasting = any(each.exposure.is_lasting for each in exposing)
        for read in _reads(holder, modules):
            if any(read.node in each.evaluated for each in exposing):
                continue
            may_alias = not _only_reports(read) and (is_lasting or not _follows(read, edited))
            if may_alias or not keeps_values:
                return True
    return False


def _only_reports(read: Site) -> bool:
    for outer in read.ancestors():
        match outer.node:
            case ast.FormattedValue() | ast.Call(ast.Name("print")) | ast.Compare():
                return True
            case ast.stmt():
                break
    return False


def _follows(read: Site, edited: list[Site]) -> bool:
    """A read that comes before an edited write could keep a tensor that then misses it."""
    return all(
        scope_of(site) == scope_of(read) and site.span.start < read.span.start for site in edited
    )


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
        for site in _sites([edited.module], holder.name, ast.Store)
        if function.holds(site) and not edited.holds(site)
    ]
    earlier = [site for site in stores if site.span.start < edited.span.start]
    is_argument = any(getattr(n, "arg", None) == holder.name for n in ast.walk(function.node))
    if is_argument and all(isinstance(site.parent.node, ast.AugAssign) for site in earlier):
        return False
    return not any(_is_conditional(site, edited) for site in earlier)


def _is_conditional(store: Site, edited: Site) -> bool:
    if any(isinstance(node, (ast.IfExp, ast.BoolOp)) for node in ast.walk(store.statement.node)):
        return True
    return any(isinstance(s.node, BRANCHING) and not s.holds(edited) for s in store.ancestors())


def callers(edited: list[Site], modules: list[Module]) -> list[Site]:
    """Each mention of a name by which the edited code may be reached, however indirectly."""
    names = {name for site in edited for name in _leading_names(site)}
    found: list[Site] = []
    pending = sorted(names)
    while pending:
        for site in _sites(modules, pending.pop(), ast.Load):
            if not isinstance(site.node, ast.alias):
                found.append(site)
            pending += (more := _leading_names(site) - names)
            names |= more
    return found


def _leading_names(site: Site) -> set[str]:
    """The names of what holds this site, and of the object that its statement builds from it."""
    if isinstance(site.node, ast.alias):
        return {site.node.asname or ""}
    names: set[str] = set()
    statement = site.statement.node
    if isinstance(statement, (ast.Assign, ast.AnnAssign)) and _may_be_callable(site):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names |= {last_name(target) for target in targets} - {""}
    is_called_by_name = False
    for outer in site.ancestors():
        if isinstance(outer.node, FUNCTIONS):
            names.add(name := outer.node.name)
            is_called_by_name = name not in HOOKS and not name.startswith("__")
        elif isinstance(outer.node, ast.ClassDef) and not is_called_by_name:
            names.add(outer.node.name)
    return {name for name in names if not name.startswith("__")}


def _may_be_callable(site: Site) -> bool:
    """What an edited statement assigns, a function that is handed on, or an instance of a class."""
    if isinstance(site.node, ast.stmt):
        return any(isinstance(node, ast.Lambda) for node in ast.walk(site.node)) or any(
            last_name(node.func)[:1].isupper()
            for node in ast.walk(site.node)
            if isinstance(node, ast.Call)
        )
    is_called = getattr(site.parent.node, "func", None) is site.node
    return not is_called or last_name(site.node)[:1].isupper()
