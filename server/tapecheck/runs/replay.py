"""Which names held which tensors, learnt by replaying a run. Clean runs are never replayed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tapecheck.autograd.graph import Counter, Tensor
from tapecheck.interpreter.limits import LimitReached
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.nested_values import parts
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor
from tapecheck.runs.attribute_paths import attributes_holding
from tapecheck.source.module import Site

# In all, within containers. Walking them takes no steps, so nothing else bounds it.
MOST_OBSERVED_VALUES = 3_000_000


class Event(NamedTuple):
    """A target was bound to, or an expression gave, a value that holds a watched tensor."""

    is_binding: bool
    moment: Moment  # its site is the target or the expression
    counter: Counter  # of the replay, so comparable only with those of other events
    node: int | None  # the serial of the tensor's node at that time
    container: str | None  # such as "tuple" or "list of tuples"; "nested" for other shapes
    is_view: bool

    @property
    def site(self) -> Site:
        return self.moment.site

    @property
    def time(self) -> int:
        return self.moment.time


class Tracer:
    def __init__(
        self, vm: Machine, watches: Callable[[Tensor], bool], until: int, at: Moment | None
    ) -> None:
        self.vm = vm
        self.watches = watches
        self.until = until
        self.at = at
        # For each call that led to `at`, the attributes that then held watched tensors.
        self.holders: dict[Site, list[tuple[str, str | None]]] = {}
        self.events: list[Event] = []
        # Reads of lists that loops fill, with the time at which each was first filled.
        self.list_reads: list[tuple[Moment, int]] = []
        self._values_seen = 0

    def bound(self, target: Site, value: Value) -> None:
        self._note(True, target, value)

    def evaluated(self, expression: Site, value: Value) -> None:
        self._note(False, expression, value)
        if self.at and self.vm.steps >= self.at.time and expression in self.at.sites:
            if expression not in self.holders:
                held = attributes_holding(self.vm.frame.scope, self.watches)
                self.holders[expression] = [(path, _container(value)) for path, value in held]

    def _note(self, is_binding: bool, site: Site, value: Value) -> None:
        vm = self.vm
        if vm.steps > self.until:
            raise LimitReached("the end of the replay")
        if isinstance(value, List) and value in runtime(vm).filled and not is_binding:
            self.list_reads.append((self._moment(site), runtime(vm).filled[value][0].time))
        found = parts(value) if self._values_seen < MOST_OBSERVED_VALUES else [value]
        self._values_seen += len(found)
        tensors = (tensor for tensor in map(known_tensor, found) if tensor is not None)
        if not (watched := list(filter(self.watches, tensors))):
            return
        moment, container = self._moment(site), _container(value)
        for tensor in dict.fromkeys(watched):
            serial, is_view = tensor.node.serial if tensor.node else None, tensor.base is not None
            self.events.append(
                Event(is_binding, moment, tensor.counter, serial, container, is_view)
            )

    def _moment(self, site: Site) -> Moment:
        return Moment(site, self.vm.frame.stack, self.vm.rounds, self.vm.steps)


def _container(value: Value) -> str | None:
    if known_tensor(value) is not None:
        return None
    if isinstance(value, tuple):
        kind, members = "tuple", list(value)
    elif isinstance(value, List):
        kind, members = value.kind, value.items
    elif isinstance(value, Instance) and value.contents and value.contents.kind == "tuple":
        kind, members = "named tuple", list(value.attributes.values())
    elif isinstance(value, Dict):
        kind, members = "dict", list(value.entries.values())
    else:
        return "nested"
    if kind == "list" and all(type(m) is tuple and _is_flat(m) for m in members):
        return "list of tuples"
    return kind if _is_flat(members) else "nested"


def _is_flat(members: Iterable[Value]) -> bool:
    return all(known_tensor(member) is not None for member in members)
