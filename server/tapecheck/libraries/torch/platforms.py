"""The release of torch, and the device, that a run is checked for."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tapecheck.source.requirements import Version

REFERENCE: Version = (2, 13, 0)  # the release that `rules/operators.json` describes
DEVICES = ("cpu", "cuda")


class Quirk(Enum):
    """What some releases do, and the reference does not. The probe finds out which."""

    ZERO_GRAD_LEAVES_ZEROS = "zero_grad leaves zeros"
    AUTOCAST_REUSES_UNRECORDED_WEIGHTS = "autocast reuses weights that it cast under no_grad"
    DDP_WRITES_BUFFERS = "DDP writes buffers before a forward"
    CPU_ATTENTION_IS_NOT_FUSED = "attention is not fused on a CPU"
    MASKED_CPU_ATTENTION_IS_NOT_FUSED = "masked attention is not fused on a CPU"


class Platform(NamedTuple):
    version: Version = REFERENCE
    device: str | None = None  # None if the program may or may not find a GPU
    required_in: str = ""  # the file that the version comes from, if it is only asked for there

    @property
    def release(self) -> str:
        """Such as "2.8"."""
        return f"{self.version[0]}.{self.version[1]}"
