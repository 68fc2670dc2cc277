"""The methods of `nn.Module`, and the functions that change a module."""

from __future__ import annotations

from collections.abc import Callable

from tapecheck.autograd.graph import Tensor, ViewKind
from tapecheck.interpreter.execution.assignment import set_attribute
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    BuiltinMethod,
    Call,
    Formula,
    Model,
    ReceiverMethod,
    Unknown,
    Value,
)
from tapecheck.libraries.stdlib.record_classes import namespace
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn.module_tree import (
    POOLED_WEIGHTS,
    ModuleValue,
    Named,
    named_state,
    named_tensors,
    parameters_of,
    state_of,
    weights_of,
)
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import conversions, factories
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor


def _with_unseen_children(vm: Machine, modules: Named, children: Named) -> Named:
    """The table pools the parts of a composite layer. One unknown child stands for them."""
    pooled = [m for _, m in modules if POOLED_WEIGHTS in getattr(m, "attributes", ())]
    return children + [(Unknown(), module.inherited_unknown(vm, "part")) for module in pooled]


def _by_path(call: Call) -> Value:
    found, path = call.args[0], call.get(1, "target")
    if not isinstance(path, str):
        return Unknown(formula=Formula("choice", found), gap=call.vm.gap(gaps.COMPUTED_NAME))
    for name in path.split(".") if path else ():
        members = dict(found.members()) if isinstance(found, ModuleValue) else {}
        found = members[name] if name in members else call.vm.attribute(found, name)
    return found


def _set_by_path(call: Call) -> None:
    if not isinstance(path := call.get(1, "target"), str):
        call.vm.unmodelled(call.args[0])
        return
    parent, _, name = path.rpartition(".")
    owner = _by_path(Call(call.vm, [call.args[0], parent], {}))
    set_attribute(call.vm, owner, name, call.get(2, "module"))


def _listing(find: Callable[[Call], Named], named: bool) -> Model:
    def model(call: Call) -> Value:
        pairs = find(call)
        result = List(pairs if named else [value for _, value in pairs])
        if not pairs and _has_unseen_parts(call.args[0]):
            result.absent = None
        return result

    return model


def _has_unseen_parts(module: ModuleValue) -> bool:
    return module.is_open or any(isinstance(value, Unknown) for _, value in module.members())


def _tensors(buffers: bool) -> Callable[[Call], Named]:
    return lambda call: named_tensors(
        call.vm, call.args[0], buffers, call.keywords.get("recurse", True) is not False
    )


def _call(module: Value, call: Call) -> Value:
    if not isinstance(module, ModuleValue):
        return Unknown()
    vm, module.called_at = call.vm, call.vm.steps
    if module.gap is None or module.gap in vm.under:
        return _forward_with_hooks(module, call)
    under, vm.under = vm.under, (*vm.under, module.gap)
    try:
        result = _forward_with_hooks(module, call)
    finally:
        vm.under = under
    for tensor in tensors_in(result) if runtime(vm).tape.recording else ():
        if not tensor.may_need_grad:  # it may have been given weights, or hooks
            runtime(vm).tape.expose(tensor, module.gap)
    return result


def _forward_with_hooks(module: ModuleValue, call: Call) -> Value:
    vm = call.vm
    if not (module.hooks_before or module.hooks_after or module.backward_hooks):
        return vm.apply(vm.attribute(module, "forward"), call)
    inner = Call(vm, call.args, call.keywords)
    for hook in module.hooks_before:
        changed = vm.call(hook, module, tuple(inner.args))
        if changed is not None:
            inner.args = list(changed) if isinstance(changed, tuple) else [changed]
    if module.backward_hooks:
        inner.args = [_hooked(vm, value) for value in inner.args]
    result = vm.apply(vm.attribute(module, "forward"), inner)
    for hook in module.hooks_after:
        changed = vm.call(hook, module, tuple(inner.args), result)
        result = result if changed is None else changed
    if module.backward_hooks and isinstance(result, tuple):
        return tuple(_hooked(vm, value) for value in result)
    return _hooked(vm, result) if module.backward_hooks else result


def _hooked(vm: Machine, value: Value) -> Value:
    """To see its gradient, a backward hook passes a tensor through a custom `Function`."""
    tape = runtime(vm).tape
    if not isinstance(value, Tensor) or not value.needs_grad or not tape.recording:
        return value
    view = tape.view(value, ViewKind.HOOKED)
    view.describe_like(value)
    tape.follow(view, "view", [value])
    return view


def _register_hook(kind: str) -> Model:
    def model(call: Call) -> Value:
        hooks, hook = getattr(call.args[0], kind), call.get(1, "hook")
        if not isinstance(hook, Unknown) and not call.keywords.get("with_kwargs"):
            hooks.append(hook)
        else:
            call.vm.unmodelled(call.args[0], hook)
        if kind == "backward_hooks":
            entry = (lambda current: hook in hooks, hook, (call.args[0], Unknown()))
            runtime(call.vm).backward_hooks.append(entry)
        remove = Builtin(lambda _: hooks.remove(hook) if hook in hooks else None)
        return namespace(call.vm, {"remove": remove})

    return model


def _register(kind: str | None) -> Model:
    def model(call: Call) -> None:
        module, name = call.args[0], call.get(1, "name")
        value = call.get(2, "tensor" if kind == "buffers" else "module" if kind else "param")
        if not isinstance(name, str):
            name, module.is_open = f"unnamed {len(module.attributes)}", True
        call.vm.store(module.attributes, name, value)
        if kind is not None:
            getattr(module, kind).add(name)
        if kind == "buffers":
            runtime(call.vm).buffer_names.add(name)
        elif kind == "registered" and isinstance(value, Unknown):
            weights_of(call.vm, value)

    return model


def _train(call: Call) -> Value:
    module, mode = call.args[0], call.get(1, "mode", True)
    pending, seen = [module], set()
    while pending:
        if isinstance(member := pending.pop(), ModuleValue) and member not in seen:
            seen.add(member)
            if member is not module and member.cls.find("train") is not _BOUND_METHODS["train"]:
                call.vm.call_method(member, "train", mode)
            else:
                member.attributes["training"] = mode
                pending += [child for _, child in member.children()]
    return module


def _evaluate(call: Call) -> Value:
    call.vm.call_method(call.args[0], "train", False)
    return call.args[0]


def _apply(call: Call) -> Value:
    for _, module in reversed(call.args[0].tree()):
        call.vm.call(call.get(1, "fn"), module)
    return call.args[0]


def _requires_grad(call: Call) -> Value:
    for tensor in parameters_of(call.vm, call.args[0]):
        factories.require_grad(call.vm, tensor, call.get(1, "requires_grad", True))
    return call.args[0]


def _zero_grad(call: Call) -> None:
    call.vm.effects += 1
    to_none = call.get(1, "set_to_none", True) is not False
    runtime(call.vm).training.clear(parameters_of(call.vm, call.args[0]), to_none)


def _state_dict(call: Call) -> Value:
    tape = runtime(call.vm).tape
    return Dict(
        {name: tape.detached(tensor) for name, tensor in named_state(call.vm, call.args[0])}, None
    )


def _load_state_dict(call: Call) -> Value:
    tape = runtime(call.vm).tape
    call.vm.effects += 1
    if call.get(2, "strict", True) is True and "assign" not in call.keywords:
        for tensor in state_of(call.vm, call.args[0]):
            tape.write(tensor, "load_state_dict", None)
    return Unknown()


def _converting(target: Callable[[Call], tuple[Value, Value]]) -> Model:
    def model(call: Call) -> Value:
        dtype, device = target(call)
        for tensor in state_of(call.vm, call.args[0]):
            tensor.dtype = tensor.dtype if dtype is MISSING else dtype
            tensor.device = tensor.device if device is MISSING else device
        return call.args[0]

    return model


def _fixed(dtype: Value = MISSING, device: Value = MISSING) -> Model:
    return _converting(lambda call: (dtype, device))


def _forward_in_sequence(call: Call) -> Value:
    vm, value = call.vm, call.get(1, "input")
    for _, child in call.args[0].children():
        vm.tick()
        value = vm.call(child, value)
    return value


def _missing_forward(call: Call) -> Value:
    return call.vm.host.call_unknown(
        call.args[0].inherited_unknown(call.vm, "forward"), call.rest()
    )


def _on_module(model: Model) -> BuiltinMethod:
    return BuiltinMethod(
        lambda call: model(call) if isinstance(call.get(0), ModuleValue) else Unknown()
    )


_LISTINGS: dict[str, Callable[[Call], Named]] = {
    "parameters": _tensors(buffers=False),
    "buffers": _tensors(buffers=True),
    "children": lambda call: _with_unseen_children(
        call.vm, [("", call.args[0])], call.args[0].children()
    ),
    "modules": lambda call: _with_unseen_children(call.vm, tree := call.args[0].tree(), tree),
}
_METHODS: dict[str, Model] = {
    **{name: _listing(find, named=False) for name, find in _LISTINGS.items()},
    **{f"named_{name}": _listing(find, named=True) for name, find in _LISTINGS.items()},
    **{name: _fixed(dtype) for name, dtype in list(conversions.DTYPE_OF_METHOD.items())[:4]},
    **dict.fromkeys(("add_module", "register_module"), _register("registered")),
    **dict.fromkeys(("share_memory", "to_empty"), lambda call: call.args[0]),
    **dict.fromkeys(
        ("register_backward_hook", "compile"),
        lambda call: Unknown(),
    ),
    **dict.fromkeys(("get_submodule", "get_parameter", "get_buffer"), _by_path),
    "__init__": lambda call: None,
    "apply": _apply,
    "cpu": _fixed(device="cpu"),
    "cuda": _fixed(device="cuda"),
    "eval": _evaluate,
    "forward": _missing_forward,
    "load_state_dict": _load_state_dict,
    "register_buffer": _register("buffers"),
    "register_forward_hook": _register_hook("hooks_after"),
    "register_forward_pre_hook": _register_hook("hooks_before"),
    "register_full_backward_hook": _register_hook("backward_hooks"),
    "register_full_backward_pre_hook": _register_hook("backward_hooks"),
    "register_parameter": _register(None),
    "requires_grad_": _requires_grad,
    "set_submodule": _set_by_path,
    "state_dict": _state_dict,
    "to": _converting(conversions.target_of),
    "train": _train,
    "type": _fixed(None, None),
    "zero_grad": _zero_grad,
}
_BOUND_METHODS = {name: _on_module(model) for name, model in _METHODS.items()}
_BOUND_METHODS["__call__"] = ReceiverMethod(_call)


def module_class(vm: Machine) -> Value:
    cls = Class("torch.nn.Module", [], dict(_BOUND_METHODS))
    cls.instance_type = ModuleValue
    return cls


def reparametrize(call: Call) -> Value:
    """Reparametrisations compute the weight anew in each forward, so layers save only a copy."""
    module = call.get(0, "module")
    if isinstance(module, ModuleValue):
        module.attributes["_is_reparametrized"] = module.is_open = True
        if isinstance(weight := module.attributes.get("weight"), Tensor):
            weight.maybe_leaf = True
    return module


def _initialize(call: Call) -> Value:
    if (tensor := known_tensor(call.get(0, "tensor"))) is not None:
        runtime(call.vm).tape.write(tensor, "init", None)
    return call.get(0, "tensor")


MODELS: dict[str, Model] = {
    "tapecheck.forward_in_sequence": _forward_in_sequence,
    "torch.nn.init.*": _initialize,
    "torch.nn.init.calculate_gain": lambda call: Unknown(),
    "torch.nn.init._calculate_fan_in_and_fan_out": lambda call: Unknown(),
    "torch.nn.utils.spectral_norm": reparametrize,
    "torch.nn.utils.weight_norm": reparametrize,
    "torch.nn.SyncBatchNorm.convert_sync_batchnorm": lambda call: call.get(0),
    **dict.fromkeys(("torch.jit.script", "torch.jit.trace"), lambda call: call.get(0)),
}
