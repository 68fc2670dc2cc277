"""Code that could read what an edit changes, on a path that no compared run took."""

from __future__ import annotations

import ast

from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes.verification.exposure import Comparison
from tapecheck.checks.fixes.verification.mentions import mentions_of, names_assigned, reads_of
from tapecheck.checks.fixes.verification.transcript import Holder
from tapecheck.checks.fixes.verification.visits import Visits
from tapecheck.runs.entry_points import HOOKS
from tapecheck.source.definitions import definitions
from tapecheck.source.module import Module, Site, arguments_of, called_name, defined_name

READ_ALL_NAMES = ("locals", "vars", "eval", "exec")


def has_unseen_readers(
    comparisons: list[Comparison], edited: list[Site], modules: list[Module]
) -> bool:
    """`modules` are the edited files and all that import them."""
    for holder in {holder for each in comparisons for holder in each.exposure.holders}:
        if _is_read_by_reflection(holder, modules):
            return True
        exposing = [each for each in comparisons if holder in each.exposure.holders]
        keeps_values = all(each.exposure.holders[holder] for each in exposing)
        is_lasting = any(each.exposure.is_lasting for each in exposing)
        for read in reads_of(holder, modules):
            if any(read.node in each.evaluated for each in exposing):
                continue
            may_alias = not _only_reports(read) and (is_lasting or not _follows(read, edited))
            if may_alias or not keeps_values:
                return True
    return False


def has_live_aliases(comparisons: list[Comparison], acting: list[Site]) -> bool:
    """Whether a name that misses a write can be read after it, on any path that the syntax has."""
    for holder in {holder for each in comparisons for holder in each.exposure.deprived}:
        for statement in acting:
            if holder.name in names_assigned(statement):
                continue
            scope = statement.module.path, _function_of(statement)
            if holder.path is None or (holder[1:] != scope and not holder.function):
                return True
            if holder[1:] == scope and _is_live_after(statement, holder):
                return True
    return False


def has_unseen_overrides(holders: set[Holder], seen: Visits, modules: list[Module]) -> bool:
    """Of a method that is given the tensor: another class's version could keep it."""
    reads = (read for holder in holders for read in reads_of(holder, modules))
    callees = {called_name(read.parent.node) for read in reads}
    return any(
        function.name[-1] in callees and node not in seen.called
        for module in modules
        for node, function in definitions(module).items()
        if len(function.name) > 1 and function.name[-1] not in ("__init__", *HOOKS)
    )


def _is_live_after(statement: Site, variable: Holder) -> bool:
    reads = list(reads_of(variable, [statement.module]))
    if any(scope_of(r) != scope_of(statement) or r.span.start > statement.span.end for r in reads):
        return True
    stores = list(mentions_of([statement.module], variable.name, ast.Store))
    for loop in (s for s in statement.ancestors() if isinstance(s.node, (ast.For, ast.While))):
        # Only an assignment at the top level of its body is sure to come before the next round's.
        fresh = [s.statement.span.end for s in stores if s.statement.parent == loop]
        if any(
            loop.holds(read) and not any(end < read.span.start for end in fresh) for read in reads
        ):
            return True
    return False


def _is_read_by_reflection(holder: Holder, modules: list[Module]) -> bool:
    sites = (site for name in READ_ALL_NAMES for site in mentions_of(modules, name, ast.Load))
    return any(
        isinstance(site.node, ast.Name)
        and (site.node.id != "vars" or not arguments_of(site.parent.node))
        and (holder.path, holder.function) == (site.module.path, _function_of(site))
        for site in sites
    )


def _function_of(site: Site) -> str:
    return defined_name(scope_of(site).node)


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
