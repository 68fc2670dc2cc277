"""The dtype and the device of what a measured operation gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from tapecheck.autograd.graph import Tensor
from tapecheck.libraries.torch.operators.prepared_operators import Recipe
from tapecheck.libraries.torch.state import Runtime
from tapecheck.libraries.torch.tensor import dtypes


def device_of(recipe: Recipe, operands: Sequence[Tensor]) -> object:
    """Only numbers and indices may lie on the CPU when another operand does not."""
    found = operands[0].device
    for operand in operands:
        if operand.device != found:
            break
    else:
        return found
    places = {each.device for each in operands if each.device != "cpu"} - {None}
    if len(places) != 1 or recipe.copies_only_form or recipe.name == "type_as":
        return None
    place = places.pop()
    is_a_weights = any(
        each.is_parameter and each.shape != () for each in operands if each.device == place
    )
    return place if isinstance(place, str) or is_a_weights else None


def dtype_of(
    state: Runtime,
    recipe: Recipe,
    operands: Mapping[str, Sequence[Tensor]],
    all_operands: Sequence[Tensor],
) -> str | None:
    """Of a result that is computed, and has no dtype of its own."""
    numbers = all_operands
    if recipe.takes_indices:
        numbers = [tensor for name in recipe.differentiable for tensor in operands[name]]
    if not numbers:
        return None
    if recipe.follows_its_input:
        usual = dtypes.promoted(numbers[:1])
    elif recipe.promotes or len({each.dtype for each in numbers}) == 1:
        usual = dtypes.promoted(numbers)
    else:
        usual = None
    if state.autocast is not None:
        return state.autocast.result_dtype(recipe.behaviour, numbers, usual)
    if usual is None and recipe.needs_one_dtype and state.sees_every_autocast:
        known = {each.dtype for each in numbers} - {None}
        return next(filter(dtypes.is_floating, known), None) if len(known) == 1 else None
    return usual
