"""`torch.autograd.Function`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from tapecheck.autograd.graph import INTEGRAL, Layout, Pass, ViewKind
from tapecheck.autograd.severances import feed
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, ClassLevel, Instance
from tapecheck.interpreter.values.functions import Function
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
from tapecheck.libraries.torch import custom_backwards, transform_scopes
from tapecheck.libraries.torch.gap_kinds import UNSEEN_GRADIENT
from tapecheck.libraries.torch.grad_modes import Mode, recording_if, unrecorded
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import as_tensor, known_tensor
from tapecheck.source.module import Site


def _apply_function(call: Call) -> Value:
    """`Function.apply`: the forward runs unrecorded, and leaves one node."""
    vm, cls, tape = call.vm, call.args[0], runtime(call.vm).tape
    if not isinstance(cls, Class):
        return vm.unmodelled(*call.values)
    for scope in transform_scopes.running(vm):
        scope.is_strict = False
    args, are_all = _inputs_of(cls, call.rest())
    inputs = [tensor for value in args if (tensor := as_tensor(vm, value)) is not None]
    marked: dict[str, list[Value]] = {}

    def marker(name: str) -> Builtin:
        return Builtin(lambda marking: marked.setdefault(name, []).extend(marking.args))

    names = ("save_for_backward", "mark_dirty", "mark_non_differentiable")
    context = namespace(vm, {name: marker(name) for name in names})
    context.is_open = True
    backward = _method(cls, "backward")
    cuts = custom_backwards.cuts_of(vm, backward, args) if backward and tape.recording else {}
    served = (known_tensor(value) for place, value in enumerate(args) if place not in cuts)
    parents = tape.edges(filter(None, served)) if tape.recording else []
    cut_off = filter(None, (known_tensor(args[place]) for place in cuts))
    unserved = tape.edges(tensor for tensor in cut_off if tensor.gap is None)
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
        if backward is not None:  # the program has no use for it, so it gets no run of its own
            vm.called.add(backward.signature.site)
        return result
    node = tape.node(cls.name, parents, real)
    if unserved:
        tape.gradientless[node] = unserved
    for cut in (*cuts.values(), *(tensor.cut for tensor in inputs if not tensor.may_need_grad)):
        feed(node, "input", cut)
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
    if real and backward is not None:
        saved = tuple(marked.get("save_for_backward", ()))
        context.attributes |= dict.fromkeys(("saved_tensors", "saved_variables"), saved)
        check = partial(custom_backwards.check, vm, backward, node, args) if are_all else None
        node.nested = partial(_run_backward, vm, cls, context, result, check)
        if _reads_saved_tensors(vm, backward):
            for tensor in tensors_in(saved):
                tape.save(node, tensor, "input")
    return result


def _method(cls: Class, name: str) -> Function | None:
    found = cls.find(name)
    while isinstance(found, (ClassLevel, Builtin)) and found.functions:
        found = found.functions[0]
    return found if isinstance(found, Function) else None


def _inputs_of(cls: Class, call: Call) -> tuple[list[Value], bool]:
    """In the order of the forward's parameters, and whether we can count them.

    Only beside a `setup_context` do defaults count, and the keywords' order is known.
    """
    args, keywords, forward = list(call.args), dict(call.keywords), _method(cls, "forward")
    takes_context = cls.find("setup_context") is MISSING
    if forward is None or UNSEEN_ARGUMENTS in keywords:
        return args, False
    for name in forward.positional[len(args) + takes_context :]:
        if name in keywords:
            args.append(keywords.pop(name))
        elif name in forward.defaults and (keywords or not takes_context):
            args.append(forward.defaults[name])
    return args, not (call.keywords and takes_context) and not keywords


def _run_backward(
    vm: Machine,
    cls: Class,
    context: Instance,
    result: Value,
    check: Callable[[Value], None] | None,
    current: Pass,
) -> None:
    """It may run backward calls of its own, write what was saved, or reset a state."""
    state = runtime(vm)
    if context in state.custom_backwards:
        return  # one of its own calls has come back to it
    tape = state.tape

    def gradient_for(output: Value) -> Value:
        if not isinstance(output, TensorValue):
            return vm.unknown(UNSEEN_GRADIENT)
        gradient = tape.unseen_tensor() if current.creates_graph else tape.tensor()
        gradient.describe_like(output)
        gradient.layout = Layout.UNKNOWN
        return gradient

    gradients = map(gradient_for, result if isinstance(result, tuple) else [result])
    state.custom_backwards[context] = current
    place = vm.module, vm.node
    try:
        with recording_if(vm, current.creates_graph, "Function.backward"):
            returned = vm.call_method(cls, "backward", context, *gradients)
    finally:
        del state.custom_backwards[context]
        vm.module, vm.node = place
        tape.passes.sort(key=lambda each: each is current)  # it ends after those within it
    if check is not None:
        check(returned)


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


def _once_differentiable(call: Call) -> Value:
    return Mode(call.vm, grad=False).call(call)


MODELS: dict[str, Model] = {"torch.autograd.function.once_differentiable": _once_differentiable}


def function_class(vm: Machine) -> Value:
    apply = ClassLevel(Builtin(_apply_function), takes_class=True)
    return Class("torch.autograd.Function", [], {"apply": apply})
