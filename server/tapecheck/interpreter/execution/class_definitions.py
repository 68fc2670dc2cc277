"""Makes a class from its name, its bases and its body, as `type` does."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Class, ClassLevel
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import Call, Unknown, Value, wrapped_by


def define_class(
    vm: Machine, name: str, bases: list[Value], body: dict[str, Value], keywords: dict[str, Value]
) -> Class:
    inherited = (base.metaclass for base in bases if isinstance(base, Class) and base.metaclass)
    metaclass = keywords.pop("metaclass", None) or next(inherited, None)
    if isinstance(metaclass, Class) and metaclass.is_metaclass:
        call = Call(vm, [name, tuple(bases), Dict(body)], keywords)
        if isinstance(made := metaclass.call(call), Class):
            return made
        metaclass = made if isinstance(made, Unknown) else Unknown()
    return new_class(vm, metaclass, name, bases, body, keywords)


def new_class(
    vm: Machine,
    metaclass: Value,
    name: str,
    bases: list[Value],
    body: dict[str, Value],
    keywords: dict[str, Value],
) -> Class:
    """`type.__new__`."""
    known: list[Value] = []
    for base in bases:
        known += vm.host.library_bases(base, body) if isinstance(base, Unknown) else [base]
    cls = Class(name, known, body)
    for parent in known:
        if isinstance(parent, Class):
            parent.subclasses.append(cls)
    cls.complete(vm, metaclass)
    if isinstance(hook := cls.find("__init_subclass__", after=cls), (Function, ClassLevel)):
        vm.apply((*wrapped_by(hook), hook)[0], Call(vm, [cls], keywords))
    return cls


def make_class(call: Call) -> Value:
    """`type.__new__(metaclass, name, bases, body)`."""
    match call.args:
        case [metaclass, name, tuple(bases), Dict(absent=0) as body]:
            name = name if isinstance(name, str) else "type"
            attributes = dict(body.as_attributes())
            return new_class(call.vm, metaclass, name, list(bases), attributes, call.keywords)
    return call.vm.unmodelled(*call.args[1:])
