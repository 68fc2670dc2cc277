"""What PyTorch refuses while one of `torch.func`'s transforms runs a function."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from tapecheck.autograd.graph import Counter, Tensor
from tapecheck.autograd.transforms import CapturedWrite, NumbersInTransform, TransformRefusal
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import Bound, Builtin, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.torch.nested_values import MOST_NESTED_VALUES, parts, tensors_in
from tapecheck.libraries.torch.operators.taping import Operation
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue

Around = Callable[[Operation], Value]


@dataclass(eq=False)
class TransformScope:
    name: str
    entered_at: Moment
    differentiates: bool  # otherwise it is a `vmap`
    batched: set[Counter] = field(default_factory=set)  # all that we saw computed from the batch
    captured: dict[Counter, tuple[int, int]] = field(default_factory=dict)  # with their versions
    is_strict: bool = True  # until a custom `Function` runs, in which other rules hold


class Scopes(list[TransformScope]):
    """Those that are running, outermost first."""


def running(vm: Machine) -> Scopes:
    return runtime(vm).part(Scopes)


def refuse(vm: Machine, kind: type[TransformRefusal]) -> bool:
    """What no transform allows. False outside them."""
    if not (scopes := running(vm)):
        return False
    if scopes[-1].is_strict and vm.frame.origin is USER:
        runtime(vm).tape.report(kind(vm.now(), scopes[-1].name, scopes[-1].entered_at))
    return True


def refuse_numbers(vm: Machine, tensor: Tensor, needs_memory: bool = False) -> bool:
    for scope in reversed(running(vm)):
        if tensor.counter in scope.batched or (needs_memory and scope.differentiates):
            if scope.is_strict and vm.frame.origin is USER:
                runtime(vm).tape.report(NumbersInTransform(vm.now(), scope.name, scope.entered_at))
            return True
    return False


@contextmanager
def entered(vm: Machine, scope: TransformScope, reachable: Iterable[Value]) -> Iterator[None]:
    """`reachable`: the function, and its arguments as they were before they were wrapped."""
    state = runtime(vm)
    for tensor in _tensors_behind(vm, reachable):
        counter = tensor.counter
        scope.captured[counter] = len(counter.writes), len(counter.untracked_writes)
    outer = state.around_operations
    state.around_operations = partial(_perform, scope, outer)
    running(vm).append(scope)
    try:
        yield
    finally:
        running(vm).pop()
        state.around_operations = outer
    for counter, versions in scope.captured.items() if scope.differentiates else ():
        writes = counter.writes[versions[0] :] + counter.untracked_writes[versions[1] :]
        for write in writes[:1] if scope.is_strict else ():
            state.tape.report(CapturedWrite(write.moment, scope.name, scope.entered_at))


def _perform(scope: TransformScope, outer: Around | None, operation: Operation) -> Value:
    vm, is_batched = operation.vm, any(each.counter in scope.batched for each in operation.all)
    if scope.is_strict and (scope.differentiates or is_batched) and _updates_statistics(scope, vm):
        fact = CapturedWrite(vm.now(), scope.name, scope.entered_at, is_of_statistics=True)
        operation.tape.report(fact)
    result = operation.run() if outer is None else outer(operation)
    if is_batched and not operation.recipe.copies_only_form:
        scope.batched.update(tensor.counter for tensor in tensors_in(result))
    return result


def _updates_statistics(scope: TransformScope, vm: Machine) -> bool:
    layer = vm.actor
    if not isinstance(layer, Instance) or "torch.nn._BatchNorm" not in layer.class_names():
        return False
    mean = layer.peek("running_mean")
    is_on = layer.peek("training") is True and layer.peek("track_running_stats") is True
    return is_on and isinstance(mean, TensorValue) and mean.counter in scope.captured


def _tensors_behind(vm: Machine, values: Iterable[Value]) -> Iterator[TensorValue]:
    """What exists already, as far as variables and attributes lead."""
    pending, seen = list(values), dict[int, Value]()
    while pending and len(seen) < MOST_NESTED_VALUES:
        if id(value := pending.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, TensorValue):
            yield value
        elif isinstance(value, Instance):
            pending += [*value.attributes.values(), value.contents]
        elif isinstance(value, Function) and value.namespace.origin is USER:
            pending += [scope.names[name] for name, scope in value.outer_variables()]
        elif isinstance(value, Bound):
            pending += [value.function, value.receiver]
        elif isinstance(value, Builtin):
            pending += value.functions
        else:
            pending += parts(value)[1:]
    vm.steps += len(seen) // 8
