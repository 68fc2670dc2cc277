"""The classes of `torch.nn` that the table has measured."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, lru_cache, partial

from tapecheck.autograd.graph import Layout
from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    UNSEEN_ARGUMENTS,
    Builtin,
    BuiltinMethod,
    Call,
    ReceiverMethod,
    Unknown,
    Value,
    ZeroOption,
)
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn import layer_weights
from tapecheck.libraries.torch.nn.module_tree import (
    POOLED_WEIGHTS,
    ModuleValue,
    is_parameter,
    parameters_of,
)
from tapecheck.libraries.torch.operators import saved_copies, table
from tapecheck.libraries.torch.operators.argument_matching import bind, describe, unmeasured
from tapecheck.libraries.torch.operators.prepared_operators import Recipe, recipe
from tapecheck.libraries.torch.operators.taping import record
from tapecheck.libraries.torch.releases import Release
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor import indexing
from tapecheck.libraries.torch.tensor.conversions import dtype_of
from tapecheck.libraries.torch.tensor.devices import place_of
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import known_tensor

RECURRENT = frozenset({"RNN", "LSTM", "GRU"})
HAS_STATE = RECURRENT | {f"{name}Cell" for name in RECURRENT}
PACKED = "PackedSequence"
PAIRED_STATE = frozenset({"LSTM", "LSTMCell"})
# Settings that are read from the layer at each call, as are any that the program has assigned.
LIVE_SETTINGS = ("training", "inplace", "p", "reduction")
WEIGHTS = ("weight", "bias")
TEMPLATES = ("encoder_layer", "decoder_layer")  # a stack holds only copies of them
OUTPUT_SIZES = frozenset({"out_features", "out_channels", "embedding_dim"})
REMEMBERED_CALLS = 2048

Described = tuple[tuple[str, object], ...]


def layer_class(vm: Machine, layer: table.Layer) -> Class:
    methods: dict[str, Value] = {
        "__init__": ReceiverMethod(partial(_initialize, layer)),
        "forward": ReceiverMethod(partial(_forward, layer)),
    }
    if not layer.name.startswith(("Transformer", "Multihead")):
        methods["reset_parameters"] = ReceiverMethod(_reset_parameters)
    if layer.name in RECURRENT:
        methods["flatten_parameters"] = BuiltinMethod(lambda call: None)
    if layer.name.startswith("Embedding"):
        methods["from_pretrained"] = Builtin(lambda call: call.vm.unmodelled(*call.values))
    if layer.name == "SyncBatchNorm":
        methods["convert_sync_batchnorm"] = Builtin(_convert_sync_batchnorm)
    cls = Class(f"torch.nn.{layer.name}", [vm.library("torch.nn.Module")], methods)
    cls.foreign_bases = [f"torch.nn.{base}" for base in layer.bases]
    return cls


def _convert_sync_batchnorm(call: Call) -> Value:
    """Each new layer takes over the weights, buffers and settings of the one that it replaces."""
    root, synchronized = call.get(0, "module"), call.vm.library("torch.nn.SyncBatchNorm")
    for _, module in root.tree() if isinstance(root, ModuleValue) else ():
        if isinstance(module, ModuleValue) and "torch.nn._BatchNorm" in module.class_names():
            module.set_attribute(call.vm, "__class__", synchronized)
    return root


def _reset_parameters(module: Value, call: Call) -> None:
    call.vm.effects += 1
    if not isinstance(module, ModuleValue) or module.computed:
        return
    for value in module.attributes.values():
        if is_parameter(value):
            runtime(call.vm).tape.write(value, "init", None)


def _dtype_and_device(dtype: Value, device: Value, call: Call) -> tuple[str | None, object]:
    state = runtime(call.vm)
    if isinstance(call.keywords.get(UNSEEN_ARGUMENTS), Unknown):
        return dtype_of(dtype), place_of(device)
    return (
        state.default_dtype if dtype is None else dtype_of(dtype),
        state.default_device if device is None else place_of(device),
    )


def _initialize(layer: table.Layer, module: Value, call: Call) -> None:
    if not isinstance(module, ModuleValue):
        return
    vm, given = call.vm, bind(layer.parameters, call)
    settings = {name: describe(vm, name, value) for name, value in given.items()}
    if UNSEEN_ARGUMENTS in call.keywords and "inplace" not in layer.defaults:
        settings = (
            dict.fromkeys(set(layer.defaults) & {"reduction"}, table.Given.UNKNOWN) | settings
        )
    if given.get("inplace") is True and isinstance(rate := given.get("p"), ZeroOption):
        vm.chooser.suggest_nonzero(rate, vm.site)  # dropout writes nothing until it has a rate
    if {"reduce", "size_average"} & set(given):  # the old way to choose the reduction
        given["reduction"], settings["reduction"] = Unknown(), table.Given.UNKNOWN
    dtype, device = _dtype_and_device(given.pop("dtype", None), given.pop("device", None), call)
    module.settings, module.given = tuple(settings.items()), given
    module.attributes |= {**layer.defaults, **given, "weight": None, "bias": None}
    for name in ("dtype", "device", *TEMPLATES):  # layers do not keep these
        module.attributes.pop(name, None)
    if settings.get("reduction") is table.Given.UNKNOWN:
        module.attributes["reduction"] = Unknown()
    for name in ("kernel_size", "stride", "padding", "dilation", "normalized_shape"):
        if name in module.attributes:
            module.attributes[name] = Unknown()  # the layer turns numbers into tuples
    state = runtime(vm)
    weights, buffers = _parts(layer, module.settings)
    if weights and vm.rounds:
        state.built_in_loops.add((len(vm.rounds), vm.site.text))
    chosen = {**layer.defaults, **given}
    ranks = {name: layer_weights.rank_of(layer.name, name, chosen) for name in weights}
    others = POOLED_WEIGHTS in ranks and layer_weights.other_weights(layer.name, chosen)
    if others:
        del ranks[POOLED_WEIGHTS]
        ranks |= others
    for name in sorted(ranks, key="bias".__eq__):
        module.attributes.pop(name, None)  # a setting of that name would decide the order
        weight = module.attributes[name] = state.tape.tensor()
        weight.shape = None if (rank := ranks[name]) is None else (None,) * rank
        weight.requires_grad = given.get("_freeze", False) is False
        weight.is_parameter = True
        state.tape.note_leaf(weight)
        weight.dtype, weight.device = dtype, device
        weight.layout = Layout.CONTIGUOUS
        vm.effects += 1
        vm.foundations += 1
    if others:
        module.attributes[POOLED_WEIGHTS] = tuple(others)
    if isinstance(given.get("weight"), (TensorValue, Unknown)):  # a loss's class weights
        module.attributes["weight"] = given["weight"]
    for name in buffers:
        module.attributes[name] = given.get(name) or state.tape.tensor()
        module.buffers.add(name)
    module.first_weight = module.attributes["weight"]
    is_norm = "elementwise_affine" in layer.defaults or "affine" in layer.defaults
    if module.attributes["weight"] is None and not is_norm:
        del module.attributes["weight"], module.attributes["bias"]
    module.is_open |= POOLED_WEIGHTS in module.attributes
    if weights and isinstance(module.cls.find("reset_parameters"), Function):
        vm.call_method(module, "reset_parameters")


@lru_cache(REMEMBERED_CALLS)
def _parts(layer: table.Layer, settings: Described) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return layer.weights(dict(settings)), layer.buffers(dict(settings))


@lru_cache(REMEMBERED_CALLS)
def _recipe(
    layer: table.Layer, settings: Described, arguments: Described, release: Release
) -> Recipe | None:
    behaviour = layer.behaviour(dict(settings), dict(arguments), release)
    return None if behaviour is None else recipe(layer.name, behaviour)


def _forward(layer: table.Layer, module: Value, call: Call) -> Value:
    if not isinstance(module, ModuleValue):
        return call.vm.unmodelled(module, *call.values)
    vm, attributes, settings = call.vm, module.attributes, module.settings
    live: tuple[str, ...] = LIVE_SETTINGS
    if module.reassigned:
        live += tuple(n for n in module.reassigned if n in layer.defaults and n not in WEIGHTS)
    for name in live:
        if name in attributes:
            settings += ((name, describe(vm, name, attributes[name])),)
    arguments = bind(layer.forward_parameters, call)
    described: Described = ()
    for name, value in arguments.items():
        described += ((name, describe(vm, name, value)),)
    outer, vm.actor = vm.actor, module
    try:
        measured = _recipe(layer, settings, described, runtime(vm).release)
        if measured is None or (len(arguments) > 1 and _has_a_learnt_mask(arguments)):
            weights = [value for value in attributes.values() if is_parameter(value)]
            return unmeasured(vm, layer.name, [*arguments.values(), *weights])
        named = module.given.copy()
        weight = attributes.get("weight")
        is_resized = isinstance(weight, TensorValue) and (
            weight.has_other_data or int in map(type, weight.shape or ())
        )
        if is_resized or weight is not module.first_weight:
            named |= dict.fromkeys(OUTPUT_SIZES & named.keys(), Unknown())  # the weight decides
        for name in live[len(LIVE_SETTINGS) :]:
            named[name] = attributes.get(name)
        if "reduction" in named:
            named["reduction"] = attributes.get("reduction")
        for name in measured.behaviour.operands:
            named[name] = _operand(vm, module, name)
        named |= arguments
        if layer.name in HAS_STATE:
            return _recur(vm, module, layer.name, measured.behaviour, named)
        return record(vm, measured, named, [])
    finally:
        vm.actor = outer


def _has_a_learnt_mask(arguments: dict[str, Value]) -> bool:
    """Attention was measured with constant masks."""
    masks = (known_tensor(value) for name, value in arguments.items() if name.endswith("mask"))
    return any(mask is not None and mask.needs_grad for mask in masks)


def _operand(vm: Machine, module: ModuleValue, name: str) -> Value:
    if computed := module.computed.get(name):
        return computed.compute(vm, module.attributes)
    found = module.attributes.get(name)
    if name != POOLED_WEIGHTS:
        return found
    if isinstance(found, tuple):  # their names
        found = tuple(_operand(vm, module, str(each)) for each in found)
    parts = [part for key, part in module.children() if key in module.given]  # such as a `norm`
    return (found, *(w for part in parts for w in parameters_of(vm, part))) if parts else found


def _recur(
    vm: Machine, module: ModuleValue, name: str, behaviour: table.Behaviour, named: dict[str, Value]
) -> Value:
    # The float32 kernels of `LSTM` keep the weights even for a single step.
    keeps_weights = name == "LSTM" and saved_copies.are_float32(tensors_in(tuple(named.values())))
    if name in RECURRENT and not keeps_weights and _may_be_one_step(module, named.get("input")):
        behaviour = _without_saved_weights(behaviour)
    if name in PAIRED_STATE and _state_needs_gradient(named.get("hx")):
        behaviour = _with_saved_weights(behaviour)
    result = record(vm, recipe(name, behaviour), named, [])
    if _is_packed(named.get("input")) and isinstance(result, tuple):
        return unmeasured(vm, PACKED, [result[0]]), *result[1:]
    return _shaped(vm, module, name, known_tensor(named.get("input")), result)


def _is_packed(sequence: Value) -> bool:
    gap = sequence.gap if isinstance(sequence, Unknown) else None
    maker = gap.origin.subject.rpartition(".")[2] if gap else ""
    return maker in (PACKED, "pack_padded_sequence", "pack_sequence")


def _may_be_one_step(module: ModuleValue, sequence: Value) -> bool:
    tensor = known_tensor(sequence)
    shape = (tensor and tensor.shape) or (None, None)
    length = shape[1 if len(shape) == 3 and module.attributes.get("batch_first") is True else 0]
    return module.attributes.get("num_layers") == 1 and not (type(length) is int and length > 1)


@cache
def _without_saved_weights(behaviour: table.Behaviour) -> table.Behaviour:
    """A single step needs its weights only for the gradients of its input and its state."""
    saved = behaviour.saved_for[POOLED_WEIGHTS]
    own = replace(saved, operands=tuple(name for name in saved.operands if name != POOLED_WEIGHTS))
    return replace(behaviour, saved_for={**behaviour.saved_for, POOLED_WEIGHTS: own})


def _state_needs_gradient(state: Value) -> bool:
    return any(hidden.needs_grad for hidden in tensors_in(state)[:1])


@cache
def _with_saved_weights(behaviour: table.Behaviour) -> table.Behaviour:
    """The table speaks of `(h, c)` as a whole, but only the gradient of `h` needs the weights."""
    if (saved := behaviour.saved_for.get("hx")) is None:
        return behaviour
    state = replace(saved, operands=(*saved.operands, POOLED_WEIGHTS))
    return replace(behaviour, saved_for={**behaviour.saved_for, "hx": state})


def _shaped(
    vm: Machine, module: ModuleValue, name: str, source: TensorValue | None, result: Value
) -> Value:
    """For one sequence, a recurrent layer works on a batch of one and returns views of it."""
    outputs, attributes = tensors_in(result), module.attributes
    if source is None or not source.shape or not outputs:
        return result
    size = attributes.get("hidden_size")
    if type(size) is not int or attributes.get("proj_size", 0) != 0:
        size = None
    if name not in RECURRENT:
        for output in outputs:
            output.shape = (*source.shape[:-1], size)
        return result
    is_batched = len(source.shape) > 2
    batch = source.shape[0 if attributes.get("batch_first") is True else 1] if is_batched else None
    is_simple = is_batched and isinstance(attributes.get("batch_first"), bool)
    is_simple = is_simple and attributes.get("bidirectional") is False and len(source.shape) == 3
    layers = attributes.get("num_layers")
    for output in outputs:
        output.shape = (None, None, None)
        if is_simple and output is outputs[0]:
            output.shape = (*source.shape[:-1], size)
        elif is_simple:
            output.shape = (layers if type(layers) is int else None, batch, size)

    def squeezed(value: Value) -> Value:
        if isinstance(value, tuple):
            return tuple(map(squeezed, value))
        return indexing.get_item(vm, value, 0) if isinstance(value, TensorValue) else value

    return result if is_batched else squeezed(result)
