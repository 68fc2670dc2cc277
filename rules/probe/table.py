"""Gathers the measurements into the table, and writes it with one entry a line."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from rules.probe.layers import measure_layers
from rules.probe.operators import measure_operators
from rules.probe.variants import Variant
from tapecheck.libraries.torch.operators.table_facts import Result

TABLE_PATH = Path(__file__).parent.parent / "operators.json"

Json = dict[str, Any]


def measure_table() -> Json:
    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore"):
        operators = {
            name: _without_empty(
                parameters=signature.parameters,
                defaults=signature.defaults,
                keywords=signature.keywords,
                variants=[_variant(variant) for variant in variants],
            )
            for name, signature, variants in measure_operators()
        }
        layers = {
            name: {
                "parameters": signature.constructor.parameters,
                "defaults": signature.constructor.defaults,
                "forward_parameters": signature.forward.parameters,
                "forward_defaults": signature.forward.defaults,
                "bases": signature.bases,
                "variants": [_variant(variant) for variant in variants],
            }
            for name, signature, variants in measure_layers()
        }
    return {
        "torch": torch.__version__.partition("+")[0],
        "tensor_attributes": _tensor_attributes(),
        "operators": operators,
        "layers": layers,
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
