"""`argparse`'s parsers, groups and subcommands: what a program declares."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import collect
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
from tapecheck.libraries.stdlib.argparse_arguments import Argument
from tapecheck.libraries.stdlib.argparse_sight import Sight
from tapecheck.libraries.stdlib.builtin_functions import leave
from tapecheck.libraries.stdlib.process import reject_launch

ONLY_TEXT = (
    "format_help",
    "format_usage",
    "print_help",
    "print_usage",
    "format_values",
    "print_values",
)
DESCRIPTIONS = ("prog", "usage", "description", "epilog", "formatter_class", "title")


class Manner(NamedTuple):
    leaves_the_unknown: bool  # and gives it back with the namespace
    is_intermixed: bool


MANNERS = {
    "parse_args": Manner(False, False),
    "parse_known_args": Manner(True, False),
    "parse_intermixed_args": Manner(False, True),
    "parse_known_intermixed_args": Manner(True, True),
}
Parse = Callable[["ArgumentParser", Manner, Call], Value]


class Group(Object):
    """Declares arguments. What we do not model of it may change any default."""

    def __init__(self, parser: ArgumentParser, members: list[Argument] | None = None) -> None:
        self.parser = parser
        self.members = [] if members is None else members

    def methods(self) -> dict[str, Model]:
        return {
            **dict.fromkeys(("add", "add_arg") * self.parser.has_sources, self._add_argument),
            "add_argument": self._add_argument,
            "add_argument_group": lambda call: Group(self.parser),
            "add_mutually_exclusive_group": self._add_exclusive_group,
            "get_default": self._get_default,
            "set_defaults": self._set_defaults,
        }

    def attribute(self, vm: Machine, name: str) -> Value:
        if (method := self.methods().get(name)) is not None:
            return Builtin(method)
        return Unknown() if name in DESCRIPTIONS else vm.unknown(gaps.UNSEEN_CONFIGURATION)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if name not in DESCRIPTIONS:
            vm.gap(gaps.UNSEEN_CONFIGURATION)

    def is_instance(self, class_name: str) -> bool | None:
        return class_name == "argparse.ArgumentParser" and self is self.parser

    def _add_argument(self, call: Call) -> Argument:
        parser = self.parser
        argument = Argument(call, parser.prefixes)
        if "default" not in argument.settings:
            argument.default = parser.defaults.get(argument.dest, parser.argument_default)
            if argument.default is None and argument.dest not in parser.defaults:
                argument.default = argument.implied_default(call.vm)
        if parser.resolves_conflicts and (flags := set(argument.flags)):
            parser.arguments = [a for a in parser.arguments if not a.flags or set(a.flags) - flags]
        parser.arguments.append(argument)
        self.members.append(argument)
        return argument

    def _add_exclusive_group(self, call: Call) -> Group:
        group = Group(self.parser)
        self.parser.exclusive_groups.append(group.members)
        if call.get(None, "required", False):
            self.parser.required_groups.append(group.members)
        return group

    def _get_default(self, call: Call) -> Value:
        if not isinstance(dest := call.get(0, "dest"), str):
            return call.vm.unknown(gaps.COMPUTED_NAME)
        declared = (a.default for a in self.parser.arguments if a.dest == dest)
        return next((d for d in declared if d is not None), self.parser.defaults.get(dest))

    def _set_defaults(self, call: Call) -> None:
        defaults = dict(call.keywords)
        if defaults.pop(UNSEEN_ARGUMENTS, MISSING) is not MISSING:
            self.parser.has_unseen_defaults = True
        self.parser.defaults |= defaults
        for argument in self.parser.arguments:
            argument.default = defaults.get(argument.dest, argument.default)


class Subcommands(Argument):
    def __init__(self, call: Call, owner: ArgumentParser) -> None:
        settings = {"dest": call.keywords.get("dest"), "nargs": argparse.PARSER, "default": None}
        super().__init__(Call(call.vm, ["subcommand"], settings), "-")
        self.owner = owner
        self.is_stored = settings["dest"] is not None
        self.is_optional = not call.keywords.get("required")
        self.is_understood = True
        self.parsers: dict[str, ArgumentParser] = {}
        self.aliases: dict[str, ArgumentParser] = {}
        if "parser_class" in call.keywords or "action" in call.keywords:
            call.vm.gap(gaps.UNSEEN_CONFIGURATION)

    @property
    def is_demanded(self) -> bool:
        return not self.is_optional

    def attribute(self, vm: Machine, name: str) -> Value:
        if name == "add_parser":
            return Builtin(self._add_parser)
        return vm.unknown(gaps.UNSEEN_CONFIGURATION)

    def set_attribute(self, vm: Machine, name: str, value: Value) -> None:
        if name == "required":
            self.is_optional = not value
        elif name == "dest" and isinstance(value, str):
            self.dest, self.is_stored = value, True
        else:
            super().set_attribute(vm, name, value)

    def _add_parser(self, call: Call) -> ArgumentParser:
        parser = ArgumentParser(call, self.owner.parse, self.owner.has_sources)
        name = call.get(0, "name")
        self.parsers[name if isinstance(name, str) else f"number {len(self.parsers) + 1}"] = parser
        aliases = collect(call.vm, call.get(None, "aliases", ())).items
        self.aliases |= {alias: parser for alias in aliases if isinstance(alias, str)}
        return parser


class ArgumentParser(Group):
    def __init__(self, call: Call, parse: Parse, has_sources: bool = False) -> None:
        super().__init__(self)
        prefixes = call.get(None, "prefix_chars", "-")
        self.prefixes: str = prefixes if isinstance(prefixes, str) and prefixes else "-"
        self.argument_default = call.get(None, "argument_default", None)
        self.resolves_conflicts = call.get(None, "conflict_handler", "") == "resolve"
        self.settings = dict(call.keywords)
        self.allows_abbreviations = call.get(None, "allow_abbrev", True) is not False
        self.has_help = call.get(None, "add_help", True) is not False
        self.has_unseen_defaults = self.has_unseen_parents = False
        self.sight = Sight.of(call.vm)  # when it was made
        self.parse = parse
        self.has_sources = has_sources  # beside the command line, as configargparse's has
        self.arguments: list[Argument] = []
        self.defaults: dict[str, Value] = {}
        self.exclusive_groups: list[list[Argument]] = []
        self.required_groups: list[list[Argument]] = []
        for parent in collect(call.vm, call.get(None, "parents", ())).items:
            if isinstance(parent, ArgumentParser):
                self.arguments += parent.arguments
                self.defaults |= parent.defaults
                self.exclusive_groups += parent.exclusive_groups
                self.sight = min(self.sight, parent.sight, key=lambda sight: sight.gaps)
                self.required_groups += parent.required_groups
                self.has_unseen_defaults |= parent.has_unseen_defaults
            else:
                self.has_unseen_parents = True

    def methods(self) -> dict[str, Model]:
        return {
            **super().methods(),
            **dict.fromkeys(ONLY_TEXT, lambda call: Unknown()),
            **{name: partial(self.parse, self, manner) for name, manner in MANNERS.items()},
            **{
                name.removesuffix("_args"): partial(self.parse, self, MANNERS[name])
                for name in ("parse_args", "parse_known_args") * self.has_sources
            },
            "error": self._error,
            "exit": leave,
            "add_subparsers": self._add_subcommands,
        }

    def _error(self, call: Call) -> Value:
        if not call.vm.chooser.guesses and self.sight.is_unbroken(call.vm):
            message = call.get(0, "message")
            reject_launch(call.vm, message if isinstance(message, str) else "it calls `error`")
        return leave(call)

    def _add_subcommands(self, call: Call) -> Subcommands:
        self.arguments.append(subcommands := Subcommands(call, self))
        return subcommands
