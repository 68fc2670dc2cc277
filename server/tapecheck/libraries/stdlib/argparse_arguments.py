"""What one `add_argument` declares, and how words on a command line set it."""

from __future__ import annotations

import argparse
import ast

from tapecheck.interpreter.execution import arithmetic
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.functions import overridable
from tapecheck.interpreter.values.objects import (
    MISSING,
    UNSEEN_ARGUMENTS,
    Call,
    Object,
    Option,
    Raised,
    Unknown,
    Value,
    is_constant,
    name_of,
)
from tapecheck.libraries.stdlib.process import value_of_word

NEGATABLE = "argparse.BooleanOptionalAction"
SWITCHES = {"store_true": True, "store_false": False}
ENDING = ("help", "version")
WITHOUT_WORDS = (*SWITCHES, *ENDING, NEGATABLE, "store_const", "append_const", "count")
ACTIONS = (*WITHOUT_WORDS, "store", "append", "extend")
NUMBER_TYPES = {"builtins.int": int, "builtins.float": float}
Words = str | Unknown | list[str] | None  # that follow one use of an argument


class Refused(Exception):
    """The message is what the real parser would say."""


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
        self.declaration = call.vm.node
        # An action of the program's own. With an `__init__`, it may take any number of words.
        is_plain = isinstance(action, Class) and action.find("__init__") is MISSING
        self.own_action = action if is_plain and isinstance(action, Class) else None
        self.is_understood = self.action in ACTIONS or self.own_action is not None
        self.is_understood &= bool(self.dest) and UNSEEN_ARGUMENTS not in settings
        if self.action == NEGATABLE:
            self.flags += [f"--no-{flag[2:]}" for flag in self.flags if flag.startswith("--")]

    def attribute(self, vm: Machine, name: str) -> Value:
        return {"dest": self.dest or Unknown(), "default": self.default}.get(name, Unknown())

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        self.settings[name] = value
        if name == "default":
            self.default = value

    def implied_default(self, vm: Machine) -> Value:
        if not self.is_understood:
            return vm.unknown(gaps.UNMODELLED, self.label)
        if self.action in ENDING:
            return argparse.SUPPRESS
        return not SWITCHES[self.action] if self.action in SWITCHES else None

    @property
    def is_required(self) -> bool:
        if self.flags:
            return bool(self.settings.get("required"))
        return self.nargs not in ("?", "*", argparse.REMAINDER)

    @property
    def is_demanded(self) -> bool:
        """Whether a line without it is sure to be rejected."""
        return self.is_required and is_constant(self.settings.get("required"))

    @property
    def has_typical_default(self) -> bool:
        """It is a value such as a user would give, and does not stand for "off"."""
        is_single = self.action == "store" and self.nargs is None and not self.is_required
        return is_single and isinstance(self.default, (str, int, float)) and bool(self.default)

    def converted(self, vm: Machine, word: Value) -> Value:
        kind = self.settings.get("type")
        return vm.call(kind, word) if kind is not None and isinstance(word, str) else word

    @property
    def title(self) -> str:
        """As in the parser's messages."""
        return "/".join(self.flags) or self.label

    @property
    def has_written_choices(self) -> bool:
        """They are listed in the call, so no registry that we saw in part can hold more."""
        keywords = self.declaration.keywords if isinstance(self.declaration, ast.Call) else []
        return any(
            keyword.arg == "choices" and isinstance(keyword.value, (ast.List, ast.Tuple, ast.Set))
            for keyword in keywords
        )

    def of_word(self, vm: Machine, word: str | Unknown) -> Value:
        """Raises `Refused` if its type does not take the word."""
        if not isinstance(value := value_of_word(word) if isinstance(word, str) else word, str):
            return value
        kind = self.settings.get("type")
        try:
            if (number := NUMBER_TYPES.get(name_of(kind))) is not None:
                number(value)
            return self.converted(vm, value)
        except (ValueError, Raised):
            name = name_of(kind).rpartition(".")[2] or "such"
            raise Refused(f"argument {self.title}: invalid {name} value: {value!r}") from None

    def invalid_choice(self, vm: Machine, value: Value) -> str:
        """The parser's message, if the value is none of the choices."""
        choices = self.settings.get("choices")
        if not isinstance(choices, (List, tuple, range)) or not is_constant(value):
            return ""
        allowed = collect(vm, choices)
        if allowed.contains(vm, value) is not False or not all(map(is_constant, allowed.items)):
            return ""
        listed = ", ".join(map(repr, allowed.items))
        return f"argument {self.title}: invalid choice: {value!r} (choose from {listed})"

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

    def without_words(self, vm: Machine, is_list: bool) -> Value:
        """What a use gives that no word follows."""
        if not is_list:
            return self.converted(vm, self.settings.get("const") if self.flags else self.default)
        return List() if self.flags or self.default is None else self.default

    def act(self, vm: Machine, parser: Value, namespace: Instance, flag: str, value: Value) -> None:
        """One use of it."""
        values = namespace.attributes
        if self.own_action is None:
            values[self.dest] = self._after(vm, flag, value, values.get(self.dest))
            return
        action = Instance(vm, self.own_action)
        action.attributes |= {name: self.settings.get(name) for name in ("nargs", "const", "type")}
        action.attributes |= {"dest": self.dest, "default": self.default}
        action.attributes["option_strings"] = List(self.flags)
        vm.call(action, parser, namespace, value, flag or None)

    def _after(self, vm: Machine, flag: str, value: Value, before: Value) -> Value:
        constant = self.settings.get("const")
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
