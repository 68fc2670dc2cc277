"""What a `GradScaler` checks. Its class is in `rules/libraries/torch.py`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from tapecheck.autograd.facts import StepWithoutGradients
from tapecheck.autograd.graph import Pass, Tensor
from tapecheck.autograd.scaling import (
    Breach,
    Misuse,
    Progress,
    ScaledGradients,
    Scaler,
    ScalerCall,
    ScalerRefusal,
    WrongScale,
)
from tapecheck.autograd.severances import severances_behind
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Call,
    Model,
    Unknown,
    Value,
    is_number,
    name_of,
)
from tapecheck.libraries.torch.missing_gradients import surely_lacks_a_gradient
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.state import Runtime, runtime
from tapecheck.libraries.torch.tensor.devices import kind_of, place_of
from tapecheck.libraries.torch.tensor.value import TensorValue

INITIAL_SCALE = 2.0**16


class Scaling(ScaledGradients):
    def __init__(self) -> None:
        super().__init__()
        self.scalers: dict[Value, Scaler] = {}  # those that may be enabled
        self.bypassed: dict[Scaler, WrongScale] = {}  # by a plain step, since the last `update`


def _create(call: Call) -> None:
    """Given the instance and its arguments. Only the class in `torch.amp` takes a device."""
    state, is_open = runtime(call.vm), UNSEEN_ARGUMENTS in call.keywords
    device: Value = "cpu" if "cpu.amp" in call.vm.site.text else "cuda"
    if len(call.args) > 1 and isinstance(call.args[1], (int, float)):
        call = Call(call.vm, [call.args[0], device, *call.args[1:]], call.keywords)
    enabled = call.get(6, "enabled", Unknown() if is_open else True)
    on_a_gpu = kind_of(place_of(call.get(1, "device", device))) == "cuda"
    if enabled is False and _compares_a_setting(call.vm.node):
        enabled = Unknown(prior=False)
        enabled.answer = False
    if not enabled or (on_a_gpu and state.has_cuda is False):
        return
    scaling = state.part(Scaling)
    if not scaling.scalers:
        state.step_watchers.append(partial(_note_step, state))
    scaling.scalers[call.get(0)] = Scaler(
        call.vm.now(),
        needs_a_gpu=on_a_gpu and state.has_cuda is not True,
        switch=enabled if isinstance(enabled, Unknown) else None,
        starts_at_one=call.get(2, "init_scale", INITIAL_SCALE) == 1,
    )


def _compares_a_setting(creation: ast.AST) -> bool:
    """As `enabled=args.dtype == "float16"` does, which another launch makes true."""
    keywords = creation.keywords if isinstance(creation, ast.Call) else []
    return any(
        isinstance(each.value, ast.Compare) and isinstance(each.value.left, ast.Attribute)
        for each in keywords
        if each.arg == "enabled"
    )


def _on_scaler(model: Callable[[Scaler, Runtime, Call], Value]) -> Model:
    def checked(call: Call) -> Value:
        state, instance = runtime(call.vm), call.get(0)
        if (scaler := state.part(Scaling).scalers.get(instance)) is None:
            return None
        scaler.is_lost |= isinstance(instance, Instance) and instance.gap is not None
        return model(scaler, state, call.rest())

    return checked


def _scale(scaler: Scaler, state: Runtime, call: Call) -> None:
    scaler.has_scaled = True
    scaler.calls.append(ScalerCall("scale", None, state.vm.now()))
    for tensor in tensors_in(call.get(0)):
        if tensor.node is not None:
            state.part(Scaling).scaled_losses[tensor.node] = scaler


def _tell_scale(scaler: Scaler, state: Runtime, call: Call) -> None:
    scaler.has_told_its_scale = True


def before_backward(state: Runtime) -> None:
    if (scaling := state.part(Scaling)).scalers:
        scaling.forget_zeroed()


def after_backward(state: Runtime, current: Pass) -> None:
    if (scaling := state.part(Scaling)).scalers:
        scaling.note_pass(current)


def _parameters_of(optimizer: object) -> list[TensorValue] | None:
    """None unless we see them all."""
    groups = optimizer.peek("param_groups") if isinstance(optimizer, Instance) else None
    if not isinstance(groups, List) or groups.absent != 0:
        return None
    found: list[TensorValue] = []
    for group in groups.items:
        listed = group.entries.get("params") if isinstance(group, Dict) else None
        if not isinstance(listed, List) or listed.absent != 0:
            return None
        found += tensors_in(listed)
    return found


def _is_fused(optimizer: Value) -> bool:
    """Such a step does its own unscaling, and does not mind finding no gradients."""
    switch = optimizer.peek("_fused") if isinstance(optimizer, Instance) else MISSING
    return switch not in (False, None, MISSING)


def _latest_backward(state: Runtime) -> Pass | None:
    return next((each for each in reversed(state.tape.passes) if each.accumulates), None)


def _refuse(state: Runtime, misuse: Misuse) -> None:
    if not misuse.scaler.is_lost:
        state.tape.report(ScalerRefusal(state.vm.now(), misuse))


def _warn(state: Runtime, misuse: Misuse) -> WrongScale | None:
    if misuse.scaler.is_lost or misuse.scaler.starts_at_one:
        return None
    state.tape.report(fact := WrongScale(state.vm.now(), misuse))
    return fact


def _begin(scaler: Scaler, state: Runtime, method: str, optimizer: Value) -> ScalerCall:
    scaler.calls.append(made := ScalerCall(method, optimizer, state.vm.now()))
    state.tape.note_hazard()
    if not scaler.has_scaled:
        if (backward := _latest_backward(state)) is None:
            _refuse(state, Misuse(Breach.NOTHING_SCALED_YET, scaler, made.moment))
        else:
            _refuse(state, Misuse(Breach.LOSS_NOT_SCALED, scaler, backward.moment, made.moment))
        scaler.is_lost = True  # all that follows is of the same cause
    return made


def _unscale(scaler: Scaler, state: Runtime, call: Call) -> None:
    now = _begin(scaler, state, "unscale_", optimizer := call.get(0)).moment
    progress = scaler.progress.setdefault(optimizer, Progress())
    if progress.stepped_at is not None:
        _refuse(state, Misuse(Breach.UNSCALED_AFTER_STEP, scaler, now, progress.stepped_at))
        scaler.is_lost = True
    elif progress.unscaled_at is not None:
        _refuse(state, Misuse(Breach.UNSCALED_TWICE, scaler, now, progress.unscaled_at))
    _unscale_gradients(scaler, state, optimizer, progress)


def _unscale_gradients(
    scaler: Scaler, state: Runtime, optimizer: Value, progress: Progress
) -> None:
    scaling, parameters = state.part(Scaling), _parameters_of(optimizer)
    progress.unscaled_at = state.vm.now()
    plain = (held.plain for held in map(scaling.contents_of, parameters or ()) if held)
    if (backward := next(filter(_is_for_weights, plain), None)) and not scaler.has_told_its_scale:
        _warn(state, Misuse(Breach.LOSS_NOT_SCALED, scaler, backward.moment, progress.unscaled_at))
    scaling.forget(parameters)
    if parameters and all(surely_lacks_a_gradient(state, each) for each in parameters):
        progress.found_gradients = False
    else:
        progress.found_gradients = any(each.gradient for each in parameters or ()) or None


def _is_for_weights(backward: Pass | None) -> bool:
    """An attack differentiates by its input, and what it leaves in the weights is not meant."""
    return backward is not None and all(leaf.is_parameter for leaf in backward.reached)


def _step(scaler: Scaler, state: Runtime, call: Call) -> Value:
    """Given the optimizer, and a function that steps it."""
    now = _begin(scaler, state, "step", optimizer := call.get(0)).moment
    progress = scaler.progress.setdefault(optimizer, Progress())
    if progress.stepped_at is not None:
        _refuse(state, Misuse(Breach.STEPPED_TWICE, scaler, now, progress.stepped_at))
        scaler.is_lost = True
    if progress.unscaled_at is None or progress.stepped_at is not None:
        _unscale_gradients(scaler, state, optimizer, progress)
    else:
        state.part(Scaling).forget(_parameters_of(optimizer))
    progress.stepped_at, known = now, len(state.tape.facts)
    result = call.vm.call(call.get(1))
    if progress.found_gradients is False and not _is_fused(optimizer):
        _refuse(state, _without_gradients(scaler, state, optimizer, progress, known))
        progress.found_gradients = None
    return result


def _without_gradients(
    scaler: Scaler, state: Runtime, optimizer: Value, progress: Progress, known: int
) -> Misuse:
    """`known`: the number of facts before the step, which may itself have found the reason."""
    facts, backward = state.tape.facts, _latest_backward(state)
    parameters = _parameters_of(optimizer) or []
    leaves = state.training.mask(parameters)
    is_early = any(each.gradient is not None for each in parameters)
    misuse = Misuse(
        Breach.NO_GRADIENTS,
        scaler,
        progress.unscaled_at if is_early else progress.stepped_at,
        backward and backward.moment,
        leaves,
    )
    if backward is not None and not any(map(state.tape.has_reached, parameters)):
        cuts = (each.cut for each in severances_behind(backward.roots) if each.leaves & leaves)
        misuse = misuse._replace(cut=next(cuts, None))
    cause = next((each for each in facts[known:] if type(each) is StepWithoutGradients), None)
    if cause is not None and not scaler.is_lost:
        facts.remove(cause)
    return misuse._replace(cause=cause)


def _step_or_not(call: Call) -> Value:
    if call.get(0) not in runtime(call.vm).part(Scaling).scalers:
        return call.vm.call(call.get(2))
    return _on_scaler(_step)(call)


def _update(scaler: Scaler, state: Runtime, call: Call) -> None:
    now, facts = _begin(scaler, state, "update", None).moment, state.tape.facts
    progress, scaler.progress = scaler.progress, {}
    bypass = state.part(Scaling).bypassed.pop(scaler, None)
    if resolve(call.get(0)) is not None:
        return
    if any(each.found_gradients is not False for each in progress.values()):
        return
    if bypass is not None and bypass in facts:
        facts.remove(bypass)
        _refuse(state, bypass.misuse)
    else:
        backward = _latest_backward(state)
        _refuse(state, Misuse(Breach.NOTHING_TO_UPDATE, scaler, now, backward and backward.moment))


def _still_scaled(state: Runtime, leaves: Sequence[Tensor]) -> list[tuple[Tensor, Scaler, Pass]]:
    scaling = state.part(Scaling)
    for instance, scaler in scaling.scalers.items():
        scaler.is_lost |= isinstance(instance, Instance) and instance.gap is not None
    contents = ((leaf, scaling.contents_of(leaf)) for leaf in leaves)
    return [(leaf, *held.scaled) for leaf, held in contents if held and held.scaled]


def _note_step(state: Runtime, optimizer: Value, parameters: list[TensorValue]) -> None:
    scaling = state.part(Scaling)
    for _, scaler, backward in _still_scaled(state, parameters)[:1]:
        misuse = Misuse(Breach.STEPPED_WHILE_SCALED, scaler, state.vm.now(), backward.moment)
        if (fact := _warn(state, misuse)) is not None:
            scaling.bypassed[scaler] = fact
    scaling.forget(parameters)


def is_in_use(vm: Machine) -> bool:
    return bool(runtime(vm).part(Scaling).scaled_losses)


def note_clipping(vm: Machine, leaves: Sequence[Tensor], limit: Value) -> None:
    state, limit = runtime(vm), resolve(limit)
    if (is_number(limit) and limit >= INITIAL_SCALE) or name_of(limit).endswith(".inf"):
        return  # it only measures the norm, or the limit is meant for scaled gradients
    # Where some were unscaled, the rest may be strays that nothing steps or clears.
    scaled = _still_scaled(state, leaves)
    if len(scaled) < sum(leaf.gradient is not None for leaf in leaves):
        scaled = [each for each in scaled if state.training.mask(each[:1]) & state.training.owned]
    for _, scaler, backward in scaled[:1]:
        if is_number(limit) or not scaler.has_told_its_scale:
            concerned = state.training.mask([leaf for leaf, _, _ in scaled])
            breach = Breach.CLIPPED_WHILE_SCALED
            _warn(state, Misuse(breach, scaler, vm.now(), backward.moment, concerned))


def leaves_of(state: Runtime, optimizer: object) -> int:
    return state.training.mask(_parameters_of(optimizer) or [])


MODELS: dict[str, Model] = {
    "tapecheck.create_scaler": _create,
    "tapecheck.note_scaled": _on_scaler(_scale),
    "tapecheck.step_scaled": _step_or_not,
    "tapecheck.tell_scale": _on_scaler(_tell_scale),
    "tapecheck.unscale": _on_scaler(_unscale),
    "tapecheck.update_scale": _on_scaler(_update),
}
