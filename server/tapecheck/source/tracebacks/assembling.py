"""The tracebacks in one stream of lines, each with the frames of those that wrap it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from tapecheck.source.tracebacks.frames import ForwardTrace, Frame, Traceback
from tapecheck.source.tracebacks.layouts import ERROR, HEADER, PLAIN_FRAME, frames_at
from tapecheck.source.tracebacks.streams import Line

MOST_FRAMES = 1000  # the innermost; as many as Python allows by default
_MOST_LINES_OF_A_MESSAGE = 40
_MOST_LINES_OF_A_FRAME = 3
_MOST_LINES_BETWEEN_FRAMES = 20  # of processes that write at once

_FAILED_NODE = re.compile(r"Error detected in ([\w:]++)")
_FORWARD_HEADER = "Traceback of forward call that"
_END_OF_FORWARD = re.compile(r"\(Triggered internally at|\(function _?print_stack\)")
_CHAIN = re.compile("The above exception was the direct cause|During handling of the above")
_WRAPPER = re.compile(
    r"Caught \w+ in |-- Process \d+ terminated with|ray::|failed in the TorchScript interpreter"
)
_OTHER_ERROR = re.compile(r"([\w.]*(?:Error|Exception|Interrupt|Exit|Iteration))(?:$|:)")
_ANY_ERROR = re.compile(r"^((?:\w++\.)++\w++|[A-Z]\w++): ", re.MULTILINE)
_STARTS_A_LINE = re.compile(
    f"{PLAIN_FRAME.pattern}|Traceback\\ \\(most|Error\\ detected", re.VERBOSE
)


def assembled(lines: list[Line]) -> list[tuple[int, Traceback | ForwardTrace]]:
    """Each with its line in the log. An error's line without frames is a traceback too."""
    return _Stream(lines).read()


@dataclass
class _Printing:
    """A traceback whose error has not come yet, or several whose lines are mixed."""

    frames: list[Frame] = field(default_factory=list)
    writers: int = 0  # that have printed a header, and no error yet
    is_mixed: bool = False
    start: int = 0  # the indices of its first header and its latest line
    latest: int = 0
    callers: tuple[Frame, ...] = ()  # of the error whose message it is
    is_chained: bool = False  # to the traceback before it


class _Stream:
    def __init__(self, lines: list[Line]) -> None:
        pieces = [(line.number, piece.strip()) for line in lines for piece in _pieces(line.text)]
        self._numbers = [number for number, _ in pieces]
        self._lines = [text for _, text in pieces]
        self._found: list[tuple[int, Traceback | ForwardTrace]] = []
        self._printing = _Printing()

    def read(self) -> list[tuple[int, Traceback | ForwardTrace]]:
        index = 0
        while index < len(self._lines):
            index = self._read_at(index)
        self._give_up()
        return self._found

    def _give_up(self) -> None:
        """On frames that no usual error ends. Its name may be unusual, or left out."""
        printing, self._printing = self._printing, _Printing()
        if printing.frames:
            index = min(printing.latest, len(self._lines) - 1)
            text = self._message(index, 0)
            error = _ANY_ERROR.search("\n".join(text.split("\n")[:_MOST_LINES_OF_A_FRAME]))
            name, message = (error[1], text[error.end() :]) if error else ("", text)
            traceback = Traceback(name, message, self._frames_of(printing, index))
            self._found.append((self._numbers[index], traceback))

    def _read_at(self, index: int) -> int:
        if not (line := self._lines[index]):
            return index + 1
        if _FORWARD_HEADER in line or _FAILED_NODE.search(line):
            return self._read_forward_trace(index)
        if HEADER.search(line):
            self._begin(index)
        elif read := frames_at(self._lines, index):
            self._printing.frames += read[0]
            self._printing.latest = read[1] if read[0] else self._printing.latest
            return read[1]
        elif error := ERROR.search(line):
            self._end(index, error[1], self._message(index, error.end()))
        elif self._printing.frames and (error := _OTHER_ERROR.match(line)):
            self._end(index, error[1], line[error.end() :].strip())
        elif _CHAIN.search(line):
            self._printing = _Printing(is_chained=True, latest=index)
        return index + 1

    def _begin(self, index: int) -> None:
        printing = self._printing
        if index - printing.latest > _MOST_LINES_BETWEEN_FRAMES:
            self._give_up()
            printing = self._printing
        elif printing.writers:
            printing.is_mixed = True
        else:
            printing.frames.clear()
        printing.start = printing.start if printing.writers else index
        printing.writers += 1
        printing.latest = index

    def _end(self, index: int, error: str, message: str) -> None:
        printing = self._printing
        traceback = Traceback(error, message, self._frames_of(printing, index))
        if _WRAPPER.search(traceback.first_line):
            self._printing = _Printing(callers=traceback.frames, latest=index)
            return
        printing.writers -= 1
        if printing.writers <= 0:
            self._printing = _Printing()
        if printing.is_chained and self._found:
            number, cause = self._found[-1]
            if isinstance(cause, Traceback):
                self._found[-1] = number, _called_from(traceback.frames, cause)
                if cause.first_line and cause.first_line in message:  # it only says the same again
                    return
        self._found.append((self._numbers[index], traceback))

    def _frames_of(self, printing: _Printing, end: int) -> tuple[Frame, ...]:
        if not printing.is_mixed:
            return *printing.callers, *printing.frames[-MOST_FRAMES:]
        printing.frames = list(dict.fromkeys(printing.frames))[-MOST_FRAMES:]
        text = "\n".join(self._lines[max(printing.start, end - MOST_FRAMES) : end])
        return *printing.callers, *(replace(frame, mixed_text=text) for frame in printing.frames)

    def _message(self, index: int, start: int) -> str:
        lines = [self._lines[index][start:]]
        for line in self._lines[index + 1 : index + _MOST_LINES_OF_A_MESSAGE]:
            if any(pattern.search(line) for pattern in (HEADER, PLAIN_FRAME, ERROR, _CHAIN)):
                break
            lines.append(line)
        return "\n".join(lines).strip()

    def _read_forward_trace(self, start: int) -> int:
        frames: list[Frame] = []
        heading, index, latest = self._lines[start], start + 1, start
        while index < len(self._lines) and index - latest <= _MOST_LINES_BETWEEN_FRAMES:
            line = self._lines[index]
            if HEADER.search(line) or _FORWARD_HEADER in line or _FAILED_NODE.search(line):
                break
            if PLAIN_FRAME.search(line) and (read := frames_at(self._lines, index)):
                frames += read[0]
                latest = index
            elif _END_OF_FORWARD.search(line) or ERROR.search(line):
                break
            index += 1
        if "induced the previous calculation" not in heading:
            node = _FAILED_NODE.search(heading)
            trace = ForwardTrace(node[1] if node else "", tuple(frames))
            self._found.append((self._numbers[start], trace))
        return index


def _pieces(line: str) -> Iterator[str]:
    """Processes write into each other's lines, and Markdown joins a paragraph's."""
    start, is_frame = 0, False
    for found in _STARTS_A_LINE.finditer(line):
        if start < found.start() and line[start : found.start()].strip():
            yield from _before_and_from_error(line[start : found.start()], is_frame)
        start, is_frame = found.start(), found["path"] is not None
    yield from _before_and_from_error(line[start:], is_frame)


def _before_and_from_error(piece: str, is_frame: bool) -> tuple[str, ...]:
    error = ERROR.search(piece) if is_frame else None
    return (piece[: error.start()], piece[error.start() :]) if error else (piece,)


def _called_from(handler: tuple[Frame, ...], cause: Traceback) -> Traceback:
    """A caught error's frames start where it was caught. The next error's show the way there."""
    if not cause.frames:
        return cause
    catcher = cause.frames[0].path, cause.frames[0].function
    depths = [i for i, frame in enumerate(handler) if (frame.path, frame.function) == catcher]
    return replace(cause, frames=handler[: depths[-1] if depths else None] + cause.frames)
