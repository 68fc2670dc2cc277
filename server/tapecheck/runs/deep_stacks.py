"""The interpreter nests deeply, and goes up and down its stack all the time."""

from __future__ import annotations

import threading
from collections.abc import Callable

STACK_BYTES = 64 * 1024 * 1024
WIDE_FRAME_SLOTS = 70_000  # just over half of a megabyte


def start_deep_thread(work: Callable[[], None]) -> threading.Thread:
    """With a stack that the analysis cannot overflow."""
    usual = threading.stack_size(STACK_BYTES)
    thread = threading.Thread(target=work, name="analysis", daemon=True)
    thread.start()
    threading.stack_size(usual)
    return thread


def with_room_for_frames(work: Callable[[], None]) -> None:
    """CPython keeps frames in chunks of 16 kB, and maps and unmaps one whenever a call crosses into
    it. That took up to a quarter of a check. This wide frame gets a chunk of a megabyte, whose
    other half holds all that it calls."""
    work()


with_room_for_frames.__code__ = with_room_for_frames.__code__.replace(co_stacksize=WIDE_FRAME_SLOTS)
