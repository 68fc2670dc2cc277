"""`parse_args`: from what a program declares, and its command line, to a namespace.

Without a command line it gives the defaults, and a further run may set one option otherwise. So
may a further run of a launch that was found, for the options that the launch leaves out.
"""

from __future__ import annotations

import argparse

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Instance
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import Call, Model, Raised, Unknown, Value
from tapecheck.libraries.stdlib import process, record_classes
from tapecheck.libraries.stdlib.argparse_arguments import ENDING, Argument, Refused, as_option
from tapecheck.libraries.stdlib.argparse_files import Sources, with_argument_files
from tapecheck.libraries.stdlib.argparse_parsers import ArgumentParser, Manner, Subcommands
from tapecheck.libraries.stdlib.argparse_sight import Sight
from tapecheck.libraries.stdlib.argparse_splitting import Use, split_words
from tapecheck.libraries.stdlib.builtin_functions import leave
from tapecheck.libraries.torch import syntax_clues
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.launches.launch import UNSEEN

HELP = ("-h", "--help")
TRUTHS = {
    **dict.fromkeys(("y", "yes", "t", "true", "on", "1"), 1),
    **dict.fromkeys(("n", "no", "f", "false", "off", "0"), 0),
}


class _NotFollowed(Exception):
    """The line does not fit what we saw of the parser."""


def parse(parser: ArgumentParser, manner: Manner, call: Call) -> Value:
    vm, line, given = call.vm, call.get(0, "args", None), call.get(1, "namespace", None)
    result = given if isinstance(given, Instance) else record_classes.namespace(vm, {})
    preset = dict(result.attributes)
    is_implied, line = line is None, process.command_line(vm) if line is None else line
    words = process.words_of(vm, line)
    parsing = _Parsing(vm, parser, manner)
    try:
        if words is None:
            raise _NotFollowed
        parsing.is_open = _is_of_a_found_launch(vm, words) and bool(words or is_implied)
        rest: Value = List(map(process.argument_of_word, parsing.of_line(words, result)))
    except (Refused, _NotFollowed) as error:
        if isinstance(error, Refused):
            process.reject_launch(vm, str(error).replace(UNSEEN, "..."))
        result.attributes = preset
        parsing.of_defaults(parser, result)
        parsing.is_in_doubt |= not _is_the_command_line(line)
        whole = line if isinstance(line, Unknown) else vm.library("sys.argv")
        rest = vm.host.part_of(whole) if isinstance(whole, Unknown) else Unknown()
    result.is_open = True  # unseen code may have declared more
    if parsing.is_in_doubt or (given is not None and given is not result):
        result.doubt_settings(vm.gap(gaps.UNSEEN_CONFIGURATION))
    return (result, rest) if manner.leaves_the_unknown else result


def _is_of_a_found_launch(vm: Machine, words: list[str]) -> bool:
    launch = runtime(vm).launch
    return launch is not None and not launch.is_given and set(words) <= set(launch.arguments)


def _is_the_command_line(line: Value) -> bool:
    while isinstance(line, Unknown) and line.formula.operation == "part":
        line = line.formula.subject
    if isinstance(line, Unknown):
        return line.name == "sys.argv" or line.prior is None
    return line is None


class _Parsing:
    def __init__(self, vm: Machine, parser: ArgumentParser, manner: Manner) -> None:
        self.vm = vm
        self.parser = parser
        self.manner = manner
        self.is_open = False  # a further run may set what the line leaves out
        self.is_in_doubt = False  # something that we cannot see may have replaced any value
        self.sees_all = False  # that the program declares
        self.entered: set[Subcommands] = set()  # a subcommand may inherit them from its parent

    def _start(self, parser: ArgumentParser, namespace: Instance) -> dict[str, Argument | None]:
        """Sets the defaults. Gives the names that it set, each with the argument that has it."""
        self.is_in_doubt |= parser.has_unseen_defaults
        preset = {name for cls in namespace.cls.order for name in cls.attributes}
        preset.update(namespace.attributes)
        unset: dict[str, Argument | None] = {}
        for argument in parser.arguments:
            is_stored = argument.is_stored if isinstance(argument, Subcommands) else argument.dest
            if is_stored and argument.dest not in preset and argument.default != argparse.SUPPRESS:
                unset.setdefault(argument.dest, argument)
        unset |= {n: None for n in parser.defaults if n not in preset and n not in unset}
        for name, owner in unset.items():
            namespace.attributes[name] = owner.default if owner else parser.defaults[name]
        return unset

    def _finish(self, unset: dict[str, Argument | None], namespace: Instance) -> None:
        vm, values = self.vm, namespace.attributes
        for name, argument in unset.items():
            if argument is None:
                if self.is_open and name in values:
                    values[name] = as_option(vm, f"--{name}", values[name])
            elif values.get(name) is argument.default and not isinstance(argument, Subcommands):
                is_open = self.is_open or argument.is_required
                values[name] = (
                    argument.open_default(vm) if is_open else argument.converted(vm, values[name])
                )

    def of_line(self, words: list[str], namespace: Instance) -> list[str]:
        """Gives the words that are left over."""
        declarations = (argument.declaration for argument in self.parser.arguments)
        self.sees_all = self.parser.sight.is_unbroken(self.vm, declarations)
        left_over = self._of_words(self.parser, words, namespace)
        if self._may_be_options(left_over):
            self.is_in_doubt = True
        elif left_over and not self.manner.leaves_the_unknown:
            self._require_unseen_declarations(left_over)
        return left_over

    def _may_be_options(self, words: list[str]) -> bool:
        """Whether an unseen word stands where no option takes it."""
        pairs = zip(["", *words], words, strict=False)
        return any(
            word.lstrip("-").startswith(UNSEEN) and not before.startswith("-")
            for before, word in pairs
        )

    def _require_unseen_declarations(self, words: list[str]) -> None:
        flags = self._flags_in(words)
        if flags[:1] and flags[0] in HELP and self.parser.has_help:
            leave(Call(self.vm, [], {}))
        if self.sees_all and not (flags and all(map(self._may_be_declared, flags))):
            raise Refused(f"unrecognized arguments: {' '.join(words)}")
        if runtime(self.vm).launch is None:
            raise _NotFollowed

    def _flags_in(self, words: list[str]) -> list[str]:
        return [word.partition("=")[0] for word in words if word[:1] in set(self.parser.prefixes)]

    def _may_be_declared(self, word: str) -> bool:
        return self.parser.sight.may_have_missed(self.vm, word)

    def _of_words(self, parser: ArgumentParser, words: list[str], namespace: Instance) -> list[str]:
        vm = self.vm
        vm.tick(len(words))
        self.sees_all &= not parser.has_unseen_parents
        self.sees_all &= all(argument.is_understood for argument in parser.arguments)
        prefixes = parser.settings.get("fromfile_prefix_chars")
        if (expanded := with_argument_files(vm, prefixes, words)) is None:
            raise _NotFollowed
        words = expanded
        declared = {flag for argument in parser.arguments for flag in argument.flags}
        others = (flag for flag in self._flags_in(words) if flag not in declared)
        may_abbreviate = self.sees_all and not any(map(self._may_be_declared, others))
        try:
            split = split_words(parser, words, self.manner.is_intermixed, may_abbreviate)
        except Refused:
            if not self.sees_all or any(UNSEEN in word for word in words):
                raise _NotFollowed from None
            raise
        if split is None:
            raise _NotFollowed
        uses, left_over = split
        if parser.allows_abbreviations and not may_abbreviate:
            long = tuple(flag for flag in self._flags_in(left_over) if len(flag) > 2)
            self.is_in_doubt |= any(flag.startswith(long) for flag in declared)
        unset = self._start(parser, namespace)
        used = self._apply_sources(parser, uses, namespace, unset)
        for use in uses:
            if isinstance(use.argument, Subcommands):
                left_over += self._of_subcommand_words(use.argument, use, namespace, unset)
            else:
                self._apply(parser, use, namespace)
                unset.pop(use.argument.dest, None)
        used += [use.argument for use in uses if use.words or use.flag]
        if not any(word in HELP or word.startswith(UNSEEN) for word in left_over):
            self._require(parser, used)
        for members in parser.exclusive_groups:
            self._fix_rivals(members, used, namespace, unset)
        self._finish(unset, namespace)
        return left_over

    def _apply_sources(
        self,
        parser: ArgumentParser,
        on_the_line: list[Use],
        namespace: Instance,
        unset: dict[str, Argument | None],
    ) -> list[Argument]:
        """Gives the arguments that configargparse's files and variables set."""
        if not parser.has_sources:
            return []
        sources, values = Sources(self.vm, parser, on_the_line), namespace.attributes
        uses = sources.uses()
        for use in uses:
            try:
                self._apply(parser, use, namespace)
            except Refused:  # our reading of the file is likelier wrong than the file
                values[use.argument.dest] = self.vm.unknown(gaps.UNSEEN_CONFIGURATION)
            unset.pop(use.argument.dest, None)
        used = list(dict.fromkeys(use.argument for use in uses))
        for each in used if self.is_open else ():
            values[each.dest] = as_option(self.vm, each.label, values.get(each.dest))
        self.is_in_doubt |= not sources.is_whole
        self.sees_all &= sources.is_whole
        return used

    def _apply(self, parser: ArgumentParser, use: Use, namespace: Instance) -> None:
        vm, (argument, flag, words) = self.vm, use
        if argument.action in ENDING:
            leave(Call(vm, [], {}))
        if words is None or words == []:
            value = argument.without_words(vm, is_list=words is not None)
        elif isinstance(words, list):
            value = List(self._value(argument, word) for word in words)
        else:
            value = self._value(argument, words)
            if type(value) is str and process.may_have_been_changed(vm):
                value = as_option(vm, argument.label, value)
        argument.act(vm, parser, namespace, flag, value)
        self.is_in_doubt |= not argument.is_understood

    def _value(self, argument: Argument, word: str | Unknown) -> Value:
        vm = self.vm
        if self.is_open and word == UNSEEN and argument.has_typical_default:
            return argument.open_default(vm)  # one of the values that a placeholder stands for
        sight = Sight.of(vm)
        try:
            value = argument.of_word(vm, word)
        except Refused:
            if not sight.is_unbroken(vm):  # its type is a function that we saw in part
                return vm.unknown(gaps.UNSEEN_CONFIGURATION)
            raise
        if message := argument.invalid_choice(vm, value):
            if argument.has_written_choices or (self.sees_all and len(vm.importer.loaded) == 1):
                raise Refused(message)
            self.is_in_doubt = True
        return value

    def _of_subcommand_words(
        self,
        subcommands: Subcommands,
        use: Use,
        namespace: Instance,
        unset: dict[str, Argument | None],
    ) -> list[str]:
        if not isinstance(use.words, list):
            raise _NotFollowed
        name, parsers = use.words[0], subcommands.parsers | subcommands.aliases
        if name not in parsers:
            if not self.sees_all or UNSEEN in name or self._may_be_declared(name):
                raise _NotFollowed
            raise Refused(f"invalid choice: {name!r} (choose from {', '.join(map(repr, parsers))})")
        own = record_classes.namespace(self.vm, {})
        left_over = self._of_words(parsers[name], use.words[1:], own)
        chosen: dict[str, Value] = {subcommands.dest: name} if subcommands.is_stored else {}
        for dest, value in (chosen | own.attributes).items():
            namespace.attributes[dest] = value
            unset.pop(dest, None)
        return left_over

    def _require(self, parser: ArgumentParser, used: list[Argument]) -> None:
        """Where we did not see all, what is missing is unknown."""
        missing = [each.title for each in parser.arguments if each.is_demanded and each not in used]
        if missing and self.sees_all:
            raise Refused(f"the following arguments are required: {', '.join(missing)}")
        for members in filter(None, parser.required_groups):
            if self.sees_all and not any(member in used for member in members):
                titles = " ".join(member.title for member in members)
                raise Refused(f"one of the arguments {titles} is required")

    def _fix_rivals(
        self,
        members: list[Argument],
        used: list[Argument],
        namespace: Instance,
        unset: dict[str, Argument | None],
    ) -> None:
        """Once one of an exclusive group is given, the others keep their defaults."""
        present = [each for each in dict.fromkeys(used) if each in members]
        if len(present) > 1:
            first, second = present[0].title, present[1].title
            raise Refused(f"argument {second}: not allowed with argument {first}")
        for each in members if present else ():
            if unset.pop(each.dest, None):
                namespace.attributes[each.dest] = each.converted(self.vm, each.default)

    def of_defaults(self, parser: ArgumentParser, namespace: Instance) -> None:
        vm, unset = self.vm, self._start(parser, namespace)
        self.is_open = True
        self._apply_sources(parser, [], namespace, unset)
        for members in filter(None, parser.required_groups):
            labels = [each.label for each in members]
            label = vm.chooser.choose(f"({' | '.join(labels)})", labels, vm.site)
            self._fix_rivals(members, [chosen := members[labels.index(label)]], namespace, unset)
            word = Unknown()
            word.answer = True
            chosen.act(vm, parser, namespace, label, word)
        self._finish(unset, namespace)
        for each in parser.arguments:
            if isinstance(each, Subcommands) and each.parsers and each not in self.entered:
                self.entered.add(each)
                self._of_any_subcommand(each, namespace)

    def _of_any_subcommand(self, subcommands: Subcommands, namespace: Instance) -> None:
        vm, parsers = self.vm, subcommands.parsers
        label = "{" + ",".join(parsers) + "}"  # as the usage line has it
        names = sorted(parsers, key=lambda name: not _trains(parsers[name]))
        name = vm.chooser.choose(label, [*names, ""] if subcommands.is_optional else names, vm.site)
        if subcommands.is_stored:
            namespace.attributes[subcommands.dest] = name or subcommands.default
        if name:
            self.of_defaults(parsers[name], own := record_classes.namespace(vm, {}))
            namespace.attributes |= own.attributes


def _trains(parser: ArgumentParser) -> bool:
    handlers = (value for value in parser.defaults.values() if isinstance(value, Function))
    return any(syntax_clues.differentiates(handler.signature.site) for handler in handlers)


def _string_to_truth(call: Call) -> Value:
    if not isinstance(word := call.get(0, "val"), str):
        return Unknown()
    if word.lower() not in TRUTHS:
        raise Raised(Unknown("builtins.ValueError"), call.vm.site)
    return TRUTHS[word.lower()]


MODELS: dict[str, Model] = {
    "argparse.ArgumentParser": lambda call: ArgumentParser(call, parse),
    **dict.fromkeys(
        (f"configargparse.{name}" for name in ("ArgumentParser", "ArgParser", "Parser")),
        lambda call: ArgumentParser(call, parse, has_sources=True),
    ),
    **dict.fromkeys(
        ("argparse.Namespace", "configargparse.Namespace"),
        lambda call: record_classes.namespace(call.vm, call.keywords),
    ),
    "distutils.util.strtobool": _string_to_truth,
}
CONSTANTS: dict[str, Value] = {
    "argparse.SUPPRESS": argparse.SUPPRESS,
    "argparse.OPTIONAL": argparse.OPTIONAL,
    "argparse.ZERO_OR_MORE": argparse.ZERO_OR_MORE,
    "argparse.ONE_OR_MORE": argparse.ONE_OR_MORE,
    "argparse.REMAINDER": argparse.REMAINDER,
}
