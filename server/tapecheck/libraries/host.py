"""Gives the interpreter its libraries, and the meaning of unknown values."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import takewhile
from pathlib import Path

from tapecheck.autograd.graph import ancestry
from tapecheck.autograd.tape import Tape
from tapecheck.interpreter.importing.namespaces import Namespace
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Missing,
    Model,
    Object,
    Option,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import USER, Origin
from tapecheck.libraries import numpy_functions
from tapecheck.libraries.configs import members as configuration_members
from tapecheck.libraries.installed.following import Follower
from tapecheck.libraries.installed.loading import Packages
from tapecheck.libraries.opaque import handing_over, networks, unseen_code
from tapecheck.libraries.registry import Policy, library_of
from tapecheck.libraries.stdlib import members as standard_members
from tapecheck.libraries.stdlib import name_guessing, process
from tapecheck.libraries.stdlib.argparse_subclasses import give_parser_methods
from tapecheck.libraries.stdlib.record_classes import finish_class
from tapecheck.libraries.stubs import intrinsics, loading
from tapecheck.libraries.torch import global_changes, members, syntax_clues
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.operators.argument_matching import unmeasured
from tapecheck.libraries.torch.state import Runtime, Surroundings
from tapecheck.libraries.torch.tensor import methods
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import is_graphless
from tapecheck.source.installed_packages import Libraries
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
# Only in these does torch derive from classes that we model.
TORCH_HIERARCHIES = tuple(
    f"torch.{name}."
    for name in ("nn", "ao", "jit", "optim", "distributed", "distributions", "autograd")
)
MODELS: dict[str, Model] = {
    **standard_members.MODELS,
    **configuration_members.MODELS,
    **intrinsics.MODELS,
    **members.MODELS,
    **numpy_functions.MODELS,
}


class TorchHost:
    disjoint_classes = frozenset(
        {"torch.Tensor", *(f"builtins.{n}" for n in ("list", "tuple", "dict", "str", "float"))}
    )

    def __init__(
        self,
        vm: Machine,
        surroundings: Surroundings,
        installed: Libraries,
        tape_type: type[Tape[TensorValue]],
    ) -> None:
        self.vm = vm
        self.runtime = Runtime(vm, surroundings, methods.ModelledTensor, tape_type)
        self._installed = installed
        self._packages = Packages(vm, installed.code)
        self._follower = Follower(vm, self._packages)
        self._stubs: dict[Module, Namespace] = {}

    @property
    def is_recording(self) -> bool:
        return self.runtime.tape.recording

    def has_history(self, value: Value) -> bool:
        held = tensors_in(value)
        return bool(held) and any(tensor.needs_grad for tensor in held)

    def is_computed_data(self, unknown: Unknown) -> bool:
        return self.vm.frame.origin is USER and is_graphless(unknown)

    def looked_back(self, since: int) -> bool:
        recent = takewhile(lambda p: p.moment.time >= since, reversed(self.runtime.tape.passes))
        for node in ancestry(root for backward in recent for root in backward.roots):
            if node.leaf is None and node.real and node.moment.time < since:
                return True
        return False

    def is_significant(self, name: str) -> bool:
        return syntax_clues.is_significant(name)

    def hand_over(self, gap: Gap, values: Iterable[Value]) -> None:
        handing_over.hand_over(self.vm, gap, values)

    def note_import(self, path: Path) -> None:
        global_changes.note_import(self.vm, path)

    def is_harmless(self, unknown: Unknown) -> bool:
        return not (unknown.name or unknown.gap) or handing_over.only_reads(unknown)

    def imported_by_library(self, importer: Namespace, module: str, level: int, name: str) -> Value:
        return self._packages.imported(importer, module, level, name)

    def call_installed(self, function: Function, call: Call) -> Value:
        return self._follower.call(function, call)

    def guess_key(self, key: Unknown | Option, entries: Mapping[Value, Value]) -> str | None:
        self.vm.steps += len(entries) // 8
        if isinstance(key, Unknown):
            return name_guessing.guess(self.vm, key, name_guessing.among_values(entries))
        name_guessing.offer(self.vm, key, name_guessing.among_values(entries))
        return key

    def member(self, full_name: str) -> Value:
        if (model := MODELS.get(full_name)) is not None:
            return Builtin(model, full_name)
        if library_of(full_name)[1].policy is Policy.OPAQUE:
            return Unknown(full_name)
        if (found := process.member(self.vm, full_name)) is not MISSING:
            return found
        if full_name in standard_members.CONSTANTS:
            return standard_members.CONSTANTS[full_name]
        if (found := self._from_stub(full_name)) is not MISSING:
            return found
        is_torch = full_name.startswith("torch.")
        return members.member(self.vm, full_name) if is_torch else Unknown(full_name)

    def _from_stub(self, full_name: str) -> Value | Missing:
        if (home := loading.home_of(full_name)) is None:
            return MISSING
        package, module = home
        if module not in self._stubs:
            self._stubs[module] = Namespace(module, package, origin=Origin.STUB)
        return self._stubs[module].find(self.vm, full_name.rpartition(".")[2])

    def undefined(self, name: str) -> Value:
        unknown = self.vm.unknown(gaps.UNDEFINED_NAME, name)
        return self.vm.library(CONVENTIONAL_NAMES[name]) if name in CONVENTIONAL_NAMES else unknown

    def library_bases(self, base: Unknown, defined: Iterable[str]) -> list[Value]:
        """An unseen base class, with the classes we model that it derives from."""
        package = base.name.partition(".")[0]
        is_plain_torch = package == "torch" and not base.name.startswith(TORCH_HIERARCHIES)
        if package in sys.stdlib_module_names or (is_plain_torch and "forward" not in defined):
            return [base]
        if isinstance(followed := self._packages.worth_following(base.name), Class):
            return [followed]
        if "forward" in defined and "backward" not in defined:
            return [base, self.vm.library("torch.nn.Module")]
        for ancestor in self._installed.ancestors(base.name)[1:] if base.name else ():
            if isinstance(modelled := self.vm.library(ancestor), Class):
                return [base, modelled]
        return [base]

    def finish_class(self, cls: Class) -> Class:
        give_parser_methods(cls)
        return finish_class(self.vm, cls)

    def call_unknown(self, callee: Unknown, call: Call) -> Value:
        if not (name := callee.name):
            return unseen_code.call(callee, call)
        if global_changes.is_a_switch(name):
            global_changes.note_change(self.vm, name)
        if (followed := self._follower.call_by_name(name, call)) is not MISSING:
            return followed
        if networks.builds_network(name):
            return networks.network(self.vm, name)
        if name.rpartition(".")[0] in members.OPERATOR_PACKAGES:
            if "requires_grad" in call.keywords:  # `asarray` sets it on its argument
                self.vm.unmodelled(*call.args)
            return unmeasured(self.vm, name.rpartition(".")[2], call.values)
        return unseen_code.call(callee, call)

    def unknown_attribute(self, owner: Unknown, name: str) -> Value:
        return unseen_code.attribute(self.vm, owner, name)

    def set_unknown_attribute(self, owner: Unknown, name: str, value: Value) -> bool:
        return unseen_code.set_attribute(self.vm, owner, name, value)

    def unknown_item(self, owner: Unknown, key: Value) -> Value:
        if owner.name.endswith(".__dict__"):
            module = self.vm.library(owner.name.removesuffix(".__dict__"))
            return self.vm.call(self.vm.library("builtins.getattr"), module, key)
        if owner.name and isinstance(key, str):
            if isinstance(table := self._packages.table(owner.name), Object):
                return table.item(self.vm, key)
        return unseen_code.item(self.vm, owner, key)

    def set_unknown_item(self, owner: Unknown, key: Value, value: Value) -> None:
        unseen_code.set_item(self.vm, owner, key, value)

    def operate_on_unknown(self, operand: Unknown, method: str, *others: Value) -> Value | Missing:
        return unseen_code.operate(self.vm, operand, method, *others)

    def part_of(self, whole: Unknown) -> Value:
        return unseen_code.part_of(self.vm, whole)

    def appended(self, container: List, value: Value) -> None:
        vm = self.vm
        if vm.rounds and vm.frame.origin is USER and container.capacity is None:
            self.runtime.filled.setdefault(container, []).append(now := vm.now())
            for tensor in tensors_in(value):
                if tensor.node is not None and tensor.requires_grad:
                    self.runtime.appended.append((now, container, container.size(), tensor.node))

    def at_import_time(self, action: Callable[[], object]) -> None:
        tape = self.runtime.tape
        mode = tape.grad_enabled, tape.inference_at
        tape.grad_enabled, tape.inference_at = True, None
        known = len(tape.facts)
        try:
            action()
        finally:
            del tape.facts[known:]  # it runs in part, so only that file's own run can tell
            tape.grad_enabled, tape.inference_at = mode
