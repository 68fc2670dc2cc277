"""Which platform a file is checked for."""

from __future__ import annotations

from pathlib import Path

from tapecheck.incremental.programs import Programs
from tapecheck.libraries.torch.platforms import REFERENCE, Platform
from tapecheck.source.requirements import LAST, Version, installed_version, newest_allowed
from tapecheck.workspace.settings import Settings

LAST_MINOR_VERSIONS = {0: 4, 1: 13}


def platform_for(path: Path, settings: Settings, programs: Programs) -> Platform:
    """The release comes from the setting, else the environment, else the nearest requirements."""
    installed = map(installed_version, programs.libraries.site_paths)
    if (version := settings.torch_version or next(filter(None, installed), None)) is not None:
        return Platform(version, settings.device)
    root = programs.resolver.project_of(path)
    for folder in (each for each in path.parents if each.is_relative_to(root)):
        if (required := max(newest_allowed(folder), default=None)) is not None:
            ceiling, file = required
            if (version := _release_under(ceiling)) is not None:
                return Platform(version, settings.device, file.relative_to(root).as_posix())
            break
    return Platform(REFERENCE, settings.device)


def _release_under(ceiling: Version) -> Version | None:
    """None if any new release would do."""
    major, minor, patch = ceiling
    if minor == LAST:
        return (major, LAST_MINOR_VERSIONS[major], 0) if major in LAST_MINOR_VERSIONS else None
    return major, minor, 0 if patch == LAST else patch
