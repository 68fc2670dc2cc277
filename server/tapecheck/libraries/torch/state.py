"""The state that torch keeps during one run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tapecheck.autograd.facts import Failure
from tapecheck.autograd.graph import Cut, Node, Pass, Tensor
from tapecheck.autograd.tape import Tape
from tapecheck.autograd.training import Training
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Raised, Unknown, Value

MOST_NESTED_VALUES = 4096
HOLDERS = (tuple, List, Dict, Instance)


class Runtime:
    def __init__(self, vm: Machine, tensor_type: type[Tensor], tape_type: type[Tape]) -> None:
        self.vm = vm
        self.tape = tape_type(tensor_type, vm.now, self._on_failure, vm.tick)
        self.training = Training(self.tape, lambda moment: moment.sites)
        self.around_operations: Callable[[Any], Value] | None = None  # runs each measured one
        self.sees_whole_program = True  # the run began at the top of a script
        self.assumed_input = 0  # the leaf behind the input that we made up for a `forward`
        self.input_may_be_data = False  # that module has layers, so it may be a whole model
        self.unplaced_optimizers: set[Unknown] = set()  # unseen ones that stepped, owning nothing
        # Each with whether a pass calls it, and its arguments before the gradient.
        self.backward_hooks: list[tuple[Callable[[Pass], bool], Value, tuple[Value, ...]]] = []
        self.autocast = False
        self.cuda_is_optional = False  # the program asked whether it has a GPU
        self.default_dtype: str | None = "float32"
        self.default_device: object = "cpu"
        self.appended: list[tuple[Moment, List, int, Node]] = []  # graphs that loops put in lists
        self.filled: dict[List, list[Moment]] = {}  # all lists that loops append to
        self.sums: list[Node] = []  # additions made in loops
        self.built_in_loops: set[tuple[int, str]] = set()  # layers, by depth and text
        self.buffer_names: set[str] = set()  # all that any module has registered
        self.explicit_retains: list[Pass] = []
        self.unguessed: set[Failure] = set()  # met before the run guessed or skipped anything

    def _on_failure(self, failure: Failure) -> None:
        chooser = self.vm.chooser
        if not (chooser.has_guessed or chooser.doubts_defaults or self.vm.has_left_items_out):
            self.unguessed.add(failure)
        if any("RuntimeError" in names for names in self.vm.catching):
            raise Raised(Unknown("builtins.RuntimeError"))


def runtime(vm: Machine) -> Runtime:
    host: Any = vm.host
    state: Runtime = host.runtime
    return state


@dataclass(eq=False, slots=True)
class Shadow:
    """What the use of an unknown value has told us about it."""

    tensor: Tensor | None = None  # what it is, should it be a tensor
    is_tensor: bool = False
    was_operand: bool = False  # so a tensor or a number
    is_plain: bool = False  # a number or an array, which cannot carry a graph
    cut: Cut | None = None
    weights: Tensor | None = None  # of a trainable module
    parameters: list[Tensor] = field(default_factory=list)  # of a possible optimizer
    methods: set[str] = field(default_factory=set)  # those that were called on it


def shadow(unknown: Unknown) -> Shadow:
    if unknown.shadow is None:
        unknown.shadow = Shadow()
    found: Shadow = unknown.shadow
    return found


def plain(cut: Cut | None = None, unknown: Unknown | None = None) -> Unknown:
    unknown = unknown or Unknown()
    unknown.shadow = Shadow(is_plain=True, cut=cut)
    return unknown


def is_plain(value: Value) -> bool:
    return type(value) is Unknown and value.shadow is not None and value.shadow.is_plain


def known_tensor(value: Value) -> Tensor | None:
    """The tensor that a value is, or that it is if it is one."""
    if type(value) is Unknown:
        return value.shadow.tensor if value.shadow else None
    return value if isinstance(value, Tensor) else None


def as_tensor(vm: Machine, value: Value) -> Tensor | None:
    """The tensor for a value that stands where a tensor may."""
    if not isinstance(value, Unknown):
        return value if isinstance(value, Tensor) else None
    known = shadow(value)
    known.was_operand = True
    if known.tensor is None and not known.is_plain and not value.name:
        known.tensor = runtime(vm).tape.unseen_tensor()
    return known.tensor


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


def tensors_in(value: Value, instances: bool = False) -> list[Tensor]:
    if type(value) is Unknown or not isinstance(value, HOLDERS):
        return [] if (tensor := known_tensor(value)) is None else [tensor]
    return [t for part in parts(value, instances) if (t := known_tensor(part)) is not None]


def cut_in(vm: Machine, value: Value, reason: str) -> Cut | None:
    """The cut made by taking only the numbers out of a value."""
    tensors, inherited = [], None
    for part in parts(value):
        if (tensor := known_tensor(part)) is not None:
            tensors.append(tensor)
        if inherited is None and is_plain(part):
            inherited = part.shadow.cut
    return runtime(vm).tape.cut_from(tensors, reason) or inherited
