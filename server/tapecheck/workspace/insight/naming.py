"""Modules, weights and optimizers by the names that the user's code has for them at one place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import takewhile

from tapecheck.autograd.graph import Tensor, ancestry
from tapecheck.interpreter.machine import Frame, Machine, Scope
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Object, Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.torch.nested_values import MOST_NESTED_VALUES
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, is_parameter, parameters_of
from tapecheck.libraries.torch.tensor.value import value_of
from tapecheck.runs.attribute_paths import steps_from

MOST_PARTS = 4  # of one module that are named one by one
IN_PART = " (in part)"
Steps = tuple[str, ...]  # such as ("self", ".blocks", "[0]")


class Names:
    """The shortest way to each object from a frame, or else from the frames that called it."""

    def __init__(self, vm: Machine, frame: Frame, first: Mapping[str, Value] | None = None) -> None:
        """What can be reached from the expressions in `first` is named through them."""
        self._paths: dict[Value, Steps] = {}
        for variables in (first or {}, *_variables(frame)):
            self._search([((name,), value) for name, value in variables.items()])
        for module in [value for value in self._paths if isinstance(value, ModuleValue)]:
            self._name_weights_of(module)
        receiver = frame.receiver if frame.function and frame.function.owner else None
        steps, self._weights = vm.steps, dict[Value, frozenset[Tensor]]()
        for value in self._paths:
            if isinstance(value, Tensor):
                self._weights[value] = frozenset([value])
            elif isinstance(value, (ModuleValue, Unknown)) and value is not receiver:
                self._weights[value] = frozenset(parameters_of(vm, value))
        vm.steps = steps  # a replay must keep the times of its run
        self.trainable = {w for held in self._weights.values() for w in held if w.requires_grad}

    def _search(self, queue: list[tuple[Steps, Value]]) -> None:
        for path, value in queue:
            if len(self._paths) > MOST_NESTED_VALUES:
                return
            if isinstance(value, (Instance, List, Dict, Tensor, Unknown)):
                if value not in self._paths:
                    self._paths[value] = path
                    queue += [((*path, step), part) for step, part in steps_from(value)]

    def _name_weights_of(self, module: ModuleValue) -> None:
        """They are not known by a loop's variable, or by their places in some list."""
        for step, part in steps_from(module):
            if is_parameter(part) and not self._paths.get(part, ".")[-1].startswith("."):
                self._paths[part] = (*self._paths[module], step)
            elif isinstance(part, Tensor) and part.node and part.node.leaves.bit_count() == 1:
                # All that is kept of the weight in `nn.Parameter(...).to(...)` is what it gave.
                for weight in (node.leaf for node in ancestry([part.node])):
                    if weight is not None and weight.is_parameter:
                        self._paths.setdefault(value_of(weight), (*self._paths[module], step))

    def of(self, value: object) -> str | None:
        return (
            "".join(self._paths[value])
            if isinstance(value, Object) and value in self._paths
            else None
        )

    def covering(self, weights: set[Tensor]) -> list[str]:
        """The fewest names for these, leaving aside a module's frozen weights."""
        return list(_merged(*self._covering(weights)))

    def parts(self, weights: set[Tensor]) -> dict[str, Value]:
        """As `covering`, but however many they are, and each with what it names."""
        paths, in_part = self._covering(weights)
        values = {path: value for value, path in self._paths.items()}
        return {"".join(path) + IN_PART * (path in in_part): values[path] for path in paths}

    def _covering(self, weights: set[Tensor]) -> tuple[list[Steps], set[Steps]]:
        counted = self.trainable | weights
        return self._fewest(weights, lambda held: held & counted or held)

    def whole(self, weights: set[Tensor]) -> list[str]:
        """The largest modules that have no other weights."""
        return list(_merged(*self._fewest(weights, lambda held: held)))

    def weights_of(self, value: object) -> frozenset[Tensor]:
        return self._weights.get(value, frozenset()) if isinstance(value, Object) else frozenset()

    def frozen(self, called_since: int) -> set[Tensor]:
        """The weights of the modules that ran, and in which none needs a gradient."""
        ran = (
            v for v in self._weights if isinstance(v, ModuleValue) and v.called_at > called_since
        )
        held = (self._weights[module] for module in ran)
        return {w for own in held if not any(w.may_need_grad for w in own) for w in own}

    def _fewest(
        self, weights: set[Tensor], counted: Callable[[frozenset[Tensor]], frozenset[Tensor]]
    ) -> tuple[list[Steps], set[Steps]]:
        """With those of them that hold other weights too."""
        within = {v: own for v, held in self._weights.items() if (own := counted(held)) <= weights}
        left, chosen = set(weights), set()
        for value in sorted(within, key=lambda v: (-len(within[v]), len(self._paths[v]))):
            if not left.isdisjoint(within[value]):
                left -= within[value]
                chosen.add(value)
        in_part = set()
        for value in sorted(self._weights, key=lambda v: len(self._weights[v])):
            if not left.isdisjoint(self._weights[value]):
                left -= self._weights[value]
                in_part.add(self._paths[value])
        paths = [path for v, path in self._paths.items() if v in chosen or path in in_part]
        return paths, in_part


def _variables(frame: Frame) -> Iterator[Mapping[str, Value]]:
    """Nearest first. A caller's name that means something else here is the last resort."""
    meanings: dict[str, Value] = {}
    hidden: list[Mapping[str, Value]] = []
    own_self = next((s.names["self"] for s in _enclosing(frame.scope) if "self" in s.names), None)
    for scope in _scopes(frame):
        visible = {}
        for name, value in scope.names.items():
            if name == "self" and value is not own_self and isinstance(value, Instance):
                hidden.append({class_name(value): value})
            elif meanings.setdefault(name, value) is value:
                visible[name] = value
            else:
                hidden.append({name: value})
        yield visible
    yield from hidden


def class_name(instance: Instance) -> str:
    return instance.cls.name.rpartition(".")[2]


def _enclosing(scope: Scope | None) -> Iterator[Scope]:
    while scope is not None:
        yield scope
        scope = scope.parent


def _scopes(frame: Frame | None) -> Iterator[Scope]:
    while frame is not None:
        yield from _enclosing(frame.scope if frame.origin is USER else None)
        frame = frame.caller


def _merged(paths: list[Steps], in_part: set[Steps]) -> Iterator[str]:
    """Many parts of one module are told as that module."""
    groups: dict[Steps, list[Steps]] = {}
    for path in paths:
        groups.setdefault(path[: 1 + (path[0] == "self")], []).append(path)
    for group in groups.values():
        if len(group) > MOST_PARTS or not in_part.isdisjoint(group):
            shared = takewhile(lambda steps: len(set(steps)) == 1, zip(*group, strict=False))
            yield "".join(steps[0] for steps in shared) + IN_PART
        else:
            yield from map("".join, group)
