"""A program's own subclass of `ArgumentParser`. An instance passes calls on to a parser."""

from __future__ import annotations

import argparse
from functools import partial

from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class, Instance
from tapecheck.interpreter.values.objects import BuiltinMethod, Call, Value
from tapecheck.libraries.stdlib.argparse_parsers import MANNERS, ArgumentParser
from tapecheck.libraries.stdlib.argparse_parsing import parse

BASE = "argparse.ArgumentParser"
HELD = "<parser>"  # no attribute of the program's has this name
PASSED_ON = (
    *("add_argument", "add_argument_group", "add_mutually_exclusive_group", "add_subparsers"),
    *("get_default", "set_defaults", "error", "exit", "print_help", "print_usage", *MANNERS),
)
# The real parser calls these, and its private methods, as it parses. Ours does not.
HOOKS = ("parse_known_args", "convert_arg_line_to_args")


def give_parser_methods(cls: Class) -> None:
    if BASE in cls.foreign_bases and not cls.derives_from(BASE):
        methods: dict[str, Value] = {n: BuiltinMethod(partial(_pass_on, n)) for n in PASSED_ON}
        cls.order.append(Class(BASE, [], methods | {"__init__": BuiltinMethod(_initialize)}))


def _initialize(call: Call) -> None:
    if isinstance(instance := call.get(0), Instance):
        own = (name for cls in instance.cls.order if cls.name != BASE for name in cls.attributes)
        if not any(map(_is_a_hook, own)):
            instance.attributes[HELD] = ArgumentParser(call.rest(), parse)


def _is_a_hook(name: str) -> bool:
    is_private = name.startswith("_") and not name.startswith("__")
    return name in HOOKS or (is_private and hasattr(argparse.ArgumentParser, name))


def _pass_on(name: str, call: Call) -> Value:
    vm, instance = call.vm, call.get(0)
    if not isinstance(instance, Instance) or HELD not in instance.attributes:
        return vm.unknown(gaps.UNSEEN_CONFIGURATION)
    return vm.apply(vm.attribute(instance.attributes[HELD], name), call.rest())
