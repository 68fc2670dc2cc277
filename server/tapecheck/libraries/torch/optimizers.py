"""What optimizers do to the tape. Their classes are in `rules/libraries/optim.py`."""

from __future__ import annotations

from tapecheck.autograd.graph import ancestry
from tapecheck.interpreter.values.containers import List, collect
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import Call, Model, Unknown, Value
from tapecheck.libraries.torch.gap_kinds import UNSEEN_OPTIMIZER
from tapecheck.libraries.torch.listings import Listings
from tapecheck.libraries.torch.nested_values import parts
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, is_parameter, tree_of
from tapecheck.libraries.torch.releases import OPTIMIZERS_WRITE_DATA_BEFORE
from tapecheck.libraries.torch.state import Runtime, runtime
from tapecheck.libraries.torch.tensor.value import TensorValue


def _parameters(groups: Value) -> list[TensorValue]:
    listed = groups.items if isinstance(groups, List) else [groups]
    members = [group.entries.get("params") for group in listed if isinstance(group, Dict)]
    items = [item for member in members if isinstance(member, List) for item in member.items]
    return [item for item in items if isinstance(item, TensorValue)]


def _adopt(call: Call) -> Value:
    """Check one group's parameters, and return them as a list."""
    vm, state, given = call.vm, runtime(call.vm), call.get(0)
    listed = List([given]) if isinstance(given, TensorValue) else collect(vm, given)
    listed.items = [i[1] if isinstance(i, tuple) and len(i) == 2 else i for i in listed.items]
    tensors = [item for item in listed.items if isinstance(item, TensorValue)]
    state.tape.note_hazard()
    for tensor in tensors:
        node = state.tape.history(tensor)
        if not tensor.retains_grad and node and node.real and not node.assumption:
            state.tape.refuse_non_leaf(tensor, "optimize", node)
    state.training.adopt(tensors)
    state.part(Listings).note_group(tensors, vm.now())
    if len(tensors) < len(listed.items):
        listed.absent = None
    return listed


def _is_complete(groups: Value) -> bool:
    return isinstance(groups, List) and all(
        isinstance(group, Dict)
        and isinstance(listed := group.entries.get("params"), List)
        and listed.absent == 0
        for group in groups.items
    )


def _why_incomplete(groups: Value) -> Gap | None:
    return next(
        (part.gap for part in parts(groups) if isinstance(part, Unknown) and part.gap), None
    )


def _note_first_step(state: Runtime, optimizer: Value) -> None:
    """A module that is in eval mode while the rest trains is meant to stay as it is."""
    listings = state.part(Listings)
    if optimizer in listings.stepping:
        return
    listings.stepping.add(optimizer)
    roots = {listing.module for group in listings.groups for listing in group.sources}
    modules = {module for root in roots for _, module in tree_of(root)}
    for backward in state.tape.passes[-1:]:
        modules.update(n.moment.actor for n in ancestry(backward.roots) if n.leaf is None)
    for module in modules:
        if isinstance(module, ModuleValue) and module.attributes.get("training") is False:
            listings.evaluating.update(filter(is_parameter, module.attributes.values()))


def _step(call: Call) -> None:
    vm, optimizer, groups = call.vm, call.get(0), call.get(1)
    vm.effects += 1
    vm.updates += 1
    listed = groups.items if isinstance(groups, List) else []
    choices = [call.get(2), *(g.entries.get("fused") for g in listed if isinstance(g, Dict))]
    is_fused = any(c is True or (isinstance(c, Unknown) and vm.truth(c)) for c in choices)
    training = runtime(vm).training
    if not _is_complete(groups):
        training.lose_track([])
        runtime(vm).part(Listings).are_complete = False
        gap = vm.gap(UNSEEN_OPTIMIZER, cause=_why_incomplete(groups))
        runtime(vm).unseen_steps.append((vm.steps, gap))
    _note_first_step(runtime(vm), optimizer)
    for watch in runtime(vm).step_watchers:
        watch(optimizer, _parameters(groups))
    writes_data = runtime(vm).platform.version < OPTIMIZERS_WRITE_DATA_BEFORE
    training.step(optimizer, _parameters(groups), is_fused or writes_data, None)


def _zero_grad(call: Call) -> None:
    call.vm.effects += 1
    runtime(call.vm).clear_gradients(_parameters(call.get(0)), call.get(1))


MODELS: dict[str, Model] = {
    "tapecheck.adopt": _adopt,
    "tapecheck.step": _step,
    "tapecheck.zero_grad": _zero_grad,
}
