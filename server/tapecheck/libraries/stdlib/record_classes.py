"""Classes whose methods Python generates: dataclasses, named tuples, enums and namespaces."""

from __future__ import annotations

from itertools import count

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.containers import List, collect, same
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function, overridable
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Builtin,
    BuiltinMethod,
    Call,
    Model,
    Object,
    Unknown,
    Value,
    wrapped_by,
)


class Field(Object):
    def __init__(self, call: Call) -> None:
        self.default = call.keywords.get("default", MISSING)
        self.factory = call.keywords.get("default_factory")
        self.is_positional = not call.keywords.get("kw_only") and call.keywords.get("init", True)


def _all_fields(cls: Class) -> list[str]:
    return list(dict.fromkeys(name for base in reversed(cls.order) for name in base.fields))


def _initialize(call: Call) -> None:
    vm, instance = call.vm, call.get(0)
    if not isinstance(instance, Instance):
        return
    positions = count(1)
    for name in _all_fields(instance.cls):
        default = instance.cls.find(name)
        is_positional = not isinstance(default, Field) or default.is_positional
        position = next(positions) if is_positional else None
        if isinstance(default, Field):
            default = vm.call(default.factory) if default.factory else default.default
        if UNSEEN_ARGUMENTS in call.keywords:
            if isinstance(call.keywords[UNSEEN_ARGUMENTS], Unknown):
                vm.gap(gaps.UNSEEN_CONFIGURATION)
            if default is not MISSING:
                default = overridable(vm, name, default)
        value = call.get(position, name, default)
        if instance.cls.is_frozen or instance.special(vm, "__setattr__", name, value) is MISSING:
            instance.attributes[name] = value
    instance.special(vm, "__post_init__")


def _dataclass(call: Call) -> Value:
    if not call.args:
        return Builtin(lambda later: _dataclass(call.after(later.get(0))))
    if isinstance(cls := call.args[0], Class):
        cls.is_frozen = call.keywords.get("frozen") is True
        cls.attributes.setdefault("__init__", BuiltinMethod(_initialize))
        if call.keywords.get("eq") is not False:
            cls.attributes.setdefault("__eq__", BuiltinMethod(_equal_by_contents))
    return cls


def _make_dataclass(call: Call) -> Value:
    listed, cls = collect(call.vm, call.get(1, "fields")), Class("dataclass", [], {})
    for field in listed.items:
        match field if isinstance(field, tuple) else (field,):
            case [str(name), *rest]:
                cls.fields.append(name)
                cls.attributes.update((name, default) for default in rest[1:])
            case _:
                listed.leave_out(None)
    if listed.absent != 0 or call.keywords.keys() & {"bases", "namespace"}:
        return call.vm.unknown(gaps.COMPUTED_NAME)
    return _dataclass(Call(call.vm, [cls], call.keywords))


def _fields(call: Call) -> Value:
    cls = record.cls if isinstance(record := call.get(0), Instance) else record
    if not isinstance(cls, Class) or cls.is_open:
        return Unknown()
    described = ({"name": name, UNSEEN_ARGUMENTS: None} for name in _all_fields(cls))
    return tuple(namespace(call.vm, dict(each)) for each in described)


def _equal_by_contents(call: Call) -> Value:
    first, second = call.get(0), call.get(1)
    return first is second or (isinstance(second, (Instance, Unknown)) and Unknown())


def _as_dict(call: Call) -> Value:
    instance = call.get(0)
    return Dict(dict(instance.attributes)) if isinstance(instance, Instance) else Unknown()


def _replace(call: Call) -> Value:
    if not isinstance(original := call.get(0), Instance):
        return call.vm.unmodelled(*call.keywords.values())
    return original.cls.call(Call(call.vm, [], {**original.attributes, **call.keywords}))


def _initialize_tuple(call: Call) -> None:
    _initialize(call)
    if isinstance(instance := call.get(0), Instance):
        values = [instance.attributes[name] for name in _all_fields(instance.cls)]
        instance.contents = List(values, kind="tuple")


def _make_tuple_class(cls: Class) -> Class:
    cls.is_open, cls.is_frozen, cls.foreign_bases = False, True, []
    cls.attributes |= {
        "__init__": BuiltinMethod(_initialize_tuple),
        "_replace": BuiltinMethod(_replace),
        "_asdict": BuiltinMethod(_as_dict),
        "_fields": tuple(cls.fields),
    }
    return cls


def _named_tuple(call: Call) -> Value:
    spec = call.get(1, "field_names")
    given = (
        spec.replace(",", " ").split() if isinstance(spec, str) else collect(call.vm, spec).items
    )
    names = [name for name in given if isinstance(name, str)]
    if len(names) < len(given):
        return call.vm.unknown(gaps.COMPUTED_NAME)
    defaults = collect(call.vm, call.get(None, "defaults", None) or ()).items
    cls = Class("namedtuple", [], dict(zip(names[::-1], defaults[::-1], strict=False)))
    cls.fields = names
    return _make_tuple_class(cls)


def named_tuple(vm: Machine, fields: tuple[str, ...], values: tuple[Value, ...]) -> Value:
    cls = Class("namedtuple", [], {})
    cls.fields = list(fields)
    return vm.call(_make_tuple_class(cls), *values)


def finish_class(vm: Machine, cls: Class) -> Class:
    """Do what the metaclass of a library base would."""
    bases = {name.rpartition(".")[2] for name in cls.foreign_bases}
    if "NamedTuple" in bases:
        return _make_tuple_class(cls)
    if bases & {"Enum", "IntEnum", "StrEnum"}:
        members: list[Instance] = []
        for name, value in cls.attributes.items():
            if not isinstance(value, Function) and not wrapped_by(value):
                if "StrEnum" in bases and isinstance(value, Unknown):  # `auto()`
                    cls.attributes[name] = name.lower()
                elif bases == {"Enum"} or isinstance(value, Object):
                    members.append(Instance(vm, cls))
                    members[-1].attributes |= {"name": name, "value": value}
                    equals = (each for each in members if same(each.attributes["value"], value))
                    cls.attributes[name] = next(equals)  # a repeated value is an alias
        cls.attributes["__new__"] = None
    return cls


def namespace(vm: Machine, keywords: dict[str, Value]) -> Instance:
    instance = Instance(vm, Class("Namespace", [], {"__eq__": BuiltinMethod(_equal_by_contents)}))
    given = Dict.of_keywords(keywords)
    instance.attributes, instance.is_open = given.as_attributes(), given.absent != 0
    return instance


MODELS: dict[str, Model] = {
    "dataclasses.dataclass": _dataclass,
    "dataclasses.field": Field,
    "dataclasses.fields": _fields,
    "dataclasses.make_dataclass": _make_dataclass,
    "dataclasses.replace": _replace,
    "collections.namedtuple": _named_tuple,
    "types.SimpleNamespace": lambda call: namespace(call.vm, call.keywords),
}
