"""Abseil's flags. Any imported file may define one, so a launch is never rejected for its name."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.objects import Call, Model, Unknown, Value
from tapecheck.libraries.stdlib import process, record_classes
from tapecheck.libraries.stdlib.argparse_arguments import as_option
from tapecheck.libraries.stdlib.builtin_functions import leave
from tapecheck.source.launches.launch import UNSEEN

TRUE, FALSE = ("true", "t", "1"), ("false", "f", "0")


def _truth(word: str) -> bool:
    if word.lower() not in TRUE + FALSE:
        raise ValueError(word)
    return word.lower() in TRUE


KINDS: dict[str, Callable[[str], Value]] = {
    "bool": _truth,
    "boolean": _truth,
    "enum": str,
    "float": float,
    "integer": int,
    "list": lambda word: List(item.strip() for item in word.split(",") if word),
    "string": str,
}


def _word_for(name: str, is_switch: bool, words: list[str]) -> str | None:
    """The last that sets this flag."""
    found = None
    for word, following in zip(words, [*words[1:], UNSEEN], strict=False):
        if word == "--":
            break
        flag, equals, value = word.lstrip("-").partition("=")
        if word.startswith("-") and flag == name:
            found = value if equals else "true" if is_switch else following
        elif word.startswith("-") and is_switch and flag == f"no{name}":
            found = "false"
    return found


def _value(vm: Machine, kind: Callable[[str], Value], name: str, default: Value) -> Value:
    words = process.words_of(vm, process.command_line(vm)) or []
    if any(word.startswith((UNSEEN, "--flagfile")) for word in words):
        return vm.unknown(gaps.UNSEEN_CONFIGURATION)
    word = _word_for(name, kind is _truth, words)
    try:
        if word is not None:
            return Unknown() if UNSEEN in word else kind(word)
        default = kind(default) if isinstance(default, str) else default
    except ValueError:
        process.reject_launch(vm, f"flag --{name}: invalid value: {word!r}")
        return Unknown()
    return default if process.is_exact(vm) else as_option(vm, f"--{name}", default)


def _define(kind: Callable[[str], Value], call: Call) -> Value:
    vm, name = call.vm, call.get(0, "name")
    if not isinstance(name, str):
        return vm.unknown(gaps.COMPUTED_NAME)
    value = _value(vm, kind, name, call.get(1, "default"))
    if isinstance(flags := vm.library("absl.flags.FLAGS"), Unknown):
        flags.derived[name] = value
    return record_classes.namespace(vm, {"name": name, "value": value})


def _run(call: Call) -> Value:
    call.vm.call(call.get(0, "main"), Unknown())
    return leave(call)


MODELS: dict[str, Model] = {
    **{f"absl.flags.DEFINE_{name}": partial(_define, kind) for name, kind in KINDS.items()},
    "absl.app.run": _run,
}
