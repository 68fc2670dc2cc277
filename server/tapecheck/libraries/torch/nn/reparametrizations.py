"""The functions of `nn.utils` that replace a weight by one that is computed from parameters.

Those of `parametrizations` compute it whenever it is read. The older ones, and pruning, compute it
in a hook before each forward, and leave it on the module with its graph.
"""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import collect
from tapecheck.interpreter.values.objects import Call, Model, Value
from tapecheck.libraries.torch.nn.computed_weights import ComputedWeight, WeightHook
from tapecheck.libraries.torch.nn.module_tree import Hook, ModuleValue, is_parameter
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import factories
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import graphless

UNFOLLOWED = (
    "parametrizations.orthogonal",
    *("parametrize.register_parametrization", "parametrize.remove_parametrizations"),
)
PRUNING = (
    *("identity", "custom_from_mask", "random_unstructured", "l1_unstructured"),
    *("random_structured", "ln_structured"),
)
QUESTIONS = ("parametrize.is_parametrized", "prune.is_pruned")


def _named_weight(call: Call) -> tuple[ModuleValue, str, TensorValue] | None:
    module, name = call.get(0, "module"), call.get(1, "name", "weight")
    if not isinstance(module, ModuleValue) or not isinstance(name, str) or name in module.computed:
        return None
    weight = module.attributes.get(name)
    return (module, name, weight) if is_parameter(weight) else None


def _replace(
    call: Call, module: ModuleValue, name: str, weight: TensorValue, patterns: tuple[str, ...]
) -> tuple[str, ...]:
    """`patterns` name the parameters that take the weight's place."""
    del module.attributes[name]
    originals = tuple(pattern.format(name) for pattern in patterns)
    tensors = [*(_magnitude(call, weight) for _ in originals[:-1]), weight]
    module.attributes.update(zip(originals, tensors, strict=True))
    module.is_open = True
    return originals


def _magnitude(call: Call, weight: TensorValue) -> TensorValue:
    magnitude = factories.parameter(Call(call.vm, [], {"requires_grad": weight.requires_grad}))
    if type(call.get(2, "dim", 0)) is int and weight.shape is not None:
        magnitude.shape = (None,) * len(weight.shape)
    magnitude.dtype, magnitude.device = weight.dtype, weight.device
    return magnitude


def _parametrization(*patterns: str) -> Model:
    def model(call: Call) -> Value:
        if (found := _named_weight(call)) is None:
            return _unless_unseen(call)
        module, name, _ = found
        module.computed[name] = ComputedWeight(_replace(call, *found, patterns), "normalize")
        return module

    return model


def _add_hook(vm: Machine, module: ModuleValue, name: str, recipe: ComputedWeight) -> WeightHook:
    module.hooks_before.append(Hook(hook := WeightHook(name, recipe, vm.site), False, vm.now()))
    return hook


def _hook_for(module: Value, name: Value) -> Hook | None:
    hooks = module.hooks_before if isinstance(module, ModuleValue) else []
    found = (h for h in hooks if isinstance(h.function, WeightHook) and h.function.name == name)
    return next(found, None)


def _weight_norm(call: Call) -> Value:
    if (found := _named_weight(call)) is None:
        return _unless_unseen(call)
    vm, (module, name, _) = call.vm, found
    originals = _replace(call, *found, ("{}_g", "{}_v"))
    for tensor in map(module.attributes.get, originals):
        if isinstance(tensor, TensorValue):
            factories.require_grad(vm, tensor, True)  # they are new parameters
    vm.call(_add_hook(vm, module, name, ComputedWeight(originals, "normalize")), module)
    return module


def _spectral_norm(call: Call) -> Value:
    if (found := _named_weight(call)) is None:
        return _unless_unseen(call)
    vm, (module, name, weight) = call.vm, found
    _add_hook(vm, module, name, ComputedWeight(_replace(call, *found, ("{}_orig",)), "normalize"))
    module.attributes[name] = vm.attribute(weight, "data")  # until the first forward
    return module


def _prune(call: Call) -> Value:
    vm, module = call.vm, call.get(0, "module")
    if (hook := _hook_for(module, call.get(1, "name"))) is not None:
        vm.call(hook.function, module)
    elif (found := _named_weight(call)) is not None:
        owner, name, weight = found
        recipe = ComputedWeight(_replace(call, *found, ("{}_orig",)), "prune")
        mask = owner.attributes[f"{name}_mask"] = runtime(vm).tape.tensor()
        mask.describe_like(weight)
        owner.buffers.add(f"{name}_mask")
        vm.call(_add_hook(vm, owner, name, recipe), module)
    else:
        return _unfollowed(call)
    return module


def _prune_globally(call: Call) -> None:
    pairs = collect(call.vm, call.get(0, "parameters"))
    named = [list(pair) for pair in pairs.items if isinstance(pair, tuple)]
    is_complete = pairs.absent == 0 and len(named) == len(pairs.items)
    for pair in named:
        (_prune if is_complete else _unfollowed)(Call(call.vm, pair, {}))
    if not is_complete:
        call.vm.unmodelled(pairs, *call.values)


def _removal(keeps_the_parameter: bool) -> Model:
    def model(call: Call) -> Value:
        module = call.get(0, "module")
        hook = _hook_for(module, call.get(1, "name", "weight"))
        if not (isinstance(module, ModuleValue) and hook and isinstance(hook.function, WeightHook)):
            return _unfollowed(call)
        module.hooks_before.remove(hook)
        name = hook.function.name
        *_, weight = (module.attributes.pop(each, None) for each in hook.function.recipe.originals)
        if not keeps_the_parameter:
            weight = factories.parameter(Call(call.vm, [call.vm.attribute(weight, "data")], {}))
        module.attributes[name] = weight
        module.delete_attribute(call.vm, f"{name}_mask")
        return module

    return model


def _unless_unseen(call: Call) -> Value:
    """An unseen module is no less trainable for being normalized."""
    module = call.get(0, "module")
    return _unfollowed(call) if isinstance(module, ModuleValue) else module


def _unfollowed(call: Call) -> Value:
    """From now on, we do not know how this attribute comes from the module's parameters."""
    module, name = (
        call.get(0, "module"),
        call.get(1, "name", call.get(None, "tensor_name", "weight")),
    )
    if isinstance(module, ModuleValue):
        module.lose_sight_of_weight_hooks()
        held = [key for key, value in module.attributes.items() if is_parameter(value)]
        for key in [name] if isinstance(name, str) else [*held, *module.computed]:
            before = module.computed.get(key)
            module.computed[key] = ComputedWeight(before.originals if before else (key,))
        module.is_open = True
    call.vm.unmodelled(*call.values)
    return module


_MODELS: dict[str, Model] = {
    **dict.fromkeys(UNFOLLOWED, _unfollowed),
    **dict.fromkeys(QUESTIONS, lambda call: graphless()),
    **{f"prune.{name}": _prune for name in PRUNING},
    "parametrizations.spectral_norm": _parametrization("parametrizations.{}.original"),
    "parametrizations.weight_norm": _parametrization(
        "parametrizations.{}.original0", "parametrizations.{}.original1"
    ),
    "prune.global_unstructured": _prune_globally,
    "prune.remove": _removal(keeps_the_parameter=True),
    "remove_spectral_norm": _removal(keeps_the_parameter=False),
    "remove_weight_norm": _removal(keeps_the_parameter=False),
    "spectral_norm": _spectral_norm,
    "weight_norm": _weight_norm,
}
MODELS = {f"torch.nn.utils.{name}": model for name, model in _MODELS.items()}
