"""What one `add_argument` declares, and how words on a command line set it."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from tapecheck.interpreter import limits
from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.functions import overridable
from tapecheck.interpreter.values.objects import (
    UNSEEN_ARGUMENTS,
    Call,
    Object,
    Option,
    Unknown,
    Value,
    is_constant,
    name_of,
)

NEGATABLE = "argparse.BooleanOptionalAction"
SWITCHES = {"store_true": True, "store_false": False}
ENDING = ("help", "version")
WITHOUT_WORDS = (*SWITCHES, *ENDING, NEGATABLE, "store_const", "append_const", "count")
ACTIONS = (*WITHOUT_WORDS, "store", "append", "extend")
Words = str | Unknown | list[str] | None  # that follow one use of an argument


class Argument(Object):
    def __init__(self, call: Call, prefixes: str) -> None:
        self.settings = settings = dict(call.keywords)
        names = [name for name in call.args if isinstance(name, str) and name]
        self.flags = [name for name in names if name[0] in prefixes]
        is_long = (flag for flag in self.flags if flag[1:2] in prefixes)
        self.label = next(is_long, names[0] if names else "")
        implied = self.label.lstrip(prefixes).replace("-", "_") if self.flags else self.label
        dest = settings.get("dest") or implied
        self.dest: str = dest if isinstance(dest, str) else ""  # empty if we cannot see it
        action = settings.get("action") or "store"
        self.action: str = action if isinstance(action, str) else name_of(action)
        self.nargs: Value = 0 if self.action in WITHOUT_WORDS else settings.get("nargs")
        self.default: Value = settings.get("default")
        if self.action == NEGATABLE:
            self.flags += [f"--no-{flag[2:]}" for flag in self.flags if flag.startswith("--")]

    def attribute(self, vm: Machine, name: str) -> Value:
        return {"dest": self.dest or Unknown(), "default": self.default}.get(name, Unknown())

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        self.settings[name] = value
        if name == "default":
            self.default = value

    def implied_default(self, vm: Machine) -> Value:
        if self.action not in ACTIONS or UNSEEN_ARGUMENTS in self.settings:
            return vm.unknown(gaps.UNMODELLED, self.label)
        if self.action in ENDING:
            return argparse.SUPPRESS
        return not SWITCHES[self.action] if self.action in SWITCHES else None

    @property
    def is_required(self) -> bool:
        if self.flags:
            return bool(self.settings.get("required"))
        return self.nargs not in ("?", "*", argparse.REMAINDER)

    def converted(self, vm: Machine, word: Value) -> Value:
        kind = self.settings.get("type")
        return vm.call(kind, word) if kind is not None and isinstance(word, str) else word

    def open_default(self, vm: Machine) -> Value:
        """The default, where a command line that we do not see may replace it."""
        if self.is_required:
            return Unknown()
        if not self.flags and self.nargs != "?" and self.default is None:
            return Unknown(prior=())
        default = self.converted(vm, self.default)
        if type(default) is int and name_of(self.settings.get("type")) == "builtins.float":
            default = default or 0.0
        value = as_option(vm, self.label, default)
        choices = self.settings.get("choices")
        if isinstance(value, Option) and isinstance(choices, (List, tuple)):
            allowed = collect(vm, choices)
            if allowed.contains(vm, value) is False:
                return value if value == default else default
        return value

    def given(self, vm: Machine, flag: str, words: Words, before: Value) -> Value:
        """Its value after a use."""
        constant = self.settings.get("const")
        if isinstance(words, list):
            is_default = not (words or self.flags) and self.default is not None
            value = self.default if is_default else List(self.converted(vm, w) for w in words)
        elif words is None:
            value = self.converted(vm, constant if self.flags else self.default)
        else:
            value = self.converted(vm, words)
        match self.action:
            case "store":
                return value
            case "store_const":
                return constant
            case "store_true" | "store_false":
                return SWITCHES[self.action]
            case "argparse.BooleanOptionalAction":
                return not flag.startswith("--no-")
            case "count":
                return arithmetic.binary(vm, "add", before or 0, 1)
            case "append" | "append_const" | "extend":
                result = collect(vm, before or ())
                more = (constant,) if self.action == "append_const" else (value,)
                result.do_extend(Call(vm, [value if self.action == "extend" else more], {}))
                return result
        return vm.unknown(gaps.UNSEEN_CONFIGURATION)


def as_option(vm: Machine, label: str, default: Value) -> Value:
    if not isinstance(default, str):
        return overridable(vm, label, default)
    option = Option(vm.chooser.option(label, default))
    option.flag = label
    return option


class Use(NamedTuple):
    argument: Argument
    flag: str
    words: Words


class _Refused(Exception):
    pass


class _Splitter(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _Refused


def split_words(
    arguments: list[Argument], words: list[str], prefixes: str
) -> tuple[list[Use], list[str]] | None:
    """The uses in order, and the words left over. None if the line does not fit what we saw.

    Python's own parser does the splitting. It is given only the flags and their counts of words.
    """
    uses: list[Use] = []
    by_dest = {str(index): argument for index, argument in enumerate(arguments)}

    class Note(argparse.Action):
        def __call__(
            self,
            parser: argparse.ArgumentParser,
            namespace: argparse.Namespace,
            values: str | Sequence[object] | None,
            option_string: str | None = None,
        ) -> None:
            given = values if values is None or isinstance(values, str) else list(map(str, values))
            uses.append(Use(by_dest[self.dest], option_string or "", given))

    if not all(each.dest and is_constant(each.nargs) for each in arguments):
        return None
    try:
        splitter = _Splitter("", add_help=False, prefix_chars=prefixes, conflict_handler="resolve")
        for dest, each in by_dest.items():
            if not isinstance(each.nargs, int | str | None):
                return None
            if isinstance(each.nargs, int) and each.nargs > limits.CONTAINER_ITEMS:
                return None
            splitter.add_argument(*each.flags, dest=dest, action=Note, nargs=each.nargs)
        return uses, splitter.parse_known_args(words)[1]
    except (_Refused, argparse.ArgumentError, ValueError, TypeError, IndexError):
        return None
