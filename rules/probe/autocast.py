"""Finds what autocast does to the operands of a call.

A GPU is simulated by PyTorch's fake tensors. They go through its real dispatcher, and so through
the casts for CUDA, but run no kernel. That takes a build for CUDA, and no GPU.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from rules.probe.measurement import REJECTIONS, tensors_in
from rules.probe.variants import VALUES_TO_TRY, Arguments, Subject
from tapecheck.libraries.torch.operators.table_facts import SETTING_PREFIX, Casting

SAMPLES_TRIED = 3
LOW = {"cpu": torch.bfloat16, "cuda": torch.float16}


class _Outcome(NamedTuple):
    cast: frozenset[torch.dtype]  # of the operands that were converted
    results: frozenset[torch.dtype]  # of the floating-point ones


class _Conversions(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.sources: list[Tensor] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is torch.ops.aten._to_copy.default and result.dtype != args[0].dtype:
            self.sources.append(args[0] if args[0]._base is None else args[0]._base)
        return result


def measure_casting(subject: Subject, samples: Sequence[Arguments], device: str) -> Casting:
    tried = list(samples[:SAMPLES_TRIED])
    if "mode" in subject.names:  # each is another operator
        tried += [{**sample, "mode": mode} for sample in tried for mode in VALUES_TO_TRY["mode"]]
    found = set(filter(None, (_casting(subject, sample, device) for sample in tried)))
    if Casting.WIDEST in found:
        found.discard(Casting.NONE)  # a sample with one operand has nothing to widen
    return found.pop() if len(found) == 1 else Casting.OTHER


def _casting(subject: Subject, sample: Arguments, device: str) -> Casting | None:
    """None if PyTorch rejects the call."""
    low, full = LOW[device], torch.float32
    if (in_full := _run(subject, sample, device, full, full)) is None:
        return None
    if (in_low := _run(subject, sample, device, low, low)) is None:
        return Casting.OTHER
    mixed = (_run(subject, sample, device, *dtypes) for dtypes in ((low, full), (full, low)))
    cast = in_full.cast.union(in_low.cast, *(outcome.cast for outcome in mixed if outcome))
    if in_full.results == in_low.results == {low} and cast == {full}:
        return Casting.LOWER
    if full in cast or not in_full.results <= {full}:
        return Casting.OTHER
    if in_low.results <= {low} and not in_low.cast:
        return Casting.WIDEST if cast else Casting.NONE
    return Casting.FLOAT32 if in_low.results == {full} else Casting.OTHER


def _run(
    subject: Subject, sample: Arguments, device: str, first: torch.dtype, others: torch.dtype
) -> _Outcome | None:
    """The first floating-point argument has one dtype, and the rest and the weights another."""
    dtypes = [first]

    def operand(tensor: Tensor) -> Tensor:
        if not tensor.is_floating_point():
            return tensor.to(device, copy=True)
        return tensor.to(device, dtypes.pop() if dtypes else others, copy=True)

    try:
        with _on(device):
            arguments = {
                name: _mapped(value, operand)
                if not name.startswith(SETTING_PREFIX)
                else _mapped(value, lambda tensor: tensor.to(device))
                for name, value in sample.items()
            }
            if (experiment := subject.prepare(arguments)) is None:
                return None
            for weight in tensors_in([*experiment.weights.values(), *experiment.buffers.values()]):
                if weight.is_floating_point() and weight.dtype != others:
                    weight.data = weight.data.to(others)
            with _autocast(device), _Conversions() as conversions:
                results = tensors_in(experiment.function(experiment.arguments))
    except REJECTIONS:
        return None
    operands = tensors_in([*arguments.values(), *experiment.weights.values()])
    cast = (t for t in operands if any(t is source for source in conversions.sources))
    return _Outcome(_floating_dtypes(list(cast)), _floating_dtypes(results))


def _floating_dtypes(tensors: Sequence[Tensor]) -> frozenset[torch.dtype]:
    return frozenset(tensor.dtype for tensor in tensors if tensor.is_floating_point())


def _mapped(value: object, change: Callable[[Tensor], Tensor]) -> object:
    if isinstance(value, tuple | list) and tensors_in(value):
        return tuple(_mapped(item, change) for item in value)
    return change(value) if isinstance(value, Tensor) else value


@contextlib.contextmanager
def _on(device: str) -> Iterator[None]:
    if device == "cpu":
        yield
        return
    from torch._subclasses import FakeTensorMode  # which older releases lack

    with FakeTensorMode(allow_non_fake_inputs=True), torch.device(device), torch.no_grad():
        yield


@contextlib.contextmanager
def _autocast(device: str) -> Iterator[None]:
    """`torch.autocast` would switch itself off for a GPU that it does not find."""
    if device == "cpu":
        with torch.autocast(device):
            yield
        return
    torch.set_autocast_enabled(device, True)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, False)
        torch.clear_autocast_cache()
