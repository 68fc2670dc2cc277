"""Which release of torch or Lightning is installed, and which a project's files ask for."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from tapecheck.source.walking import Stamp, stamp

Version = tuple[int, int, int]

MAX_REQUIREMENTS_SIZE = 1_000_000
REMEMBERED_FILES = 1024
LAST = 999  # stands for the latest minor version or patch, whichever that is

_FILE_NAME = re.compile(
    r"requirements.*\.(txt|in)|pyproject\.toml|setup\.(cfg|py)|Pipfile|(env|conda).*\.ya?ml"
)
_VERSION = re.compile(r"(\d{1,4})(?:\.(\d{1,4}))?(?:\.(\d{1,4}))?")
_CLAUSE = r"(===?|~=|<=|>=|!=|[<>=^~]|) ?v?(\d{1,4}(?:\.\d{1,4}){0,2})[\w.*+]{0,40}"
_CLAUSES = (
    r"(?:\[[\w, -]{0,80}\])?"
    # Poetry and Pipenv write `torch = "^2.1"`, or a table with a `version`.
    r"""(?:["']? ?= ?(?:\{[^}\n]{0,200}?version ?= ?)?["']| ?\(?(?=[<>=!~]))"""
    rf"(?P<clauses>{_CLAUSE}(?: ?, ?{_CLAUSE}){{0,8}})"
)
# The patterns of the names under which a package is published.
TORCH = r"(?:py)?torch(?:-[cg]pu)?"
LIGHTNING = r"(?:pytorch[-_])?lightning"


def parse_version(text: str) -> Version | None:
    """By its leading numbers, so that "2.8.0+cu128" is 2.8.0."""
    if (match := _VERSION.match(text)) is None:
        return None
    major, minor, patch = map(int, match.groups("0"))
    return major, minor, patch


def installed_version(site_packages: Path, package: str = TORCH) -> Version | None:
    """From the name of its metadata."""
    return _installed(site_packages, package, stamp(site_packages))


@lru_cache(REMEMBERED_FILES)
def _installed(site_packages: Path, package: str, state: Stamp | None) -> Version | None:
    names = (name for name in _names_in(site_packages) if name.endswith("-info"))
    parts = (name.partition("-") for name in names)
    versions = (parse_version(rest) for name, _, rest in parts if re.fullmatch(package, name))
    return max(filter(None, versions), default=None)


def newest_allowed(folder: Path, package: str = TORCH) -> Iterator[tuple[Version, Path]]:
    """For each file in this folder that asks for a release of it, the newest that would do."""
    for file in _requirement_files(folder, stamp(folder)):
        if (version := _newest_in(file, package, stamp(file))) is not None:
            yield version, file


def major_version(package: str, site_paths: list[Path], folders: list[Path]) -> int | None:
    """None if neither tells, or if the nearest requirements rule out what is installed."""
    installed = next(filter(None, (installed_version(path, package) for path in site_paths)), None)
    required = (max(newest_allowed(folder, package), default=None) for folder in folders)
    if (nearest := next(filter(None, required), None)) is None:
        return installed[0] if installed else None
    ceiling = nearest[0][0]
    if installed is None:
        return ceiling
    return installed[0] if installed[0] <= ceiling else None


@lru_cache(REMEMBERED_FILES)
def _requirement_files(folder: Path, state: Stamp | None) -> list[Path]:
    names = _names_in(folder)
    files = [folder / name for name in names if _FILE_NAME.fullmatch(name)]
    if "requirements" in names:
        inner = folder / "requirements"
        files += (inner / name for name in _names_in(inner) if name.endswith((".txt", ".in")))
    return files


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


@lru_cache(REMEMBERED_FILES)
def _newest_in(file: Path, package: str, state: Stamp | None) -> Version | None:
    """Several lines are alternatives, such as one for each system."""
    try:
        if not file.is_file() or file.stat().st_size > MAX_REQUIREMENTS_SIZE:
            return None
        data = file.read_bytes()
    except OSError:
        return None
    # PowerShell saves the output of `pip freeze` as UTF-16.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    text = re.sub(r"[ \t]+", " ", re.sub(r"#[^\r\n]*", "", text))
    found = re.finditer(rf"(?<![\w./-]){package}{_CLAUSES}", text, re.IGNORECASE)
    clauses = (re.findall(_CLAUSE, match["clauses"]) for match in found)
    if re.search(rf"(?<![\w./-]){package} ?;", text):  # any, on the systems that its marker names
        return LAST, LAST, LAST
    return max((min(_ceiling(*clause) for clause in each) for each in clauses), default=None)


def _ceiling(relation: str, version: str) -> Version:
    """The newest release that one clause allows."""
    numbers = [int(part) for part in version.split(".")]
    if relation in (">", ">=", "!="):
        numbers = []
    elif relation == "^":
        numbers = numbers[: 1 if numbers[0] else 2]
    elif relation == "~":
        numbers = numbers[:2]
    elif relation == "~=":
        numbers = numbers[:-1]
    elif relation == "<":
        while len(numbers) > 1 and not numbers[-1]:
            numbers.pop()
        numbers[-1] = max(numbers[-1] - 1, 0)
    major, minor, patch = (*numbers, LAST, LAST, LAST)[:3]
    return major, minor, patch
