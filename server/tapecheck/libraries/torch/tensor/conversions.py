"""`to`, `float`, `cuda` and the like, which return the tensor itself when they change nothing."""

from __future__ import annotations

from tapecheck.autograd.graph import Layout
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Missing,
    Object,
    Unknown,
    Value,
)
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import devices, dtypes
from tapecheck.libraries.torch.tensor.devices import place_of
from tapecheck.libraries.torch.tensor.value import TensorMethod, TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import graphless, known_tensor

DTYPE_OF_METHOD = {
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "long": "int64",
    "int": "int32",
    "short": "int16",
    "byte": "uint8",
    "char": "int8",
    "bool": "bool",
}
DTYPES = {**DTYPE_OF_METHOD, **{name: name for name in DTYPE_OF_METHOD.values()}}
LEGACY_TYPES = {f"{name.title()}Tensor": dtype for name, dtype in DTYPE_OF_METHOD.items()}
PYTHON_TYPES = {"builtins.int": "int64", "builtins.bool": "bool", "builtins.float": "float64"}
# A dtype and a device. Each is None if we do not know it, and MISSING if it stays as it is.
Target = tuple[str | Missing | None, object]


class DataType(Object):
    def __init__(self, name: str) -> None:
        self.name = name

    def attribute(self, vm: Machine, name: str) -> Value:
        return graphless()

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        if method in ("__eq__", "__ne__") and isinstance(others[0], DataType):
            return (self.name == others[0].name) == (method == "__eq__")
        return MISSING


def dtype_of(value: Value) -> str | None:
    if isinstance(value, str):
        return LEGACY_TYPES.get(value.rpartition(".")[2])
    if isinstance(value, Builtin):
        return PYTHON_TYPES.get(value.name) or LEGACY_TYPES.get(value.name.rpartition(".")[2])
    return value.name if isinstance(value, DataType) else None


def convert(
    vm: Machine,
    tensor: TensorValue,
    dtype: str | Missing | None = MISSING,
    device: object = MISSING,
    copy: bool = False,
) -> TensorValue:
    """A `dtype` or `device` of None is one that we do not know."""
    state = runtime(vm)
    keeps_dtype = dtype is MISSING or (dtype is not None and dtype == tensor.dtype)
    stays = device is MISSING or devices.are_surely_the_same(tensor.device, device)
    if keeps_dtype and stays and not copy:
        return tensor
    is_cast = not keeps_dtype and dtypes.surely_differ(dtype, tensor.dtype)
    moves = devices.surely_differ(tensor.device, device)
    changes = copy or is_cast or (moves and not state.cuda_is_optional)
    result = state.tape.tensor()
    result.describe_like(tensor)
    result.dtype = tensor.dtype if dtype is MISSING else dtype
    result.device = tensor.device if device is MISSING else device
    if dtype not in (MISSING, None) and not dtypes.is_floating(dtype):
        result.cut = state.tape.cut_from([tensor], "integer")
        return result
    if not changes and not state.tape.recording and tensor.may_need_grad:
        state.tape.attach(result, state.tape.node("to", [], real=False))
    else:
        state.tape.follow(result, "to", [tensor])
    result.maybe_leaf = not changes and (tensor.is_leaf or tensor.maybe_leaf)
    if result.maybe_leaf and (moves or tensor.is_copy_on_a_gpu):
        result.is_copy_on_a_gpu = True
    return result


def target_of(call: Call) -> Target:
    """The dtype and device that the arguments of `to` ask for."""
    dtype: str | Missing | None = MISSING
    device: object = MISSING
    for value in call.args[1:3]:
        if isinstance(other := value, TensorValue):
            dtype, device = other.dtype, other.device
        elif isinstance(value, (DataType, Builtin)):
            dtype = dtype_of(value)
        elif device is MISSING and not isinstance(value, bool):
            device = place_of(value)
            if isinstance(value, Unknown) and value.formula.operands == ("dtype",):
                dtype, device = None, MISSING
        elif isinstance(value, Unknown):
            dtype = None
    if call.keywords.get("dtype") is not None:
        dtype = dtype_of(call.keywords["dtype"])
    if call.keywords.get("device") is not None:
        device = place_of(call.keywords["device"])
    return dtype, device


def _to(tensor: TensorValue, call: Call) -> Value:
    dtype, device = target_of(call)
    if "memory_format" in call.keywords:
        dtype = None if dtype is MISSING else dtype
    switches = [value for value in call.args if isinstance(value, bool)]  # `non_blocking`, `copy`
    copy = switches[1] if switches[1:] else call.keywords.get("copy", False)
    if isinstance(copy, Unknown) and dtype is MISSING:
        dtype = None
    return convert(call.vm, tensor, dtype, device, copy is True)


def _type(tensor: TensorValue, call: Call) -> Value:
    if len(call.values) < 2:
        names = (name for name, dtype in LEGACY_TYPES.items() if dtype == tensor.dtype)
        name = next(names, None) if tensor.device == "cpu" else None
        return graphless() if name is None else f"torch.{name}"
    kind = call.get(1, "dtype")
    return convert(
        call.vm, tensor, dtype_of(kind), None if isinstance(kind, (Builtin, str)) else MISSING
    )


def _type_as(tensor: TensorValue, call: Call) -> Value:
    other = known_tensor(call.get(1, "other"))
    return convert(call.vm, tensor, other.dtype if other else None, other and other.device)


def _contiguous(tensor: TensorValue, call: Call) -> Value:
    if tensor.layout is Layout.CONTIGUOUS and not call.keywords:
        return tensor
    result = convert(call.vm, tensor, None)
    result.dtype = tensor.dtype
    result.layout = Layout.PERMUTED if call.keywords else Layout.CONTIGUOUS
    return result


def _to_dtype(dtype: str) -> TensorMethod:
    return lambda tensor, call: convert(call.vm, tensor, dtype)


def _to_accelerator(kind: str) -> TensorMethod:
    return lambda tensor, call: convert(
        call.vm, tensor, device=devices.numbered(kind, call.get(1, "device", None))
    )


METHODS: dict[str, TensorMethod] = {
    "to": _to,
    "type": _type,
    "type_as": _type_as,
    "contiguous": _contiguous,
    "cpu": lambda tensor, call: convert(call.vm, tensor, device="cpu"),
    **{kind: _to_accelerator(kind) for kind in devices.ACCELERATORS},
    "pin_memory": lambda tensor, call: convert(call.vm, tensor, copy=True),
    **{method: _to_dtype(dtype) for method, dtype in DTYPE_OF_METHOD.items()},
}
