"""`argparse`'s parsers, groups and subcommands.

Without a command line, parsing gives the defaults, and a further run may set one option otherwise.
"""

from __future__ import annotations

import argparse

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.functions import Function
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
from tapecheck.libraries.stdlib import process, record_classes
from tapecheck.libraries.stdlib.argparse_arguments import (
    ACTIONS,
    ENDING,
    Argument,
    as_option,
    split_words,
)
from tapecheck.libraries.stdlib.builtin_functions import leave
from tapecheck.libraries.torch import syntax_clues

ONLY_TEXT = ("format_help", "format_usage", "print_help", "print_usage")
DESCRIPTIONS = ("prog", "usage", "description", "epilog", "formatter_class", "title")


class Group(Object):
    """Declares arguments. What we do not model of it may change any default."""

    def __init__(self, parser: ArgumentParser, members: list[Argument] | None = None) -> None:
        self.parser = parser
        self.members = [] if members is None else members

    def methods(self) -> dict[str, Model]:
        return {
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
    def __init__(self, call: Call) -> None:
        settings = {"dest": call.keywords.get("dest"), "nargs": argparse.PARSER, "default": None}
        super().__init__(Call(call.vm, ["subcommand"], settings), "-")
        self.is_stored = settings["dest"] is not None
        self.is_optional = not call.keywords.get("required")
        self.parsers: dict[str, ArgumentParser] = {}
        self.aliases: dict[str, ArgumentParser] = {}
        if "parser_class" in call.keywords or "action" in call.keywords:
            call.vm.gap(gaps.UNSEEN_CONFIGURATION)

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
        parser, name = ArgumentParser(call), call.get(0, "name")
        self.parsers[name if isinstance(name, str) else f"number {len(self.parsers) + 1}"] = parser
        aliases = collect(call.vm, call.get(None, "aliases", ())).items
        self.aliases |= {alias: parser for alias in aliases if isinstance(alias, str)}
        return parser


class ArgumentParser(Group):
    def __init__(self, call: Call) -> None:
        super().__init__(self)
        prefixes = call.get(None, "prefix_chars", "-")
        self.prefixes: str = prefixes if isinstance(prefixes, str) and prefixes else "-"
        self.argument_default = call.get(None, "argument_default", None)
        self.resolves_conflicts = call.get(None, "conflict_handler", "") == "resolve"
        self.reads_files = call.get(None, "fromfile_prefix_chars", None) is not None
        self.has_unseen_defaults = False
        self.arguments: list[Argument] = []
        self.defaults: dict[str, Value] = {}
        self.required_groups: list[list[Argument]] = []
        for parent in collect(call.vm, call.get(None, "parents", ())).items:
            if isinstance(parent, ArgumentParser):
                self.arguments += parent.arguments
                self.defaults |= parent.defaults
                self.required_groups += parent.required_groups
                self.has_unseen_defaults |= parent.has_unseen_defaults

    def methods(self) -> dict[str, Model]:
        return {
            **super().methods(),
            **dict.fromkeys(ONLY_TEXT, lambda call: Unknown()),
            **dict.fromkeys(("error", "exit"), leave),
            **dict.fromkeys(("parse_args", "parse_intermixed_args"), lambda c: self._parse(c)[0]),
            **dict.fromkeys(("parse_known_args", "parse_known_intermixed_args"), self._parse),
            "add_subparsers": self._add_subcommands,
        }

    def _add_subcommands(self, call: Call) -> Subcommands:
        self.arguments.append(subcommands := Subcommands(call))
        return subcommands

    def _parse(self, call: Call) -> tuple[Value, Value]:
        vm, line, given = call.vm, call.get(0, "args", None), call.get(1, "namespace", None)
        result = given if isinstance(given, Instance) else record_classes.namespace(vm, {})
        preset = {name: v for c in reversed(result.cls.order) for name, v in c.attributes.items()}
        preset |= result.attributes
        line = process.command_line(vm) if line is None else line
        parsing, words = _Parsing(vm), process.words_of(vm, line)
        values = None if words is None else parsing.of_words(self, words, preset)
        rest: Value = List(parsing.left_over)
        if values is None:
            values = parsing.of_defaults(self, preset)
            parsing.is_in_doubt |= not _is_the_command_line(line)
            whole = line if isinstance(line, Unknown) else vm.library("sys.argv")
            rest = vm.host.part_of(whole) if isinstance(whole, Unknown) else Unknown()
        result.attributes |= {n: v for n, v in values.items() if preset.get(n, MISSING) is not v}
        result.is_open = True  # unseen code may have declared more
        if parsing.is_in_doubt or (given is not None and given is not result):
            result.doubt_settings(vm.gap(gaps.UNSEEN_CONFIGURATION))
        return result, rest


def _is_the_command_line(line: Value) -> bool:
    while isinstance(line, Unknown) and line.formula.operation == "part":
        line = line.formula.subject
    if isinstance(line, Unknown):
        return line.name == "sys.argv" or line.prior is None
    return line is None


class _Parsing:
    def __init__(self, vm: Machine) -> None:
        self.vm = vm
        self.is_in_doubt = False  # something that we cannot see may have replaced any value
        self.left_over: list[str] = []
        self.entered: set[Subcommands] = set()  # a subcommand may inherit them from its parent

    def _unset(self, parser: ArgumentParser, values: dict[str, Value]) -> dict[str, Argument]:
        """The argument that gives each name its default."""
        self.is_in_doubt |= parser.has_unseen_defaults
        unset: dict[str, Argument] = {}
        for argument in parser.arguments:
            is_stored = argument.is_stored if isinstance(argument, Subcommands) else argument.dest
            if is_stored and argument.dest not in values and argument.default != argparse.SUPPRESS:
                unset.setdefault(argument.dest, argument)
        return unset

    def of_words(
        self, parser: ArgumentParser, words: list[str], preset: dict[str, Value]
    ) -> dict[str, Value] | None:
        arguments = [
            each
            for each in parser.arguments
            if words or not (isinstance(each, Subcommands) and each.is_optional)
        ]
        if (split := split_words(arguments, words, parser.prefixes)) is None or parser.reads_files:
            return None
        vm, unset = self.vm, self._unset(parser, preset)
        values = parser.defaults | {name: each.default for name, each in unset.items()} | preset
        for argument, flag, used in split[0]:
            unset.pop(argument.dest, None)
            if argument.action in ENDING:
                leave(Call(vm, [], {}))
            elif isinstance(argument, Subcommands):
                if not isinstance(used, list):
                    return None
                chosen = (argument.parsers | argument.aliases).get(used[0])
                if chosen is None or (more := self.of_words(chosen, used[1:], {})) is None:
                    return None
                values |= ({argument.dest: used[0]} if argument.is_stored else {}) | more
                unset = {name: each for name, each in unset.items() if name not in more}
            else:
                value = argument.given(vm, flag, used, values.get(argument.dest))
                values[argument.dest] = value
                self.is_in_doubt |= argument.action not in ACTIONS
        self.left_over = split[1] + self.left_over
        values |= {name: each.converted(vm, each.default) for name, each in unset.items()}
        return {name: value for name, value in values.items() if value != argparse.SUPPRESS}

    def of_defaults(self, parser: ArgumentParser, preset: dict[str, Value]) -> dict[str, Value]:
        vm, unset = self.vm, self._unset(parser, preset)
        values = {name: as_option(vm, f"--{name}", v) for name, v in parser.defaults.items()}
        values |= {name: each.open_default(vm) for name, each in unset.items()} | preset
        for members in filter(None, parser.required_groups):
            labels = [each.label for each in members]
            chosen = members[
                labels.index(vm.chooser.choose(f"({' | '.join(labels)})", labels, vm.site))
            ]
            values |= {e.dest: e.converted(vm, e.default) for e in members if e.dest in unset}
            word = Unknown()
            word.answer = True
            values[chosen.dest] = chosen.given(vm, chosen.label, word, values.get(chosen.dest))
        for each in parser.arguments:
            if isinstance(each, Subcommands) and each.parsers and each not in self.entered:
                self.entered.add(each)
                values |= self._of_subcommand(each)
        return values

    def _of_subcommand(self, subcommands: Subcommands) -> dict[str, Value]:
        parsers = subcommands.parsers
        label = "{" + ",".join(parsers) + "}"  # as the usage line has it
        names = sorted(parsers, key=lambda name: not _trains(parsers[name]))
        name = self.vm.chooser.choose(
            label, [*names, ""] if subcommands.is_optional else names, self.vm.site
        )
        stored = {subcommands.dest: name or subcommands.default} if subcommands.is_stored else {}
        return stored | (self.of_defaults(parsers[name], {}) if name else {})


def _trains(parser: ArgumentParser) -> bool:
    handlers = (value for value in parser.defaults.values() if isinstance(value, Function))
    return any(syntax_clues.differentiates(handler.signature.site) for handler in handlers)


MODELS: dict[str, Model] = {
    "argparse.ArgumentParser": ArgumentParser,
    "argparse.Namespace": lambda call: record_classes.namespace(call.vm, call.keywords),
}
CONSTANTS: dict[str, Value] = {
    "argparse.SUPPRESS": argparse.SUPPRESS,
    "argparse.OPTIONAL": argparse.OPTIONAL,
    "argparse.ZERO_OR_MORE": argparse.ZERO_OR_MORE,
    "argparse.ONE_OR_MORE": argparse.ONE_OR_MORE,
    "argparse.REMAINDER": argparse.REMAINDER,
}
