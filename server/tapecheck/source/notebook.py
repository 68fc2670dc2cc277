"""The `.ipynb` format (nbformat 4): read its Python cells, and splice edited ones back in.

Writing never serialises the notebook again, since no serialiser spells numbers, escapes and
indentation as every tool does. Only the changed `source` values are replaced in the text.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_DECODER = json.JSONDecoder()


class NotANotebook(ValueError):
    pass


class CodeCell(NamedTuple):
    number: int  # its position among all cells, from 1
    code: str
    execution_count: int | None


def code_cells(text: str) -> list[CodeCell]:
    """Those in Python."""
    if not text or text.isspace():
        raise NotANotebook("the file is empty")
    try:
        notebook = json.loads(text)
    except json.JSONDecodeError as error:
        raise NotANotebook(f"invalid JSON at line {error.lineno} ({error.msg})") from None
    except (RecursionError, ValueError):
        raise NotANotebook("its JSON is nested too deeply or holds a huge number") from None
    if _at(notebook, "worksheets") is not None:
        raise NotANotebook("format 3 is too old, so open and save it in Jupyter")
    cells = _at(notebook, "cells")
    if not isinstance(cells, list):
        raise NotANotebook("it has no list of cells")
    language = _at(notebook, "metadata", "kernelspec", "language") or _at(
        notebook, "metadata", "language_info", "name"
    )
    found = []
    for number, cell in enumerate(cells, 1):
        if not isinstance(_at(cell, "cell_type"), str):
            raise NotANotebook(f"cell {number} has no type")
        cell_language = _at(cell, "metadata", "vscode", "languageId") or language or "python"
        if cell["cell_type"] == "code" and "python" in str(cell_language).lower():
            code, count = _code(cell.get("source"), number), cell.get("execution_count")
            found.append(CodeCell(number, code, count if type(count) is int else None))
    return found


def with_code(text: str, code: Mapping[int, str]) -> str:
    """The notebook `text` with the given code in the cells of those numbers."""
    before = {cell.number: cell.code for cell in code_cells(text)}
    if before.keys() != code.keys():
        raise NotANotebook("its cells have changed since it was read")
    pieces, copied = [], 0
    cells = _member(text, text.index("{"), "cells")
    for number, cell in enumerate(_values(text, cells.start), 1):
        if before.get(number) != code.get(number):
            source = _member(text, cell.start, "source")
            pieces += [text[copied : source.start], _spelled_like(text, source, code[number])]
            copied = source.end
    return "".join(pieces) + text[copied:]


def _at(value: object, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _code(source: object, number: int) -> str:
    lines = source if isinstance(source, list) else [source]
    if not all(isinstance(line, str) for line in lines):
        raise NotANotebook(f"the source of cell {number} is not text")
    return "".join(map(str, lines))


class _Value(NamedTuple):
    value: object
    start: int
    end: int


def _values(text: str, opening: int) -> Iterator[_Value]:
    """A valid array's items, or an object's keys and values in turn."""
    end = opening + 1
    while True:
        gap = _PUNCTUATION.match(text, end)
        assert gap
        if text[gap.end()] in "]}":
            return
        value, end = _DECODER.raw_decode(text, gap.end())
        yield _Value(value, gap.end(), end)


def _member(text: str, opening: int, name: str) -> _Value:
    values = _values(text, opening)
    return {key.value: value for key, value in zip(values, values, strict=True)}[name]


def _spelled_like(text: str, old: _Value, code: str) -> str:
    """`code` as JSON in the layout of the old value, whose unchanged lines keep their escapes."""
    ascii_only = text[old.start : old.end].isascii()
    if isinstance(old.value, str) or not old.value:
        return json.dumps(code, ensure_ascii=ascii_only)
    items = list(_values(text, old.start))
    spellings = {item.value: text[item.start : item.end] for item in items}
    opening, closing = text[old.start : items[0].start], text[items[-1].end : old.end]
    separator = text[items[0].end : items[1].start] if len(items) > 1 else "," + opening[1:]
    lines = (
        spellings.get(line) or json.dumps(line, ensure_ascii=ascii_only)
        for line in _LINE.findall(code)
    )
    return opening + separator.join(lines) + closing
