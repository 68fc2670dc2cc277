"""How the model of a framework owns up to what it does not run, or is not sure to."""

from __future__ import annotations

from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import EMPTY_BASES, Class, Instance
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import (
    MISSING,
    Bound,
    Call,
    Model,
    ReceiverMethod,
    Unknown,
    Value,
    function_of,
    wrapped_by,
)
from tapecheck.interpreter.values.origins import Origin
from tapecheck.libraries.opaque.handing_over import library_behind
from tapecheck.libraries.torch.gap_kinds import SKIPPED_STEPS
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn.module_tree import ModuleValue
from tapecheck.libraries.torch.state import runtime
from tapecheck.source.requirements import LIGHTNING


def _override(owner: Value, name: Value) -> Function | None:
    if not isinstance(owner, Instance) or not isinstance(name, str):
        return None
    if (found := owner.attributes.get(name, owner.cls.find(name))) is MISSING:
        return None
    for each in (function_of(found), *wrapped_by(found)):
        if isinstance(each, Function) and each.namespace.origin is not Origin.STUB:
            return each
    return None


def _takes(call: Call) -> bool:
    """`takes(owner, "hook", "parameter")`."""
    hook = _override(call.get(0), call.get(1))
    return hook is not None and call.get(2) in hook.signature.parameters


def _skip_hooks(call: Call) -> bool:
    """`skip_hooks(owner, "name name", *given)`: the framework may call these now, and we do not.

    Tells whether the program defines any of them.
    """
    owner, names, *given = call.args
    hooks = {name: hook for name in str(names).split() if (hook := _override(owner, name))}
    for name, hook in hooks.items():
        gap = call.vm.gaps.note(Gap(gaps.UNSEEN_HOOK, hook.signature.site, name))
        call.vm.host.hand_over(gap, [Bound(hook, owner), *given])
    return bool(hooks)


def _unseen_classes(call: Call) -> tuple[str, ...]:
    """The library classes without a model that it is an instance of; "" if we know no name."""
    value = call.get(0)
    if isinstance(value, Instance):
        names = value.cls.foreign_bases
    elif isinstance(value, Unknown) and value.prior is not None:  # or else it was likely not given
        names = [library_behind(value)]
    else:
        names = []
    last_parts = (name.rpartition(".")[2] for name in names)
    return tuple(name for name in last_parts if name not in EMPTY_BASES)


def _lend(call: Call) -> None:
    """`lend(borrower, *values)`: the framework gives these to an object that we cannot see into."""
    vm, (borrower, *values) = call.vm, call.args
    if isinstance(borrower, Unknown) and borrower.gap is not None:
        gap = borrower.gap.origin
    elif isinstance(borrower, Instance):
        gap = vm.gaps.note(Gap(gaps.UNSEEN_CALL, borrower.created))
    else:
        gap = vm.gap(gaps.UNMODELLED)
    vm.host.hand_over(gap, [borrower, *values])


def _perhaps(call: Call) -> None:
    """Call what the framework may not. It has its effects, but its failures do not count."""
    facts = runtime(call.vm).tape.facts
    before = len(facts)
    call.vm.call(call.get(0))
    del facts[before:]


def _perhaps_updating(call: Call) -> Value:
    """`perhaps_updating(weights, step)`: the step may be skipped, so it outdates no graph."""
    counters = [tensor.counter for tensor in tensors_in(call.get(0))]
    before = [(c, len(c.writes), len(c.untracked_writes)) for c in counters]
    result = call.vm.call(call.get(1))
    for counter, writes, untracked_writes in before:
        del counter.writes[writes:], counter.untracked_writes[untracked_writes:]
    runtime(call.vm).unseen_steps.append((call.vm.steps, call.vm.gap(SKIPPED_STEPS)))
    return result


def _trust_own_settings(call: Call) -> None:
    """A whole training is one call, so a doubt about a late round's settings would cover all."""
    call.vm.gaps.stale_reads.pop(call.vm.site, None)


def _calling_through(call: Call) -> Value:
    """`calling_through(module, function)`: what a framework gives back for a module.

    It has the module's attributes, which is right whether or not the framework wraps it. Calling
    it calls `function(module, ...)`.
    """
    module, function = call.args
    if not isinstance(module, ModuleValue):
        return module

    def run(receiver: Value, later: Call) -> Value:
        assert isinstance(receiver, ModuleValue)
        receiver.called_at = later.vm.steps
        inner = module.twin(is_compiled=True) if receiver.is_compiled else module
        return later.vm.apply(function, later.after(inner))

    own: dict[str, Value] = {"__call__": ReceiverMethod(run)}
    own |= dict.fromkeys(("module", "_tapecheck_original"), module)
    wrapper = module.twin(is_compiled=False)
    wrapper.cls = Class(module.cls.name, [module.cls], own)
    return wrapper


def _unwrapped(call: Call) -> Value:
    if isinstance(given := call.get(0), ModuleValue):
        if (original := given.cls.find("_tapecheck_original")) is not MISSING:
            return original
    return given


def _launches_several_processes(call: Call) -> bool:
    launch = runtime(call.vm).launch
    return launch is not None and dict(launch.environment).get("WORLD_SIZE", "1") != "1"


MODELS: dict[str, Model] = {
    "tapecheck.calling_through": _calling_through,
    "tapecheck.launches_several_processes": _launches_several_processes,
    "tapecheck.lightning_version": lambda call: runtime(call.vm).configurations.files.major_version(
        LIGHTNING
    ),
    "tapecheck.unwrapped": _unwrapped,
    "tapecheck.lend": _lend,
    "tapecheck.overrides": lambda call: _override(call.get(0), call.get(1)) is not None,
    "tapecheck.perhaps": _perhaps,
    "tapecheck.perhaps_updating": _perhaps_updating,
    "tapecheck.skip_hooks": _skip_hooks,
    "tapecheck.takes": _takes,
    "tapecheck.trust_own_settings": _trust_own_settings,
    "tapecheck.unseen_classes": _unseen_classes,
}
