"""What a loop showed when it last ran, which the same loop need not show again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple


class Precedent(NamedTuple):
    executions: int  # in this run, from the same calls
    length: int | None
    was_quiet: bool  # it added nothing to the host's history
    still_indices: Mapping[object, object]  # those that were the same in its last two rounds
    first_guards: Mapping[object, object]  # each as it was when the loop first came to it
