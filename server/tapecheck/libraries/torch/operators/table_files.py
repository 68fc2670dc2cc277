"""Reads the measured tables in `rules/`.

They have one entry a line, so a program pays only for parsing those that it uses.
"""

import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from tapecheck.source.rules_folder import RULES_FOLDER


def entry(file: str, name: str) -> Any:
    """Empty if the file has none of that name."""
    return json.loads(_unparsed_entries(file).get(name, "{}"))


@cache
def _unparsed_entries(file: str) -> Mapping[str, str]:
    text = (RULES_FOLDER / file).read_text("utf-8")
    lines = (line.removesuffix(",").partition(":") for line in text.split("\n"))
    return {name.strip('"'): entry for name, _, entry in lines if entry.endswith(("]", "}"))}
