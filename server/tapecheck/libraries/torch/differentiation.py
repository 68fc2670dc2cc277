"""`backward`, `grad`, custom functions and checkpoints."""

from __future__ import annotations

import ast

from tapecheck.autograd import engine
from tapecheck.autograd.graph import INTEGRAL, Node, Pass, ViewKind, ancestry
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, ClassLevel, Instance
from tapecheck.interpreter.values.containers import Container, List, collect
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Model,
    Unknown,
    Value,
)
from tapecheck.libraries.stdlib.record_classes import namespace
from tapecheck.libraries.torch.gap_kinds import UNSEEN_BACKWARD, UNSEEN_GRADIENT
from tapecheck.libraries.torch.grad_modes import unrecorded
from tapecheck.libraries.torch.hook_handles import removable_handle
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.state import BackwardCall, BackwardHook, runtime
from tapecheck.libraries.torch.tensor.value import TensorValue, value_of
from tapecheck.libraries.torch.usage_of_unknowns import as_tensor
from tapecheck.source.module import Site
from tapecheck.source.summaries import summary_of

CHECKPOINT_SETTINGS = frozenset(
    {
        "use_reentrant",
        "preserve_rng_state",
        "context_fn",
        "determinism_check",
        "debug",
        "early_stop",
    }
)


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
    if current is not None and retain is True and not creates:
        state.explicit_retains.append(current)
    return current


def _backward(call: Call, given: Value, inputs: Value) -> None:
    state = runtime(call.vm)
    current = _start(call, loss := call.get(0, "tensors"), given, 2, "backward")
    gap = loss.gap if isinstance(loss, Unknown) else None
    state.backward_calls.append(BackwardCall(call.vm.now(), current, gap))
    if current is not None:
        current.is_weighted = given is not None or inputs is not None
        targets = None if inputs is None else _listed(call.vm, inputs)[0]
        engine.backward(state.tape, current, targets)
        state.training.note_pass(current)
        _run_hooks(call.vm, current)


def _run_hooks(vm: Machine, current: Pass) -> None:
    """What a hook returns is ignored, but it may clear a cache or reset a state."""
    for hook in list(runtime(vm).backward_hooks):
        if hook.is_due(current):
            gradients = [vm.unknown(UNSEEN_GRADIENT) for _ in range(hook.gradients)]
            with unrecorded(vm, "hook"):
                vm.call(hook.function, *hook.owners, *gradients)


def _register_on_tensor(
    tensor: TensorValue, call: Call, owners: tuple[Value, ...], gradients: int
) -> Value:
    hooks = runtime(call.vm).backward_hooks
    node, hook = tensor.node, call.get(1, "hook")
    is_unseen = node is not None and not node.real

    def is_due(current: Pass) -> bool:
        return is_unseen or (node.last_pass is current if node else tensor in current.reached)

    if is_unseen:  # so any backward may call the hook
        gap, unsure = call.vm.gap(gaps.UNMODELLED), [hook]
        hook = Builtin(lambda later: later.vm.host.hand_over(gap, unsure))
    hooks.append(entry := BackwardHook(is_due, hook, owners, gradients))
    remove = Builtin(lambda _: hooks.remove(entry) if entry in hooks else None)
    return removable_handle(call.vm, remove)


def register_hook(tensor: TensorValue, call: Call) -> Value:
    return _register_on_tensor(tensor, call, (), gradients=1)


def register_post_accumulate_grad_hook(tensor: TensorValue, call: Call) -> Value:
    return _register_on_tensor(tensor, call, (tensor,), gradients=0)


def tensor_backward(tensor: TensorValue, call: Call) -> None:
    _backward(call, call.get(1, "gradient", None), call.get(4, "inputs", None))


def retain_grad(tensor: TensorValue, call: Call) -> None:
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
        value_of(result) if result else vm.unknown(UNSEEN_GRADIENT) if materializes else None
        for result in results
    ]
    return tuple(values) if exact else List(values, None, "tuple")


def _apply_function(call: Call) -> Value:
    """`Function.apply`: the forward runs unrecorded, and leaves one node."""
    vm, cls, args, tape = call.vm, call.args[0], call.args[1:], runtime(call.vm).tape
    if not isinstance(cls, Class):
        return vm.unmodelled(*call.values)
    inputs = [tensor for value in args if (tensor := as_tensor(vm, value)) is not None]
    marked: dict[str, list[Value]] = {}

    def marker(name: str) -> Builtin:
        return Builtin(lambda marking: marked.setdefault(name, []).extend(marking.args))

    names = ("save_for_backward", "mark_dirty", "mark_non_differentiable")
    context = namespace(vm, {name: marker(name) for name in names})
    context.is_open = True
    parents = tape.edges(inputs) if tape.recording else []
    real = tape.recording and any(tensor.needs_grad for tensor in inputs)
    context.attributes["needs_input_grad"] = tuple(
        isinstance(value, (TensorValue, Unknown)) and vm.attribute(value, "requires_grad")
        for value in args
    )
    with unrecorded(vm, "Function"):
        if cls.find("setup_context") is not MISSING:
            result = vm.call_method(cls, "forward", *args)
            vm.call_method(cls, "setup_context", context, tuple(args), result)
        else:
            result = vm.call_method(cls, "forward", context, *args)
    if not parents and not real:
        return result
    node = tape.node(cls.name, parents, real)
    vm.growth += 1

    def recorded(value: Value) -> Value:
        output = as_tensor(vm, value)
        if output is None or any(value is v for v in marked.get("mark_non_differentiable", ())):
            return value
        if output.dtype in INTEGRAL:
            return value
        if not any(value is dirty for dirty in marked.get("mark_dirty", ())):
            if any(output is tensor or output.base is tensor for tensor in inputs):
                value = tape.view(output, ViewKind.CUSTOM)
                value.describe_like(output)
                output = value
            elif output.base is not None or output.is_parameter:
                value = output = tape.detached(output)
        tape.attach(output, node)
        if output.dtype is None and all(tensor.dtype for tensor in inputs):
            output.gap = vm.gap(gaps.UNMODELLED)  # it may hold integers, which get no graph
        return value

    result = tuple(map(recorded, result)) if isinstance(result, tuple) else recorded(result)
    found = cls.find("backward")
    backward = found.functions[0] if isinstance(found, ClassLevel) else found
    if real and isinstance(backward, Function):
        _doubt_what_it_reaches(vm, backward, context, node)
        if _reads_saved_tensors(vm, backward):
            for tensor in tensors_in(tuple(marked.get("save_for_backward", ()))):
                tape.save(node, tensor, "input")
    return result


def _doubt_what_it_reaches(vm: Machine, backward: Function, context: Instance, node: Node) -> None:
    """We do not run a custom backward, which may clear a cache or reset a state."""
    outer = [scope.names[name] for name, scope in backward.outer_variables()]
    values = (*outer, *context.attributes.values())
    changeable: list[Value] = [v for v in values if isinstance(v, (Container, Instance))]
    if {ast.Global, ast.Nonlocal} & summary_of(backward.signature.site).kinds:
        changeable.append(backward)
    if changeable:
        gap = Gap(gaps.UNMODELLED, backward.signature.site)
        hook = Builtin(lambda _: vm.host.hand_over(vm.gaps.note(gap), changeable))
        entry = BackwardHook(lambda current: node.last_pass is current, hook, (), 0)
        runtime(vm).backward_hooks.append(entry)


def _reads_saved_tensors(vm: Machine, function: Function) -> bool:
    """PyTorch checks saved tensors only when the custom backward asks for them, so we
    need it to ask on every path."""
    vm.called.add(site := Site(function.namespace.module, function.node))
    reads = (
        site.at(node)
        for node in ast.walk(site.node)
        if isinstance(node, ast.Attribute) and node.attr.startswith("saved_")
    )
    branches = (ast.If, ast.IfExp, ast.Try)
    return any(
        not any(
            isinstance(outer.node, branches) and site.holds(outer) for outer in read.ancestors()
        )
        for read in reads
    )


def _checkpoint(call: Call) -> Value:
    """The function runs again during backward, so only its arguments are saved and checked."""
    vm, tape = call.vm, runtime(call.vm).tape
    keywords = {k: v for k, v in call.keywords.items() if k not in CHECKPOINT_SETTINGS}
    inner = Call(vm, call.args[1:], keywords)
    inputs = [tensor for value in inner.args if (tensor := as_tensor(vm, value)) is not None]
    is_reentrant = _is_reentrant(call)
    if is_reentrant is not False and not any(tensor.may_need_grad for tensor in inputs):
        with unrecorded(vm, "checkpoint"):
            result = vm.apply(call.get(0), inner)
        if is_reentrant is None and tape.recording:  # its results may have graphs after all
            vm.unmodelled(*tensors_in(result))
        return result
    entry = tape.node("checkpoint", [], real=False)  # holds the arguments as they are now
    for tensor in inputs:
        tape.save(entry, tensor, "input", is_copy=tensor.inference_at is not None)
    checked, tape.checks_versions, start = tape.checks_versions, False, entry.serial
    try:
        result = vm.apply(call.get(0), inner)
    finally:
        tape.checks_versions = checked
    outputs = [edge for edge in tape.edges(tensors_in(result)) if edge.real and edge.serial > start]
    # Without re-entry, the function runs again only when a node asks for what it saved.
    for node in [] if is_reentrant else _savers_since(start, outputs):
        node.saved += entry.saved
    for node in outputs[:1] if is_reentrant else []:
        if borrowed := _cut_borrowed(start, outputs, set(tape.edges(inputs))):
            node.nested = entry.moment, borrowed
        for tensor in inputs:
            tape.save(node, tensor, "input")
    return result


def _is_reentrant(call: Call) -> bool | None:
    default = Unknown() if UNSEEN_ARGUMENTS in call.keywords else None
    chosen = call.get(None, "use_reentrant", default)
    if isinstance(chosen, Unknown) and chosen.prior is MISSING:
        return None
    return chosen is None or call.vm.truth(chosen)


def _cut_borrowed(start: int, outputs: list[Node], arguments: set[Node]) -> tuple[Node, ...]:
    """The older graphs that the function took from its closure, which only its own backward visits.

    Their leaves stand in for them in the outer graph.
    """
    borrowed: list[Node] = []
    pending, seen = list(outputs), set(outputs)
    while pending:
        node = pending.pop()
        older = [p for p in node.parents if p.real and 0 < p.serial < start and p not in arguments]
        borrowed += older
        inner = [p for p in dict.fromkeys(node.parents) if p.serial > start and p not in seen]
        seen.update(inner)
        pending += inner
        leaves = [n for n in ancestry(older) if n.leaf is not None]
        node.parents = [p for p in node.parents if p not in older] + leaves
    return tuple(dict.fromkeys(borrowed))


def _savers_since(start: int, roots: list[Node]) -> list[Node]:
    """The last nodes to have saved a tensor, among those younger than `start`."""
    savers, pending, seen = [], list(roots), set(roots)
    while pending:
        if (node := pending.pop()).saved:
            savers.append(node)
            continue
        parents = [p for p in dict.fromkeys(node.parents) if p.serial > start and p not in seen]
        seen.update(parents)
        pending += parents
    return savers


def _unrelated(call: Call) -> Value:
    """Transforms such as `jacobian` and `vmap` differentiate in ways that we do not follow."""
    call.vm.host.hand_over(gap := call.vm.gap(UNSEEN_BACKWARD), call.values)
    return Unknown(gap=gap)


def function_class(vm: Machine) -> Value:
    apply = ClassLevel(Builtin(_apply_function), takes_class=True)
    return Class("torch.autograd.Function", [], {"apply": apply})


MODELS: dict[str, Model] = {
    "torch.autograd.backward": _autograd_backward,
    "torch.autograd.grad": _grad,
    "torch.utils.checkpoint.checkpoint": _checkpoint,
    "torch.autograd.gradcheck": _unrelated,
    **{f"torch.autograd.functional.{name}": _unrelated for name in ("jacobian", "hessian", "vjp")},
}
