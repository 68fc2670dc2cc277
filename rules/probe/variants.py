"""Finds by experiment which flags change what a callable does, and measures each combination."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from rules.probe.measurement import Experiment, Measurement, measure, tensors_in
from tapecheck.libraries.torch.operators.table_facts import (
    SETTING_PREFIX,
    common_behaviour,
    flag_class,
    in_all,
    in_any,
)

Arguments = Mapping[str, Any]
ABSENT = object()

# Values to try, beyond flipping each Boolean and leaving out each optional argument.
# A callable rejects those that are not meant for it.
_NORM_ORDERS = (0, 0.5, 1, 2, 3, math.inf, "fro", "nuc")
_PADDING_MODES = ("zeros", "constant", "reflect", "replicate", "circular", "border", "reflection")
_INTERPOLATIONS = ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")
VALUES_TO_TRY: Mapping[str, Sequence[object]] = {
    "activation": ("relu", "gelu"),
    "approximate": ("none", "tanh"),
    "beta": (0, 0.5, 1),
    "dim": (ABSENT, None, -1),
    "dropout": (0.0, 0.5),
    "dropout_p": (0.0, 0.5),
    "label_smoothing": (0.0, 0.1),
    "max_norm": (0.5,),
    "mode": (*_PADDING_MODES, *_INTERPOLATIONS, "sum", "mean", "max", "reduced", "complete", "r"),
    "nonlinearity": ("tanh", "relu"),
    "num_layers": (1, 2, 3),
    "ord": _NORM_ORDERS,
    "p": _NORM_ORDERS,
    "padding": ("same",),
    "padding_mode": _PADDING_MODES,
    "proj_size": (0, 3),
    "reduce": ("sum", "prod", "mean", "amax", "amin", "add", "multiply"),
    "reduction": ("none", "mean", "sum", "batchmean"),
    "rounding_mode": ("floor", "trunc"),
}


@dataclass(frozen=True)
class Subject:
    """A callable under study. `prepare` returns None if it rejects the arguments."""

    names: Sequence[str]  # every parameter, in order
    defaults: Mapping[str, object]
    prepare: Callable[[Arguments], Experiment | None]


@dataclass(frozen=True)
class Variant:
    tensors: tuple[str, ...]
    when: Mapping[str, tuple[str, ...]]
    measurement: Measurement


def measure_variants(subject: Subject, samples: Sequence[Arguments]) -> list[Variant]:
    study = _Study(subject)
    groups: dict[tuple[str, ...], list[Arguments]] = {}
    for sample in study.with_other_operands(samples):
        groups.setdefault(_tensor_names(sample), []).append(sample)
    return [
        Variant(tensors, when, measurement)
        for tensors, group in sorted(groups.items())
        for when, measurement in _condense(study.tabulate(group))
    ]


Row = tuple[dict[str, tuple[str, ...]], Measurement]


class _Study:
    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._measurements: dict[str, Measurement | None] = {}

    def with_other_operands(self, samples: Sequence[Arguments]) -> list[Arguments]:
        """The accepted samples, and more with a tensor left out or made a number."""
        found = [s for sample in samples if self._measure(s := self._changed(sample, {}))]
        patterns = {_tensor_names(sample) for sample in found}
        for sample in found:  # grows as we go, so that changes combine
            for changed in self._other_operands(sample):
                if _tensor_names(changed) not in patterns and self._measure(changed):
                    patterns.add(_tensor_names(changed))
                    found.append(changed)
        return found

    def tabulate(self, samples: Sequence[Arguments]) -> list[Row]:
        flags = self._flags_that_matter(samples)
        cells: dict[tuple[str, ...], list[Measurement]] = {}
        for sample in samples:
            choices = [[sample.get(f, ABSENT), *self._other_values(sample, f)] for f in flags]
            for values in itertools.product(*choices):
                call = self._changed(sample, dict(zip(flags, values, strict=True)))
                if measurement := self._measure(call):
                    classes = tuple(self._class(flag, call.get(flag, ABSENT)) for flag in flags)
                    cells.setdefault(classes, []).append(
                        self._unless_it_broadcasts(call, measurement)
                    )
        return [
            ({flag: (value,) for flag, value in zip(flags, classes, strict=True)}, common)
            for classes, cases in sorted(cells.items())
            if (common := _common(cases))
        ]

    def _other_operands(self, sample: Arguments) -> Iterator[Arguments]:
        names = _tensor_names(sample)
        if len(names) > 1:
            for name in names:
                if self._subject.defaults.get(name, ABSENT) is None:
                    yield self._changed(sample, {name: ABSENT})
                if isinstance(sample[name], Tensor) and name != "dim":
                    number = sample[name].new_tensor(2).item()
                    yield self._changed(sample, {name: number})

    def _unless_it_broadcasts(self, call: Arguments, measurement: Measurement) -> Measurement:
        """Rules out the shape rule "first" if a narrower first operand is broadcast."""
        first, *others = _tensor_names(call)
        ambiguous = others and ("first", "broadcast") in measurement.shapes
        if ambiguous and isinstance(call[first], Tensor) and call[first].dim():
            outcome = self._measure(self._changed(call, {first: call[first][..., :1]}))
            if outcome and ("broadcast",) in outcome.shapes:
                return replace(measurement, shapes=outcome.shapes)
        return measurement

    def _flags_that_matter(self, samples: Sequence[Arguments]) -> list[str]:
        """Changes one flag at a time, and again from each call that did something new.

        That finds flags that matter only along with another: `inplace` once `training` is set.
        """
        flags = set(self._flags_between(samples))
        pending = list(samples)
        seen = [self._measure(sample) for sample in samples]
        for call in pending:
            for flag in self._subject.names:
                for value in () if flag in flags else self._other_values(call, flag):
                    changed = self._changed(call, {flag: value})
                    outcome = self._measure(changed)
                    if outcome and outcome != self._measure(call):
                        flags.add(flag)
                        if outcome not in seen:
                            seen.append(outcome)
                            pending.append(changed)
        return sorted(flags)

    def _flags_between(self, samples: Sequence[Arguments]) -> Iterator[str]:
        """Flags that cannot change alone, as `bidirectional` needs a state of another shape.

        Also whatever tells two overloads apart: `where(mask)` from `where(mask, 1, 0)`.
        """
        for one, other in itertools.combinations(samples, 2):
            differing = [
                flag
                for flag in self._subject.names
                if self._class(flag, one.get(flag, ABSENT))
                != self._class(flag, other.get(flag, ABSENT))
            ]
            first, second = self._measure(one), self._measure(other)
            if first is None or second is None or first == second:
                continue
            has_values = any(self._other_values(s, f) for s in (one, other) for f in differing)
            other_overload = first.behaviour.structure != second.behaviour.structure
            if other_overload or (len(differing) == 1 and has_values):
                yield from differing

    def _other_values(self, sample: Arguments, flag: str) -> list[object]:
        if flag in _tensor_names(sample):
            return []
        name = flag.removeprefix(SETTING_PREFIX)
        default = self._subject.defaults.get(flag, ABSENT)
        values: Sequence[object] = VALUES_TO_TRY.get(name, ())
        if name == "reduce" and default is None:
            values = (False,)  # the losses' old spelling of `reduction="none"`
        elif isinstance(default, bool) or isinstance(sample.get(flag), bool):
            values = (False, True)
        if default is None:
            values = (ABSENT, *values)
        current = self._class(flag, sample.get(flag, ABSENT))
        return [value for value in values if self._class(flag, value) != current]

    def _class(self, flag: str, value: object) -> str:
        return flag_class(flag, self._subject.defaults.get(flag) if value is ABSENT else value)

    def _changed(self, sample: Arguments, changes: Arguments) -> Arguments:
        merged = {**dict.fromkeys(self._subject.names, ABSENT), **sample, **changes}
        return {name: value for name, value in merged.items() if value is not ABSENT}

    def _measure(self, arguments: Arguments) -> Measurement | None:
        key = repr([(name, _outline(value)) for name, value in arguments.items()])
        if key not in self._measurements:
            experiment = self._subject.prepare(arguments) if _tensor_names(arguments) else None
            self._measurements[key] = measure(experiment) if experiment else None
        return self._measurements[key]


def _outline(value: object) -> object:
    """A value with each tensor reduced to its type and shape."""
    if isinstance(value, tuple | list):
        return [_outline(item) for item in value]
    return (value.dtype, *value.shape) if isinstance(value, Tensor) else value


def _tensor_names(arguments: Arguments) -> tuple[str, ...]:
    return tuple(
        name
        for name, value in arguments.items()
        if tensors_in(value) and not name.startswith(SETTING_PREFIX)
    )


def _common(cases: Sequence[Measurement]) -> Measurement | None:
    behaviour = common_behaviour([case.behaviour for case in cases])
    if behaviour is None:
        return None
    shapes = tuple(in_all(rules)[:1] for rules in zip(*(c.shapes for c in cases), strict=True))
    weights, buffers = in_any(c.weights for c in cases), in_any(c.buffers for c in cases)
    return replace(cases[0], behaviour=behaviour, shapes=shapes, weights=weights, buffers=buffers)


def _condense(rows: list[Row]) -> list[Row]:
    """Joins rows that differ in one flag and nothing else, and drops flags that decide nothing."""
    for flag in list(rows[0][0]) if rows else ():
        every_value = set(in_any(when[flag] for when, _ in rows))
        joined: list[Row] = []
        for when, measurement in rows:
            for earlier, earlier_measurement in joined:
                if earlier_measurement == measurement and earlier | {flag: when[flag]} == when:
                    earlier[flag] += when[flag]
                    break
            else:
                joined.append((when, measurement))
        rows = joined
        if all(set(when[flag]) == every_value for when, _ in rows):
            for when, _ in rows:
                del when[flag]
    return [({}, rows[0][1])] if len(rows) == 1 else rows
