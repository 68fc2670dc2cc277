"""What the models in `rules/libraries/configs/` import from `tapecheck`."""

from __future__ import annotations

from functools import partial

from tapecheck.interpreter.importing.import_time_dicts import run_registrations
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import List, as_tuple
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    Bound,
    Builtin,
    Call,
    Model,
    Option,
    Unknown,
    Value,
    function_of,
    wrapped_by,
)
from tapecheck.libraries.configs import command_words, mappings, python_files, reading
from tapecheck.libraries.configs.config_nodes import DictConfig
from tapecheck.libraries.configs.hydra_instantiation import named
from tapecheck.libraries.configs.mappings import AttributeMapping, NestingMapping, NestingNonDict
from tapecheck.libraries.configs.omegaconf_functions import merge_with
from tapecheck.libraries.configs.settings import changeable
from tapecheck.libraries.stdlib import process
from tapecheck.libraries.torch import syntax_clues
from tapecheck.source.configuration.documents import Format
from tapecheck.source.module import decorators_of

BASES: dict[Value, type[AttributeMapping]] = {
    "plain": AttributeMapping,
    "nesting": NestingMapping,
    "nesting, and no dict": NestingNonDict,
    "interpolating": DictConfig,
}


def _nested(call: Call) -> Value:
    """`nested(mapping, value)`: each plain dict within the value becomes one like the mapping."""
    like, value = call.args
    return like.nested(call.vm, value) if isinstance(like, AttributeMapping) else value


def _decoded(vm: Machine, value: Value, default: Value) -> Value:
    """As in yacs, a string may spell a literal, and a sequence takes the type of its default."""
    vm.tick()
    if (given := mappings.entries_of(value)) is not None:
        known = (mappings.entries_of(default) or Dict()).entries
        entries = {key: _decoded(vm, item, known.get(key)) for key, item in given.entries.items()}
        return Dict(entries, given.absent)
    value = command_words.literal_of(vm, value)
    if isinstance(value, List) and isinstance(default, tuple):
        return as_tuple(value)
    return List(value) if isinstance(value, tuple) and isinstance(default, List) else value


def _registry(call: Call) -> Value:
    """A dict that the project's modules fill when they are imported."""
    (result := Dict()).on_missing = partial(run_registrations, call.vm)
    return result


def _words(call: Call) -> Value:
    """`command_words(line)`: a list of strings, or None if the defaults stand in."""
    words = command_words.words_given(call.vm, call.get(0, default=None))
    return None if words is None else List(words)


def _uses(call: Call) -> Value:
    """`uses_in(words)`: pairs of a flag and the words after it. The first has no flag."""
    uses = command_words.uses_in(command_words.words_given(call.vm, call.get(0)) or [])
    return List((use.flag, List(use.words)) for use in uses)


def _default(call: Call) -> Value:
    """`as_default(label, default, words)`."""
    label, default, line = call.args
    words = None if line is None else command_words.words_given(call.vm, line)
    return command_words.as_default(call.vm, str(label), default, words)


def _converted(call: Call) -> Value:
    """`converted(word, "int")`."""
    word, kind = call.args
    return command_words.converted(call.vm, word, str(kind)) if isinstance(word, str) else word


def _parameters(call: Call) -> Value:
    """Of a function or a method: the names, the defaults, and whether it takes any keyword."""
    if (function := _function_in(given := call.get(0))) is None:
        return None
    names = tuple(function.signature.parameters[isinstance(given, Bound) :])
    return names, Dict(dict(function.defaults)), function.node.args.kwarg is not None


def _function_in(value: Value) -> Function | None:
    inner = (function_of(value), *wrapped_by(value))
    return next((each for each in inner if isinstance(each, Function)), None)


def _decorator_count(call: Call) -> int:
    function = call.get(0)
    return len(decorators_of(function.node)) if isinstance(function, Function) else 0


class _StandIn(Builtin):
    """`standing_for(function, command)`: the command, in which the function can still be found."""

    __slots__ = ("command",)

    def __init__(self, call: Call) -> None:
        super().__init__(lambda later: later.vm.apply(self.command, later))
        self.functions, self.command = (call.get(0),), call.get(1)

    def attribute(self, vm: Machine, name: str) -> Value:
        return vm.attribute(self.command, name)


def _choose_command(call: Call) -> Value:
    """`choose_command(group, commands)`: each gets a run, and one that trains comes first."""
    label, commands = call.args
    entries = commands.entries if isinstance(commands, Dict) else {}

    def trains(name: str) -> bool:
        function = _function_in(entries[name])
        return function is not None and syntax_clues.differentiates(function.signature.site)

    names = sorted((name for name in entries if isinstance(name, str)), key=trains, reverse=True)
    return call.vm.chooser.choose(f"{label!s} COMMAND", names, call.vm.site) if names else Unknown()


def _switch(call: Call) -> Value:
    """What a word such as `yes` means. That of a file can still be changed."""
    if not isinstance(word := call.get(0), str):
        return word
    value = command_words.converted(call.vm, word, "bool")
    return changeable(call.vm, word.flag, value) if isinstance(word, Option) else value


def _is_from_the_command_line(call: Call) -> bool:
    value = call.get(0)
    return isinstance(value, Unknown) and value.gap is None


_INTRINSICS: dict[str, Model] = {
    "as_default": _default,
    "choose_command": _choose_command,
    "command_words": _words,
    "converted": _converted,
    "decoded": lambda call: _decoded(call.vm, call.get(0), call.get(1)),
    "decorator_count": _decorator_count,
    "doubt_settings": lambda call: mappings.doubt(call.vm, call.get(0)),
    "is_an_option": _is_from_the_command_line,
    "literal": lambda call: command_words.literal_of(call.vm, call.get(0)),
    "mapping_base": lambda call: mappings.base_class(BASES[call.get(0)]),
    "merge_configs": merge_with,
    "merge_settings": lambda call: mappings.merge(call.vm, call.get(0), call.get(1)),
    "module_at": lambda call: python_files.module_at(
        call.vm, call.get(0), Format[str(call.get(1))]
    ),
    "named": lambda call: named(call.vm, call.get(0)),
    "nested": _nested,
    "parameters_of": _parameters,
    "parse_settings": lambda call: reading.parse(call.vm, call.get(0), Format[str(call.get(1))]),
    "plain_data": lambda call: mappings.plain(call.vm, call.get(0)),
    "read_settings": lambda call: reading.read_file(call.vm, call.get(0), Format[str(call.get(1))]),
    "read_with_bases": python_files.read_with_bases,
    "registry": _registry,
    "reject_launch": lambda call: process.reject_launch(call.vm, str(call.get(0))),
    "standing_for": _StandIn,
    "switch": _switch,
    "uses_in": _uses,
}
MODELS = {f"tapecheck.{name}": model for name, model in _INTRINSICS.items()}
