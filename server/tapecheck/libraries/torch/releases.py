"""How the measured releases of torch differ from the reference, from `rules/releases/`."""

from __future__ import annotations

from functools import cache

from tapecheck.libraries.torch.operators import table_files
from tapecheck.libraries.torch.platforms import REFERENCE, Quirk
from tapecheck.source.requirements import Version, parse_version
from tapecheck.source.rules_folder import RULES_FOLDER

OPTIMIZERS_WRITE_DATA_BEFORE = (1, 5)  # too old for the probe to run on


class Release:
    """One that was not measured does only what the measured ones on both sides of it do."""

    def __init__(self, before: str | None, after: str | None, is_older: bool = False) -> None:
        """Each is a file of differences, or None for the reference. One that `is_older` than all
        has the quirks of the oldest, but its operators save only what the reference's save too."""
        self.is_older = is_older
        self.files = tuple(dict.fromkeys((before, None if is_older else after)))
        self.quirks = _quirks_in(before) & _quirks_in(after)
        self.possible_quirks = _quirks_in(before) | _quirks_in(after)


def _quirks_in(file: str | None) -> frozenset[Quirk]:
    return frozenset(map(Quirk, table_files.entry(file, "quirks") if file else ()))


def release_of(version: Version) -> Release:
    if (wanted := version[:2]) == REFERENCE[:2]:
        return MEASURED
    known = _measured()
    before = max((each for each in known if each <= wanted), default=min(known))
    after = min((each for each in known if each >= wanted), default=max(known))
    return _release(known[before], known[after], wanted < before)


def measured_versions() -> list[Version]:
    return [(*release, 0) for release in _measured()]


@cache
def _measured() -> dict[tuple[int, int], str | None]:
    names = (file.name for file in (RULES_FOLDER / "releases").iterdir())
    files = {version[:2]: f"releases/{name}" for name in names if (version := parse_version(name))}
    return {REFERENCE[:2]: None, **files}


_release = cache(Release)
MEASURED = Release(None, None)
