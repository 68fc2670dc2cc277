"""Records operations as autograd does: views, writes, detaching and grad modes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Generic, TypeVar

from tapecheck.autograd.assumptions import Assumption, Gap, unchanged_at
from tapecheck.autograd.facts import Fact, Failure, InferenceUse, LeafWrite, NotALeaf, ViewWrite
from tapecheck.autograd.graph import (
    INTEGRAL,
    Counter,
    Cut,
    Moment,
    Node,
    Pass,
    Save,
    Severance,
    Tensor,
    ViewKind,
    Write,
)
from tapecheck.autograd.severances import Severances, fed_into_data, feed, joined, severed_by

Made_co = TypeVar("Made_co", bound=Tensor, covariant=True)  # the tensors that a tape makes
MOST_FACTS = 2000
BY_SERIAL = attrgetter("serial")
SETUP = frozenset({"init", "load_state_dict"})  # writes that are never recorded
# These change how one alias sees the memory, and no value in it.
RESHAPING = frozenset(
    {"unsqueeze_", "squeeze_", "t_", "transpose_", "swapaxes_", "swapdims_", "as_strided_"}
)


class Tape(Generic[Made_co]):
    def __init__(
        self,
        tensor_type: type[Made_co],
        now: Callable[[], Moment],
        on_failure: Callable[[Failure], None],
        spend: Callable[[int], None],
    ) -> None:
        """`on_failure` may raise, if the program expects PyTorch's exception. `spend` is told of
        long work, and may raise to end it."""
        self.spend = spend
        self._tensor_type = tensor_type
        self.now = now
        self._on_failure = on_failure
        self.facts: list[Fact] = []
        self.passes: list[Pass] = []
        self.nodes: list[Node] = []  # all, in the order of their making
        self.reentered: list[range] = []  # the serials of the nodes in each reentrant checkpoint
        # The edges along which a custom backward passes `None`. The engine still runs what follows.
        self.gradientless: dict[Node, list[Node]] = {}
        self.hazards: list[Moment] = []  # operations that fail on some tensors
        self.detachings: list[Moment] = []  # of tensors that had a graph
        self.grad_enabled = True
        self.mode_set_at: Moment = None
        self.inference_at: Moment = None
        self.checks_versions = True  # not inside a checkpoint
        self.remembers_savers = False
        self.assumes_saves = False  # unseen code is taken to save all that it can
        self.exposed_leaves = 0  # those that unseen code has been given
        self.exposed_graphs = 0  # the leaves behind what it has been given, and may differentiate
        self._unsure: dict[Node, Gap] = {}  # edges from such tensors, for the next node
        self.recorded_writes: list[Moment] = []
        self.serial = 0
        self.leaves: dict[Tensor, None] = {}  # in the order of their making
        self.inspected: set[Tensor] = set()  # the leaves whose `.grad` the program has taken
        self._leaf_count = 0

    @property
    def recording(self) -> bool:
        return self.grad_enabled and self.inference_at is None

    def report_on(self, tensor: Tensor, fact: Fact) -> None:
        """A failure that needs this tensor to have its graph."""
        fact.needs = tensor.node
        fact.assumptions += filter(None, [unchanged_at(tensor.gap)])
        self.report(fact)

    def report(self, fact: Fact) -> None:
        if isinstance(fact, Failure):
            self._on_failure(fact)
        if len(self.facts) < MOST_FACTS:
            self.facts.append(fact)

    def note_hazard(self) -> None:
        self.hazards.append(self.now())

    def note_roots(self, roots: Sequence[Tensor]) -> None:
        """A pass is about to start from these. Only a tape that keeps a transcript cares."""

    def tensor(self, counter: Counter | None = None) -> Made_co:
        tensor = self._tensor_type(counter)
        if self.inference_at is not None:
            tensor.inference_at = self.now(), self.inference_at
        return tensor

    def node(self, operation: str, parents: list[Node], real: bool) -> Node:
        self.serial += 1
        node = Node(self.serial, operation, parents, self.now(), real)
        self.nodes.append(node)
        if self._unsure:
            node.unsure = self.take_unsure(parents)
        return node

    def take_unsure(self, edges: list[Node]) -> dict[Node, Gap]:
        """Those of the edges just taken that come from a tensor that unseen code has had."""
        taken, self._unsure = self._unsure, {}
        return {edge: taken[edge] for edge in edges if edge in taken}

    def expose(self, tensor: Tensor, gap: Gap) -> None:
        """Unseen code may have frozen, thawed or detached it."""
        tensor.gap = gap
        if not tensor.may_need_grad:
            if tensor.dtype not in INTEGRAL:
                tensor.node = self.node("unseen", [], real=False)
        elif tensor.is_leaf and tensor.requires_grad:
            self.exposed_leaves |= self.accumulator(tensor).leaves
        elif tensor.node is not None:
            self.exposed_graphs |= tensor.node.leaves

    def may_have_unseen_gradient(self, leaf: Tensor) -> bool:
        bit = leaf.accumulator.leaves if leaf.accumulator else 0
        return leaf.gap is not None or bool(bit & self.exposed_graphs)

    def unseen_tensor(self) -> Made_co:
        tensor = self._tensor_type()
        tensor.node = self.node("unseen", [], real=False)
        return tensor

    def attach(self, tensor: Tensor, node: Node) -> None:
        tensor.node, tensor.requires_grad = node, node.real
        if tensor.gap is not None:
            tensor.gap = None  # the node has taken it over
        tensor.node_version = len(tensor.counter.writes)

    def note_leaf(self, leaf: Tensor) -> None:
        """It comes to need gradients here."""
        leaf.created = self.now()
        self.leaves[leaf] = None

    def accumulator(self, leaf: Tensor) -> Node:
        if leaf.accumulator is None:
            node = leaf.accumulator = Node(0, "leaf", [], leaf.created, real=True)
            node.leaf, node.leaves = leaf, 1 << self._leaf_count
            self._leaf_count += 1
        return leaf.accumulator

    def edge(self, tensor: Tensor) -> Node | None:
        """Where a gradient for this tensor goes."""
        base = tensor.base
        if base is not None and tensor.node_version != len(tensor.counter.writes):
            self._refresh_view(tensor, base)
        if (edge := tensor.node) is None and tensor.requires_grad:
            edge = tensor.accumulator or self.accumulator(tensor)
        if tensor.gap is not None and edge is not None:
            self._unsure[edge] = tensor.gap
        return edge

    def history(self, tensor: Tensor) -> Node | None:
        """Its `grad_fn`, which for a view changes when its base is written."""
        if tensor.base is not None:
            self.edge(tensor)
        return tensor.node

    def edges(self, tensors: Iterable[Tensor]) -> list[Node]:
        return [edge for tensor in tensors if (edge := self.edge(tensor)) is not None]

    def leaves_behind(self, tensors: Iterable[Tensor]) -> int:
        bits = 0
        for edge in self.edges(tensors):
            bits |= edge.leaves
        return bits

    def _refresh_view(self, view: Tensor, base: Tensor) -> None:
        if (parent := self.edge(base)) is None:
            return
        if view.view_kind is not ViewKind.PLAIN and base.requires_grad:
            write = view.counter.writes[view.node_version]
            kind, view.view_kind = view.view_kind, ViewKind.PLAIN
            self.report_on(
                base, ViewWrite(self.now(), write.operation, kind, view.viewed_at, write)
            )
        node = self.node("view", [parent], parent.real or view.requires_grad)
        node.moment = view.viewed_at if parent.leaf else node.moment
        self.attach(view, node)

    def save(
        self,
        node: Node,
        tensor: Tensor,
        role: str,
        nonlinear: bool = True,
        is_copy: bool = False,
        doubtful: bool = False,
    ) -> None:
        """`is_copy`: the node may hold a copy, which later writes to the tensor leave alone."""
        node.frees = True
        if tensor.inference_at is not None and not is_copy:
            created, tensor.inference_at = tensor.inference_at, None
            self.report(InferenceUse(self.now(), "saved", *created, needs=node))
        counter = tensor.counter if self.checks_versions and not is_copy else Counter()
        if self.remembers_savers:
            counter.savers += (node,)
        untracked = len((counter.memory or counter).untracked_writes)
        edge = tensor.node or (tensor.accumulator if tensor.requires_grad else None)
        version = len(counter.writes)
        node.saved.append(
            Save(counter, version, untracked, role, edge, nonlinear, doubtful, tensor.shape)
        )

    def cut_from(self, operands: Iterable[Tensor], reason: str | None = None) -> Cut | None:
        """The cut that a result without a graph inherits, or that is being made now."""
        first, leaves = None, 0
        sources: list[Node] = []
        severed: Severances = ()
        is_cutting, is_cut = reason is not None or not self.recording, False
        for operand in operands:
            if is_cutting and operand.may_need_grad:
                is_cut = True
                if (edge := self._present_edge(operand)) is not None and edge.leaves:
                    leaves |= edge.leaves
                    sources.append(edge)
                elif edge is not None and (edge.parents or edge.fed):
                    severed = joined(severed, fed_into_data(edge))
            if (cut := operand.cut) is None:
                continue
            severed = joined(severed, severed_by(cut))
            if first is None or first.reason == "frozen":
                first = cut  # freezing a part is usual, so any other cut tells more
            elif not cut.sources <= first.sources:
                first = first._replace(sources=first.sources | cut.sources)
        if is_cut:
            now = self.now()
            mode = None if reason else self.inference_at or self.mode_set_at
            made = Cut(reason or "no_grad", mode or now)
            if sources:
                *beside, source = sorted(sources, key=BY_SERIAL)
                severed = joined(severed, (Severance(made, leaves, source, now, (*beside,)),))
            return Cut(made.reason, made.moment, severed=severed)
        if first is None or severed is first.severed:
            return first
        return first._replace(severed=severed)

    def _present_edge(self, tensor: Tensor) -> Node | None:
        """Unlike `edge`, it records nothing."""
        owner = tensor if tensor.node or tensor.requires_grad else tensor.base or tensor
        return owner.node or (self.accumulator(owner) if owner.requires_grad else None)

    def view(self, source: Tensor, kind: ViewKind = ViewKind.PLAIN) -> Made_co:
        """An alias of `source`. The caller attaches its node."""
        view = self._tensor_type(source.counter)
        if source.inference_at is not None:  # autograd keeps no record of such views
            view.inference_at, view.is_writable = source.inference_at, source.is_writable
            return view
        view.base, view.viewed_at = source.base or source, self.now()
        view.node_version = len(source.counter.writes)
        if not self.recording:
            kind = ViewKind.UNRECORDED
        view.view_kind = source.view_kind if kind is ViewKind.PLAIN and source.base else kind
        return view

    def follow(self, result: Tensor, operation: str, operands: Sequence[Tensor]) -> Node | None:
        """Record `result` as computed from the operands, if any has a graph."""
        if self.recording:
            real = any(operand.needs_grad for operand in operands)
            if (parents := self.edges(operands)) or real:
                self.attach(result, node := self.node(operation, parents, real))
                for operand in operands:
                    if operand.cut is not None and operand.node is None:
                        feed(node, "input", operand.cut)
                return node
        result.cut = self.cut_from(operands)
        return None

    def detached(self, source: Tensor, reason: str = "detach") -> Made_co:
        """`detach()` shares the version counter. `.data` shares only the memory."""
        counter = source.counter
        if reason != "detach":
            counter = Counter(counter.memory or counter)
        result = self._tensor_type(counter)
        result.describe_like(source)
        result.data_of = source if reason == "data" else None
        result.inference_at, result.cut = source.inference_at, self._detaching(source, reason)
        result.is_writable = self.inference_at is None
        return result

    def _detaching(self, tensor: Tensor, reason: str) -> Cut | None:
        cut = self.cut_from([tensor], reason)
        if cut is not None and tensor.node is not None and tensor.requires_grad:
            self.detachings.append(cut.moment)
        return cut

    def detach_in_place(self, tensor: Tensor) -> None:
        self.note_hazard()
        if tensor.base is not None:
            self.report(ViewWrite(self.now(), "detach_", tensor.view_kind, tensor.viewed_at))
        tensor.cut = self._detaching(tensor, "detach")
        tensor.node, tensor.requires_grad, tensor.base = None, False, None

    def refuse_non_leaf(self, tensor: Tensor, operation: str, node: Node) -> bool:
        """False if it may be a leaf after all."""
        if tensor.maybe_leaf and not tensor.is_copy_on_a_gpu:
            return False
        self.report_on(tensor, NotALeaf(self.now(), operation, node, tensor.maybe_leaf))
        return True

    def set_requires_grad(self, tensor: Tensor, wanted: bool, is_assignment: bool) -> None:
        if not tensor.is_parameter or self.passes:
            self.note_hazard()
        node = self.edge(tensor) if tensor.base else tensor.node
        if node is not None and node.real and node.leaf is None:
            if wanted and not is_assignment:
                return
            if self.refuse_non_leaf(tensor, "requires_grad", node) and wanted:
                return
        if wanted and tensor.inference_at is not None and self.inference_at is None:
            self.report(InferenceUse(self.now(), "given gradients", *tensor.inference_at))
            tensor.inference_at = None
        if wanted and (not tensor.requires_grad or tensor.created is None):
            self.note_leaf(tensor)
        elif tensor.requires_grad and not wanted:
            tensor.cut = Cut("frozen", self.now())
        # Without the assignment's check, an unseen tensor may have been no leaf at all.
        tensor.maybe_leaf = node is not None and not is_assignment and not tensor.is_parameter
        tensor.is_copy_on_a_gpu = False
        if node is not None and node.leaf is None:
            tensor.base = None
        tensor.node, tensor.requires_grad, tensor.gap = None, wanted, None

    def write(
        self,
        target: Tensor,
        operation: str,
        node: Node | None,
        assumption: Assumption | None = None,
    ) -> None:
        """An in-place operation. `node` is its record, if it is differentiable."""
        base = target.base
        if node is not None and target.dtype in INTEGRAL:
            target.cut, node = Cut("integer", node.moment) if node.real else None, None
        allowed = node is None or not node.real or self._may_rewrite(target, node)
        if target.inference_at is not None and self.inference_at is None and not target.is_writable:
            created, target.inference_at = target.inference_at, None
            self.report(InferenceUse(self.now(), "written", *created))
        write = Write(operation, self.now(), assumption, base is not None, node)
        is_setup = not self.passes and (target.counter.memory is not None or operation in SETUP)
        if not is_setup:
            self.hazards.append(write.moment)
        if allowed:
            self.bump(target, write)
        if node is None or not allowed:
            return
        if node.real:
            self.recorded_writes.append(write.moment)
        if base is None:
            self.attach(target, node)
            return
        # PyTorch wraps the operation in a `CopySlices` node on the base, which serves only once.
        if (before := self.edge(base)) is not None:
            node.parents.append(before)
            node.leaves |= before.leaves
        node.frees = node.real
        self.attach(base, node)

    def bump(self, target: Tensor, write: Write) -> None:
        counter = target.counter
        counter.writes.append(write)
        if counter.memory is not None and write.operation not in RESHAPING:
            counter.memory.untracked_writes.append(write)
        if (gradient := (counter.memory or counter).gradient) is not None:
            gradient.applied_at = None

    def has_reached(self, leaf: Tensor) -> bool:
        return any(leaf in backward.reached for backward in reversed(self.passes))

    def _may_rewrite(self, target: Tensor, node: Node) -> bool:
        base, operation = target.base, node.operation
        if base is not None and target.view_kind is not ViewKind.PLAIN:
            kind, made = target.view_kind, target.viewed_at
            self.report(ViewWrite(self.now(), operation, kind, made, node=node, needs=node))
            return False
        owner = target if target.is_leaf and target.requires_grad else base or target
        if owner.is_leaf and owner.requires_grad:
            if not owner.maybe_leaf:
                is_update = owner.is_parameter or node.leaves == self.accumulator(owner).leaves
                how = base is not None, is_update, node, owner.is_parameter, self.has_reached(owner)
                self.report_on(owner, LeafWrite(self.now(), operation, owner.created, *how))
            return False
        return True
