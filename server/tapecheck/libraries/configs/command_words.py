"""The launch's words and variables, for the libraries that take options without argparse."""

from __future__ import annotations

import ast
import re
import warnings
from pathlib import Path
from typing import NamedTuple

from tapecheck.interpreter import limits
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.constants import bounded
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import MISSING, Call, Missing, Unknown, Value
from tapecheck.libraries.configs import settings
from tapecheck.libraries.stdlib import process
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.configuration.documents import BadConfiguration, Document, Format
from tapecheck.source.configuration.parsing import parse_configuration
from tapecheck.source.launches.launch import UNSEEN
from tapecheck.source.text import SourceText

FLAG = re.compile(r"--?[A-Za-z_]")
TRUE_WORDS = ("true", "t", "yes", "y", "on", "1")


class Use(NamedTuple):
    flag: str  # with its dashes; empty for the words before any flag
    words: list[str]

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")


def words_given(vm: Machine, line: Value = None) -> list[str] | None:
    """`line`, or else the command line. None if we do not see it, and the defaults stand in."""
    return process.words_of(vm, process.command_line(vm) if line is None else line)


def uses_in(words: list[str]) -> list[Use]:
    """Each flag with all the words that follow it. The first use is that of no flag."""
    uses = [Use("", [])]
    for word in words:
        if FLAG.match(word):
            flag, equals, value = word.partition("=")
            uses.append(Use(flag, [value] if equals else []))
        else:
            uses[-1].words.append(word)
    return uses


def as_default(vm: Machine, label: str, default: Value, words: list[str] | None) -> Value:
    """An option that the words leave out. A launch that the user gave says all."""
    is_settled = words is not None and (runtime(vm).launch is None or process.is_exact(vm))
    return default if is_settled else settings.changeable(vm, label, default)


def environment_variable(vm: Machine, name: str) -> Value | Missing:
    """Only the launch's are seen, and never tapecheck's own."""
    launch = runtime(vm).launch
    word = dict(launch.environment).get(name) if launch else None
    return MISSING if word is None else process.value_of_word(word)


def scalar_of(vm: Machine, word: str) -> Value:
    """As OmegaConf reads the value in `key=value`."""
    if UNSEEN in word:
        return Unknown()
    vm.tick(len(word) // 8)
    try:
        root = parse_configuration(word, Format.OMEGACONF)
    except BadConfiguration:
        return vm.unknown(gaps.UNSEEN_CONFIGURATION)
    return settings.value_of(vm, Document(SourceText(Path(), word), root))


def literal_of(vm: Machine, word: Value) -> Value:
    """The Python literal that a string spells, or else the string."""
    return word if not isinstance(word, str) or (found := _literal(vm, word)) is MISSING else found


def evaluate_literal(call: Call) -> Value:
    """`ast.literal_eval`, with which programs decode their settings."""
    if not isinstance(word := call.get(0), str):
        return Unknown()
    return call.vm.fail("ValueError") if (found := _literal(call.vm, word)) is MISSING else found


def _literal(vm: Machine, word: str) -> Value | Missing:
    if UNSEEN in word or len(word) > limits.STRING_LENGTH:
        return Unknown()
    vm.tick(len(word) // 8)
    try:
        with warnings.catch_warnings(action="ignore"):
            return _as_value(vm, ast.literal_eval(word))
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return MISSING


def _as_value(vm: Machine, data: object) -> Value:
    if isinstance(data, dict):
        return Dict({key: _as_value(vm, value) for key, value in data.items()})
    if isinstance(data, (list, tuple)):
        items = [_as_value(vm, item) for item in data]
        return List(items) if isinstance(data, list) else tuple(items)
    return bounded(vm, data) if data is None or isinstance(data, (str, int, float)) else Unknown()


def converted(vm: Machine, word: str, kind: str) -> Value:
    """`kind` is the name of a built-in type. For any other, the word's own look decides."""
    if UNSEEN in word:
        return Unknown()
    if kind == "bool":
        return word.lower() in TRUE_WORDS
    if kind in ("str", "int", "float"):
        return vm.call(vm.library(f"builtins.{kind}"), word)
    return literal_of(vm, word.capitalize() if word in ("true", "false") else word)
