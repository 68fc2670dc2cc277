"""`os.environ` under a launch. tapecheck's own environment is never looked at."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import Builtin, Call, Object, Unknown, Value
from tapecheck.source.launches.launch import UNSEEN, Launch

# A login, a terminal or a scheduler sets these, whatever the command.
INHERITED = frozenset({"HOME", "HOSTNAME", "LANG", "PATH", "PWD", "SHELL", "TERM", "USER"})
INHERITED_PREFIXES = ("SLURM_", "PBS_", "CONDA_", "VIRTUAL_ENV")
ONLY_READING = ("copy", "items", "keys", "values")


class Environment(Object):
    """A variable that a given launch leaves out is not set. Under a found one, it is unknown."""

    def __init__(self, launch: Launch) -> None:
        self._values: dict[str, Value] = {
            name: Unknown() if UNSEEN in value else value for name, value in launch.environment
        }  # None for one that was removed
        self._is_whole = launch.is_given
        self._unseen = Unknown()

    def _is_set(self, vm: Machine, name: Value) -> bool | None:
        if not isinstance(name, str):
            return None
        if name in self._values:
            return self._values[name] is not None
        if not self._is_whole or name in INHERITED or name.startswith(INHERITED_PREFIXES):
            return None
        calls = vm.gaps.of_kind(gaps.UNSEEN_LIBRARY)
        return None if any(gap.subject.startswith("dotenv.") for gap in calls) else False

    def contains(self, vm: Machine, value: Value) -> Value:
        is_set = self._is_set(vm, resolve(value))
        return self._unseen.derive("contains", value) if is_set is None else is_set

    def item(self, vm: Machine, key: Value) -> Value:
        """A program that cannot do without a variable is taken to inherit it."""
        name = resolve(key)
        if is_set := self._is_set(vm, name):
            return self._values[str(name)]
        if is_set is False and any("KeyError" in names for names in vm.catching):
            return vm.fail("KeyError")
        return self._unseen.derive("item", name)

    def set_item(self, vm: Machine, key: Value, value: Value) -> None:
        if isinstance(name := resolve(key), str):
            self._values[name] = value
        else:
            self._forget()

    def delete_item(self, vm: Machine, key: Value) -> None:
        self.set_item(vm, key, None)

    def attribute(self, vm: Machine, name: str) -> Value:
        methods = {
            "get": self._get,
            "pop": self._pop,
            "setdefault": self._set_default,
            "update": self._update,
            **dict.fromkeys(ONLY_READING, lambda call: Unknown()),
        }
        if name in methods:
            return Builtin(methods[name])
        self._forget()
        return Unknown()

    def _forget(self) -> None:
        self._values.clear()
        self._is_whole = False

    def _get(self, call: Call) -> Value:
        name = resolve(call.get(0, "key"))
        if self._is_set(call.vm, name) is False:
            return call.get(1, "default", None)
        return self.item(call.vm, name)

    def _pop(self, call: Call) -> Value:
        value = self._get(call)
        self.delete_item(call.vm, call.get(0, "key"))
        return value

    def _set_default(self, call: Call) -> Value:
        self.set_item(call.vm, call.get(0, "key"), value := self._get(call))
        return value

    def _update(self, call: Call) -> None:
        (given := Dict()).do_update(call)
        if given.absent != 0:
            self._forget()
        for name, value in given.entries.items():
            self.set_item(call.vm, name, value)
