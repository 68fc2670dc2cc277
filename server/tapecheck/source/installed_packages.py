"""What can be learnt from a project's installed libraries without running any of them."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from tapecheck.source.installed_definitions import InstalledCode

_ONE_THREAD = threading.Lock()  # jedi's caches are global, and it hangs when threads share them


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

    def _look_up(self, name: str) -> tuple[str, ...]:
        parts = name.split(".")
        if len(parts) < 2 or not all(part.isidentifier() for part in parts):
            return ()
        places = (folder / (parts[0] + end) for folder in self.site_paths for end in ("", ".py"))
        if not any(map(os.path.exists, places)):
            return ()
        with _ONE_THREAD:
            from tapecheck.source.inert_jedi import class_ancestors  # slow to import

            try:
                return class_ancestors(parts, self.site_paths)
            except Exception:  # jedi fails on some valid code; the class then stays unknown
                logging.getLogger(__name__).debug("jedi failed on %s", name, exc_info=True)
                return ()
