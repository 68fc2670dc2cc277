"""Where `rules/` is installed: the pages, the measured tables and the stubs."""

from importlib import import_module
from pathlib import Path

RULES_FOLDER = Path(import_module("tapecheck_rules").__path__[0])
