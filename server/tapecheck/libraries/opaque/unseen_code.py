"""Code that we cannot see, judged by the evidence of its use."""

from __future__ import annotations

import ast

from tapecheck.autograd.graph import Node, Save, Tensor
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import Container, List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Object,
    Unknown,
    Value,
    is_constant,
)
from tapecheck.libraries.torch.nn.module_tree import (
    POOLED_WEIGHTS,
    ModuleValue,
    doubt_freezing,
    parameters_of,
    weights_of,
)
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.state import (
    HOLDERS,
    as_tensor,
    cut_in,
    is_plain,
    known_tensor,
    parts,
    plain,
    runtime,
    shadow,
    tensors_in,
)
from tapecheck.libraries.torch.tensor import factories, methods
from tapecheck.libraries.torch.tensor.conversions import DataType, Device

MODULE_EVIDENCE = frozenset({"parameters", "named_parameters", "train", "state_dict"})
# Modules and tensors both have these, and both keep their nature through them.
MOVES = frozenset({"to", "cuda", "cpu", "float", "half", "double", "bfloat16", "type"})
# Names that tensors share with other common objects, so that they are no evidence of a tensor.
SHARED_NAMES = frozenset(
    {*dir(str), *dir(list), *dir(dict), *dir(set), *MOVES}
    | {"size", "sum", "mean", "max", "min", "std", "item", "tolist", "reshape", "transpose", "log"}
    | {"resize", "new", "put", "all", "any", "shape", "apply_", "flatten", "squeeze", "dim", "sub"}
)
STABLE_ANSWERS = ("is_", "has_", "get", "size", "dim", "startswith", "endswith", "lower")
# These read their arguments and keep no part of them.
READING_LIBRARIES = ("numpy.", "math.", "sklearn.", "scipy.", "matplotlib.", "time.", "os.")
DESCRIPTIVE = frozenset({"shape", "device", "dtype", "ndim", "is_cuda", "requires_grad"})


def is_used_as_tensor(unknown: Unknown) -> bool:
    return unknown.shadow is not None and unknown.shadow.is_tensor


def _has_graph(value: Value) -> bool:
    return (tensor := known_tensor(value)) is not None and tensor.needs_grad


def attribute(vm: Machine, owner: Unknown, name: str) -> Value:
    if not is_plain(owner):
        is_tensor_like = _has_graph(owner) or bool(known_tensor(owner) and owner.shadow.was_operand)
        if name in ("data", "grad", "T") and is_tensor_like:
            return vm.attribute(known_tensor(owner), name)
        if name in DESCRIPTIVE and is_used_as_tensor(owner):
            return vm.attribute(known_tensor(owner), name)
    result = owner.derived[name] = Unknown(formula=("attribute", owner, name))
    if is_plain(owner) or name == "shape":
        plain(owner.shadow.cut if is_plain(owner) else None, result)
    elif name not in DESCRIPTIVE and name not in table.tensor_attribute_names():
        _pass_on(vm, owner, result)
    return result


def set_attribute(vm: Machine, owner: Unknown, name: str, value: Value) -> bool:
    if name != "requires_grad" or (tensor := as_tensor(vm, owner)) is None:
        return False
    _lose_track_of_owner(vm, owner)
    shadow(owner).is_tensor = True
    factories.require_grad(vm, tensor, value, is_assignment=not _has_graph(owner))
    return True


def _lose_track_of_owner(vm: Machine, part: Unknown) -> None:
    """Something inside a module was frozen or thawed, and we cannot tell how much."""
    while len(part.formula) > 1 and isinstance(part := part.formula[1], Unknown):
        if part.shadow is not None and part.shadow.weights is not None:
            state = runtime(vm)
            state.tape.doubted_leaves |= state.training.mask([part.shadow.weights])
    if isinstance(part, ModuleValue):
        doubt_freezing(vm, part, only_frozen=POOLED_WEIGHTS not in part.attributes)


def _cut_wholes(vm: Machine, part: Unknown) -> None:
    """A part was detached in place. A loop does that to each, and we see only one."""
    while part.formula[:1] == ("part",):
        if (part := part.formula[1]).shadow is not None and not part.shadow.is_tensor:
            part.shadow.tensor = runtime(vm).tape.unseen_tensor()


def _pass_on(vm: Machine, whole: Unknown, part: Unknown) -> None:
    """A part of something that carries a graph carries it too."""
    if (source := known_tensor(whole)) is not None and source.node is not None:
        tensor = shadow(part).tensor = runtime(vm).tape.tensor()
        runtime(vm).tape.attach(tensor, source.node)


def part_of(vm: Machine, whole: Unknown) -> Value:
    part = Unknown(formula=("part", whole))
    if is_plain(whole):
        return plain(whole.shadow.cut, part)
    _pass_on(vm, whole, part)
    return part


def _is_tensor_key(key: Value) -> bool:
    keys = key if isinstance(key, tuple) else ()
    return isinstance(key, Tensor) or any(
        isinstance(k, slice) or k is ... or k is None for k in keys
    )


def item(vm: Machine, owner: Unknown, key: Value) -> Value:
    if not is_plain(owner) and (
        is_used_as_tensor(owner) or (_has_graph(owner) and _is_tensor_key(key))
    ):
        tensor = as_tensor(vm, owner)
        if isinstance(tensor, Object):
            return tensor.item(vm, key)
    name = ("item", key if is_constant(key) and not isinstance(key, (slice, tuple)) else id(key))
    if isinstance(key, (slice, tuple)):
        return part_of(vm, owner)
    if name not in owner.derived:
        owner.derived[name] = part_of(vm, owner)
    return owner.derived[name]


def set_item(vm: Machine, owner: Unknown, key: Value, value: Value) -> None:
    tensor = known_tensor(owner)
    if isinstance(tensor, Object) and (is_used_as_tensor(owner) or _is_tensor_key(key)):
        tensor.set_item(vm, key, value)
        return
    if _has_graph(owner) and not _has_graph(value):  # its items are being replaced by detached ones
        owner.shadow.tensor = runtime(vm).tape.unseen_tensor()
    if isinstance(key, (str, int)):
        vm.store(owner.derived, ("item", key), value)
    else:
        owner.derived.clear()


def operate(vm: Machine, operand: Unknown, method: str, *others: Value) -> Value:
    if method in ("__float__", "__str__") or (method == "__int__" and _has_graph(operand)):
        return plain(cut_in(vm, operand, "item"))
    if (
        others
        and isinstance(others[0], Tensor)
        and not (is_used_as_tensor(operand) or _has_graph(operand))
    ):
        return MISSING  # the tensor's reflected operator will take it
    if others and (others[0] is None or isinstance(others[0], (Container, tuple, str))):
        return MISSING
    is_tensor = is_used_as_tensor(operand) or _has_graph(operand)
    if is_tensor or (any(map(_has_graph, others)) and not method.startswith("__i")):
        tensor = as_tensor(vm, operand)
        return tensor.operate(vm, method, *others) if isinstance(tensor, Object) else MISSING
    name = method.strip("_")
    if name not in ("add", "sub", "mul", "truediv", "pow", "radd", "rsub", "rmul", "neg"):
        return MISSING
    if name.endswith("mul") and 0 in others:
        return MISSING
    result = operand.derive(name, *others)
    values = (operand, *others)
    if result.shadow is None:
        if all(is_plain(value) or not isinstance(value, Object) for value in values):
            plain(cut_in(vm, values, "item"), result)
        elif sources := tensors_in(values):
            tape = runtime(vm).tape
            tensor = shadow(result).tensor = tape.tensor()
            tape.attach(tensor, tape.node(name, tape.edges(sources), real=False))
    return result


def call(callee: Unknown, call: Call) -> Value:
    vm = call.vm
    is_stable = (
        callee.formula[:1] == ("attribute",)
        and callee.formula[2].startswith(STABLE_ANSWERS)
        and all(map(is_constant, call.values))
    )
    if is_plain(callee) or callee.name.startswith(READING_LIBRARIES):
        answer = callee.derive("call", *call.values) if is_stable else None
        return plain(cut_in(vm, (callee, *call.values), "item"), answer)
    match callee.formula:
        case ("attribute", Unknown() as owner, str(name)):
            if (result := _call_method(owner, name, call)) is not MISSING:
                return result
            if is_stable:
                return callee.derive("call", *call.values)
        case ("attribute", Instance() as owner, str()):
            _forget(vm, owner, is_self=True)
    result = _call_opaque(callee, call)
    for value in call.values:
        _forget(vm, value)
    return result


def _call_method(owner: Unknown, name: str, call: Call) -> Value:
    vm, known = call.vm, shadow(owner)
    known.methods.add(name)
    sets_mode = not call.keywords and all(isinstance(value, bool) for value in call.args)
    if name in MODULE_EVIDENCE and (name != "train" or sets_mode):
        if name != "train":
            _lose_track_of_owner(vm, owner)
        weights = weights_of(vm, owner)
        if name.endswith("parameters"):
            return List([weights if name == "parameters" else (Unknown(), weights)])
        return owner if name == "train" else Unknown()
    if name == "item" and not call.values and not _has_graph(owner):
        return plain(None, owner.derive("truth"))
    if name == "eval" or (name in MOVES and not is_used_as_tensor(owner)):
        return owner
    if name == "forward" and known.weights is not None:
        return _call_opaque(owner, call)
    if name in ("requires_grad_", "register_forward_hook", "register_forward_pre_hook"):
        _lose_track_of_owner(vm, owner)
    elif name == "detach_":
        _cut_wholes(vm, owner)
    if name == "requires_grad_" and (known.weights or known.methods & {"eval", "load_state_dict"}):
        factories.require_grad(vm, weights_of(vm, owner), call.get(0, "requires_grad", True))
        return owner
    if name == "zero_grad":
        vm.effects += 1
        runtime(vm).training.clear([known.weights] if known.weights else known.parameters)
        if not known.weights and not known.parameters:
            runtime(vm).training.lose_track(
                runtime(vm).tape.passes[-1].reached if runtime(vm).tape.passes else []
            )
        return None
    if name == "step" and (known.parameters or "zero_grad" in known.methods) and not call.args:
        return _step(owner, call)
    if name == "backward" and call.args and _has_graph(call.args[0]) and not _has_graph(owner):
        # An engine's `backward(loss)`. What it frees depends on settings that we cannot see.
        runtime(vm).tape.is_blind = True
        return Unknown()
    is_method = name in table.tensor_attribute_names() and name not in methods.ATTRIBUTES
    if is_method and (name not in SHARED_NAMES or known.is_tensor or _has_graph(owner)):
        if name in ("values", "items", "keys") and not known.is_tensor:
            return part_of(vm, owner)
        if (tensor := as_tensor(vm, owner)) is not None:
            known.is_tensor = True
            result = methods.call_method(tensor, name, call)
            return owner if result is tensor else result
    return part_of(vm, owner) if known.tensor and not call.values else MISSING


def _step(optimizer: Unknown, call: Call) -> None:
    vm, known, state = call.vm, shadow(optimizer), runtime(call.vm)
    if not known.parameters and state.tape.passes:
        latest = state.tape.passes[-1]
        unowned = [
            leaf
            for leaf in latest.reached
            if leaf.is_parameter and not state.training.mask([leaf]) & state.training.owned
        ]
        # Beside the loss function, another unseen call could be the module that it really owns.
        callees = {node.assumption for node in latest.guesses if node.real and node.parents}
        # So could that of an optimizer that stepped earlier, without our learning what it owns.
        if len(unowned) == 1 and len(callees) <= 2 and state.unplaced_optimizers <= {optimizer}:
            known.parameters = unowned
        else:
            state.unplaced_optimizers.add(optimizer)
    if known.parameters:
        vm.effects += 1
        state.training.adopt(known.parameters)
        assumption = f"`{_callee_text(vm).removesuffix('.step')}` is the optimizer of these weights"
        state.training.step(optimizer, known.parameters, False, assumption)


def _callee_text(vm: Machine) -> str:
    node = vm.node.func if isinstance(vm.node, ast.Call) else vm.node
    return " ".join(vm.site.at(node).text.split()) if hasattr(node, "lineno") else "it"


def _call_opaque(callee: Unknown, call: Call) -> Value:
    vm, tape = call.vm, runtime(call.vm).tape
    result = Unknown(formula=("call", callee))
    values = [value for value in call.values if not is_constant(value)]
    if not values:
        return result
    given = tensors_in(tuple(values))
    held = [tensor for tensor in given if tensor.is_parameter]
    if held and all(isinstance(value, (Container, Unknown, tuple)) for value in values):
        shadow(result).parameters = held  # an optimizer, if it is later asked to step
        runtime(vm).training.owned |= runtime(vm).training.mask(held)
        return result
    weights = callee.shadow.weights if callee.shadow else None
    if not tape.recording:
        return result
    operands = [*given, weights] if weights else given
    tensor = shadow(result).tensor = tape.tensor()
    node = tape.follow(tensor, "call", operands) or tape.node("call", [], real=False)
    tape.attach(tensor, node)
    counter = tensor.counter
    node.saved.append(Save(counter, 0, 0, "result", node, nonlinear=False, doubtful=True))
    if node.real:
        vm.growth += 1
        _assume(vm, node, weights, [v for v in values if not isinstance(v, (Device, DataType))])
    return result


def _assume(vm: Machine, node: Node, weights: Tensor | None, values: list[Value]) -> None:
    label = _callee_text(vm)
    if weights is not None:
        node.assumption = f"`{label}` is a trainable module"
        runtime(vm).tape.save(node, weights, "weight", nonlinear=False)
    else:
        node.assumption = f"`{label}` passes gradients on"
        is_unary = len(values) == 1 and not isinstance(vm.frame.receiver, ModuleValue)
        node.may_detach = is_unary or any(isinstance(v, (Function, Builtin)) for v in values)


def _forget(vm: Machine, value: Value, is_self: bool = False) -> None:
    """Unseen code may have cleared, detached or frozen what it was given."""
    if not (isinstance(value, HOLDERS) or (type(value) is Unknown and value.shadow)):
        return
    state = runtime(vm)
    held_parts = parts(value)
    vm.steps += len(held_parts) // 8
    has_graph = len(held_parts) > 1 and any(tensor.node for tensor in tensors_in(value))
    for part in held_parts:
        if isinstance(part, (List, Dict)):
            if has_graph and any(tensor.node for tensor in tensors_in(part)):
                part.forget()
        elif isinstance(part, Instance):
            for name, held in part.attributes.items():
                if name != "_members" and any(t.node and t.needs_grad for t in tensors_in(held)):
                    part.attributes[name] = Unknown()
            if is_self:
                continue
            if isinstance(part, ModuleValue):
                doubt_freezing(vm, part, only_frozen=True)
            owned = tensors_in(part.attributes.get("param_groups"))
            leaves = parameters_of(vm, part) if isinstance(part, ModuleValue) else owned
            state.training.lose_track(leaves)
            state.tape.doubted_leaves |= state.training.mask(leaves) & ~state.training.owned
        elif isinstance(part, Unknown) and part.shadow and part.shadow.weights:
            leaves = [part.shadow.weights]
            state.training.lose_track(leaves)
            state.tape.doubted_leaves |= state.training.mask(leaves) & ~state.training.owned
