"""The graph that `create_graph=True` gives to gradients."""

from __future__ import annotations

from tapecheck.autograd.graph import Node, Save, Tensor
from tapecheck.autograd.tape import Tape

# Their formulas read what they saved only to route the gradient, so nothing flows back into it.
ROUTING = frozenset(
    {
        *("clamp", "clip", "clamp_min", "clamp_max", "where", "masked_fill", "masked_select"),
        *("max", "min", "amax", "amin", "maximum", "minimum", "sort", "topk", "median"),
        *("gather", "index", "index_select", "index_add", "scatter", "setitem"),
        *("embedding", "Embedding", "dropout", "Dropout"),
    }
)
# They hand on fresh zeros, which have no graph.
STEPPED = frozenset({"round", "floor", "ceil", "trunc", "sign", "sgn", "bernoulli", "poisson"})
# Linear in each operand. With a constant for the other operand, they read nothing that has a graph.
PRODUCTS = frozenset(
    {"mul", "rmul", "imul", "div", "truediv", "itruediv", "matmul", "mm", "bmm", "linear", "Linear"}
)


def gradient_graphs(
    tape: Tape[Tensor], nodes: list[Node], seeds: dict[Node, Node], reached: set[Node]
) -> dict[Node, Node]:
    """For each node whose incoming gradient has a graph, that graph.

    `nodes` are those that the pass ran, youngest first. `seeds` are the graphs of the gradients
    that the program gave for the roots.
    """
    incoming = {root: [seed] for root, seed in seeds.items()}
    graphs: dict[Node, Node] = {}

    def total(node: Node) -> Node | None:
        if node not in graphs and (shares := list(dict.fromkeys(incoming.get(node, ())))):
            graphs[node] = shares[0] if len(shares) == 1 else _node(tape, shares)
        return graphs.get(node)

    for node in nodes:
        tape.spend(1)
        above = total(node)
        for parent in dict.fromkeys(node.parents):
            if parent in reached and (share := _share(tape, node, parent, above)) is not None:
                incoming.setdefault(parent, []).append(share)
    for node in incoming:
        total(node)
    return graphs


def _share(tape: Tape[Tensor], node: Node, parent: Node, above: Node | None) -> Node | None:
    """The graph of the gradient that `node` hands to one of its parents."""
    name = node.operation.strip("_")
    if name in STEPPED and node.real and not node.assumption:
        return None
    if not node.frees and node.real and not node.assumption:
        return above
    used = [] if name in ROUTING else [s for s in node.saved if _is_read(s, node, parent)]
    sources = [save.edge for save in used if save.edge is not None]
    if not node.real or node.assumption:
        sources.append(tape.node("unseen", [], real=False))
    elif not sources and name not in ROUTING | PRODUCTS:
        sources = node.parents  # a composite, which saved what it had computed from them
    if above is None and not sources:
        return None
    share = _node(tape, [*filter(None, [above]), *sources])
    share.frees, share.assumption = share.real and node.frees, node.assumption
    if above is not None and above.real:
        # The formula multiplies the incoming gradient by these, and so saves them in its turn.
        share.saved = [save for save in used if name in PRODUCTS or save.role == "result"]
    return share


def _is_read(save: Save, node: Node, parent: Node) -> bool:
    return save.nonlinear or save.edge is not parent or node.parents.count(parent) > 1


def _node(tape: Tape[Tensor], parents: list[Node]) -> Node:
    return tape.node("gradient", list(dict.fromkeys(parents)), any(p.real for p in parents))
