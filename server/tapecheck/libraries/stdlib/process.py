"""The program's command line, environment and working directory, as its launch gives them."""

from __future__ import annotations

from pathlib import Path

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Formula,
    Missing,
    Raised,
    Unknown,
    Value,
)
from tapecheck.libraries.stdlib.environment_variables import Environment
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.launches.launch import UNSEEN

LAUNCHED = frozenset({"sys.argv", "os.environ", "os.getenv"})
LIST_CHANGES = ("append", "extend", "insert", "__setitem__")


def member(vm: Machine, full_name: str) -> Value | Missing:
    if full_name not in LAUNCHED or (launch := runtime(vm).launch) is None:
        return MISSING
    if full_name == "sys.argv":
        return List([str(launch.script), *map(argument_of_word, launch.arguments)])
    if full_name == "os.environ":
        return Environment(launch)
    return Builtin(lambda call: vm.apply(vm.attribute(vm.library("os.environ"), "get"), call))


def may_have_been_changed(vm: Machine) -> bool:
    """Whether the launch was merely found. Whoever crashed may have copied it, and changed it."""
    state = runtime(vm)
    return state.is_known_to_fail and state.launch is not None and not state.launch.is_given


def argument_of_word(word: str) -> Value:
    """Unlike `value_of_word`, it keeps the part that is seen for `words_of`."""
    return Unknown(formula=Formula("word", word)) if UNSEEN in word else word


def command_line(vm: Machine) -> Value:
    """`sys.argv[1:]`, which the program may have set itself."""
    argv = vm.attribute(vm.library("sys"), "argv")
    if isinstance(argv, List):
        return argv.item(vm, slice(1, None))
    is_changed = isinstance(argv, Unknown) and not argv.derived.keys().isdisjoint(LIST_CHANGES)
    return Unknown() if is_changed else argv


def words_of(vm: Machine, line: Value) -> list[str] | None:
    """None unless we see each word. One from a launch may hold an `UNSEEN` part."""
    if not isinstance(line, (List, tuple)) and line != "":
        return None
    listed = collect(vm, line or ())
    words = [
        each.formula.subject if type(each) is Unknown and each.formula.operation == "word" else each
        for each in listed.items
    ]
    is_literal = listed.absent == 0 and all(isinstance(word, str) for word in words)
    return list(map(str, words)) if is_literal else None


def value_of_word(word: str) -> Value:
    return Unknown() if UNSEEN in word else word


def is_exact(vm: Machine) -> bool:
    """Whether the user gave the launch, so that no further run may set what it leaves out."""
    launch = runtime(vm).launch
    return launch is not None and launch.is_given


def working_folder(vm: Machine) -> Path | None:
    """None without a launch."""
    launch = runtime(vm).launch
    return launch.folder if launch else None


def reject_launch(vm: Machine, reason: str) -> None:
    """The program's parser refuses its command line, and exits. Does nothing without a launch."""
    state = runtime(vm)
    if state.launch is not None:
        state.rejection = reason
        raise Raised(Unknown("builtins.SystemExit"), vm.site)
