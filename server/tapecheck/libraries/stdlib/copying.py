"""`copy.copy`, `copy.deepcopy`, and `dataclasses.asdict`, which copies as deeply."""

from __future__ import annotations

import copy
from typing import TypeVar

from tapecheck.autograd.facts import NotALeaf
from tapecheck.autograd.graph import Gradient
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import Container, List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import MISSING, Bound, Call, Model, Unknown, Value
from tapecheck.libraries.torch.nn.module_tree import weights_of
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import known_weights
from tapecheck.source.summaries import summary_of

Holder = TypeVar("Holder", bound=Instance | Container)


def _has_own_way(value: Value, method: str) -> bool:
    hooks = (method, "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
    own = (value.cls.find(hook) for hook in hooks) if isinstance(value, Instance) else ()
    return any(hook is not MISSING and not _builds_on_the_default(hook) for hook in own)


def _builds_on_the_default(hook: Value) -> bool:
    """A `__reduce__` that passes on what its base's gives still has all of the state copied."""
    if not isinstance(hook, Function) or hook.attributes["__name__"] != "__reduce__":
        return False
    summary = summary_of(hook.signature.site)
    return "super" in summary.called_names and "__reduce__" in summary.methods


def _shallow(value: Value) -> Value:
    return _copied(value) if isinstance(value, (Instance, List, Dict)) else value


def _copied(value: Holder) -> Holder:
    result = copy.copy(value)
    fields = vars(result)
    fields |= {name: f.copy() for name, f in fields.items() if isinstance(f, (list, dict, set))}
    if isinstance(result, Instance) and result.contents is not None:
        result.contents = _copied(result.contents)
    return result


def _deep(vm: Machine, value: Value, copies: dict[int, Value]) -> Value:
    if id(value) in copies:
        return copies[id(value)]
    vm.tick()
    result: Value
    if isinstance(value, tuple):
        result = tuple(_deep(vm, item, copies) for item in value)
    elif isinstance(value, TensorValue):
        result = _tensor(vm, value)
    elif isinstance(value, Unknown):
        is_settled = value.name or value.value is not MISSING
        result = value if is_settled else Unknown(prior=value.prior, gap=value.gap)
        if (weights := known_weights(value)) is not None:
            weights_of(vm, result).requires_grad = weights.requires_grad
    elif isinstance(value, Bound):
        result = Bound(value.function, _deep(vm, value.receiver, copies))
    elif _has_own_way(value, "__deepcopy__"):
        result = vm.unknown(gaps.UNMODELLED)
    else:
        result = _shallow(value)
    copies[id(value)] = result
    if isinstance(result, List):
        result.items = [_deep(vm, item, copies) for item in result.items]
    elif isinstance(result, Dict):
        result.entries = {key: _deep(vm, item, copies) for key, item in result.entries.items()}
    elif isinstance(result, Instance):
        vm.instances += 1
        contents = _deep(vm, result.contents, copies)
        result.guessed = Unknown()
        result.contents = contents if isinstance(contents, Container) else None
        result.attributes = {k: _deep(vm, item, copies) for k, item in result.attributes.items()}
    return result


def _tensor(vm: Machine, tensor: TensorValue) -> TensorValue:
    tape = runtime(vm).tape
    node = tape.history(tensor)
    if not tensor.is_parameter:
        tape.note_hazard()
    if node is not None and node.real and not node.assumption and not tensor.maybe_leaf:
        tape.report_on(tensor, NotALeaf(tape.now(), "deepcopy", node))
    result = tape.tensor() if node is None else tape.unseen_tensor()
    result.describe_like(tensor)
    result.is_parameter, result.cut = tensor.is_parameter, tensor.cut
    if node is None and tensor.requires_grad:
        result.requires_grad = True
        tape.note_leaf(result)
        vm.foundations += 1
    if tensor.gradient is not None and not tensor.is_parameter:  # a `Parameter` leaves it behind
        result.gradient = Gradient()
    return result


def _copy(call: Call) -> Value:
    value = call.get(0)
    has_hook = _has_own_way(value, "__copy__")
    return (
        call.vm.unmodelled(value) if has_hook or isinstance(value, TensorValue) else _shallow(value)
    )


def _deep_copy(call: Call) -> Value:
    memo = call.get(1, "memo", None)
    if memo is not None and not (isinstance(memo, Dict) and memo.truth(call.vm) is False):
        return call.vm.unmodelled(memo)  # it says which parts are not copied
    return _deep(call.vm, call.get(0, "x"), {})


def _as_dict(call: Call) -> Value:
    if not isinstance(record := call.get(0), Instance):
        return Unknown()
    return _deep(call.vm, Dict(dict(record.attributes)), {})


MODELS: dict[str, Model] = {
    "dataclasses.asdict": _as_dict,
    "copy.copy": _copy,
    "copy.deepcopy": _deep_copy,
}
