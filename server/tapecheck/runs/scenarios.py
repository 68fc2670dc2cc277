"""Everything that a run starts from."""

from __future__ import annotations

from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from tapecheck.interpreter.paths.chooser import Flip, Turn
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.source.launches.launch import Launch


class Entry(NamedTuple):
    path: Path
    name: tuple[str, ...] = ()  # a function's qualified name; empty for the script

    @property
    def title(self) -> str:
        return f"`{'.'.join(self.name)}`" if self.name else "the script"


class Leeway(Enum):
    """How freely a run may guess. Only a traceback, which shows that it fails, gives any."""

    NONE = auto()
    CERTAIN_FAILURE = auto()  # so its flips may be several, and each failure is credible
    UNSEEN_SAVES = auto()  # also, unseen calls are taken for layers that save all they can


class Scenario(NamedTuple):
    """A run is determined by this and by the texts. So it is the key of a kept run, and the
    witness from which a finding is replayed."""

    entry: Entry
    flips: frozenset[Flip] = frozenset()  # the answers that differ from the default
    launch: Launch | None = None
    platform: Platform = Platform()
    leeway: Leeway = Leeway.NONE
    turns: frozenset[Turn] = frozenset()  # with leeway: arms that it takes whatever their tests say

    @property
    def first(self) -> Scenario:
        return self.with_flips()

    @property
    def is_sweep(self) -> bool:
        """Several flips at once. No real run may go that way, so it is never reported."""
        return len(self.flips) > 1 and not self.is_known_to_fail

    @property
    def is_known_to_fail(self) -> bool:
        return self.leeway is not Leeway.NONE

    def with_flips(self, *flips: Flip) -> Scenario:
        return self._replace(flips=frozenset(flips))

    def at(self, entry: Entry) -> Scenario:
        """The first run of another entry point, on the same platform."""
        return Scenario(entry, platform=self.platform)
