"""`flow --compare`: what an edit has stopped from learning."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tapecheck.cli.backwards import ShownBackward
from tapecheck.source.reading import Unreadable
from tapecheck.source.replacing import cause_of

InFile = tuple[str, str]  # a backward's path, and the text of something in it


class Training(NamedTuple):
    """What one term does. Names of modules can hide a lost part, so weights are counted."""

    path: str
    text: str
    modules: str
    weights: int
    backward: ShownBackward | None = None  # of one that is there now

    @property
    def effect(self) -> str:
        count = f"{self.weights} weight tensor{'s' * (self.weights != 1)}"
        return f"{self.modules} ({count})" if self.modules else count


class Before(NamedTuple):
    trainings: list[Training]
    dead_terms: set[InFile]
    partial_cuts: set[InFile]


# An edit may reword a term, or move it to another file.
_LIKENESSES: tuple[Callable[[Training], Hashable], ...] = (
    lambda term: (term.path, term.text),
    lambda term: term.text,
    lambda term: (term.path, term.modules),
    lambda term: term.path,
    lambda term: term.modules,
)


def read_before(path: Path) -> Before:
    """Raises `Unreadable`."""
    try:
        entries = json.loads(path.read_bytes())
        if not isinstance(entries, list):
            raise TypeError
        trainings = [
            Training(str(each["path"]), str(t["text"]), ", ".join(t["trains"]), int(t["weights"]))
            for each in entries
            for t in each["terms"]
        ]
        dead = {(each["path"], term["text"]) for each in entries for term in each["dead_terms"]}
        cuts = {(each["path"], cut["message"]) for each in entries for cut in each["partial_cuts"]}
    except OSError as error:
        raise Unreadable(cause_of(error)) from None
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        raise Unreadable("is not the output of `tapecheck flow --output-format json`") from None
    return Before([training for training in trainings if training.weights], dead, cuts)


def setbacks(before: Before, backwards: Sequence[ShownBackward]) -> Iterator[str]:
    now = [
        Training(each.place.path, term.text, ", ".join(term.trains), term.weights, each)
        for each in backwards
        for term in each.terms
        if term.weights
    ]
    lost, spare = before.trainings, now
    for likeness in _LIKENESSES:
        lost, spare = _unmatched(lost, spare, likeness)
    for old in lost:
        yield _loss(old, next((new for new in spare if new[:2] == old[:2]), None))
    dead = {
        (each.place.path, term.text): term.cut for each in backwards for term in each.dead_terms
    }
    for path, text in (newly_dead := _added(before.dead_terms, dead)):
        yield f"{dead[path, text]}: `{text}` now trains nothing: {dead[path, text].label}"
    if lost or newly_dead:  # which tell of the same cuts
        return
    # A loss that had no graph showed none of its cuts.
    paths = {training.path for training in before.trainings}
    cuts = {(each.place.path, cut.label): cut for each in backwards for cut in each.partial_cuts}
    for path, label in _added(before.partial_cuts, cuts):
        if path in paths:
            yield f"{cuts[path, label]}: one way to weights that learn is now cut: {label}"


def _added(before: Collection[InFile], now: Collection[InFile]) -> list[InFile]:
    """None in a file that has no more than it had, since an edit may reword one."""
    grown = Counter(path for path, _ in now) - Counter(path for path, _ in before)
    return [each for each in now if each[0] in grown and each not in before]


def _unmatched(
    before: Iterable[Training], now: Iterable[Training], likeness: Callable[[Training], Hashable]
) -> tuple[list[Training], list[Training]]:
    """A term is matched by a like one that trains no fewer weights, and each serves once."""
    spare: dict[Hashable, list[Training]] = {}
    for new in sorted(now, key=lambda term: term.weights):
        spare.setdefault(likeness(new), []).append(new)
    lost = []
    for old in sorted(before, key=lambda term: -term.weights):
        alike = spare.get(likeness(old), [])
        if match := next((new for new in alike if new.weights >= old.weights), None):
            alike.remove(match)
        else:
            lost.append(old)
    return lost, [new for alike in spare.values() for new in alike]


def _loss(old: Training, new: Training | None) -> str:
    if new is None or new.backward is None:
        return f"{old.path}: `{old.text}` trained {old.effect}, and no term does so in its place"
    cuts = "".join(f"; {part.cut.label}, at {part.cut}" for part in new.backward.cut_off[:1])
    return (
        f"{new.backward.place}: `{old.text}` trained {old.effect}, and now only {new.effect}{cuts}"
    )
