"""Finishes each of lsprotocol's classes, and makes its converter, when a message first needs it.

Doing so for all 550 at once would be more than half of the server's start-up. This relies on how
the pinned release of lsprotocol is written, and on the public interfaces of attrs and cattrs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from types import NoneType
from typing import Any, get_args

import attrs
import cattrs

Hook = Callable[..., Any]

_unfinished: set[type] = set()
_finishing = threading.Lock()


def import_unfinished() -> None:
    """Before anything else imports `lsprotocol.types`, or this has no effect."""
    define = attrs.define
    attrs.define = _define_later  # type: ignore[assignment]
    try:
        import_module("lsprotocol.types")
    finally:
        attrs.define = define


def _define_later(cls: Any) -> Any:
    cls.__new__ = _new  # unpickling calls this too
    _unfinished.add(cls)
    return cls


def _new(cls: type, /, *args: object, **keywords: object) -> object:
    if cls in _unfinished:
        _finish(cls)
    return object.__new__(cls)


def _finish(annotation: Any) -> None:
    """The classes that it names, but not those that their fields do."""
    from lsprotocol.types import ALL_TYPES_MAP

    for part in get_args(annotation):
        _finish(part)
    with _finishing:
        if annotation in _unfinished:
            attrs.define(annotation, slots=False)  # with slots, it would make another class
            attrs.resolve_types(annotation, ALL_TYPES_MAP, {})
            _unfinished.remove(annotation)


class _LateConverter(cattrs.Converter):
    """It keeps every hook, or that of a `Position` would be compiled for each field."""

    def structure(self, obj: Any, cl: Any) -> Any:
        if cl in _unfinished:
            _finish(cl)
        return super().structure(obj, cl)

    def get_structure_hook(self, type: Any, cache_result: bool = True) -> Any:
        return _hook(partial(super().get_structure_hook, type), type)

    def get_unstructure_hook(self, type: Any, cache_result: bool = True) -> Any:
        return _hook(partial(super().get_unstructure_hook, type), type)


def _hook(make: Callable[[], Hook], annotation: Any) -> Hook:
    """cattrs asks for the hooks of all of a class's fields, but few optional ones ever come."""

    @cache
    def made() -> Hook:
        _finish(annotation)
        return make()

    is_optional = NoneType in get_args(annotation)
    return (lambda *arguments: made()(*arguments)) if is_optional else made()


def converter() -> cattrs.Converter:
    from lsprotocol import converters, types

    _finish(types.NotebookCellTextDocumentFilter)  # the one class that the hooks look into
    return converters.get_converter(_LateConverter())
