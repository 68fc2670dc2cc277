"""`argparse`. Parsing gives the defaults, and a further run may set one option otherwise."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.functions import overridable
from tapecheck.interpreter.values.objects import (
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Object,
    Option,
    Unknown,
    Value,
)
from tapecheck.libraries.stdlib import record_classes
from tapecheck.libraries.stdlib.builtin_functions import leave

GROUPS = ("add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser")


class ArgumentParser(Object):
    def __init__(self) -> None:
        self.defaults: dict[str, Value] = {}
        self.flags: dict[str, str] = {}

    def attribute(self, vm: Machine, name: str) -> Value:
        match name:
            case "add_argument":
                return Builtin(self._add_argument)
            case "set_defaults":
                return Builtin(self._set_defaults)
            case "parse_args":
                return Builtin(self._parse)
            case "parse_known_args":
                return Builtin(lambda call: (self._parse(call), Unknown()))
            case "error" | "exit":
                return Builtin(leave)
        return Builtin(lambda call: self) if name in GROUPS else Unknown()

    def _set_defaults(self, call: Call) -> None:
        self.defaults.update(call.keywords)
        if self.defaults.pop(UNSEEN_ARGUMENTS, False) is not False:
            call.vm.gap(gaps.UNSEEN_CONFIGURATION)

    def _add_argument(self, call: Call) -> None:
        flags = [flag for flag in call.args if isinstance(flag, str)]
        flag = next((f for f in flags if f.startswith("--")), flags[0] if flags else "")
        name = call.keywords.get("dest", flag.lstrip("-").replace("-", "_"))
        action, kind = call.keywords.get("action"), call.keywords.get("type")
        implied = action == "store_false" if action in ("store_true", "store_false") else None
        default = call.keywords.get("default", implied)
        if call.keywords.get("required") or not flag.startswith("-"):
            default = Unknown()
        elif kind is not None and isinstance(default, str):
            default = call.vm.call(kind, default)
        elif type(default) is int and getattr(kind, "name", "") == "builtins.float":
            default = default or 0.0
        if isinstance(name, str):
            self.defaults.setdefault(name, default)
            self.flags.setdefault(name, flag)

    def _value(self, vm: Machine, name: str) -> Value:
        default, flag = self.defaults[name], self.flags.get(name, f"--{name}")
        if not isinstance(default, str):
            return overridable(vm, flag, default)
        option = Option(vm.chooser.option(flag, default))
        option.flag = flag
        return option

    def _parse(self, call: Call) -> Value:
        given = call.get(0, "args", None)
        is_overridden = isinstance(given, List) and given.size()
        values = {name: self._value(call.vm, name) for name in self.defaults if not is_overridden}
        result = record_classes.namespace(call.vm, values)
        result.is_open = True
        return result
