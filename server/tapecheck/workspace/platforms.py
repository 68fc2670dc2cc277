"""Which platform a file is checked for."""

from __future__ import annotations

from pathlib import Path

from tapecheck.incremental.programs import Programs
from tapecheck.libraries.torch.platforms import Platform
from tapecheck.workspace.settings import Settings


def platform_for(path: Path, settings: Settings, programs: Programs) -> Platform:
    return Platform()
