"""A configuration file as a tree of plain data, each part with its place."""

from __future__ import annotations

from enum import StrEnum
from typing import NamedTuple, TypeAlias

from tapecheck.source.text import SourceText

MAX_CONFIGURATION_SIZE = 200_000  # bytes
MOST_SETTINGS = 10_000  # in one file, once its aliases are expanded
MOST_LEVELS = 32  # of nesting
TOO_LARGE = f"it is larger than the limit of {MAX_CONFIGURATION_SIZE:,} bytes"
TOO_MANY = f"it holds more than the limit of {MOST_SETTINGS:,} values"
TOO_DEEP = f"it is nested deeper than the limit of {MOST_LEVELS} levels"

Scalar: TypeAlias = str | int | float | bool | None
Content: TypeAlias = "Scalar | Unread | list[Node] | tuple[Node, ...] | dict[Scalar, Node]"


class Format(StrEnum):
    YAML = "YAML"  # version 1.1, as PyYAML has it: `1e-3` is a string, and `no` is false
    OMEGACONF = "OmegaConf's YAML"  # `1e-3` is a number, and a date is a string
    MODERN_YAML = "YAML 1.2"  # `1e-3` is a number, and `no` is a string
    JSON = "JSON"
    TOML = "TOML"
    INI = "INI"
    HOCON = "HOCON"
    PYTHON = "Python"
    GET_CONFIG = "Python that defines `get_config`"  # as ml_collections has it

    @property
    def suffixes(self) -> tuple[str, ...]:
        return _SUFFIXES.get(self, (".yaml", ".yml"))


_SUFFIXES = {
    Format.JSON: (".json",),
    Format.TOML: (".toml",),
    Format.INI: (".ini", ".cfg", ".conf"),
    Format.HOCON: (".conf", ".hocon"),
    Format.PYTHON: (".py",),
    Format.GET_CONFIG: (".py",),
}
SUFFIXES = tuple(dict.fromkeys(suffix for each in Format for suffix in each.suffixes))


class BadConfiguration(Exception):
    """Its text is one line that names the cause."""


class Unread(NamedTuple):
    """What only running something could tell, such as an object that a YAML tag constructs."""

    cause: str


class Node(NamedTuple):
    content: Content
    start: int = 0  # of its key, if it has one
    end: int = 0  # equal to `start` if we do not know its place


class Document(NamedTuple):
    source: SourceText
    root: Node


class Budget:
    """Counts the nodes of one document as they are made."""

    def __init__(self) -> None:
        self.count = 0

    def spend(self, depth: int) -> None:
        self.count += 1
        if depth > MOST_LEVELS:
            raise BadConfiguration(TOO_DEEP)
        if self.count > MOST_SETTINGS:
            raise BadConfiguration(TOO_MANY)
