"""Functions that make tensors from nothing, or from Python's data."""

from __future__ import annotations

from tapecheck.autograd.graph import Cut, Layout, Shape
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import UNSEEN_ARGUMENTS, Call, Model, Unknown, Value
from tapecheck.libraries.torch.nested_values import cut_in, parts, tensors_in
from tapecheck.libraries.torch.operators import shapes
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.conversions import (
    LEGACY_TYPES,
    convert,
    dtype_of,
    target_of,
)
from tapecheck.libraries.torch.tensor.devices import place_of
from tapecheck.libraries.torch.tensor.value import TensorMethod, TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import (
    as_tensor,
    cut_of_numbers,
    is_graphless,
    known_tensor,
)

FROM_SIZES = ("zeros", "ones", "empty", "rand", "randn")
LIKE = (*FROM_SIZES, "full", "randint")


def make(call: Call, shape: Shape, dtype: str | None, device: object) -> TensorValue:
    vm, keywords = call.vm, call.keywords
    tensor = runtime(vm).tape.tensor()
    tensor.shape, tensor.layout = shape, Layout.CONTIGUOUS
    tensor.dtype = dtype if keywords.get("dtype") is None else dtype_of(keywords["dtype"])
    tensor.device = device if keywords.get("device") is None else place_of(keywords["device"])
    if UNSEEN_ARGUMENTS in keywords and isinstance(keywords[UNSEEN_ARGUMENTS], Unknown):
        tensor.dtype = tensor.device = None
    if UNSEEN_ARGUMENTS in keywords and len(call.args) > 0:
        tensor.shape = None
    require_grad(vm, tensor, keywords.get("requires_grad", False))
    return tensor


def require_grad(
    vm: Machine, tensor: TensorValue, wanted: Value, is_assignment: bool = False
) -> None:
    """An unknown wish leaves us not knowing, which is safer than either answer."""
    tape = runtime(vm).tape
    if isinstance(wanted, Unknown) and _is_a_guess(wanted):
        if tensor.is_leaf:
            tensor.requires_grad = False
            tensor.node = tape.node("unseen", [], real=False)
        return
    wanted = vm.truth(wanted)
    if wanted or tensor.may_need_grad:
        vm.effects += 1
        vm.foundations += wanted
        tape.set_requires_grad(tensor, wanted, is_assignment)


def _is_a_guess(wanted: Unknown) -> bool:
    return not isinstance(wanted.prior, bool) and (wanted.answer is None or wanted.is_guess)


def _new(call: Call, shape: Shape, dtype: str | None = "default") -> TensorValue:
    state = runtime(call.vm)
    return make(
        call, shape, state.default_dtype if dtype == "default" else dtype, state.default_device
    )


def _sizes(call: Call, first: int = 0) -> Shape:
    return shapes.sizes_from(call.args[first:] or [call.get(None, "size")])


def _full(call: Call) -> Value:
    is_float = isinstance(call.get(1, "fill_value"), float)
    return _new(call, shapes.sizes_from([call.get(0, "size")]), "default" if is_float else None)


def _data_shape(data: Value) -> Shape:
    sizes: list[int | None] = []
    while isinstance(data, (tuple, List)) and len(sizes) < 8:
        items = data if isinstance(data, tuple) else data.items
        sizes.append(len(items) if isinstance(data, tuple) or data.absent == 0 else None)
        if not items:
            return (0,) if sizes == [0] else None
        data = items[0]
    return tuple(sizes) if isinstance(data, (int, float)) else None


def _from_data(call: Call, dtype: str | None = None) -> TensorValue:
    data = call.get(0, "data")
    kinds = {type(part) for part in parts(data)} - {tuple, List}
    if dtype is None:
        dtype = "default" if float in kinds <= {int, float} else "int64" if kinds == {int} else None
    tensor = _new(call, data.shape if isinstance(data, TensorValue) else _data_shape(data), dtype)
    tensor.cut = _copied_numbers(call.vm, data)
    return tensor


def _copied_numbers(vm: Machine, data: Value) -> Cut | None:
    cut = cut_in(vm, data, "torch.tensor")
    if cut is None or cut.reason != "torch.tensor" or not isinstance(data, (tuple, List)):
        return cut
    shapes_of_items = (item.shape for item in tensors_in(data))
    ranks = frozenset(None if shape is None else len(shape) for shape in shapes_of_items)
    return cut._replace(item_ranks=ranks)


def _as_tensor(call: Call) -> Value:
    data = call.get(0, "data")
    if (tensor := as_tensor(call.vm, data)) is None:
        return _from_data(call)
    return convert(call.vm, tensor, *target_of(call))


def _legacy(dtype: str, device: str) -> Model:
    def model(call: Call) -> Value:
        if call.args and all(isinstance(size, int) for size in call.args):
            tensor = _new(call, shapes.sizes_from(call.args), dtype)
        elif len(call.args) == 1 and (source := known_tensor(call.args[0])) is not None:
            if source.needs_grad:
                return convert(call.vm, source, None)
            if source.dtype == dtype and source.device == device and not source.may_need_grad:
                tensor = runtime(call.vm).tape.view(source)
                tensor.describe_like(source)
                return tensor
            tensor = _new(call, None, dtype)
        else:
            tensor = _from_data(call, dtype)
        tensor.device = device
        return tensor

    return model


def _like(dtype_changes: bool) -> Model:
    def model(call: Call) -> Value:
        if (source := known_tensor(call.get(0, "input"))) is None:
            return make(call, None, None, None)
        tensor = make(call, source.shape, None if dtype_changes else source.dtype, source.device)
        tensor.layout = Layout.CONTIGUOUS if source.layout is Layout.SLICED else source.layout
        return tensor

    return model


def _new_like(source: TensorValue, call: Call, shape: Shape) -> TensorValue:
    return make(call, shape, source.dtype, source.device)


def _legacy_new(source: TensorValue, call: Call) -> Value:
    """Given a tensor, it makes an alias."""
    if (given := known_tensor(call.get(1, default=None))) is not None and given.may_need_grad:
        return convert(call.vm, given, None)
    return _new_like(source, call, None)


def _new_tensor(source: TensorValue, call: Call) -> Value:
    tensor = _new_like(source, call, None)
    tensor.cut = _copied_numbers(call.vm, call.get(1, "data"))
    return tensor


def _arange(call: Call) -> Value:
    bounds = call.args
    is_integer = bool(bounds) and all(isinstance(bound, int) for bound in bounds)
    length = bounds[0] if len(bounds) == 1 and (is_integer or is_graphless(bounds[0])) else None
    return _new(call, (length,), "int64" if is_integer else None)


def _random_integers(call: Call) -> Value:
    size = call.keywords.get("size", call.args[-1] if call.args else None)
    return _new(call, shapes.sizes_from([size]), "int64")


def _from_numpy(call: Call) -> Value:
    tensor = make(call, None, None, "cpu")
    tensor.layout = Layout.UNKNOWN
    tensor.cut = cut_of_numbers(call.get(0, default=None))
    return tensor


def _leaf_on(call: Call, source: Value, wanted: Value) -> TensorValue:
    """`Parameter` and `Variable` start a new history on the same memory."""
    tape = runtime(call.vm).tape
    if (tensor := as_tensor(call.vm, source)) is None:
        leaf = tape.tensor()
    else:
        leaf = tape.detached(tensor)
    require_grad(call.vm, leaf, wanted)
    return leaf


def parameter(call: Call) -> TensorValue:
    leaf = _leaf_on(call, call.get(0, "data", None), call.get(1, "requires_grad", True))
    leaf.is_parameter = True
    if not call.values:
        leaf.dtype = runtime(call.vm).default_dtype
    return leaf


def _variable(call: Call) -> Value:
    return _leaf_on(call, call.get(0, "data"), call.get(1, "requires_grad", False))


def _set_default_device(call: Call) -> None:
    runtime(call.vm).default_device = None


def _set_default_dtype(call: Call) -> None:
    runtime(call.vm).default_dtype = dtype_of(call.get(0, "d"))


def _set_default_type(call: Call) -> None:
    runtime(call.vm).default_dtype = runtime(call.vm).default_device = None


MODELS: dict[str, Model] = {
    **{f"torch.{name}": lambda call: _new(call, _sizes(call)) for name in FROM_SIZES},
    **{f"torch.{name}_like": _like(name == "randint") for name in LIKE},
    **{f"torch.{name}": _legacy(dtype, "cpu") for name, dtype in LEGACY_TYPES.items()},
    **{f"torch.cuda.{name}": _legacy(dtype, "cuda") for name, dtype in LEGACY_TYPES.items()},
    **dict.fromkeys(("torch.linspace", "torch.logspace"), lambda call: _new(call, (None,))),
    **dict.fromkeys(
        ("torch.triu_indices", "torch.tril_indices"), lambda c: _new(c, (2, None), "int64")
    ),
    "torch.Tensor": _legacy("float32", "cpu"),
    "torch.arange": _arange,
    "torch.as_tensor": _as_tensor,
    "torch.autograd.Variable": _variable,
    "torch.eye": lambda call: _new(
        call, shapes.sizes_from([call.get(0), call.get(1, "m", call.get(0))])
    ),
    "torch.from_numpy": _from_numpy,
    "torch.full": _full,
    "torch.nn.Buffer": lambda call: call.get(0),
    "torch.nn.Parameter": parameter,
    "torch.randint": _random_integers,
    "torch.randperm": lambda call: _new(call, shapes.sizes_from([(call.get(0, "n"),)]), "int64"),
    "torch.set_default_device": _set_default_device,
    "torch.set_default_dtype": _set_default_dtype,
    "torch.set_default_tensor_type": _set_default_type,
    "torch.tensor": _from_data,
}
METHODS: dict[str, TensorMethod] = {
    **{
        f"new_{name}": lambda tensor, call: _new_like(tensor, call, _sizes(call, 1))
        for name in FROM_SIZES[:3]
    },
    "new": _legacy_new,
    "new_full": lambda tensor, call: _new_like(
        tensor, call, shapes.sizes_from([call.get(1, "size")])
    ),
    "new_tensor": _new_tensor,
}
