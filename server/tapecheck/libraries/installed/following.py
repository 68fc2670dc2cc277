"""Calls from the user's code into installed source.

The source is followed as far as it goes smoothly and the budget lasts. Otherwise the library is
what it would be if it were not installed: unseen code.
"""

from __future__ import annotations

from tapecheck.interpreter import limits
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Call,
    Missing,
    Raised,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import INSTALLED
from tapecheck.libraries.installed.loading import Packages
from tapecheck.libraries.opaque import networks, unseen_code
from tapecheck.libraries.torch.nested_values import parts, tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of
from tapecheck.libraries.torch.state import runtime

# Functions that look a builder up by its name, each with the module that exports the builders.
FACTORIES = {
    "timm.create_model": "timm.models",
    "timm.models.create_model": "timm.models",
    "torchvision.models.get_model": "torchvision.models",
}
FACTORY_SETTINGS = frozenset(
    {"model_name", "name", "checkpoint_path", "cache_dir", "scriptable", "exportable", "no_jit"}
)
# After one of these, what the library built or computed may lack a part.
MISHAPS = (
    *(gaps.RAISED, gaps.PYTHON_ERROR, gaps.MISSING_ATTRIBUTE, gaps.UNDEFINED_NAME),
    *(gaps.SHORTENED_LOOP, gaps.DETAIL_LIMIT, gaps.LIMIT),
)
BUDGET = f"{limits.INSTALLED_STEPS:,} steps in installed libraries"


class Follower:
    def __init__(self, vm: Machine, packages: Packages) -> None:
        self.vm = vm
        self.packages = packages
        self._entered_at: int | None = None
        self._mishaps_before_building: int | None = None

    def call_by_name(self, full_name: str, call: Call) -> Value | Missing:
        """MISSING if it is not installed, or is not worth following."""
        target, given = _through_factory(full_name, call)
        if (callee := self.packages.worth_following(target)) is None:
            return MISSING
        wraps = any(map(_is_worked_on, parts(tuple(call.values))))
        if isinstance(callee, Function) and wraps:
            return MISSING  # no builder
        vm, mishaps, facts = self.vm, self._mishaps(), runtime(self.vm).tape.facts
        known = len(facts)
        made = self._build(callee, given)
        if isinstance(made, Instance) and self._mishaps() == mishaps:
            if isinstance(callee, Class) or isinstance(made, ModuleValue):
                return made
        del facts[known:]
        has_weights = (
            bool(parameters_of(vm, made))
            if isinstance(made, ModuleValue)
            else isinstance(callee, Class) and callee.instance_type is ModuleValue
        )
        return networks.network(vm, full_name) if has_weights and not wraps else MISSING

    def _build(self, callee: Class | Function, call: Call) -> Value:
        if self.vm.installed_steps > limits.INSTALLED_STEPS:
            return self.vm.unknown(gaps.DETAIL_LIMIT, BUDGET)
        outer, self._mishaps_before_building = self._mishaps_before_building, self._mishaps()
        try:
            return callee.call(call)
        finally:
            self._mishaps_before_building = outer

    def call(self, function: Function, call: Call) -> Value:
        """A call that has begun may overrun the budget, by as much again."""
        vm = self.vm
        spent = vm.installed_steps
        if self._entered_at is not None:
            spent += vm.steps - self._entered_at - limits.INSTALLED_STEPS
        if spent > limits.INSTALLED_STEPS:
            return _call_unseen(function, call, vm.gap(gaps.DETAIL_LIMIT, BUDGET))
        if vm.frame.origin is INSTALLED and self._entered_at is not None:
            if self._mishaps_before_building not in (None, self._mishaps()):
                raise Raised(Unknown(), vm.site)  # what it builds is going to be thrown away
            return function.call(call, is_admitted=True)
        if _has_no_seen_input(function, call):
            return _call_unseen(function, call, vm.gap(gaps.UNSURE_LIBRARY))
        return self._enter(function, call)

    def _enter(self, function: Function, call: Call) -> Value:
        vm = self.vm
        outer, began, mishaps = self._entered_at, vm.steps, self._mishaps()
        under, doubts = vm.under, vm.installed_doubts
        self._entered_at = began if outer is None else outer
        try:
            result = function.call(call, is_admitted=True)
        except (Raised, RecursionError):  # likelier for what we could not see than for a fault
            vm.gap(gaps.RAISED)
            result = _call_unseen(function, call, vm.gap(gaps.UNSURE_LIBRARY))
        finally:
            self._entered_at, vm.under = outer, under
            vm.installed_steps += vm.steps - began if outer is None else 0
        if vm.installed_doubts != doubts or self._mishaps() != mishaps:
            self._doubt(function, call, result, began)
        if self._mishaps() != mishaps and isinstance(receiver := call.get(0), Instance):
            receiver.is_open |= function.attributes["__name__"] == "__init__"
        return result

    def _mishaps(self) -> int:
        counts = self.vm.gaps.counts
        return sum(counts[kind] for kind in MISHAPS if kind in counts)

    def _doubt(self, function: Function, call: Call, result: Value, began: int) -> None:
        """What it built or changed, and whether its result needs gradients, hang on a guess."""
        vm, gap = self.vm, self.vm.gap(gaps.UNSURE_LIBRARY)
        tape, owner = runtime(vm).tape, call.get(0, default=None)
        for tensor in tensors_in(result) if tape.recording else ():
            if not tensor.may_need_grad and not any(tensor is given for given in call.values):
                tape.expose(tensor, gap)
        if (name := function.attributes["__name__"]) != "forward":
            others = call.values[name == "__init__" :]
            vm.host.hand_over(gap, [each for each in others if isinstance(each, ModuleValue)])
        children = [child for _, child in owner.children()] if type(owner) is ModuleValue else []
        for made in (result, *children):
            if isinstance(made, ModuleValue) and not made.predates(began):
                made.doubt_settings(gap)


def _through_factory(full_name: str, call: Call) -> tuple[str, Call]:
    name = call.get(0, "name" if "name" in call.keywords else "model_name")
    if full_name not in FACTORIES or not isinstance(name, str):
        return full_name, call
    given: dict[str, Value] = {
        k: v for k, v in call.keywords.items() if v is not None and k not in FACTORY_SETTINGS
    }
    return f"{FACTORIES[full_name]}.{name.partition('.')[0]}", Call(call.vm, call.args[1:], given)


def _is_worked_on(value: Value) -> bool:
    return isinstance(value, ModuleValue) or any(t.needs_grad for t in tensors_in(value))


def _has_no_seen_input(function: Function, call: Call) -> bool:
    """As in `model(**batch)`, where the inputs that are there decide what it computes."""
    is_forward = function.attributes["__name__"] == "forward"
    return is_forward and len(call.args) == 1 and UNSEEN_ARGUMENTS in call.keywords


def _call_unseen(function: Function, call: Call, gap: Gap) -> Value:
    vm, owner, name = call.vm, call.get(0, default=None), function.attributes["__name__"]
    if isinstance(owner, ModuleValue) and name == "forward":
        return unseen_code.call_module(Unknown(gap=gap), call.rest(), gap, parameters_of(vm, owner))
    if isinstance(owner, ModuleValue) and name == "__init__":
        owner.is_open = True
        owner.attributes["unseen parts"] = networks.network(vm, "")
        return None
    return vm.host.call_unknown(Unknown(gap=gap), call)
