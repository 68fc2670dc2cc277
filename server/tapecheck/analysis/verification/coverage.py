"""Finds code that could tell an edit from the original, and that no compared run came to."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tapecheck.analysis.definitions import FUNCTIONS, definitions
from tapecheck.analysis.entries import HOOKS
from tapecheck.analysis.verification.equivalence import Exposure
from tapecheck.analysis.verification.transcript import SAME_VALUES, Holder, Transcript
from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes import layout
from tapecheck.interpreter.functions import own_nodes
from tapecheck.source.module import Module, Site, last_name, per_module

PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "property", "dataclass", "contextmanager"}
    | {"no_grad", "enable_grad", "inference_mode", "autocast"}
)
PRECISION_NAMES = frozenset(
    {"half", "double", "float16", "bfloat16", "float64", "HalfTensor", "DoubleTensor", "autocast"}
    | {"dtype", "set_default_dtype", "precision", "mixed_precision", "Accelerator"}
)
READ_ALL_NAMES = ("locals", "vars", "eval", "exec")
BRANCHING = (ast.If, ast.Try, ast.Match)


class Comparison(NamedTuple):
    """A run of the edited program that agrees with the original's."""

    exposure: Exposure
    evaluated: set[ast.AST]


@dataclass
class Seen:
    """The syntax that the compared runs came to."""

    evaluated: set[ast.AST] = field(default_factory=set)
    constructions: set[ast.AST] = field(default_factory=set)  # calls that built an object
    handed_over: set[ast.AST] = field(default_factory=set)  # if it went to unseen code
    functions: set[ast.AST] = field(default_factory=set)  # expressions that gave a function
    unknowns: set[ast.AST] = field(default_factory=set)  # and those that gave an unknown
    called: set[ast.AST] = field(default_factory=set)  # definitions

    def add(self, transcript: Transcript) -> None:
        self.evaluated |= transcript.evaluated_nodes
        self.constructions |= transcript.constructions
        self.handed_over |= transcript.handed_over
        self.functions |= transcript.functions
        self.unknowns |= transcript.unknowns
        self.called |= {site.node for site in transcript.run.vm.called}


@per_module
def _mentions(module: Module) -> dict[str, list[ast.AST]]:
    """The names and attributes that its code reads or binds, annotations apart."""
    found: dict[str, list[ast.AST]] = {}
    pending: list[ast.AST] = [module.tree]
    while pending:
        if isinstance(node := pending.pop(), (ast.Name, ast.Attribute)):
            found.setdefault(last_name(node), []).append(node)
        elif isinstance(node, ast.keyword) and node.arg in PRECISION_NAMES:
            found.setdefault(node.arg, [])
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
        if _is_read_by_reflection(holder, modules):
            return True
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


def has_live_aliases(comparisons: list[Comparison], acting: list[Site]) -> bool:
    """Whether a name that misses a write can be read after it, on any path that the syntax has."""
    for holder in {holder for each in comparisons for holder in each.exposure.deprived}:
        for statement in acting:
            if holder.name in _assigned(statement):
                continue
            scope = statement.module.path, _function_of(statement)
            if holder.path is None or (holder[1:] != scope and not holder.function):
                return True
            if holder[1:] == scope and _is_live_after(statement, holder):
                return True
    return False


def _is_live_after(statement: Site, variable: Holder) -> bool:
    reads = list(_reads(variable, [statement.module]))
    if any(scope_of(r) != scope_of(statement) or r.span.start > statement.span.end for r in reads):
        return True
    stores = list(_sites([statement.module], variable.name, ast.Store))
    for loop in (s for s in statement.ancestors() if isinstance(s.node, (ast.For, ast.While))):
        # Only an assignment at the top level of its body is sure to come before the next round's.
        fresh = [s.statement.span.end for s in stores if s.statement.parent == loop]
        if any(
            loop.holds(read) and not any(end < read.span.start for end in fresh) for read in reads
        ):
            return True
    return False


def _is_read_by_reflection(holder: Holder, modules: list[Module]) -> bool:
    sites = (site for name in READ_ALL_NAMES for site in _sites(modules, name, ast.Load))
    return any(
        isinstance(site.node, ast.Name)
        and (site.node.id != "vars" or not getattr(site.parent.node, "args", ()))
        and (holder.path, holder.function) == (site.module.path, _function_of(site))
        for site in sites
    )


def _function_of(site: Site) -> str:
    return getattr(scope_of(site).node, "name", "")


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
        for store in _sites([place.module], name, ast.Store)
    )


def _is_conditional(store: Site, edited: Site) -> bool:
    if any(isinstance(node, (ast.IfExp, ast.BoolOp)) for node in ast.walk(store.statement.node)):
        return True
    return any(isinstance(s.node, BRANCHING) and not s.holds(edited) for s in store.ancestors())


def has_unseen_uses(edited: list[Site], seen: Seen, modules: list[Module]) -> bool:
    """Of a layer that an edited statement builds, such as one that works in place."""
    for statement in edited:
        layers = [statement.at(n) for n in ast.walk(statement.node) if n in seen.constructions]
        if any(map(_works_in_place, layers)) and any(s.node in seen.handed_over for s in layers):
            return True
        if any(not _is_inside_a_sequence(layer) for layer in layers if _works_in_place(layer)):
            uses = (use for name in _assigned(statement) for use in _sites(modules, name, ast.Load))
            if not _assigned(statement) or any(use.node not in seen.evaluated for use in uses):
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


def _assigned(statement: Site) -> set[str]:
    stores = (n for n in ast.walk(statement.node) if type(getattr(n, "ctx", None)) is ast.Store)
    return {last_name(n.value if isinstance(n, ast.Subscript) else n) for n in stores} - {""}


def has_unseen_overrides(holders: set[Holder], seen: Seen, modules: list[Module]) -> bool:
    """Of a method that is given the tensor: another class's version could keep it."""
    reads = (read for holder in holders for read in _reads(holder, modules))
    callees = {last_name(getattr(read.parent.node, "func", None)) for read in reads}
    return any(
        function.name[-1] in callees and node not in seen.called
        for module in modules
        for node, function in definitions(module).items()
        if len(function.name) > 1 and function.name[-1] not in ("__init__", *HOOKS)
    )


def callers(edited: list[Site], seen: Seen, modules: list[Module]) -> list[Site]:
    """Each mention of a name by which the edited code may be reached, however indirectly."""
    names = {name for site in edited for name in _leading_names(site, seen)}
    found: list[Site] = []
    pending = sorted(names)
    while pending:
        for site in _sites(modules, pending.pop(), ast.Load):
            if not isinstance(site.node, ast.alias):
                found.append(site)
            pending += (more := _leading_names(site, seen) - names)
            names |= more
    return found


def is_followed(mention: Site, seen: Seen) -> bool:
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


def chooses_precision(module: Module) -> bool:
    """Then a path or an option that no run took may bring other dtypes."""
    return not PRECISION_NAMES.isdisjoint(_mentions(module))


def _leading_names(site: Site, seen: Seen) -> set[str]:
    """The names of what holds this site, and of the object that its statement builds from it."""
    if isinstance(site.node, ast.alias):
        return {site.node.asname or ""}
    names: set[str] = set()
    statement = site.statement
    if layout.is_simple(statement) and _gives_something_callable(site, seen):
        names |= _assigned(statement)
    is_called_by_name = False
    for outer in site.ancestors():
        if isinstance(outer.node, FUNCTIONS):
            names.add(name := outer.node.name)
            is_called_by_name = name not in HOOKS and not name.startswith("__")
        elif isinstance(outer.node, ast.ClassDef) and not is_called_by_name:
            names.add(outer.node.name)
    return {name for name in names if not name.startswith("__")}


def _gives_something_callable(site: Site, seen: Seen) -> bool:
    if isinstance(site.node, ast.stmt):
        return any(
            isinstance(n, ast.Lambda) or n in seen.constructions for n in ast.walk(site.node)
        )
    user = site.parent.node
    return getattr(user, "func", None) is not site.node or user in seen.constructions
