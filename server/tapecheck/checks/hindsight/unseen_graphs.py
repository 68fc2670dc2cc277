"""A second backward through a graph that code which we cannot see has built.

We do not see its weights or what it saves. But the first backward needs that graph to exist, and
hardly any graph from weights to a loss saves nothing.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import pairwise

from tapecheck.autograd.assumptions import Assumption, Claim
from tapecheck.autograd.facts import FreedGraph
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.libraries.torch.state import Runtime


def freed_unseen_graphs(state: Runtime) -> Iterator[FreedGraph]:
    for first, second in pairwise(state.tape.passes):
        is_blind = first.accumulates and second.accumulates and not first.reached
        if is_blind and not first.retains and first.moment.rounds == second.moment.rounds:
            if (path := _path_to_the_whole(first, second, state)) is not None:
                calls = (state.unseen_values.get(node) for node in ancestry(path[-1:]))
                if gap := next(filter(None, calls), None):
                    fact = FreedGraph(second.moment, second, path, path[-1:], first)
                    fact.assumptions.append(Assumption(Claim.SAVES_TENSORS, gap))
                    yield fact


def _path_to_the_whole(first: Pass, second: Pass, state: Runtime) -> list[Node] | None:
    """From the second loss to a value that the first one is computed from alone.

    An unseen call is one node for all of its results, so there only the same tensor counts.
    """
    if len(first.roots) != 1 or len(second.roots) != 1:
        return None
    if first.outputs == second.outputs and _is_of_a_variable(second.moment.site.node):
        return list(first.roots) if first.roots == second.roots else None
    shared = set(_single_file(first.roots[0], state))
    path = []
    for node in _single_file(second.roots[0], state):
        path.append(node)
        if node in shared:
            return path
    return None


def _is_of_a_variable(backward: ast.AST) -> bool:
    """Unseen code may have replaced an attribute or an item, which we still take for the same."""
    match backward:
        case ast.Call(_, [ast.Name()]) | ast.Call(ast.Attribute(ast.Name()), []):
            return True
    return False


def _single_file(node: Node, state: Runtime) -> Iterator[Node]:
    """The operations that we saw, for as long as each has one operand with a graph."""
    while node.parents and node not in state.unseen_values:
        yield node
        if len(node.parents) > 1:
            return
        [node] = node.parents
