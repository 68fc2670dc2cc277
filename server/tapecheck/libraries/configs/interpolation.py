"""OmegaConf's `${...}`. References are followed, and no resolver of the program's is ever run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from tapecheck.interpreter import limits
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.classes import contents_of
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import MISSING, Missing, Unknown, Value
from tapecheck.libraries.configs.command_words import environment_variable, scalar_of
from tapecheck.libraries.configs.gap_kinds import UNKNOWN_SETTING, UNREAD_CONFIGURATION
from tapecheck.source.configuration.documents import MOST_LEVELS, MOST_SETTINGS

REQUIRED = "???"
BRACE = re.compile(r"\$?\{|\}")
KEY_PARTS = re.compile(r"[^.\[\]]+")
VALUES_A_STEP = 16
ENDLESS = f"it refers to itself, or expands past the limit of {MOST_SETTINGS:,} values"


def is_a_template(text: str) -> bool:
    return "${" in text or text == REQUIRED


class TemplatedDict(Dict):
    def __init__(self) -> None:
        super().__init__()
        self.templates: dict[Value, str] = {}

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        if isinstance(key := resolve(key), (str, int)):
            self.templates.pop(key, None)
        super().set_item(vm, key, value)


class ListConfig(List):
    def __init__(self, items: Iterable[Value] = (), absent: int | None = 0, kind: str = "list"):
        super().__init__(items, absent, kind)
        self.templates: dict[Value, str] = {
            index: item
            for index, item in enumerate(self.items)
            if isinstance(item, str) and is_a_template(item)
        }

    def changing(self, vm: Machine) -> None:
        self.templates.clear()
        super().changing(vm)

    def is_instance(self, class_name: str) -> bool | None:
        return class_name.rpartition(".")[2] in ("ListConfig", "Sequence", "Iterable")


Holder: TypeAlias = TemplatedDict | ListConfig
Lineage: TypeAlias = tuple[Holder, ...]  # from the root


def resolve_all(vm: Machine, lineage: Sequence[Value]) -> None:
    """Give each template within these its present value. Each is the parent of the next."""
    resolution = _Resolution(vm)
    holders = tuple(filter(None, map(_holder, lineage)))
    for depth in range(len(holders)):
        resolution.survey(holders[: depth + 1])
    for holder in resolution.lineages:
        slots = _slots(holder)
        for key in [key for key in holder.templates if key in slots]:
            resolution.value(holder, key)


def select(value: Value, path: str) -> Value | Missing:
    """What a key such as `a.b[0]` names, among values that are resolved."""
    for part in KEY_PARTS.findall(path):
        if isinstance(value, Unknown):
            return value.derive("item", part) if resolve(value) is value else MISSING
        if (holder := _holder(value)) is None or (key := _key_for(holder, part)) is MISSING:
            return Unknown() if holder is not None and holder.absent != 0 else MISSING
        if holder.templates.get(key) == REQUIRED:
            return MISSING
        value = _slots(holder)[key]
    return value


def _holder(value: Value) -> Holder | None:
    return inner if isinstance(inner := contents_of(value), (TemplatedDict, ListConfig)) else None


def _slots(holder: Holder) -> dict[Value, Value]:
    return holder.entries if isinstance(holder, Dict) else dict(enumerate(holder.items))


def _key_for(holder: Holder, part: str) -> Value | Missing:
    slots = _slots(holder)
    return part if part in slots else next((k for k in slots if str(k) == part), MISSING)


class _Endless(Exception):
    pass


class _Resolution:
    def __init__(self, vm: Machine) -> None:
        self.vm = vm
        self.lineages: dict[Holder, Lineage] = {}
        self.done: dict[tuple[Holder, Value], Value] = {}
        self.under_way: set[tuple[Holder, Value]] = set()
        self.sizes: dict[Holder, int] = {}

    def survey(self, lineage: Lineage) -> None:
        if (holder := lineage[-1]) not in self.lineages:
            self.lineages[holder] = lineage
            self.vm.tick(1 + len(slots := _slots(holder)) // VALUES_A_STEP)
            for key, value in slots.items():
                if key not in holder.templates and (inner := _holder(value)) is not None:
                    self.survey((*lineage, inner))

    def value(self, holder: Holder, key: Value) -> Value:
        if key not in holder.templates or holder not in self.lineages:
            return _slots(holder)[key]
        if (slot := (holder, key)) in self.done:
            return self.done[slot]
        if slot in self.under_way or len(self.under_way) > MOST_LEVELS:
            raise _Endless
        self.vm.tick(1 + len(holder.templates[key]) // 64)
        self.under_way.add(slot)
        try:
            found = self._of_text(holder.templates[key], self.lineages[holder], str(key), 0)
            self._size(found)
        except _Endless:
            found = self.vm.unknown(UNREAD_CONFIGURATION, f"`{key!s}`, as {ENDLESS}")
        self.under_way.remove(slot)
        if isinstance(holder, Dict):
            holder.entries[key] = found
        elif isinstance(key, int):
            holder.items[key] = found
        self.done[slot] = found
        return found

    def _size(self, value: Value) -> int:
        if (holder := _holder(value)) is None:
            return 1
        if holder not in self.sizes:
            self.sizes[holder] = 1 + sum(self._size(self.value(holder, k)) for k in _slots(holder))
        if self.sizes[holder] > MOST_SETTINGS:
            raise _Endless
        return self.sizes[holder]

    def _of_text(self, text: str, lineage: Lineage, name: str, depth: int) -> Value:
        if text == REQUIRED or "\\$" in text or depth > MOST_LEVELS:
            return self.vm.unknown(UNKNOWN_SETTING, name)
        parts: list[Value] = [
            self._of_reference(self._of_text(piece, lineage, name, depth + 1), lineage, name)
            if is_inside
            else piece
            for piece, is_inside in _pieces(text)
        ]
        if len(parts) == 1:
            return parts[0]
        known = [resolve(part) for part in parts]
        if all(isinstance(part, (str, int, float)) or part is None for part in known):
            if sum(len(str(part)) for part in known) <= limits.STRING_LENGTH:
                return "".join(map(str, known))
        return self.vm.unknown(UNKNOWN_SETTING, name)

    def _of_reference(self, reference: Value, lineage: Lineage, name: str) -> Value:
        found: Value | Missing = MISSING
        if isinstance(reference, str):
            resolver, colon, arguments = (part.strip() for part in reference.partition(":"))
            first, comma, rest = (part.strip() for part in arguments.partition(","))
            if not colon:
                found = self._look_up(resolver, lineage)
            elif resolver in ("oc.env", "env"):
                found = environment_variable(self.vm, first)
                if found is MISSING and comma:
                    found = None if rest == "null" else rest.strip("'\"")
            elif resolver == "oc.select":
                if (found := self._look_up(first, lineage)) is MISSING:
                    found = scalar_of(self.vm, rest) if comma else None
        return self.vm.unknown(UNKNOWN_SETTING, name) if found is MISSING else found

    def _look_up(self, path: str, lineage: Lineage) -> Value | Missing:
        if (levels := len(path) - len(path.lstrip("."))) > len(lineage):
            return MISSING
        holder: Holder | None = lineage[-levels]
        found: Value | Missing = MISSING
        for part in KEY_PARTS.findall(path):
            if holder is None or (key := _key_for(holder, part)) is MISSING:
                return MISSING
            holder = _holder(found := self.value(holder, key))
        return found


def _pieces(text: str) -> Iterator[tuple[str, bool]]:
    """The text around its outermost `${...}`, and what stands inside each."""
    depth = start = 0
    for brace in BRACE.finditer(text):
        if brace[0] == "}":
            if depth == 1:
                yield text[start : brace.start()], True
                start = brace.end()
            depth = max(depth - 1, 0)
        elif depth or brace[0] == "${":
            if depth == 0:
                yield from [(text[start : brace.start()], False)] * (start < brace.start())
                start = brace.end()
            depth += 1
    if start < len(text):
        yield text[start:], False
