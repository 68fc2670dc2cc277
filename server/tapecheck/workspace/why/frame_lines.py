"""Where a frame's line is in a file, which may have been edited since."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from difflib import SequenceMatcher
from enum import IntEnum
from typing import NamedTuple

from tapecheck.source.module import DEFINITIONS, Module, per_module
from tapecheck.source.tracebacks.frames import MODULE, Frame

_LEAST_LIKENESS = 0.6  # difflib's own measure of a close match
_LONGEST_COMPARED = 200
_MOST_COMPARED = 2000  # lines, the nearest first


class Match(IntEnum):
    """What speaks for a line, the weakest first."""

    CALL = 1  # it is in the function, and calls the next frame's
    ELSEWHERE = 2  # it is the only one with that code, but in another function
    LIKE = 3  # it is in the function, and its code is like the quoted one
    NUMBER = 4  # it is in the function, and has the number; no code is quoted
    MOVED = 5
    SAME = 6


class Placement(NamedTuple):
    match: Match
    neighbours: int  # how many of the lines that are quoted around it agree
    line: int
    function: str


def essence(code: str) -> str:
    """Without what a formatter changes, or Markdown takes for emphasis."""
    return re.sub(r"[\s*_`\\]++", "", re.sub("['\u2018\u2019“”]", '"', code))


class _Lines:
    """Lines count from 1."""

    def __init__(self, module: Module) -> None:
        self.source = source = module.source
        count = len(source.line_starts)
        self.code = ["", *(essence(source.line_text(index)) for index in range(count))]
        self.functions = [MODULE] * (count + 1)
        self.calls: defaultdict[str, set[int]] = defaultdict(set)
        self.evaluated: set[int] = set()
        for node in ast.walk(module.tree):  # outer definitions come first
            if isinstance(node, DEFINITIONS):
                for line in range(node.body[0].lineno, (node.end_lineno or 0) + 1):
                    self.functions[line] = node.name
            elif isinstance(node, (ast.expr, ast.stmt)):
                self.evaluated.update((node.lineno, node.end_lineno or node.lineno))
            if isinstance(node, ast.Call):
                name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
                self.calls[name].add(node.lineno)

    def is_in(self, line: int, function: str) -> bool:
        is_any = not function or (function.startswith("<") and function != MODULE)
        return is_any or essence(self.functions[line]) == essence(function)

    def distance(self, line: int, frame: Frame) -> tuple[int, bool]:
        """From where the frame says it is, which in a notebook is within some cell."""
        offset = self.source.line_starts[line - 1]
        if not frame.is_in_a_cell or (cell := self.source.cell_at(offset)) is None:
            return abs(line - frame.line), False
        is_another_cell = cell.execution_count != frame.execution_count
        return abs(self.source.position(offset).line - frame.line), is_another_cell

    def agreeing(self, line: int, frame: Frame) -> int:
        return sum(
            0 < line + distance < len(self.code) and self.code[line + distance] == essence(code)
            for distance, code in frame.neighbours
            if code
        )


_lines_of = per_module(_Lines)


def placement(frame: Frame, callee: str, module: Module) -> Placement | None:
    """`callee` is the function of the next frame."""
    lines, quoted = _lines_of(module), essence(frame.code)
    own = sorted(
        (line for line in lines.evaluated if lines.is_in(line, frame.function)),
        key=lambda line: (lines.distance(line, frame), line),
    )

    def best(match: Match, candidates: list[int]) -> Placement:
        line = max(candidates, key=lambda line: lines.agreeing(line, frame))
        if match is Match.MOVED and not lines.distance(line, frame)[0]:
            match = Match.SAME
        return Placement(match, lines.agreeing(line, frame), line, lines.functions[line])

    if same := [line for line in own if lines.code[line] == quoted]:
        return best(Match.MOVED, same)
    if not quoted and own and not lines.distance(own[0], frame)[0]:
        return best(Match.NUMBER, own[:1])
    elsewhere = [line for line in lines.evaluated if lines.code[line] == quoted]
    if len(elsewhere) == 1 and not own:
        return best(Match.ELSEWHERE, elsewhere)
    likeness = {line: _likeness(quoted, lines.code[line]) for line in own[:_MOST_COMPARED]}
    if (highest := max(likeness.values(), default=0)) >= _LEAST_LIKENESS:
        return best(Match.LIKE, [line for line in likeness if likeness[line] == highest])
    if len(elsewhere) == 1:
        return best(Match.ELSEWHERE, elsewhere)
    calling = [line for line in own if line in lines.calls.get(callee, ())]
    return best(Match.CALL, calling) if callee and calling else None


def _likeness(quoted: str, code: str) -> float:
    quoted, code = (text.partition("#")[0][:_LONGEST_COMPARED] for text in (quoted, code))
    matcher = SequenceMatcher(None, code, quoted, autojunk=False)
    return matcher.ratio() if quoted and matcher.quick_ratio() >= _LEAST_LIKENESS else 0
