"""The parts of an `if`, as a statement or as an expression."""

from __future__ import annotations

import ast

from tapecheck.source.module import Site


def arm_of(branch: Site, answer: bool) -> list[Site]:
    if not isinstance(branch.node, (ast.If, ast.IfExp)):
        return []
    arm = branch.node.body if answer else branch.node.orelse
    return [branch.at(node) for node in (arm if isinstance(arm, list) else [arm])]


def condition_of(branch: Site) -> Site:
    return branch.at(branch.node.test) if isinstance(branch.node, (ast.If, ast.IfExp)) else branch


def statements_before(inner: Site, outer: Site) -> list[Site]:
    """In the block of `outer` that holds `inner`."""
    for _, block in ast.iter_fields(outer.node):
        if isinstance(block, list) and inner.node in block:
            return [outer.at(node) for node in block[: block.index(inner.node)]]
    return []
