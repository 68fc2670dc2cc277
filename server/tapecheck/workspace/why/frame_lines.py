"""Where a frame's line is in a file, which may have been edited since."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from dataclasses import replace
from difflib import SequenceMatcher
from enum import IntEnum
from typing import NamedTuple

from tapecheck.source.module import DEFINITIONS, Module, per_module
from tapecheck.source.tracebacks.frames import MODULE, Frame

Calls = dict[Frame, str]  # the frames of one file, each with the function that it calls

_LEAST_LIKENESS = 0.6  # difflib's own measure of a close match
_SHORTEST_CROPPED = 20  # of a line that a box or a terminal has cut off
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
    is_only: bool  # no other line fits as well


def essence(code: str) -> str:
    """Without what a formatter changes, or Markdown takes for emphasis, or joins to it."""
    return re.sub(r"[\s*_`\\^~]++", "", re.sub("['\u2018\u2019“”]", '"', code))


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
        """From where the frame says it is, and whether it is in a cell that it does not name."""
        offset = self.source.line_starts[line - 1]
        if not frame.is_in_a_cell or (cell := self.source.cell_at(offset)) is None:
            return abs(line - frame.line), False
        is_named = cell.number == frame.cell_number or (
            cell.execution_count is not None and cell.execution_count == frame.execution_count
        )
        return abs(self.source.position(offset).line - frame.line), not is_named

    def agreeing(self, line: int, frame: Frame) -> int:
        return sum(
            0 < line + distance < len(self.code) and self.code[line + distance] == essence(code)
            for distance, code in frame.neighbours
            if code
        )


_lines_of = per_module(_Lines)


def placements(calls: Calls, module: Module) -> dict[Frame, Placement]:
    """Of one file's frames. Where several lines fit, a frame has moved as its neighbour did."""
    lines = _lines_of(module)
    first = {frame: _placement(frame, callee, lines) for frame, callee in calls.items()}
    found = {frame: each for frame, each in first.items() if each}
    shifts = {
        frame.line: each.line - frame.line
        for frame, each in found.items()
        if each.match >= Match.MOVED and each.is_only and not frame.is_in_a_cell
    }
    for frame, each in found.items():
        if shifts and not each.is_only and each.line != frame.line and not frame.is_in_a_cell:
            shift = shifts[min(shifts, key=lambda line: abs(line - frame.line))]
            moved = _placement(replace(frame, line=frame.line + shift), calls[frame], lines)
            found[frame] = moved._replace(match=min(moved.match, each.match)) if moved else each
    return found


def _placement(frame: Frame, callee: str, lines: _Lines) -> Placement | None:
    quoted = essence(frame.code)
    own = [line for line in lines.evaluated if lines.is_in(line, frame.function)]
    own.sort(key=lambda line: (lines.distance(line, frame), line))
    numbered = [line for line in own if not lines.distance(line, frame)[0]]
    calling = [line for line in own if callee and line in lines.calls.get(callee, ())]

    def best(match: Match, candidates: list[int]) -> Placement:
        line = max(candidates, key=lambda line: lines.agreeing(line, frame))
        is_only = len(candidates) == 1 and match is not Match.LIKE
        match = Match.SAME if match is Match.MOVED and line in numbered else match
        return Placement(match, lines.agreeing(line, frame), line, lines.functions[line], is_only)

    if frame.mixed_text:
        quotable = {line: lines.source.line_text(line - 1).strip() for line in numbered}
        if found := [line for line, code in quotable.items() if code in frame.mixed_text]:
            return best(Match.SAME, found)
    if not quoted:
        named = [line for line in numbered if not lines.distance(line, frame)[1]]
        if fitting := [line for line in numbered if line in calling] or named:
            return best(Match.NUMBER, fitting)
        return best(Match.CALL, calling) if calling else None
    cropped = (line for line in own if lines.code[line].startswith(quoted))
    same = [line for line in own if lines.code[line] == quoted]
    if same := same or list(cropped if len(quoted) >= _SHORTEST_CROPPED else ()):
        return best(Match.MOVED, same)
    likeness = {line: _likeness(quoted, lines.code[line]) for line in own[:_MOST_COMPARED]}
    if (highest := max(likeness.values(), default=0)) >= _LEAST_LIKENESS:
        edited = [line for line in numbered if likeness.get(line, 0) >= _LEAST_LIKENESS]
        alike = [line for line in likeness if likeness[line] == highest]
        return best(Match.LIKE, edited if edited and not frame.is_in_a_cell else alike)
    if len(elsewhere := [line for line in lines.evaluated if lines.code[line] == quoted]) == 1:
        return best(Match.ELSEWHERE, elsewhere)
    return best(Match.CALL, calling) if calling else None


def _likeness(quoted: str, code: str) -> float:
    quoted, code = (text.partition("#")[0][:_LONGEST_COMPARED] for text in (quoted, code))
    matcher = SequenceMatcher(None, code, quoted, autojunk=False)
    return matcher.ratio() if quoted and matcher.quick_ratio() >= _LEAST_LIKENESS else 0
