"""Loads, while the server is idle, the code that its first answer could do without."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from importlib import import_module

from tapecheck.workspace.workspace import Cancelled

# What a keystroke needs comes first.
PACKAGES = ("checks.rules", "libraries", "runs", "workspace.hover", "lsp", "checks", "workspace")


def warm_up(cancelled: Callable[[], bool]) -> None:
    """It gives way between any two modules, and a second call passes quickly over those done."""
    for package in map(import_module, (f"tapecheck.{name}" for name in PACKAGES)):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if cancelled():
                raise Cancelled
            import_module(module.name)
