"""`tapecheck.toml`, or `[tool.tapecheck]` in `pyproject.toml`. The nearest file wins as a whole."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tapecheck.checks.catalogue import RULES
from tapecheck.checks.findings import Severity
from tapecheck.libraries.torch.platforms import DEVICES
from tapecheck.source.requirements import Version, parse_version
from tapecheck.source.walking import Stamp, stamp

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

FILE_NAMES = ("tapecheck.toml", "pyproject.toml")  # in order of precedence
ALL = "ALL"
MAX_SETTINGS_SIZE = 1_000_000
_KEYS = (
    "select",
    "ignore",
    "severities",
    "exclude",
    "per-file-ignores",
    "search-paths",
    "launches",
    "torch-version",
    "device",
)


class BadSettings(Exception):
    """The message is one line that names the settings file and what is wrong in it."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message


@dataclass(frozen=True, eq=False)
class Settings:
    """The finder hands out the same object for as long as its file is unchanged."""

    folder: Path | None = None  # patterns are relative to it
    rules: frozenset[str] = frozenset(RULES)
    severities: Mapping[str, Severity] = field(default_factory=dict)
    exclude: GitIgnoreSpec | None = None
    per_file_ignores: tuple[tuple[GitIgnoreSpec, frozenset[str]], ...] = ()
    search_paths: tuple[Path, ...] = ()
    launches: tuple[str, ...] = ()  # commands, as run from `folder`
    torch_version: Version | None = None
    device: str | None = None

    def excludes(self, path: Path) -> bool:
        return self.exclude is not None and self._matches(self.exclude, path)

    def severity(self, rule: str, path: Path, default: Severity) -> Severity | None:
        """None when the rule is off for this file."""
        if rule not in self.rules or any(
            (rule in rules or ALL in rules) and self._matches(pattern, path)
            for pattern, rules in self.per_file_ignores
        ):
            return None
        return self.severities.get(rule, default)

    def _matches(self, patterns: GitIgnoreSpec, path: Path) -> bool:
        if self.folder is None or not path.is_relative_to(self.folder):
            return False
        relative = path.relative_to(self.folder).as_posix()
        return patterns.match_file(relative + "/" * os.path.isdir(path))


DEFAULTS = Settings()


@dataclass(frozen=True)
class Selection:
    """The flags `--select` and `--ignore`."""

    select: frozenset[str] | None = None  # in place of the settings' `select` and `ignore`
    ignore: frozenset[str] = frozenset()

    def applied_to(self, settings: Settings) -> Settings:
        rules = _chosen(self.select, self.ignore, settings.rules)
        return settings if rules == settings.rules else replace(settings, rules=rules)


AS_IN_THE_SETTINGS = Selection()


class SettingsFinder:
    def __init__(self, selection: Selection = AS_IN_THE_SETTINGS) -> None:
        self._selection = selection
        self._defaults = selection.applied_to(DEFAULTS)
        self._loaded: dict[str, tuple[Stamp, Settings | str | None]] = {}

    def for_file(self, path: Path) -> Settings:
        """Looks at the disk on every call, so a change needs no watcher. Raises `BadSettings`."""
        child, folder = str(path), os.path.dirname(path)
        while folder != child:
            for name in FILE_NAMES:
                if settings := self._in_file(os.path.join(folder, name)):
                    return settings
            child, folder = folder, os.path.dirname(folder)
        return self._defaults

    def _in_file(self, file: str) -> Settings | None:
        version = stamp(file)
        if version is None:
            return None
        if file not in self._loaded or self._loaded[file][0] != version:
            try:
                settings = _load(Path(file))
                self._loaded[file] = version, settings and self._selection.applied_to(settings)
            except (OSError, ValueError, RecursionError, re.error) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                self._loaded[file] = version, f"{file}: {cause}"
        loaded = self._loaded[file][1]
        if isinstance(loaded, str):
            raise BadSettings(loaded)
        return loaded


def unknown_name(kind: str, name: str, known: Collection[str]) -> str:
    import difflib  # seldom needed

    closest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.5)
    hint = f"did you mean `{closest[0]}`?" if closest else f"choose from {', '.join(known)}"
    return f"unknown {kind} `{repr(name)[1:-1]}`; {hint}"


def rule_names(names: Iterable[str]) -> frozenset[str]:
    """Each is a rule, or `ALL`. Raises `ValueError`."""
    return frozenset(name if name == ALL else _known("rule", name, RULES) for name in names)


def _chosen(
    select: frozenset[str] | None, ignore: frozenset[str], inherited: frozenset[str]
) -> frozenset[str]:
    """As in ruff, a rule's own name counts for more than `ALL`, and else `ignore` wins."""
    named = select or frozenset()
    others = inherited if select is None else RULES if ALL in select else ()
    return named.union(() if ALL in ignore else others) - ignore - {ALL}


def _load(file: Path) -> Settings | None:
    if not file.is_file():
        return None
    if file.stat().st_size > MAX_SETTINGS_SIZE:
        raise ValueError(f"larger than the limit of {MAX_SETTINGS_SIZE // 1_000_000} MB")
    data = file.read_bytes()
    is_shared = file.name == "pyproject.toml"
    if is_shared and b"tapecheck" not in data:
        return None  # a fault in it is another tool's to report
    import tomllib  # slow to import, and most projects have no settings

    table = tomllib.loads(data.decode("utf-8-sig"))
    if is_shared:
        tools = _table(table.get("tool", {}), "tool")
        if "tapecheck" not in tools:
            return None
        return _settings(_table(tools["tapecheck"], "tool.tapecheck"), file.parent)
    if "tool" in table:
        raise ValueError("its keys go at the top level, without `[tool.tapecheck]`")
    return _settings(table, file.parent)


def _settings(table: dict[str, object], folder: Path) -> Settings:
    for key in table:
        _known("key", key, _KEYS)
    severities = {
        _known("rule", rule, RULES): Severity(_known("severity", str(level), tuple(Severity)))
        for rule, level in _table(table.get("severities", {}), "severities").items()
    }
    per_file_ignores = tuple(
        (_patterns([pattern]), _rules(rules, "per-file-ignores"))
        for pattern, rules in _table(table.get("per-file-ignores", {}), "per-file-ignores").items()
    )
    selected = _rules(table["select"], "select") if "select" in table else None
    exclude = _strings(table.get("exclude", []), "exclude")
    search_paths = _strings(table.get("search-paths", []), "search-paths")
    return Settings(
        folder=folder,
        rules=_chosen(selected, _rules(table.get("ignore", []), "ignore"), DEFAULTS.rules),
        severities=severities,
        exclude=_patterns(exclude) if exclude else None,
        per_file_ignores=per_file_ignores,
        search_paths=tuple(
            Path(os.path.normpath(folder / os.path.expanduser(path))) for path in search_paths
        ),
        launches=tuple(_strings(table.get("launches", []), "launches")),
        torch_version=_version(table["torch-version"]) if "torch-version" in table else None,
        device=_known("device", str(table["device"]), DEVICES) if "device" in table else None,
    )


def _version(value: object) -> Version:
    """A number is refused, since 2.10 is 2.1 to TOML."""
    is_valid = isinstance(value, str) and re.fullmatch(r"\d{1,4}\.\d{1,4}([.+][\w.+]+)?", value)
    if not is_valid or (version := parse_version(str(value))) is None:
        raise ValueError('`torch-version` takes a version in quotes, such as "2.8"')
    return version


def _known(kind: str, name: str, known: Collection[str]) -> str:
    if name not in known:
        raise ValueError(unknown_name(kind, name, known))
    return name


def _table(value: object, key: str) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError(f"`{key}` must be a table")
    return value


def _strings(value: object, key: str) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise ValueError(f'`{key}` takes a list of strings, such as ["a", "b"]')
    return value


def _rules(value: object, key: str) -> frozenset[str]:
    return rule_names(_strings(value, key))


def _patterns(lines: list[str]) -> GitIgnoreSpec:
    from pathspec import GitIgnoreSpec  # slow to import, and most projects need no pattern

    # To git, `./build` matches nothing. Whoever writes it means `/build`.
    return GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", line) for line in lines)
