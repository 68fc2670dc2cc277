"""`torch.func`: `vmap`, `grad` and their kin, and `functional_call`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from tapecheck.autograd import engine
from tapecheck.autograd.graph import INTEGRAL, Node, ancestry
from tapecheck.autograd.transforms import NonScalarInTransform
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Model,
    Unknown,
    Value,
)
from tapecheck.libraries.torch.gap_kinds import UNSEEN_BACKWARD
from tapecheck.libraries.torch.grad_modes import recording_if
from tapecheck.libraries.torch.nested_values import parts, tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, dotted
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue, value_of
from tapecheck.libraries.torch.transform_scopes import TransformScope, entered, running

DEEPEST_TREE = 8
INPUT = "transform input"  # the operation by which an argument enters
Transform = Callable[[str, Call, Call], Value]  # given its name, and the two calls


def _mapped(change: Callable[[TensorValue], Value], tree: Value, depth: int = 0) -> Value:
    if isinstance(tree, TensorValue):
        return change(tree)
    if depth < DEEPEST_TREE and isinstance(tree, tuple):
        return tuple(_mapped(change, item, depth + 1) for item in tree)
    if depth < DEEPEST_TREE and isinstance(tree, List):
        return tree.like([_mapped(change, item, depth + 1) for item in tree.items], tree.absent)
    if depth < DEEPEST_TREE and isinstance(tree, Dict):
        entries = {key: _mapped(change, item, depth + 1) for key, item in tree.entries.items()}
        return Dict(entries, tree.absent)
    return tree


def _has_a_record(tree: Value) -> bool:
    """Such as a named tuple, which PyTorch takes apart as well."""
    return any(
        isinstance(part, Instance) and (part.contents is not None or part.cls.is_frozen)
        for part in parts(tree)
    )


def _wrapped(vm: Machine, tensor: TensorValue, keeps_shape: bool = True) -> TensorValue:
    tape = runtime(vm).tape
    result = tape.tensor()
    result.dtype, result.device = tensor.dtype, tensor.device
    result.shape = tensor.shape if keeps_shape else None
    tape.follow(result, INPUT, [tensor])
    for scope in running(vm):
        if tensor.counter in scope.batched:
            scope.batched.add(result.counter)
    return result


def _transforming(name: str, transform: Transform) -> Model:
    def model(making: Call) -> Value:
        function = making.get(0, "func")
        if isinstance(function, Unknown) or UNSEEN_ARGUMENTS in making.keywords:
            return making.vm.unmodelled(*making.values)

        def transformed(call: Call) -> Value:
            if UNSEEN_ARGUMENTS in call.keywords or _has_a_record(tuple(call.args)):
                return _not_followed(call.vm, function, *call.values)
            return transform(name, making, call)

        result = Builtin(transformed)
        result.functions = (function,)
        return result

    return model


def _not_followed(vm: Machine, *touched: Value) -> Value:
    vm.host.hand_over(gap := vm.gap(UNSEEN_BACKWARD), touched)
    return Unknown(gap=gap)


def _vmap(name: str, making: Call, call: Call) -> Value:
    """The function runs once, on one sample."""
    vm, function, axes = call.vm, making.get(0, "func"), making.get(1, "in_dims", 0)
    scope = TransformScope(name, vm.now(), differentiates=False)

    def sample(axis: Value, tensor: TensorValue) -> Value:
        if axis is None:
            return tensor
        result = _wrapped(vm, tensor, keeps_shape=False)
        if type(axis) is int:
            scope.batched.add(result.counter)
            result.shape = tensor.shape[1:] if axis == 0 and tensor.shape else None
        return result

    if not (isinstance(axes, tuple) and len(axes) == len(call.args)):
        axes = (axes if type(axes) is int else Unknown(),) * len(call.args)
    args = [_mapped(partial(sample, axis), arg) for axis, arg in zip(axes, call.args, strict=True)]
    with entered(vm, scope, [function, *call.values]):
        result = vm.apply(function, Call(vm, args, call.keywords))
    if _has_a_record(result):
        return vm.unmodelled(result)
    return _mapped(partial(_wrapped, vm, keeps_shape=False), result)


def _run(name: str, function: Value, call: Call, positions: list[int]) -> tuple[Value, list[Value]]:
    """The function's result, and the arguments that it was given."""
    vm, tape = call.vm, runtime(call.vm).tape

    def differentiable(tensor: TensorValue) -> Value:
        result = _wrapped(vm, tensor)
        if not result.needs_grad and result.dtype not in INTEGRAL:
            tape.attach(result, tape.node(INPUT, tape.edges([result]), real=True))
            result.cut = None
        return result

    args = [
        _mapped(differentiable if place in positions else partial(_wrapped, vm), arg)
        for place, arg in enumerate(call.args)
    ]
    scope = TransformScope(name, vm.now(), differentiates=True)
    with entered(vm, scope, [function, *call.values]), recording_if(vm, True, name):
        return vm.apply(function, Call(vm, args, call.keywords)), args


def _positions(chosen: Value, count: int) -> list[int] | None:
    listed = chosen if isinstance(chosen, tuple) else (chosen,)
    found = [each % count for each in listed if type(each) is int and -count <= each < count]
    return found if len(found) == len(listed) else None


def _reverse(name: str, making: Call, call: Call) -> Value:
    """`grad`, `grad_and_value` and `jacrev`."""
    vm, function, chosen = call.vm, making.get(0, "func"), making.get(1, "argnums", 0)
    positions, has_aux = _positions(chosen, len(call.args)), making.get(2, "has_aux", False)
    if positions is None or not isinstance(has_aux, bool):
        return _not_followed(vm, function, *call.values)
    result, args = _run(name, function, call, positions)
    output, aux = result, None
    if has_aux and isinstance(result, tuple) and len(result) == 2:
        output, aux = result
    wanted = tuple(args[place] for place in positions)
    is_seen = not any(isinstance(part, Unknown) for part in parts(wanted))
    if not isinstance(output, TensorValue) or not is_seen or has_aux != (output is not result):
        return _not_followed(vm, result, *call.values)
    if name != "jacrev" and output.shape and any(type(size) is int for size in output.shape):
        runtime(vm).tape.report(NonScalarInTransform(now := vm.now(), name, now))
    found = _gradients(vm, output, tensors_in(wanted), keeps_shape=name != "jacrev")
    gradients = _mapped(found.__getitem__, wanted if isinstance(chosen, tuple) else wanted[0])
    output_and_aux = _mapped(partial(_unwrapped, vm), (output, aux) if has_aux else output)
    if name == "grad_and_value":
        return gradients, output_and_aux
    return (gradients, _mapped(partial(_unwrapped, vm), aux)) if has_aux else gradients


def _gradients(
    vm: Machine, output: TensorValue, inputs: list[TensorValue], keeps_shape: bool
) -> dict[TensorValue, Value]:
    """Those of inputs that the output does not depend on are zeros."""
    tape, needing = runtime(vm).tape, [each for each in inputs if each.needs_grad]
    computed = {}
    if output.may_need_grad:
        records = tape.recording
        if current := engine.start_pass(tape, [output], False, True, records, "grad"):
            computed = dict(zip(needing, engine.grad(tape, current, needing, True), strict=True))
    found: dict[TensorValue, Value] = {}
    for tensor in inputs:
        gradient = value_of(computed.get(tensor) or tape.tensor())
        gradient.shape = tensor.shape if keeps_shape else None
        found[tensor] = _unwrapped(vm, gradient)
    return found


def _unwrapped(vm: Machine, tensor: TensorValue) -> TensorValue:
    """Outside, it has a graph only by what had one before it entered."""
    tape, node = runtime(vm).tape, tensor.node
    is_nested = any(scope.differentiates for scope in running(vm))
    if node is None or (tape.recording and (is_nested or node.leaves)):
        return tensor
    if not tape.recording or not _may_hide_a_graph(node):
        result = tape.tensor()
    else:
        result = tape.unseen_tensor()
    result.describe_like(tensor)
    return result


def _may_hide_a_graph(node: Node) -> bool:
    return any(not each.real or each.assumption for each in ancestry([node]))


def _forward_mode(name: str, making: Call, call: Call) -> Value:
    """`jacfwd` and `hessian`. The function runs for what they refuse."""
    result, _ = _run(name, making.get(0, "func"), call, [])
    return _not_followed(call.vm, result, *call.values)


def _at_once(name: str, call: Call) -> Value:
    """`vjp` and `jvp`, likewise."""
    vm, function = call.vm, call.get(0, "func")
    primals = tuple(call.args[1:]) if name == "vjp" else call.get(1, "primals")
    if isinstance(function, Unknown) or not isinstance(primals, tuple):
        return _not_followed(vm, *call.values)
    result, _ = _run(name, function, Call(vm, list(primals), {}), [])
    return _not_followed(vm, result, *call.values[1:])


def _functional_call(call: Call) -> Value:
    vm, module = call.vm, call.get(0, "module")
    given, args = call.get(1, "parameter_and_buffer_dicts"), call.get(2, "args", ())
    keywords = call.get(3, "kwargs", None) or Dict()
    places = _places(module, given) if isinstance(module, ModuleValue) else None
    if places is None or not isinstance(keywords, Dict) or keywords.absent != 0:
        return _call_unseen(call)
    named = {name: value for name, value in keywords.entries.items() if isinstance(name, str)}
    originals = [(owner, name, owner.attributes[name]) for owner, name, _ in places]
    for owner, name, value in places:
        owner.attributes[name] = value
    try:
        args = () if args is None else args
        return vm.apply(module, Call(vm, list(args) if isinstance(args, tuple) else [args], named))
    finally:
        for owner, name, value in originals:
            owner.attributes[name] = value


def _call_unseen(call: Call) -> Value:
    return call.vm.host.call_unknown(Unknown("torch.func.functional_call"), call)


def _places(module: ModuleValue, given: Value) -> list[tuple[ModuleValue, str, Value]] | None:
    """Where each given tensor goes; one that is tied goes to all its places. None if unsure."""
    mappings = (
        given if isinstance(given, tuple) else given.items if type(given) is List else [given]
    )
    entries: dict[Value, Value] = {}
    for mapping in mappings:
        if not isinstance(mapping, Dict) or mapping.absent != 0:
            return None
        entries |= mapping.entries
    held = list(_held(module))
    by_name = {full_name: owner.attributes[name] for full_name, owner, name in held}
    if not all(name in by_name and isinstance(new, TensorValue) for name, new in entries.items()):
        return None
    replacing = {by_name[name]: new for name, new in entries.items()}
    return [
        (owner, name, replacing[old])
        for _, owner, name in held
        if (old := owner.attributes[name]) in replacing
    ]


def _held(module: ModuleValue) -> Iterator[tuple[Value, ModuleValue, str]]:
    for prefix, owner in module.tree():
        for name, value in owner.attributes.items() if isinstance(owner, ModuleValue) else ():
            if isinstance(value, TensorValue) and isinstance(owner, ModuleValue):
                yield dotted(prefix, name), owner, name


def _replace_batch_norms(call: Call) -> Value:
    if not isinstance(root := call.get(0, "root"), ModuleValue):
        return call.vm.unmodelled(root)
    for _, layer in root.tree():
        if isinstance(layer, ModuleValue) and "torch.nn._BatchNorm" in layer.class_names():
            layer.set_attribute(call.vm, "track_running_stats", False)
            layer.attributes |= dict.fromkeys(layer.buffers)
    return root


_TRANSFORMS: dict[str, Model] = {
    "vmap": _transforming("vmap", _vmap),
    **{name: _transforming(name, _reverse) for name in ("grad", "grad_and_value", "jacrev")},
    **{name: _transforming(name, _forward_mode) for name in ("jacfwd", "hessian")},
    **{name: partial(_at_once, name) for name in ("vjp", "jvp")},
}
MODELS: dict[str, Model] = {
    **{f"torch.func.{name}": model for name, model in _TRANSFORMS.items()},
    **{f"functorch.{name}": model for name, model in _TRANSFORMS.items()},
    "torch.vmap": _TRANSFORMS["vmap"],
    "torch.func.functional_call": _functional_call,
    "torch.nn.utils.stateless.functional_call": _functional_call,
    "torch.func.replace_all_batch_norm_modules_": _replace_batch_norms,
}
