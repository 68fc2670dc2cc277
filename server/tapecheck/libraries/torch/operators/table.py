"""Answers what an operator or layer saves, aliases and writes, from the measured table.

The table is `rules/operators.json`; `docs/operators.md` describes it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias

from tapecheck.interpreter.values.objects import Value
from tapecheck.libraries.torch.operators import table_files
from tapecheck.libraries.torch.operators.table_facts import (
    SETTING_PREFIX,
    Alias,
    Behaviour,
    Casting,
    Given,
    Result,
    Saved,
    common_behaviour,
    common_saved,
    flag_class,
    in_any,
    renamed,
)
from tapecheck.libraries.torch.releases import MEASURED, Release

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
        self._variants = _Variants(name, entry, self.parameters, self.defaults)

    def behaviour(
        self, arguments: Mapping[str, object], release: Release = MEASURED
    ) -> Behaviour | None:
        """What must hold of a call with these arguments, or None if it was not measured."""
        if release is not MEASURED:
            return self._variants.in_release(release, arguments)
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
        self._variants = _Variants(name, entry, self.forward_parameters, defaults)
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
        self,
        settings: Mapping[str, object],
        arguments: Mapping[str, object],
        release: Release = MEASURED,
    ) -> Behaviour | None:
        """What must hold of `forward`. Weights and saved buffers are among the operands."""
        variants = self._variants
        if release is not MEASURED:
            prefixed = {SETTING_PREFIX + name: value for name, value in settings.items()}
            # No variant is selected by a setting's being a tensor.
            plain = {
                n: v for n, v in prefixed.items() if type(v) is not Given or v is Given.UNKNOWN
            }
            return variants.in_release(release, {**plain, **arguments})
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
    return table_files.entry("operators.json", name)


@cache
def _cuda_castings() -> Mapping[str, Casting]:
    file = "devices/cuda_autocast.json"
    return {name: each for each in Casting for name in table_files.entry(file, each.value)}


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
        self, name: str, entry: Json, parameters: Sequence[str], defaults: Mapping[str, object]
    ) -> None:
        self._name, self._entry, self._parameters = name, entry, parameters
        self._all = [_variant(variant) for variant in entry["variants"]]
        self._others: dict[str | None, _Variants] = {None: self}  # by the file of each release
        self._release_answers: dict[tuple[Release, tuple[Selection, ...]], Behaviour | None] = {}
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

    def in_release(self, release: Release, arguments: Mapping[str, object]) -> Behaviour | None:
        """The reference answers for a call that was not measured in that release."""
        tables = [self, *map(self._as_changed_by, release.files)]
        selections = tuple(each.selection(arguments) for each in tables)
        if (key := (release, selections)) not in self._release_answers:
            usual, *found = map(_Variants.behaviour, tables, selections)
            answer = common_behaviour([b for each in found if (b := each or usual)])
            if answer is not None and usual is not None:
                answer = replace(answer, is_the_reference=answer.saved_for == usual.saved_for)
            self._release_answers[key] = answer
        return self._release_answers[key]

    def _as_changed_by(self, file: str | None) -> "_Variants":
        if file is not None and file not in self._others:
            changes = table_files.entry(file, self._name)
            arguments = self._name, {**self._entry, **changes}, self._parameters, self._defaults
            self._others[file] = _Variants(*arguments) if changes else self
        return self._others[file]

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
        on_cpu = Casting(self._entry.get("cpu_autocast") or "none")
        castings = on_cpu, _cuda_castings().get(self._name, Casting.OTHER)
        return replace(renamed(chosen, spelled), castings=castings)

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
