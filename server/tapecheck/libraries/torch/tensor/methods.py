"""A tensor as the program sees it: its attributes, methods and operators."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache, partial

from tapecheck.autograd import engine
from tapecheck.autograd.facts import DiscardedResult, GraphInTheWay
from tapecheck.autograd.graph import Gradient, Layout, Shape, Tensor, ViewKind
from tapecheck.autograd.severances import overwrite
from tapecheck.autograd.transforms import LeafInTransform
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.iterators import Cursor
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Formula,
    Missing,
    NotedNone,
    Object,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.torch import differentiation, global_changes, transform_scopes
from tapecheck.libraries.torch.gap_kinds import UNSEEN_GRADIENT
from tapecheck.libraries.torch.missing_gradients import FutileRequests, absent_gradient
from tapecheck.libraries.torch.nested_values import cut_in
from tapecheck.libraries.torch.operators import shapes, table
from tapecheck.libraries.torch.operators.argument_matching import (
    call_operator,
    origin_of,
    unmeasured,
)
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import conversions, dtypes, factories, indexing
from tapecheck.libraries.torch.tensor.conversions import DataType
from tapecheck.libraries.torch.tensor.devices import Device, kind_of
from tapecheck.libraries.torch.tensor.value import TensorMethod, TensorValue, value_of
from tapecheck.libraries.torch.usage_of_unknowns import as_tensor, graphless, known_tensor

PROPERTIES = frozenset({"T", "mT", "H", "mH", "real", "imag"})
# Attributes and methods whose answers are plain data that we do not compute.
DESCRIPTIONS = (
    *("grad_dtype", "is_meta", "is_mkldnn", "is_nested", "is_quantized", "is_sparse_csr"),
    *("itemsize", "layout", "name", "nbytes", "output_nr"),
)
QUESTIONS = (
    *("allclose", "data_ptr", "dim_order", "element_size", "equal", "get_device", "is_complex"),
    *("is_conj", "is_contiguous", "is_neg", "is_nonzero", "is_pinned", "is_same_size"),
    *("is_set_to", "is_shared", "is_signed", "storage_offset", "stride"),
)
# Methods without an in-place twin that people still expect to work in place.
SEEMINGLY_IN_PLACE = frozenset({"clone", "to", "cuda", "float", "half", "view", "reshape"})


class ModelledTensor(TensorValue):
    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if (reader := ATTRIBUTES.get(name)) is not None:
            return reader(vm, self)
        if name in PROPERTIES:
            return method(name)(self, Call(vm, [self], {}))
        if name in table.tensor_attribute_names():
            return Builtin(partial(call_method, self, name))
        return self.extras.get(name, MISSING) if self.extras else MISSING

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        state = runtime(vm)
        if name == "requires_grad":
            transform_scopes.refuse(vm, LeafInTransform)
            factories.require_grad(vm, self, value, is_assignment=True)
        elif name in ("grad", "_grad"):
            state.training.clear([self])
            if (tensor := as_tensor(vm, value)) is not None:
                self.gradient = Gradient(tensor)
        elif name == "data":
            self._replace_data(known_tensor(value) or Tensor())
        elif name in PROPERTIES:
            vm.unmodelled(self, value)
        else:
            _remembered(self, name)
            vm.store(self.extras or {}, name, value)

    def _replace_data(self, source: Tensor) -> None:
        """It keeps its history and its version, but leaves its memory to the earlier aliases."""
        self.describe_like(source)
        self.has_other_data = True
        overwrite(self, source.cut)
        if source.counter is not self.counter and source.counter.memory is not self.counter:
            for counter in self.data_aliases or ():
                counter.memory = None
            self.data_aliases = None
        if (gradient := self.counter.gradient) is not None:
            gradient.applied_at = None  # as after any write to it

    def delete_attribute(self, vm: Machine, name: str) -> None:
        if name == "grad":
            self.set_attribute(vm, name, None)
        elif self.extras:
            self.extras.pop(name, None)

    def item(self, vm: Machine, key: Value) -> Value:
        return indexing.get_item(vm, self, key)

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        indexing.set_item(vm, self, key, value)

    def iterate(self, vm: Machine) -> Cursor:
        if not isinstance(length := self.length(vm), int):
            vm.chooser.guesses.add(vm.node)  # it may have a single row
        return vm.repeat(lambda: indexing.get_item(vm, self, 0, ViewKind.SIBLING), length)

    def length(self, vm: Machine) -> Value:
        return _size(self, Call(vm, [self, 0], {}))

    def truth(self, vm: Machine) -> bool | Unknown:
        runtime(vm).values_read += 1
        transform_scopes.refuse_numbers(vm, self)
        version = len(self.counter.writes) + len(self.counter.untracked_writes)
        answer = _remembered(self, f"truth at {version}")
        return answer if isinstance(answer, Unknown) else vm.truth(answer)

    def operate(self, vm: Machine, method: str, *others: Value) -> Value | Missing:
        if method in ("__float__", "__int__", "__round__", "__sqrt__", "__log__", "__str__"):
            if method != "__str__":
                transform_scopes.refuse_numbers(vm, self)
            return _numbers(self, Call(vm, [self], {}))
        if (operator := table.operator(f"torch.Tensor.{method}")) is None:
            return MISSING
        if others and not isinstance(others[0], TensorValue) and _is_no_operand(others[0]):
            return MISSING
        return call_operator(operator, Call(vm, [self, *others], {}))

    def is_instance(self, class_name: str) -> bool | None:
        if class_name.endswith(".Parameter"):
            return self.is_parameter
        if class_name in ("torch.Tensor", "torch.autograd.Variable"):
            return True
        return None if class_name.endswith(("Tensor", "Iterable")) else False


class _GraphNode(Object):
    """A tensor's `grad_fn`."""

    def attribute(self, vm: Machine, name: str) -> Value | Missing:
        if name.startswith("_raw_saved"):  # hooks on it may replace what was saved
            global_changes.note_change(vm)
        return super().attribute(vm, name)


def _is_no_operand(value: Value) -> bool:
    """A tensor leaves such a value's own reflected operator to answer."""
    is_plain_object = isinstance(value, Instance) and not value.cls.is_open
    return value is None or isinstance(value, (str, NotedNone)) or is_plain_object


def _remembered(tensor: TensorValue, key: str, make: Callable[[], Value] = graphless) -> Value:
    if tensor.extras is None:
        tensor.extras = {}
    if key not in tensor.extras:
        tensor.extras[key] = make()
    return tensor.extras[key]


def _data(vm: Machine, tensor: TensorValue) -> Value:
    alias = runtime(vm).tape.detached(tensor, "data")
    tensor.data_aliases = tensor.data_aliases or []
    tensor.data_aliases.append(alias.counter)
    return alias


@cache
def method(name: str) -> TensorMethod:
    if name in METHODS:
        return METHODS[name]
    if (operator := table.operator(f"torch.Tensor.{name}")) is not None:
        return lambda tensor, call: call_operator(operator, call)
    return lambda tensor, call: unmeasured(call.vm, name, call.values)


def call_method(tensor: TensorValue, name: str, call: Call) -> Value:
    vm = call.vm
    if vm.node is vm.discarded and vm.frame.origin is USER and _is_pointless(vm, name):
        tape = runtime(vm).tape
        tape.report(DiscardedResult(tape.now(), name, tensor.is_leaf and tensor.requires_grad))
    return method(name)(tensor, call.after(tensor))


def _is_pointless(vm: Machine, name: str) -> bool:
    match vm.node:
        case ast.Call(ast.Attribute(receiver, attr)) if attr == name and not vm.catching:
            has_twin = f"{name}_" in table.tensor_attribute_names()
            is_stored = isinstance(receiver, (ast.Name, ast.Attribute, ast.Subscript))
            return is_stored and (has_twin or name in SEEMINGLY_IN_PLACE)
    return False


def _shape(vm: Machine, tensor: TensorValue) -> tuple[Value, ...] | Unknown:
    if tensor.shape is None:
        shape = _remembered(tensor, f"shape at {len(tensor.counter.writes)}")
        return shape if isinstance(shape, Unknown) else graphless()
    if None in tensor.shape:
        tensor.shape = tuple(graphless() if size is None else size for size in tensor.shape)
    return tuple(map(resolve, tensor.shape))


def _size(tensor: TensorValue, call: Call) -> Value:
    shape, dim = _shape(call.vm, tensor), call.get(1, "dim", None)
    if dim is None:
        return shape
    if isinstance(shape, Unknown):
        return shape.item(call.vm, dim)
    return graphless() if (axis := shapes.axis_of(shape, dim)) is None else shape[axis]


def _rank(vm: Machine, tensor: TensorValue) -> Value:
    shape = _shape(vm, tensor)
    return len(shape) if isinstance(shape, tuple) else shape.length(vm)


def _grad(vm: Machine, tensor: TensorValue) -> Value:
    state = runtime(vm)
    if tensor.gradient is not None:
        return value_of(engine.gradient_of(state.tape, tensor, tensor.gradient))
    return absent_gradient(vm, tensor) or Unknown(gap=tensor.gap or vm.gap(UNSEEN_GRADIENT))


def _certainly(vm: Machine, tensor: TensorValue, answer: Value) -> Value:
    """The answer about a tensor's history, unless that history is a guess."""
    node = tensor.node
    is_guess = tensor.maybe_leaf or (node is not None and (not node.real or node.assumption))
    return Unknown() if is_guess else answer


def _device(vm: Machine, tensor: TensorValue) -> Value:
    if tensor.device is None:
        tensor.device = Unknown()
    return Device(tensor.device)


def _is_on(place: str) -> Callable[[Machine, TensorValue], Value]:
    return lambda vm, t: (
        kind_of(t.device) == place if isinstance(t.device, str) else _remembered(t, place)
    )


def _dtype(vm: Machine, tensor: TensorValue) -> Value:
    if tensor.dtype is not None and not dtypes.is_vague(tensor.dtype):
        return (
            vm.library(f"torch.{tensor.dtype}")
            if tensor.dtype in conversions.DTYPES
            else DataType(tensor.dtype)
        )
    return _remembered(
        tensor, "dtype", lambda: Unknown(formula=Formula("attribute", tensor, ("dtype",)))
    )


def _numpy(tensor: TensorValue, call: Call) -> Value:
    tape = runtime(call.vm).tape
    tape.note_hazard()
    if transform_scopes.refuse_numbers(call.vm, tensor, needs_memory=True):
        return _numbers(tensor, call)
    if tensor.needs_grad and tape.recording and call.keywords.get("force", False) is False:
        fact = GraphInTheWay(tape.now(), "numpy", origin_of(tensor), tape.leaves_behind([tensor]))
        tape.report_on(tensor, fact)
    return _numbers(tensor, call)


def _numbers(tensor: TensorValue, call: Call) -> Value:
    runtime(call.vm).values_read += 1
    return graphless(cut_in(call.vm, tensor, "item"))


def _to_list(tensor: TensorValue, call: Call) -> Value:
    transform_scopes.refuse_numbers(call.vm, tensor)
    return _numbers(tensor, call)


def _item(tensor: TensorValue, call: Call) -> Value:
    number = Unknown(formula=Formula("truth", tensor.truth(call.vm)))
    return graphless(cut_in(call.vm, tensor, "item"), number)


def _as_subclass(tensor: TensorValue, call: Call) -> Value:
    """All that is computed from the result is of that class, and has its methods."""
    global_changes.note_change(call.vm)
    return unmeasured(call.vm, "as_subclass", call.values)


def _detach(tensor: TensorValue, call: Call) -> Value:
    call.vm.effects += 1
    return runtime(call.vm).tape.detached(tensor)


def _detach_in_place(tensor: TensorValue, call: Call) -> Value:
    call.vm.effects += 1
    runtime(call.vm).tape.detach_in_place(tensor)
    return tensor


def _requires_grad(tensor: TensorValue, call: Call) -> Value:
    transform_scopes.refuse(call.vm, LeafInTransform)
    factories.require_grad(call.vm, tensor, call.get(1, "requires_grad", True))
    if tensor.node is not None:
        runtime(call.vm).part(FutileRequests)[tensor] = call.vm.now()
    return tensor


def _zero(tensor: TensorValue, call: Call) -> Value:
    counter = tensor.counter
    if (gradient := (counter.memory or counter).gradient) is not None:
        gradient.is_zero = True
    operator = table.operator("torch.Tensor.zero_")
    return call_operator(operator, call) if operator else tensor


def _resize(tensor: TensorValue, shape: Shape, vm: Machine) -> Value:
    """It counts as a write only if the shape changes."""
    before, tensor.shape, tensor.layout = tensor.shape, shape, Layout.UNKNOWN
    if before is not None and shape is not None and before != shape:
        if all(type(size) is int for size in (*before, *shape)):
            runtime(vm).tape.write(tensor, "resize_", None)
    return tensor


def _resize_as(tensor: TensorValue, call: Call) -> Value:
    template = known_tensor(call.get(1, "the_template"))
    return _resize(tensor, template.shape if template else None, call.vm)


def _change_unseen(tensor: TensorValue, call: Call) -> Value:
    call.vm.unmodelled(*call.values)
    return tensor


def _is_floating(tensor: TensorValue, call: Call) -> Value:
    return graphless() if tensor.dtype is None else dtypes.is_floating(tensor.dtype)


ATTRIBUTES: dict[str, Callable[[Machine, TensorValue], Value]] = {
    "__class__": lambda vm, tensor: vm.library("torch.Tensor"),
    "_version": lambda vm, tensor: len(tensor.counter.writes),
    "data": _data,
    "device": _device,
    "dtype": _dtype,
    **dict.fromkeys(("grad", "_grad"), _grad),
    "grad_fn": lambda vm, t: _certainly(
        vm, t, _remembered(t, "grad_fn", _GraphNode) if t.node else None
    ),
    "is_cpu": _is_on("cpu"),
    "is_cuda": _is_on("cuda"),
    "is_leaf": lambda vm, tensor: _certainly(vm, tensor, tensor.is_leaf),
    "is_sparse": lambda vm, tensor: False,
    "ndim": _rank,
    "requires_grad": lambda vm, tensor: _certainly(vm, tensor, tensor.needs_grad),
    "shape": _shape,
    "retains_grad": lambda vm, tensor: tensor.retains_grad and not tensor.is_leaf,
    "volatile": lambda vm, tensor: False,
    **{
        f"is_{kind}": _is_on(kind)
        for kind in ("ipu", "maia", "mps", "mtia", "vulkan", "xla", "xpu")
    },
    **dict.fromkeys(DESCRIPTIONS, lambda vm, tensor: graphless()),
}
METHODS: dict[str, TensorMethod] = {
    **conversions.METHODS,
    **factories.METHODS,
    "item": _item,
    "register_hook": differentiation.register_hook,
    "tolist": _to_list,
    **dict.fromkeys(("dim", "ndimension"), lambda tensor, call: _rank(call.vm, tensor)),
    **dict.fromkeys(
        ("numel", "nelement"),
        lambda tensor, call: shapes.element_count(tensor.shape) or _remembered(tensor, "numel"),
    ),
    **dict.fromkeys(QUESTIONS, lambda tensor, call: graphless()),
    **dict.fromkeys(("set_", "module_load"), _change_unseen),
    "record_stream": lambda tensor, call: None,
    "register_post_accumulate_grad_hook": differentiation.register_post_accumulate_grad_hook,
    "resize_": lambda tensor, call: _resize(
        tensor, shapes.sizes_from(call.args[1:]) or None, call.vm
    ),
    "resize_as_": _resize_as,
    "share_memory_": lambda tensor, call: tensor,
    "backward": differentiation.tensor_backward,
    "retain_grad": differentiation.retain_grad,
    "as_subclass": _as_subclass,
    "detach": _detach,
    "detach_": _detach_in_place,
    "is_floating_point": _is_floating,
    "is_inference": lambda tensor, call: tensor.inference_at is not None,
    "numpy": _numpy,
    "requires_grad_": _requires_grad,
    "size": _size,
    "zero_": _zero,
}
