"""Calls of torch's operators: matches their arguments to the measured table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tapecheck.autograd.assumptions import Assumption, Claim
from tapecheck.autograd.facts import GraphInTheWay
from tapecheck.autograd.graph import Moment, Tensor
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.iterators import Cursor
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Call,
    NotedNone,
    Object,
    Unknown,
    Value,
)
from tapecheck.libraries.torch.gap_kinds import UNMEASURED_OPERATOR
from tapecheck.libraries.torch.missing_gradients import refuse_as_an_operand
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.operators.prepared_operators import recipe
from tapecheck.libraries.torch.operators.table import Given
from tapecheck.libraries.torch.operators.taping import record
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.conversions import DataType
from tapecheck.libraries.torch.tensor.dtypes import is_floating
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import (
    as_tensor,
    is_graphless,
    known_tensor,
    usage,
    usage_so_far,
)

CONSTANTS = frozenset({int, float, bool, str, type(None)})
# For real numbers, which the table has measured, these give back their operand.
OF_COMPLEX_NUMBERS = frozenset({"conj", "conj_physical", "resolve_conj", "resolve_neg", "real"})
# For some arguments these give back their operand, and for others a new tensor.
MAY_DO_NOTHING = frozenset({"sum_to_size", "cartesian_prod"})
SWITCHES = frozenset({"inplace", "training", "train"})


def describe(vm: Machine, name: str, value: Value) -> object:
    """An argument as the operator table wants it."""
    if type(value) in CONSTANTS:
        return value
    if isinstance(value, TensorValue):
        return Given.TENSOR
    if isinstance(value, Unknown):
        if (value := resolve(value)) is not None and not isinstance(value, Unknown):
            return value
        if value is not None and name in SWITCHES and (value.prior is not MISSING or value.answer):
            return vm.truth(value)
        if value is None or (value.prior is None and not value.answer):
            return None
        return Given.TENSOR if (known := usage_so_far(value)) and known.is_tensor else Given.UNKNOWN
    if isinstance(value, (tuple, List)):
        items = value.items if isinstance(value, List) else value
        if any(known_tensor(item) is not None for item in items):
            return (
                Given.TENSORS if name not in ("size", "shape", "*shape", "*size") else Given.UNKNOWN
            )
        is_known = not any(isinstance(item, (Object, tuple, slice)) for item in items)
        return (
            tuple(items)
            if is_known and (isinstance(value, tuple) or not value.absent)
            else Given.UNKNOWN
        )
    return Given.UNKNOWN if isinstance(value, (Object, slice)) else value


def bind(parameters: Sequence[str], call: Call) -> dict[str, Value]:
    arguments: dict[str, Value] = {}
    for name, value in zip(parameters, call.args, strict=False):
        if name[0] == "*":
            arguments[name] = tuple(call.args[len(arguments) :])
            break
        arguments[name] = value
    if call.keywords:
        arguments.update(call.keywords)
        arguments.pop(UNSEEN_ARGUMENTS, None)
    return arguments


def call_operator(operator: table.Operator, call: Call) -> Value:
    vm, name = call.vm, operator.last_name
    arguments = bind(operator.parameters, call)
    if (out := arguments.pop("out", None)) is not None:
        return _write_out(vm, name, arguments, out)
    if name == "view" and isinstance(dtype := call.get(1, "dtype"), DataType):
        if (viewed := as_tensor(vm, call.get(0))) is None:
            return unmeasured(vm, name, call.values)
        return _reinterpreted(vm, viewed, dtype.name)
    if name in MAY_DO_NOTHING or (
        name in OF_COMPLEX_NUMBERS and not _is_real(call.get(0, "input"))
    ):
        return unmeasured(vm, name, call.values)
    if arguments.get("reduce") is not None or arguments.get("size_average") is not None:
        arguments["reduction"] = Unknown()  # the old way to choose it wins
    described: dict[str, object] = {}
    for key, value in arguments.items():
        description = described[key] = describe(vm, key, value)
        if description is Given.TENSOR or description is value:
            continue
        if isinstance(value, Cursor) or (isinstance(value, Instance) and value.contents):
            arguments[key] = collect(vm, value)
            described[key] = describe(vm, key, arguments[key])
        if isinstance(value, NotedNone):
            refuse_as_an_operand(vm, key, value)
            arguments[key] = described[key] = None
        elif key == "tensors":
            refuse_as_an_operand(vm, key, arguments[key])
    if name == "stack" and _holds_other_than_tensors(arguments.get("tensors")):
        return vm.fail("TypeError")
    if (behaviour := operator.behaviour(described, runtime(vm).release)) is None:
        return unmeasured(vm, name, call.values)
    return record(vm, recipe(name, behaviour), arguments, call.args[1:])


def _is_real(value: Value) -> bool:
    return (tensor := known_tensor(value)) is not None and is_floating(tensor.dtype)


def _holds_other_than_tensors(value: Value) -> bool:
    items = value.items if isinstance(value, List) else value if isinstance(value, tuple) else ()
    return any(isinstance(item, (int, float, tuple, List)) or is_graphless(item) for item in items)


def apply(vm: Machine, full_name: str, *args: Value, **keywords: Value) -> Value:
    operator = table.operator(full_name)
    assert operator is not None, full_name
    return call_operator(operator, Call(vm, list(args), keywords))


def unmeasured(vm: Machine, name: str, values: list[Value]) -> Value:
    """A torch function that the table lacks: it may pass graphs on, and is trusted no further."""
    tape, operands = runtime(vm).tape, tensors_in(tuple(values))
    result = Unknown(gap=(gap := vm.gap(UNMEASURED_OPERATOR, name)))
    if name.startswith("_foreach_") and name.endswith("_") and values:
        for target in tensors_in(values[0]):
            if not (tape.recording and any(tensor.may_need_grad for tensor in operands)):
                tape.write(target, name, None)
            else:
                tape.expose(target, gap)
    elif name.endswith("_") and not name.endswith("__") and values and known_tensor(values[0]):
        tape.expose(operands[0], gap)
        operands[0].shape = None
        vm.host.hand_over(gap, [value for value in values if known_tensor(value) is None])
        if not operands[0].may_need_grad and any(t.may_need_grad for t in operands):
            tape.attach(operands[0], tape.node(name, [], real=False))
        return values[0]
    elif operands and tape.recording:
        tensor = usage(result).tensor = tape.tensor()
        if (node := tape.follow(tensor, name, operands)) is None:
            tape.attach(tensor, tape.node(name, [], real=False))
        else:
            node.assumption = Assumption(Claim.PASSES_GRADIENTS, gap)
            node.may_detach = True
    return result


def _reinterpreted(vm: Machine, tensor: TensorValue, dtype: str) -> TensorValue:
    result = runtime(vm).tape.detached(tensor)
    result.shape, result.dtype = None, dtype
    return result


def _write_out(vm: Machine, name: str, arguments: Mapping[str, Value], out: Value) -> Value:
    tape = runtime(vm).tape
    operands = tensors_in((*arguments.values(), out))
    needing = next((tensor for tensor in operands if tensor.needs_grad), None)
    operator = table.operator(f"torch.{name}")
    described = {key: describe(vm, key, value) for key, value in arguments.items()}
    behaviour = operator.behaviour(described) if operator else None
    if needing and tape.recording and behaviour and behaviour.differentiable:
        leaves = tape.leaves_behind(operands)
        tape.report_on(needing, GraphInTheWay(tape.now(), "out=", origin_of(needing), leaves))
        return out
    for target in tensors_in(out):
        tape.write(target, name, None)
    return out


def origin_of(tensor: Tensor) -> Moment:
    return tensor.node.moment if tensor.node else tensor.created or tensor.viewed_at
