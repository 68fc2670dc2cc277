"""The tensors that containers and objects hold."""

from __future__ import annotations

from tapecheck.autograd.graph import Cut
from tapecheck.autograd.severances import together
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import cut_of_numbers, known_tensor

MOST_NESTED_VALUES = 4096
HOLDERS = (tuple, List, Dict, Instance)


def parts(value: Value, instances: bool = False) -> list[Value]:
    """A value and all that it holds, in order."""
    if type(value) is Unknown or not isinstance(value, HOLDERS):
        return [value]
    if isinstance(value, Instance) and not (instances or value.contents):
        return [value]
    found: list[Value] = []
    pending: list[Value] = [value]
    seen = set()
    while pending and len(found) < MOST_NESTED_VALUES:
        found.append(item := pending.pop())
        if not isinstance(item, HOLDERS) or id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, tuple):
            pending += item[::-1]
        elif isinstance(item, List):
            pending += item.items[::-1]
        elif isinstance(item, Dict):
            pending += reversed(item.entries.values())
        elif isinstance(item, Instance):
            pending += [item.contents] if item.contents else []
            if instances and type(item) is Instance:
                pending += reversed(item.attributes.values())
    return found


def tensors_in(value: Value, instances: bool = False) -> list[TensorValue]:
    if type(value) is Unknown or not isinstance(value, HOLDERS):
        return [] if (tensor := known_tensor(value)) is None else [tensor]
    return [t for part in parts(value, instances) if (t := known_tensor(part)) is not None]


def cut_in(vm: Machine, value: Value, reason: str) -> Cut | None:
    """The cut made by taking only the numbers out of a value."""
    tensors, inherited = [], None
    for part in parts(value):
        if (tensor := known_tensor(part)) is not None:
            tensors.append(tensor)
        inherited = together(inherited, cut_of_numbers(part))
    return together(runtime(vm).tape.cut_from(tensors, reason), inherited)
