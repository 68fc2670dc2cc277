"""Which configuration files a program may be meant to read, judged by their words alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

MOST_TRIED_CONFIGURATIONS = 5
FEWEST_SHARED_KEYS = 2
# A key and the start of its value, in any of the formats.
SETTING = re.compile(r"""(?<![\w/-])([A-Za-z_]\w*+)["']?[ \t]*+[:={][ \t]*+["']?([\w./-]*+)""")
OUTER_KEY = re.compile(r"""^([ \t]*+)[{\["']*+([A-Za-z_]\w*+)["']?[ \t]*+[:={\]]""", re.MULTILINE)
WORD = re.compile(r"[^\W_]+")
STRING_OR_ATTRIBUTE = re.compile(r"""["'.]([A-Za-z_]\w*+)""")


class Outline(NamedTuple):
    outer_keys: frozenset[str]
    keys: frozenset[str]
    choices: frozenset[tuple[str, str]]  # the keys that are set to a name


def outline_of(text: str) -> Outline:
    starts = OUTER_KEY.findall(text)
    margin = min((len(indent) for indent, _ in starts), default=0)
    settings = SETTING.findall(text)
    return Outline(
        frozenset(key for indent, key in starts if len(indent) == margin),
        frozenset(key for key, _ in settings),
        frozenset(pair for pair in settings if all(map(str.isidentifier, pair[1].split(".")))),
    )


def words_of(code: str) -> frozenset[str]:
    """Those with which code may ask for a key, or compare a value."""
    return frozenset(STRING_OR_ATTRIBUTE.findall(code))


def fitting(
    outlines: Mapping[Path, Outline],
    words: frozenset[str],
    modules: frozenset[str],
    script: Path,
    first: Path | None,
) -> list[Path]:
    """The best first, then those that differ most from the earlier ones in shape or in class.

    `words` are the program's, and `modules` the names of the project's files. `first` is given.
    """
    shared = {path: len(outline.keys & words) for path, outline in outlines.items()}
    shared = {
        path: count
        for path, count in shared.items()
        if count >= FEWEST_SHARED_KEYS
        if 2 * len(outlines[path].outer_keys & words) >= len(outlines[path].outer_keys)
    }
    best = max(shared.values(), default=0)
    ranked = sorted(
        (path for path, count in shared.items() if 2 * count >= best),
        key=lambda path: (_distance(path, script), -shared[path], path),
    )
    traits = {path: _traits(outline, words, modules) for path, outline in outlines.items()}
    chosen = [first] if first else ranked[:1]
    nearest = [p for p in ranked if _distance(p, script)[0] == _distance(ranked[0], script)[0]]
    while nearest and len(chosen) < MOST_TRIED_CONFIGURATIONS:
        seen = set().union(*(traits.get(path, ()) for path in chosen))
        other = max(nearest, key=lambda path: _novelty(traits[path] - seen))
        if traits[other] <= seen:
            break
        chosen.append(other)
    return chosen


def _distance(path: Path, script: Path) -> tuple[int, int]:
    """By their folders, and then by the words that the file's name shares with the script's."""
    words = set(WORD.findall(path.stem)) & set(WORD.findall(script.stem))
    return -len(set(path.parents) & set(script.parents)), -len(words)


def _traits(outline: Outline, words: frozenset[str], modules: frozenset[str]) -> set[object]:
    """The keys that the program asks for, and the values that may choose among its code."""
    return {
        *(outline.keys & words),
        *(
            (key, name)
            for key, name in outline.choices
            if name.lower() not in ("true", "false", "null", "none")
            if name in words or not modules.isdisjoint(name.lower().split(".")) or _is_a_class(name)
        ),
    }


def _is_a_class(name: str) -> bool:
    last = name.rpartition(".")[2]
    return last[0].isupper() and "_" not in last


def _novelty(traits: Iterable[object]) -> tuple[int, int]:
    are_choices = [isinstance(trait, tuple) for trait in traits]
    return sum(are_choices), len(are_choices)
