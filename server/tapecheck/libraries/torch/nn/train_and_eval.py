"""`train()` and `eval()`, and what is trained between them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from tapecheck.autograd.evaluation_modes import TrainsInEvalMode
from tapecheck.autograd.graph import Node, Pass, ancestry
from tapecheck.interpreter.machine import Machine, Moment
from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values.gaps import Gap
from tapecheck.interpreter.values.objects import Value
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of
from tapecheck.libraries.torch.state import Runtime, runtime
from tapecheck.source.module import Site
from tapecheck.source.summaries import summary_of

DROPPING_INSIDE = ("RNN", "LSTM", "GRU", "MultiheadAttention")
DROPPING_INSIDE_TRANSFORMERS = ("Transformer", "TransformerEncoderLayer", "TransformerDecoderLayer")


class Use(NamedTuple):
    module: ModuleValue
    moment: Moment
    first_node: int | None  # its place on the tape; None if nothing was recorded


@dataclass(eq=False)
class Switch:
    """One call of `eval()` on a module that has been trained, or was just put in train mode."""

    moment: Moment
    earlier: Pass | None
    leaves: int
    had_parts_in_eval_mode: bool
    gaps: dict[ModuleValue, Gap | None]  # of the modules that it took out of train mode, till then
    uses: list[Use] = field(default_factory=list)  # since the latest backward
    validated: dict[ModuleValue, Moment] = field(default_factory=dict)


class Modes:
    def __init__(self) -> None:
        self.switches: dict[ModuleValue, Switch] = {}  # the latest, of those in eval mode
        self.training_since: dict[ModuleValue, int] = {}  # where it was ever switched back
        self.switched_with: dict[ModuleValue, ModuleValue] = {}  # by the user's latest `train()`
        self.calls: set[Site] = set()  # all that have led to a change of mode
        self.asked_to_train: set[ModuleValue] = set()  # by the user's own call


def note_mode(vm: Machine, root: ModuleValue, members: list[ModuleValue], mode: Value) -> None:
    """Before these parts of `root` take that mode."""
    state, now = runtime(vm), vm.now()
    modes = state.part(Modes)
    modes.calls.update(now.sites)
    now = _as_called(now)
    if mode is True and now.origin is USER:
        modes.asked_to_train.add(root)
        modes.switched_with |= dict.fromkeys(members, root)
    # Otherwise `eval()` may be the way to freeze a part of what `train()` was called on.
    was_asked = modes.switched_with.get(root) is root
    is_left = mode is False and now.origin is USER
    switch = _new_switch(state, root, now, was_asked) if is_left else None
    began = switch.earlier.moment.time if switch and switch.earlier else 0
    for member in members:
        before, is_training = modes.switches.pop(member, None), member.peek("training") is True
        if mode is not False and not is_training:
            modes.training_since[member] = now.time
        if switch is None:
            continue
        if not is_training and before is None:
            switch.had_parts_in_eval_mode = True
        elif before is not None or was_asked or modes.training_since.get(member, 0) < began:
            switch.gaps[member] = member.gap
            modes.switches[member] = switch
            switch.had_parts_in_eval_mode |= before is not None and before.had_parts_in_eval_mode


def _as_called(now: Moment) -> Moment:
    """An override of `train` only passes the call on."""
    while now.stack and _is_passed_on(now.site.node):
        now = now._replace(site=now.stack[-1], stack=now.stack[:-1])
    return now


def _is_passed_on(call: ast.AST) -> bool:
    match call:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("super")), "train" | "eval")):
            return True
    return False


def _new_switch(state: Runtime, root: ModuleValue, now: Moment, was_asked: bool) -> Switch | None:
    if not (state.training.learning.steps or was_asked):
        return None
    leaves = state.training.mask(parameters_of(state.vm, root))
    passes = reversed(state.tape.passes)
    earlier = next((each for each in passes if any(s.leaves & leaves for s in each.steps)), None)
    return Switch(now, earlier, leaves, False, {}) if earlier or was_asked else None


def note_use(vm: Machine, module: ModuleValue) -> None:
    """Of a module that is in eval mode."""
    state = runtime(vm)
    if (switch := state.part(Modes).switches.get(module)) is not None:
        tape = state.tape
        switch.uses.append(Use(module, vm.now(), len(tape.nodes) if tape.recording else None))


def after_backward(state: Runtime, current: Pass) -> None:
    modes = state.part(Modes)
    for switch in dict.fromkeys(modes.switches.values()):
        uses, switch.uses = switch.uses, []
        is_a_repeat = bool(switch.earlier and current.moment.sites == switch.earlier.moment.sites)
        # Otherwise it is an attack or a saliency map, which validation may well compute.
        may_train = is_a_repeat or all(leaf.is_parameter for leaf in current.reached)
        trained = []
        for use in uses:
            if may_train and _feeds(state, use, current):
                trained.append(use)
            elif not trained:
                switch.validated.setdefault(use.module, use.moment)
        if not trained:
            continue
        is_left_over = any(use.module in switch.validated for use in trained)
        if is_left_over and all(module.gap is gap for module, gap in switch.gaps.items()):
            _report(state, switch, trained, current)
        if is_a_repeat or not is_left_over:
            modes.switches = {m: each for m, each in modes.switches.items() if each is not switch}


def _feeds(state: Runtime, use: Use, current: Pass) -> bool:
    """A layer that does nothing leaves no node, so this goes by the next one to be recorded."""
    if use.first_node is None:
        return False
    later = (node for node in islice(state.tape.nodes, use.first_node, None) if node.real)
    return (first := next(later, None)) is not None and first.last_pass is current


def _report(state: Runtime, switch: Switch, trained: list[Use], current: Pass) -> None:
    layers = ((use.moment, name) for use in trained if (name := _as_a_modal_layer(use.module)))
    reads = ((moment, "") for moment in _changed_by_reading_the_mode(switch.earlier, current))
    if (found := next(layers, None) or next(reads, None)) is not None:
        validated_at = next(iter(switch.validated.values()))
        story = switch.earlier, switch.leaves, switch.moment, validated_at, *found
        state.tape.report(
            TrainsInEvalMode(current.moment, current, *story, switch.had_parts_in_eval_mode)
        )


def _as_a_modal_layer(module: ModuleValue) -> str:
    """The name of torch's layer that it is, if that computes otherwise in eval mode."""
    full = next((name for name in module.class_names() if name.startswith("torch.nn.")), "")
    name = full.rpartition(".")[2]

    def is_on(setting: str) -> bool:
        return resolve(module.attributes.get(setting)) not in (0, None)

    if "Dropout" in name:
        is_modal = is_on("p")
    elif "BatchNorm" in name or "InstanceNorm" in name:
        is_modal = is_on("track_running_stats")
    elif name in DROPPING_INSIDE + DROPPING_INSIDE_TRANSFORMERS:
        is_modal = is_on("dropout") and module.attributes.get("num_layers") != 1
    elif name in ("TransformerEncoder", "TransformerDecoder"):
        parts = (part for part in module.given.values() if isinstance(part, ModuleValue))
        is_modal = any(map(_as_a_modal_layer, parts))
    else:
        is_modal = name == "RReLU"
    return name if is_modal else ""


def _changed_by_reading_the_mode(earlier: Pass | None, current: Pass) -> Iterator[Moment]:
    """Operations that only one of the two has, in functions that read `training`."""
    before, after = _operations(earlier or current), _operations(current)
    for key, node in (before | after).items():
        if (key in before) != (key in after) or node.operation == "batch_norm":
            for site in reversed(node.moment.sites):
                if _is_beside_a_read(site, node.moment.site):
                    yield node.moment._replace(site=site)


def _operations(backward: Pass) -> dict[tuple[Site, str], Node]:
    nodes = sorted(ancestry(backward.roots), key=lambda node: node.serial)
    return {(n.moment.site, n.operation): n for n in nodes if n.real and n.leaf is None}


def _is_beside_a_read(site: Site, innermost: Site) -> bool:
    """The operation is in that function, or in a call that is given the mode."""
    if site != innermost:
        return isinstance(site.node, ast.Call) and "training" in summary_of(site).attributes
    function = next((s for s in site.ancestors() if isinstance(s.node, ast.FunctionDef)), None)
    return function is not None and "training" in summary_of(function).attributes
