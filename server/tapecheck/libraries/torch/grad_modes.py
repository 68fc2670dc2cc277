"""Grad modes and autocast, as context managers, decorators and plain calls."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.iterators import Generating
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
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
from tapecheck.libraries.torch.autocasting import Autocast
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.state import Runtime, runtime
from tapecheck.libraries.torch.tensor import dtypes
from tapecheck.libraries.torch.tensor.conversions import dtype_of
from tapecheck.libraries.torch.tensor.devices import kind_of, place_of
from tapecheck.libraries.torch.tensor.value import TensorValue

LOW_PRECISION = {"cpu": "bfloat16", "cuda": "float16"}  # by default

COULD_KEEP_ITS_GRAPH = "rsample"  # the actor of a `sample()` whose distribution has that method


class Mode(Object):
    """Sets those of the two modes that are not None."""

    def __init__(
        self,
        vm: Machine,
        grad: bool | None = None,
        inference: bool | None = None,
    ) -> None:
        self.runtime = runtime(vm)
        self.created = vm.now()
        self.grad, self.inference = grad, inference
        self._outer: list[tuple[bool, Moment | None, Moment | None]] = []
        self.doubt: Gap | None = None  # we only guessed what it switches to
        self.is_entered_early = False  # `set_grad_enabled` acts as soon as it is called

    def enter(self) -> None:
        if self.is_entered_early:
            self.is_entered_early = False
            return
        state, tape = self.runtime, self.runtime.tape
        self._outer.append((tape.grad_enabled, tape.mode_set_at, tape.inference_at))
        if self.doubt is not None:
            state.vm.under += (self.doubt,)
        if self.grad is not None:
            tape.grad_enabled, tape.mode_set_at = self.grad, self.created
        if self.inference is not None:
            tape.inference_at = self.created if self.inference else None
            tape.grad_enabled = not self.inference

    def exit(self) -> None:
        if self._outer:
            state, tape = self.runtime, self.runtime.tape
            tape.grad_enabled, tape.mode_set_at, tape.inference_at = self._outer.pop()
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


class _AutocastMode(Mode):
    def __init__(self, vm: Machine, kind: str | None, autocast: Autocast | None) -> None:
        """It switches that kind of device off, if `autocast` is None."""
        super().__init__(vm)
        self.kind, self.autocast = kind, autocast
        self._outer_autocasts: list[Autocast | None] = []

    def enter(self) -> None:
        state = self.runtime
        self._outer_autocasts.append(outer := state.autocast)
        state.weight_cache.depth += 1
        if outer is None or None in (outer.kind, self.kind) or outer.kind == self.kind:
            state.autocast = self.autocast
        elif self.autocast is not None:  # both are on, each for its own tensors
            state.autocast = Autocast(None, None, _vague_dtype(state, object()))

    def exit(self) -> None:
        if self._outer_autocasts:
            self.runtime.autocast = self._outer_autocasts.pop()
            self.runtime.weight_cache.leave_block()


def unrecorded(vm: Machine, actor: str) -> AbstractContextManager[None]:
    return recording_if(vm, False, actor)


def recording_if(vm: Machine, records: bool, actor: str) -> AbstractContextManager[None]:
    """`actor` names the part of torch that sets the mode for the user's code."""
    mode = Mode(vm, grad=records)
    mode.created = mode.created._replace(actor=actor)
    return mode.applied()


def _drawn_from(call: Call) -> Value:
    """`drawn_from(sample, parameters, has_rsample)`: says what the sample is cut off from."""
    if isinstance(sample := call.get(0), TensorValue):
        with unrecorded(call.vm, COULD_KEEP_ITS_GRAPH if call.get(2) is True else "sample"):
            sample.cut = runtime(call.vm).tape.cut_from(tensors_in(call.get(1)))
    return sample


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


def _autocast(call: Call) -> Value:
    kind = kind_of(place_of(call.get(0, "device_type")))
    return _switch_autocast(call, kind, call.get(1, "dtype", None), call.get(2, "enabled", True), 3)


def _autocast_for(kind: str, call: Call) -> Value:
    return _switch_autocast(call, kind, call.get(1, "dtype", None), call.get(0, "enabled", True), 2)


def _switch_autocast(
    call: Call, kind: str | None, precision: Value, enabled: Value, cache_position: int
) -> Value:
    vm, state = call.vm, runtime(call.vm)
    is_open = isinstance(enabled, Unknown) and enabled.prior is MISSING
    if not (is_open or vm.truth(enabled)) or (kind == "cuda" and state.has_cuda is False):
        return _AutocastMode(vm, kind, None)
    if precision is None and state.autocast is None:
        dtype = LOW_PRECISION.get(kind or "")
    else:  # by default it is that of the enclosing block
        dtype = dtype_of(precision)
    if dtype not in dtypes.HALVES or UNSEEN_ARGUMENTS in call.keywords or state.lasting_gaps:
        dtype = None
    is_enabled = not is_open and dtype is not None
    caches = is_enabled and call.get(cache_position, "cache_enabled", None) in (None, True)
    caches = caches and (state.autocast is None or state.autocast.caches_weights)
    lowered = _vague_dtype(
        state, (kind, dtype or _identity(precision), enabled if is_open else True)
    )
    return _AutocastMode(vm, kind, Autocast(kind, dtype, lowered, is_enabled, caches))


def _identity(value: Value) -> object:
    return value if value is None or isinstance(value, Object) else object()


def _vague_dtype(state: Runtime, settings: object) -> str:
    return dtypes.vague(state.autocasts.setdefault(settings, len(state.autocasts)))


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
    **dict.fromkeys(
        ("torch.autocast", "torch.amp.autocast", "torch.amp.autocast_mode.autocast"), _autocast
    ),
    **{f"torch.{kind}.amp.autocast": partial(_autocast_for, kind) for kind in LOW_PRECISION},
    "torch.cuda.amp.autocast_mode.autocast": partial(_autocast_for, "cuda"),
    "tapecheck.drawn_from": _drawn_from,
    "torch.clear_autocast_cache": lambda call: runtime(call.vm).weight_cache.clear(),
    **{
        f"torch.autograd.graph.{name}": _unchecked_saving
        for name in ("saved_tensors_hooks", "save_on_cpu", "allow_mutation_on_saved_tensors")
    },
    "torch._C._set_grad_enabled": _set_grad_enabled,
    "torch.is_grad_enabled": lambda call: runtime(call.vm).tape.recording,
    "torch.is_inference_mode_enabled": lambda call: runtime(call.vm).tape.inference_at is not None,
}
