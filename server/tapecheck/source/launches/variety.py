"""Of many launches of one script, the few that differ most in what could shape its model."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tapecheck.source.launches.launch import UNSEEN, Launch
from tapecheck.source.launches.launchers import SET_BY_LAUNCHERS

CONFIGURATION_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".txt", ".py")
NUMBER, SWITCH, NAME, FILE = 1, 8, 16, 32  # what a new trait of each kind is worth

_NUMBERS = re.compile(r"[-+\[(]*+\.?\d[-+\d.,e \])]*+")
_NAME = re.compile(r"[A-Za-z_\[][-\w.+,\]]*+(?:/[-\w.]++)?")
_SETTING = re.compile(r"([-+~]*+[\w.@/-]++)=(.*)", re.DOTALL)


class _Trait(NamedTuple):
    worth: int
    option: str
    value: str = ""


def most_varied(
    launches: Sequence[Launch], most: int, is_mentioned: Callable[[str], bool]
) -> list[Launch]:
    """The first is kept, as the basic command tends to be. `is_mentioned` says if the project's
    code knows a word."""
    distinct: dict[frozenset[_Trait], Launch] = {}
    for launch in sorted(launches, key=lambda each: "".join(each.arguments).count(UNSEEN)):
        if traits := frozenset(_traits(launch, is_mentioned)):
            distinct.setdefault(traits, launch)
    chosen = list(distinct)[:1]
    covered = set().union(*chosen)

    def novelty(traits: frozenset[_Trait]) -> tuple[int, int]:
        """What none of the chosen has; then how far it is from the nearest, numbers apart."""
        differences = ((t for t in traits ^ other if t.worth > NUMBER) for other in chosen)
        return _worth(traits - covered), min(map(_worth, differences))

    while chosen and len(chosen) < most and any(novelty(best := max(distinct, key=novelty))):
        chosen.append(best)
        covered |= best
    return [distinct[traits] for traits in chosen]


def _worth(traits: Iterable[_Trait]) -> int:
    return sum(trait.worth for trait in traits)


def _traits(launch: Launch, is_mentioned: Callable[[str], bool]) -> Iterator[_Trait]:
    for option, value in _settings(launch, is_mentioned):
        if value is None:
            yield _Trait(SWITCH, option)
        elif _NUMBERS.fullmatch(value):  # a zero often turns something off
            yield _Trait(NUMBER, option, "some" if re.search("[1-9]", value) else "none")
        elif value.endswith(CONFIGURATION_SUFFIXES) and os.path.isfile(launch.folder / value):
            yield _Trait(FILE, "", os.path.normpath(value))
        elif value.lower() in ("true", "false"):
            yield _Trait(SWITCH, option, value.lower())
        elif _NAME.fullmatch(value) and is_mentioned(value):
            yield _Trait(NAME, option, value)


def _settings(
    launch: Launch, is_mentioned: Callable[[str], bool]
) -> Iterator[tuple[str, str | None]]:
    """Each value with the option before it. A switch has None."""
    for name, value in launch.environment:
        if name not in SET_BY_LAUNCHERS and is_mentioned(name):
            yield name, value
    option, is_bare = "", False
    for word in launch.arguments:
        is_option = word.startswith("-") and not _NUMBERS.fullmatch(word)
        if is_bare and is_option:
            yield option, None
        is_bare = False
        if setting := _SETTING.fullmatch(word):
            yield setting[1], setting[2]
        elif is_option:
            option, is_bare = word, True
        else:
            yield option, word
    if is_bare:
        yield option, None
