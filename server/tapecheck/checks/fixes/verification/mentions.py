"""Where a file's syntax mentions a name, whether or not any run came there."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from tapecheck.checks.evidence import scope_of
from tapecheck.checks.fixes.verification.transcript import Holder
from tapecheck.interpreter.values.functions import own_nodes
from tapecheck.source.definitions import FUNCTIONS
from tapecheck.source.module import TARGETS, Module, Site, is_store, last_name, per_module

PRECISION_NAMES = frozenset(
    {"half", "double", "float16", "bfloat16", "float64", "HalfTensor", "DoubleTensor", "autocast"}
    | {"dtype", "set_default_dtype", "precision", "mixed_precision", "Accelerator"}
)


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
        hint = _annotation_of(node)
        pending += [child for child in ast.iter_child_nodes(node) if child is not hint]
    return found


def _annotation_of(node: ast.AST) -> ast.expr | None:
    if isinstance(node, (ast.arg, ast.AnnAssign)):
        return node.annotation
    return node.returns if isinstance(node, FUNCTIONS) else None


def mentions_of(modules: Iterable[Module], name: str, context: type[ast.AST]) -> Iterator[Site]:
    for module in modules:
        for node in _mentions(module).get(name, ()) if name in module.source.text else ():
            if isinstance(node.ctx if isinstance(node, TARGETS) else ast.Load(), context):
                yield Site(module, node)


def reads_of(holder: Holder, modules: list[Module]) -> Iterator[Site]:
    for site in mentions_of(modules, holder.name, ast.Load):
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


def names_assigned(statement: Site) -> set[str]:
    stores = (n for n in ast.walk(statement.node) if is_store(n))
    return {last_name(n.value if isinstance(n, ast.Subscript) else n) for n in stores} - {""}


def chooses_precision(module: Module) -> bool:
    """Then a path or an option that no run took may bring other dtypes."""
    return not PRECISION_NAMES.isdisjoint(_mentions(module))


def is_as_given(name: str, place: Site) -> bool:
    """Whether it is an argument that its function has not assigned by then."""
    function = scope_of(place)
    if not any(
        node.arg == name
        for node in ast.walk(function.node)
        if isinstance(node, (ast.arg, ast.keyword))
    ):
        return False
    return isinstance(function.node, FUNCTIONS) and not any(
        store.span.start < place.span.start and not isinstance(store.parent.node, ast.AugAssign)
        for store in map(place.at, filter(is_store, ast.walk(function.node)))
        if last_name(store.node) == name
    )
