"""Which release of torch is installed, and which a project's files ask for."""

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
_REQUIREMENT = re.compile(
    r"(?<![\w./-])(?:py)?torch(?:-[cg]pu)?(?:\[[\w, -]{0,80}\])?"
    # Poetry and Pipenv write `torch = "^2.1"`, or a table with a `version`.
    r"""(?:["']? ?= ?(?:\{[^}\n]{0,200}?version ?= ?)?["']| ?\(?(?=[<>=!~]))"""
    rf"(?P<clauses>{_CLAUSE}(?: ?, ?{_CLAUSE}){{0,8}})",
    re.IGNORECASE,
)
_ANY_RELEASE = re.compile(r"(?<![\w./-])torch ?;")  # on the systems that its marker names


def parse_version(text: str) -> Version | None:
    """By its leading numbers, so that "2.8.0+cu128" is 2.8.0."""
    if (match := _VERSION.match(text)) is None:
        return None
    major, minor, patch = map(int, match.groups("0"))
    return major, minor, patch


def installed_version(site_packages: Path) -> Version | None:
    """From the name of torch's metadata."""
    return _installed(site_packages, stamp(site_packages))


@lru_cache(REMEMBERED_FILES)
def _installed(site_packages: Path, state: Stamp | None) -> Version | None:
    names = (name for name in _names_in(site_packages) if name.endswith("-info"))
    versions = (parse_version(name[len("torch-") :]) for name in names if name[:6] == "torch-")
    return max(filter(None, versions), default=None)


def newest_allowed(folder: Path) -> Iterator[tuple[Version, Path]]:
    """For each file in this folder that asks for a release of torch, the newest that would do."""
    for file in _requirement_files(folder, stamp(folder)):
        if (version := _newest_in(file, stamp(file))) is not None:
            yield version, file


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
def _newest_in(file: Path, state: Stamp | None) -> Version | None:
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
    clauses = (re.findall(_CLAUSE, match["clauses"]) for match in _REQUIREMENT.finditer(text))
    if _ANY_RELEASE.search(text):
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
