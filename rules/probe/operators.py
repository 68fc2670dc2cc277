"""Turns each public function, method and property into a subject of study."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from rules.probe.measurement import Experiment
from rules.probe.samples import Call
from rules.probe.signatures import Signature, operator_signature
from rules.probe.variants import Arguments, Subject

# Functions of `torch.nn.functional` that `torch` offers too, with the same arguments.
_ALSO_AT_TOP_LEVEL = (
    *("relu", "selu", "celu", "prelu", "threshold", "hardshrink", "max_pool1d", "max_pool2d"),
    *("cosine_similarity", "pairwise_distance", "pdist", "pixel_shuffle", "pixel_unshuffle"),
)


def operator_subjects(
    calls_by_name: Mapping[str, Sequence[Call]],
) -> Iterator[tuple[str, Signature, Subject, list[Arguments]]]:
    for name, calls in sorted(_by_public_name(calls_by_name).items()):
        function = _resolve(name)
        if signature := operator_signature(name, function):
            samples: list[Arguments] = [
                signature.bind(call.positional, call.keywords) for call in calls
            ]
            yield name, signature, _subject(function, signature), samples


def _by_public_name(samples: Mapping[str, Sequence[Call]]) -> dict[str, Sequence[Call]]:
    """Lends each function's samples to those of its method and in-place forms that have none."""
    named = {f"torch.{name}": calls for name, calls in samples.items() if calls}
    for name, calls in list(named.items()):
        stem = name.removeprefix("torch.").removeprefix("nn.functional.")
        if stem in _ALSO_AT_TOP_LEVEL:
            named.setdefault(f"torch.{stem}", calls)
    for name, calls in list(named.items()):
        named.setdefault(name.replace("torch.", "torch.Tensor."), calls)
    for name, calls in list(named.items()):
        named.setdefault(f"{name}_", calls)
    return {name: calls for name, calls in named.items() if _resolve(name)}


def _resolve(name: str) -> Any:
    found: Any = torch
    for part in name.split(".")[1:]:
        found = getattr(found, part, None)
    is_public = not name.startswith("torch._")
    return found if is_public and (inspect.isroutine(found) or _is_property(found)) else None


def _is_property(found: object) -> bool:
    return inspect.isgetsetdescriptor(found)


def _subject(function: Any, signature: Signature) -> Subject:
    target = function.__get__ if _is_property(function) else function

    def invoke(arguments: Arguments) -> object:
        keywords = dict(arguments)
        positional: list[object] = []
        for name in signature.parameters:
            if name.lstrip("*") not in keywords:
                break
            value = keywords.pop(name.lstrip("*"))
            positional += value if name.startswith("*") else [value]
        return target(*positional, **keywords)

    return Subject(
        names=list(
            dict.fromkeys(n.lstrip("*") for n in (*signature.parameters, *signature.defaults))
        ),
        defaults=signature.defaults,
        prepare=lambda given: Experiment(invoke, given, signature.defaults, signature.returns_list),
    )
