"""The configuration libraries that we model."""

NATIVE: tuple[str, ...] = ("yaml", "ruamel.yaml", "toml", "tomli", "tomllib")
STUBS: dict[str, str] = {}  # from a package to its file in `rules/libraries/`
