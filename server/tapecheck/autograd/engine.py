"""Walks the graph as PyTorch's engine does, and records a fact where the engine would raise."""

from __future__ import annotations

from collections.abc import Sequence

from tapecheck.autograd.assumptions import Assumption, Claim
from tapecheck.autograd.facts import (
    FreedGraph,
    GraphFailure,
    ModifiedSave,
    NoGraph,
    NonScalarRoot,
    UntrackedWrite,
    UnusedInput,
)
from tapecheck.autograd.gradients import gradient_graphs
from tapecheck.autograd.graph import (
    Counter,
    Cut,
    Gradient,
    Layout,
    Moment,
    Node,
    Pass,
    Save,
    Tensor,
    Write,
    ancestry,
)
from tapecheck.autograd.tape import Tape

PROJECTIONS = frozenset(
    {"mul", "clamp", "clip", "clamp_min", "clamp_max", "masked_fill", "setitem"}
)
NODES_A_STEP = 4  # what walking the graph counts for in a run's budget


def start_pass(
    tape: Tape[Tensor],
    outputs: Sequence[Tensor],
    implicit: bool,
    retains: bool,
    creates_graph: bool,
    kind: str,
) -> Pass | None:
    """Check the outputs. `implicit`: no gradient was given for them."""
    tape.note_roots(outputs)
    for output in outputs:
        if not output.may_need_grad:
            earlier = tape.passes[-1] if tape.passes else None
            tape.report(NoGraph(tape.now(), output.cut, earlier_pass=earlier))
            return None
        if implicit and output.needs_grad:
            _check_scalar(tape, output)
    current = Pass(tape.now(), tape.edges(outputs), retains, creates_graph, kind == "backward")
    current.outputs = tuple(outputs)
    current.unsure = tape.take_unsure(current.roots)
    tape.passes.append(current)
    return current


def _check_scalar(tape: Tape[Tensor], output: Tensor) -> None:
    shape = output.shape
    if any(type(size) is int and size > 1 for size in shape or ()):
        assumptions = []
    elif output.is_per_sample and (shape is None or any(type(size) is not int for size in shape)):
        assumptions = [Assumption(Claim.SEVERAL_SAMPLES)]
    else:
        return
    created = output.node.moment if output.node else output.created
    tape.report_on(output, NonScalarRoot(tape.now(), shape or (), created, assumptions=assumptions))


def backward(tape: Tape[Tensor], current: Pass, inputs: Sequence[Tensor] | None = None) -> None:
    targets = None if inputs is None else set(tape.edges(inputs))
    nodes = _Walk(tape, current, targets).run()
    leaves = [node for node in nodes if node.leaf is not None]
    if targets is not None and tape.reentered:
        # The outer graph has no edge to the weights in a reentrant checkpoint, so it is not run.
        current.skips_checkpoints = True
        outer = (node for node in nodes if not any(node.serial in each for each in tape.reentered))
        seen = set(current.roots).union(*(node.parents for node in outer))
        leaves = [leaf for leaf in leaves if leaf in seen]
    graphs = _graphs(tape, current, nodes, set())
    for node in leaves:
        if (leaf := node.leaf) is not None and leaf.requires_grad:
            current.reached.append(leaf)
            _accumulate(tape, leaf, current, graphs.get(node))


def grad(
    tape: Tape[Tensor], current: Pass, inputs: Sequence[Tensor], allow_unused: bool
) -> list[Tensor | None]:
    for tensor in inputs:
        if not tensor.may_need_grad:
            tape.report(NoGraph(tape.now(), tensor.cut, of_input=True))
    edges = [tape.edge(tensor) for tensor in inputs]
    targets = {edge for edge in edges if edge is not None}
    walk = _Walk(tape, current, targets)
    graphs = _graphs(tape, current, walk.run(), targets)
    results: list[Tensor | None] = []
    for tensor, edge in zip(inputs, edges, strict=True):
        if edge is not None and edge not in walk.reached and edge.real and walk.sees_all(tensor):
            if allow_unused:
                results.append(None)
                continue
            is_derived = any(parent in walk.reached for parent in edge.parents)
            tape.report_on(tensor, UnusedInput(tape.now(), edge.moment, is_derived))
        current.reached.append(tensor)
        graph = graphs.get(edge) if edge is not None else None
        if (
            graph is None
            and current.creates_graph
            and not (edge in walk.reached and walk.sees_all(tensor))
        ):
            graph = tape.node("unseen", [], real=False)
        results.append(_gradient_tensor(tape, tensor, graph, current))
    return results


def run_nested(tape: Tape[Tensor], checkpoint: Moment, roots: Sequence[Node], outer: Pass) -> None:
    """The backward that a reentrant checkpoint runs by itself."""
    nested = Pass(outer.moment, list(roots), False, False, True, nested_at=checkpoint)
    _Walk(tape, nested, None).run()


def gradient_of(tape: Tape[Tensor], leaf: Tensor, gradient: Gradient) -> Tensor:
    tape.inspected.add(leaf)
    if gradient.tensor is None:
        last = next((p for p in reversed(tape.passes) if p.accumulates), None)
        gradient.tensor = _gradient_tensor(tape, leaf, gradient.node, last)
        gradient.tensor.counter.gradient = gradient
    return gradient.tensor


def _gradient_tensor(
    tape: Tape[Tensor], of: Tensor, node: Node | None, made_by: Pass | None
) -> Tensor:
    result = tape.tensor()
    result.describe_like(of)
    result.layout, result.is_per_sample = Layout.UNKNOWN, False
    if node is not None:
        tape.attach(result, node)
    elif made_by is not None:
        result.cut = Cut("gradient", made_by.moment, made_by, sources=frozenset([made_by]))
    return result


def _accumulate(tape: Tape[Tensor], leaf: Tensor, current: Pass, graph: Node | None) -> None:
    if (gradient := leaf.gradient) is None:
        leaf.gradient = Gradient(node=graph)
        return
    gradient.is_zero, gradient.gap = False, None
    if gradient.applied_at is not None:
        gradient.added_to_since = current.moment
    if graph is not None:
        gradient.node, gradient.tensor = graph, None
    elif gradient.tensor is not None and not current.creates_graph and not current.guesses:
        gradient.tensor.counter.writes.append(Write("backward", current.moment))


def _graphs(
    tape: Tape[Tensor], current: Pass, nodes: list[Node], targets: set[Node]
) -> dict[Node, Node]:
    if not current.creates_graph:
        return {}
    return gradient_graphs(tape, nodes, current.seeds, targets.union(nodes))


def _leaves_the_values(memory: Counter, version: int) -> bool:
    """Whether the untracked writes since that version look undone, or repeat a mask or a clamp."""
    earlier, since = (
        memory.untracked_writes[version - 1 : version],
        memory.untracked_writes[version:],
    )
    first, last = (write.operation.strip("_").removeprefix("i") for write in (since[0], since[-1]))
    if since[0].moment.site != since[-1].moment.site:
        return last == "copy" or {first, last} == {"add", "sub"}
    return any(
        first in PROJECTIONS
        and write.moment.site == since[0].moment.site
        and all(tracked.moment.time < write.moment.time for tracked in memory.writes)
        for write in earlier
    )


class _Walk:
    def __init__(self, tape: Tape[Tensor], current: Pass, targets: set[Node] | None) -> None:
        self.tape = tape
        self.current = current
        self.targets = targets
        self.reached: dict[Node, Node | None] = dict.fromkeys(current.roots)  # each from a child
        self.junctions = [root for root in current.roots if root.last_pass and not root.leaf]
        self._failures: list[GraphFailure] = []

    def run(self) -> list[Node]:
        """Visit the nodes in the engine's order, youngest first, and return them."""
        self._explore()
        if (bridge := self._only_way_to_weights()) is not None:
            self._explore(bridge)
        self.tape.spend(len(self.reached) // NODES_A_STEP)
        nodes = sorted(self.reached, key=lambda node: -node.serial)
        if self.targets is not None:
            nodes = self._leading_to_targets(nodes, self.targets)
        served = nodes
        if self.tape.gradientless and self.targets is None:
            nodes = sorted([*nodes, *self._behind_a_none(nodes)], key=lambda node: -node.serial)
        for node in nodes:
            if node.saved or node.frees:
                self._check(node)
            if node.nested is not None and not self._failures:
                node.nested(self.current)
        current = self.current
        for node in nodes:
            if node.leaf is not None:
                continue
            if node.last_pass is not None:
                node.last_pass.was_needed_again = True
            # A differentiable `grad` only extends the graph, which is yet to be used.
            if current.accumulates or not current.creates_graph:
                node.last_pass = current
            if not current.retains and node.freed_by is None:
                node.freed_by = current
            if node.assumption is not None or not node.real:
                current.guesses.append(node)
        self._report()
        return served

    def _behind_a_none(self, served: list[Node]) -> list[Node]:
        """The further nodes that run, and free what they saved, without being given a gradient."""
        gradientless, found = self.tape.gradientless, []
        edges = [(node, parent) for node in served for parent in gradientless.get(node, ())]
        for node, parent in edges:
            is_sure = (
                parent.real and parent.assumption is None and parent not in (node.unsure or ())
            )
            if not is_sure or parent.leaf is not None or parent in self.reached:
                continue
            if parent.last_pass is not None and node.last_pass is None:
                if not parent.entered_surely:
                    continue
                self.junctions.append(parent)
            parent.entered_surely = node.entered_surely
            self.reached[parent] = node
            found.append(parent)
            edges += ((parent, each) for each in (*parent.parents, *gradientless.get(parent, ())))
        return found

    def _only_way_to_weights(self) -> Node | None:
        """An unseen function that can hardly detach, since the loss would then train nothing."""
        if any(node.leaf is not None for node in self.reached):
            return None
        unseen = [node for node in self.reached if node.assumption is not None or not node.real]
        return unseen[0] if len(unseen) == 1 and unseen[0].may_detach else None

    def _explore(self, bridge: Node | None = None) -> None:
        """With a `bridge`, it goes on from there as if that surely passed gradients on."""
        reached, pending = self.reached, [bridge] if bridge else list(self.reached)
        for root in pending:
            root.entered_surely = True
        surely = []
        while pending:
            node = pending.pop()
            may_detach = node.may_detach and node is not bridge
            for parent in node.parents:
                if parent.last_pass is not None and node.last_pass is None:
                    # Two graphs meet here. Unseen code on either side may have separated them.
                    if may_detach or not parent.entered_surely:
                        continue
                    if parent not in self.junctions:
                        self.junctions.append(parent)
                if not may_detach:
                    surely.append(parent)
                elif parent.last_pass is not None and parent.last_pass is not node.last_pass:
                    continue
                if parent not in reached:
                    reached[parent] = node
                    pending.append(parent)
        for node in surely:
            node.entered_surely = True

    def _leading_to_targets(self, nodes: list[Node], targets: set[Node]) -> list[Node]:
        needed = set(targets) if self.current.accumulates else set()
        for node in reversed(nodes):
            if any(parent in needed or parent in targets for parent in node.parents):
                needed.add(node)
        return [node for node in nodes if node in needed]

    def sees_all(self, tensor: Tensor) -> bool:
        """Whether no unseen code could have used this tensor toward the outputs."""
        return not tensor.maybe_leaf and not any(
            node.assumption is not None or not node.real for node in self.reached
        )

    def _check(self, node: Node) -> None:
        current = self.current
        if node.freed_by is not None:
            if node.frees and not any(type(f) is FreedGraph for f in self._failures):
                path = self._path_to(node)
                freed = FreedGraph(current.moment, current, path, self.junctions, node.freed_by)
                self._failures.append(freed)
            return
        for save in node.saved:
            counter = save.counter
            untracked = (counter.memory or counter).untracked_writes
            if len(counter.writes) > save.version:
                self._modified(node, save)
            elif len(untracked) > save.untracked_version and not save.doubtful:
                if _leaves_the_values(counter.memory or counter, save.untracked_version):
                    continue
                write = untracked[save.untracked_version]
                fact = UntrackedWrite(current.moment, current, node, save, write)
                fact.assumptions = [a for a in (node.assumption, write.assumption) if a]
                fact.needs = node
                self.tape.report(fact)

    def _modified(self, node: Node, save: Save) -> None:
        write, current = save.counter.writes[save.version], self.current
        if any(isinstance(f, ModifiedSave) and f.write is write for f in self._failures):
            return
        if save.doubtful and not (self.tape.assumes_saves or self._is_used_beside(node, write)):
            return
        path = self._path_to(node)
        self._failures.append(
            ModifiedSave(current.moment, current, path, self.junctions, save, write, node.last_pass)
        )

    def _is_used_beside(self, node: Node, write: Write) -> bool:
        """Whether the loss depends on this node's result, and also on an alias written later."""
        if not write.through_view or write.node not in self.reached:
            return False
        return node in ancestry(self.current.roots, avoiding=write.node)

    def _path_to(self, node: Node) -> list[Node]:
        path = [node]
        while (child := self.reached[path[-1]]) is not None:
            path.append(child)
        return path[::-1]

    def _report(self) -> None:
        certain = [f for f in self._failures if not (type(f) is ModifiedSave and f.save.doubtful)]
        for failure in self._failures:
            failure.masked = bool(certain) and type(failure) is not type(certain[0])
            self.tape.report(failure)
