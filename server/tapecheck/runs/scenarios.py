"""Everything that a run starts from."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from tapecheck.interpreter.paths.chooser import Flip
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.source.launches.launch import Launch


class Entry(NamedTuple):
    path: Path
    name: tuple[str, ...] = ()  # a function's qualified name; empty for the script

    @property
    def title(self) -> str:
        return f"`{'.'.join(self.name)}`" if self.name else "the script"


class Scenario(NamedTuple):
    """A run is determined by this and by the texts. So it is the key of a kept run, and the
    witness from which a finding is replayed."""

    entry: Entry
    flips: frozenset[Flip] = frozenset()  # the answers that differ from the default
    launch: Launch | None = None
    platform: Platform = Platform()

    @property
    def first(self) -> Scenario:
        return self.with_flips()

    @property
    def is_sweep(self) -> bool:
        """Several flips at once. No real run may go that way, so it is never reported."""
        return len(self.flips) > 1

    def with_flips(self, *flips: Flip) -> Scenario:
        return Scenario(self.entry, frozenset(flips), self.launch, self.platform)

    def at(self, entry: Entry) -> Scenario:
        """The first run of another entry point, on the same platform."""
        return Scenario(entry, platform=self.platform)
