"""A tape on which the program does what it would have done, had autograd not raised.

It writes down each operation with the values that it read.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tapecheck.autograd.assumptions import Assumption
from tapecheck.autograd.facts import Fact, Failure, GraphInTheWay, NotALeaf
from tapecheck.autograd.graph import INTEGRAL, Layout, Node, Tensor, ViewKind, Write, ancestry
from tapecheck.autograd.tape import Tape
from tapecheck.checks.fixes.verification.value_numbering import (
    GRADIENT,
    Numbers,
    Reading,
    Subject,
    escape,
    literals,
    taint_of,
)
from tapecheck.interpreter.machine import Moment
from tapecheck.interpreter.values.objects import Unknown, Value, is_number
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.operators.table import Alias
from tapecheck.libraries.torch.operators.taping import Operation
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.source.module import Site, defined_name

# Applying one of these twice is the same as applying it once.
PROJECTIONS = frozenset({"clamp", "clip", "clamp_min", "clamp_max", "masked_fill", "renorm"})
# Of the operations that the table lacks, those that we model by hand.
MODELLED = frozenset({"index", "to", "normalize", "prune", "input"})
# Out of place, these give a contiguous tensor, where the write keeps the strides that it finds.
CONTIGUOUS_RESULTS = (
    *("masked_", "index_", "scatter", "put", "tril", "triu", "renorm", "cum", "mvlgamma"),
    *("addmm", "addmv", "addr", "addbmm", "baddbmm"),
)
# The table has them make new tensors, but for some arguments they give back an operand's memory.
SOMETIMES_ALIASES = frozenset({"sum_to_size", "unsafe_chunk", "unsafe_split"})


class Event(NamedTuple):
    operation: tuple[object, ...]  # its name and constants, the same for an in-place twin
    readings: tuple[Reading, ...]
    needs_flows: bool = False  # it differentiates what it reads
    site: Site | None = None  # of a measured operation
    is_in_place: bool = False
    # Whether its out-of-place twin gives the first operand's dtype: None if it does for any dtypes.
    keeps_dtype: bool | None = None
    keeps_strides: bool = True  # likewise


class ForgivingTape(Tape[TensorValue]):
    def __init__(
        self,
        tensor_type: type[TensorValue],
        now: Callable[[], Moment],
        on_failure: Callable[[Failure], None],
        spend: Callable[[int], None],
    ) -> None:
        super().__init__(tensor_type, now, on_failure, spend)
        self.events: list[Event] = []
        self.numbers = Numbers(self.events, lambda: self.now().time)
        self.refused_at = frozenset[Site]()  # the findings' places: a graph in the way is lost
        self.lost = 0  # the taint that the present expression gets from that
        self.lost_at: set[Site] = set()  # where one was
        self.refused = 0  # the leaves behind all that was in the way there
        self.stored: list[Reading] = []  # what the present statement assigns
        self.updated: set[Tensor] = set()  # the leaves that were written from a gradient
        self.operations = 0
        self.call_began: Callable[[], int] = int  # of the program's innermost function
        self._is_in_operation = False

    def report(self, fact: Fact) -> None:
        if fact.moment.site in self.refused_at and (leaves := leaves_in_the_way(fact)):
            self.lost |= leaves << 1
            self.refused |= leaves
            self.lost_at.add(fact.moment.site)
        super().report(fact)

    def read(self, tensors: Sequence[Subject]) -> tuple[Reading, ...]:
        return tuple(map(self.numbers.read, tensors))

    def note_roots(self, roots: Sequence[Tensor]) -> None:
        self.events.append(Event(("differentiate",), self.read(roots), needs_flows=True))

    def view(self, source: Tensor, kind: ViewKind = ViewKind.PLAIN) -> TensorValue:
        self.numbers.alias(view := super().view(source, kind), source)
        return view

    def detached(self, source: Tensor, reason: str = "detach") -> TensorValue:
        self.numbers.alias(result := super().detached(source, reason), source)
        return result

    def follow(self, result: Tensor, operation: str, operands: Sequence[Tensor]) -> Node | None:
        """The table does not speak for these, so each may give back what it was given."""
        numbers, readings = self.numbers, self.read(operands)
        if numbers.has(result):  # a view
            view = numbers.read(result)
            made = numbers.result(readings, self.recording)
            numbers.assign(result, made, view.memories, numbers.piece_of(result))
        else:
            given = [
                reading
                for operand, reading in zip(operands, readings, strict=True)
                if operation != "call" or not operand.is_parameter
            ]
            memories = [numbers.new_memory(), *(m for r in given for m in r.memories)]
            numbers.assign(result, numbers.result(readings, self.recording), memories)
            if operation not in MODELLED:
                escape([numbers.read(result)])
        return super().follow(result, operation, operands)

    def _may_rewrite(self, target: Tensor, node: Node) -> bool:
        owner = target.base or target
        return super()._may_rewrite(target, node) or not (owner.is_leaf and owner.requires_grad)

    def write(
        self,
        target: Tensor,
        operation: str,
        node: Node | None,
        assumption: Assumption | None = None,
    ) -> None:
        if not self._is_in_operation:
            sources = self.stored if operation == "setitem" else []
            written = sources[0] if len(sources) == 1 else self.numbers.result(sources, True)
            self._write(target, operation, written if node else written._replace(flow=None), node)
        outer, self._is_in_operation = self._is_in_operation, True
        try:
            super().write(target, operation, node, assumption)
        finally:
            self._is_in_operation = outer

    def bump(self, target: Tensor, write: Write) -> None:
        if not self._is_in_operation:  # so it is an optimizer's
            gradient = target.gradient and target.gradient.tensor
            readings = self.read([target, gradient] if gradient else [target])
            self.events.append(Event((write.operation,), readings))
            self.numbers.write(target, self.numbers.result(readings[:1], False))
        super().bump(target, write)

    def _write(self, target: Tensor, name: str, written: Reading, node: Node | None) -> None:
        owner = target.base or target
        memory, began = self.numbers.read(target).memories[0], self.call_began()
        if any(each.born < began for each in (memory, *memory.sources)):
            memory.writes_for_a_caller.add(len(self.events))
        if owner.is_leaf and owner.requires_grad:
            memory.is_updated_weight |= not memory.is_written_as_a_leaf and self.has_reached(owner)
            memory.is_written_as_a_leaf = True
            if node is not None and self.now().site in self.refused_at:
                others = node.leaves & ~self.accumulator(owner).leaves
                written = written._replace(taint=written.taint | others << 1)
            if written.taint & GRADIENT:
                self.updated.add(owner)
            if node is not None and node.real and not self._is_update(owner, name, written, node):
                self.numbers.divert_gradients(owner, hash((written.content, "recorded")))
            # The leaf is what gradients are taken by, whatever was written to it.
            written = written._replace(flow=None, taint=written.taint & ~GRADIENT)
        self.numbers.write(target, written)

    def _is_under_a_switch(self) -> bool:
        """Whether the program computes the present grad mode, so that another path may differ."""
        mode = self.mode_set_at
        call = mode.site.node if mode is not None else None
        switches = [*call.args, *call.keywords] if isinstance(call, ast.Call) else []
        return any(not isinstance(switch, ast.Constant) for switch in switches)

    def _is_update(self, leaf: Tensor, name: str, written: Reading, node: Node) -> bool:
        """Whether a write to a leaf can only mean to set it, and not to be differentiated."""
        if node.leaves & ~self.accumulator(leaf).leaves:
            return False
        if any(earlier.operation == "gradient" for earlier in ancestry([node])):
            return False
        if self.has_reached(leaf):
            return bool(written.taint & GRADIENT) or name in PROJECTIONS
        callers = (outer for site in self.now().sites for outer in site.ancestors())
        in_forward = any(defined_name(caller.node) == "forward" for caller in callers)
        return leaf.is_parameter and not self.passes and not in_forward

    def perform(self, operation: Operation) -> Value:
        """Stands around each measured operation."""
        numbers, recipe = self.numbers, operation.recipe
        self.operations += 1
        given = tuple(operation.arguments.values())
        others = [s for s in numbers.subjects(given) if not isinstance(s, Tensor)]
        readings = self.read([*operation.all, *others])
        if self.inference_at is not None and self.inference_at.site in self.refused_at:
            self.refused |= self.leaves_behind(operation.all)
        name = recipe.bare_name
        name = name[1:] if recipe.in_place and recipe.name.startswith("__i") else name
        if name != "clone":
            label = (name, *literals(given), *[result.dtype for result in recipe.behaviour.results])
            how = operation.vm.site, bool(recipe.in_place), _keeps_dtype(operation)
            self.events.append(Event(label, readings, False, *how, _keeps_strides(name, operation)))
        outer, self._is_in_operation = self._is_in_operation, True
        try:
            result = operation.run()
        finally:
            self._is_in_operation = outer
        for target in _operands(operation, recipe.side_effects):
            numbers.write(target, numbers.result(readings, False, -1))
        if name == "clone":
            for tensor in tensors_in(result):
                numbers.assign(tensor, readings[0], [numbers.new_memory()])
        else:
            self._number_results(operation, name, readings, tensors_in(result))
        if readings and self._is_under_a_switch() and not recipe.in_place:
            if readings[0].flow and readings[0].memories[0].born < self.mode_set_at.time:
                for reading in self.read(tensors_in(result)):
                    reading.memories[0].is_copied_under_a_switch = True
        return result

    def _number_results(
        self,
        operation: Operation,
        name: str,
        readings: tuple[Reading, ...],
        results: list[TensorValue],
    ) -> None:
        numbers, recipe = self.numbers, operation.recipe
        targets = _operands(operation, recipe.in_place)
        aliases = {result.alias for result in recipe.behaviour.results}
        for index, tensor in enumerate(targets or results):
            made = numbers.result(readings, self.recording, index)
            if targets or numbers.has(tensor):
                before, piece = numbers.read(tensor), numbers.piece_of(tensor)
                memories = before.memories
            else:
                may_alias = aliases != {Alias.NONE} or _may_give_its_operand(name, operation)
                memories = (numbers.new_memory(), *(readings[0].memories if may_alias else ()))
                piece = None
            if targets:
                self._write(tensor, name, made, operation.node)
                made = made._replace(taint=made.taint | numbers.read(tensor).taint)
                made = made if self.recording else made._replace(flow=before.flow)
                if tensor.is_leaf and tensor.requires_grad:
                    made = made._replace(taint=made.taint & ~GRADIENT)
            elif tensor in operation.all:
                continue  # there was nothing to do
            elif Alias.SIBLING_VIEW in aliases and piece is None:
                piece = len(self.events), index
            numbers.assign(tensor, made, memories, piece)
        self.events.append(Event(("results",), self.read(targets or results)))

    def take_lost(self, readings: Sequence[Reading]) -> int:
        """The taint of an expression that has just read these."""
        lost, self.lost = self.lost, 0
        return lost | taint_of(readings)


def leaves_in_the_way(fact: Fact) -> int:
    """Those behind a tensor that an operation refused because of its graph."""
    if isinstance(fact, NotALeaf) and fact.operation == "deepcopy":
        return fact.node.leaves
    return fact.leaves if isinstance(fact, GraphInTheWay) else 0


def _may_give_its_operand(name: str, operation: Operation) -> bool:
    """Dropout does in eval mode, which another path may be in."""
    is_rearranged = name in ("einsum", "cartesian_prod") and len(operation.all) == 1
    return "dropout" in name.lower() or is_rearranged or name in SOMETIMES_ALIASES


def _operands(operation: Operation, names: Sequence[str]) -> list[TensorValue]:
    return [tensor for name in names for tensor in operation.operands.get(name, ())]


def _has_a_computed_number(operation: Operation) -> bool:
    """Where this run has a number that is no literal, another may have a tensor."""
    node = operation.vm.node
    if operation.vm.actor is not None or not any(map(is_number, operation.arguments.values())):
        return False
    given = [*node.args, *node.keywords] if isinstance(node, ast.Call) else []
    given += [node.value] if isinstance(node, ast.AugAssign) else []
    return any(isinstance(part, ast.Name) for each in given for part in ast.walk(each))


def _keeps_strides(name: str, operation: Operation) -> bool:
    layouts = (tensor.layout for tensor in operation.all[:1])
    return not name.startswith(CONTIGUOUS_RESULTS) or Layout.CONTIGUOUS in layouts


def _keeps_dtype(operation: Operation) -> bool | None:
    """`x += y` keeps the dtype of `x`, but `x + y` takes the wider one."""
    if not operation.all:
        return None
    first, recipe = operation.all[0], operation.recipe
    autocast = operation.runtime.autocast
    if autocast and autocast.may_copy(recipe.behaviour, first, operation.all):
        return False
    others = _operands(operation, recipe.differentiable)[1:]
    arrays = [
        value
        for name, value in operation.arguments.items()
        if type(value) is Unknown and operation.operands.get(name) == []
    ]
    if arrays:
        return False
    if not others:
        return True if _has_a_computed_number(operation) else None
    return first.dtype is not None and all(
        other.dtype == first.dtype
        or (first.dtype not in INTEGRAL and other.dtype in INTEGRAL)
        or (first.dtype not in INTEGRAL and other.shape == () and bool(first.shape))
        for other in others
    )
