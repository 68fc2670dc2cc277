"""Parsers that fill dataclasses: `HfArgumentParser`, pyrallis, draccus, tyro and simple_parsing."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function, overridable
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Model,
    Object,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import Origin
from tapecheck.libraries.configs import reading
from tapecheck.libraries.configs.command_words import as_default, converted, uses_in, words_given
from tapecheck.libraries.configs.dataclass_fields import Declared, dataclass_of, fields_of
from tapecheck.libraries.configs.mappings import entries_of
from tapecheck.libraries.stdlib.record_classes import Field
from tapecheck.source.configuration.documents import MOST_LEVELS, Format
from tapecheck.source.launches.launch import UNSEEN
from tapecheck.source.module import last_name

PLAIN_TYPES = ("bool", "str", "int", "float")
SEQUENCES = ("list", "tuple")


class _Filling:
    """The values for a program's fields: from the words, else from a file, else the defaults."""

    def __init__(self, vm: Machine, words: list[str] | None) -> None:
        self.vm = vm
        self.words = words
        first, *uses = uses_in(words or [])
        self.uses = {use.name: use.words for use in uses}
        # Such as a subcommand, or the flags in a variable that only a shell could tell.
        self.has_unread_words = bool(first.words) or any(
            word.startswith(UNSEEN) for use in uses for word in use.words[1:]
        )

    def record(
        self, cls: Value, given: Value = None, prefix: str = "", like: Value = None
    ) -> Value:
        """`given` is what a file says, and `like` an instance whose values are the defaults."""
        vm, keywords = self.vm, {}
        defaults = like.attributes if isinstance(like, Instance) else {}
        for each in _declared_by(vm, cls) if prefix.count(".") < MOST_LEVELS else ():
            each = each._replace(default=defaults.get(each.name, each.default))
            keywords[each.name] = self._value(each, given, prefix)
        others = self._for_unseen_fields(keywords, entries_of(given))
        is_declared = isinstance(cls, Function) or dataclass_of(cls)
        result = vm.apply(cls, Call(vm, [], keywords if is_declared else others))
        if isinstance(result, Instance) and not isinstance(cls, Function):
            if result.cls.is_open:
                _inherit_fields(vm, result, keywords | others)
            if isinstance(given, Unknown) or self.has_unread_words:
                result.override_any(vm)
        return result

    def _for_unseen_fields(self, known: dict[str, Value], file: Dict | None) -> dict[str, Value]:
        """A library's class, such as `TrainingArguments`, takes whatever else is given."""
        others = {key: v for key, v in file.entries.items() if isinstance(key, str)} if file else {}
        others |= {name: self._of_words(words, None, None) for name, words in self.uses.items()}
        if self.words is None and file is None:
            others[UNSEEN_ARGUMENTS] = None
        return {name: value for name, value in others.items() if name not in known}

    def _value(self, declared: Declared, file: Value, prefix: str) -> Value:
        name, default, annotation = declared
        given = mapping.entries.get(name, MISSING) if (mapping := entries_of(file)) else MISSING
        if isinstance(default, Instance) and (inner := dataclass_of(default)):
            part = (None if mapping else file) if given is MISSING else given
            return self.record(inner, part, f"{prefix}{name}.", default)
        if (words := self.uses.get(prefix + name)) is not None:
            return self._of_words(words, None if default is MISSING else default, annotation)
        if f"{prefix}no_{name}" in self.uses:
            return False
        if given is not MISSING:
            return given
        if default is MISSING:
            return Unknown()
        if isinstance(file, Unknown) or self.has_unread_words:
            return overridable(self.vm, f"--{prefix}{name}", default)
        return as_default(self.vm, f"--{prefix}{name}", default, self.words)

    def _of_words(self, words: list[str], default: Value, annotation: ast.expr | None) -> Value:
        if not words:
            return True
        names = [last_name(node) for node in ast.walk(annotation)] if annotation else []
        kind = next((name for name in names if name in PLAIN_TYPES), type(default).__name__)
        sequence = next((name.lower() for name in names if name.lower() in SEQUENCES), "")
        if not sequence or words[0].startswith(("[", "(")):
            return converted(self.vm, words[0], "" if sequence else kind)
        items = [converted(self.vm, word, kind) for word in words]
        return List(items) if sequence == "list" else tuple(items)


def _declared_by(vm: Machine, target: Value) -> Iterable[Declared]:
    if not isinstance(target, Function):
        return fields_of(vm, cls) if (cls := dataclass_of(target)) else ()
    parameters = [*target.node.args.args, *target.node.args.kwonlyargs]
    return [Declared(p.arg, target.defaults.get(p.arg, MISSING), p.annotation) for p in parameters]


def _inherit_fields(vm: Machine, record: Instance, given: dict[str, Value]) -> None:
    """Those of a library's base, which the class's own declarations do not show."""
    own = dict(record.attributes)
    for base in record.cls.order[1:]:
        initialize = base.attributes.get("__init__")
        if isinstance(initialize, Function) and initialize.namespace.origin is Origin.STUB:
            initialize.call_on(record, Call(vm, [], given))
    stated = {name: value for name, value in given.items() if name != UNSEEN_ARGUMENTS}
    record.attributes |= stated | own


class HfArgumentParser(Object):
    def __init__(self, call: Call) -> None:
        given = call.get(0, "dataclass_types")
        self.classes = collect(call.vm, given if isinstance(given, (List, tuple)) else (given,))
        self.has_more_arguments = False

    def attribute(self, vm: Machine, name: str) -> Value:
        match name:
            case "parse_args_into_dataclasses":
                return Builtin(self._parse_words)
            case "parse_dict":
                return Builtin(lambda call: self._filled(vm, [], call.get(0, "args")))
            case "parse_json_file":
                return Builtin(partial(self._parse_file, Format.JSON))
            case "parse_yaml_file":
                return Builtin(partial(self._parse_file, Format.YAML))
        self.has_more_arguments |= name == "add_argument"
        return vm.unknown(gaps.UNSEEN_CONFIGURATION)

    def _filled(self, vm: Machine, words: list[str] | None, given: Value) -> tuple[Value, ...]:
        filling = _Filling(vm, words)
        return tuple(filling.record(cls, given) for cls in self.classes.items)

    def _parse_file(self, kind: Format, call: Call) -> Value:
        data = reading.read_file(call.vm, call.get(0, f"{kind.lower()}_file"), kind)
        return self._filled(call.vm, [], data)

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
            if not isinstance(last.get(0), Instance):
                last = last.after(_parse(Call(last.vm, [cls, path], {})))
            return function.call(last)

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
