"""What each name under `torch` stands for."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import as_tuple, collect
from tapecheck.interpreter.values.objects import (
    Builtin,
    Call,
    Model,
    Unknown,
    Value,
)
from tapecheck.libraries.stdlib.builtin_functions import is_instance
from tapecheck.libraries.torch import (
    checkpoints,
    clipping,
    compiling,
    custom_functions,
    differentiation,
    distributed,
    grad_modes,
    optimizers,
    scaling,
    transforms,
    versions,
)
from tapecheck.libraries.torch.nn import module_methods, reparametrizations, sequential_layers
from tapecheck.libraries.torch.nn.layers import layer_class
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.operators.argument_matching import call_operator
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import factories, methods
from tapecheck.libraries.torch.tensor.conversions import DTYPES, DataType
from tapecheck.libraries.torch.tensor.devices import make_device
from tapecheck.libraries.torch.usage_of_unknowns import as_tensor, graphless

# Packages whose members are also reached through their submodules.
FLATTENED = ("torch.nn.functional", "torch.nn.init", "torch.nn.utils", "torch.nn", "torch.autograd")
OPERATOR_PACKAGES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft", "torch.special")
KERNEL_SWITCHES = (
    *("torch.backends.cudnn.flags", "torch.backends.cudnn.set_flags"),
    *("torch.backends.cuda.sdp_kernel", "torch.nn.attention.sdpa_kernel"),
    *(f"torch.backends.cuda.enable_{name}_sdp" for name in ("flash", "mem_efficient")),
)


def _cuda_is_available(call: Call) -> Value:
    state = runtime(call.vm)
    state.cuda_is_optional = state.platform.device is None
    return state.has_cuda


def _cuda_device_count(call: Call) -> Value:
    return 0 if _cuda_is_available(call) is False else graphless()


def _choose_kernels(call: Call) -> Value:
    runtime(call.vm).chooses_kernels = True
    return Unknown()


def _as_method(name: str) -> Model:
    def model(call: Call) -> Value:
        tensor = as_tensor(call.vm, call.get(0, "input"))
        if tensor is None:
            return call.vm.unmodelled(*call.values)
        return methods.method(name)(tensor, call.rest().after(tensor))

    return model


MODELS: dict[str, Model] = {
    **sequential_layers.MODELS,
    **checkpoints.MODELS,
    **clipping.MODELS,
    **compiling.MODELS,
    **custom_functions.MODELS,
    **differentiation.MODELS,
    **distributed.MODELS,
    **factories.MODELS,
    **grad_modes.MODELS,
    **module_methods.MODELS,
    **optimizers.MODELS,
    **reparametrizations.MODELS,
    **scaling.MODELS,
    **transforms.MODELS,
    **versions.MODELS,
    **{f"torch.{name}": _as_method(name) for name in ("detach", "numel", "is_floating_point")},
    **dict.fromkeys(("torch.jit.is_tracing", "torch.compiler.is_compiling"), lambda call: False),
    **dict.fromkeys(("torch.save", "torch.equal", "torch.allclose"), lambda call: graphless()),
    "torch.Size": lambda call: as_tuple(collect(call.vm, call.get(0, default=()))),
    "torch.cuda.is_available": _cuda_is_available,
    "torch.cuda.device_count": _cuda_device_count,
    **dict.fromkeys(KERNEL_SWITCHES, _choose_kernels),
    "torch.device": make_device,
    "torch.is_tensor": lambda call: is_instance(
        call.vm, call.get(0), call.vm.library("torch.Tensor")
    ),
}
CLASSES: dict[str, Callable[[Machine], Value]] = {
    "torch.nn.Module": module_methods.module_class,
    "torch.autograd.Function": custom_functions.function_class,
}


def member(vm: Machine, full_name: str) -> Value:
    """One that has neither a model of its own nor a stub."""
    package, _, name = full_name.rpartition(".")
    if full_name in CLASSES:
        return CLASSES[full_name](vm)
    if full_name == "torch.__version__":
        return versions.Version(".".join(map(str, runtime(vm).platform.version)))
    if package == "torch" and name in DTYPES:
        is_canonical = DTYPES[name] == name
        return DataType(name) if is_canonical else vm.library(f"torch.{DTYPES[name]}")
    if package == "torch.Tensor" and name in table.tensor_attribute_names():
        return Builtin(_as_method(name))
    if (operator := table.operator(full_name)) is not None:
        return Builtin(partial(call_operator, operator), full_name)
    if package == "torch.nn" and (layer := table.layer(name)) is not None:
        return layer_class(vm, layer)
    if package == "torch.nn.init":
        return Builtin(MODELS["torch.nn.init.*"])
    outer = next((p for p in FLATTENED if f"{package}.".startswith(f"{p}.")), package)
    if outer != package and not isinstance(found := vm.library(f"{outer}.{name}"), Unknown):
        return found
    return Unknown(f"{outer}.{name}" if name.startswith("_") else full_name)
