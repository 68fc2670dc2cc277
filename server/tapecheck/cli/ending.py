"""End the command early, at a signal or a lost output, and leave nothing half done.

Nothing is raised: Python drops an exception that a handler raises inside a finalizer, and
unwinding would wait for the workers.
"""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NoReturn

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_SIGNAL_STATUS = 128  # plus the signal's number, as a shell has it

_cleanups: list[tuple[int, Callable[[], object]]] = []  # with their process, as workers are forked


def end(status: int) -> NoReturn:
    with ExitStack() as steps:  # each is taken, even if one fails
        steps.callback(os._exit, status)
        for process, cleanup in _cleanups:
            if process == os.getpid():
                steps.callback(cleanup)
    raise AssertionError("the process has ended")


@contextmanager
def before_ending(cleanup: Callable[[], object]) -> Iterator[None]:
    """Should the command be ended within this block, `cleanup` is called first."""
    entry = os.getpid(), cleanup
    _cleanups.append(entry)
    try:
        yield
    finally:
        _cleanups.remove(entry)


@contextmanager
def ending_at_signals() -> Iterator[None]:
    with _handled_by(lambda number, frame: end(_SIGNAL_STATUS + number)):
        yield


@contextmanager
def signals_postponed() -> Iterator[None]:
    """For a block that must not be left halfway."""
    received: list[int] = []
    try:
        with _handled_by(lambda number, frame: received.append(number)):
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


def die_at_signals() -> None:
    """For a worker, which has nothing to clean up."""
    for number in _heeded_signals():
        signal.signal(number, signal.SIG_DFL)


def _heeded_signals() -> list[int]:
    """`nohup` has the command ignore a hang-up, and so it stays."""
    return [number for number in _SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]


@contextmanager
def _handled_by(handler: Callable[[int, object], object]) -> Iterator[None]:
    with ExitStack() as restoring:
        for number in _heeded_signals():
            restoring.callback(signal.signal, number, signal.signal(number, handler))
        yield
