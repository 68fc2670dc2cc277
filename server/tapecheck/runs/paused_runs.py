"""A run that waits in front of the statement that is being edited, with the model already built."""

from __future__ import annotations

import ast
import threading
from collections.abc import Callable
from concurrent.futures import Future

from tapecheck.interpreter.limits import Cancelled
from tapecheck.interpreter.machine import Machine, Signal
from tapecheck.runs import running
from tapecheck.runs.deep_stacks import start_deep_thread
from tapecheck.runs.running import Run


def on_arrival(vm: Machine, block: list[ast.stmt], position: int, act: Callable[[], None]) -> None:
    """Act when the run first comes to this statement. It goes on with what then stands there."""
    awaited, usual = block[position], vm.statements

    def execute(vm: Machine, statement: ast.stmt) -> Signal | None:
        if statement is awaited:
            vm.statements = usual
            act()
            statement = block[position]
        return usual[type(statement)](vm, statement)

    vm.statements = {**usual, type(awaited): execute}


class PausedRun:
    """It has a thread for the sake of its stack. That thread and its owner's take turns."""

    def __init__(self, run: Run, block: list[ast.stmt], position: int) -> None:
        self.run = run
        self.has_arrived = False
        self._is_cancelled: Callable[[], bool] = lambda: False
        self._is_dropped = False
        self._its_turn, self._our_turn = threading.Semaphore(0), threading.Semaphore(0)
        self._end: Future[None] = Future()
        run.vm.cancelled = self._wait_while_unwanted
        on_arrival(run.vm, block, position, self._arrive)
        start_deep_thread(self._work)

    def advance(self, cancelled: Callable[[], bool]) -> None:
        """To the statement, or from there to its end. After `Cancelled`, it can still go on."""
        had_arrived, self._is_cancelled = self.has_arrived, cancelled
        self._take_turns()
        if self._end.done():
            self.run.vm.cancelled = cancelled  # for its replays
            self._end.result()
        elif self.has_arrived == had_arrived:
            raise Cancelled

    def drop(self) -> None:
        self._is_dropped = True
        self._take_turns()

    def _take_turns(self) -> None:
        if not self._end.done():
            self._its_turn.release()
            self._our_turn.acquire()

    def _work(self) -> None:
        try:
            self._await_turn()
            self._end.set_result(running.finish(self.run, None))
        except Exception as error:
            self._end.set_exception(error)
        finally:
            self._our_turn.release()

    def _arrive(self) -> None:
        self.has_arrived = True
        self._pause()

    def _wait_while_unwanted(self) -> bool:
        if self._is_cancelled():
            self._pause()
        return False

    def _pause(self) -> None:
        self._our_turn.release()
        self._await_turn()

    def _await_turn(self) -> None:
        self._its_turn.acquire()
        if self._is_dropped:
            raise Cancelled
