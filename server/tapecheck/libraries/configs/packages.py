"""The configuration libraries that we model."""

NATIVE: tuple[str, ...] = ()
STUBS: dict[str, str] = {}  # from a package to its file in `rules/libraries/`
