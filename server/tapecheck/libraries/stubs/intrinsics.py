"""What the models in `rules/libraries/` import from `tapecheck`."""

from __future__ import annotations

from functools import partial

from tapecheck.interpreter.paths.chooser import resolve
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.classes import Class
from tapecheck.interpreter.values.dictionaries import Dict
from tapecheck.interpreter.values.functions import Function
from tapecheck.interpreter.values.objects import (
    Call,
    Model,
    Unknown,
    Value,
    function_of,
    is_seen,
)
from tapecheck.interpreter.values.origins import USER
from tapecheck.libraries.opaque import networks
from tapecheck.libraries.stubs import framework_hooks
from tapecheck.libraries.torch.nested_values import tensors_in
from tapecheck.libraries.torch.nn import module_tree
from tapecheck.libraries.torch.usage_of_unknowns import graphless


def _trainable(call: Call) -> Value:
    """A network that a library builds."""
    module_tree.weights_of(call.vm, result := call.vm.unknown(gaps.UNSEEN_CALL))
    return result


def _registered(call: Call) -> Value:
    """`add_module` is evidence of a module."""
    if isinstance(module := call.get(0), Unknown):
        module_tree.weights_of(call.vm, module)
    return module


def _unmodelled(call: Call) -> Value:
    """An attribute of a modelled object that its model lacks. Calling it is a gap on the object."""
    name = call.get(1)
    return call.vm.unmodelled_attribute(call.get(0), name if isinstance(name, str) else "")


def _arguments(call: Call) -> Value:
    """`arguments(function, *args, **keywords)`: what such a call gives each parameter."""
    function = function_of(call.get(0))
    if not isinstance(function, Function):
        return call.vm.unmodelled(*call.values)
    given = dict(zip(function.positional[1:], call.args[1:], strict=False)) | call.keywords
    names = function.signature.parameters[1:]
    return Dict({name: given.get(name, function.defaults.get(name)) for name in names})


MODELS: dict[str, Model] = {
    **framework_hooks.MODELS,
    "tapecheck.arguments": _arguments,
    "tapecheck.is_own": lambda call: isinstance(cls := call.get(0), Class) and cls.origin is USER,
    "tapecheck.network": lambda call: networks.network(call.vm, str(call.get(0))),
    "tapecheck.hand_over": lambda call: call.vm.unmodelled(*call.args),
    "tapecheck.holds_graph": lambda call: any(
        tensor.needs_grad for tensor in tensors_in(call.get(0), instances=True)
    ),
    "tapecheck.is_seen": lambda call: is_seen(resolve(call.get(0))),
    "tapecheck.number": lambda call: graphless(),
    "tapecheck.registered": _registered,
    "tapecheck.repeat": lambda call: call.vm.repeat(
        partial(call.vm.call, call.get(0)), call.get(1)
    ),
    "tapecheck.trainable": _trainable,
    "tapecheck.unknown": lambda call: Unknown(),
    "tapecheck.unmodelled": _unmodelled,
}
