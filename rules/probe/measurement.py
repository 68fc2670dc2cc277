"""Runs one call under real PyTorch, and observes its consequences."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from tapecheck.libraries.torch.operators.table_facts import (
    Alias,
    Behaviour,
    Result,
    Saved,
    common_result,
    common_saved,
)

# What PyTorch raises for arguments that it does not accept.
REJECTIONS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError)
POOLED_WEIGHTS = "other_weights"

Place = tuple[str, int]  # an operand, and an item of it if it is a list


@dataclass(frozen=True)
class Experiment:
    """A call that can be repeated on fresh copies of its tensors."""

    function: Callable[[Mapping[str, Any]], object]
    arguments: Mapping[str, Any]
    defaults: Mapping[str, object]
    returns_list: bool = False
    weights: Mapping[str, Sequence[Tensor]] = field(default_factory=dict)
    buffers: Mapping[str, Sequence[Tensor]] = field(default_factory=dict)


@dataclass(frozen=True)
class Measurement:
    behaviour: Behaviour
    shapes: tuple[tuple[str, ...], ...]  # for each result, every shape rule that fits it
    weights: tuple[str, ...]
    buffers: tuple[str, ...]


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def measure(experiment: Experiment) -> Measurement | None:
    """Returns None for a call that PyTorch rejects."""
    try:
        plain = _Run(experiment, ())
    except REJECTIONS:
        return None
    if plain.output is NotImplemented or any(r.layout != torch.strided for r in plain.results):
        return None
    saved_for, graph_runs = _saved_for_each_operand(experiment, plain)
    results = [_describe(plain, graph_runs, index) for index in range(len(plain.results))]
    shapes = [_shape_rules(plain, result) for result in plain.results]
    structure = _structure(plain.output, iter(range(len(results))))
    if experiment.returns_list and isinstance(structure, tuple) and results:
        structure, results, shapes = "many", [common_result(results)], [()]
    behaviour = Behaviour(
        operands=tuple(plain.operands),
        differentiable=frozenset(saved_for),
        writes=tuple(name for name in plain.written if name not in experiment.buffers),
        results=tuple(results),
        structure=structure,
        fields=getattr(type(plain.output), "__match_args__", ()),
        saved_for=saved_for,
    )
    return Measurement(
        behaviour, tuple(shapes), tuple(experiment.weights), tuple(experiment.buffers)
    )


class _Run:
    """One forward pass, in which the operands at `needing` need gradients."""

    def __init__(
        self,
        experiment: Experiment,
        needing: Sequence[Place],
        copy: Callable[[Tensor], Tensor] = torch.clone,
    ) -> None:
        self.experiment = experiment
        arguments = dict(experiment.arguments)
        self.operands: dict[str, Sequence[Tensor]] = {}
        for name, value in experiment.arguments.items():
            if originals := tensors_in(value):
                # Copies are not leaves, so in-place operators accept them.
                copies = [
                    copy(tensor.detach().requires_grad_((name, index) in needing))
                    for index, tensor in enumerate(originals)
                ]
                self.operands[name] = copies
                arguments[name] = copies[0] if isinstance(value, Tensor) else tuple(copies)
        for name, weights in experiment.weights.items():
            for weight in weights:
                weight.requires_grad_((name, 0) in needing).grad = None
        self.operands |= {**experiment.weights, **experiment.buffers}
        before = {name: items[0]._version for name, items in self.operands.items()}
        self.output = experiment.function(arguments)
        self.results = tensors_in(self.output)
        self.written = [n for n, items in self.operands.items() if items[0]._version != before[n]]

    @functools.cached_property
    def result(self) -> Tensor:
        return next(result for result in self.results if result.requires_grad)

    @functools.cached_property
    def loss(self) -> Tensor:
        total = self.result.sum()
        return total.real if total.is_complex() else total


class _Questioning:
    """Finds what is saved by making backward fail. One graph serves until it has failed."""

    def __init__(self, experiment: Experiment, needing: Sequence[Place]) -> None:
        self._start = functools.partial(_Run, experiment, needing)
        self._run = self._start()

    def saved(self) -> Saved:
        first = self._run
        if _finds_a_write(first.loss):
            return Saved(tuple(first.written), (), frees=True)
        operands = tuple(
            name
            for name, items in first.operands.items()
            if not (name in first.written and items[0] is first.result)
            and self._checks_operand(name, len(items))
        )
        places = range(len(first.results))
        results = tuple(i for i in places if self._checks([self._run.results[i]]))
        torch.autograd.backward(self._run.loss)
        return Saved(operands, results, frees=_fails_with("a second time", self._run.loss))

    def _checks_operand(self, name: str, count: int) -> bool:
        """An optimizer writes all the pooled weights at once; anyone may write one list item."""
        if name == POOLED_WEIGHTS:
            return self._checks(self._run.operands[name])
        return all(self._checks([self._run.operands[name][index]]) for index in range(count))

    def _checks(self, tensors: Sequence[Tensor]) -> bool:
        loss = self._run.loss
        _bump(tensors)
        if is_checked := _finds_a_write(loss):
            self._run = self._start()
        return is_checked


def _saved_for_each_operand(
    experiment: Experiment, plain: _Run
) -> tuple[dict[str, Saved], list[_Run]]:
    runs: dict[Place, _Run] = {}
    alone: dict[Place, Saved] = {}
    for name, items in plain.operands.items():
        if name in experiment.buffers:
            continue
        for index in range(1 if name in experiment.weights else len(items)):
            # Forward refuses operands that cannot have gradients; backward refuses those whose
            # derivative is not implemented, which are in the graph all the same.
            with contextlib.suppress(*REJECTIONS):
                run = _Run(experiment, [(name, index)])
                if any(result.requires_grad for result in run.results):
                    runs[name, index] = run
                    alone[name, index] = _Questioning(experiment, [(name, index)]).saved()
    # The reader adds up what each operand saves. A few operators pick their kernel by who needs
    # gradients, so keep only what is also saved when all do.
    together = [_Questioning(experiment, list(alone)).saved()] if len(alone) > 1 else []
    cases: dict[str, list[Saved]] = {}
    for name, index in runs:
        cases.setdefault(name, [*together]).append(alone.get((name, index), Saved()))
    return {name: common_saved(saved) for name, saved in cases.items()}, list(runs.values())


def _fails_with(pattern: str, loss: Tensor) -> bool:
    try:
        torch.autograd.backward(loss, retain_graph=True)
    except RuntimeError as error:
        if not re.search(pattern, str(error)):
            raise
        return True
    return False


def _finds_a_write(loss: Tensor) -> bool:
    # The second wording is for a saved piece of `unbind` or `chunk`.
    return _fails_with("modified by an inplace operation|has been modified inplace", loss)


def _bump(tensors: Sequence[Tensor]) -> None:
    """Writes to none of their elements, which counts all the same."""
    for tensor in tensors:
        tensor.detach()[None][:0].zero_()


def _describe(plain: _Run, graph_runs: Sequence[_Run], index: int) -> Result:
    result = plain.results[index]
    with_graph = [run.results[index] for run in graph_runs if index < len(run.results)]
    first = next(iter(plain.operands.values()))[0]
    has_own_dtype = result.dtype in (torch.bool, torch.int64) and result.dtype != first.dtype
    description = Result(
        differentiable=any(tensor.requires_grad for tensor in with_graph),
        dtype=str(result.dtype).removeprefix("torch.") if has_own_dtype else None,
        contiguous=result.is_contiguous(),
    )
    source = _operand_sharing_counter(plain, index)
    if source is None:
        return description
    if result is plain.operands[source][0]:
        alias = Alias.SAME
    elif any(map(_is_sibling_view, with_graph)):
        alias = Alias.SIBLING_VIEW
    elif _copies_a_strided_operand(plain.experiment, index):
        alias = Alias.VIEW_IF_CONTIGUOUS
    else:
        alias = Alias.VIEW
    return replace(description, alias=alias, alias_of=source)


def _operand_sharing_counter(run: _Run, index: int) -> str | None:
    before = {name: items[0]._version for name, items in run.operands.items()}
    _bump([run.results[index]])
    return next((n for n, items in run.operands.items() if items[0]._version != before[n]), None)


def _is_sibling_view(tensor: Tensor) -> bool:
    try:
        tensor.add_(0)
    except RuntimeError as error:
        return "returns multiple views" in str(error)
    return False


def _copies_a_strided_operand(experiment: Experiment, index: int) -> bool:
    def column_major(tensor: Tensor) -> Tensor:
        backwards = tuple(reversed(range(tensor.dim())))
        return tensor.permute(backwards).contiguous().permute(backwards)

    try:
        return _operand_sharing_counter(_Run(experiment, (), column_major), index) is None
    except REJECTIONS:  # `view` refuses rather than copy
        return False


def _structure(output: object, indices: Iterator[int]) -> object:
    if isinstance(output, Tensor):
        return next(indices)
    if isinstance(output, tuple | list) and tensors_in(output):
        return tuple(_structure(item, indices) for item in output)
    return None


def _shape_rules(run: _Run, result: Tensor) -> tuple[str, ...]:
    """The rules that give this result's shape, the most useful first."""
    arguments = {**run.experiment.defaults, **run.experiment.arguments}
    shapes = [tensor.shape for tensor in tensors_in(list(run.experiment.arguments.values()))]
    predictions = {
        "reduction": _reduced(shapes[0], arguments) if "keepdim" in arguments else None,
        "scalar": (),
        "first": tuple(shapes[0]),
        "broadcast": None if run.experiment.weights else _broadcast(shapes),
    }
    return tuple(rule for rule, shape in predictions.items() if shape == tuple(result.shape))


def _reduced(shape: Sequence[int], arguments: Mapping[str, Any]) -> tuple[int, ...] | None:
    dim = arguments.get("dim")
    if isinstance(dim, Tensor | bool) or not shape:
        return None
    if dim in (None, (), []):
        return ()
    reduced = {axis % len(shape) for axis in ([dim] if isinstance(dim, int) else dim)}
    if arguments["keepdim"]:
        return tuple(1 if axis in reduced else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in reduced)


def _broadcast(shapes: Iterable[torch.Size]) -> tuple[int, ...] | None:
    try:
        return tuple(functools.reduce(torch._C._infer_size, shapes))
    except RuntimeError:
        return None
