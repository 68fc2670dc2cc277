"""Which leaves a value depends on only across a cut."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice

from tapecheck.autograd.graph import Cut, Node, Severance, Tensor, ancestry

MOST_SEVERANCES = 16  # of one value; losing one can only lose a finding
OVERWRITTEN = "overwritten"  # the role of what changed a node's result afterwards
Severances = tuple[Severance, ...]


def severed_by(cut: Cut | None) -> Severances:
    if cut is None:
        return ()
    if cut.severed or cut.by is None:
        return cut.severed
    roots = [root for root in cut.by.roots if root.leaves]
    return tuple(Severance(cut, root.leaves, root, cut.moment) for root in roots[:1])


def joined(earlier: Severances, later: Severances) -> Severances:
    """One for each place in the code."""
    if not earlier or earlier is later:
        return later
    found = list(earlier)
    for new in later:
        for index, old in enumerate(found):
            if old.cut.moment.site == new.cut.moment.site and old.cut.reason == new.cut.reason:
                latest = new if new.when.time >= old.when.time else old
                # In one `no_grad` block, what came in tells more than a later layer's weight.
                is_one_block = old.cut.moment.time == new.cut.moment.time
                source = old.source if is_one_block and new.source.leaf else latest.source
                others = (*old.beside, old.source, *new.beside) if is_one_block else latest.beside
                beside = tuple(dict.fromkeys(n for n in others if not n.leaf))[-MOST_SEVERANCES:]
                leaves = old.leaves | new.leaves
                found[index] = Severance(latest.cut, leaves, source, latest.when, beside)
                break
        else:
            found.append(new)
    return tuple(found[-MOST_SEVERANCES:]) if later else earlier


def together(first: Cut | None, second: Cut | None) -> Cut | None:
    """The first, with all that either has severed."""
    if first is None or second is None or first is second:
        return first or second
    severed = joined(severed_by(first), severed_by(second))
    return first if severed is first.severed else first._replace(severed=severed)


def feed(node: Node, role: str, cut: Cut | None) -> None:
    """Note that the node took in a value with this cut."""
    if severed := severed_by(cut):
        node.fed += ((role, severed),)


def overwrite(target: Tensor, cut: Cut | None) -> None:
    """Note that numbers with this cut went into its memory, unrecorded."""
    for alias in filter(None, (target, target.base, target.data_of)):
        if alias.node is not None:
            feed(alias.node, OVERWRITTEN, cut)
        if not alias.is_parameter and (alias is target or not alias.may_need_grad):
            alias.cut = together(alias.cut, cut)


def fed_into_data(node: Node) -> Severances:
    """Of a graph without leaves, as unseen data gives to all that is computed from it."""
    found: Severances = ()
    for each in islice(ancestry([node]), MOST_SEVERANCES):
        for _, severed in each.fed:
            found = joined(found, severed)
    return found


def severances_behind(roots: Iterable[Node]) -> Iterator[Severance]:
    """Those of all the values that went into these graphs."""
    for node in ancestry(roots):
        for _, severed in node.fed:
            yield from severed
        if node.leaf is not None:
            yield from severed_by(node.leaf.cut)
