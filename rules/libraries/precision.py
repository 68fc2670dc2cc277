"""Mixed precision, as Accelerate, Fabric and Lightning apply it."""

import torch
from torch.nn import Module

from tapecheck import is_seen, unknown

_FULL_PRECISION = (None, "no", 32, "32", "32-true", 64, "64", "64-true")


def may_be_mixed(precision):
    return not is_seen(precision) or precision not in _FULL_PRECISION


def autocast(is_mixed):
    return torch.autocast("cpu", enabled=is_mixed)


def mix_precision(module):
    """Its `forward` will run under autocast, and its results be converted back, which may copy."""
    if is_seen(module) and isinstance(module, Module):
        forward = module.forward

        def converted(*args, **kwargs):
            with autocast(True):
                return _copied(forward(*args, **kwargs))

        module.forward = converted


def _copied(value):
    if not is_seen(value):
        return value
    if isinstance(value, torch.Tensor):
        return value.type(unknown())
    if type(value) is tuple:
        return tuple([_copied(item) for item in value])
    if type(value) is list:
        return [_copied(item) for item in value]
    if type(value) is dict:
        return {key: _copied(item) for key, item in value.items()}
    return value
