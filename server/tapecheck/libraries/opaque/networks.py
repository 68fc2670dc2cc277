"""A library's network whose source is not followed: a trainable module, with trainable parts.

One leaf stands for its weights, and one more for each part that the program names.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from tapecheck.interpreter.machine import Machine
from tapecheck.interpreter.values import gaps
from tapecheck.interpreter.values.objects import Unknown, Value
from tapecheck.libraries.opaque.handing_over import library_behind
from tapecheck.libraries.torch.nn.module_tree import ModuleValue, parameters_of, weights_of
from tapecheck.libraries.torch.operators import table
from tapecheck.libraries.torch.state import runtime
from tapecheck.libraries.torch.tensor.value import TensorValue
from tapecheck.libraries.torch.usage_of_unknowns import known_weights

# Whatever these build has only layers and their settings for attributes.
VISION_BUILDERS = ("torchvision.models.", "timm.create_model", "timm.models.create_model")
# Transformers has thousands of architectures, all named by one convention.
ARCHITECTURE_BUILDER = re.compile(
    r"transformers\.(\w+\.)*(?!TF[A-Z]|Flax|DataCollator|\w*(Output|Dataset|Config))"
    r"[A-Z]\w*(Model(With[A-Z]\w+)?|For[A-Z]\w+)(\.from_pretrained|\.from_config)?"
)
HEADS = ("fc", "classifier", "head", "heads")  # what these libraries call the last layers
LISTINGS = ("children", "modules")
MODULE_MEMBERS = frozenset(
    """add_module apply bias buffers config eval load_state_dict named_buffers named_children
    named_modules named_parameters parameters state_dict train training weight zero_grad
    forward""".split()  # noqa: SIM905
) | set(LISTINGS)
SETTINGS = re.compile(r"(in|out|num|n|register|get|set|reset)_\w+|_\w*|\w+_(cfg|size|dim|info)")


def builds_network(full_name: str) -> bool:
    if full_name.startswith(VISION_BUILDERS):
        return not full_name.endswith(("Weights", "transforms", "keys", "items"))
    return ARCHITECTURE_BUILDER.fullmatch(full_name) is not None


def network(vm: Machine, full_name: str) -> Unknown:
    weights_of(vm, made := vm.unknown(gaps.UNSEEN_LIBRARY, full_name))
    return made


def is_network(value: Value) -> bool:
    """Or a part of one."""
    if type(value) is not Unknown or known_weights(value) is None:
        return False
    return builds_network(library_behind(value))


def note_attribute(vm: Machine, whole: Unknown, name: str, attribute: Unknown) -> None:
    if not is_network(whole) or name in MODULE_MEMBERS or SETTINGS.fullmatch(name):
        return
    if name not in table.tensor_attribute_names():
        if library_behind(whole).startswith(VISION_BUILDERS) or not _may_be_a_method(vm):
            note_part(vm, whole, attribute)


def _may_be_a_method(vm: Machine) -> bool:
    parent = vm.module.parent(vm.node)
    return isinstance(parent, ast.Call) and parent.func is vm.node


def note_part(vm: Machine, whole: Unknown, part: Unknown) -> None:
    if is_network(whole) and (shared := known_weights(whole)) is not None:
        own = weights_of(vm, part)
        own.requires_grad, own.gap = shared.requires_grad, shared.gap


def weights_at_work(vm: Machine, callee: Unknown) -> list[TensorValue]:
    """Those that a call uses. A part that was named after its optimizer was made shares one."""
    if not is_network(callee):
        return list(filter(None, [known_weights(callee)]))
    training, found = runtime(vm).training, parameters_of(vm, callee)
    if found[0].requires_grad and not training.mask(found[:1]) & training.owned:
        owned = (w for w in _of_wholes(callee) if training.mask([w]) & training.owned)
        found[0] = next(owned, found[0])
    return found


def _of_wholes(part: Unknown) -> Iterator[TensorValue]:
    while isinstance(whole := part.formula.subject, Unknown):
        yield from filter(None, [known_weights(part := whole)])


def replaced_head(callee: Unknown) -> ModuleValue | None:
    """The layers that the program has put at the end of the network."""
    heads = (callee.derived.get(name) for name in HEADS if is_network(callee))
    return next((head for head in heads if isinstance(head, ModuleValue)), None)
