"""The expressions by which a function can reach tensors that objects keep, as `net.cell.state`."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tapecheck.autograd.graph import Tensor
from tapecheck.interpreter.machine import Scope
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.nested_values import MOST_NESTED_VALUES, tensors_in


def attributes_holding(scope: Scope, watches: Callable[[Tensor], bool]) -> list[tuple[str, Value]]:
    """The shortest path to each attribute whose value holds a watched tensor, with that value."""
    names: dict[str, Value] = {}
    outer: Scope | None = scope
    while outer is not None:
        names |= {name: value for name, value in outer.names.items() if name not in names}
        outer = outer.parent
    queue: list[tuple[str, Value]] = [
        (name, value) for name, value in names.items() if isinstance(value, Instance)
    ]
    found, seen = [], set[int]()
    for path, owner in queue:
        if id(owner) in seen or len(seen) > MOST_NESTED_VALUES:
            continue
        seen.add(id(owner))
        for step, value in steps_from(owner):
            if isinstance(owner, Instance) and any(map(watches, tensors_in(value))):
                found.append((path + step, value))
            elif isinstance(value, (Instance, List, Dict)):
                queue.append((path + step, value))
    return found


def steps_from(owner: Value) -> Iterator[tuple[str, Value]]:
    """What it holds, each with the syntax that gets it, such as `.weight` or `[0]`."""
    if isinstance(owner, Instance):
        for name, value in owner.attributes.items():
            if name != "_members":
                yield f".{name}", value
            elif isinstance(value, Dict) and owner.cls.derives_from("torch.nn.Sequential"):
                yield from steps_from(List(value.entries.values(), value.absent))
            else:
                yield from steps_from(value)
    elif isinstance(owner, List) and owner.absent == 0:
        yield from ((f"[{index}]", item) for index, item in enumerate(owner.items))
    elif isinstance(owner, Dict):
        yield from ((f"[{k!r}]", v) for k, v in owner.entries.items() if isinstance(k, (str, int)))
