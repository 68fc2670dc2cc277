"""Answers what an operator or layer saves, aliases and writes, from the measured table.

The table is `rules/operators.json`; `docs/operators.md` describes it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any, TypeAlias

from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.operators.table_facts import (
    SETTING_PREFIX,
    Alias,
    Behaviour,
    Given,
    Result,
    Saved,
    common_behaviour,
    common_saved,
    flag_class,
    in_any,
    renamed,
)

__all__ = [
    "Alias",
    "Behaviour",
    "Given",
    "Layer",
    "Operator",
    "Result",
    "Saved",
    "layer",
    "operator",
    "tensor_attribute_names",
]

Json = Mapping[str, Any]
JsonConstant: TypeAlias = "int | float | str | list[JsonConstant] | None"
# The arguments that can select a variant, each as a `Given` or the class of its constant.
Selection = tuple[tuple[str, Given | str], ...]

# PyTorch's argument parser takes NumPy's spellings too.
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim", "x2": "other"}
_FIRST_PARAMETER_KEYWORDS = ("input", "self", "x", "a", "x1")


class Operator:
    """A function, tensor method or tensor property."""

    def __init__(self, name: str, entry: Json) -> None:
        self.name = name
        self.last_name = name.rpartition(".")[2]
        self.parameters: tuple[str, ...] = tuple(entry["parameters"])
        self.defaults = _constants(entry.get("defaults", {}))
        self._variants = _Variants(entry, self.parameters, self.defaults)

    def behaviour(self, arguments: Mapping[str, object]) -> Behaviour | None:
        """What must hold of a call with these arguments, or None if it was not measured."""
        return self._variants.behaviour(self._variants.selection(arguments))


class Layer:
    """A class of `torch.nn`. Its `settings` are the constructor's arguments and "training"."""

    def __init__(self, name: str, entry: Json) -> None:
        self.name = name
        self.parameters: tuple[str, ...] = tuple(entry["parameters"])
        self.defaults = _constants(entry.get("defaults", {}))
        self.forward_parameters: tuple[str, ...] = tuple(entry["forward_parameters"])
        self.bases: tuple[str, ...] = tuple(entry["bases"])
        defaults = {SETTING_PREFIX + name: value for name, value in self.defaults.items()}
        defaults[SETTING_PREFIX + "training"] = True
        defaults |= _constants(entry.get("forward_defaults", {}))
        self._variants = _Variants(entry, self.forward_parameters, defaults)
        self._setting_flags = {
            flag.removeprefix(SETTING_PREFIX): flag
            for flag in self._variants.flags
            if flag.startswith(SETTING_PREFIX)
        }

    def weights(self, settings: Mapping[str, object]) -> tuple[str, ...]:
        """Those of "weight", "bias" and "other_weights" (all the rest) that it may have."""
        return in_any(v.weights for v in self._variants.allowed_by(self._selection(settings)))

    def buffers(self, settings: Mapping[str, object]) -> tuple[str, ...]:
        return in_any(v.buffers for v in self._variants.allowed_by(self._selection(settings)))

    def behaviour(
        self, settings: Mapping[str, object], arguments: Mapping[str, object]
    ) -> Behaviour | None:
        """What must hold of `forward`. Weights and saved buffers are among the operands."""
        variants = self._variants
        return variants.behaviour(self._selection(settings) + variants.selection(arguments))

    def _selection(self, settings: Mapping[str, object]) -> Selection:
        return tuple(
            (flag, Given.UNKNOWN if value is Given.UNKNOWN else flag_class(flag, value))
            for name, value in settings.items()
            if (flag := self._setting_flags.get(name))
        )


@cache
def operator(name: str) -> Operator | None:
    """Takes a full name, such as "torch.Tensor.mul_" or "torch.nn.functional.relu"."""
    entry = _entry(name)
    return Operator(name, entry) if "variants" in entry and "bases" not in entry else None


@cache
def layer(name: str) -> Layer | None:
    """Takes a class name, such as "Linear"."""
    entry = _entry(name)
    return Layer(name, entry) if "bases" in entry else None


@cache
def tensor_attribute_names() -> frozenset[str]:
    return frozenset(_entry("tensor_attributes"))


def _entry(name: str) -> Any:
    return json.loads(_unparsed_entries().get(name, "{}"))


@cache
def _unparsed_entries() -> Mapping[str, str]:
    """The table has one entry a line, so a program pays only for parsing those that it uses."""
    text = (resources.files("tapecheck_rules") / "operators.json").read_text(encoding="utf-8")
    lines = (line.removesuffix(",").partition(":") for line in text.split("\n"))
    return {name.strip('"'): entry for name, _, entry in lines if entry.endswith(("]", "}"))}


@dataclass(frozen=True)
class _Variant:
    tensors: frozenset[str]  # the arguments that were tensors
    when: Mapping[str, Sequence[str]]  # for each flag that matters, the classes of its value
    behaviour: Behaviour
    weights: tuple[str, ...]
    buffers: tuple[str, ...]


class _Variants:
    """The measured variants of one callable, and the choice among them."""

    def __init__(
        self, entry: Json, parameters: Sequence[str], defaults: Mapping[str, object]
    ) -> None:
        self._all = [_variant(variant) for variant in entry["variants"]]
        self._defaults = defaults
        self._tensor_parameters = frozenset(in_any(variant.tensors for variant in self._all))
        self.flags = frozenset(in_any(variant.when for variant in self._all))
        spellings = {
            **_NUMPY_KEYWORDS,
            **dict.fromkeys(_FIRST_PARAMETER_KEYWORDS, parameters[0].lstrip("*")),
            **{name: name[1:] for name in parameters if name.startswith("*")},
            **entry.get("keywords", {}),
        }
        own_names = {*parameters, *defaults}
        self._spellings: dict[str, str] = {
            spelling: name
            for spelling, name in spellings.items()
            if spelling.startswith("*") or spelling not in own_names
        }
        self._answers: dict[Selection, Behaviour | None] = {}

    def selection(self, arguments: Mapping[str, object]) -> Selection:
        selection: list[tuple[str, Given | str]] = []
        for spelling, value in arguments.items():
            if type(value) is Given:
                selection.append((spelling, value))
            elif (name := self._spellings.get(spelling, spelling)) in self.flags:
                selection.append((spelling, flag_class(name, value)))
        return tuple(selection)

    def allowed_by(self, selection: Selection) -> Sequence[_Variant]:
        return self._narrow(self._all, dict(selection))

    def behaviour(self, selection: Selection) -> Behaviour | None:
        try:
            return self._answers[selection]
        except KeyError:
            answer = self._answers[selection] = self._choose(selection)
            return answer

    def _choose(self, selection: Selection) -> Behaviour | None:
        spelled = {self._spellings.get(spelling, spelling): spelling for spelling, _ in selection}
        values = {self._spellings.get(spelling, spelling): value for spelling, value in selection}
        certain = {name for name, value in values.items() if value in (Given.TENSOR, Given.TENSORS)}
        doubtful = {name for name in self._tensor_parameters if values.get(name) is Given.UNKNOWN}
        groups: dict[frozenset[str], list[_Variant]] = {}
        for variant in self._all:
            if certain <= variant.tensors <= certain | doubtful:
                groups.setdefault(variant.tensors, []).append(variant)
        readings = [
            common_behaviour([variant.behaviour for variant in self._narrow(group, values)])
            for _, group in sorted(groups.items(), key=lambda item: -len(item[0]))
        ]
        if not readings or (chosen := readings[0]) is None:
            return None
        for other in readings[1:]:
            if other is None or other.structure != chosen.structure:
                return None  # `torch.max(x, unknown)`: a tensor or a dimension?
            chosen = _allowing_for(chosen, other)
        return renamed(chosen, spelled)

    def _narrow(
        self, variants: Sequence[_Variant], values: Mapping[str, Given | str]
    ) -> Sequence[_Variant]:
        """An unknown option, or a value that was never measured, rules nothing out."""
        measured = variants
        for flag in in_any(variant.when for variant in measured):
            value = values.get(flag) or flag_class(flag, self._defaults.get(flag))
            if value is Given.UNKNOWN and flag not in self._defaults:
                # Whatever it is, it was given: this is not the overload that goes without it.
                variants = [v for v in variants if v.when.get(flag) != ["None"]]
            elif any(value in variant.when.get(flag, ()) for variant in measured):
                variants = [v for v in variants if flag not in v.when or value in v.when[flag]]
        return variants


def _allowing_for(as_tensor: Behaviour, as_number: Behaviour) -> Behaviour:
    """Drops what is saved only if an unknown operand is a tensor: `x ** 2` saves no result."""
    unknown = tuple(name for name in as_tensor.operands if name not in as_number.operands)
    saved_for = dict(as_tensor.saved_for)
    for name, saved in as_number.saved_for.items():
        if name in saved_for:
            with_unknown = replace(saved, operands=saved.operands + unknown)
            saved_for[name] = common_saved([saved_for[name], with_unknown])
    return replace(as_tensor, saved_for=saved_for)


def _variant(entry: Json) -> _Variant:
    tensors, weights, buffers = (tuple(entry.get(k, ())) for k in ("tensors", "weights", "buffers"))
    saved_for = {
        name: Saved(
            operands=tuple(item for item in items if isinstance(item, str)),
            results=tuple(item for item in items if isinstance(item, int)),
            frees=name in entry.get("frees", ()),
        )
        for name, items in entry.get("saves", {}).items()
    }
    saved = in_any(part.operands for part in saved_for.values())
    behaviour = Behaviour(
        operands=tensors + weights + tuple(name for name in buffers if name in saved),
        differentiable=frozenset(saved_for),
        writes=tuple(entry.get("writes", ())),
        results=tuple(
            Result(**{**result, "alias": Alias(result.get("alias", "none"))})
            for result in entry["results"]
        ),
        structure=_frozen(entry.get("structure", 0)),
        fields=tuple(entry.get("fields", ())),
        saved_for=saved_for,
    )
    return _Variant(frozenset(tensors), entry.get("when", {}), behaviour, weights, buffers)


def _constants(entry: Json) -> dict[str, Value]:
    return {name: _frozen(value) for name, value in entry.items()}


def _frozen(value: JsonConstant) -> Value:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
