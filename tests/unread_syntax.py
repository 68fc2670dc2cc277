"""Shows a syntax tree with its unread code."""

import ast

from tapecheck.source.unread_code import UnreadCode


def as_python(node):
    return ast.unparse(_with_unread_names(node))


def _with_unread_names(node):
    if isinstance(node, UnreadCode):
        return ast.Name("UNREAD", ast.Load())
    if isinstance(node, list):
        return list(map(_with_unread_names, node))
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _with_unread_names(value) for name, value in ast.iter_fields(node)}
    return ast.copy_location(type(node)(**fields), node)
