"""The syntax that runs came to, and what they found there."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from tapecheck.source.module import Site


@dataclass
class Visits:
    evaluated: set[ast.AST] = field(default_factory=set)
    functions: set[ast.AST] = field(default_factory=set)  # expressions that gave a function
    unknowns: set[ast.AST] = field(default_factory=set)  # and those that gave an unknown
    constructions: set[ast.AST] = field(default_factory=set)  # calls that built an object
    handed_over: set[ast.AST] = field(default_factory=set)  # if that object went to unseen code
    tensors: set[ast.AST] = field(default_factory=set)  # calls that gave tensors, builtins apart
    measured: set[ast.AST] = field(default_factory=set)  # calls of an operator or a layer
    returns: set[tuple[ast.AST, Site]] = field(default_factory=set)  # calls, with their functions
    called: set[ast.AST] = field(default_factory=set)  # definitions

    def add(self, other: Visits) -> None:
        for nodes, more in zip(vars(self).values(), vars(other).values(), strict=True):
            nodes |= more
