"""The log that a saved notebook holds in its cells' outputs."""

from __future__ import annotations

import json
from collections.abc import Iterator


def log_of_notebook(text: str) -> str:
    """`text` has been read as a notebook before. The cell that ran last comes last."""
    cells = sorted(json.loads(text)["cells"], key=_turn)
    return "\n".join(part for cell in cells for part in _texts(cell.get("outputs")))


def _turn(cell: dict[str, object]) -> float:
    """Colab saves a cell that failed without its count."""
    count = cell.get("execution_count")
    return count if isinstance(count, int) else float("inf")


def _texts(outputs: object) -> Iterator[str]:
    for output in outputs if isinstance(outputs, list) else ():
        if isinstance(output, dict):
            data = output.get("data")  # which is how rich shows a traceback
            yield _joined(output.get("text"), "")
            yield _joined(data.get("text/plain") if isinstance(data, dict) else None, "")
            yield _joined(output.get("traceback"), "\n")


def _joined(lines: object, separator: str) -> str:
    if isinstance(lines, list):
        return separator.join(map(str, lines))
    return lines if isinstance(lines, str) else ""
