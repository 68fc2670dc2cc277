"""From a log to what its traceback says about the project."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tapecheck.incremental.programs import Programs
from tapecheck.source.tracebacks.excerpts import LOG_TOO_LARGE, LogTooLarge, blocks_of, excerpt
from tapecheck.source.tracebacks.frames import Frame, Traceback
from tapecheck.source.tracebacks.reading import tracebacks_in
from tapecheck.workspace.why.clues import Clues, Stop
from tapecheck.workspace.why.explanation import Explanation, Remark
from tapecheck.workspace.why.frame_files import Placed, Project, is_installed
from tapecheck.workspace.why.frame_lines import Match
from tapecheck.workspace.why.none_errors import about_a_gradient
from tapecheck.workspace.why.symptoms import is_about_none, may_be_autograds, rules_in, symptom_of

MOST_TRACEBACKS = 20  # different ones, from the log's end
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_LONGEST_QUOTATION = 120


def clues_in(
    log: str, programs: Programs, roots: Sequence[Path], near: Path | None
) -> Clues | Explanation:
    """Of the last error of autograd's in this project, or else why there is nothing to search."""
    try:
        text = excerpt(blocks_of(log), may_be_autograds)
    except LogTooLarge:
        return _refusal(LOG_TOO_LARGE, has_a_traceback=False)
    tracebacks = [each for each in reversed(tracebacks_in(text)) if each.frames]
    if not tracebacks:
        return _refusal(_why_no_traceback(text), has_a_traceback=False)
    project, foreign, doubtful = Project(programs, roots, near), None, None
    symptoms = ((each, symptom_of(each.message, each.forward.node)) for each in tracebacks)
    tried: set[tuple[Frame, ...]] = set()
    for traceback, symptom in symptoms:
        if symptom is None or traceback.frames in tried or len(tried) == MOST_TRACEBACKS:
            continue
        tried.add(traceback.frames)
        placed = project.place(traceback.frames, traceback.forward.frames)
        is_unsure = is_about_none(traceback.message)
        if not _is_of_the_project(traceback.frames, placed):
            foreign = foreign or (None if is_unsure else traceback)
            continue
        stops = _stops(traceback.frames, placed)
        if credible := about_a_gradient(symptom, stops, programs) if is_unsure else symptom:
            clues = Clues(credible, stops, _stops(traceback.forward.frames, placed))
            if credible.is_certain:
                return clues
            doubtful = doubtful or clues
    if doubtful:
        return doubtful
    if foreign:
        return _refusal(_why_foreign(foreign))
    last = tracebacks[0]
    error = _quoted(f"{last.error}: {last.message}".partition("\n")[0].removesuffix(": "))
    return _refusal(f"The error is not one of autograd's that tapecheck knows: {error}")


def _refusal(message: str, has_a_traceback: bool = True) -> Explanation:
    return Explanation(remarks=(Remark(message),), has_a_traceback=has_a_traceback)


def _why_no_traceback(text: str) -> str:
    if rules := rules_in(text):
        return (
            "The log has PyTorch's message but no traceback: include the frames above it, "
            f"or see `tapecheck explain {rules[0]}`."
        )
    if "\0" in text:
        return "The log holds no traceback that can be read: it is compressed, or not in UTF-8."
    return "The log holds no traceback."


def _why_foreign(traceback: Traceback) -> str:
    own = [frame for frame in traceback.frames if not is_installed(frame)]
    if not own:
        return "The traceback has only libraries' frames, and none of this project."
    place = _quoted(f"line {own[-1].line} of {own[-1].path or 'a cell'}")
    return f"The traceback is not from this project: no code here matches {place}."


def _quoted(text: str) -> str:
    is_short = len(text) <= _LONGEST_QUOTATION
    return text if is_short else f"{text[:_LONGEST_QUOTATION]}..."


def _is_of_the_project(frames: Sequence[Frame], placed: Placed) -> bool:
    """Any project has a `train.py` that calls `main()`, so one such line is not enough."""
    own = [frame for frame in dict.fromkeys(frames) if frame in placed or not is_installed(frame)]
    matches = [placed[frame][1].match for frame in own if frame in placed]
    sure = [match for match in matches if match >= Match.LIKE]
    return bool(matches) and (Match.SAME in sure or len(sure) > 1 or len(matches) == len(own))


def _stops(frames: Sequence[Frame], placed: Placed) -> tuple[Stop, ...]:
    stops: list[Stop] = []
    for frame in filter(placed.__contains__, frames):
        path, found = placed[frame]
        # Python before 3.12 gives a comprehension a frame of its own.
        if frame.function in _COMPREHENSIONS and stops and stops[-1].function == found.function:
            stops.pop()
        function = frame.function if frame.function == "<lambda>" else found.function
        stops.append(Stop(path, found.line, function))
    return tuple(stops)
