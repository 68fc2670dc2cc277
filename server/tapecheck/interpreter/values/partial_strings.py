"""Strings of which we know a part, such as `f"models.{name}"`."""

from __future__ import annotations

import re
from typing import NamedTuple

from tapecheck.interpreter.paths.chooser import FORMULA_DEPTH, resolve
from tapecheck.interpreter.values.objects import Formula, Unknown, Value

PLACEHOLDER = re.compile(r"%s|\{\}")


class Pattern(NamedTuple):
    prefix: str
    hole: Unknown
    suffix: str

    def filling(self, text: str) -> str:
        """What the hole must be for the whole to be this text; empty if nothing fits."""
        fits = text.startswith(self.prefix) and text.endswith(self.suffix)
        return text[len(self.prefix) : len(text) - len(self.suffix)] if fits else ""


def joined(pieces: list[Value]) -> Unknown:
    return Unknown(formula=Formula("text", None, tuple(pieces)))


def formatted(template: str, values: list[Value]) -> Unknown:
    """`template % value` or `template.format(value)`, with one unknown value."""
    around = PLACEHOLDER.split(template)
    is_plain = len(around) == 2 and len(values) == 1 and isinstance(values[0], Unknown)
    return joined([around[0], values[0], around[1]]) if is_plain else Unknown()


def pattern_of(text: Unknown) -> Pattern | None:
    """None if it has several unknown parts."""
    pieces = _pieces(text, FORMULA_DEPTH)
    match [(place, piece) for place, piece in enumerate(pieces) if not isinstance(piece, str)]:
        case [(place, Unknown() as hole)]:
            before, after = pieces[:place], pieces[place + 1 :]
            return Pattern("".join(map(str, before)), hole, "".join(map(str, after)))
    return None


def _pieces(text: Value, depth: int) -> list[Value]:
    if not isinstance(text := resolve(text), Unknown) or not depth:
        return [text]
    match text.formula:
        case Formula("text", _, parts):
            pass
        case Formula("add", left, [str() as right]) | Formula("radd", right, [str() as left]):
            parts = left, right
        case Formula("rmod", value, [str(template)]):
            parts = formatted(template, [value]).formula.operands
        case _:
            parts = ()
    return [piece for part in parts for piece in _pieces(part, depth - 1)] or [text]
