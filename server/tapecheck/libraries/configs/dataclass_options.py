"""Parsers that fill dataclasses: `HfArgumentParser`, pyrallis, draccus, tyro and simple_parsing."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Missing,
    Model,
    Object,
    Unknown,
    Value,
)
from tapecheck.libraries.configs import command_words, reading
from tapecheck.libraries.configs.command_words import as_default, uses_in, words_given
from tapecheck.libraries.configs.mappings import entries_of
from tapecheck.libraries.stdlib.record_classes import Field
from tapecheck.source.configuration.documents import MOST_LEVELS, Format
from tapecheck.source.module import body_of, last_name

PLAIN_TYPES = ("bool", "str", "int", "float")
SEQUENCES = {"list": "list", "List": "list", "tuple": "tuple", "Tuple": "tuple"}


class Declared(NamedTuple):
    """A field of a dataclass, or a parameter of a function."""

    name: str
    default: Value | Missing
    annotation: ast.expr | None


def dataclass_of(value: Value) -> Class | None:
    cls = value.cls if isinstance(value, Instance) else value
    if not isinstance(cls, Class) or not isinstance(cls.find("__init__"), Builtin):
        return None
    return cls if cls.instance_type is Instance and not cls.container_type else None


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


class _Filling:
    """The values for a program's fields: from the words, else from a file, else the defaults."""

    def __init__(self, vm: Machine, words: list[str] | None) -> None:
        self.vm = vm
        self.words = words
        self.uses = {use.name: use.words for use in uses_in(words or [])[1:]}

    def record(
        self, cls: Value, given: Value = None, prefix: str = "", like: Value = None
    ) -> Value:
        """`given` is what a file says, and `like` an instance whose values are the defaults."""
        vm = self.vm
        if isinstance(cls, Function):
            annotated = [*cls.node.args.args, *cls.node.args.kwonlyargs]
            declared = [
                Declared(each.arg, cls.defaults.get(each.arg, MISSING), each.annotation)
                for each in annotated
            ]
        elif isinstance(cls, Class) and cls.fields and prefix.count(".") < MOST_LEVELS:
            declared = list(fields_of(vm, cls))
        else:
            declared = []
        if isinstance(like, Instance):
            declared = [
                d._replace(default=like.attributes.get(d.name, d.default)) for d in declared
            ]
        file = entries_of(given)
        keywords = {each.name: self._value(each, file, prefix) for each in declared}
        others = self._for_unseen_fields(keywords, file)
        if not dataclass_of(cls) and not isinstance(cls, Function):
            keywords |= others
        if isinstance(given, Unknown):
            vm.gap(gaps.UNSEEN_CONFIGURATION)
        result = vm.apply(cls, Call(vm, [], keywords))
        if isinstance(result, Instance) and result.cls.is_open:
            _inherit_fields(vm, result, keywords | others)
        if isinstance(given, Unknown) and isinstance(result, Instance):
            result.override_any(vm)
        return result

    def _for_unseen_fields(self, known: dict[str, Value], file: Dict | None) -> dict[str, Value]:
        """A library's class, such as `TrainingArguments`, takes whatever else is given."""
        others = {key: v for key, v in file.entries.items() if isinstance(key, str)} if file else {}
        others |= {name: self._of_words(words, None, None) for name, words in self.uses.items()}
        if self.words is None and file is None:
            others[UNSEEN_ARGUMENTS] = None
        return {name: value for name, value in others.items() if name not in known}

    def _value(self, declared: Declared, file: Dict | None, prefix: str) -> Value:
        name, default, annotation = declared
        given = file.entries.get(name, MISSING) if file else MISSING
        if isinstance(default, Instance) and (inner := dataclass_of(default)):
            return self.record(
                inner, None if given is MISSING else given, f"{prefix}{name}.", default
            )
        if (words := self.uses.get(prefix + name)) is not None:
            return self._of_words(words, None if default is MISSING else default, annotation)
        if f"{prefix}no_{name}" in self.uses:
            return False
        if given is not MISSING:
            return given
        if default is MISSING:
            return Unknown()
        return as_default(self.vm, f"--{prefix}{name}", default, self.words)

    def _of_words(self, words: list[str], default: Value, annotation: ast.expr | None) -> Value:
        names = [last_name(node) for node in ast.walk(annotation)] if annotation else []
        kind = next((name for name in names if name in PLAIN_TYPES), type(default).__name__)
        sequence = next((SEQUENCES[name] for name in names if name in SEQUENCES), "")
        if sequence and not (len(words) == 1 and words[0].startswith(("[", "("))):
            items = [command_words.converted(self.vm, word, kind) for word in words]
            return List(items) if sequence == "list" else tuple(items)
        return (
            command_words.converted(self.vm, words[0], "" if sequence else kind) if words else True
        )


def _inherit_fields(vm: Machine, record: Instance, given: dict[str, Value]) -> None:
    """Those of a library's base, which the class's own declarations do not show."""
    own = dict(record.attributes)
    for base in record.cls.order[1:]:
        if isinstance(initialize := base.attributes.get("__init__"), Function):
            initialize.call_on(record, Call(vm, [], given))
            break
    stated = {name: value for name, value in given.items() if name != UNSEEN_ARGUMENTS}
    record.attributes |= stated | own


class HfArgumentParser(Object):
    def __init__(self, call: Call) -> None:
        given = call.get(0, "dataclass_types")
        self.classes = (
            collect(call.vm, given).items if isinstance(given, (List, tuple)) else [given]
        )
        self.has_more_arguments = False

    def attribute(self, vm: Machine, name: str) -> Value:
        match name:
            case "parse_args_into_dataclasses":
                return Builtin(self._parse_words)
            case "parse_dict":
                return Builtin(lambda call: self._filled(call.vm, [], call.get(0, "args")))
            case "parse_json_file" | "parse_yaml_file":
                kind = Format.JSON if "json" in name else Format.YAML
                path = f"{kind.lower()}_file"
                return Builtin(
                    lambda call: self._filled(
                        vm, [], reading.read_file(vm, call.get(0, path), kind)
                    )
                )
        self.has_more_arguments |= name == "add_argument"
        return vm.unknown(gaps.UNSEEN_CONFIGURATION)

    def _filled(self, vm: Machine, words: list[str] | None, given: Value) -> tuple[Value, ...]:
        filling = _Filling(vm, words)
        return tuple(filling.record(cls, given) for cls in self.classes)

    def _parse_words(self, call: Call) -> Value:
        records = self._filled(call.vm, words_given(call.vm, call.get(0, "args", None)), None)
        wants_the_rest = call.get(1, "return_remaining_strings", False) is True
        return (*records, *(Unknown() for _ in range(self.has_more_arguments + wants_the_rest)))


def _cli(call: Call) -> Value:
    """tyro's and simple_parsing's."""
    filling = _Filling(call.vm, words_given(call.vm, call.get(None, "args", None)))
    target = next(iter(call.values), None)
    if isinstance(target, Function) or dataclass_of(target):
        return filling.record(target, like=call.get(None, "default", None))
    return call.vm.apply(target, Call(call.vm, [], {UNSEEN_ARGUMENTS: None}))


def _parse(call: Call) -> Value:
    """That of pyrallis and draccus, where `--config_path` names a file."""
    vm = call.vm
    filling = _Filling(vm, words_given(vm, call.get(2, "args", None)))
    path = next(iter(filling.uses.get("config_path", ())), call.get(1, "config_path", None))
    given = None if path is None else reading.read_file(vm, path, Format.OMEGACONF)
    return filling.record(call.get(0, "config_class"), given)


def _wrap(call: Call) -> Value:
    """The annotation of the function's first parameter is the class."""

    def decorate(later: Call) -> Value:
        if not isinstance(function := later.get(0), Function) or not function.node.args.args:
            return later.vm.unmodelled(function)
        annotation = function.node.args.args[0].annotation
        if not isinstance(annotation, (ast.Name, ast.Attribute)):
            return later.vm.unmodelled(function)
        cls, path = later.vm.evaluate(annotation), call.get(0, "config_path", None)

        def run(last: Call) -> Value:
            is_given = isinstance(last.get(0), Instance)
            return function.call(
                last if is_given else last.after(_parse(Call(last.vm, [cls, path], {})))
            )

        wrapper = Builtin(run)
        wrapper.functions = (function,)
        return wrapper

    return Builtin(decorate)


MODELS: dict[str, Model] = {
    "transformers.HfArgumentParser": HfArgumentParser,
    "transformers.hf_argparser.HfArgumentParser": HfArgumentParser,
    "tyro.cli": _cli,
    "simple_parsing.parse": _cli,
    **{f"{package}.parse": _parse for package in ("pyrallis", "draccus")},
    **{f"{package}.wrap": _wrap for package in ("pyrallis", "draccus")},
    **{f"{package}.field": Field for package in ("pyrallis", "draccus")},
}
