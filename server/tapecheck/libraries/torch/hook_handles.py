"""What registering a hook gives back."""

from __future__ import annotations

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.objects import Builtin, Value
from tapecheck.libraries.stdlib.record_classes import namespace


def removable_handle(vm: Machine, remove: Builtin) -> Value:
    handle = namespace(vm, {"remove": remove, "__exit__": remove})
    handle.attributes["__enter__"] = Builtin(lambda call: handle)
    return handle
