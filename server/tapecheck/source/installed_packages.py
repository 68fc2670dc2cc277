"""What can be learnt from a project's installed libraries without running any of them."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from pathlib import Path

from tapecheck.source.installed_definitions import InstalledCode, top_level

MAX_ANCESTORS = 64


class Libraries:
    def __init__(self, site_paths: Sequence[Path]) -> None:
        self.site_paths = list(site_paths)
        self.code = InstalledCode(site_paths)
        self._ancestors: dict[str, tuple[str, ...]] = {}

    def ancestors(self, dotted_class_name: str) -> tuple[str, ...]:
        """The full names of a class and of all its bases but `object`; none if not installed."""
        if dotted_class_name not in self._ancestors:
            self._ancestors[dotted_class_name] = self._look_up(dotted_class_name)
        return self._ancestors[dotted_class_name]

    def _look_up(self, full_name: str) -> tuple[str, ...]:
        found: dict[str, None] = {}
        queue = [full_name]
        for name in queue:
            place = self.code.place_of(name)
            if place is None or not place.name or place.rest or len(queue) > MAX_ANCESTORS:
                continue
            defining = f"{place.module}.{place.name}"
            parsed, meant = self.code.parsed(place.module), [defining]
            for node in top_level(parsed.tree.body if parsed else []):
                match node:
                    case ast.ClassDef(place.name, bases):
                        found[defining] = None
                    case ast.Assign([ast.Name(place.name)], value):
                        bases = [value]
                    case _:
                        continue
                plain = (base.value if isinstance(base, ast.Subscript) else base for base in bases)
                meant = [f"{place.module}.{ast.unparse(base)}" for base in plain]
            queue += [each for each in meant if each not in queue]
        return tuple(found)
