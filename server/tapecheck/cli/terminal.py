"""Text for people: styled on a terminal, plain elsewhere, and never able to steer the terminal."""

from __future__ import annotations

import os
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from tapecheck.cli.ending import before_ending

Line = list[tuple[str, str]]  # pieces of text, each with a rich style

SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "info": "bold cyan"}
_TAB = " " * 4
_FEWEST_FILES_FOR_PROGRESS = 2
_JOINERS = "\u200c\u200d"  # harmless, and part of emoji and of several scripts


def printable(text: str) -> str:
    """With escapes in place of control characters, which a user's file or its name may hold."""
    if text.isprintable():
        return text
    return "".join(map(_printable_character, text))


def _printable_character(character: str) -> str:
    if character == "\t":
        return _TAB
    if character.isprintable() or character in _JOINERS or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode()


def width(text: str) -> int:
    """How many columns `printable(text)` takes."""
    shown = printable(text)
    if shown.isascii():
        return len(shown)
    from rich.cells import cell_len

    return cell_len(shown)


def is_styled(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write_lines(lines: Iterable[Line], stream: TextIO) -> None:
    if not is_styled(stream):
        stream.writelines(printable("".join(text for text, _ in line)) + "\n" for line in lines)
        stream.flush()
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True)
    for line in lines:
        console.print(Text.assemble(*((printable(text), style) for text, style in line)))


def write_markdown(page: str, stream: TextIO) -> None:
    if not is_styled(stream):
        stream.write(page)
        return
    from rich.console import Console
    from rich.markdown import Markdown

    Console(file=stream).print(Markdown(page))


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on stderr that leaves no trace. Yields the function that advances it."""
    if total < _FEWEST_FILES_FOR_PROGRESS or not is_styled(sys.stderr):
        yield lambda count: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # No refreshing thread: worker processes are forked while the bar is up.
    with (
        Progress(
            description,
            BarColumn(),
            MofNCompleteColumn(),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar,
        before_ending(bar.stop),
    ):  # which gives the terminal its cursor back
        task = bar.add_task(description, total=total)
        yield lambda count: bar.update(task, advance=count, refresh=True)
