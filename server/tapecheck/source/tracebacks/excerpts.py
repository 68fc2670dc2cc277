"""The few parts of a long log that are worth reading line by line."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from tapecheck.source.tracebacks.streams import without_colours

MAX_LOG_SIZE = 2_000_000_000  # bytes of a file; characters of any other log
LOG_TOO_LARGE = (
    f"the log is larger than the limit of {MAX_LOG_SIZE // 1_000_000_000} GB: "
    "pass its end, as `tail` gives it"
)
BLOCK_SIZE = 1 << 18  # characters; a traceback may span two blocks before its message
MOST_PASSAGES = 4

# `re` finds a literal many times faster than the names that end in it.
_NAMES = "|".join(f"(?<={n}Error)" for n in ("Runtime", "Value", "Assertion", "Attribute", "Type"))
_START_OF_MESSAGE = re.compile(rf"Error(?:{_NAMES})(.{{0,300}})(?=(\n.{{0,100}})?)")
_OVERLAP = 1024


class LogTooLarge(Exception):
    pass


def blocks_of(log: str) -> Iterator[str]:
    if len(log) > MAX_LOG_SIZE:
        raise LogTooLarge
    return (log[start : start + BLOCK_SIZE] for start in range(0, len(log), BLOCK_SIZE))


def excerpt(blocks: Iterable[str], is_wanted: Callable[[str], bool]) -> str:
    """The text around the last wanted messages, or else around the last traceback.

    `is_wanted` gets the beginnings of several messages at once. Raises `LogTooLarge`.
    """
    recent: deque[tuple[int, str]] = deque([(-1, "")], maxlen=4)
    wanted: deque[list[tuple[int, str]]] = deque(maxlen=MOST_PASSAGES)
    other: list[tuple[int, str]] = []
    size = 0
    for index, block in enumerate(chain(blocks, [""])):
        if (size := size + len(block)) > MAX_LOG_SIZE:
            raise LogTooLarge
        text = recent[-1][1] + block[:_OVERLAP]
        recent.append((index, block))
        messages = set(map("".join, _START_OF_MESSAGE.findall(text)))
        if messages and is_wanted(without_colours("\n".join(messages))):
            wanted.append(list(recent))
        elif "most recent call last" in text or (messages and not other):
            other = list(recent)
    kept = dict(chain.from_iterable(wanted) if wanted else other or recent)
    return "".join(block if index + 1 in kept else f"{block}\n" for index, block in kept.items())
