"""From a log to what its traceback says about the project."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tapecheck.incremental.programs import Programs
from tapecheck.source.tracebacks.excerpts import LOG_TOO_LARGE, LogTooLarge, blocks_of, excerpt
from tapecheck.source.tracebacks.frames import MODULE, Frame, Traceback
from tapecheck.source.tracebacks.reading import tracebacks_in
from tapecheck.workspace.why.clues import Clues, Stop, Symptom
from tapecheck.workspace.why.explanation import Explanation, Remark
from tapecheck.workspace.why.frame_files import (
    Placed,
    Project,
    common_ending,
    is_installed,
    parts_of,
)
from tapecheck.workspace.why.frame_lines import Match, Placement
from tapecheck.workspace.why.none_errors import about_a_gradient
from tapecheck.workspace.why.symptoms import is_about_none, may_be_autograds, rules_in, symptom_of

MOST_TRACEBACKS = 20  # different ones, from the log's end
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_COMMONPLACE = re.compile(r"[\w.]+\(\w*\)")  # `main(args)`, `loss.backward()`
_EDITED = (Match.CALL, Match.ELSEWHERE, Match.LIKE)
_LONGEST_QUOTATION = 120


def clues_in(
    log: str, programs: Programs, roots: Sequence[Path], near: Path | None
) -> Clues | Explanation:
    """Of the last error of autograd's in this project, or else why there is nothing to search."""
    try:
        text = excerpt(blocks_of(log), may_be_autograds)
    except LogTooLarge:
        return _refusal(LOG_TOO_LARGE, has_a_traceback=False)
    tracebacks = [each for each in reversed(tracebacks_in(text)) if _is_usable(each)]
    if not tracebacks:
        return _refusal(_why_no_traceback(text), has_a_traceback=False)
    project = Project(programs, roots, near)
    lesser: list[Clues | Explanation] = []
    for traceback, symptom in islice(_with_symptoms(tracebacks), MOST_TRACEBACKS):
        found = _clues_of(traceback, symptom, project, programs)
        if isinstance(found, Clues) and found.symptom.is_certain:
            return found
        lesser += [found] if found else []
    if lesser:
        return min(lesser, key=lambda found: isinstance(found, Explanation))
    if (last := next((each for each in tracebacks if each.error), None)) is None:
        return _refusal("the traceback ends before its error: include the message below it", False)
    error = _quoted(f"{last.error}: {last.message}".partition("\n")[0].removesuffix(": "))
    return _refusal(f"the error is not one of autograd's that tapecheck knows: {error}")


def _is_usable(traceback: Traceback) -> bool:
    return bool(traceback.frames or (traceback.forward.frames and rules_in(traceback.message)))


def _with_symptoms(tracebacks: list[Traceback]) -> Iterator[tuple[Traceback, Symptom]]:
    for traceback in tracebacks:
        if symptom := symptom_of(traceback.message, traceback.forward.node):
            is_in_a_checkpoint = any(map(_is_a_checkpoints_backward, traceback.frames))
            yield traceback, replace(symptom, is_in_a_checkpoint=is_in_a_checkpoint)


def _is_a_checkpoints_backward(frame: Frame) -> bool:
    is_torchs = parts_of(frame.path)[-3:] == ["torch", "utils", "checkpoint.py"]
    return is_torchs and frame.function == "backward"


def _clues_of(
    traceback: Traceback, symptom: Symptom, project: Project, programs: Programs
) -> Clues | Explanation | None:
    """None if the error turns out not to be autograd's."""
    placed = project.place(traceback.frames, traceback.forward.frames)
    own, shows_the_backward = _own(traceback.frames, placed), True
    if not own and traceback.forward.frames:
        own, shows_the_backward = _own(traceback.forward.frames, placed), False
    is_unsure = is_about_none(traceback.message)
    if not _is_of_the_project(own, placed):
        if is_unsure and not any("grad" in frame.code for frame in own[-1:]):
            return None
        return _refusal(_why_foreign(own, placed, project))
    stops = _stops(own, placed)
    credible = about_a_gradient(symptom, stops, programs) if is_unsure else symptom
    if credible is None:
        return None
    forward = _stops(traceback.forward.frames, placed)
    remarks = tuple(_doubts(own[-1], placed, project))
    is_edited = own[-1] in placed and placed[own[-1]][1].match in _EDITED
    return Clues(credible, stops, forward, is_edited, shows_the_backward, remarks)


def _own(frames: Sequence[Frame], placed: Placed) -> list[Frame]:
    return [frame for frame in frames if frame in placed or not is_installed(frame)]


def _refusal(message: str, has_a_traceback: bool = True) -> Explanation:
    return Explanation(remarks=(Remark(message),), has_a_traceback=has_a_traceback)


def _why_no_traceback(text: str) -> str:
    if rules := rules_in(text):
        return (
            "the log has PyTorch's message but no traceback: include the frames above it, "
            f"or see `tapecheck explain {rules[0]}`"
        )
    if "\0" in text:
        return "the log holds no traceback that can be read: it is compressed, or not in UTF-8"
    return "the log holds no traceback"


def _why_foreign(own: Sequence[Frame], placed: Placed, project: Project) -> str:
    if not own:
        return "the traceback has only libraries' frames, and none of this project"
    frame = next((frame for frame in reversed(own) if frame not in placed), own[-1])
    if broken := project.unusable_namesake(frame):
        return f"the traceback goes through {broken.name}, which cannot be read or does not parse"
    return f"the traceback is not from this project: no code here matches {_place(frame)}"


def _doubts(innermost: Frame, placed: Placed, project: Project) -> Iterator[Remark]:
    if innermost not in placed:
        if broken := project.unusable_namesake(innermost):
            yield Remark(f"{broken.name} cannot be read or does not parse")
        yield Remark(
            f"{_place(innermost)} is not in this project, so the frames above it were used"
        )
    elif placed[innermost][1].match in _EDITED:
        path, found = placed[innermost]
        message = f"this line has changed since the log was written, if it is {_place(innermost)}"
        yield Remark(message, project.line(path, found.line))


def _place(frame: Frame) -> str:
    path = "a cell" if frame.is_in_a_cell else frame.path
    is_short = len(path) <= _LONGEST_QUOTATION
    return f"line {frame.line} of {path if is_short else '...' + path[-_LONGEST_QUOTATION:]}"


def _quoted(text: str) -> str:
    is_short = len(text) <= _LONGEST_QUOTATION
    return text if is_short else f"{text[:_LONGEST_QUOTATION]}..."


def _is_of_the_project(own: Sequence[Frame], placed: Placed) -> bool:
    """Any project has a `train.py` that calls `main()`, so a like line or two are not enough."""
    frames = dict.fromkeys(own)
    matches = [placed[frame][1].match for frame in frames if frame in placed]
    if Match.SAME in matches or sum(match >= Match.NUMBER for match in matches) > 1:
        return True
    if any(_is_distinctive(frame, *placed[frame]) for frame in frames if frame in placed):
        return True
    is_mostly_placed = bool(own) and own[-1] in placed and 2 * len(matches) > len(frames)
    return is_mostly_placed and max(matches) >= Match.LIKE


def _is_distinctive(frame: Frame, file: Path, found: Placement) -> bool:
    is_rare = not _COMMONPLACE.fullmatch(frame.code) or common_ending(file, frame.path) > 1
    return found.match is Match.MOVED and is_rare


def _stops(frames: Sequence[Frame], placed: Placed) -> tuple[Stop, ...]:
    stops: list[Stop] = []
    for frame in filter(placed.__contains__, frames):
        path, found = placed[frame]
        if frame.is_in_a_cell and found.function == MODULE:
            stops.clear()  # what runs a notebook's cells is no part of its program
        # Python before 3.12 gives a comprehension a frame of its own.
        if frame.function in _COMPREHENSIONS and stops and stops[-1].function == found.function:
            stops.pop()
        function = frame.function if frame.function == "<lambda>" else found.function
        stops.append(Stop(path, found.line, function))
    return tuple(stops)
