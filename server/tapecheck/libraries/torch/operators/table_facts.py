"""What the operator table says about one call, and what several calls have in common.

The probe that writes the table and the reader that answers from it both use these definitions.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import TypeVar

Item = TypeVar("Item")

# Marks a layer's constructor argument, since `bias` names both a setting and a weight.
SETTING_PREFIX = "self."
OTHER_VALUE = "other"
# Flags for which particular numbers take another path: `p=0` turns dropout off.
_NUMERIC_FLAGS = frozenset(
    {"p", "ord", "dropout", "dropout_p", "label_smoothing", "num_layers", "proj_size", "beta"}
)


class Given(Enum):
    """An argument that is not a plain constant."""

    TENSOR = "tensor"
    TENSORS = "tensors"
    UNKNOWN = "unknown"

    __hash__ = object.__hash__  # many times quicker than an enumeration's own


class Alias(Enum):
    NONE = "none"
    SAME = "same"  # the very operand object
    VIEW = "view"
    SIBLING_VIEW = "sibling_view"  # one of several views from one call: may not be written
    VIEW_IF_CONTIGUOUS = "view_if_contiguous"


class Casting(Enum):
    """What autocast does to the floating-point operands of a call."""

    NONE = "none"
    LOWER = "lower"  # those in float32 are copied in low precision, which the result has
    FLOAT32 = "float32"  # those in low precision may be copied in float32, which the result has
    WIDEST = "widest"  # likewise, but only if another is in float32
    OTHER = "other"  # any may be copied

    __hash__ = object.__hash__


@dataclass(frozen=True)
class Result:
    differentiable: bool = False
    alias: Alias = Alias.NONE
    alias_of: str | None = None
    dtype: str | None = None  # None when it follows the operands
    shape: str | None = None  # "broadcast", "first", "scalar" or "reduction"
    contiguous: bool = True


@dataclass(frozen=True)
class Saved:
    """The operands and results whose versions backward checks, and whether it can run only once.

    An in-place operator's result 0 is the version after the write. Its written operand is listed
    only when the operator overwrites what it has saved, so that backward always fails.
    """

    operands: tuple[str, ...] = ()
    results: tuple[int, ...] = ()
    frees: bool = False


@dataclass(frozen=True)
class Behaviour:
    operands: tuple[str, ...]
    differentiable: frozenset[str]
    writes: tuple[str, ...]
    results: tuple[Result, ...]
    structure: object  # 0, nested tuples of result indices (None for no tensor), or "many"
    fields: tuple[str, ...]
    # What is saved for the sake of each differentiable operand.
    saved_for: Mapping[str, Saved] = field(hash=False)
    castings: tuple[Casting, Casting] = (Casting.NONE, Casting.NONE)  # on a CPU, and for CUDA
    is_the_reference: bool = True  # what it saves is not peculiar to another release
    _answers: dict[frozenset[str], Saved] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def saved(self, needing: frozenset[str]) -> Saved:
        """What is saved when exactly these operands need gradients."""
        answer = self._answers.get(needing)
        if answer is None:
            parts = [self.saved_for[name] for name in needing]
            answer = self._answers[needing] = Saved(
                tuple(name for name in self.operands if any(name in p.operands for p in parts)),
                tuple(sorted({index for part in parts for index in part.results})),
                any(part.frees for part in parts),
            )
        return answer


def flag_class(flag: str, value: object) -> str:
    """The name under which the table files this value of a flag."""
    if value is None or isinstance(value, (bool, str)):
        return str(value)
    if isinstance(value, (tuple, list)) and not value:
        return "None"  # `dim=()` reduces everything, like no `dim` at all
    if (
        isinstance(value, (int, float))
        and flag.removeprefix(SETTING_PREFIX) in _NUMERIC_FLAGS
        and value in (0, 1, 2, math.inf)
    ):
        return f"{value:g}"
    return OTHER_VALUE


def in_any(groups: Iterable[Iterable[Item]]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def in_all(groups: Sequence[Sequence[Item]]) -> tuple[Item, ...]:
    return tuple(item for item in groups[0] if all(item in group for group in groups))


def common_saved(cases: Sequence[Saved]) -> Saved:
    return Saved(
        in_all([case.operands for case in cases]),
        in_all([case.results for case in cases]),
        all(case.frees for case in cases),
    )


def common_behaviour(cases: Sequence[Behaviour]) -> Behaviour | None:
    """What holds whichever case applies; None unless there are cases, all of one structure.

    Gradients are taken to flow wherever they may, since a missing path is what raises an alarm.
    """
    if len({case.structure for case in cases}) != 1:
        return None
    saved_for = {
        name: common_saved([case.saved_for[name] for case in cases if name in case.saved_for])
        for name in in_any(case.saved_for for case in cases)
    }
    return Behaviour(
        operands=in_any(case.operands for case in cases),
        differentiable=frozenset(saved_for),
        writes=in_all([case.writes for case in cases]),
        results=tuple(map(common_result, zip(*(case.results for case in cases), strict=True))),
        structure=cases[0].structure,
        fields=in_all([case.fields for case in cases]),
        saved_for=saved_for,
        castings=(_common_casting(cases, 0), _common_casting(cases, 1)),
        is_the_reference=all(case.is_the_reference for case in cases),
    )


def _common_casting(cases: Sequence[Behaviour], device: int) -> Casting:
    distinct = {case.castings[device] for case in cases}
    return distinct.pop() if len(distinct) == 1 else Casting.OTHER


def common_result(cases: Sequence[Result]) -> Result:
    alias_of = _agreed(case.alias_of for case in cases)
    aliases = {case.alias for case in cases}
    if alias_of is None:
        alias = Alias.NONE
    elif len(aliases) == 1:
        alias = cases[0].alias
    else:
        alias = Alias.VIEW_IF_CONTIGUOUS if Alias.VIEW_IF_CONTIGUOUS in aliases else Alias.VIEW
    return Result(
        differentiable=any(case.differentiable for case in cases),
        alias=alias,
        alias_of=alias_of,
        dtype=_agreed(case.dtype for case in cases),
        shape=_agreed(case.shape for case in cases),
        contiguous=all(case.contiguous for case in cases),
    )


def renamed(behaviour: Behaviour, names: Mapping[str, str]) -> Behaviour:
    """The same behaviour with some operands under other names."""

    def rename(operands: Iterable[str]) -> tuple[str, ...]:
        return tuple(names.get(operand, operand) for operand in operands)

    return replace(
        behaviour,
        operands=rename(behaviour.operands),
        differentiable=frozenset(rename(behaviour.differentiable)),
        writes=rename(behaviour.writes),
        results=tuple(
            replace(
                result, alias_of=result.alias_of and names.get(result.alias_of, result.alias_of)
            )
            for result in behaviour.results
        ),
        saved_for={
            names.get(name, name): replace(saved, operands=rename(saved.operands))
            for name, saved in behaviour.saved_for.items()
        },
    )


def _agreed(values: Iterable[str | None]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
