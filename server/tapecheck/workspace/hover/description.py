"""A hover's text, and the phrases that the kinds of hover share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tapecheck.checks.evidence import listed, quote
from tapecheck.source.module import Site
from tapecheck.source.text import Span


@dataclass(frozen=True)
class Description:
    span: Span
    name: str
    lines: tuple[str, ...]  # when the run first gets there
    later: tuple[str, ...] = ()  # what is new in the next iteration, if its graph differs then


def line_of(span: Span, home: Path) -> str:
    position, path = span.position, span.path
    cell = "" if position.cell is None else f" of cell {position.cell}"
    return f"line {position.line}{cell}" + ("" if path == home else f" of `{path.name}`")


def calls_at(sites: Iterable[Site], home: Path) -> str:
    return listed(f"{quote(site)} on {line_of(site.span, home)}" for site in sites)


def named(names: Iterable[str]) -> str:
    *first, last = [f"`{name}`" for name in names] or ["weights that have no name here"]
    return f"{', '.join(first)} and {last}" if first else last
