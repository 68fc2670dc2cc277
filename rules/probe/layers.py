"""Turns each class of `torch.nn` into a subject of study."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor, nn

from rules.probe.measurement import POOLED_WEIGHTS, REJECTIONS, Experiment
from rules.probe.samples import LayerCall
from rules.probe.signatures import Signature, python_signature
from rules.probe.variants import Arguments, Subject
from tapecheck.libraries.torch.operators.table_facts import SETTING_PREFIX

_TRAINING = SETTING_PREFIX + "training"


@dataclass(frozen=True)
class LayerSignature:
    constructor: Signature
    forward: Signature
    bases: tuple[str, ...]


def layer_subjects(
    calls_by_name: Mapping[str, Sequence[LayerCall]],
) -> Iterator[tuple[str, LayerSignature, Subject, list[Arguments]]]:
    for name, calls in sorted(calls_by_name.items()):
        if (layer_class := getattr(nn, name, None)) is None:
            continue
        signature = _signature(layer_class)
        samples: list[Arguments] = [
            signature.forward.bind(forward.positional, forward.keywords)
            | _as_settings(signature.constructor.bind(settings.positional, settings.keywords))
            for settings, forward in calls
        ]
        yield name, signature, _subject(layer_class, signature), samples


def _signature(layer_class: Any) -> LayerSignature:
    constructor = python_signature(layer_class.__init__, skip_self=True)
    if issubclass(layer_class, nn.RNNBase):  # these take (*args, **kwargs) and pass them on
        constructor = python_signature(nn.RNNBase.__init__, skip_self=True)
        names = list(constructor.parameters[1:])
        if layer_class is nn.RNN:
            names.insert(3, "nonlinearity")
            constructor = replace(
                constructor, defaults={**constructor.defaults, "nonlinearity": "tanh"}
            )
        constructor = replace(constructor, parameters=tuple(names))
    bases = [base.__name__ for base in layer_class.__mro__[1:] if issubclass(base, nn.Module)]
    forward = python_signature(layer_class.forward, skip_self=True)
    return LayerSignature(constructor, forward, tuple(bases))


def _as_settings(arguments: Arguments) -> dict[str, Any]:
    return {SETTING_PREFIX + name: value for name, value in arguments.items()}


def _subject(layer_class: Any, signature: LayerSignature) -> Subject:
    defaults = {
        **signature.forward.defaults,
        **_as_settings(signature.constructor.defaults),
        _TRAINING: True,
    }

    def prepare(arguments: Arguments) -> Experiment | None:
        inputs = {n: value for n, value in arguments.items() if not n.startswith(SETTING_PREFIX)}
        settings = {
            name.removeprefix(SETTING_PREFIX): value
            for name, value in arguments.items()
            if name not in inputs
        }
        training = settings.pop("training", True)
        try:
            module = layer_class(**settings).train(training)
            if any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
                module(*inputs.values())
        except REJECTIONS:
            return None
        weights: dict[str, list[Tensor]] = {}
        for name, weight in module.named_parameters():
            pool = name if name in ("weight", "bias") else POOLED_WEIGHTS
            weights.setdefault(pool, []).append(weight)
        buffers = {name: [buffer] for name, buffer in module.named_buffers()}
        return Experiment(lambda given: module(**given), inputs, {}, False, weights, buffers)

    names = [*signature.forward.parameters, *defaults]
    return Subject(list(dict.fromkeys(names)), defaults, prepare)
