"""The release of torch, and the device, that a run is checked for."""

from __future__ import annotations

from typing import NamedTuple


class Platform(NamedTuple):
    version: str | None = None
    device: str | None = None
