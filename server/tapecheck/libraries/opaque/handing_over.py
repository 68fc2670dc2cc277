"""What a gap touches: all that unseen code can reach from what it is given."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from tapecheck.autograd.graph import Tensor
from tapecheck.interpreter.execution.assignment import Deferred
from tapecheck.interpreter.importing.namespaces import Namespace
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.iterators import Cursor
from tapecheck.interpreter.values.objects import Bound, Builtin, Missing, Object, Unknown, Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.registry import Effect, effect_of
from tapecheck.libraries.torch import global_changes, syntax_clues
from tapecheck.libraries.torch.nested_values import MOST_NESTED_VALUES, parts, tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parts_of_network
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.usage_of_unknowns import usage_so_far
from tapecheck.source.summaries import summary_of

# The gaps that are given torch itself only to change it.
PATCHING = (gaps.UNSEEN_LIBRARY, gaps.UNSEEN_CALL, gaps.UNMODELLED)
VALUES_A_STEP = 8  # what the walk counts for in a run's budget


def library_behind(unknown: Unknown) -> str:
    """The member of a library that it is, or that it was got from."""
    origin = unknown.gap.origin if unknown.gap else None
    return origin.subject if origin and origin.kind is gaps.UNSEEN_LIBRARY else unknown.name


def only_reads(unknown: Unknown) -> bool:
    """A library's loader, such as `pickle.load`, can give any object."""
    name = library_behind(unknown)
    is_loaded = not unknown.name and name.rpartition(".")[2] in ("load", "loads")
    return effect_of(name) is not Effect.ANY and not is_loaded


def hand_over(vm: Machine, gap: Gap, values: Iterable[Value], for_effect: bool = True) -> None:
    """`for_effect`: its result is not used, so it is likely to change something."""
    given = list(values)
    if gap.kind in PATCHING and any(map(global_changes.can_be_patched, given)):
        global_changes.note_change(vm)
    _Handing(vm, gap, for_effect).reach(given)


class _Handing:
    def __init__(self, vm: Machine, gap: Gap, for_effect: bool) -> None:
        self.vm = vm
        self.state = runtime(vm)
        self.gap = gap
        self.for_effect = for_effect
        self._without_graphs: dict[int, Value] = {}  # by their ids
        self.names: set[str] = set()  # the strings that it is given, which may name attributes

    def reach(self, values: Iterable[Value]) -> None:
        pending, seen = list(values), dict[int, Value]()
        self.names.update(value for value in pending if isinstance(value, str))
        while pending:
            if isinstance(value := pending.pop(), (Object, tuple)) and id(value) not in seen:
                seen[id(value)] = value
                pending += self._touch(value)
            if len(seen) == MOST_NESTED_VALUES:
                self.vm.gap(gaps.DETAIL_LIMIT, f"{MOST_NESTED_VALUES:,} values within an argument")
                break
        self.vm.steps += len(seen) // VALUES_A_STEP

    def _touch(self, value: Value) -> Iterable[Value]:
        """Gives what can be reached from it."""
        if isinstance(value, tuple):
            return value
        if isinstance(value, Tensor):
            self._touch_tensor(value)
        elif isinstance(value, Unknown):
            known = usage_so_far(value)
            inside: list[Value] = [known.tensor, known.weights] if known else []
            inside += [part for _, part in parts_of_network(value)]
            self.state.training.lose_track(known.parameters if known else [], self.gap)
            return [*inside, *_wholes(value)] if self.for_effect else inside
        elif isinstance(value, (List, Dict)):
            return self._touch_container(value)
        elif isinstance(value, Instance):
            return [*self._touch_instance(value), *_overrides(value)]
        elif isinstance(value, Cursor):
            return value.sources()
        elif isinstance(value, Class):
            self._touch_class(value)
        elif isinstance(value, Namespace) and value.origin is USER:
            return self._touch_variables(value.scope.names)
        elif isinstance(value, Bound):
            return value.function, value.receiver
        elif isinstance(value, Builtin):
            return value.functions
        elif isinstance(value, Function) and value.namespace.origin is USER:
            return list(self._touch_function(value))
        return ()

    def _touch_class(self, cls: Class) -> None:
        """Its methods may be wrapped or replaced: any by Python's reflection, else those named."""
        cls.gap = self.gap
        for name, method in cls.attributes.items():
            if isinstance(method, Function) and method.namespace.origin is USER:
                if self.gap.kind in (gaps.UNMODELLED, gaps.COMPUTED_NAME):
                    method.decorated_by = (self.gap._replace(kind=gaps.UNSEEN_CONTEXT),)
                elif name in self.names:
                    self.state.lasting_gaps.setdefault(self.gap, self.vm.steps)

    def _touch_variables(self, names: dict[str, Value]) -> list[Value]:
        """Of one of the user's modules."""
        values = list(names.values())
        for name, value in names.items():
            if any(tensor.node and tensor.needs_grad for tensor in tensors_in(value)):
                names[name] = Unknown(gap=self.gap)
        return values

    def _touch_tensor(self, tensor: Tensor) -> None:
        self.state.tape.expose(tensor, self.gap)
        if tensor.gradient is not None or tensor.is_parameter:
            self.state.training.lose_track([tensor], self.gap)
        if tensor.is_parameter:
            tensor.dtype = tensor.device = None
        elif self.for_effect:
            tensor.shape = None

    def _touch_container(self, container: List | Dict) -> list[Value]:
        items = list(container.items if isinstance(container, List) else container.entries.values())
        if self._holds_a_graph(container):
            container.forget()
        elif self.for_effect:
            container.leave_out(None)
            if isinstance(container, List) and not container.items:
                container.is_ordered = False  # it may be added to at any time
            if isinstance(container, Dict):
                switches = (k for k, v in container.entries.items() if _is_a_switch(resolve(v)))
                container.entries.update({key: Unknown(gap=self.gap) for key in switches})
        return items

    def _holds_a_graph(self, container: List | Dict) -> bool:
        """If it holds none, neither do the containers within it."""
        if id(container) in self._without_graphs:
            return False
        if any(tensor.node is not None and tensor.needs_grad for tensor in tensors_in(container)):
            return True
        self._without_graphs.update((id(part), part) for part in parts(container))
        return False

    def _touch_instance(self, instance: Instance) -> list[Value]:
        attributes = instance.attributes
        if any(_is_a_method(instance.cls.find(name)) for name in self.names):
            self.state.lasting_gaps.setdefault(self.gap, self.vm.steps)  # it may be replaced
        if "param_groups" in attributes:  # an optimizer is asked to step or to clear, not to freeze
            self.state.training.lose_track(tensors_in(attributes["param_groups"]), self.gap)
            return []
        instance.gap, instance.stale = self.gap, set(attributes)
        instance.is_open |= self.for_effect
        forget_graphs(instance, self.gap)
        if isinstance(instance, ModuleValue):
            hooks = *instance.hooks_before, *instance.hooks_after, *instance.backward_hooks
            return [
                *(member for _, member in instance.members()),
                *(hook.function for hook in hooks),
            ]
        return [*attributes.values(), instance.contents]

    def _touch_function(self, function: Function) -> Iterator[Value]:
        """It may be called: it reaches the variables that it names, and may assign some."""
        summary = summary_of(site := function.signature.site)
        if syntax_clues.may_cure(site):  # and at any later time
            self.state.lasting_gaps.setdefault(self.gap, self.vm.steps)
        assigned = {
            name
            for node in (
                ast.walk(function.node) if {ast.Global, ast.Nonlocal} & summary.kinds else ()
            )
            if isinstance(node, (ast.Global, ast.Nonlocal))
            for name in node.names
        }
        for name, scope in function.outer_variables():
            if not isinstance(scope.names[name], Deferred):
                yield scope.names[name]
                if name in assigned:
                    scope.names[name] = Unknown(gap=self.gap)


def _is_a_switch(value: Value) -> bool:
    return value is None or type(value) is bool


def _is_a_method(value: Value | Missing) -> bool:
    return isinstance(value, (Function, Builtin))


def _overrides(instance: Instance) -> list[Value]:
    """The methods of a subclass of an unseen class, which that class may call."""
    if not instance.cls.is_open or isinstance(instance, ModuleValue):
        return []
    return [m for name, m in instance.cls.attributes.items() if name != "__init__"]


def forget_graphs(instance: Instance, gap: Gap) -> None:
    """Unseen code may have cleared or detached the computed tensors that it keeps."""
    for name, held in instance.attributes.items():
        if name != "_members" and any(t.node and t.needs_grad for t in tensors_in(held)):
            instance.attributes[name] = Unknown(gap=gap)


def _wholes(part: Unknown) -> Iterator[Value]:
    """What it may be a part of, such as the module of which it is some parameter."""
    while part.formula.operation in ("attribute", "part", "choice", "item", "call"):
        if not isinstance(whole := part.formula.subject, Unknown):
            if part.formula.operation != "call":
                yield whole
            return
        yield from [known.weights] if (known := usage_so_far(whole)) else []
        part = whole


def hand_over_wholes(vm: Machine, part: Unknown) -> None:
    """Something inside a module or a container was changed, and we cannot tell how much."""
    if wholes := [whole for whole in _wholes(part) if whole is not None]:
        hand_over(vm, vm.gap(gaps.COMPUTED_NAME, cause=part.gap), wholes, for_effect=False)
