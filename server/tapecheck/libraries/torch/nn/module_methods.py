"""The methods of `nn.Module`, and the functions that change a module."""

from __future__ import annotations

from collections.abc import Callable

from tapecheck.autograd.graph import INTEGRAL, Layout
from tapecheck.interpreter.execution.assignment import set_attribute
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.containers import Yielded
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    MISSING,
    BuiltinMethod,
    Call,
    Formula,
    Missing,
    Model,
    ReceiverMethod,
    Unknown,
    Value,
)
from tapecheck.libraries.torch import compiling, global_changes
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn import hooks, train_and_eval
from tapecheck.libraries.torch.nn.module_tree import (
    POOLED_WEIGHTS,
    ModuleMethod,
    ModuleValue,
    Named,
    dotted,
    named_state,
    named_tensors,
    on_module,
    parameters_of,
    state_of,
    weights_of,
)
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import conversions, devices, factories
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import graphless, known_tensor

UNMODELLED_METHODS = (
    *("get_extra_state", "set_extra_state"),
    *("register_load_state_dict_pre_hook", "register_load_state_dict_post_hook"),
    *("register_state_dict_pre_hook", "register_state_dict_post_hook"),
)


def _with_unseen_children(vm: Machine, modules: Named, children: Named) -> Named:
    """The table pools the parts of a composite layer. One unknown child stands for them."""
    pooled = [
        m for _, m in modules if isinstance(m, ModuleValue) and POOLED_WEIGHTS in m.attributes
    ]
    return children + [(Unknown(), module.inherited_unknown(vm, "part")) for module in pooled]


def _by_path(module: ModuleValue, call: Call) -> Value:
    found: Value = module
    path = call.get(1, "target")
    if not isinstance(path, str):
        return Unknown(formula=Formula("choice", found), gap=call.vm.gap(gaps.COMPUTED_NAME))
    for name in path.split(".") if path else ():
        members = dict(found.members()) if isinstance(found, ModuleValue) else {}
        found = members[name] if name in members else call.vm.attribute(found, name)
    return found


def _set_by_path(module: ModuleValue, call: Call) -> None:
    if not isinstance(path := call.get(1, "target"), str):
        call.vm.unmodelled(module)
        return
    parent, _, name = path.rpartition(".")
    owner = _by_path(module, Call(call.vm, [module, parent], {}))
    set_attribute(call.vm, owner, name, call.get(2, "module"))


def _listing(
    find: Callable[[ModuleValue, Call], Named], named: bool, prefix_at: int | None = None
) -> ModuleMethod:
    def model(module: ModuleValue, call: Call) -> Value:
        prefix: Value
        if prefix_at is None:
            prefix, pairs = "", find(module, call)
        else:
            prefix = call.get(prefix_at, "prefix", "")
            pairs = find(
                module, Call(call.vm, [module, *call.args[prefix_at + 1 :]], call.keywords)
            )
        if prefix != "":
            pairs = [(prefix if name == "" else dotted(prefix, name), v) for name, v in pairs]
        result = Yielded(pairs if named else [value for _, value in pairs])
        if not pairs and _has_unseen_parts(module):
            result.absent = None
        return result

    return model


def _distinct_children(module: ModuleValue, call: Call) -> Named:
    names: dict[Value, Value] = {}
    for name, child in module.children():
        names.setdefault(child, name)
    children = [(name, child) for child, name in names.items()]
    return _with_unseen_children(call.vm, [("", module)], children)


def _has_unseen_parts(module: ModuleValue) -> bool:
    return module.is_open or any(isinstance(value, Unknown) for _, value in module.members())


def _tensors(buffers: bool) -> Callable[[ModuleValue, Call], Named]:
    return lambda module, call: named_tensors(
        call.vm, module, buffers, call.get(1, "recurse", True) is not False
    )


def _call(module: Value, call: Call) -> Value:
    if not isinstance(module, ModuleValue):
        return call.vm.unmodelled(module, *call.values)
    if module.is_compiled:
        return compiling.run_compiled(call.vm, lambda: _call_as_it_is(module, call))
    return _call_as_it_is(module, call)


def _call_as_it_is(module: ModuleValue, call: Call) -> Value:
    vm, module.called_at = call.vm, call.vm.steps
    if module.attributes.get("training") is False:
        train_and_eval.note_use(vm, module)
    if module.gap is None or module.gap in vm.under:
        return hooks.forward_with_hooks(module, call)
    under, vm.under = vm.under, (*vm.under, module.gap)
    try:
        result = hooks.forward_with_hooks(module, call)
    finally:
        vm.under = under
    for tensor in tensors_in(result) if runtime(vm).tape.recording else ():
        if not tensor.may_need_grad:  # it may have been given weights, or hooks
            runtime(vm).tape.expose(tensor, module.gap)
    return result


def _register(module: ModuleValue, call: Call, keyword: str) -> str:
    name = call.get(1, "name")
    if not isinstance(name, str):
        name, module.is_open = f"unnamed {len(module.attributes)}", True
    call.vm.store(module.attributes, name, call.get(2, keyword))
    module.computed.pop(name, None)
    return name


def _register_parameter(module: ModuleValue, call: Call) -> None:
    _register(module, call, "param")


def _register_buffer(module: ModuleValue, call: Call) -> None:
    name = _register(module, call, "tensor")
    module.buffers.add(name)
    if call.get(3, "persistent", True) is not True:
        module.transient.add(name)
    runtime(call.vm).buffer_names.add(name)


def _register_module(module: ModuleValue, call: Call) -> None:
    module.registered.add(_register(module, call, "module"))
    if isinstance(child := call.get(2, "module"), Unknown):
        weights_of(call.vm, child)


def _train(module: ModuleValue, call: Call) -> Value:
    mode = call.get(1, "mode", True)
    pending: list[Value] = [module]
    plain: list[ModuleValue] = []
    overriding: list[ModuleValue] = []
    seen = set()
    while pending:
        if isinstance(member := pending.pop(), ModuleValue) and member not in seen:
            seen.add(member)
            if member is not module and member.cls.find("train") is not _BOUND_METHODS["train"]:
                overriding.append(member)
            else:
                plain.append(member)
                pending += [child for _, child in member.children()]
    train_and_eval.note_mode(call.vm, module, plain, mode)
    for member in plain:
        member.attributes["training"] = mode
    for member in overriding:
        call.vm.call_method(member, "train", mode)
    return module


def _evaluate(module: ModuleValue, call: Call) -> Value:
    call.vm.call_method(module, "train", False)
    return module


def _apply(module: ModuleValue, call: Call) -> Value:
    for _, member in reversed(module.tree()):
        call.vm.call(call.get(1, "fn"), member)
    return module


def _requires_grad(module: ModuleValue, call: Call) -> Value:
    for tensor in parameters_of(call.vm, module):
        factories.require_grad(call.vm, tensor, call.get(1, "requires_grad", True))
    return module


def _zero_grad(module: ModuleValue, call: Call) -> None:
    call.vm.effects += 1
    to_none = call.get(1, "set_to_none", None)
    runtime(call.vm).clear_gradients(parameters_of(call.vm, module), to_none)


def _state_dict(module: ModuleValue, call: Call) -> Value:
    tape, state = runtime(call.vm).tape, named_state(call.vm, module)
    if call.args[1:] or call.keywords.keys() - {"keep_vars"}:
        return call.vm.unmodelled(*call.values[1:])
    keeps = call.vm.truth(call.get(None, "keep_vars", False))
    return Dict({name: tensor if keeps else tape.detached(tensor) for name, tensor in state}, None)


def _load_state_dict(module: ModuleValue, call: Call) -> Value:
    vm, given = call.vm, call.get(1, "state_dict")
    vm.effects += 1
    if call.get(3, "assign", False) is not False:
        vm.unmodelled(module, given)
        return graphless()
    is_strict = call.get(2, "strict", True) is True
    if not is_strict and not (isinstance(given, Dict) and given.absent == 0):
        vm.gap(gaps.COMPUTED_NAME)  # it may write more, which can only hide a failure
    for name, tensor in named_state(vm, module):
        if is_strict or (isinstance(given, Dict) and name in given.entries):
            runtime(vm).tape.write(tensor, "load_state_dict", None)
    return graphless()


def _replace_buffers(
    vm: Machine, module: ModuleValue, dtype: str | Missing | None, device: object
) -> None:
    """Unlike a parameter, a converted buffer is another tensor."""
    for name in sorted(module.buffers):
        if isinstance(buffer := module.attributes.get(name), TensorValue):
            wanted = MISSING if buffer.dtype in INTEGRAL else dtype
            module.attributes[name] = conversions.convert(vm, buffer, wanted, device)


def _converting(target: Callable[[Call], conversions.Target]) -> ModuleMethod:
    def model(module: ModuleValue, call: Call) -> Value:
        dtype, device = target(call)
        for _, member in module.tree():
            if isinstance(member, ModuleValue) and isinstance(member.cls.find("_apply"), Function):
                call.vm.unmodelled(member)
            if isinstance(member, ModuleValue):
                _replace_buffers(call.vm, member, dtype, device)
        for tensor in state_of(call.vm, module):
            if dtype is None or (dtype is not MISSING and tensor.dtype not in INTEGRAL):
                tensor.dtype = dtype
            tensor.device = tensor.device if device is MISSING else device
            if "memory_format" in call.keywords:
                tensor.layout = Layout.UNKNOWN
        return module

    return model


def _fixed(dtype: str | Missing | None = MISSING, device: object = MISSING) -> ModuleMethod:
    return _converting(lambda call: (dtype, device))


def _to_accelerator(kind: str) -> ModuleMethod:
    return _converting(lambda call: (MISSING, devices.numbered(kind, call.get(1, "device", None))))


def _unmodelled(module: ModuleValue, call: Call) -> Value:
    return call.vm.unmodelled(*call.values)


def _to_empty(module: ModuleValue, call: Call) -> Value:
    _unmodelled(module, call)
    return module


def _missing_forward(module: ModuleValue, call: Call) -> Value:
    return call.vm.host.call_unknown(module.inherited_unknown(call.vm, "forward"), call.rest())


_LISTINGS: dict[str, Callable[[ModuleValue, Call], Named]] = {
    "parameters": _tensors(buffers=False),
    "buffers": _tensors(buffers=True),
    "children": _distinct_children,
    "modules": lambda module, call: _with_unseen_children(call.vm, tree := module.tree(), tree),
}
_METHODS: dict[str, ModuleMethod] = {
    **{name: _listing(find, named=False) for name, find in _LISTINGS.items()},
    **{
        f"named_{name}": _listing(_LISTINGS[name], named=True, prefix_at=position)
        for name, position in {
            "parameters": 1,
            "buffers": 1,
            "children": None,
            "modules": 2,
        }.items()
    },
    **hooks.METHODS,
    **{kind: _to_accelerator(kind) for kind in devices.ACCELERATORS},
    **{name: _fixed(dtype) for name, dtype in list(conversions.DTYPE_OF_METHOD.items())[:4]},
    **dict.fromkeys(("add_module", "register_module"), _register_module),
    **dict.fromkeys(UNMODELLED_METHODS, _unmodelled),
    **dict.fromkeys(("get_submodule", "get_parameter", "get_buffer"), _by_path),
    "apply": _apply,
    "compile": compiling.compile_in_place,
    "cpu": _fixed(device="cpu"),
    "eval": _evaluate,
    "extra_repr": lambda module, call: graphless(),
    "forward": _missing_forward,
    "load_state_dict": _load_state_dict,
    "register_buffer": _register_buffer,
    "register_parameter": _register_parameter,
    "requires_grad_": _requires_grad,
    "set_submodule": _set_by_path,
    "share_memory": lambda module, call: module,
    "state_dict": _state_dict,
    "to": _converting(conversions.target_of),
    "to_empty": _to_empty,
    "train": _train,
    "type": _fixed(None, None),
    "zero_grad": _zero_grad,
}
_BOUND_METHODS = {name: BuiltinMethod(on_module(model)) for name, model in _METHODS.items()}
_BOUND_METHODS["__init__"] = BuiltinMethod(lambda call: None)
_BOUND_METHODS["__call__"] = ReceiverMethod(_call)


def module_class(vm: Machine) -> Value:
    cls = Class("torch.nn.Module", [], dict(_BOUND_METHODS))
    cls.instance_type = ModuleValue
    return cls


def _initialize(call: Call) -> Value:
    if (tensor := known_tensor(call.get(0, "tensor"))) is not None:
        runtime(call.vm).tape.write(tensor, "init", None)
    return call.get(0, "tensor")


def _script(call: Call) -> Value:
    if isinstance(given := call.get(0, "obj"), Function):
        runtime(call.vm).scripted.add(given)
    return given


def _trace(call: Call) -> Value:
    """The result replays a recording, where we run the code again."""
    global_changes.note_change(call.vm)
    return call.get(0, "func")


MODELS: dict[str, Model] = {
    "torch.nn.init.*": _initialize,
    "torch.nn.init.calculate_gain": lambda call: graphless(),
    "torch.nn.init._calculate_fan_in_and_fan_out": lambda call: graphless(),
    "torch.jit.is_scripting": lambda call: not runtime(call.vm).scripted.isdisjoint(call.vm.active),
    "torch.jit.script": _script,
    "torch.jit.trace": _trace,
}
