"""A module's hooks, and the forward that runs them."""

from __future__ import annotations

from collections.abc import Callable

from tapecheck.autograd.graph import ViewKind
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.containers import List
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.objects import (
    UNSEEN_ARGUMENTS,
    Builtin,
    Call,
    Unknown,
    Value,
)
from tapecheck.interpreter.values.origins import INSTALLED
from tapecheck.libraries.torch.hook_handles import removable_handle
from tapecheck.libraries.torch.nn.module_tree import Hook, ModuleMethod, ModuleValue
from tapecheck.libraries.torch.state import BackwardHook, runtime
from tapecheck.libraries.torch.tensor.value import TensorValue


def forward_with_hooks(module: ModuleValue, call: Call) -> Value:
    vm = call.vm
    if not (module.hooks_before or module.hooks_after or module.backward_hooks):
        return vm.apply(vm.attribute(module, "forward"), call)
    args, keywords = tuple(call.args), Dict.of_keywords(call.keywords)
    for hook in list(module.hooks_before):
        changed = vm.call(hook.function, module, args, *[keywords] * hook.takes_keywords)
        if changed is not None and not hook.takes_keywords:
            args = changed if isinstance(changed, tuple) else (changed,)
        elif changed is not None:
            match changed:
                case (tuple() | List() as given, Dict() as keywords):
                    args = given if isinstance(given, tuple) else tuple(given.items)
                case _:
                    return vm.unmodelled(module, changed)
    if module.backward_hooks:
        args = tuple(_hooked(vm, module, value) for value in args)
    named = {name: value for name, value in keywords.entries.items() if isinstance(name, str)}
    if keywords.absent != 0:
        named[UNSEEN_ARGUMENTS] = call.keywords.get(UNSEEN_ARGUMENTS)
    result = vm.apply(vm.attribute(module, "forward"), Call(vm, list(args), named))
    for hook in list(module.hooks_after):
        changed = vm.call(hook.function, module, args, *[keywords] * hook.takes_keywords, result)
        result = result if changed is None else changed
    if module.backward_hooks and isinstance(result, tuple):
        return tuple(_hooked(vm, module, value) for value in result)
    return _hooked(vm, module, result) if module.backward_hooks else result


def _hooked(vm: Machine, module: ModuleValue, value: Value) -> Value:
    """To see its gradient, a full backward hook passes a tensor through a custom `Function`."""
    tape = runtime(vm).tape
    if not isinstance(value, TensorValue) or not value.needs_grad or not tape.recording:
        return value
    view = tape.view(value, ViewKind.HOOKED)
    if vm.frame.origin is INSTALLED:  # the registration is the user's only part in it
        view.viewed_at = module.backward_hooks[0].registered
    view.describe_like(value)
    tape.follow(view, "view", [value])
    return view


def _registering(hooks_of: Callable[[ModuleValue], list[Hook]], gradients: int = 0) -> ModuleMethod:
    """`gradients`: how many a backward hook is given."""

    def model(module: ModuleValue, call: Call) -> Value:
        vm, function = call.vm, call.get(1, "hook")
        hooks, takes_keywords = hooks_of(module), call.get(None, "with_kwargs", False)
        is_first = call.get(2, "prepend", False)
        hook = Hook(function, takes_keywords is True, vm.now())
        if any(isinstance(value, Unknown) for value in (function, takes_keywords, is_first)):
            vm.unmodelled(module, function)
        else:
            hooks.insert(0 if is_first else len(hooks), hook)
        if gradients:
            entry = BackwardHook(lambda current: hook in hooks, function, (module,), gradients)
            runtime(vm).backward_hooks.append(entry)
        remove = Builtin(lambda _: hooks.remove(hook) if hook in hooks else None)
        return removable_handle(vm, remove)

    return model


METHODS: dict[str, ModuleMethod] = {
    "register_backward_hook": _registering(lambda module: [], 2),  # the forward does not see it
    "register_forward_hook": _registering(lambda module: module.hooks_after),
    "register_forward_pre_hook": _registering(lambda module: module.hooks_before),
    "register_full_backward_hook": _registering(lambda module: module.backward_hooks, 2),
    "register_full_backward_pre_hook": _registering(lambda module: module.backward_hooks, 1),
}
