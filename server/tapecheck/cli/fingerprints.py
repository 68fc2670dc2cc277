"""Names a place in a file by its syntax, which survives moved lines, comments and a formatter."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import lru_cache

from tapecheck.source.module import DEFINITIONS, Module, defined_name, has_position
from tapecheck.source.parsing import parse
from tapecheck.source.text import Span

_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)
_parsed = lru_cache(maxsize=1)(parse)  # a file's findings come together


def fingerprint(span: Span) -> str:
    """The definitions around it, its statement, which of the equal ones that is, and its part."""
    module = _parsed(span.source)
    around = list(_statements_around(module.tree, span, module))
    if not around:
        return span.text
    *outer, statement = around
    scopes = [node for node in outer if isinstance(node, DEFINITIONS)]
    heading = _heading(statement)
    equals = (
        other
        for other in _statements_in(scopes[-1] if scopes else module.tree)
        if type(other) is type(statement) and _heading(other) == heading
    )
    occurrence = next(index for index, other in enumerate(equals) if other is statement)
    parts = (module.span(node) for node in _own_nodes(statement) if has_position(node))
    part = next((index for index, each in enumerate(parts) if each == span), None)
    return ascii((list(map(defined_name, scopes)), heading, occurrence, part))


def _statements_around(node: ast.AST, span: Span, module: Module) -> Iterator[ast.stmt]:
    """The outermost first."""
    for statement in _statements_directly_in(node):
        extent = module.span(statement)
        if extent.start <= span.start < extent.end:
            yield statement
            yield from _statements_around(statement, span, module)
            return


def _statements_directly_in(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            yield child
        elif isinstance(child, _BLOCKS):
            yield from _statements_directly_in(child)


def _statements_in(scope: ast.AST) -> Iterator[ast.stmt]:
    for statement in _statements_directly_in(scope):
        yield statement
        if not isinstance(statement, DEFINITIONS):
            yield from _statements_in(statement)


def _own_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    """Without the statements in its blocks."""
    yield statement
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, _BLOCKS):
            yield from ast.walk(child)


def _heading(statement: ast.stmt) -> list[str]:
    """`ast.dump` would differ between versions of Python."""
    return [_word(node) for node in _own_nodes(statement)]


def _word(node: ast.AST) -> str:
    match node:
        case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
            return name
        case ast.Constant(value):
            return hex(value) if isinstance(value, int) else repr(value)  # no limit on digits
    return defined_name(node) or type(node).__name__
