"""How Python, IPython, rich and pytest print a frame.

Each reader gets the lines and an index. If its layout starts there, it gives the frames and the
index to go on from. None relies on indentation, which pasting loses.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tapecheck.source.tracebacks.frames import MODULE, Frame

Read = tuple[list[Frame], int] | None

PLAIN_FRAME = re.compile(
    r"""File\ ["“](?P<path>[^"“”]{1,1000}+)["”],\ line\ (?P<line>\d{1,9}+)
    (?P<in>,\ in\b\ ?(?P<function><cell\ line:\ \d++>|[\w<>.*]*+))?""",
    re.VERBOSE,
)
ERROR = re.compile(
    r"(?<![\w.(])(?<!except )([\w.]++)(?:(?<=\wError)|(?<=Exception))(?:\([\w.]++\))?:(?!:) ?"
)
HEADER = re.compile(r"Traceback (?:of TorchScript[\w ,]{0,20})?\(most recent call last\)")

_LONGEST_HEADING = 2000
_MOST_LINES_OF_VALUES = 20  # which IPython's verbose mode puts between those of the code
_IPYTHON_HEADINGS = tuple(
    re.compile(pattern + r"(?:,? ?in\b ?(?P<function><cell line: \d++>|[\w<>.]*+)(?:\(.*)?)?")
    for pattern in (
        r"Cell (?P<path>In ?\[\d*+\]), line (?P<line>\d{1,9})",
        r"Input (?P<path>In ?\[\d*+\])",
        r"File (?P<path>[^\"]+?)(?::|, line )(?P<line>\d{1,9})",
        r"(?P<path>.+?\.ipynb Cell \d++)'?(?: line (?P<line>\d{1,9}))?",
        r"(?P<path><ipython-input-[\w-]++>|<command-\d++>|.+?\.py)(?= in\b)",
        r"(?P<path>)(?=in\b)",  # Markdown has taken the cell's name for a tag
    )
)
_NUMBERED = re.compile(
    r"(?P<arrow>[-\u2013\u2014]*+>|[❱→])? *+(?P<line>\d{1,9}+)(?: (?P<code>.*))?"
)
_RICH_HEADING = re.compile(
    r"(?P<path>.+):(?P<line>\d{1,9}) ?in ?(?P<function><cell line: \d++>|[\w<>]++)"
)
_RICH_HEADING_WITHOUT_FILE = re.compile(r"in (?P<function>.+):(?P<line>\d{1,9})")
_PYTEST_PLACE = re.compile(r"(?P<path>\S.*\.py):(?P<line>\d{1,9}):(?: in (?P<function>\S+)| \w+)?")
_MOST_LINES_OF_A_PYTEST_ERROR = 100


def frames_at(lines: Sequence[str], index: int) -> Read:
    """`lines` are stripped."""
    for reader in (_plain, _rich, _pytest, _ipython):
        if read := reader(lines, index):
            return read
    return None


def _plain(lines: Sequence[str], index: int) -> Read:
    if not (found := PLAIN_FRAME.search(lines[index])):
        return None
    function = found["function"] or (MODULE if found["in"] else "")
    code = lines[index][found.end() :].strip() or _code_after(lines, index)
    return [Frame(found["path"], int(found["line"]), _function(function), code)], index + 1


def _code_after(lines: Sequence[str], index: int) -> str:
    code = next(filter(None, lines[index + 1 : index + 3]), "")
    return code if _is_code(code) else ""


def _is_code(line: str) -> bool:
    is_structure = any(pattern.search(line) for pattern in (PLAIN_FRAME, ERROR, HEADER))
    return not (is_structure or _ipython_heading(line) or _pytest_place(line))


def _function(name: str) -> str:
    return MODULE if name.startswith("<cell line") else name.rpartition(".")[2]


def _ipython(lines: Sequence[str], index: int) -> Read:
    if not (heading := _ipython_heading(lines[index])):
        return None
    quoted, end = [], index + 1
    latest = index
    while end < len(lines) and end - latest < _MOST_LINES_OF_VALUES:
        if numbered := _NUMBERED.fullmatch(lines[end]):
            quoted.append(numbered)
            latest = end
        elif not _is_code(lines[end]):
            break
        end += 1
    path = heading["path"]
    function = _function(heading["function"] or ("" if ".ipynb Cell" in path else MODULE))
    if frame := _marked(path, function, quoted):
        return [frame], latest + 1
    if line := heading.groupdict().get("line"):
        is_below_a_magic = path == "<timed exec>"
        code = "" if quoted else _code_after(lines, index)
        return [Frame(path, int(line) + is_below_a_magic, function, code)], index + 1
    return None


def _ipython_heading(line: str) -> re.Match[str] | None:
    text = line[:_LONGEST_HEADING]
    return next(filter(None, (each.fullmatch(text) for each in _IPYTHON_HEADINGS)), None)


def _marked(path: str, function: str, quoted: Sequence[re.Match[str]]) -> Frame | None:
    """The frame of the line that has the arrow."""
    line = next((int(each["line"]) for each in quoted if each["arrow"]), None)
    if line is None:
        return None
    code = {int(each["line"]) - line: (each["code"] or "").strip() for each in quoted}
    return Frame(path, line, function, code.pop(0), tuple(code.items()))


def _rich(lines: Sequence[str], index: int) -> Read:
    entries: list[tuple[re.Match[str], list[re.Match[str]]]] = []
    wrapped, end = "", index
    while end < len(lines) and (text := _inside_box(lines[end])) is not None:
        end += 1
        if not text or text[0] in "╭│╰┌└|+":  # the box of local variables
            wrapped = ""
        elif not wrapped and entries and (numbered := _NUMBERED.fullmatch(_without_guides(text))):
            entries[-1][1].append(numbered)
        else:
            wrapped = (wrapped + text)[-_LONGEST_HEADING:]
            heading = _RICH_HEADING.fullmatch(wrapped) or _RICH_HEADING_WITHOUT_FILE.fullmatch(text)
            if heading:
                entries.append((heading, []))
                wrapped = ""
    frames = []
    for heading, quoted in entries:
        path, function = heading.groupdict().get("path", ""), _function(heading["function"])
        frames.append(
            _marked(path, function, quoted) or Frame(path, int(heading["line"]), function)
        )
    return (frames, end) if end > index else None


def _inside_box(line: str) -> str | None:
    is_boxed = line.startswith("│") or (line.startswith("| ") and line.endswith(" |"))
    return line[1:].removesuffix(line[0]).strip() if is_boxed else None


def _without_guides(text: str) -> str:
    """Nor the box of local variables, which may stand beside the code."""
    unguided = re.sub(r"(?<=\d )[│| ]++", "", text, count=1)
    return re.split("[│╭╰]", unguided, maxsplit=1)[0]


def _pytest(lines: Sequence[str], index: int) -> Read:
    if (place := _pytest_place(lines[index])) and place["function"]:
        code = _code_after(lines, index)
        return [Frame(place["path"], int(place["line"]), place["function"], code)], index + 1
    if lines[index].startswith(">   "):  # the long form names the place last, after the error
        below = lines[index + 1 : index + _MOST_LINES_OF_A_PYTEST_ERROR]
        if place := next(filter(None, map(_pytest_place, below)), None):
            code = lines[index][1:].strip()
            return [Frame(place["path"], int(place["line"]), "", code)], index + 1
    return None


def _pytest_place(line: str) -> re.Match[str] | None:
    return _PYTEST_PLACE.fullmatch(line) if ".py:" in line[:_LONGEST_HEADING] else None
