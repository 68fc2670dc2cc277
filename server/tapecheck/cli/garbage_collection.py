"""Keeps Python's garbage collector from walking the same syntax trees again and again.

Left alone, it takes half the time on a large project.
"""

from __future__ import annotations

import gc
import sys

YOUNG_OBJECTS = 800_000  # allocated between collections; a small project needs none


class Collector:
    """What is alive between two files is a cache, so it stays frozen until the heap has grown."""

    def __init__(self) -> None:
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS, *gc.get_threshold()[1:])
        self._at_freeze = self._at_thaw = sys.getallocatedblocks()

    def between_files(self) -> None:
        if sys.getallocatedblocks() - self._at_freeze < 2 * YOUNG_OBJECTS:
            return
        if thaws := self._at_freeze > 1.5 * self._at_thaw:
            gc.unfreeze()
        gc.collect()
        gc.freeze()
        self._at_freeze = sys.getallocatedblocks()
        if thaws:
            self._at_thaw = self._at_freeze
