"""Gradients that are `None` for certain, and what the program does with them."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from tapecheck.autograd.absent_gradients import (
    Absence,
    HookWithoutGraph,
    Lack,
    MissingGradient,
    absence_in,
)
from tapecheck.autograd.graph import Tensor
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.iterators import Cursor
from tapecheck.interpreter.values.objects import MISSING, Missing, NotedNone, Unknown, Value
from tapecheck.interpreter.values.origins import STUB, USER
from tapecheck.libraries.torch.gap_kinds import UNSEEN_BACKWARD
from tapecheck.libraries.torch.listings import Listings
from tapecheck.libraries.torch.nested_values import parts
from tapecheck.libraries.torch.state import Runtime, runtime
from tapecheck.source.module import Site

# Parameters of operators that never take `None`.
OPERANDS = frozenset(
    {"input", "self", "other", "tensors", "tensor1", "tensor2", "src", "mat2", "end", "target"}
    | {"x", "x1", "x2", "A"}
)
# Such code reaches only what it is given, and that carries its gap.
FROM_OUTSIDE = (gaps.UNSEEN_LIBRARY, gaps.UNREAD_IMPORT)
HANDLERS = frozenset({"Exception", "AttributeError", "TypeError", "RuntimeError"})


class FutileRequests(dict[Tensor, Moment]):
    """Where `requires_grad_()` was called on a tensor that already has a graph."""


class Hookings(set[Site]):
    """Where a gradient was hooked or retained, on a tensor that could have one."""


class AbsentGradient(NotedNone):
    def __init__(self, explain: Callable[[], Absence]) -> None:
        self._explain = explain

    def refuse(self, vm: Machine, exception: str = "TypeError") -> None:
        """PyTorch or Python raises, since the program takes it for a tensor."""
        if vm.frame.origin is USER and all(map(HANDLERS.isdisjoint, vm.catching)):
            fact = MissingGradient(vm.now(), absence := self._explain())
            fact.needs = absence.tensor.node if absence.asked_at else None
            runtime(vm).tape.report(fact)
        elif exception == "TypeError" and any(exception in names for names in vm.catching):
            vm.fail(exception)

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if hasattr(None, name):
            return vm.library("builtins.NoneType") if name == "__class__" else Unknown()
        if isinstance(vm.node, ast.Attribute):  # and so not `hasattr`
            self.refuse(vm, "AttributeError")
        return MISSING

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        self.refuse(vm, "AttributeError")

    def item(self, vm: Machine, key: Value) -> Value:
        self.refuse(vm)
        return Unknown()

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        self.refuse(vm)

    def iterate(self, vm: Machine) -> Cursor:
        self.refuse(vm)
        return super().iterate(vm)

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        if method in ("__eq__", "__ne__", "__str__"):
            return super().operate(vm, method, *others)
        self.refuse(vm)
        return Unknown()


def refuse_as_an_operand(vm: Machine, parameter: str, value: Value) -> None:
    if parameter in OPERANDS:
        for absent in [part for part in parts(value) if isinstance(part, AbsentGradient)][:1]:
            absent.refuse(vm)


def absent_gradient(vm: Machine, tensor: Tensor) -> AbsentGradient | None:
    """For one that has no gradient, unless unseen code may have given it one."""
    state = runtime(vm)
    node = state.tape.history(tensor)
    if node is not None:
        is_in_doubt = not node.real or node.assumption or node.operation == "input" or tensor.gap
        may_be_filled = tensor.retains_grad or (tensor.maybe_leaf and not tensor.is_copy_on_a_gpu)
        if is_in_doubt or may_be_filled:
            return None
        asked_at = state.part(FutileRequests).get(tensor)
        absence = Absence(Lack.NOT_A_LEAF, tensor, vm.now(), node.moment, None, asked_at)
        return AbsentGradient(lambda: absence)
    if state.sees_whole_program and surely_lacks_a_gradient(state, tensor):
        return AbsentGradient(partial(absence_in, tensor, vm.now(), state.training))
    return None


def note_hooking(vm: Machine, tensor: Tensor) -> None:
    state = runtime(vm)
    if tensor.may_need_grad:
        state.part(Hookings).add(vm.site)
    elif vm.frame.origin is USER and not any(vm.catching):
        state.tape.report(HookWithoutGraph(vm.now(), tensor.cut))


def unused_input(vm: Machine, tensor: Tensor) -> AbsentGradient:
    absence = Absence(Lack.UNUSED_INPUT, tensor, vm.now())
    return AbsentGradient(lambda: absence)


def surely_lacks_a_gradient(state: Runtime, leaf: Tensor) -> bool:
    """Since the run began. Unknown data hides no gradient, but a graph that we lost may."""
    if leaf.gradient is not None or not leaf.is_leaf or leaf.maybe_leaf:
        return False
    if state.tape.may_have_unseen_gradient(leaf) or _stands_for_unseen_weights(state, leaf):
        return False
    if leaf.created is None:  # it has never needed one
        return True
    if leaf.created.sites[0].module is not state.vm.importer.first.module:
        return False  # an imported file runs only in part
    if any(not any(root.real for root in each.roots) for each in state.tape.passes):
        return False  # we lost that loss
    if state.vm.gaps.has(UNSEEN_BACKWARD):
        return False
    if any(call.walk is None or call.gap for call in state.backward_calls):
        return False
    made = (state.unseen_values.get(node) for each in state.tape.passes for node in each.guesses)
    return all(gap is None or gap.origin.kind in FROM_OUTSIDE for gap in made)


def _stands_for_unseen_weights(state: Runtime, leaf: Tensor) -> bool:
    is_of_a_stub = leaf.created is not None and leaf.created.origin is STUB
    return is_of_a_stub or leaf in state.part(Listings).stand_ins
