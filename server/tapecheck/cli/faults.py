"""How the command tells of a fault of its own: with all that a bug report needs."""

from __future__ import annotations

import logging
import sys
from pathlib import Path

from tapecheck import __version__
from tapecheck.cli.results import Remark

logger = logging.getLogger("tapecheck")


class _ReportFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        build = f"tapecheck {__version__}, Python {sys.version.split()[0]}, {sys.platform}"
        return f"{super().format(record)}\nThis is a bug in tapecheck. Please report it ({build})."


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_ReportFormatter())
    logging.basicConfig(level=logging.ERROR, handlers=[handler])


def internal_error(activity: str, path: Path, error: Exception) -> Remark:
    logger.error("internal error while %s %s", activity, path, exc_info=error)
    return Remark.failure(path, f"internal error while {activity} it: {error!r}")
