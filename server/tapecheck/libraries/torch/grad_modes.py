"""Grad modes and autocast, as context managers, decorators and plain calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.iterators import Generating
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    BuiltinMethod,
    Call,
    Model,
    Object,
    Unknown,
    Value,
    function_of,
    wrapped_by,
)
from tapecheck.libraries.torch.state import runtime


class Mode(Object):
    """Sets those of the three modes that are not None."""

    def __init__(
        self,
        vm: Machine,
        grad: bool | None = None,
        inference: bool | None = None,
        autocast: bool | None = None,
    ) -> None:
        self.runtime = runtime(vm)
        self.created = vm.now()
        self.grad, self.inference, self.autocast = grad, inference, autocast
        self._outer: list[tuple[bool, Moment | None, Moment | None, bool]] = []
        self.doubt: Gap | None = None  # we only guessed what it switches to
        self.is_entered_early = False  # `set_grad_enabled` acts as soon as it is called

    def enter(self) -> None:
        if self.is_entered_early:
            self.is_entered_early = False
            return
        state, tape = self.runtime, self.runtime.tape
        self._outer.append((tape.grad_enabled, tape.mode_set_at, tape.inference_at, state.autocast))
        if self.doubt is not None:
            state.vm.under += (self.doubt,)
        if self.grad is not None:
            tape.grad_enabled, tape.mode_set_at = self.grad, self.created
        if self.inference is not None:
            tape.inference_at = self.created if self.inference else None
            tape.grad_enabled = not self.inference
        if self.autocast is not None:
            state.autocast = self.autocast

    def exit(self) -> None:
        if self._outer:
            state, tape = self.runtime, self.runtime.tape
            tape.grad_enabled, tape.mode_set_at, tape.inference_at, state.autocast = (
                self._outer.pop()
            )
            if self.doubt is not None:
                state.vm.under = tuple(gap for gap in state.vm.under if gap is not self.doubt)

    @contextmanager
    def applied(self) -> Iterator[None]:
        self.enter()
        try:
            yield
        finally:
            self.exit()

    def attribute(self, vm: Machine, name: str) -> Value:
        if name in ("__enter__", "__exit__"):
            return Builtin(lambda call: self.enter() if name == "__enter__" else self.exit())
        return Unknown()

    def call(self, call: Call) -> Value:
        if self.is_entered_early:
            self.is_entered_early = False
            self.exit()
        function = call.get(0)

        def decorated(later: Call) -> Value:
            self.enter()
            try:
                result = later.vm.apply(function, later)
            finally:
                self.exit()
            if isinstance(result, Generating) and _is_a_generator(function):
                result.contexts.append(self.applied)
            return result

        wrapper = BuiltinMethod(decorated)
        wrapper.functions = wrapped_by(function) or (function,)
        return wrapper


@contextmanager
def unrecorded(vm: Machine, actor: str) -> Iterator[None]:
    """`actor` names the part of torch that switches recording off for the user's code."""
    mode = Mode(vm, grad=False)
    mode.created = mode.created._replace(actor=actor)
    with mode.applied():
        yield


def _is_a_generator(function: Value) -> bool:
    """Then torch sets the mode each time that it resumes."""
    inner = (function_of(function), *wrapped_by(function))
    return any(isinstance(each, Function) and each.signature.is_generator for each in inner)


def _or_decorated(mode: Mode, call: Call) -> Value:
    """`@torch.no_grad` works without its parentheses."""
    return mode.call(call) if isinstance(call.get(0, default=None), Function) else mode


def _doubt_about(vm: Machine, switch: Value) -> Gap | None:
    is_open = isinstance(switch, Unknown) and switch.prior is MISSING and switch.answer is None
    return vm.gap(gaps.UNSEEN_CONTEXT) if is_open else None


def _set_grad_enabled(call: Call) -> Value:
    doubt = _doubt_about(call.vm, wanted := call.get(0, "mode"))
    mode = Mode(call.vm, grad=call.vm.truth(wanted))
    mode.doubt = doubt
    call.vm.growth += 1  # so that a loop goes on to a round in which the argument differs
    mode.enter()
    mode.is_entered_early = True
    return mode


def _inference_mode(call: Call) -> Value:
    doubt = _doubt_about(call.vm, wanted := call.get(0, "mode", True))
    mode = Mode(call.vm, inference=call.vm.truth(wanted, wanted=False))
    mode.doubt = doubt
    return _or_decorated(mode, call)


def _autocast(position: int) -> Model:
    def model(call: Call) -> Value:
        enabled = call.get(position, "enabled", True)
        is_open = isinstance(enabled, Unknown) and enabled.prior is MISSING
        return Mode(call.vm, autocast=is_open or call.vm.truth(enabled))

    return model


def _unchecked_saving(call: Call) -> Value:
    """Hooks and `allow_mutation_on_saved_tensors` switch the version check off."""
    runtime(call.vm).tape.checks_versions = False
    return Unknown()


_GRAD_MODES: dict[str, Model] = {
    "no_grad": lambda call: _or_decorated(Mode(call.vm, grad=False), call),
    "enable_grad": lambda call: _or_decorated(Mode(call.vm, grad=True), call),
    "set_grad_enabled": _set_grad_enabled,
    "inference_mode": _inference_mode,
}
MODELS: dict[str, Model] = {
    **{f"torch.{name}": model for name, model in _GRAD_MODES.items()},
    **{f"torch.autograd.{name}": model for name, model in _GRAD_MODES.items()},
    **dict.fromkeys(("torch.autocast", "torch.amp.autocast"), _autocast(2)),
    **dict.fromkeys(("torch.cuda.amp.autocast", "torch.cpu.amp.autocast"), _autocast(0)),
    **{
        f"torch.autograd.graph.{name}": _unchecked_saving
        for name in ("saved_tensors_hooks", "save_on_cpu", "allow_mutation_on_saved_tensors")
    },
    "torch._C._set_grad_enabled": _set_grad_enabled,
    "torch.is_grad_enabled": lambda call: runtime(call.vm).tape.recording,
    "torch.is_inference_mode_enabled": lambda call: runtime(call.vm).tape.inference_at is not None,
}
