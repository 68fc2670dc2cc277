"""What a sample call is, and which samples are ordinary enough to learn from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rules.probe.measurement import tensors_in

# Calls measured for each choice of which arguments are tensors; more only cost time.
SAMPLES_PER_PATTERN = 6
LARGEST_SAMPLE_TENSOR = 20_000


@dataclass(frozen=True)
class Call:
    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]


LayerCall = tuple[Call, Call]  # the constructor's arguments, and forward's


class Samples(NamedTuple):
    operators: dict[str, list[Call]]
    layers: dict[str, list[LayerCall]]


def call(*positional: Any, **keywords: Any) -> Call:
    return Call(positional, keywords)


def floats(*shape: int) -> Tensor:
    """Values between 0 and 1, which nearly every operator accepts."""
    return torch.rand(shape) * 0.8 + 0.1


def indices(*shape: int) -> Tensor:
    return torch.randint(2, shape)


def mask(*shape: int) -> Tensor:
    return torch.arange(torch.Size(shape).numel()).reshape(shape) % 3 == 1


def ordinary(calls: Iterable[Call]) -> list[Call]:
    """Drops the edge cases that PyTorch's tests are fond of, which would erase the usual truth."""
    usable = [sample for sample in calls if _is_usable(sample)]
    without_ones = [s for s in usable if all(1 not in t.shape for t in _tensors(s))]
    return _varied(without_ones or usable)


def _varied(calls: Iterable[Call]) -> list[Call]:
    """A few calls for each choice of tensor arguments, of as many ranks as possible."""
    groups: dict[object, dict[object, list[Call]]] = {}
    for sample in calls:
        arguments = [*enumerate(sample.positional), *sample.keywords.items()]
        pattern = tuple(place for place, value in arguments if tensors_in(value))
        ranks = tuple((tensor.dim(), tensor.dtype) for tensor in _tensors(sample))
        groups.setdefault(pattern, {}).setdefault(ranks, []).append(sample)
    chosen = []
    for by_rank in groups.values():
        firsts = [group[0] for group in by_rank.values()]
        others = [sample for group in by_rank.values() for sample in reversed(group[1:])]
        chosen += (firsts + others)[:SAMPLES_PER_PATTERN]
    return chosen


def _tensors(sample: Call) -> list[Tensor]:
    return tensors_in([*sample.positional, *sample.keywords.values()])


def _is_usable(sample: Call) -> bool:
    tensors = _tensors(sample)
    return (
        bool(tensors)
        and tensors[0].numel() > 1
        and sample.keywords.get("dtype") is None
        and not any(isinstance(value, torch.dtype) for value in sample.positional)
        and all(
            tensor.layout == torch.strided
            and 0 < tensor.numel() <= LARGEST_SAMPLE_TENSOR
            and tensor.is_contiguous()
            and tensor.dtype != torch.float64
            for tensor in tensors
        )
    )
