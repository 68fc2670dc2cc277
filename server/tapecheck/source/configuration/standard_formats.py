"""JSON, TOML and INI. Python's parsers give no places, so the keys are sought in the text."""

from __future__ import annotations

import configparser
import json
import re
import tomllib
from collections.abc import Callable

from tapecheck.source.configuration.documents import (
    MOST_LEVELS,
    MOST_SETTINGS,
    TOO_DEEP,
    TOO_MANY,
    BadConfiguration,
    Budget,
    Content,
    Format,
    Node,
    Unread,
)

JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"(\s*+:\s*+(?:"(?:[^"\\]|\\.)*+"|[\w.+-]++)?)?')
SECTION_OR_KEY = re.compile(
    r"^[ \t]*+(?:\[++(?P<section>[^\]\r\n]++)\]"
    r"|(?P<setting>(?P<key>[\w.-]++)[ \t]*+[=:][^#;\r\n]*+))",
    re.MULTILINE,
)
# Python's parsers take quadratic time on such a key of TOML, and on the lines of an INI file.
DEEP_KEY = re.compile(
    r"""(?<![\w\\-])(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+)"""
    f"{{{MOST_LEVELS}}}"
)
LONGEST_INI_LINE = 1_000
Keys = tuple[str, ...]
Placing = Callable[[Keys], tuple[int, int]]  # is asked about each key once, in the text's order


class _Pairs(list[tuple[str, object]]):
    """An object of JSON, with any repeated keys."""


def parse_json(text: str) -> Node:
    try:
        data = json.loads(text, object_pairs_hook=_Pairs)
    except json.JSONDecodeError as error:
        raise BadConfiguration(f"line {error.lineno} is not valid JSON ({error.msg})") from None
    except RecursionError:
        raise BadConfiguration(TOO_DEEP) from None
    except ValueError:
        raise BadConfiguration("it holds a number that is too long") from None
    places = (found for found in JSON_STRING.finditer(text) if found[1])
    return Node(_content(data, (), lambda keys: _trimmed(next(places), 0), Budget()))


def parse_toml(text: str) -> Node:
    if DEEP_KEY.search(text):
        raise BadConfiguration(TOO_DEEP)
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise BadConfiguration(TOO_DEEP) from None
    except ValueError as error:
        line = re.search(r"\(at (line \d+)", str(error))
        raise BadConfiguration(f"{line[1] if line else 'it'} is not valid TOML") from None
    return Node(_content(data, (), _by_section(text), Budget()))


def parse_ini(text: str) -> Node:
    """Each section has only its own keys, as they are written. `DEFAULT` is one of them."""
    if len(lines := text.splitlines()) > MOST_SETTINGS:
        raise BadConfiguration(TOO_MANY)
    if any(len(line) > LONGEST_INI_LINE for line in lines):
        raise BadConfiguration(
            f"a line is longer than the limit of {LONGEST_INI_LINE:,} characters"
        )
    parser = configparser.RawConfigParser(default_section="", allow_no_value=True, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError) as error:  # an indented line after a bare key
        line = f"line {error.lineno}" if hasattr(error, "lineno") else "it"
        raise BadConfiguration(f"{line} is not valid INI") from None
    data = {section: dict(parser[section]) for section in parser.sections()}
    return Node(_content(data, (), _by_section(text), Budget()))


def _trimmed(found: re.Match[str], group: int | str) -> tuple[int, int]:
    return found.start(group), found.start(group) + len(found[group].rstrip())


def _by_section(text: str) -> Placing:
    places: dict[str, tuple[int, int]] = {}
    prefix = ""
    for found in SECTION_OR_KEY.finditer(text):
        if found["section"]:
            prefix = f"{found['section'].strip()}."
        else:
            places[prefix + found["key"]] = _trimmed(found, "setting")
    return lambda keys: places.get(".".join(keys), (0, 0))


def _content(data: object, keys: Keys, place_of: Placing, budget: Budget) -> Content:
    budget.spend(len(keys))
    if isinstance(data, (dict, _Pairs)):
        mapping = {}
        for key, value in data.items() if isinstance(data, dict) else data:
            place = place_of((*keys, key))
            mapping[key] = Node(_content(value, (*keys, key), place_of, budget), *place)
        return mapping
    if isinstance(data, list):
        return [Node(_content(item, (*keys, ""), place_of, budget)) for item in data]
    if data is None or isinstance(data, (str, int, float)):
        return data
    return Unread("dates are not read")


PARSERS = {Format.JSON: parse_json, Format.TOML: parse_toml, Format.INI: parse_ini}
