"""What a dataclass declares, for the libraries that take it as the schema of a configuration."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import MISSING, Builtin, Missing, Value
from tapecheck.libraries.stdlib.record_classes import Field
from tapecheck.source.module import body_of, last_name


class Declared(NamedTuple):
    """A field of a dataclass, or a parameter of a function."""

    name: str
    default: Value | Missing
    annotation: ast.expr | None


def dataclass_of(value: Value) -> Class | None:
    cls = value.cls if isinstance(value, Instance) else value
    if not isinstance(cls, Class) or not isinstance(cls.find("__init__"), Builtin):
        return None
    has_fields = any(base.fields for base in cls.order)
    return cls if has_fields and cls.instance_type is Instance and not cls.container_type else None


def fields_of(vm: Machine, cls: Class) -> Iterator[Declared]:
    annotations = {
        last_name(statement.target): statement.annotation
        for base in reversed(cls.order)
        for statement in (body_of(base.definition.node) if base.definition else ())
        if isinstance(statement, ast.AnnAssign)
    }
    for name in dict.fromkeys(name for base in reversed(cls.order) for name in base.fields):
        if isinstance(default := cls.find(name), Field):
            default = vm.call(default.factory) if default.factory else default.default
        yield Declared(name, default, annotations.get(name))


def as_mapping(vm: Machine, record: Value) -> Dict:
    """The fields of a dataclass or of its instance, for OmegaConf."""
    entries: dict[Value, Value] = {}
    for name, default, _ in fields_of(vm, cls) if (cls := dataclass_of(record)) else ():
        value = record.attributes.get(name, default) if isinstance(record, Instance) else default
        entries[name] = "???" if value is MISSING else value
    return Dict(entries)
