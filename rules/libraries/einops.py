"""`einops`, and its layers for PyTorch. Shapes are left unknown."""

import torch
from torch.nn import Module

from tapecheck import is_seen, number, unknown


def _stacked(tensor):
    return torch.stack(tensor) if is_seen(tensor) and isinstance(tensor, list) else tensor


def rearrange(tensor, pattern, **axes_lengths):
    """Splitting and moving axes always gives a view. Merging them may copy."""
    tensor = _stacked(tensor)
    if not is_seen(pattern) or "(" in pattern.split("->")[-1]:
        return tensor.permute(number()).contiguous()
    before, _, after = pattern.partition("->")
    return tensor if before.split() == after.split() else tensor.permute(number())


def repeat(tensor, pattern, **axes_lengths):
    return rearrange(tensor, pattern)


def reduce(tensor, pattern, reduction, **axes_lengths):
    tensor = _stacked(tensor)
    if not is_seen(reduction) or reduction not in ("sum", "mean", "max", "min"):
        return unknown()(tensor)
    method = {"max": "amax", "min": "amin"}.get(reduction, reduction)
    reduced = getattr(tensor.permute(number()), method)(dim=number())
    return (
        reduced if is_seen(pattern) and "(" not in pattern.split("->")[-1] else reduced.contiguous()
    )


def einsum(*tensors_and_pattern):
    return torch.einsum(tensors_and_pattern[-1], *tensors_and_pattern[:-1])


def pack(tensors, pattern):
    return torch.cat([tensor.permute(number()) for tensor in tensors]), number()


def parse_shape(x, pattern):
    return number()


def asnumpy(tensor):
    return tensor.detach().numpy()


class Rearrange(Module):
    def __init__(self, pattern, **axes_lengths):
        self.pattern = pattern

    def forward(self, input):
        return rearrange(input, self.pattern)


class Reduce(Module):
    def __init__(self, pattern, reduction, **axes_lengths):
        self.pattern = pattern
        self.reduction = reduction

    def forward(self, input):
        if is_seen(self.reduction) and self.reduction == "repeat":
            return repeat(input, self.pattern)
        return reduce(input, self.pattern, self.reduction)
