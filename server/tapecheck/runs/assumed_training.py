"""The training that we assume around a method whose caller we cannot see."""

from __future__ import annotations

import ast

from tapecheck.autograd import engine
from tapecheck.interpreter import limits
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.loops import Loop, Round
from tapecheck.interpreter.values.classes import EMPTY_BASES, Class, Instance
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.iterators import Counting
from tapecheck.interpreter.values.objects import MISSING, UNSEEN_ARGUMENTS, Call, Unknown, Value
from tapecheck.libraries.torch import custom_backwards
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import usage
from tapecheck.runs.other_methods import OtherMethods

# A framework's model defines this method on the base classes whose hooks it calls in a loop.
DRIVER = "_tapecheck_train"


def run_by_framework(vm: Machine, instance: Instance, method: str) -> bool:
    if method not in ("training_step", "compute_loss") or instance.cls.find(DRIVER) is MISSING:
        return False
    if any(
        name and name.rpartition(".")[2] not in EMPTY_BASES for name in instance.cls.foreign_bases
    ):
        return False  # an unseen base may override the hooks, and reset state between steps
    vm.call_method(instance, DRIVER)
    return True


def run_in_a_loop(vm: Machine, instance: Instance, name: str, method: Function) -> None:
    """Call it again and again on one object, unless it holds a training loop of its own.

    That is run once more only if it counts its calls, as one that learns task after task does.
    """
    others, passes = OtherMethods(vm, instance, name), runtime(vm).tape.passes
    others.set_up()
    vm.chooser.guesses.add(method.node)  # it may be called only once
    marker = Round(method.signature.site, vm.steps, 0)
    loop = Loop(vm, Counting(0, 1, limits.ASSUMED_LENGTH), marker)
    with loop as calls:
        for number in calls:
            before = len(passes)
            others.doubt_what_they_change()
            for backward in passes[-1:]:  # its caller may clear the gradients
                runtime(vm).training.lose_track(backward.reached)
            vm.node, vm.module = method.node, method.namespace.module
            vm.apply(vm.attribute(instance, name), Call(vm, [], {UNSEEN_ARGUMENTS: None}))
            if any(len(each.moment.rounds) > 1 for each in passes[before:]):
                if number or not loop.may_turn_by(instance.attributes):
                    break
                others.forget_graphs()


def run_forward(vm: Machine, module: Instance, forward: Value) -> None:
    """Call it on a hidden layer's output, and differentiate all that it returns.

    In a run that is known to fail, it is called twice, since it may keep a graph for the next call.
    """
    if not isinstance(module, ModuleValue):
        return
    state, source, place = runtime(vm), _assumed_source(vm), vm.site
    state.input_may_be_data = any(parameters_of(vm, child) for _, child in module.children())

    def train_once() -> None:
        first = Unknown()
        given = usage(first).tensor = state.tape.tensor()
        if (node := state.tape.follow(given, "input", [source])) is not None:
            node.frees = state.is_known_to_fail
        _differentiate(vm, vm.apply(forward, Call(vm, [first], {UNSEEN_ARGUMENTS: None})))

    if not state.is_known_to_fail:
        train_once()
        return
    vm.chooser.guesses.add(place.node)  # its caller may reset it between two calls
    with Loop(vm, Counting(0, 1, 2), Round(place, vm.steps, 0)) as calls:
        for _ in calls:
            vm.module, vm.node = place
            train_once()


def run_custom_function(vm: Machine, cls: Class) -> None:
    """Apply it to inputs that may all be tensors, if their number is beyond doubt."""
    node = cls.definition and cls.definition.node
    if not isinstance(node, ast.ClassDef) or not (count := custom_backwards.input_count(node)):
        return
    tape, source = runtime(vm).tape, _assumed_source(vm)
    inputs = [Unknown() for _ in range(count)]
    for each in inputs:
        given = usage(each).tensor = tape.tensor()
        tape.follow(given, "input", [source])
    _differentiate(vm, vm.call_method(cls, "apply", *inputs))


def _assumed_source(vm: Machine) -> TensorValue:
    state = runtime(vm)
    source = state.tape.tensor()
    source.requires_grad = True
    state.tape.note_leaf(source)
    state.assumed_input = state.training.mask([source])
    return source


def _differentiate(vm: Machine, result: Value) -> None:
    state, tape = runtime(vm), runtime(vm).tape
    outputs = [tensor for tensor in tensors_in(result, instances=True) if tensor.needs_grad]
    if outputs and (current := engine.start_pass(tape, outputs, False, False, False, "backward")):
        engine.backward(tape, current)
        state.training.note_pass(current)
