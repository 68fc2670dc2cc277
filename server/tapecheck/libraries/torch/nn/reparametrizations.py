"""The functions of `nn.utils` that replace a weight by one that is computed from parameters."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import collect
from tapecheck.interpreter.values.objects import Call, Model, Value
from tapecheck.libraries.torch.nn.module_tree import ComputedWeight, ModuleValue, is_parameter
from tapecheck.libraries.torch.tensor import factories
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import graphless

UNFOLLOWED = (
    *("remove_spectral_norm", "remove_weight_norm", "parametrizations.orthogonal"),
    *("parametrize.register_parametrization", "parametrize.remove_parametrizations"),
    *("prune.identity", "prune.custom_from_mask", "prune.remove"),
    *("prune.random_unstructured", "prune.l1_unstructured"),
    *("prune.random_structured", "prune.ln_structured"),
)
QUESTIONS = ("parametrize.is_parametrized", "prune.is_pruned")


def _normalization(*patterns: str, is_computed_when_read: bool) -> Model:
    """`patterns` name the parameters that take the weight's place."""

    def model(call: Call) -> Value:
        module, name = call.get(0, "module"), call.get(1, "name", "weight")
        if not isinstance(module, ModuleValue):
            return module
        weight = module.attributes.get(name) if isinstance(name, str) else None
        if (
            not isinstance(name, str)
            or not isinstance(weight, TensorValue)
            or name in module.computed
        ):
            return _unfollowed(call)
        del module.attributes[name]
        originals = tuple(pattern.format(name) for pattern in patterns)
        tensors = [*(_magnitude(call.vm, weight) for _ in originals[:-1]), weight]
        module.attributes.update(zip(originals, tensors, strict=True))
        if len(originals) > 1 and not is_computed_when_read:  # it makes new parameters
            for tensor in tensors:
                factories.require_grad(call.vm, tensor, True)
        module.computed[name] = ComputedWeight(originals, True, is_computed_when_read)
        module.is_open = True
        return module

    return model


def _magnitude(vm: Machine, weight: TensorValue) -> TensorValue:
    magnitude = factories.parameter(Call(vm, [], {"requires_grad": weight.requires_grad}))
    magnitude.dtype, magnitude.device = weight.dtype, weight.device
    return magnitude


def _lose_sight_of(module: Value, name: Value) -> None:
    """From now on, we do not know how this attribute comes from the module's parameters."""
    if isinstance(module, ModuleValue):
        held = [key for key, value in module.attributes.items() if is_parameter(value)]
        for key in [name] if isinstance(name, str) else [*held, *module.computed]:
            before = module.computed.get(key)
            module.computed[key] = ComputedWeight(before.originals if before else (key,))
        module.is_open = True


def _unfollowed(call: Call) -> Value:
    module = call.get(0, "module")
    _lose_sight_of(module, call.get(1, "name", call.get(None, "tensor_name", "weight")))
    call.vm.unmodelled(*call.values)
    return module


def _prune_globally(call: Call) -> None:
    pairs = collect(call.vm, call.get(0, "parameters"))
    for pair in pairs.items:
        if isinstance(pair, tuple) and len(pair) == 2:
            _lose_sight_of(*pair)
    call.vm.unmodelled(pairs, *call.values)


_MODELS: dict[str, Model] = {
    **dict.fromkeys(UNFOLLOWED, _unfollowed),
    **dict.fromkeys(QUESTIONS, lambda call: graphless()),
    "parametrizations.spectral_norm": _normalization(
        "parametrizations.{}.original", is_computed_when_read=True
    ),
    "parametrizations.weight_norm": _normalization(
        "parametrizations.{}.original0", "parametrizations.{}.original1", is_computed_when_read=True
    ),
    "prune.global_unstructured": _prune_globally,
    "spectral_norm": _normalization("{}_orig", is_computed_when_read=False),
    "weight_norm": _normalization("{}_g", "{}_v", is_computed_when_read=False),
}
MODELS = {f"torch.nn.utils.{name}": model for name, model in _MODELS.items()}
