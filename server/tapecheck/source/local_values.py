"""What a variable was last assigned, as far as the statements before its use show."""

from __future__ import annotations

import ast
from itertools import pairwise

from tapecheck.source.module import Site


def assigned_value(name: Site) -> Site | None:
    """The value of the nearest plain assignment, in its own block or one around that."""
    if not isinstance(name.node, ast.Name):
        return None
    for inner, outer in pairwise((name, *name.ancestors())):
        for _, block in ast.iter_fields(outer.node) if isinstance(inner.node, ast.stmt) else ():
            if isinstance(block, list) and inner.node in block:
                for statement in reversed(block[: block.index(inner.node)]):
                    match statement:
                        case ast.Assign([ast.Name(target)], value) if target == name.node.id:
                            return name.at(value)
        if isinstance(outer.node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            break
    return None
