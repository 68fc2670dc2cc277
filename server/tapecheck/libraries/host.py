"""Gives the interpreter its libraries, and the meaning of unknown values."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from itertools import takewhile

from tapecheck.autograd.graph import ancestry
from tapecheck.autograd.tape import Tape
from tapecheck.interpreter.importing.namespaces import Namespace
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.containers import List, as_tuple, collect
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Model,
    Unknown,
    Value,
)
from tapecheck.libraries.opaque import unseen_code
from tapecheck.libraries.stdlib import copying, utilities
from tapecheck.libraries.stdlib.builtin_functions import is_instance
from tapecheck.libraries.stdlib.record_classes import finish_class
from tapecheck.libraries.stubs import loading
from tapecheck.libraries.torch import differentiation, grad_modes, optimizers, versions
from tapecheck.libraries.torch.nn import module_methods, module_tree
from tapecheck.libraries.torch.nn.layers import layer_class
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.operators.argument_matching import call_operator, unmeasured
from tapecheck.libraries.torch.state import (
    Runtime,
    as_tensor,
    cut_in,
    parts,
    plain,
    runtime,
    tensors_in,
)
from tapecheck.libraries.torch.tensor import factories, methods
from tapecheck.libraries.torch.tensor.conversions import DTYPES, DataType, Device, place_of
from tapecheck.source.module import Module

# What pasted fragments use without importing.
CONVENTIONAL_NAMES = {
    "torch": "torch",
    "nn": "torch.nn",
    "F": "torch.nn.functional",
    "optim": "torch.optim",
    "autograd": "torch.autograd",
    "Variable": "torch.autograd.Variable",
    "np": "numpy",
}
# Packages whose members are also reached through their submodules.
FLATTENED = ("torch.nn.functional", "torch.nn.init", "torch.nn.utils", "torch.nn", "torch.autograd")
NUMPY_CONVERSIONS = ("array", "asarray", "log", "log2", "log10", "exp", "sqrt", "abs", "isnan")
NUMPY_REDUCTIONS = (
    *("sum", "mean", "average", "std", "var", "median", "min", "max", "argmin", "argmax"),
    *("stack", "concatenate", "vstack", "hstack", "cumsum"),
)
# Only in these does torch derive from classes that we model.
TORCH_HIERARCHIES = tuple(
    f"torch.{name}."
    for name in ("nn", "ao", "jit", "optim", "distributed", "distributions", "autograd")
)
OPERATOR_PACKAGES = ("torch", "torch.nn.functional", "torch.linalg", "torch.fft")
PRETRAINED = ("torchvision.models.", "timm.create_model", "timm.models.create_model")


def _cuda_is_available(call: Call) -> Value:
    runtime(call.vm).cuda_is_optional = True
    return call.vm.library("tapecheck.has_cuda")


def _converting_to_array(takes_a_tensor: bool) -> Model:
    """NumPy's reductions hand a lone tensor back to torch, but convert those in a list."""

    def model(call: Call) -> Value:
        data = call.get(0)
        if takes_a_tensor or isinstance(data, (List, tuple)):
            for part in parts(data):
                if isinstance(part, methods.TensorValue):
                    runtime(call.vm).tape.note_hazard()
                    if part.needs_grad:
                        return methods.method("numpy")(Call(call.vm, [part], {}))
        return plain(cut_in(call.vm, data, "item"))

    return model


def _trainable(call: Call) -> Value:
    """A network that a library builds."""
    module_tree.weights_of(call.vm, result := Unknown())
    return result


def _registered(call: Call) -> Value:
    """`add_module` is evidence of a module."""
    if isinstance(module := call.get(0), Unknown):
        module_tree.weights_of(call.vm, module)
    return module


def _as_method(name: str) -> Model:
    def model(call: Call) -> Value:
        tensor = as_tensor(call.vm, call.get(0, "input"))
        return Unknown() if tensor is None else methods.method(name)(call.rest().after(tensor))

    return model


MODELS: dict[str, Model] = {
    **utilities.MODELS,
    **copying.MODELS,
    **differentiation.MODELS,
    **factories.MODELS,
    **grad_modes.MODELS,
    **module_methods.MODELS,
    **optimizers.MODELS,
    **versions.MODELS,
    **{f"torch.{name}": _as_method(name) for name in ("detach", "numel", "is_floating_point")},
    **dict.fromkeys(
        ("torch.jit.is_scripting", "torch.jit.is_tracing", "torch.compiler.is_compiling"),
        lambda call: False,
    ),
    **dict.fromkeys(("torch.save", "torch.equal", "torch.allclose"), lambda call: plain()),
    **{f"numpy.{name}": _converting_to_array(True) for name in NUMPY_CONVERSIONS},
    **{f"numpy.{name}": _converting_to_array(False) for name in NUMPY_REDUCTIONS},
    "tyro.cli": lambda call: call.vm.apply(
        call.get(0), Call(call.vm, [], {UNSEEN_ARGUMENTS: None})
    ),
    "torch.Size": lambda call: as_tuple(collect(call.vm, call.get(0, default=()))),
    "torch.cuda.is_available": _cuda_is_available,
    "torch.device": lambda call: Device(place_of(call.get(0))),
    "torch.is_tensor": lambda call: is_instance(
        call.vm, call.get(0), call.vm.library("torch.Tensor")
    ),
    "tapecheck.unknown": lambda call: Unknown(),
    "tapecheck.number": lambda call: plain(),
    "tapecheck.holds_graph": lambda call: any(
        tensor.needs_grad for tensor in tensors_in(call.get(0), instances=True)
    ),
    "tapecheck.registered": _registered,
    "tapecheck.trainable": _trainable,
    "tapecheck.repeat": lambda call: call.vm.repeat(
        partial(call.vm.call, call.get(0)), call.get(1)
    ),
    "tapecheck.is_seen": lambda call: not isinstance(call.get(0), Unknown),
}
CLASSES: dict[str, Callable[[Machine], Value]] = {
    "torch.nn.Module": module_methods.module_class,
    "torch.autograd.Function": differentiation.function_class,
}


class TorchHost:
    significant_names = re.compile(
        r"\w*backward|step|\w*grad|\w*[a-z]_|detach|inplace|\w+_graph|nn|train|eval|clear|forward"
    )

    def __init__(
        self, vm: Machine, ancestors: Callable[[str], tuple[str, ...]], tape_type: type[Tape]
    ) -> None:
        """`ancestors` gives the bases of a class in an installed library."""
        self.vm = vm
        self.runtime = Runtime(vm, methods.TensorValue, tape_type)
        self._ancestors = ancestors
        self._stubs: dict[Module, Namespace] = {}

    def has_history(self, value: Value) -> bool:
        held = tensors_in(value)
        return bool(held) and any(tensor.needs_grad for tensor in held)

    def looked_back(self, since: int) -> bool:
        recent = takewhile(lambda p: p.moment.time >= since, reversed(self.runtime.tape.passes))
        for node in ancestry(root for backward in recent for root in backward.roots):
            if node.leaf is None and node.real and node.moment.time < since:
                return True
        return False

    def member(self, full_name: str) -> Value:
        package, _, name = full_name.rpartition(".")
        if (model := MODELS.get(full_name)) is not None:
            return Builtin(model, full_name)
        if full_name in CLASSES:
            return CLASSES[full_name](self.vm)
        if full_name in utilities.CONSTANTS:
            return utilities.CONSTANTS[full_name]
        if full_name == "tapecheck.has_cuda":
            return Unknown()
        if (found := self._from_stub(full_name, name)) is not MISSING:
            return found
        if full_name.startswith("torch."):
            return self._torch_member(full_name, package, name)
        return Unknown(full_name)

    def _from_stub(self, full_name: str, name: str) -> Value:
        if (home := loading.home_of(full_name)) is None:
            return MISSING
        package, module = home
        if module not in self._stubs:
            self._stubs[module] = Namespace(module, package, hidden=True)
        return self._stubs[module].find(self.vm, name)

    def _torch_member(self, full_name: str, package: str, name: str) -> Value:
        if full_name == "torch.__version__":
            return versions.Version(versions.MEASURED)
        if package == "torch" and name in DTYPES:
            is_canonical = DTYPES[name] == name
            return DataType(name) if is_canonical else self.vm.library(f"torch.{DTYPES[name]}")
        if package == "torch.Tensor" and name in table.tensor_attribute_names():
            return Builtin(_as_method(name))
        if (operator := table.operator(full_name)) is not None:
            return Builtin(partial(call_operator, operator), full_name)
        if package == "torch.nn" and (layer := table.layer(name)) is not None:
            return layer_class(self.vm, layer)
        if package == "torch.nn.init":
            return Builtin(MODELS["torch.nn.init.*"])
        outer = next((p for p in FLATTENED if f"{package}.".startswith(f"{p}.")), package)
        if outer != package and not isinstance(
            found := self.vm.library(f"{outer}.{name}"), Unknown
        ):
            return found
        return Unknown(f"{outer}.{name}" if name.startswith("_") else full_name)

    def undefined(self, name: str) -> Value:
        return (
            self.vm.library(CONVENTIONAL_NAMES[name]) if name in CONVENTIONAL_NAMES else Unknown()
        )

    def library_bases(self, base: Unknown, defined: Iterable[str]) -> list[Value]:
        """An unseen base class, with the classes we model that it derives from."""
        package = base.name.partition(".")[0]
        is_plain_torch = package == "torch" and not base.name.startswith(TORCH_HIERARCHIES)
        if package in sys.stdlib_module_names or (is_plain_torch and "forward" not in defined):
            return [base]
        if "forward" in defined and "backward" not in defined:
            return [base, self.vm.library("torch.nn.Module")]
        for ancestor in self._ancestors(base.name)[1:] if base.name else ():
            if isinstance(modelled := self.vm.library(ancestor), Class):
                return [base, modelled]
        return [base]

    def finish_class(self, cls: Class) -> Class:
        return finish_class(self.vm, cls)

    def call_unknown(self, callee: Unknown, call: Call) -> Value:
        if not (name := callee.name):
            return unseen_code.call(callee, call)
        is_pretrained = name.startswith(PRETRAINED) and not name.endswith(("Weights", "transforms"))
        if is_pretrained or loading.builds_network(name):
            return _trainable(call)
        if name.startswith(("torch.nn.utils.parametrize.register", "torch.nn.utils.prune.")):
            module_methods.reparametrize(call)
        if name.rpartition(".")[0] in OPERATOR_PACKAGES:
            return unmeasured(self.vm, name.rpartition(".")[2], call.values)
        return unseen_code.call(callee, call)

    def unknown_attribute(self, owner: Unknown, name: str) -> Value:
        return unseen_code.attribute(self.vm, owner, name)

    def set_unknown_attribute(self, owner: Unknown, name: str, value: Value) -> bool:
        return unseen_code.set_attribute(self.vm, owner, name, value)

    def unknown_item(self, owner: Unknown, key: Value) -> Value:
        return unseen_code.item(self.vm, owner, key)

    def set_unknown_item(self, owner: Unknown, key: Value, value: Value) -> None:
        unseen_code.set_item(self.vm, owner, key, value)

    def operate_on_unknown(self, operand: Unknown, method: str, *others: Value) -> Value:
        return unseen_code.operate(self.vm, operand, method, *others)

    def part_of(self, whole: Unknown) -> Value:
        return unseen_code.part_of(self.vm, whole)

    def appended(self, container: List, value: Value) -> None:
        vm = self.vm
        if vm.rounds and not vm.frame.hidden and container.capacity is None:
            self.runtime.filled.setdefault(container, []).append(now := vm.now())
            for tensor in tensors_in(value):
                if tensor.node is not None and tensor.requires_grad:
                    self.runtime.appended.append((now, container, container.size(), tensor.node))

    def at_import_time(self, action: Callable[[], object]) -> None:
        tape = self.runtime.tape
        mode = tape.grad_enabled, tape.inference_at
        tape.grad_enabled, tape.inference_at = True, None
        try:
            action()
        finally:
            tape.grad_enabled, tape.inference_at = mode
