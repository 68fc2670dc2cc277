"""Code that we cannot see, judged by the evidence of its use."""

from __future__ import annotations

from tapecheck.autograd.assumptions import Assumption, Claim
from tapecheck.autograd.graph import Node, Pass, Save
from tapecheck.autograd.severances import feed
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import Container, List
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap, subject_of
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Formula,
    Missing,
    Object,
    Unknown,
    Value,
    is_constant,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.opaque import networks
from tapecheck.libraries.opaque.handing_over import (
    forget_graphs,
    hand_over,
    hand_over_wholes,
    only_reads,
)
from tapecheck.libraries.registry import Effect, effect_of
from tapecheck.libraries.torch import global_changes, syntax_clues
from tapecheck.libraries.torch.gap_kinds import UNSEEN_BACKWARD, UNSEEN_OPTIMIZER
from tapecheck.libraries.torch.nested_values import cut_in, parts, tensors_in
from tapecheck.libraries.torch.nn.module_tree import (
    ModuleValue,
    parameters_of,
    weights_of,
)
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.state import BackwardCall, runtime
from tapecheck.libraries.torch.tensor import factories, methods
from tapecheck.libraries.torch.tensor.conversions import DataType
from tapecheck.libraries.torch.tensor.devices import Device
from tapecheck.libraries.torch.tensor.value import TensorValue, value_of
from tapecheck.libraries.torch.usage_of_unknowns import (
    Usage,
    as_tensor,
    cut_of_numbers,
    graphless,
    is_graphless,
    known_tensor,
    known_weights,
    usage,
    usage_so_far,
)

MODULE_EVIDENCE = frozenset({"parameters", "named_parameters", "train", "state_dict"})
# Modules and tensors both have these, and both keep their nature through them.
MOVES = frozenset({"to", "cuda", "cpu", "float", "half", "double", "bfloat16", "type"})
# Names that tensors share with other common objects, so that they are no evidence of a tensor.
SHARED_NAMES = frozenset(
    {*dir(str), *dir(list), *dir(dict), *dir(set), *MOVES}
    | {"size", "sum", "mean", "max", "min", "std", "item", "tolist", "reshape", "transpose", "log"}
    | {"resize", "new", "put", "all", "any", "shape", "apply_", "flatten", "squeeze", "dim", "sub"}
)
LONGEST_CHAIN = 200  # of attributes and calls, from a container's item to what is used
MODULE_METHODS = frozenset({"requires_grad_", "share_memory_", "xpu"})
STABLE_ANSWERS = ("is_", "has_", "get", "size", "dim", "startswith", "endswith", "lower")
DESCRIPTIVE = frozenset({"shape", "device", "dtype", "ndim", "is_cuda", "requires_grad"})


def is_used_as_tensor(unknown: Unknown) -> bool:
    return type(unknown.usage) is Usage and unknown.usage.is_tensor


def _has_graph(value: Value) -> bool:
    return (tensor := known_tensor(value)) is not None and tensor.needs_grad


def _may_be_a_record(unknown: Unknown) -> bool:
    """Such as a `PackedSequence`, whose `data` is a field that keeps its graph."""
    return _has_graph(unknown) and not (usage(unknown).is_tensor or usage(unknown).was_operand)


def attribute(vm: Machine, owner: Unknown, name: str) -> Value:
    if not is_graphless(owner):
        is_tensor_like = _has_graph(owner) or bool(known_tensor(owner) and usage(owner).was_operand)
        if name == "data" and _may_be_a_record(owner):
            field = owner.derived[name] = owner.giving("attribute", name)
            usage(field).tensor = runtime(vm).tape.unseen_tensor()
            return field
        if name in ("data", "grad", "T") and is_tensor_like:
            return vm.attribute(known_tensor(owner), name)
        if name in DESCRIPTIVE and is_used_as_tensor(owner):
            return vm.attribute(known_tensor(owner), name)
    result = owner.derived[name] = owner.giving("attribute", name)
    if is_graphless(owner) or name == "shape":
        graphless(cut_of_numbers(owner), result)
    elif name not in DESCRIPTIVE and name not in table.tensor_attribute_names():
        _pass_on(vm, owner, result)
        networks.note_attribute(vm, owner, name, result)
    return result


def set_attribute(vm: Machine, owner: Unknown, name: str, value: Value) -> bool:
    if global_changes.can_be_patched(owner):
        global_changes.note_change(vm)
    if name == "requires_grad" and networks.is_network(owner):
        return False  # a module has no such switch
    if not is_graphless(owner) and (name == "requires_grad" or _is_a_choice(owner)):
        hand_over_wholes(vm, owner)
    if owner.gap is not None and owner.gap.kind is gaps.UNMODELLED and _has_graph(value):
        hand_over(vm, owner.gap, [value], for_effect=False)  # its class may give back another
    if name != "requires_grad" or (tensor := as_tensor(vm, owner)) is None:
        return False
    usage(owner).is_tensor = True
    factories.require_grad(vm, tensor, value, is_assignment=not _has_graph(owner))
    return True


def _is_a_choice(unknown: Unknown) -> bool:
    """Whether it is, or lies within, one of the items of a container that we can see."""
    part: Value = unknown
    for _ in range(LONGEST_CHAIN):
        if not isinstance(part, Unknown) or part.formula.operation == "choice":
            return isinstance(part, Unknown)
        part = part.formula.subject
    return False


def _cut_wholes(vm: Machine, part: Unknown) -> None:
    """A part was detached in place. A loop does that to each, and we see only one."""
    while part.formula.operation == "part" and isinstance(whole := part.formula.subject, Unknown):
        if (known := usage_so_far(part := whole)) is not None and not known.is_tensor:
            known.tensor = runtime(vm).tape.unseen_tensor()


def _pass_on(vm: Machine, whole: Unknown, part: Unknown) -> None:
    """A part of something that carries a graph carries it too."""
    if (source := known_tensor(whole)) is not None and source.node is not None:
        tensor = usage(part).tensor = runtime(vm).tape.tensor()
        runtime(vm).tape.attach(tensor, source.node)


def part_of(vm: Machine, whole: Unknown) -> Value:
    part = whole.giving("part")
    if is_graphless(whole):
        return graphless(cut_of_numbers(whole), part)
    _pass_on(vm, whole, part)
    networks.note_part(vm, whole, part)
    return part


def _is_tensor_key(key: Value) -> bool:
    keys = key if isinstance(key, tuple) else ()
    return isinstance(key, TensorValue) or any(
        isinstance(k, slice) or k is ... or k is None for k in keys
    )


def item(vm: Machine, owner: Unknown, key: Value) -> Value:
    if not is_graphless(owner) and (
        is_used_as_tensor(owner) or (_has_graph(owner) and _is_tensor_key(key))
    ):
        tensor = as_tensor(vm, owner)
        if tensor is not None:
            return tensor.item(vm, key)
    name = ("item", key if is_constant(key) and not isinstance(key, (slice, tuple)) else id(key))
    if isinstance(key, (slice, tuple)):
        return part_of(vm, owner)
    if name not in owner.derived:
        owner.derived[name] = part_of(vm, owner)
    return owner.derived[name]


def set_item(vm: Machine, owner: Unknown, key: Value, value: Value) -> None:
    tensor = known_tensor(owner)
    if tensor is not None and (is_used_as_tensor(owner) or _is_tensor_key(key)):
        tensor.set_item(vm, key, value)
        return
    if _has_graph(owner) and not _has_graph(value):  # its items are being replaced by detached ones
        usage(owner).tensor = runtime(vm).tape.unseen_tensor()
    if isinstance(key, (str, int)):
        vm.store(owner.derived, ("item", key), value)
    else:
        owner.derived.clear()
    if owner.name:
        owner.attribute(vm, "__setitem__")  # so that its use shows, as that of any method does


def operate(vm: Machine, operand: Unknown, method: str, *others: Value) -> Value | Missing:
    if method in ("__float__", "__str__") or (method == "__int__" and _has_graph(operand)):
        return graphless(cut_in(vm, operand, "item"))
    if (
        others
        and isinstance(others[0], TensorValue)
        and not (is_used_as_tensor(operand) or _has_graph(operand))
    ):
        if method.startswith("__i") and not (runtime(vm).tape.recording or is_graphless(operand)):
            return operand  # it may be a weight, which stays one
        return MISSING  # the tensor's reflected operator will take it
    if others and (others[0] is None or isinstance(others[0], (Container, tuple, str))):
        return MISSING
    is_tensor = is_used_as_tensor(operand) or _has_graph(operand)
    if is_tensor or (any(map(_has_graph, others)) and not method.startswith("__i")):
        tensor = as_tensor(vm, operand)
        return tensor.operate(vm, method, *others) if tensor is not None else MISSING
    name = method.strip("_")
    if name not in ("add", "sub", "mul", "truediv", "pow", "radd", "rsub", "rmul", "neg"):
        return MISSING
    if name.endswith("mul") and 0 in others:
        return MISSING
    result = operand.derive(name, *others)
    values = (operand, *others)
    if result.usage is None:
        if all(is_graphless(value) or not isinstance(value, Object) for value in values):
            graphless(cut_in(vm, values, "item"), result)
        elif sources := tensors_in(values):
            tape = runtime(vm).tape
            tensor = usage(result).tensor = tape.tensor()
            tape.attach(tensor, tape.node(name, tape.edges(sources), real=False))
    return result


def call(callee: Unknown, call: Call) -> Value:
    vm, calls = call.vm, runtime(call.vm).backward_calls
    before, result = len(calls), _call(callee, call)
    operation, _, names = callee.formula
    if operation == "attribute" and names[0] in syntax_clues.BACKWARDS and len(calls) == before:
        cause = callee.gap and callee.gap.origin
        calls.append(BackwardCall(vm.now(), None, cause or vm.gap(UNSEEN_BACKWARD)))
    return result


def _call(callee: Unknown, call: Call) -> Value:
    vm = call.vm
    operation, owner, names = callee.formula
    method = str(names[0]) if operation == "attribute" else ""
    is_stable = method.startswith(STABLE_ANSWERS) and all(map(is_constant, call.values))
    if is_graphless(callee) or effect_of(callee.name) is Effect.NUMBERS:
        if callbacks := list(filter(_is_a_callback, call.values)):
            hand_over(vm, vm.gap(gaps.UNSEEN_LIBRARY, callee.name), callbacks)
        answer = callee.derive("call", *call.values) if is_stable else None
        return graphless(cut_in(vm, (callee, *call.values), "item"), answer)
    if method and isinstance(owner, Unknown):
        if (result := _call_method(owner, method, call)) is not MISSING:
            return result
        if is_stable:
            return callee.derive("call", *call.values)
    if callee.name:
        gap = vm.gap(gaps.UNSEEN_LIBRARY, callee.name)
    else:
        gap = vm.gap(gaps.UNSEEN_CALL, cause=callee.gap and callee.gap.origin)
    result = _call_opaque(callee, call, gap)
    if not only_reads(callee):
        for_effect = vm.node is vm.discarded or vm.frame.origin is not USER
        given = call.values
        if known_weights(callee) is not None:
            given = [value for value in given if known_tensor(value) is None]  # a module's inputs
        hand_over(vm, gap, given, for_effect)
        if method:
            _lose_sight_of_owner(vm, callee, gap, for_effect)
    else:  # it leaves data alone, but may call back
        hand_over(vm, gap, filter(_is_a_callback, call.values))
    return result


def _is_a_callback(value: Value) -> bool:
    """A function, or an object whose methods the library's own base class may call."""
    is_extension = isinstance(value, Instance) and value.cls.is_open
    return isinstance(value, Function) or (is_extension and not isinstance(value, ModuleValue))


def _lose_sight_of_owner(vm: Machine, method: Unknown, gap: Gap, for_effect: bool) -> None:
    """A base class knows nothing of its subclass's attributes, so most calls leave them alone."""
    owner = method.formula.subject
    if method.formula.operands == ("__enter__",) and isinstance(owner, Instance):
        if any(base.startswith("torch.") for base in owner.cls.foreign_bases):
            global_changes.note_change(vm)  # such as a `TorchFunctionMode`
    is_inherited = method.gap is not None and method.gap.kind is gaps.UNSEEN_ATTRIBUTE
    if isinstance(owner, Instance) and is_inherited and not for_effect:
        forget_graphs(owner, gap)
    elif for_effect or not isinstance(owner, Unknown):
        hand_over(vm, gap, [owner], for_effect)


def _call_method(owner: Unknown, name: str, call: Call) -> Value | Missing:
    vm, known = call.vm, usage(owner)
    known.methods.add(name)
    sets_mode = not call.keywords and all(isinstance(value, bool) for value in call.args)
    if name in MODULE_EVIDENCE and (name != "train" or sets_mode):
        if name != "train" and not networks.is_network(owner):
            hand_over_wholes(vm, owner)
        weights_of(vm, owner)
        if name.endswith("parameters"):
            listed = parameters_of(vm, owner)
            return List(listed if name == "parameters" else [(Unknown(), w) for w in listed])
        return owner if name == "train" else Unknown()
    if name in networks.LISTINGS and networks.is_network(owner):
        return owner.derived.setdefault(("listed", name), part_of(vm, owner))
    if name == "item" and not call.values and not _has_graph(owner):
        return graphless(None, owner.derive("truth"))
    if name == "eval" or (name in MOVES and not is_used_as_tensor(owner)):
        return owner
    if name == "forward" and known.weights is not None:
        return _call_opaque(owner, call, vm.gap(gaps.UNSEEN_CALL, cause=owner.gap))
    if name in ("requires_grad_", "register_forward_hook", "register_forward_pre_hook"):
        hand_over_wholes(vm, owner)
    elif name == "detach_":
        _cut_wholes(vm, owner)
    if name == "requires_grad_" and (known.weights or known.methods & {"eval", "load_state_dict"}):
        weights_of(vm, owner)
        for weights in parameters_of(vm, owner):
            factories.require_grad(vm, weights, call.get(0, "requires_grad", True))
        return owner
    if name == "zero_grad":
        vm.effects += 1
        runtime(vm).training.clear(parameters_of(vm, owner) or known.parameters)
        if not known.weights and not known.parameters:
            runtime(vm).training.lose_track(
                runtime(vm).tape.passes[-1].reached if runtime(vm).tape.passes else []
            )
        return None
    if name == "step" and not only_reads(owner):
        runtime(vm).unseen_steps.append((vm.steps, vm.gap(UNSEEN_OPTIMIZER, cause=owner.gap)))
        if (known.parameters or "zero_grad" in known.methods) and not call.args:
            _step(owner, call)
            return None
    if name == "backward" and call.args and _has_graph(call.args[0]) and not _has_graph(owner):
        # An engine's `backward(loss)`. What it frees depends on settings that we cannot see.
        return vm.unknown(UNSEEN_BACKWARD)
    is_method = name in table.tensor_attribute_names() and name not in methods.ATTRIBUTES
    if is_method and (name not in SHARED_NAMES or known.is_tensor or _has_graph(owner)):
        if name in ("values", "items", "keys") and not known.is_tensor:
            return part_of(vm, owner)
        if (tensor := as_tensor(vm, owner)) is not None:
            is_shown = known.is_tensor or (name in ("detach", "clone") and not call.values)
            known.is_tensor |= name not in SHARED_NAMES and name not in MODULE_METHODS
            if is_shown:
                result = methods.call_method(tensor, name, call)
            else:  # it may be another kind of object, of which we claim nothing
                result = methods.method(name)(tensor, call.after(tensor))
            if name == "backward":
                calls = runtime(vm).backward_calls
                calls[-1] = calls[-1]._replace(gap=owner.gap)
            return owner if result is tensor else result
    return part_of(vm, owner) if known.tensor and not call.values else MISSING


def _step(optimizer: Unknown, call: Call) -> None:
    vm, known, state = call.vm, usage(optimizer), runtime(call.vm)
    if not known.parameters and state.tape.passes:
        latest = state.tape.passes[-1]
        unowned = [
            value_of(leaf)
            for leaf in latest.reached
            if leaf.is_parameter and not state.training.mask([leaf]) & state.training.owned
        ]
        # The weights could also be those of an optimizer that stepped earlier, unplaced.
        is_alone = not _may_hide_a_module(latest) and state.unplaced_optimizers <= {optimizer}
        if len(unowned) == 1 and is_alone:
            known.parameters = unowned
        elif state.tape.assumes_saves and unowned:
            _step_all(vm, unowned)
        else:
            state.unplaced_optimizers.add(optimizer)
    if known.parameters:
        vm.effects += 1
        state.training.adopt(known.parameters)
        assumption = Assumption(Claim.OWNS_THE_WEIGHTS, state.unseen_steps[-1][1])
        state.training.step(optimizer, known.parameters, False, assumption)


def _step_all(vm: Machine, weights: list[TensorValue]) -> None:
    """An unseen optimizer may hold any of them, and so may the next one."""
    assumption = Assumption(Claim.OWNS_THE_WEIGHTS, runtime(vm).unseen_steps[-1][1])
    vm.effects += 1
    for weight in weights:
        runtime(vm).tape.write(weight, "step", None, assumption)


def _may_hide_a_module(backward: Pass) -> bool:
    """Beside the loss function, an unseen call could be the module that an optimizer owns."""
    claims = filter(None, (node.assumption for node in backward.guesses if node.parents))
    return len({subject_of(a.gap) for a in claims if a.claim is Claim.PASSES_GRADIENTS}) > 1


def _call_opaque(callee: Unknown, call: Call, gap: Gap) -> Value:
    vm = call.vm
    if runtime(vm).tape.assumes_saves and _may_be_a_layer(callee, call):
        weights_of(vm, callee)
    weights = networks.weights_at_work(vm, callee)
    if (head := networks.replaced_head(callee)) is None:
        return call_module(callee, call, gap, weights)
    own = parameters_of(vm, head)
    features = call_module(callee, call, gap, [each for each in weights if each not in own])
    if (tensor := known_tensor(features)) is not None and tensor.node is not None:
        tensor.node.saved[:] = [save for save in tensor.node.saved if not save.doubtful]
    # The network may go on after its head, and may give more than that head's result.
    return call_module(callee, Call(vm, [vm.call(head, features)], {}), gap, [])


def _may_be_a_layer(callee: Unknown, call: Call) -> bool:
    """It is a value that the program keeps, and neither a library's function nor a method."""
    is_a_method = (
        callee.formula.operation == "attribute" and type(callee.formula.subject) is Unknown
    )
    may_be_input = any(isinstance(value, (Unknown, TensorValue)) for value in call.values)
    return may_be_input and not callee.name and not is_a_method


def call_module(callee: Unknown, call: Call, gap: Gap, weights: list[TensorValue]) -> Value:
    """Without `weights`, it may as well be a function."""
    vm, tape = call.vm, runtime(call.vm).tape
    result = Unknown(formula=Formula("call", callee), gap=gap.origin)
    values = [value for value in call.values if not is_constant(value)]
    if not values and not (weights and call.values):
        return result
    given = tensors_in(tuple(values))
    held = [tensor for tensor in given if tensor.is_parameter]
    if held and all(isinstance(value, (Container, Unknown, tuple)) for value in values):
        usage(result).parameters = held  # an optimizer, if it is later asked to step
        runtime(vm).training.owned |= runtime(vm).training.mask(held)
        return result
    if not tape.recording:
        if tape.assumes_saves and (weights or given):
            tape.follow(made := tape.tensor(), "call", [*given, *weights])
            usage(result).tensor = made
        return result
    operands = [*given, *weights]
    tensor = usage(result).tensor = tape.tensor()
    if (node := tape.follow(tensor, "call", operands)) is None:
        node = tape.node("call", [], real=False)
        feed(node, "input", tensor.cut if runtime(vm).is_known_to_fail else None)
    tape.attach(tensor, node)
    runtime(vm).unseen_values[node] = gap
    owner = vm.frame.receiver
    if _is_a_choice(callee) or (isinstance(owner, ModuleValue) and _is_part_of(callee, owner)):
        runtime(vm).unseen_members.add(node)
    counter = tensor.counter
    node.saved.append(Save(counter, 0, 0, "result", node, nonlinear=False, doubtful=True))
    if node.real:
        vm.growth += 1
        _assume(
            vm, node, gap, weights, [v for v in values if not isinstance(v, (Device, DataType))]
        )
        if tape.assumes_saves:
            node.may_detach, node.frees = False, True
            for each in given:
                tape.save(node, each, "input", nonlinear=False, doubtful=True)
    return result


def _is_part_of(callee: Unknown, module: ModuleValue) -> bool:
    held = parts(tuple(value for _, value in module.members()))
    return callee.formula.subject is module or any(callee is value for value in held)


def _assume(
    vm: Machine, node: Node, gap: Gap, weights: list[TensorValue], values: list[Value]
) -> None:
    if weights:
        node.assumption = Assumption(Claim.IS_TRAINABLE, gap)
        for each in weights[:1] + weights[1:][-1:]:
            runtime(vm).tape.save(node, each, "weight", nonlinear=False)
    else:
        node.assumption = Assumption(Claim.PASSES_GRADIENTS, gap)
        is_unary = len(values) == 1 and not isinstance(vm.frame.receiver, ModuleValue)
        node.may_detach = is_unary or any(isinstance(v, (Function, Builtin)) for v in values)
