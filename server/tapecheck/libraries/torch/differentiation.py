"""`backward`, `grad`, and the hooks that they run."""

from __future__ import annotations

from tapecheck.autograd import engine
from tapecheck.autograd.graph import Pass
from tapecheck.autograd.transforms import BackwardInTransform
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Model,
    Unknown,
    Value,
)
from tapecheck.libraries.torch import scaling, transform_scopes
from tapecheck.libraries.torch.gap_kinds import UNSEEN_BACKWARD, UNSEEN_GRADIENT
from tapecheck.libraries.torch.grad_modes import unrecorded
from tapecheck.libraries.torch.hook_handles import removable_handle
from tapecheck.libraries.torch.missing_gradients import note_hooking, unused_input
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn import train_and_eval
from tapecheck.libraries.torch.state import BackwardCall, BackwardHook, runtime
from tapecheck.libraries.torch.tensor.value import TensorValue, value_of
from tapecheck.libraries.torch.usage_of_unknowns import as_tensor


def _listed(vm: Machine, value: Value) -> tuple[list[TensorValue], bool]:
    """The tensors in an argument that takes one or several, and whether those are all."""
    if isinstance(value, (TensorValue, Unknown)):
        return list(filter(None, [as_tensor(vm, value)])), isinstance(value, TensorValue)
    listed = collect(vm, value)
    tensors = [tensor for item in listed.items if (tensor := as_tensor(vm, item)) is not None]
    return tensors, listed.absent == 0 and len(tensors) == len(listed.items)


def _switch(vm: Machine, value: Value, if_unknown: bool) -> bool:
    if isinstance(value, Unknown) and value.prior is MISSING:
        return vm.truth(value, if_unknown)
    return vm.truth(value)


def _start(call: Call, outputs: Value, given: Value, first_switch: int, kind: str) -> Pass | None:
    vm, state = call.vm, runtime(call.vm)
    vm.milestones += 1
    vm.effects += 1
    unseen = UNSEEN_ARGUMENTS in call.keywords
    retain = call.get(first_switch, "retain_graph", Unknown() if unseen else None)
    creates = _switch(
        vm, call.get(first_switch + 1, "create_graph", Unknown() if unseen else False), True
    )
    retains = creates if retain is None else _switch(vm, retain, True)
    implicit = given is None and not unseen
    tape, roots = state.tape, _listed(vm, outputs)[0]
    current = engine.start_pass(tape, roots, implicit, retains, creates, kind)
    if current is not None and creates and given is not None:
        seeds = tape.edges(tensors_in(given))
        if seeds:
            seed = tape.node("gradient", seeds, any(edge.real for edge in seeds))
            current.seeds = dict.fromkeys(current.roots, seed)
    if current is not None and state.custom_backwards:
        current.within = next(iter(state.custom_backwards.values()))
    elif current is not None and retain is True and not creates:
        state.explicit_retains.append(current)
    return current


def _backward(call: Call, given: Value, inputs: Value) -> None:
    state = runtime(call.vm)
    transform_scopes.refuse(call.vm, BackwardInTransform)
    current = _start(call, loss := call.get(0, "tensors"), given, 2, "backward")
    gap = loss.gap if isinstance(loss, Unknown) else None
    state.backward_calls.append(BackwardCall(call.vm.now(), current, gap))
    if current is not None:
        current.is_weighted = given is not None or inputs is not None
        targets = None if inputs is None else _listed(call.vm, inputs)[0]
        for target in targets or ():
            target.retains_grad |= not target.is_leaf
        scaling.before_backward(state)
        for target in targets or ():
            note_hooking(call.vm, target)  # PyTorch retains the gradient of each
        engine.backward(state.tape, current, targets)
        scaling.after_backward(state, current)
        state.training.note_pass(current)
        train_and_eval.after_backward(state, current)
        _run_hooks(call.vm, current)


def _run_hooks(vm: Machine, current: Pass) -> None:
    """What a hook returns is ignored, but it may clear a cache or reset a state."""
    for hook in list(runtime(vm).backward_hooks):
        if hook.is_due(current):
            _run_hook(vm, hook)


def _run_hook(vm: Machine, hook: BackwardHook) -> None:
    gradients = [vm.unknown(UNSEEN_GRADIENT) for _ in range(hook.gradients)]
    with unrecorded(vm, "hook"):
        vm.call(hook.function, *hook.owners, *gradients)


def _register_on_tensor(
    tensor: TensorValue, call: Call, owners: tuple[Value, ...], gradients: int
) -> Value:
    note_hooking(call.vm, tensor)
    hooks = runtime(call.vm).backward_hooks
    node, hook = tensor.node, call.get(1, "hook")
    is_unseen = node is not None and not node.real

    served: set[Pass] = set()

    def run_on_the_way(current: Pass) -> None:
        """Before the nodes behind it, which may need what the hook writes."""
        if entry in hooks:
            served.add(current)
            place = call.vm.module, call.vm.node
            _run_hook(call.vm, entry)
            call.vm.module, call.vm.node = place

    def is_due(current: Pass) -> bool:
        if current in served:
            return False
        return is_unseen or (node.last_pass is current if node else tensor in current.reached)

    if is_unseen:  # so any backward may call the hook
        gap, unsure = call.vm.gap(gaps.UNMODELLED), [hook]
        hook = Builtin(lambda later: later.vm.host.hand_over(gap, unsure))
    hooks.append(entry := BackwardHook(is_due, hook, owners, gradients))
    if node is not None and node.real and node.nested is None:
        node.nested = run_on_the_way
    remove = Builtin(lambda _: hooks.remove(entry) if entry in hooks else None)
    return removable_handle(call.vm, remove)


def register_hook(tensor: TensorValue, call: Call) -> Value:
    return _register_on_tensor(tensor, call, (), gradients=1)


def register_post_accumulate_grad_hook(tensor: TensorValue, call: Call) -> Value:
    return _register_on_tensor(tensor, call, (tensor,), gradients=0)


def tensor_backward(tensor: TensorValue, call: Call) -> None:
    _backward(call, call.get(1, "gradient", None), call.get(4, "inputs", None))


def retain_grad(tensor: TensorValue, call: Call) -> None:
    note_hooking(call.vm, tensor)
    tensor.retains_grad = True


def _autograd_backward(call: Call) -> None:
    given = call.get(1, "grad_tensors", None)
    given = call.get(4, "grad_variables", None) if given is None else given
    _backward(call, given, call.get(5, "inputs", None))


def _grad(call: Call) -> Value:
    vm, state = call.vm, runtime(call.vm)
    wanted = call.get(1, "inputs")
    inputs, exact = _listed(vm, wanted)
    seeds = call.get(2, "grad_outputs", None)
    current = _start(call, call.get(0, "outputs"), seeds, 3, "grad")
    if current is None:
        return vm.unknown(UNSEEN_GRADIENT)
    materializes = call.keywords.get("materialize_grads", False) is not False
    lenient = materializes or UNSEEN_ARGUMENTS in call.keywords
    lenient = lenient or call.get(6, "allow_unused", None) not in (None, False)
    results = engine.grad(state.tape, current, inputs, lenient)
    state.training.note_pass(current)
    _run_hooks(vm, current)
    if not current.creates_graph and any(seed.may_need_grad for seed in tensors_in(seeds)):
        vm.unmodelled(*(value_of(each) for each in results if each))  # one may be a seed itself
    values: list[Value] = [
        value_of(result)
        if result
        else (vm.unknown(UNSEEN_GRADIENT) if materializes else unused_input(vm, tensor))
        for tensor, result in zip(inputs, results, strict=True)
    ]
    return tuple(values) if exact else List(values, None, "tuple")


def _unrelated(call: Call) -> Value:
    """`jacobian` and its kin differentiate in ways that we do not follow."""
    call.vm.host.hand_over(gap := call.vm.gap(UNSEEN_BACKWARD), call.values)
    return Unknown(gap=gap)


MODELS: dict[str, Model] = {
    "torch.autograd.backward": _autograd_backward,
    "torch.autograd.grad": _grad,
    "torch.autograd.gradcheck": _unrelated,
    **{f"torch.autograd.functional.{name}": _unrelated for name in ("jacobian", "hessian", "vjp")},
}
