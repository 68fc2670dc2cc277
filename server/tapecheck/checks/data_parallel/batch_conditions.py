"""Whether a condition can come out otherwise from one batch to the next."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tapecheck.checks.evidence import scope_of
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.objects import Value, is_number
from tapecheck.libraries.torch.data_parallel import Wrapper
from tapecheck.source.module import Site, called_name, is_store, last_name, method_name
from tapecheck.source.summaries import imported_names, summary_of

READING_VALUES = frozenset({"any", "all", "sum", "count_nonzero"})
SELECTING = frozenset({"nonzero", "where", "masked_select", "argwhere", "unique"})
# A check for these is a defence against what should never happen.
DEFENCES = frozenset({"isnan", "isinf", "isfinite"})
DRAWING = frozenset({"random", "rand", "uniform", "uniform_"})
DEEPEST_DEFINITION = 3


def depends_on_the_batch(test: Site, wrapper: Wrapper) -> bool:
    """It counts the entries of a mask, asks whether a selection is empty, or draws a number."""
    behind = list(_with_definitions(test, DEEPEST_DEFINITION))
    if any(called_name(site.node) in DEFENCES for site in behind):
        return False
    if not _asks_for_zero(test):
        return _is_a_draw(test, wrapper)
    near = list(_with_definitions(test, 1))
    is_a_selection = any(map(_is_a_size, near)) and any(map(_selects, behind))
    return is_a_selection or any(map(_reads_values, near))


def _with_definitions(expression: Site, depth: int) -> Iterator[Site]:
    """Its parts, and those of what its function has assigned to its variables."""
    yield from (expression.at(node) for node in ast.walk(expression.node))
    names, scope = summary_of(expression).names, scope_of(expression)
    for node in scope.nodes_mentioning(*names) if depth and names else ():
        if isinstance(node, ast.Assign) and scope.at(node).span.end <= expression.span.start:
            targets = (each for target in node.targets for each in ast.walk(target))
            if any(type(t) is ast.Name and is_store(t) and t.id in names for t in targets):
                yield from _with_definitions(scope.at(node.value), depth - 1)


def _reads_values(site: Site) -> bool:
    """As `mask.any()` does, where the mask is no attribute, which may be a constant buffer."""
    if method_name(site.node) not in READING_VALUES:
        return False
    return bool(summary_of(site).names - imported_names(site.module).keys() - {"self"})


def _is_a_draw(test: Site, wrapper: Wrapper) -> bool:
    """With a probability that is known to be neither 0 nor 1."""
    match test.node:
        case ast.Compare(drawn, [_], [bound]):
            values = _values_of(test.at(bound), wrapper)
            if values and all(is_number(value) and 0 < value < 1 for value in values):
                parts = _with_definitions(test.at(drawn), 1)
                return any(called_name(part.node) in DRAWING for part in parts)
    return False


def _values_of(expression: Site, wrapper: Wrapper) -> list[Value]:
    """Of a literal, or of an attribute in each module of the class that holds it."""
    match expression.node:
        case ast.Constant(float(value)):
            return [value]
        case ast.Attribute(ast.Name("self"), name):
            around = set(expression.ancestors())
            return [
                resolve(module.attributes.get(name))
                for module in wrapper.modules
                if any(cls.definition in around for cls in module.cls.order)
            ]
    return []


def _is_a_size(site: Site) -> bool:
    return called_name(site.node) in ("len", "numel", "size") or last_name(site.node) == "shape"


def _asks_for_zero(test: Site) -> bool:
    match test.node:
        case ast.Compare(_, [_], [ast.Constant(0)]):
            return True
        case ast.Compare(_, [ast.Lt() | ast.GtE() | ast.Gt() | ast.LtE()], [ast.Constant(1)]):
            return True
    return not isinstance(test.node, ast.Compare)


def _selects(site: Site) -> bool:
    if isinstance(site.node, ast.Subscript):
        keys = _with_definitions(site.at(site.node.slice), 1)
        return any(isinstance(key.node, ast.Compare) for key in keys)
    return called_name(site.node) in SELECTING
