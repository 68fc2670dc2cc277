"""Gathers the measurements into the table, and writes it with one entry a line."""

import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from rules.probe.autocast import measure_casting
from rules.probe.layers import layer_subjects
from rules.probe.operators import operator_subjects
from rules.probe.samples import Samples
from rules.probe.variants import Arguments, Subject, Variant, measure_variants
from tapecheck.libraries.torch.operators.table_facts import Casting, Result

TABLE_PATH = Path(__file__).parent.parent / "operators.json"

Json = dict[str, Any]


def measure_table(samples: Samples, devices: Sequence[str] = ("cpu",)) -> Json:
    """`devices` are those whose autocast is measured."""
    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore"):
        operators = {
            name: _without_empty(
                parameters=signature.parameters,
                defaults=signature.defaults,
                keywords=signature.keywords,
                **facts,
            )
            for name, signature, subject, calls in operator_subjects(samples.operators)
            if (facts := _facts(subject, calls, devices))
        }
        layers = {
            name: {
                "parameters": signature.constructor.parameters,
                "defaults": signature.constructor.defaults,
                "forward_parameters": signature.forward.parameters,
                "forward_defaults": signature.forward.defaults,
                "bases": signature.bases,
                **facts,
            }
            for name, signature, subject, calls in layer_subjects(samples.layers)
            if (facts := _facts(subject, calls, devices))
        }
    return {
        "torch": torch.__version__.partition("+")[0],
        "tensor_attributes": _tensor_attributes(),
        "operators": operators,
        "layers": layers,
    }


def _facts(subject: Subject, calls: list[Arguments], devices: Sequence[str]) -> Json:
    torch.manual_seed(0)
    if not (variants := measure_variants(subject, calls)):
        return {}
    behaviours = (variant.measurement.behaviour for variant in variants)
    may_be_cast = any(each.differentiable and not each.writes for each in behaviours)
    castings = {
        device: measure_casting(subject, calls, device) for device in devices if may_be_cast
    }
    return {
        **{f"{d}_autocast": c.value for d, c in castings.items() if c is not Casting.NONE},
        "variants": [_variant(variant) for variant in variants],
    }


def render(table: Json) -> str:
    def compact(value: object) -> str:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    def section(value: object) -> str:
        if not isinstance(value, Mapping):
            return compact(value)
        lines = (f"{compact(name)}:{compact(entry)}" for name, entry in value.items())
        return "{\n" + ",\n".join(lines) + "\n}"

    return "{\n" + ",\n".join(f"{compact(k)}:{section(v)}" for k, v in table.items()) + "\n}\n"


def _tensor_attributes() -> list[str]:
    """Leaves out the special names that Python adds, which change with its version."""
    added_by_python = {
        "__annotations__",
        "__firstlineno__",
        "__static_attributes__",
        "__slotnames__",
    }
    return sorted(set(dir(torch.Tensor)) - added_by_python)


def _variant(variant: Variant) -> Json:
    measurement = variant.measurement
    behaviour = measurement.behaviour
    entry = _without_empty(
        tensors=variant.tensors,
        when=variant.when,
        weights=measurement.weights,
        buffers=measurement.buffers,
        writes=behaviour.writes,
        saves={n: [*saved.operands, *saved.results] for n, saved in behaviour.saved_for.items()},
        frees=[name for name, saved in behaviour.saved_for.items() if saved.frees],
        fields=behaviour.fields,
    )
    entry["results"] = list(map(_result, behaviour.results, measurement.shapes))
    if behaviour.structure != 0:
        entry["structure"] = behaviour.structure
    return entry


def _result(result: Result, shape_rules: tuple[str, ...]) -> Json:
    entry = _without_empty(
        differentiable=result.differentiable,
        alias=result.alias_of and result.alias.value,
        alias_of=result.alias_of,
        dtype=result.dtype,
        shape=shape_rules and shape_rules[0],
    )
    return entry if result.contiguous else entry | {"contiguous": False}


def _without_empty(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value}
