"""The functions and methods of a module that no function encloses."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Hashable, Iterator
from functools import cached_property

from tapecheck.source.module import Module, Site, per_module
from tapecheck.source.summaries import summary_of

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

Key = tuple[Hashable, ...]  # names a part of a module in terms that survive an edit
Name = tuple[str, ...]  # qualified by its classes
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef


class Definition:
    def __init__(self, module: Module, name: Name, node: FunctionNode, occurrence: int) -> None:
        self.name = name
        self.node = node
        self.key: Key = ("body", name, occurrence)
        self.site = Site(module, node)

    @cached_property
    def called(self) -> set[str]:
        return summary_of(self.site).called


@per_module
def definitions(module: Module) -> dict[ast.AST, Definition]:
    seen: Counter[Name] = Counter()
    found: dict[ast.AST, Definition] = {}
    for name, node in _outermost(module.tree.body, ()):
        seen[name] += 1
        found[node] = Definition(module, name, node, seen[name])
    return found


def _outermost(body: list[ast.stmt], path: Name) -> Iterator[tuple[Name, FunctionNode]]:
    for node in body:
        if isinstance(node, FUNCTIONS):
            yield (*path, node.name), node
        elif isinstance(node, ast.ClassDef):
            yield from _outermost(node.body, (*path, node.name))
        elif isinstance(node, (ast.If, ast.Try, ast.With)):
            otherwise = [] if isinstance(node, ast.With) else node.orelse
            yield from _outermost(node.body + otherwise, path)
