"""Methods of constants, and the bound on what is worth computing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tapecheck.interpreter import limits
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.containers import List, as_tuple, collect
from tapecheck.interpreter.values.objects import (
    MISSING,
    Builtin,
    Call,
    Missing,
    Unknown,
    Value,
    is_constant,
    shown,
)
from tapecheck.interpreter.values.partial_strings import formatted

if TYPE_CHECKING:
    from tapecheck.interpreter.machine import Machine

# Those whose result is never much longer than their arguments.
STRING_METHODS = frozenset(
    """capitalize count endswith find index isalpha isdigit lower lstrip partition removeprefix
    removesuffix rfind rpartition rsplit rstrip split splitlines startswith strip title
    upper""".split()  # noqa: SIM905
)


def constant_attribute(vm: Machine, owner: Value, name: str) -> Value | Missing:
    if isinstance(owner, tuple):
        return List(owner).attribute(vm, name) if name in ("index", "count") else MISSING
    if not hasattr(owner, name):  # a constant is Python's own object
        return MISSING
    if name == "__reversed__":
        return Builtin(lambda call: vm.call(vm.library("builtins.reversed"), owner))
    if not isinstance(owner, str):
        return Unknown()

    def string_method(call: Call) -> Value:
        args = [resolve(value) for value in call.args]
        if name == "join":
            args = [as_tuple(collect(vm, call.get(0)))]
        if call.keywords or not all(map(is_constant, args)):
            if name != "format":
                return Unknown()
            shown(vm, call.values)
            return formatted(owner, args)
        if name == "format":
            is_plain = owner.count("{") == owner.count("{}")
            if not is_plain or not all(isinstance(value, (str, int)) for value in args):
                return Unknown()
        elif name == "replace":
            if len(owner) * len(str(args[1:2])) > limits.STRING_LENGTH:
                return too_large(vm)
        elif name != "join" and name not in STRING_METHODS:
            return Unknown()
        try:
            result = bounded(vm, getattr(owner, name)(*args))
        except (TypeError, ValueError, IndexError):
            return Unknown()
        # An option that `lower()` leaves as it is may still be changed.
        return owner if vm.chooser.suggests_every_flip and result == owner else result

    return Builtin(string_method)


def bounded(vm: Machine, value: Value | list[Value]) -> Value:
    """A computed constant, unless it is too large to be worth knowing."""
    if isinstance(value, (str, bytes)) and len(value) > limits.STRING_LENGTH:
        return too_large(vm)
    if isinstance(value, int) and value.bit_length() > limits.INTEGER_BITS:
        return too_large(vm)
    if isinstance(value, (tuple, list)) and len(value) > limits.CONTAINER_ITEMS:
        return too_large(vm)
    return List(value) if isinstance(value, list) else value


def too_large(vm: Machine) -> Unknown:
    return vm.unknown(gaps.DETAIL_LIMIT, "a constant's size")
