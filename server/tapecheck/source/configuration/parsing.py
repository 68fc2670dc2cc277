"""From a configuration file on disk to its tree."""

from __future__ import annotations

import stat
from pathlib import Path

from tapecheck.source.configuration.documents import (
    MAX_CONFIGURATION_SIZE,
    SUFFIXES,
    TOO_LARGE,
    BadConfiguration,
    Format,
    Node,
)
from tapecheck.source.replacing import cause_of
from tapecheck.source.text import SourceText

NOT_FOUND = "there is no such file in the project"
OUTSIDE = "it lies outside the project"
READABLE_SUFFIXES = (*SUFFIXES, ".txt")  # as configargparse's often have


def read_configuration(path: Path, project: Path) -> SourceText:
    """Whether a file outside the project exists is not told either."""
    try:
        real = path.resolve()
        if not real.is_relative_to(project.resolve()):
            raise BadConfiguration(OUTSIDE)
        status = real.stat()
        if real.suffix.lower() not in READABLE_SUFFIXES or not stat.S_ISREG(status.st_mode):
            raise BadConfiguration("it is not a configuration file")
        if status.st_size > MAX_CONFIGURATION_SIZE:
            raise BadConfiguration(TOO_LARGE)
        return SourceText(path, real.read_bytes().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadConfiguration("it is not saved as UTF-8") from None
    except (FileNotFoundError, NotADirectoryError, ValueError, RuntimeError):
        raise BadConfiguration(NOT_FOUND) from None
    except OSError as error:
        raise BadConfiguration(cause_of(error)) from None


def parse_configuration(text: str, kind: Format) -> Node:
    """Each parser is imported when it is first needed, as most checks need none."""
    if len(text) > MAX_CONFIGURATION_SIZE:
        raise BadConfiguration(TOO_LARGE)
    if kind is Format.HOCON:
        from tapecheck.source.configuration.hocon_format import parse_hocon

        return parse_hocon(text)
    if kind in (Format.JSON, Format.TOML, Format.INI):
        from tapecheck.source.configuration.standard_formats import PARSERS

        return PARSERS[kind](text)
    from tapecheck.source.configuration.yaml_format import parse_yaml

    return parse_yaml(text, kind)
